"""A body on each view's own coarse lattice, and what a source at each node adds to the ray through it."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter

from spectfarm.geometry import Array, block_sum, centres, view_axes
from spectfarm.physics.acquisition import Acquisition
from spectfarm.physics.esse_kernel import SIGMAS_CM, Kernel
from spectfarm.physics.interactions import COMPTON, energy_index
from spectfarm.physics.isotopes import Lines
from spectfarm.physics.materials import BONE, WATER
from spectfarm.physics.walk import tissue_tables

# Density and attenuation are sampled this many times per cell, in depth and in u.
_SAMPLES = 2


class Lattice(NamedTuple):
    """Nodes `[depth, u]` one cell apart that cover the body; depth grows towards the camera."""

    depths_cm: Array
    us_cm: Array
    axes: Array
    """`[(depth, u), (x, y)]`: unit vectors."""
    shares: sparse.csr_array
    """`[node, cell of a slice]`: each cell that holds tissue is divided among the four nodes about it."""


def _bilinear(points: Array, shape: tuple[int, ...]) -> sparse.csr_array:
    """`[point, node]`: weights for points `[point, 2]` in units of a grid's indices, clamped to its border."""
    last = np.array(shape[:2]) - 1
    points = points.clip(0, last)
    below = np.minimum(points.astype(int), last - 1)
    corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
    first, second = (np.abs(1 - corners[:, k] - (points - below)[:, k, None]) for k in (0, 1))
    nodes = (below[:, 0] * shape[1] + below[:, 1])[:, None] + corners[:, 0] * shape[1] + corners[:, 1]
    terms = ((first * second).ravel().astype(np.float32), nodes.ravel(), np.arange(0, nodes.size + 1, 4))
    return sparse.csr_array(terms, (len(points), shape[0] * shape[1]))


def _block_means(values: Array, shrink: int) -> Array:
    """Means over runs of `shrink` along the first axis; the last run may be shorter."""
    return np.array([values[first : first + shrink].mean(0) for first in range(0, len(values), shrink)])


