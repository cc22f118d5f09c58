"""Ordered-subsets expectation maximisation."""

import math
from collections.abc import Sequence
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from spectfarm.errors import InputError
from spectfarm.geometry import Array
from spectfarm.recon.arguments import require_non_negative, stacked
from spectfarm.recon.block import Block
from spectfarm.recon.packing import Readout, pack_readout
from spectfarm.recon.projector import Projector
from spectfarm.simd import vectors

if TYPE_CHECKING:
    from scipy import sparse


class ScatterModel(Protocol):
    """Expected scatter `[image, view, z, u]` in the numbered views, from the current estimate `[image, z, y, x]`.

    A model with an attribute `shrink` is given the estimate summed over cubes of that many voxels a side, counted
    from index 0 of each axis.
    """

    def __call__(self, estimate: Array, views: Array, /) -> Array: ...


def osem(
    counts: ArrayLike,
    projector: Projector,
    subsets: int,
    iterations: int | Sequence[int],
    *,
    additive: ArrayLike | None = None,
    scatter: ScatterModel | None = None,
    readout: "sparse.sparray | None" = None,
) -> Array:
    """Reconstruct `counts[..., view, z, u]` to float32 `[..., z, y, x]`.

    From x = 1 on the support, each iteration applies, for subset k of the views `k::subsets` with projector H,

        x <- x * H'(counts / (H x + additive + scatter(x))) / H'1

    Args:
        iterations: how many; or a list of those to keep, which adds a first axis to the result.
        additive: known mean counts that the projector does not explain; it must broadcast to `counts`.
        scatter: a model of the scatter, asked again for each subset.
        readout: a sparse `[sample, z * y * x]` matrix. The result is then its product with each volume,
            `[..., sample]`, which saves ever holding the volumes.
    """
    stack, leading = stacked("counts", counts, projector.projection_shape, "view, z, u")
    require_non_negative("counts", stack)
    kept = _check_schedule(subsets, iterations, len(projector.angles_deg))
    known = None if additive is None else _stack_additive(additive, (*leading, *projector.projection_shape))
    model = None if scatter is None else _PackedScatter(scatter, projector)
    output = _Volumes(projector, len(kept), len(stack)) if readout is None else _Samples(projector, readout, len(kept))

    start = cache(lambda kind: np.asarray(projector.gains(subsets, kind).any(0), np.float32))
    for block in projector.blocks(len(stack), whole=model is not None):
        steps = list(zip(projector.subsets(subsets), projector.gains(subsets, type(block)), strict=True))
        measured = block.copy_projections(stack, block.workspace.counts, unpack=False)
        background = None if known is None else block.copy_projections(known, block.workspace.additive, unpack=False)
        block.fill(start(type(block)))
        for iteration in range(1, max(kept) + 1):
            for views, gain in steps:
                expected = block.forward(views)
                if model is not None:
                    model.add(block, views, expected)
                block.scale_by_back(block.ratio(measured, expected, background, views), views, gain)
            for index, wanted in enumerate(kept):
                if wanted == iteration:
                    output.take(block, index)
    result = output.result(leading)
    return result if np.ndim(iterations) else result[0]


def _check_schedule(subsets: int, iterations: int | Sequence[int], views: int) -> list[int]:
    if not isinstance(subsets, Integral) or not 1 <= subsets <= views:
        raise InputError(f"subsets = {subsets}, but there are {views} views. Use a whole number from 1 to {views}.")
    kept = np.atleast_1d(iterations)
    if kept.ndim != 1 or not kept.size or kept.dtype.kind not in "iu" or kept.min() < 1:
        raise InputError(f"iterations = {iterations}. Use a whole number of 1 or more, or a list of them.")
    return kept.tolist()


def _stack_additive(additive: ArrayLike, shape: tuple[int, ...]) -> Array:
    try:
        spread = np.broadcast_to(np.asarray(additive), shape)
    except ValueError:
        raise InputError(f"additive has shape {np.shape(additive)}, which does not fit the counts' {shape}.") from None
    require_non_negative("additive", np.asarray(additive))
    return stacked("additive", spread, shape[-3:], "view, z, u")[0]


class _Volumes:
    def __init__(self, projector: Projector, kept: int, images: int) -> None:
        self._volumes = np.zeros((kept, images, *projector.volume_shape), np.float32)

    def take(self, block: Block, index: int) -> None:
        block.copy_volumes(self._volumes[index], unpack=True)

    def result(self, leading: tuple[int, ...]) -> Array:
        return self._volumes.reshape(len(self._volumes), *leading, *self._volumes.shape[2:])


class _Samples:
    def __init__(self, projector: Projector, matrix: "sparse.sparray", kept: int) -> None:
        voxels = int(np.prod(projector.volume_shape))
        if matrix.shape[1] != voxels:
            raise InputError(f"readout has {matrix.shape[1]} columns. It needs {voxels}, one for each voxel.")
        self._readout = pack_readout(matrix, projector.volume_shape[0], projector.support)
        self._kept = kept
        self._packs: dict[range, Array] = {}

    def take(self, block: Block, index: int) -> None:
        images = range(block.images.start, block.images.stop)
        if images not in self._packs:
            self._packs[images] = vectors(self._kept, self._readout.samples)
        block.take_samples(self._readout, self._packs[images][index])

    def result(self, leading: tuple[int, ...]) -> Array:
        samples = np.empty((self._kept, int(np.prod(leading)), self._readout.samples), np.float32)
        for images, pack in self._packs.items():
            samples[:, images.start : images.stop] = pack[..., : len(images)].transpose(0, 2, 1)
        return samples.reshape(self._kept, *leading, self._readout.samples)


class _PackedScatter:
    def __init__(self, model: ScatterModel, projector: Projector) -> None:
        self._model, shrink = model, getattr(model, "shrink", 1)
        self._shape = tuple(-(-length // shrink) for length in projector.volume_shape)
        # Summing the whole estimate is bound by memory, so the voxels are listed in the order in which they lie.
        slices, (rows, columns) = projector.volume_shape[0], np.nonzero(projector.support)
        cubes = np.ravel_multi_index(
            (np.arange(slices)[:, None] // shrink, rows // shrink, columns // shrink), self._shape
        )
        self._readout = Readout(
            np.arange(slices + 1) * len(rows),
            cubes.ravel().astype(np.uint32),
            np.tile(np.arange(len(rows), dtype=np.uint32), slices),
            np.ones(cubes.size, np.float32),
            math.prod(self._shape),
        )

    def add(self, block: Block, views: Array, expected: Array) -> None:
        estimate = vectors(*self._shape)
        block.take_samples(self._readout, estimate)
        block.unpacked(expected)[:] += self._model(np.moveaxis(estimate, -1, 0)[: block.size], views)
