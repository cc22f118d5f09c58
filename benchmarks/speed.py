"""The tables of docs/performance.md. Run it on an idle machine.

python benchmarks/speed.py --stir PREFIX [--only kernels shapes avx2 noise commands studies]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import stir
from threadpoolctl import threadpool_limits
from workloads import RADIUS_CM, SIGMA_LINE_CM, Workload, best

from spectfarm.physics.noise import poisson
from spectfarm.recon import osem
from spectfarm.simd import LANES, kernel, load, store, vectors
from spectfarm.simd.threads import limit_threads, thread_count

CORES = thread_count()
COMMAND = [sys.executable, "-m", "spectfarm"]
#: Forward and back, for each voxel and view; the blur's own filters are not counted.
FLOPS = {"A": 12, "AD": 24}
ITERATIONS = 5


@kernel
def multiply_add(values, rounds):
    scale, a, b, c, d = load(values, 0), load(values, 1), load(values, 2), load(values, 3), load(values, 4)
    e, f, g, h = load(values, 5), load(values, 6), load(values, 7), load(values, 8)
    for _ in range(rounds):
        a, b, c, d = a * scale + scale, b * scale + scale, c * scale + scale, d * scale + scale
        e, f, g, h = e * scale + scale, f * scale + scale, g * scale + scale, h * scale + scale
    store(values, 1, a + b + c + d + e + f + g + h)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def wall_seconds(*arguments, repeats=3):
    def run():
        subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)

    return best(run, time.perf_counter, repeats)


def kernels(options, folder):
    peak = 16 * LANES * 10**8 / best(lambda: multiply_add(vectors(9), 10**8))
    heading("Workload", "STIR", "spectfarm", "Ratio", f"Share of {peak / 1e9:.0f} GFLOP/s", "Images differ by")
    singles = []
    for name in FLOPS:
        work = Workload(name)
        stir.write_counts(folder / "counts.hs", work.counts, work.voxel_cm, work.angles_deg, RADIUS_CM)
        blur = SIGMA_LINE_CM if work.blurred else None
        theirs, whole, each = stir.reconstruct(options.stir, folder, work.mu, 0.4, work.subsets, ITERATIONS, blur)
        seconds = work.iteration_seconds()

        def alone(work=work):
            return osem(work.counts, work.projector(), work.subsets, ITERATIONS)

        gap = np.linalg.norm(alone() - theirs) / np.linalg.norm(theirs)
        share = FLOPS[name] * work.pairs / seconds / peak
        row(
            name,
            f"{each.min():.2f} s",
            f"{seconds * 1e3:.2f} ms",
            f"{each.min() / seconds:.0f}",
            f"{share:.0%}",
            f"{gap:.1%}",
        )
        singles.append((f"{name}, `osem`, one core", whole, best(alone)))
        limit_threads(CORES)
        singles.append((f"{name}, `osem`, {CORES} cores", whole, best(alone, time.perf_counter)))
        limit_threads(1)
        if not work.blurred:
            stir.write_volume(folder / "map.hv", work.mu, work.voxel_cm)
            arguments = ["--mu", folder / "map.hv", "--subsets", work.subsets, "--iterations", ITERATIONS]
            runs = [
                wall_seconds(
                    "reconstruct", folder / "counts.hs", *arguments, "--output", folder / f"{n}.npy", repeats=1
                )
                for n in range(3)
            ]
            singles.append((f"{name}, `spectfarm reconstruct`, {CORES} cores", whole, min(runs)))
    with_scatter = Workload("ADS").iteration_seconds()
    row("ADS", "", f"{with_scatter * 1e3:.2f} ms", f"{with_scatter / seconds:.2f} times AD", "", "")
    heading(f"One image, {ITERATIONS} iterations, set-up included", "STIR", "spectfarm", "Ratio")
    for label, theirs, ours in singles:
        row(label, f"{theirs:.1f} s", f"{ours:.2f} s", f"{theirs / ours:.1f}")


def shapes(options, folder):
    heading("Time per voxel, view and image, over the tuned shape's", "A", "AD")
    tuned = {name: (work := Workload(name)).iteration_seconds() / work.pairs for name in FLOPS}
    for label, images, changes in [
        ("101 x 101 x 37, 60 views", 16, {"shape": (37, 101, 101), "views": 60}),
        ("120 views over 360°", 16, {"views": 120, "arc_deg": 360}),
        ("64 x 64 x 32 at 0.8 cm, 32 views", 16, {"shape": (32, 64, 64), "voxel_cm": 0.8, "views": 32}),
        ("A patient of 48 x 36 cm", 16, {"size_cm": (48, 36)}),
        ("200 x 200 x 128 at 0.2 cm", 16, {"shape": (128, 200, 200), "voxel_cm": 0.2}),
        ("17 images", 17, {}),
        ("100 images", 100, {}),
        ("5 images", 5, {}),
        ("1 image", 1, {}),
    ]:
        works = {name: Workload(name, **changes) for name in FLOPS}
        row(label, *(f"{w.iteration_seconds(images) / w.pairs / tuned[name]:.2f}" for name, w in works.items()))


def avx2(options, folder):
    heading("Time over the native code's", "A", "AD")
    code = "from workloads import *; print([Workload(name).iteration_seconds() for name in ('A', 'AD')])"
    targets = {}, {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    native, narrow = (
        json.loads(
            subprocess.check_output(
                [sys.executable, "-c", code],
                cwd=Path(__file__).parent,
                env=os.environ | target | {"NUMBA_NUM_THREADS": "1"},
            )
        )
        for target in targets
    )
    row("Compiled for AVX2", *(f"{slow / fast:.2f}" for slow, fast in zip(narrow, native, strict=True)))


def noise(options, folder):
    heading("Poisson noise on a torso's projections", "NumPy", "spectfarm", "Ratio")
    work, rng = Workload("A"), np.random.default_rng(0)
    projections = np.array([work.projector().forward(work.activity)] * 4)
    for level in (1, 10, 100):
        mean = projections * np.float32(level / projections.mean())
        theirs, ours = best(lambda m=mean: rng.poisson(m)), best(lambda m=mean: poisson(m, range(4)))
        row(
            f"{level} counts a bin on average",
            *(f"{t / mean.size * 1e9:.1f} ns" for t in (theirs, ours)),
            f"{theirs / ours:.1f}",
        )


def commands(options, folder):
    heading("Command", "Time")
    store = folder / "commands.zarr"
    wall_seconds("run", "demo", "--store", store, repeats=1)
    row("`--help`", f"{wall_seconds('--help'):.2f} s")
    for name in ("status", "results"):
        row(f"`{name}`", f"{wall_seconds(name, store):.2f} s")
    row("`plan he2008`", f"{wall_seconds('plan', 'he2008', '--store', store):.2f} s")


def studies(options, folder):
    heading(f"From nothing, on {CORES} cores", "Time", "`plan` said", "Store", "`plan` said", "Largest worker")
    for number, study in enumerate(options.studies):
        arguments = [*study.split(), "--store", str(folder / f"{number}.zarr")]
        planned = json.loads(subprocess.check_output([*COMMAND, "plan", *arguments, "--format", "json"]))
        start, memory = time.perf_counter(), 0
        empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(folder / f"cache-{number}")}
        run = psutil.Popen(
            [*COMMAND, "run", *arguments], env=empty_cache, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while run.poll() is None:
            with suppress(psutil.Error):
                memory = max([memory, *(child.memory_info().rss for child in run.children())])
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        assert run.returncode == 0
        size = 512 * sum(path.stat().st_blocks for path in Path(arguments[-1]).rglob("*"))
        sizes = (f"{count / 1e6:,.0f} MB" for count in (size, planned["disk_bytes"], memory))
        row(f"`{study}`", f"{seconds:.0f} s", f"{planned['seconds']:.0f} s", *sizes)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (kernels, shapes, avx2, noise, commands, studies)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stir", type=Path, help="the environment that STIR is installed in")
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--studies", nargs="+", default=["demo", "demo-dual", "gilland2006"])
    chosen = parser.parse_args()
    if "kernels" in chosen.only and not chosen.stir:
        parser.error("the kernels table needs --stir")
    limit_threads(1)
    threadpool_limits(1)  # Idle BLAS threads spin, which would count as processor time.
    with tempfile.TemporaryDirectory() as scratch:
        for table in chosen.only:
            tables[table](chosen, Path(scratch))
