"""Attenuation maps: their units, and their place on a reconstruction's grid."""

from pathlib import Path

import numpy as np

from spectfarm.errors import InputError
from spectfarm.formats.data import Volume
from spectfarm.formats.disk import read_npy, reading
from spectfarm.formats.files import read_volume
from spectfarm.formats.header import squeezed
from spectfarm.geometry import Array

#: Soft tissue's attenuation in 1/cm, from fat at 250 keV to muscle at 25 keV.
TISSUE_PER_CM = (0.115, 0.6)
_PER_CM = {"1/cm": 1.0, "cm-1": 1.0, "cm^-1": 1.0, "/cm": 1.0, "1/mm": 10.0, "mu": 1.0, "mu-castor": 1.0}
_SAMPLED_SLICES = 8


def scale_to_per_cm(volume: Volume, units: str | None = None) -> float:
    """The factor that turns a map's values into 1/cm. Only a few slices are read.

    Stated `units` replace the file's, and are believed for any tissue up to the top of `TISSUE_PER_CM`.
    """
    scales = _PER_CM | {"1/pixel": 1 / volume.voxel_cm[-1]}
    name = squeezed(units or volume.units or "1/cm")
    if name not in scales:
        raise InputError(f"its units, {name[:40]!r}, are unknown as attenuation. Give a map in 1/cm, 1/mm or 1/pixel.")
    sample = np.array(volume.values[:: -(-len(volume.values) // _SAMPLED_SLICES)], np.float32)
    if not np.isfinite(sample).all():
        raise InputError("it holds missing or infinite values. Set air to 0.")
    if sample.min() < -100:
        raise InputError(
            f"it runs from {sample.min():g} to {sample.max():g}, which looks like Hounsfield units. "
            "Convert it to attenuation in 1/cm at the photons' energy."
        )
    matter = sample[sample > 0.1 * max(float(np.percentile(sample, 99.9)), 0)]
    tissue = float(np.percentile(matter, 70)) * scales[name] if matter.size else None
    if tissue is not None and tissue > TISSUE_PER_CM[1]:
        raise InputError(
            f"its soft tissue is about {tissue:.3g}/cm, where water at 140 keV is 0.154. That looks like density, "
            "Hounsfield units or scaled integers. Convert it to attenuation in 1/cm."
        )
    if tissue is not None and tissue < TISSUE_PER_CM[0] and units is None and name != "1/pixel":
        raise InputError(
            f"its soft tissue is about {tissue:.3g}, where water at 140 keV is 0.154/cm. That looks like attenuation "
            "per pixel or per mm. State its units with --mu-units 1/pixel, 1/mm or 1/cm."
        )
    return scales[name]


def read_mu(path: str | Path, shape: tuple[int, ...], voxel_cm: tuple[float, ...], units: str | None = None) -> Array:
    """A map in 1/cm on the grid `[z, y, x]`. Its centre goes to the grid's, and it must span the same slices.

    A `.npy` file has no spacing, so it must have the grid's shape. `units = "mu-castor"` marks the layout of a
    SIMIND map that is also mirrored in y, which its header does not record.
    """
    path = Path(path)
    volume = None if path.suffix.lower() == ".npy" else read_volume(path)
    with reading(path):
        if volume is None:
            volume = Volume(read_npy(path), voxel_cm)
            if volume.values.shape != shape:
                raise InputError(f"its shape is {volume.values.shape}, but the projections need [z, y, x] = {shape}.")
        own_cm, wanted_cm = len(volume.values) * volume.voxel_cm[0], shape[0] * voxel_cm[0]
        if abs(own_cm - wanted_cm) > 1.001 * max(volume.voxel_cm[0], voxel_cm[0]):
            raise InputError(
                f"its slices span {own_cm:g} cm, but the projections' rows span {wanted_cm:g} cm. "
                "Crop or pad the map to the same range."
            )
        scale = scale_to_per_cm(volume, units)
        mu = np.asarray(volume.values, np.float32) * np.float32(scale)
        if not (mu.min() > -0.02 and np.isfinite(mu.max()) and mu.max() > 0):
            raise InputError(f"it runs from {mu.min():g} to {mu.max():g}/cm. Give a body's attenuation, with air at 0.")
        mu = np.maximum(mu[:, ::-1] if squeezed(units or volume.units or "") == "mu-castor" else mu, 0)
    if mu.shape == shape and np.allclose(volume.voxel_cm, voxel_cm, rtol=1e-4):
        return mu
    from spectfarm.phantom.regridding import regrid  # loads the whole phantom

    return regrid(mu, volume.voxel_cm, (0, 0, 0), shape, voxel_cm)
