"""The random walk of photons through a body. It yields the sites where they interact, and knows no camera."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from spectfarm.geometry import Array
from spectfarm.physics.interactions import (
    ABSORBED_KEV,
    COMPTON,
    RAYLEIGH,
    TOTAL,
    Interactions,
    compton_ratio,
    deflect,
    draw_cosine,
    energy_index,
    interactions,
)
from spectfarm.physics.isotopes import Lines
from spectfarm.physics.materials import BONE, WATER
from spectfarm.physics.streams import draw, spread, start, stream_keys
from spectfarm.simd import inline, kernel

#: A site's columns: its position in cm; the photon's direction, energy in keV and weight as it arrives (a history
#: starts with weight 1); and the tissue that it strikes, 0 for water and 1 for bone.
X, Y, Z, DX, DY, DZ, ENERGY, WEIGHT, TISSUE = range(9)

_BLOCK = 8192
# By then Compton losses have taken any photon below `ABSORBED_KEV`.
_MOST_SITES = 128
_ROULETTE_WEIGHT = 0.5


@cache
def tissue_tables() -> Interactions:
    """The tables of water and bone, along a leading axis."""
    return Interactions(*map(np.stack, zip(interactions(WATER), interactions(BONE), strict=True)))


class Body:
    """Partial densities `[z, y, x]` in g/cm3 about the origin, with a vacuum outside."""

    def __init__(self, water: Array, bone: Array, voxel_cm: float) -> None:
        self.voxel_cm = float(voxel_cm)
        self.densities = np.ascontiguousarray(np.stack([water, bone], -1), np.float32)
        per_water, per_bone = tissue_tables().cross_sections[..., TOTAL].astype(float)
        # The largest `water + ratio * bone` is convex in the ratio, so its chords bound it from above.
        ratios = np.geomspace((per_bone / per_water).min(), (per_bone / per_water).max(), 4)
        peaks = [(water + np.float32(ratio) * bone).max() for ratio in ratios]
        self.majorant_per_cm = per_water * np.interp(per_bone / per_water, ratios, peaks)

    def walk(
        self,
        activity: Array,
        lines_kev: Lines,
        histories: int,
        seed: int,
        floor_kev: float = ABSORBED_KEV,
        part: range | None = None,
    ) -> Iterator[Array]:
        """Blocks `[site, column]`, float32, of the interactions of `histories` photons from `activity[z, y, x]`.

        A photon is dropped when it falls below `floor_kev`; no other site changes with the floor. `part` picks some
        of the histories. Emission is stratified over the voxels and quasi-random in direction, line and first flight.
        """
        voxels = np.flatnonzero(activity)
        if not voxels.size or not self.majorant_per_cm.any():
            return
        cumulative = np.cumsum(activity.ravel()[voxels], dtype=float)
        yields = np.cumsum(list(lines_kev.values()), dtype=float)
        source = (
            voxels,
            cumulative * (histories / cumulative[-1]),
            np.array(list(lines_kev), float),
            yields / yields[-1],
        )
        tables, keys = tissue_tables(), stream_keys(seed)
        cosines = tables.cosines.reshape(-1, *tables.cosines.shape[2:])
        medium = (self.densities, self.voxel_cm, self.majorant_per_cm, tables.cross_sections, cosines)
        history, stop = (0, histories) if part is None else (part.start, part.stop)
        while history < stop:
            sites = np.empty((_BLOCK + _MOST_SITES, TISSUE + 1), np.float32)
            count, history = _walk(*source, *medium, keys, max(float(floor_kev), ABSORBED_KEV), history, stop, sites)
            yield sites[:count]


@inline
def _first_above(cumulative: Array, value: float, index: int) -> int:
    while index < len(cumulative) - 1 and cumulative[index] <= value:
        index += 1
    return index


@kernel
def _walk(
    voxels: Array,
    histories_up_to: Array,
    lines_kev: Array,
    lines_up_to: Array,
    densities: Array,
    voxel_cm: float,
    majorant_per_cm: Array,
    cross_sections: Array,
    cosines: Array,
    keys: Array,
    floor_kev: float,
    history: int,
    stop: int,
    sites: Array,
) -> tuple[int, int]:
    """Woodcock tracking, in units of voxels, until `sites` is nearly full. Returns their count and the next history."""
    nz, ny, nx = densities.shape[:3]
    count, source, beyond = 0, 0, len(voxels)
    while beyond - source > 1:
        middle = (source + beyond) // 2
        source, beyond = (middle, beyond) if histories_up_to[middle] <= history else (source, middle)

    while history < stop and count < _BLOCK:
        state = start(keys, history)
        uniform, state = draw(state)
        source = _first_above(histories_up_to, history + uniform, source)
        x, state = draw(state)
        y, state = draw(state)
        z, state = draw(state)
        x, y, z = x + voxels[source] % nx, y + voxels[source] // nx % ny, z + voxels[source] // (nx * ny)
        dx, dy, dz = deflect(0.0, 0.0, 1.0, 2 * spread(keys, history, 0) - 1, spread(keys, history, 1))
        energy, weight = lines_kev[_first_above(lines_up_to, spread(keys, history, 3), 0)], 1.0
        flight, choice = spread(keys, history, 2), spread(keys, history, 4)
        history, full = history + 1, count + _MOST_SITES

        while energy >= floor_kev and count < full:
            level = energy_index(energy)
            step = -math.log(flight) / (majorant_per_cm[level] * voxel_cm)
            x, y, z = x + step * dx, y + step * dy, z + step * dz
            if not (0 <= x < nx and 0 <= y < ny and 0 <= z < nz):
                break
            mu_water = densities[int(z), int(y), int(x), 0] * cross_sections[0, level, TOTAL]
            mu_bone = densities[int(z), int(y), int(x), 1] * cross_sections[1, level, TOTAL]
            struck = choice * majorant_per_cm[level]
            flight, state = draw(state)
            choice, state = draw(state)
            if struck >= mu_water + mu_bone:
                continue

            tissue = 0 if struck < mu_water else 1
            sites[count, X], sites[count, DX] = (x - nx / 2) * voxel_cm, dx
            sites[count, Y], sites[count, DY] = (y - ny / 2) * voxel_cm, dy
            sites[count, Z], sites[count, DZ] = (z - nz / 2) * voxel_cm, dz
            sites[count, ENERGY], sites[count, WEIGHT], sites[count, TISSUE] = energy, weight, tissue
            count += 1

            # Absorption lowers the weight, and roulette ends the photons that are no longer worth following.
            scattering = cross_sections[tissue, level, COMPTON] + cross_sections[tissue, level, RAYLEIGH]
            weight *= scattering / cross_sections[tissue, level, TOTAL]
            if weight < _ROULETTE_WEIGHT:
                uniform, state = draw(state)
                if uniform > weight:
                    break
                weight = 1.0
            uniform, state = draw(state)
            process = COMPTON if uniform * scattering < cross_sections[tissue, level, COMPTON] else RAYLEIGH
            uniform, state = draw(state)
            cosine = draw_cosine(cosines, 2 * tissue + process, energy, uniform)
            energy *= compton_ratio(energy, cosine) if process == COMPTON else 1.0
            uniform, state = draw(state)
            dx, dy, dz = deflect(dx, dy, dz, cosine, uniform)
    return count, history
