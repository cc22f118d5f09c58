"""STIR reads the projections that `spectfarm export` writes, and reconstructs them as `spectfarm reconstruct` does.

    python benchmarks/stir_interfile.py STIR_PREFIX

Prints the relative L2 difference within the body, and what it would be if either image were mirrored.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import stir

import spectfarm
from spectfarm.formats.files import read_volume

SUBSETS, ITERATIONS = 4, 3
STUDY = {
    "population.realizations": 8,
    "defects.angles_deg": [90],
    "acquisition": {"bins": 64, "rows": 24, "bin_cm": 0.7, "views": 32},
    "transport": {"scatter": False, "oversampling": 1},
    "observer.channel_count": 2,
    "treatments": [
        {"acquisition.start_deg": -45, "acquisition.arc_deg": 180, "acquisition.radius_cm": 22.5},
        {"acquisition.start_deg": 135, "acquisition.arc_deg": -180, "acquisition.radius_cm": "contour"},
        {"acquisition.start_deg": 20, "acquisition.arc_deg": 360, "acquisition.radius_cm": "contour"},
    ],
}


def difference(ours, theirs, body):
    return np.linalg.norm((ours - theirs)[body]) / np.linalg.norm(theirs[body])


def main(prefix, folder):
    results = spectfarm.run(STUDY, folder / "study.zarr", workers=1)
    for treatment in results.treatments.index:
        exported = folder / str(treatment)
        spectfarm.export(results, "projections", exported, treatment, cases=1, noise_free=True)
        header, mu_header = exported / "stress_000000.hs", exported / "anatomy0_mu_stress.hv"
        shutil.copy(header, exported / "counts.hs")
        mu = read_volume(mu_header)
        stir.reconstruct(prefix, exported, np.array(mu.values), mu.voxel_cm[0], SUBSETS, ITERATIONS)
        theirs = read_volume(exported / f"estimate_{SUBSETS * ITERATIONS}.hv").values
        ours = spectfarm.reconstruct(header, mu_header, subsets=SUBSETS, iterations=ITERATIONS).values
        body = mu.values > 0.01
        mirrored = min(difference(np.flip(ours, axis), theirs, body) for axis in range(3))
        label = results.catalogue.label(treatment).replace("acquisition.", "")
        print(f"{label}: {difference(ours, theirs, body):.2%}; mirrored {mirrored:.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
