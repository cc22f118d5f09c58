"""Moving voxel values between grids whose axes are parallel."""

from collections.abc import Sequence

import numpy as np

from spectfarm.geometry import Array, centres


def regrid(
    values: Array, from_cm: Sequence[float], centre_cm: Sequence[float], shape: Sequence[int], to_cm: Sequence[float]
) -> Array:
    """The exact mean of `values[z, y, x]` over each voxel of a centred grid, as float32; zero outside the source.

    The source's centre lies at `centre_cm`. It and both voxel sizes are in the order z, y, x.
    """
    for size, middle, count, step in zip(from_cm, centre_cm, shape, to_cm, strict=True):
        old, new = centres(len(values) + 1, size) + middle, centres(count + 1, step)
        overlap = np.minimum.outer(new[1:], old[1:]) - np.maximum.outer(new[:-1], old[:-1])
        weights = np.where(overlap > 1e-6 * step, overlap / step, 0).astype(np.float32)
        # Each axis in turn is summed from the front, and joins the back.
        summed = np.asarray(values, np.float32).reshape(len(values), -1).T @ weights.T
        values = summed.reshape(*values.shape[1:], count)
    return values
