"""Reorientation to short-axis slices: anterior up, lateral to the right, slices from base to apex."""

from itertools import product

import numpy as np
from scipy import sparse

from spectfarm.geometry import Array, Frame, centres


def short_axis_points(frame: Frame, slices: int, pixels: int, pixel_cm: float) -> Array:
    """The pixel centres `[slice, row, column, (x, y, z)]` of a slab centred on the frame's origin."""
    along, down, across = np.meshgrid(centres(slices), centres(pixels), centres(pixels), indexing="ij")
    steps = np.stack([along, -down, across], -1) * pixel_cm
    return np.asarray(frame.origin_cm) + steps @ np.array([frame.apex, frame.anterior, frame.lateral])


def short_axis_matrix(points_cm: Array, shape: tuple[int, ...], voxel_cm: float) -> sparse.csr_array:
    """Trilinear interpolation of a `[z, y, x]` volume at `[..., (x, y, z)]`, as `[point, voxel]`; zero outside."""
    index = points_cm.reshape(-1, 3)[:, ::-1] / voxel_cm + (np.array(shape) - 1) / 2
    rows, columns, weights = [], [], []
    for step in product((0, 1), repeat=3):
        corner = np.floor(index).astype(np.int64) + step
        inside = np.flatnonzero(((corner >= 0) & (corner < shape)).all(1))
        rows.append(inside)
        columns.append(np.ravel_multi_index(tuple(corner[inside].T), shape))
        weights.append((1 - abs(index - corner))[inside].prod(1))
    terms = np.concatenate(weights).astype(np.float32), (np.concatenate(rows), np.concatenate(columns))
    return sparse.csr_array(terms, shape=(len(index), int(np.prod(shape))))


def short_axis(volumes: Array, voxel_cm: float, frame: Frame, slices: int, pixels: int, pixel_cm: float) -> Array:
    """`[..., z, y, x]` to `[..., slice, row, column]`."""
    matrix = short_axis_matrix(short_axis_points(frame, slices, pixels, pixel_cm), volumes.shape[-3:], voxel_cm)
    samples = matrix @ volumes.reshape(-1, matrix.shape[1]).T
    return samples.T.reshape(*volumes.shape[:-3], slices, pixels, pixels)
