"""The system matrix in the form that the kernels read.

Each view lists the support's voxels in runs that share a blur rung and a central bin. An entry's strip-area
weights serve every slice; only its attenuation factor is kept per slice.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spectfarm.geometry import FWHM_PER_SIGMA, Array, centres, view_axes
from spectfarm.recon.attenuation import attenuation_factors
from spectfarm.recon.blur import NO_BLUR, climb

#: The blur kernels take this many bins at a time, so packed projections are padded to a multiple of it.
STRIDE = 4


class System(NamedTuple):
    """Runs have even length, padded with a spare voxel that is numbered after the last."""

    voxel: Array  # [entry] index into the support
    weights: Array  # [entry, (share of the bin before, of the bin after, of the next rung)]; no third without blur
    attenuation: Array  # [z, entry]
    runs: Array  # [run + 1, (first entry, cell)], where cell = rung * row + pad + bin
    views: Array  # [view + 1, (first run, first rung, last rung + 1, first bin, last bin + 1)]
    taps: Array  # [rung, 2 * reach + 1]
    radius: Array  # [rung]
    pad: int  # cells before bin 0 in a rung's row
    row: int  # cells in a rung's row


def packed_width(bins: int) -> int:
    return -(-bins // STRIDE) * STRIDE


def _strip_tail(distance: Array, direction: Array) -> Array:
    """The share of a unit square that projects further than `distance` to one side of its centre."""
    long = abs(direction).max(-1, keepdims=True)
    short = np.maximum(abs(direction).min(-1, keepdims=True), 1e-9)
    corner = np.clip((long + short) / 2 - distance, 0, short)
    return corner**2 / (2 * long * short) + np.maximum((long - short) / 2 - distance, 0) / long


def build_system(
    mu: Array,
    support: Array,
    voxel_cm: float,
    bins: int,
    angles_deg: Array,
    radius_cm: Array,
    fwhm_cm: Callable[[Array], Array] | None,
) -> System:
    along, towards = view_axes(angles_deg)
    rows, columns = np.nonzero(support)
    x, y = centres(mu.shape[2])[columns], centres(mu.shape[1])[rows]
    u = along[:, :1] * x + along[:, 1:] * y + (bins - 1) / 2
    centre = np.rint(u).astype(np.int64)
    shares = [_strip_tail(0.5 + (u - centre), along), _strip_tail(0.5 - (u - centre), along)]

    ladder, rung = NO_BLUR, np.zeros_like(centre)
    if fwhm_cm is not None:
        distance_cm = np.maximum(radius_cm[:, None] - voxel_cm * (towards[:, :1] * x + towards[:, 1:] * y), 0)
        ladder, rung, upper_share = climb(fwhm_cm(distance_cm) / (FWHM_PER_SIGMA * voxel_cm))
        shares.append(upper_share)
    reach, rungs = int(ladder.radius[-1]), len(ladder.radius)
    pad = 2 * (reach + STRIDE) + 2
    row = packed_width(bins) + 2 * pad

    # Voxels that miss the detector are parked where even their blur misses it.
    centre = np.clip(centre, -reach - 2, bins + reach + 1)
    cell = rung * row + pad + centre
    key = (np.arange(len(cell))[:, None] * (rungs * row) + cell).ravel()
    order = np.argsort(key, kind="stable")
    counts = np.bincount(key)
    run_key = np.flatnonzero(counts)
    lengths = counts[run_key]
    starts = np.r_[0, np.cumsum(lengths + lengths % 2)]
    slots = np.arange(len(key)) + np.repeat(starts[:-1] - (np.cumsum(lengths) - lengths), lengths)

    voxel = np.full(starts[-1], len(x), np.uint32)
    voxel[slots] = order % len(x)
    weights = np.zeros((starts[-1], len(shares)), np.float32)
    weights[slots] = np.stack(shares, -1, dtype=np.float32).reshape(len(key), -1)[order]
    views = np.zeros((len(cell) + 1, 5), np.int64)
    views[:, 0] = np.searchsorted(run_key, np.arange(len(views)) * (rungs * row))
    views[:-1, 1:] = np.c_[rung.min(1), np.minimum(rung.max(1) + 2, rungs), centre.min(1) - 1, centre.max(1) + 2]
    runs = np.c_[starts, np.r_[run_key % (rungs * row), 0]].astype(np.uint32)

    points = np.c_[np.r_[x, x[0]], np.r_[y, y[0]]]
    attenuation = attenuation_factors(mu * np.float32(voxel_cm), points, voxel, starts[views[:, 0]], angles_deg)
    return System(voxel, weights, attenuation, runs, views, ladder.taps, ladder.radius, pad, row)
