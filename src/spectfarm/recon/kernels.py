"""Forward and back projection of 16 images at once, one in each lane.

Volumes are `[z, voxel + 1, lane]` and projections `[z, view, u, lane]`. Both directions finish one slice for
all views before the next, so the slice stays in cache, and read the same `System`, so they are exact adjoints.
`scratch` holds rows of `system.row` cells: one per rung, as many again, then one per slice that the blur reaches.
"""

import numpy as np

from spectfarm.geometry import Array
from spectfarm.recon.system import STRIDE, System
from spectfarm.simd import above, inline, kernel, load, quotient, splat, store

# Estimates that decay below this become zero, since arithmetic on denormal numbers is very slow.
_TINY = 1e-25
_u = np.uint64  # Numba checks signed indices for wrap-around.


@inline
def _add(array: Array, index: int, value: Array) -> None:
    store(array, index, load(array, index) + value)


@inline
def _clear(array: Array, start: int, stop: int) -> None:
    for index in range(start, stop):
        store(array, index, splat(0))


@inline
def _combine(
    rows: Array, target: int, count: int, source: int, step: int, taps: Array, tap: int, tap_step: int, terms: int
) -> None:
    """`rows[target + i] = sum over t of taps[tap + t * tap_step] * rows[source + i + t * step]`."""
    for i in range(0, count, STRIDE):
        a = b = c = d = splat(0)
        for t in range(terms):
            weight, at = splat(taps[_u(tap + t * tap_step)]), source + i + t * step
            a += weight * load(rows, at)
            b += weight * load(rows, at + 1)
            c += weight * load(rows, at + 2)
            d += weight * load(rows, at + 3)
        store(rows, target + i, a)
        store(rows, target + i + 1, b)
        store(rows, target + i + 2, c)
        store(rows, target + i + 3, d)


@inline
def _deposit(rows: Array, cell: int, total: Array, before: Array, after: Array) -> None:
    _add(rows, cell - 1, before)
    _add(rows, cell, total - before - after)
    _add(rows, cell + 1, after)


@inline
def _gather(system: System, view: int, attenuation: Array, image: Array, rows: Array) -> None:
    """Add one slice to its rungs' rows."""
    voxel, weights, runs = system.voxel, system.weights.reshape(-1), system.runs
    blurred = system.weights.shape[1] == 3
    for run in range(system.views[view, 0], system.views[view + 1, 0]):
        start, stop, cell = np.int64(runs[_u(run), 0]), np.int64(runs[_u(run + 1), 0]), np.int64(runs[_u(run), 1])
        total = before = after = total2 = before2 = after2 = splat(0)
        if blurred:
            for e in range(start, stop):
                value = load(image, voxel[_u(e)]) * splat(attenuation[_u(e)])
                upper = value * splat(weights[_u(3 * e + 2)])
                left, right = splat(weights[_u(3 * e)]), splat(weights[_u(3 * e + 1)])
                total, before, after = total + value, before + left * value, after + right * value
                total2, before2, after2 = total2 + upper, before2 + left * upper, after2 + right * upper
            _deposit(rows, cell, total - total2, before - before2, after - after2)
            _deposit(rows, cell + system.row, total2, before2, after2)
        else:
            # Two sets of sums, because one would wait on its own additions.
            for e in range(start, stop, 2):
                value = load(image, voxel[_u(e)]) * splat(attenuation[_u(e)])
                other = load(image, voxel[_u(e + 1)]) * splat(attenuation[_u(e + 1)])
                total, total2 = total + value, total2 + other
                before += splat(weights[_u(2 * e)]) * value
                after += splat(weights[_u(2 * e + 1)]) * value
                before2 += splat(weights[_u(2 * e + 2)]) * other
                after2 += splat(weights[_u(2 * e + 3)]) * other
            _deposit(rows, cell, total + total2, before + before2, after + after2)


@inline
def _spread(system: System, view: int, attenuation: Array, image: Array, rows: Array) -> None:
    """The adjoint of `_gather`."""
    voxel, weights, runs = system.voxel, system.weights.reshape(-1), system.runs
    blurred = system.weights.shape[1] == 3
    for run in range(system.views[view, 0], system.views[view + 1, 0]):
        start, stop, cell = np.int64(runs[_u(run), 0]), np.int64(runs[_u(run + 1), 0]), np.int64(runs[_u(run), 1])
        centre = load(rows, cell)
        before, after = load(rows, cell - 1) - centre, load(rows, cell + 1) - centre
        if blurred:
            upper = load(rows, cell + system.row)
            centre2 = upper - centre
            before2 = load(rows, cell + system.row - 1) - upper - before
            after2 = load(rows, cell + system.row + 1) - upper - after
            for e in range(start, stop):
                left, right = splat(weights[_u(3 * e)]), splat(weights[_u(3 * e + 1)])
                rise = centre2 + left * before2 + right * after2
                value = centre + left * before + right * after + splat(weights[_u(3 * e + 2)]) * rise
                _add(image, voxel[_u(e)], splat(attenuation[_u(e)]) * value)
        else:
            for e in range(start, stop, 2):
                value = centre + splat(weights[_u(2 * e)]) * before + splat(weights[_u(2 * e + 1)]) * after
                other = centre + splat(weights[_u(2 * e + 2)]) * before + splat(weights[_u(2 * e + 3)]) * after
                _add(image, voxel[_u(e)], splat(attenuation[_u(e)]) * value)
                _add(image, voxel[_u(e + 1)], splat(attenuation[_u(e + 1)]) * other)


