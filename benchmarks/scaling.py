"""Two workers against one, and the share of the workers' time that Dask and the store take. Use an idle machine.

The share is all of the workers' time, from the first task's start to the last one's end, that is not spent inside a
stage's own computation: scheduling, waiting for other tasks, and reading and writing the store.

    python benchmarks/scaling.py gilland2006
    python benchmarks/scaling.py he2008 --set population.anatomies=4 --workers 2
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from servers import SPECTFARM

from spectfarm.store.store import RECORDS


def measure(study, changes, workers, parent):
    with tempfile.TemporaryDirectory(dir=parent) as store:
        command = [*SPECTFARM, "run", study, "--store", store, f"--workers={workers}"]
        started = time.perf_counter()
        subprocess.run([*command, *(f"--set={change}" for change in changes)], stdout=subprocess.DEVNULL, check=True)
        wall_s = time.perf_counter() - started
        files = list(Path(store, RECORDS).glob("*/*/*"))
        notes = [json.loads(file.read_text()) for file in files]
        span_s = max(file.stat().st_mtime for file in files) - min(note["started"] for note in notes)
    computing_s = sum(note["seconds"] - note["reading_seconds"] for note in notes)
    share = 1 - computing_s / (workers * span_s)
    print(
        f"{workers} workers: {wall_s:.1f} s in all, {span_s:.1f} s from first task to last; {computing_s:.1f} s of "
        f"computing; Dask, the store and waiting take {share:.1%}; load average {os.getloadavg()[0]:.1f}",
        flush=True,
    )
    return wall_s, span_s


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 1])
    parser.add_argument("--folder", help="where the stores go for the time being")
    arguments = parser.parse_args()
    print("Compiling the kernels first, on the demos:")
    for demo in ("demo", "demo-dual"):
        measure(demo, [], 2, arguments.folder)
    print(f"{arguments.study}:")
    times = {count: measure(arguments.study, arguments.set, count, arguments.folder) for count in arguments.workers}
    for count in sorted(times.keys() - {1}) if 1 in times else ():
        whole, working = (one / many for one, many in zip(times[1], times[count], strict=True))
        print(f"{count} workers are {whole:.2f} times as fast as one; {working:.2f} times from first task to last")


if __name__ == "__main__":
    main()
