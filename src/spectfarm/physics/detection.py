"""Forced detection: what each site of the walk would send towards the camera, for sixteen views at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectfarm.geometry import Array
from spectfarm.physics.cells import Cells
from spectfarm.physics.interactions import (
    COMPTON,
    ENERGIES_KEV,
    PER_KEV,
    RAYLEIGH,
    TOTAL,
    compton_ratio,
    energy_index,
    klein_nishina,
)
from spectfarm.physics.walk import DX, DY, DZ, ENERGY, TISSUE, WEIGHT, X, Y, Z, tissue_tables
from spectfarm.simd import LANES, above, decay, inline, kernel, load, lookup, prefetch, root, splat, store, vectors

_LEVELS = ENERGIES_KEV.size
_SITES_AHEAD = 4


def _tables() -> tuple[Array, Array]:
    tables = tissue_tables()
    return tables.binding, np.ascontiguousarray(tables.cross_sections[..., TOTAL])


@inline
def _scattering(sites: Array, site: int, cosine: Any, binding: Array, totals: Array) -> tuple[Any, Any, Any]:
    """For a vector of angles: `4 pi weight (dsigma / dOmega) / sigma` of Compton and Rayleigh, and Compton's energy."""
    energy, tissue = sites[site, ENERGY], int(sites[site, TISSUE])
    scale = 4 * math.pi * sites[site, WEIGHT] / totals[tissue, energy_index(energy)]
    transfer = root(above(0.5 - 0.5 * cosine, splat(0))) * (energy * PER_KEV) + 0.5
    ratio = compton_ratio(energy, cosine)
    compton = lookup(binding, (2 * tissue + COMPTON) * _LEVELS, transfer) * klein_nishina(ratio, cosine)
    rayleigh = lookup(binding, (2 * tissue + RAYLEIGH) * _LEVELS, transfer) * klein_nishina(1.0, cosine)
    return compton * scale, rayleigh * scale, ratio * energy


@kernel
def _towards(sites: Array, directions: Array, binding: Array, totals: Array, results: Array) -> None:
    groups = directions.shape[1] // LANES
    for site in range(len(sites)):
        for group in range(groups):
            cosine = sites[site, DX] * load(directions, group) + sites[site, DY] * load(directions, groups + group)
            cosine += sites[site, DZ] * load(directions, 2 * groups + group)
            compton, rayleigh, after_kev = _scattering(sites, site, cosine, binding, totals)
            store(results, site * groups + group, compton)
            store(results, (len(sites) + site) * groups + group, rayleigh)
            store(results, (2 * len(sites) + site) * groups + group, after_kev)


def scatter_towards(sites: Array, directions: ArrayLike) -> tuple[Array, Array, Array]:
    """What sites of `Body.walk` send along unit vectors `[direction, (x, y, z)]`, before any attenuation.

    Returns, each `[site, direction]`: the weight scattered by Compton and by Rayleigh per 4 pi of solid angle (so an
    isotropic emitter gives 1), and the energy in keV after Compton scattering. Rayleigh keeps the site's energy.
    """
    axes = np.asarray(directions, np.float32).T
    padded = np.ascontiguousarray(np.pad(axes, [(0, 0), (0, -axes.shape[1] % LANES)]))
    results = np.empty((3, len(sites), padded.shape[1]), np.float32)
    _towards(np.ascontiguousarray(sites, np.float32), padded, *_tables(), results)
    compton, rayleigh, after_kev = results[..., : axes.shape[1]]
    return compton, rayleigh, after_kev


@kernel
def _score(
    sites: Array,
    homes: Array,
    towards: Array,
    paths: Array,
    binding: Array,
    totals: Array,
    efficiencies: Array,
    floors: Array,
    counts: Array,
) -> None:
    groups = towards.shape[1] // LANES
    per_tally = paths.size // (2 * LANES)
    for site in range(len(sites)):
        home, ahead = homes[site] * groups, homes[min(site + _SITES_AHEAD, len(sites) - 1)] * groups
        level = energy_index(sites[site, ENERGY])
        for group in range(groups):
            prefetch(paths, 2 * (ahead + group))
            prefetch(paths, 2 * (ahead + group) + 1)
            cosine = sites[site, DX] * load(towards, group) + sites[site, DY] * load(towards, groups + group)
            compton, rayleigh, after_kev = _scattering(sites, site, cosine, binding, totals)
            after = after_kev * PER_KEV + 0.5
            water, bone = load(paths, 2 * home + group), load(paths, 2 * home + groups + group)
            compton *= decay(water * lookup(totals, 0, after) + bone * lookup(totals, _LEVELS, after))
            rayleigh *= decay(water * totals[0, level] + bone * totals[1, level])
            for tally in range(len(floors)):
                if level >= floors[tally]:
                    prefetch(counts, tally * per_tally + ahead + group)
                    seen = (
                        compton * lookup(efficiencies, tally * _LEVELS, after) + rayleigh * efficiencies[tally, level]
                    )
                    index = tally * per_tally + home + group
                    store(counts, index, load(counts, index) + seen)


class Tallies:
    """Counts `[tally, y, x, z, view]` sent from each cell, for efficiencies `[tally, energy]` on `ENERGIES_KEV`.

    A site adds `scatter_towards` times the transmission and the efficiency at the scattered energy. Sites below a
    tally's lowest energy are passed over, so its bits do not depend on the other tallies.
    """

    def __init__(self, cells: Cells, efficiencies: Array) -> None:
        self._cells, self._tables = cells, _tables()
        self._efficiencies = np.ascontiguousarray(efficiencies, np.float32)
        self._floors = (self._efficiencies > 0).argmax(-1)
        #: The walk need not follow photons below this energy.
        self.floor_kev = float((self._floors.min() - 1) / PER_KEV)
        shape = (len(efficiencies), *cells.paths.shape[:3])
        self.counts: Array = vectors(*shape, cells.paths.shape[-1] // LANES).reshape(*shape, -1)

    def score(self, sites: Array) -> None:
        """Add a block of `Body.walk`."""
        cells = self._cells
        indices = [((sites[:, axis] - cells.corner_cm[axis]) / cells.size_cm).astype(np.intp) for axis in (Y, X, Z)]
        homes = np.ravel_multi_index(indices, cells.paths.shape[:3], mode="clip")
        _score(sites, homes, cells.towards, cells.paths, *self._tables, self._efficiencies, self._floors, self.counts)
