"""The parallel-hole projector."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from spectfarm.errors import InputError
from spectfarm.geometry import Array
from spectfarm.recon.arguments import require_non_negative, stacked
from spectfarm.recon.attenuation import attenuation_factors
from spectfarm.recon.block import Block, ImageBlock, SliceBlock, Workspace
from spectfarm.recon.system import System, build_system, support_points
from spectfarm.simd import LANES, vectors
from spectfarm.simd.threads import thread_count

_WIDEST_BLUR_BINS = 200
# Few enough for a block to stay in a core's cache, and enough to outweigh the cost of calling a kernel.
_BLOCK_VOXELS = 12_000
# Handing a thread fewer entries times layers than this costs more than it saves.
_ENTRIES_PER_THREAD = 500_000
# A layer of slices waits on memory, as each lane has its own attenuation. Its time over that of a layer of images:
_SLICE_LAYER_COST, _BLURRED_SLICE_LAYER_COST = 3.5, 1.8


class Projector:
    """Attenuated, optionally blurred sums of voxels along each view, and their exact adjoint.

        forward(x)[view, z, u] = sum over voxels of x * exp(-integral of mu) * (share of the voxel in bin u)

    The share is the voxel's area within the bin's strip, spread in u and z by a Gaussian if there is blur.

    Args:
        mu: `[z, y, x]` attenuation in 1/cm; zeros for none.
        voxel_cm: the side of a voxel and of a bin.
        angles_deg: `[view]`; 0 is anterior and 90 left lateral.
        radius_cm: from the axis to the collimator face, one value or one per view.
        fwhm_cm: the blur as a function of an array of distances to the face in cm; None for no blur.
        support: a boolean `[y, x]` mask of the voxels that may hold activity; None for all.
        bins: the detector's width; None for the volume's.

    Images go through sixteen at a time, and the few that are left one by one, with the same bits either way. For each
    of the two ways that it has used, it holds 4 bytes per support voxel, slice and view.
    """

    def __init__(
        self,
        mu: ArrayLike,
        voxel_cm: float,
        angles_deg: ArrayLike,
        radius_cm: ArrayLike,
        fwhm_cm: Callable[[Array], ArrayLike] | None = None,
        support: ArrayLike | None = None,
        bins: int | None = None,
    ) -> None:
        mu = np.asarray(mu, np.float32)
        if mu.ndim != 3 or not mu.size:
            raise InputError(f"mu has shape {mu.shape}. Give one map, [z, y, x].")
        require_non_negative("mu", mu)
        if not 0 < voxel_cm < np.inf:
            raise InputError(f"voxel_cm = {voxel_cm}. Use a positive size in cm.")
        self.angles_deg = np.array(angles_deg, float, ndmin=1)
        if self.angles_deg.ndim != 1 or not self.angles_deg.size or not np.isfinite(self.angles_deg).all():
            raise InputError("angles_deg must list one finite angle for each view.")
        radii = np.asarray(radius_cm, float)
        if radii.shape not in ((), self.angles_deg.shape) or not (np.isfinite(radii) & (radii > 0)).all():
            raise InputError(f"radius_cm must be one positive length, or {len(self.angles_deg)}: one for each view.")
        self.support = np.ones(mu.shape[1:], bool) if support is None else np.array(support, bool)
        if self.support.shape != mu.shape[1:] or not self.support.any():
            raise InputError(f"support must be a [y, x] mask of shape {mu.shape[1:]} with at least one voxel set.")
        if bins is not None and bins < 1:
            raise InputError(f"bins = {bins}. Use 1 or more.")

        def checked_fwhm_cm(distance_cm: Array) -> Array:
            assert fwhm_cm is not None
            widths = np.broadcast_to(np.asarray(fwhm_cm(distance_cm), float), distance_cm.shape)
            if not (widths.min() >= 0 and widths.max() <= _WIDEST_BLUR_BINS * voxel_cm):
                raise InputError(f"fwhm_cm must return widths in cm, from 0 to {_WIDEST_BLUR_BINS} voxels.")
            return widths

        self.volume_shape = mu.shape
        self.projection_shape = (len(self.angles_deg), mu.shape[0], bins or mu.shape[2])
        self._blurred = fwhm_cm is not None
        self._mu_per_voxel = mu * np.float32(voxel_cm)
        self._geometry = build_system(
            self.support,
            float(voxel_cm),
            self.projection_shape[2],
            self.angles_deg,
            np.broadcast_to(radii, self.angles_deg.shape),
            checked_fwhm_cm if self._blurred else None,
        )
        self._systems: dict[type[Block], System] = {}
        self._gains: dict[tuple[int, type[Block]], Array] = {}

    def forward(self, volumes: ArrayLike) -> Array:
        """`[..., z, y, x]` to float32 `[..., view, z, u]`."""
        stack, leading = stacked("volumes", volumes, self.volume_shape, "z, y, x")
        projections = np.empty((len(stack), *self.projection_shape), np.float32)
        views = self.subsets(1)[0]
        for block in self.blocks(len(stack)):
            block.copy_volumes(stack, unpack=False)
            block.copy_projections(projections, block.forward(views), unpack=True)
        return projections.reshape(*leading, *self.projection_shape)

    def back(self, projections: ArrayLike) -> Array:
        """`[..., view, z, u]` to float32 `[..., z, y, x]`, zero outside the support."""
        stack, leading = stacked("projections", projections, self.projection_shape, "view, z, u")
        volumes = np.zeros((len(stack), *self.volume_shape), np.float32)
        views = self.subsets(1)[0]
        for block in self.blocks(len(stack)):
            block.back(block.copy_projections(stack, block.workspace.counts, unpack=False), views)
            block.copy_volumes(volumes, unpack=True)
        return volumes.reshape(*leading, *self.volume_shape)

    def subsets(self, count: int) -> list[Array]:
        """Subset k is the views `k::count`."""
        return [np.arange(k, len(self.angles_deg), count) for k in range(count)]

    def blocks(self, images: int, whole: bool = False) -> Iterator[Block]:
        """Independent parts of a job on `images` images; with `whole`, each holds all the slices."""
        slices, left = self.volume_shape[0], images % LANES
        cost = _BLURRED_SLICE_LAYER_COST if self._blurred else _SLICE_LAYER_COST
        together = images - left if left * cost * -(-slices // LANES) < slices else images
        yield from self._blocks(ImageBlock, range(together), whole)
        yield from self._blocks(SliceBlock, range(together, images), whole)

    def gains(self, subsets: int, kind: type[Block]) -> Array:
        """`1 / back(1)` of each subset as `[subset, *Block.factors()]`; 0 for a voxel that the subset does not see."""
        gains = self._gains.get((subsets, kind))
        if gains is None:
            shape = (subsets, len(self._system(kind).attenuation), self.support.sum() + 1)
            gains = vectors(*shape) if kind is SliceBlock else np.zeros(shape, np.float32)
            for block in self._blocks(kind, range(1), whole=False):
                for gain, views in zip(gains, self.subsets(subsets), strict=True):
                    block.back(block.ones(views), views)
                    sensitivity = block.factors()[:, :-1]
                    np.divide(1, sensitivity, out=gain[block.layers, :-1], where=sensitivity > 1e-12)
            if kind is SliceBlock:  # Blur reaches the lanes beyond the last slice, which must stay empty.
                gains[:, -1, :, (self.volume_shape[0] - 1) % LANES + 1 :] = 0
            self._gains = {**dict(list(self._gains.items())[-1:]), (subsets, kind): gains}
        return gains

    def _blocks(self, kind: type[Block], images: range, whole: bool) -> Iterator[Block]:
        """Without blur or threads, a block of images has a few slices."""
        if not images:
            return
        system, width = self._system(kind), 1 if kind is SliceBlock else LANES
        layers = len(system.attenuation)
        threads = min(thread_count(), layers, 1 + layers * len(system.voxel) // _ENTRIES_PER_THREAD)
        whole = whole or self._blurred or threads > 1 or kind is SliceBlock
        depth = layers if whole else max(_BLOCK_VOXELS // int(self.support.sum()), 1)
        workspace = cache(lambda count: Workspace(system, self.support, self.projection_shape, count, threads))
        for z in range(0, layers, depth):
            count = min(depth, layers - z)
            for image in images[::width]:
                yield kind(workspace(count), slice(image, min(image + width, images.stop)), slice(z, z + count))

    def _system(self, kind: type[Block]) -> System:
        if kind not in self._systems:
            system, points = self._geometry, support_points(self.support)
            view_starts = system.runs[system.views[:, 0], 0].astype(np.int64)
            entries = np.r_[points, points[:1]], system.voxel, view_starts
            factors = attenuation_factors(self._mu_per_voxel, *entries, self.angles_deg, kind is SliceBlock)
            self._systems[kind] = system._replace(attenuation=factors)
        return self._systems[kind]
