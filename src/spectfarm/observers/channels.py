"""Channel sets, sampled in space as `[channel, row, column]` with unit norm.

Each takes the offsets `(x, y)` of the pixels from the signal. Frequencies are in cycles per unit of those offsets.
"""

import numpy as np
from scipy import special

from spectfarm.geometry import FWHM_PER_SIGMA, Array, centres


def offsets(size: int, centre: tuple[float, float] = (0.0, 0.0), pixel: float = 1.0) -> tuple[Array, Array]:
    """For a square image with pixels of side `pixel`; `centre` is (right, down) from its middle, in the same unit."""
    x, y = np.meshgrid(centres(size, pixel) - centre[0], centres(size, pixel) - centre[1])
    return x, y


def _unit(channels: Array) -> Array:
    return channels / np.linalg.norm(channels, axis=(-2, -1), keepdims=True)


def _octave_edges(count: int, start: float) -> Array:
    return start * 2.0 ** np.arange(count + 1)[:, None, None]


def square_octaves(x: Array, y: Array, count: int, start: float) -> Array:
    """Flat rings in frequency from `start * 2 ** j` to twice that: `(f2 J1(2 pi f2 r) - f1 J1(2 pi f1 r)) / r`."""
    radius, edges = np.maximum(np.hypot(x, y), 1e-9), _octave_edges(count, start)
    return _unit(np.diff(edges * special.j1(2 * np.pi * edges * radius) / radius, axis=0))


def difference_of_gaussians(x: Array, y: Array, count: int, start: float, ratio: float) -> Array:
    """`exp(-(f / (1.67 s)) ** 2 / 2) - exp(-(f / s) ** 2 / 2)` in frequency, with `s = start * ratio ** j`."""
    widths = start * ratio ** np.arange(count)[:, None, None]
    wide, narrow = (s**2 * np.exp(-2 * (np.pi * s) ** 2 * (x**2 + y**2)) for s in (1.67 * widths, widths))
    return _unit(wide - narrow)


def laguerre_gauss(x: Array, y: Array, count: int, width: float) -> Array:
    """`exp(-pi r^2 / width^2) L_j(2 pi r^2 / width^2)` for orders j from 0."""
    square = 2 * np.pi * (x**2 + y**2) / width**2
    return _unit(np.exp(-square / 2) * special.eval_laguerre(np.arange(count)[:, None, None], square))


def gabor(x: Array, y: Array, count: int, start: float, orientations: int) -> Array:
    """For each of `count` octaves from `start`, each orientation, and cosine then sine: a wave in a Gaussian.

    The wave has the octave's middle frequency, and the spectrum's width at half maximum is the octave's.
    """
    channels = []
    for low in _octave_edges(count, start)[:-1]:
        envelope = np.exp(-2 * (np.pi * low / FWHM_PER_SIGMA) ** 2 * (x**2 + y**2))
        for angle in np.pi * np.arange(orientations) / orientations:
            phase = 3 * np.pi * low * (x * np.cos(angle) + y * np.sin(angle))
            channels += [envelope * np.cos(phase), envelope * np.sin(phase)]
    return _unit(np.array(channels))
