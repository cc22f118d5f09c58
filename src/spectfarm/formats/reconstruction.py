"""One set of projections, from a file to a volume."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from spectfarm.errors import InputError
from spectfarm.formats.attenuation import read_mu
from spectfarm.formats.data import Projections, Volume
from spectfarm.formats.disk import reading, require_new, staged
from spectfarm.formats.files import parts, read_projections, volume_files, write_volume
from spectfarm.geometry import Array

_LARGEST_PROJECTOR_BYTES = 8e9
_MOST_ITERATIONS = 1000
_ORBIT_RANGE_CM = (2, 100)


def reconstruct(
    projections: str | Path,
    mu: str | Path | None = None,
    *,
    subsets: int = 4,
    iterations: int = 5,
    output: str | Path | None = None,
    picture: str | Path | None = None,
    window: int | None = None,
    mu_units: str | None = None,
    collimator: str | None = None,
    overwrite: bool = False,
) -> Volume:
    """OS-EM of a file's projections, in counts per voxel and view, on a grid of as many voxels as bins.

    Args:
        projections: an Interfile header or a DICOM NM file.
        mu: an attenuation map; without one, attenuation is not corrected.
        output: a `.nii.gz`, `.nii`, `.hv` or `.npy` file to write.
        picture: a `.png` file to write.
        window: which of a DICOM file's energy windows, from 1.
        mu_units: `1/cm`, `1/mm`, `1/pixel` or `mu-castor`, in place of what the map's file says.
        collimator: models the blur of `LEHR`, `LEGP`, `LEHS`, or of the one in a SIMIND `header`.
        overwrite: whether `output` and `picture` may replace files.
    """
    targets = (volume_files(Path(output)) if output else []) + ([Path(picture)] if picture else [])
    if picture and Path(picture).suffix.lower() != ".png":
        raise InputError(f"{picture}: the picture is a PNG file. End its name with .png.")
    require_new(targets, overwrite)
    if mu_units and not mu:
        raise InputError("--mu-units describes an attenuation map. Give one with --mu.")
    if not 1 <= iterations <= _MOST_ITERATIONS:
        raise InputError(f"--iterations {iterations} is out of range. Use 1 to {_MOST_ITERATIONS}.")
    scan = read_projections(projections, window)
    views, rows, bins = scan.counts.shape
    shape, voxel_cm = (rows, bins, bins), (scan.row_cm, scan.bin_cm, scan.bin_cm)
    with reading(Path(projections)):
        if not 1 <= subsets <= views:
            raise InputError(f"--subsets {subsets} does not suit its {views} views. Use 1 to {views}.")
        if (needed := views * bins**2 * (100 + 4 * (rows if mu or collimator else 1))) > _LARGEST_PROJECTOR_BYTES:
            raise InputError(
                f"its {views} views of {rows} x {bins} bins need {needed / 1e9:,.0f} GB, and the limit is "
                f"{_LARGEST_PROJECTOR_BYTES / 1e9:.0f} GB. Crop the rows, or merge bins."
            )
        fwhm_cm = _blur(scan, collimator) if collimator else None
    attenuation = read_mu(mu, shape, voxel_cm, mu_units) if mu else None
    sources = [part for source in (projections, mu) if source for part in parts(Path(source))]
    for target in targets:
        if target.exists() and any(source.exists() and target.samefile(source) for source in sources):
            raise InputError(f"{target} is one of the inputs. Choose another name.")

    volume = Volume(_solve(scan, attenuation, fwhm_cm, subsets, iterations), voxel_cm)
    if output:
        with staged(Path(output).parent) as stage:
            write_volume(stage / Path(output).name, volume)
    if picture:
        from spectfarm.formats.picture import write_picture

        write_picture(Path(picture), volume)
    return volume


def _blur(scan: Projections, collimator: str) -> Callable[[Array], Array]:
    """At the middle of the file's energy window, or at 140.5 keV if it gives none."""
    from spectfarm.physics import Camera

    low, high = _ORBIT_RANGE_CM
    if scan.radius_cm is None or not low <= scan.radius_cm.min() <= scan.radius_cm.max() <= high:
        raise InputError(f"blur needs the orbit's radius, from {low} to {high} cm. Add it, or leave out --collimator.")
    if not np.isclose(scan.bin_cm, scan.row_cm, rtol=1e-3):
        raise InputError("blur needs square bins, and these are not. Leave out --collimator.")
    if collimator.lower() != "header":
        camera = Camera.named(collimator.upper())
    elif {"hole_cm", "septa_cm", "length_cm"} <= set(scan.camera):
        camera = Camera(**scan.camera)
    else:
        raise InputError("it does not describe its collimator. Use --collimator LEHR, LEGP or LEHS.")
    return partial(camera.fwhm_cm, sum(scan.window_kev) / 2 if scan.window_kev else 140.5)


def _solve(
    scan: Projections, mu: Array | None, fwhm_cm: Callable[[Array], Array] | None, subsets: int, iterations: int
) -> Array:
    from spectfarm.recon import Projector, osem  # loads Numba, which a refusal does without

    _, rows, bins = scan.counts.shape
    radius_cm = scan.radius_cm if fwhm_cm and scan.radius_cm is not None else 1.0
    projector = partial(Projector, voxel_cm=scan.bin_cm, angles_deg=scan.angles_deg, radius_cm=radius_cm)
    if mu is None and fwhm_cm is None:
        # Every slice then has the same projector, so the slices go through as a batch of images, sixteen at a time.
        slices = scan.counts.swapaxes(0, 1)[:, :, None]
        return osem(slices, projector(np.zeros((1, bins, bins))), subsets, iterations)[:, 0]
    mu = np.zeros((rows, bins, bins), np.float32) if mu is None else mu
    return osem(scan.counts, projector(mu, fwhm_cm=fwhm_cm), subsets, iterations)