@kernel
def forward(
    system: System, first_slice: int, volume: Array, views: Array, begin: int, end: int, out: Array, scratch: Array
) -> None:
    """`out = H volume` for `views[begin:end]`, where `volume[0]` is the slice `first_slice`."""
    slices, width, pad, row, radius = len(volume), out.shape[2], system.pad, system.row, system.radius
    rungs, span, taps = len(radius), system.taps.shape[1], system.taps.reshape(-1)
    reach, smooth, mixed = span // 2, rungs * row + pad, 2 * rungs * row + pad
    for z in range(slices):
        _clear(out, (z * len(views) + begin) * width, (z * len(views) + end) * width)
    for z in range(slices):
        attenuation, image = system.attenuation[first_slice + z], volume[z]
        for j in range(begin, end):
            view = views[j]
            low_rung, high_rung = system.views[view, 1], system.views[view, 2]
            low, high = system.views[view, 3], system.views[view, 4]
            start, stop = max(low - reach, 0), min(high + reach, width)
            for rung in range(low_rung, high_rung):
                _clear(scratch, rung * row + pad + start - reach, rung * row + pad + stop + reach)
            _gather(system, view, attenuation, image, scratch)
            if rungs == 1:
                for u in range(start, stop):
                    store(out, (z * len(views) + j) * width + u, load(scratch, pad + u))
                continue
            for rung in range(low_rung, high_rung):
                at, r = rung * row + start, radius[rung]
                tap = rung * span + reach - r
                _combine(scratch, smooth + at, stop - start, pad + at - r, 1, taps, tap, 1, 2 * r + 1)
            rung = low_rung
            for k in range(radius[high_rung - 1] + 1):
                while radius[rung] < k:
                    rung += 1
                source, tap = smooth + rung * row + start, rung * span + reach + k
                _combine(scratch, mixed + start, stop - start, source, row, taps, tap, span, high_rung - rung)
                for target in range(z - k, z + k + 1, max(2 * k, 1)):
                    if 0 <= target < slices:
                        for u in range(start, stop):
                            _add(out, (target * len(views) + j) * width + u, load(scratch, mixed + u))


@kernel
def back(
    system: System,
    first_slice: int,
    projections: Array,
    views: Array,
    volume: Array,
    begin: int,
    end: int,
    scratch: Array,
    sums: Array,
    gain: Array,
) -> None:
    """`volume += H' projections`; or, given a `gain[z, voxel]`, `volume *= gain * H' projections` where it is positive.

    Only `volume[begin:end]` is touched. `sums` is one slice of zeros, and is left so.
    """
    slices, width, pad, row, radius = len(volume), projections.shape[2], system.pad, system.row, system.radius
    rungs, span, taps = len(radius), system.taps.shape[1], system.taps.reshape(-1)
    reach, smooth = span // 2, rungs * row + pad
    mixed = 2 * rungs * row + pad if rungs > 1 else pad
    for z in range(begin, end):
        attenuation, image = system.attenuation[first_slice + z], volume[z]
        target = sums if len(gain) else image
        for j in range(len(views)):
            view = views[j]
            low_rung, high_rung = system.views[view, 1], system.views[view, 2]
            low, high = system.views[view, 3], system.views[view, 4]
            for k in range(radius[high_rung - 1] + 1):
                _clear(scratch, mixed + k * row + low - reach, mixed + k * row + high + reach)
                for source in range(z - k, z + k + 1, max(2 * k, 1)):
                    if 0 <= source < slices:
                        for u in range(max(low - reach, 0), min(high + reach, width)):
                            _add(scratch, mixed + k * row + u, load(projections, (source * len(views) + j) * width + u))
            if rungs > 1:
                for rung in range(low_rung, high_rung):
                    r, tap = radius[rung], rung * span + reach
                    _combine(scratch, smooth + low - r, high - low + 2 * r, mixed + low - r, row, taps, tap, 1, r + 1)
                    at = rung * row + pad + low
                    _combine(scratch, at, high - low, smooth + low - r, 1, taps, tap - r, 1, 2 * r + 1)
            _spread(system, view, attenuation, target, scratch)
        if len(gain):
            gains = gain[first_slice + z]
            for v in range(len(gains)):
                if gains[v] > 0:
                    store(image, v, above(load(image, v) * (load(sums, v) * splat(gains[v])), splat(_TINY)))
                store(sums, v, splat(0))


@kernel
def divide(counts: Array, additive: Array, views: Array, expected: Array) -> None:
    """`expected = counts / (expected + additive)` for these views, and 0 where nothing is expected."""
    all_views, width = counts.shape[1], counts.shape[2]
    for z in range(len(counts)):
        for j in range(len(views)):
            measured, at = (z * all_views + views[j]) * width, (z * len(views) + j) * width
            for u in range(width):
                mean = load(expected, at + u)
                if len(additive):
                    mean += load(additive, measured + u)
                store(expected, at + u, quotient(load(counts, measured + u), above(mean, splat(_TINY))))
