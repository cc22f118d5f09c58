"""The tables of docs/gilland2006.md: the preset, other readings of the paper, and the effect of the transport's seed.

python benchmarks/gilland2006.py STORE [WORKERS]
"""

import sys

import spectfarm

READINGS = {
    "The preset": {},
    "Count level over all organs": {"acquisition.counted": "all"},
    "Channels in pixels of the 256 x 256 display": {"observer.pixels": "zoomed"},
    "No windowing": {"display.window": "none"},
    "Windowed to the image's maximum": {"display.window": "image"},
    "Butterworth without the root": {"display.root": False},
    "One template per location": {"observer.templates": "per-location"},
    "No scatter": {"transport.scatter": False},
    "No scatter, and the liver 2 cm lower": {"transport.scatter": False, "phantom.diaphragm_cm": -2},
}


def run(changes):
    workers = int(sys.argv[2]) if sys.argv[2:] else None
    table = spectfarm.run("gilland2006", sys.argv[1], set=changes, workers=workers).table()
    return table.assign(updates=table["reconstruction.subsets"] * table["reconstruction.iterations"])


def print_row(label, table, noise=0):
    """dA by number of updates. The best is bold and those tied with it are in italics."""
    rows = table[(table["metric"] == "d_a") & (table["observer.internal_noise"] == noise)].sort_values("updates")
    marks = ["**" if best else "*" if tied else "" for best, tied in zip(rows["best"], rows["tied"], strict=True)]
    cells = [f"{mark}{value:.2f}{mark}" for mark, value in zip(marks, rows["value"], strict=True)]
    half = (rows["high"] - rows["low"]) / 2
    print(f"| {label} | {' | '.join(cells)} | {half.min():.2f}-{half.max():.2f} |", flush=True)


if __name__ == "__main__":
    preset = run({})
    print("| Updates |", *(f"{updates} |" for updates in sorted(set(preset["updates"]))), "95% half-width |")
    for noise in (10, 100):
        print_row(f"The preset, internal noise {noise}", preset, noise)
    for seed in (1,):
        shift = (abs(run({"transport.seed": seed})["value"] - preset["value"]) / preset["se"]).groupby(preset["metric"])
        print(f"Transport seed {seed}, shift in standard errors:\n{shift.agg(['mean', 'max'])}", flush=True)
    for label, changes in READINGS.items():
        print_row(label, run(changes))
