"""Runs STIR's OS-EM for a comparison. Install it with `micromamba create -y -p DIR -c conda-forge stir`."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np

FLOATS = {"imagedata byte order": "LITTLEENDIAN", "!number format": "float", "!number of bytes per pixel": 4}


def write_keys(path, keys):
    path.write_text("".join(f"{key} := {value}\n" for key, value in keys.items()))


def write_interfile(header, data, keys):
    """`header` ends in .hv or .hs, and the data go beside it."""
    raw = header.with_suffix("." + header.suffix[-1])
    data.astype("<f4").tofile(raw)
    opening = {"!INTERFILE": "", "!imaging modality": "nucmed", "name of data file": raw.name}
    write_keys(header, opening | keys | {"!END OF INTERFILE": ""})


def write_volume(header, volume, voxel_cm):
    keys = {"!type of data": "PET", "!PET data type": "Image", **FLOATS, "number of dimensions": 3}
    for axis, size in enumerate(reversed(volume.shape), 1):
        keys[f"matrix axis label [{axis}]"] = " xyz"[axis]
        keys[f"!matrix size [{axis}]"] = size
        keys[f"scaling factor (mm/pixel) [{axis}]"] = 10 * voxel_cm
    write_interfile(header, volume, keys | {"number of time frames": 1})


def write_counts(header, counts, voxel_cm, angles_deg, radius_cm):
    """For rising, evenly spaced angles, which STIR calls clockwise from 180 degrees less the first."""
    keys = {"!version of keys": 3.3, "!type of data": "Tomographic", **FLOATS}
    for axis in (1, 2):
        keys[f"!matrix size [{axis}]"] = counts.shape[-axis]
        keys[f"!scaling factor (mm/pixel) [{axis}]"] = 10 * voxel_cm
    keys |= {
        "!number of projections": len(counts),
        "!extent of rotation": (angles_deg[1] - angles_deg[0]) * len(counts),
        "!process status": "acquired",
        "!direction of rotation": "CW",
        "start angle": (180 - angles_deg[0]) % 360,
        "orbit": "circular",
        "radius": 10 * radius_cm,
    }
    write_interfile(header, counts, keys)


def reconstruct(prefix, folder, mu, voxel_cm, subsets, iterations, sigma_line_cm=None, cut_sigmas=2):
    """OS-EM of `folder/counts.hs` on one thread, with the matrix cached and body voxels only.

    `sigma_line_cm` is the blur's (slope, intercept). Returns the volume, the CPU seconds in all, and the seconds that
    each iteration after the first took.
    """
    write_volume(folder / "mu.hv", mu[..., ::-1], voxel_cm)  # STIR 6.3 reads the attenuation map mirrored in x.
    write_volume(folder / "start.hv", np.ones(mu.shape), voxel_cm)
    slope, intercept = sigma_line_cm or (0, 0)
    matrix = {
        "psf type": "3D" if sigma_line_cm else "Geometrical",
        "collimator slope": slope,
        "collimator sigma 0(cm)": intercept,
        "maximum number of sigmas": cut_sigmas,
        "attenuation type": "Simple",
        "attenuation map": "mu.hv",
        "mask type": "Attenuation Map",
        "keep all views in cache": 1,
    }
    likelihood = "PoissonLogLikelihoodWithLinearModelForMeanAndProjData"
    pair = {"Matrix type": "SPECT UB"} | block("Projection Matrix By Bin SPECT UB", matrix)
    data = {"input file": "counts.hs", "projector pair type": "Matrix"} | block("Projector Pair Using Matrix", pair)
    schedule = {
        "initial estimate": "start.hv",
        "output filename prefix": "estimate",
        "number of subsets": subsets,
        "number of subiterations": subsets * iterations,
        "save estimates at subiteration intervals": subsets,
    }
    opening = {"OSMAPOSLParameters": "", "objective function type": likelihood}
    write_keys(folder / "osem.par", opening | block(likelihood, data) | schedule | {"END": ""})

    environment = {"OMP_NUM_THREADS": "1", "STIR_CONFIG_DIR": str(next(Path(prefix).glob("share/STIR-*/config")))}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [Path(prefix, "bin/OSMAPOSL"), "osem.par"]
    subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, check=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    saved = [folder / f"estimate_{subsets * iteration}.v" for iteration in range(1, iterations + 1)]
    volume = np.fromfile(saved[-1], "<f4").reshape(mu.shape)
    return volume, seconds, np.diff([path.stat().st_mtime for path in saved])


def block(name, keys):
    return {f"{name} Parameters": ""} | keys | {f"End {name} Parameters": ""}
