"""Time the reader-study commands: `python benchmarks/readers.py [STORE]`. All ratings here are simulated.

STORE is a finished `gilland2006` store. It is copied, and the copy gets the paper's reader study.
"""

import http.client
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from spectfarm.results.readers.study import ReaderStudy
from spectfarm.roc import dbm
from spectfarm.store.store import Store

COMMAND = [sys.executable, "-m", "spectfarm", "readers"]


def command(label, *arguments, repeats=3):
    times = []
    for _ in range(repeats):
        before, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)
        times.append((time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before))
    print("{:58} {:7.3f} s, CPU {:.3f} s".format(label, *min(times)))


def files(folder):
    rng = np.random.default_rng(0)
    for shape, scale in (((2, 5, 114), "1-6"), ((10, 5, 1000), "1-6"), ((10, 5, 1000), "continuous")):
        truth = np.arange(shape[2]) % 2
        values = 2.7 + 1.5 * truth + rng.normal(0, 0.7, shape[2]) + rng.normal(0, 0.7, shape)
        values = values.round().clip(1, 6) if scale == "1-6" else values.round(5)
        rows = (f"simulated {r},{t},{c},{truth[c]},{x}\n" for (t, r, c), x in np.ndenumerate(values))
        (file := folder / "ratings.csv").write_text("reader,treatment,case,truth,rating\n" + "".join(rows))
        for curve in ("trapezoidal", "binormal"):
            label = f"{' x '.join(map(str, shape))}, {scale}, {curve}"
            dbm(values[:1, :2], truth, binormal=curve == "binormal")
            began = time.process_time()
            dbm(values, truth, binormal=curve == "binormal")
            print(f"{'dbm: ' + label:58} {time.process_time() - began:7.3f} s")
            command(f"analyze: {label}", "analyze", file, "--curve", curve, "--format", "json", repeats=2)


def reading(store):
    command("design", "design", store, "--seed", 0, repeats=1)
    study, rng, waits = ReaderStudy(Store.open(store)), np.random.default_rng(0), []
    protocol = study.protocol
    ratings = [
        [int(rng.integers(1, 5)) + 2 * protocol.cases[case].present for _, case in reader.steps]
        for reader in protocol.readers
    ]
    with subprocess.Popen([*COMMAND, "serve", store, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            links = [urlsplit(server.stdout.readline().split()[-1]) for _ in protocol.readers]
            connection = http.client.HTTPConnection(links[0].netloc)
            for step, rating in enumerate(ratings[0]):
                began = time.perf_counter()
                connection.request("POST", f"{links[0].path}rating", json.dumps({"step": step, "rating": rating}))
                assert json.load(connection.getresponse())["rating"] == rating
                waits.append(1000 * (time.perf_counter() - began))
        finally:
            server.terminate()
    print("a rating saved and the next image: median {:.1f} ms, worst {:.0f} ms".format(*np.quantile(waits, [0.5, 1])))
    for reader in range(1, len(ratings)):
        for step, rating in enumerate(ratings[reader]):
            study.rate(reader, step, rating)
    for name in ("status", "analyze", "compare"):
        command(f"{name}: the store", name, store)


if __name__ == "__main__":
    print(f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as scratch:
        files(Path(scratch))
        if sys.argv[1:]:
            reading(shutil.copytree(sys.argv[1], Path(scratch, "study.zarr")))
