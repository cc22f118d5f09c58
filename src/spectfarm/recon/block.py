"""A block: up to 16 images over a range of slices that needs no other slice, in the kernels' layout."""

from dataclasses import dataclass

import numpy as np

from spectfarm.geometry import Array
from spectfarm.recon import kernels
from spectfarm.recon.packing import Readout, read_out, transfer
from spectfarm.recon.system import System, packed_width
from spectfarm.simd import LANES, vectors
from spectfarm.simd.threads import in_parts

_NO_GAIN = np.zeros((0, 0), np.float32)
_NOTHING = vectors(0, 0, 0)


class Workspace:
    """The buffers that successive blocks of `slices` slices reuse."""

    def __init__(self, system: System, support: Array, slices: int, bins: int, threads: int) -> None:
        views, width = len(system.views) - 1, packed_width(bins)
        self.system, self.bins, self.area, self.threads = system, bins, support.size, threads
        self.voxel_places = np.flatnonzero(support)
        rows = np.arange(views)[:, None] * (len(system.attenuation) * bins)
        self.bin_places = np.where(np.arange(width) < bins, rows + np.arange(width), -1).ravel()
        self.volume = vectors(slices, len(self.voxel_places) + 1)
        self.sums = list(vectors(threads, len(self.voxel_places) + 1))
        self.counts, self.additive, self.expected = (vectors(slices, views, width) for _ in range(3))
        self.scratch = list(vectors(threads, 2 * len(system.radius) + system.radius[-1] + 1, system.row))


@dataclass(frozen=True)
class Block:
    """Operations on `workspace.volume`. Unpacked arrays are contiguous float32, with all images and slices."""

    workspace: Workspace
    images: slice
    slices: slice

    @property
    def size(self) -> int:
        return self.images.stop - self.images.start

    def _transfer(self, plain: Array, slice_step: int, places: Array, packed: Array, unpack: bool) -> None:
        if not unpack and self.size < LANES:
            packed.fill(0)
        flat = plain[self.images].reshape(self.size, -1)
        rows = packed.reshape(len(packed), -1, LANES)

        def copy(_: int, begin: int, end: int) -> None:
            transfer(flat, self.slices.start + begin, slice_step, places, rows[begin:end], unpack)

        in_parts(copy, len(rows), self.workspace.threads)

    def put_volumes(self, volumes: Array) -> None:
        self._transfer(volumes, self.workspace.area, self.workspace.voxel_places, self.workspace.volume, False)

    def take_volumes(self, volumes: Array) -> None:
        self._transfer(volumes, self.workspace.area, self.workspace.voxel_places, self.workspace.volume, True)

    def take_samples(self, readout: Readout, samples: Array) -> None:
        """Add this block's part to `samples[sample, lane]`."""
        read_out(readout, self.slices.start, self.workspace.volume, samples)

    def put_projections(self, projections: Array, packed: Array) -> Array:
        self._transfer(projections, self.workspace.bins, self.workspace.bin_places, packed, False)
        return packed

    def take_projections(self, projections: Array, packed: Array) -> None:
        self._transfer(projections, self.workspace.bins, self.workspace.bin_places, packed, True)

    def unpacked(self, packed: Array) -> Array:
        """Packed projections seen as `[image, view, z, u]`, without a copy."""
        return packed[:, :, : self.workspace.bins, : self.size].transpose(3, 1, 0, 2)

    def fill(self, values: Array) -> None:
        """Set every image to `values[z, voxel]`."""
        self.workspace.volume[:] = values[self.slices, :, None]

    def _room_for(self, views: Array) -> Array:
        slices, _, width, _ = self.workspace.expected.shape
        return np.ndarray((slices, len(views), width, LANES), np.float32, self.workspace.expected)

    def ones(self, views: Array) -> Array:
        """Packed projections of one count in every bin."""
        packed = self._room_for(views)
        packed[:] = (np.arange(packed.shape[2]) < self.workspace.bins)[:, None]
        return packed

    def forward(self, views: Array) -> Array:
        work, out = self.workspace, self._room_for(views)
        system, first, volume = work.system, self.slices.start, work.volume

        def some_views(part: int, begin: int, end: int) -> None:
            kernels.forward(system, first, volume, views, begin, end, out, work.scratch[part])

        def some_slices(part: int, begin: int, end: int) -> None:
            rows = slice(begin, end)
            kernels.forward(system, first + begin, volume[rows], views, 0, len(views), out[rows], work.scratch[part])

        blurred = len(system.radius) > 1
        in_parts(some_views if blurred else some_slices, len(views if blurred else volume), work.threads)
        return out

    def back(self, projections: Array, views: Array) -> None:
        """Set the volume to the back projection."""
        self.workspace.volume.fill(0)
        self.scale_by_back(projections, views, _NO_GAIN)

    def scale_by_back(self, projections: Array, views: Array, gain: Array) -> None:
        """Multiply the volume by `gain[z, voxel]` times the back projection, where the gain is positive."""
        work, first = self.workspace, self.slices.start

        def some_slices(part: int, begin: int, end: int) -> None:
            scratch, sums = work.scratch[part], work.sums[part]
            kernels.back(work.system, first, projections, views, work.volume, begin, end, scratch, sums, gain)

        in_parts(some_slices, len(work.volume), work.threads)

    def ratio(self, counts: Array, expected: Array, additive: Array | None, views: Array) -> Array:
        """`counts / (expected + additive)`, in the place of `expected`."""
        kernels.divide(counts, _NOTHING if additive is None else additive, views, expected)
        return expected