class Rays:
    """The body in slabs one cell thick, each of which holds the rays of one coarse row."""

    def __init__(self, acquisition: Acquisition, shrink: int, kernel: Kernel, excited: Lines) -> None:
        """`excited` is the X-ray counts per decay that unscattered photons cause in air, by their energy."""
        self._voxel_cm, self._cell_cm = acquisition.voxel_cm, shrink * acquisition.voxel_cm
        slabs = np.stack([_block_means(tissue, shrink) for tissue in (acquisition.water, acquisition.bone)])
        ny, nx = slabs.shape[2:]
        y_cm, x_cm = (_block_means(centres(count, self._voxel_cm), shrink) for count in (ny, nx))
        filled = block_sum(np.pad(slabs.any((0, 1)), [(0, -ny % shrink), (0, -nx % shrink)]), shrink, 2) > 0
        # A vacuum keeps one cell, which scatters nothing, so that no lattice is empty.
        self._filled, self._cells = np.flatnonzero(filled) if filled.any() else np.zeros(1, int), filled.size
        self._points_cm = np.stack(np.meshgrid(x_cm, y_cm), -1).reshape(-1, 2)[self._filled]

        # Smoothing to the samples' spacing keeps a rib from falling between them.
        sigma = math.sqrt(max((shrink / _SAMPLES) ** 2 - 1, 0) / 12)
        bordered = np.pad(slabs.transpose(2, 3, 0, 1), [(shrink + 1,) * 2] * 2 + [(0, 0)] * 2)
        self._densities = np.ascontiguousarray(gaussian_filter(bordered, (sigma, sigma, 0, 0)))
        per_water, per_bone = tissue_tables().cross_sections[:, energy_index(kernel.energies_kev[-1]), COMPTON]
        self._bone_scatters = per_bone / per_water
        energies_kev = [*kernel.energies_kev, *excited]
        self._per_gram = np.array([[t.mass_attenuation(e) for t in (WATER, BONE)] for e in energies_kev], np.float32)
        self._excited = np.array(list(excited.values()), np.float32)

        self.lattices = [
            self._lattice(np.array(axes[::-1])) for axes in zip(*view_axes(acquisition.angles_deg), strict=True)
        ]
        self._profiles = self._depth_profiles(kernel, max(len(lattice.depths_cm) for lattice in self.lattices))

    def _lattice(self, axes: Array) -> Lattice:
        places = self._points_cm @ axes.T / self._cell_cm
        # A turned cell reaches 0.71 from its centre, and the outermost node's samples 0.5 beyond it.
        low, high = np.floor(places.min(0) - 0.25), np.ceil(places.max(0) + 0.25)
        depths_cm, us_cm = (np.arange(first, last + 1) * self._cell_cm for first, last in zip(low, high, strict=True))
        terms = _bilinear(places - low, (len(depths_cm), len(us_cm))).tocoo()
        shares = sparse.csr_array((terms.data, (terms.col, self._filled[terms.row])), (terms.shape[1], self._cells))
        return Lattice(depths_cm, us_cm, axes, shares)

    def _depth_profiles(self, kernel: Kernel, depths: int) -> Array:
        """The kernel as `[source's depth, (Gaussian, channel), site's depth, energy]`."""
        reach = _SAMPLES * depths
        slabs = kernel.between(np.arange(-reach, reach + 1) * self._cell_cm / _SAMPLES)
        ahead = np.arange(reach) - _SAMPLES * np.arange(depths)[:, None] - _SAMPLES // 2
        profiles = slabs[..., reach + ahead].transpose(3, 1, 0, 4, 2)
        return profiles.reshape(depths, -1, *profiles.shape[3:]).astype(np.float32)

    def _sampled(self, lattice: Lattice) -> tuple[Array, Array]:
        """Water and bone `[depth, u, z]` at the samples about a lattice's nodes."""
        offsets_cm = centres(_SAMPLES, self._cell_cm / _SAMPLES)
        depths_cm, us_cm = ((nodes[:, None] + offsets_cm).ravel() for nodes in (lattice.depths_cm, lattice.us_cm))
        points_cm = depths_cm[:, None, None] * lattice.axes[0] + us_cm[:, None] * lattice.axes[1]
        shape = self._densities.shape
        indices = points_cm.reshape(-1, 2)[:, ::-1] / self._voxel_cm + (np.array(shape[:2]) - 1) / 2
        sampled = _bilinear(indices, shape) @ self._densities.reshape(shape[0] * shape[1], -1)
        water, bone = np.moveaxis(sampled.reshape(len(depths_cm), len(us_cm), 2, -1), 2, 0)
        return water, bone

    def weights(self, lattice: Lattice) -> Array:
        """Counts `[depth, Gaussian, channel, z, u]` on a ray, per decay that a Gaussian has spread to it at a depth.

        This is the sum over the ray's sites of kernel x electron density x transmission to the camera.
        """
        water, bone = self._sampled(lattice)
        depths, width = len(lattice.depths_cm), len(lattice.us_cm)
        step_cm = np.float32(self._cell_cm / _SAMPLES)
        grams = [step_cm * (tissue[::-1].cumsum(0)[::-1] - tissue / 2)[:, None] for tissue in (water, bone)]
        per_water, per_bone = self._per_gram.T[..., None, None]
        transmitted = np.exp(-per_water * grams[0] - per_bone * grams[1])
        nodes = self._profiles.shape[-1]
        transmitted[:, :nodes] *= (water + self._bone_scatters * bone)[:, None]
        by_ray = sum(transmitted[:, :, k::_SAMPLES] for k in range(_SAMPLES)) / np.float32(_SAMPLES)

        profiles = self._profiles[:depths, :, : len(water)].reshape(-1, len(water) * nodes)
        weights = profiles @ by_ray[:, :nodes].reshape(profiles.shape[1], -1)
        weights = weights.reshape(depths, len(SIGMAS_CM), 2, width, -1)
        unscattered = np.einsum("e,deuz->duz", self._excited, by_ray[:, nodes:])
        weights[:, 0, 1] += unscattered.reshape(depths, _SAMPLES, width, -1).mean(1)
        return weights.swapaxes(-1, -2)
