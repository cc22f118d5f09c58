"""The left ventricle's axes and size, from the points of a segmented myocardium."""

import math
from dataclasses import replace

import numpy as np

from spectfarm.errors import InputError
from spectfarm.geometry import Array
from spectfarm.phantom.placement import axes
from spectfarm.phantom.ventricle import Ventricle

_DIRECTIONS = 150
_MOST_POINTS = 40_000
_STEPS = 40
_GIVE = "Give heart_azimuth_deg and heart_elevation_deg."


def fitted_ventricle(points_cm: Array, voxel_cm3: float, angles_deg: tuple[float, float] | None = None) -> Ventricle:
    """From voxel centres `[point, (x, y, z)]`. The long axis passes through their centroid.

    Its (azimuth, elevation) is as in `Torso`, and is fitted unless given.
    """
    centroid = points_cm.mean(0)
    offsets = points_cm - centroid
    if angles_deg is None:
        x, y, z = _long_axis(offsets[:: -(-len(offsets) // _MOST_POINTS)])
        angles_deg = math.degrees(math.atan2(-y, x)), math.degrees(math.asin(-z))
        if not (-10 <= angles_deg[0] <= 100 and -20 <= angles_deg[1] <= 70):
            raise InputError(
                f"the fitted apex points to azimuth {angles_deg[0]:.0f} and elevation {angles_deg[1]:.0f} degrees, "
                f"where hearts point left, forwards and down. Check that the file is not mirrored. {_GIVE}"
            )
    frame = axes(*angles_deg)
    height = offsets @ frame.apex
    base, tip = float(height.min()), float(height.max())
    radius = np.hypot(offsets @ frame.lateral, offsets @ frame.anterior)
    ring = radius[abs(height - (0.7 * base + 0.3 * tip)) < 0.1 * (tip - base)]
    # A ring's area gives its thickness, and its mean square radius the middle of that thickness.
    area = len(ring) * voxel_cm3 / (0.2 * (tip - base))
    square = float(np.mean(ring**2)) if len(ring) else 0.0
    inner, outer = (math.sqrt(max(square + sign * area / (2 * math.pi), 0)) for sign in (-1, 1))
    x, y, z = (centroid + np.multiply(frame.apex, (base + tip) / 2)).tolist()
    return Ventricle(replace(frame, origin_cm=(x, y, z)), tip - base - (outer - inner), inner, outer - inner)


def _long_axis(offsets: Array) -> Array:
    """Start opposite the base's opening, then follow the line through the centroids of the short-axis rings."""
    level = (2 * np.arange(_DIRECTIONS) + 1) / _DIRECTIONS - 1
    turn = np.arange(_DIRECTIONS) * math.pi * (3 - math.sqrt(5))
    directions = np.c_[np.sqrt(1 - level**2)[:, None] * np.c_[np.cos(turn), np.sin(turn)], level]
    open_sky = np.bincount((offsets @ directions.T).argmax(1), minlength=_DIRECTIONS) == 0
    axis = -directions[open_sky].sum(0)
    if np.linalg.norm(axis) <= 0.5 * open_sky.sum():
        raise InputError(f"the myocardium has no single opening at its base, so no axis can be fitted. {_GIVE}")
    for _ in range(_STEPS):
        axis /= np.linalg.norm(axis)
        height = offsets @ axis
        # The basal end is often cut obliquely, so it gets no weight; smooth weights keep the voxel grid out.
        place = ((height - height.min()) / np.ptp(height) - 0.15) / 0.85
        weights = np.sin(np.pi * np.clip(place, 0, 1))
        axis = (weights * (height - np.average(height, weights=weights))) @ offsets
    return axis / np.linalg.norm(axis)
