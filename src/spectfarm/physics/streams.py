"""Random numbers indexed by history, so that one history never depends on how far another was followed."""

from functools import reduce
from operator import xor

import numpy as np

from spectfarm.geometry import Array
from spectfarm.simd import inline

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
#: `spread` repeats itself after this many histories.
MOST_HISTORIES = 2**32


def _sobol_by_byte() -> Array:
    """Sobol's sequence as `[dimension, byte, value]`: a point is the exclusive or over the bytes of its index."""
    rows = [[1] * 32]
    for polynomial, numbers in ((0b11, [1]), (0b111, [1, 3]), (0b1011, [1, 3, 1]), (0b1101, [1, 1, 1])):
        degree = len(numbers)
        while len(numbers) < 32:
            terms = (numbers[-lag] << lag for lag in range(1, degree + 1) if polynomial >> (degree - lag) & 1)
            numbers.append(reduce(xor, terms, numbers[-degree]))
        rows.append(numbers)
    directions = np.array(rows, np.uint64) << np.arange(63, 31, -1).astype(np.uint64)
    bits = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.uint64)
    return np.bitwise_xor.reduce(directions.reshape(-1, 4, 1, 8) * bits, -1)


_SOBOL = _sobol_by_byte()


def stream_keys(seed: int) -> Array:
    """What a seed decides: a shift for each dimension of `spread`, and last the key of `start`."""
    return np.random.SeedSequence(seed).generate_state(len(_SOBOL) + 1, np.uint64)


@inline
def scramble(bits: np.uint64) -> np.uint64:
    """SplitMix64's output function."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def as_uniform(bits: np.uint64) -> np.float64:
    return (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def start(keys: Array, history: int) -> np.uint64:
    """The state from which a history draws."""
    return scramble(keys[-1] + np.uint64(history) * GOLDEN)


@inline
def draw(state: np.uint64) -> tuple[np.float64, np.uint64]:
    """A uniform number in (0, 1) and the next state."""
    state += GOLDEN
    return as_uniform(scramble(state)), state


@inline
def spread(keys: Array, history: int, dimension: int) -> np.float64:
    """A uniform number in (0, 1) that successive histories spread evenly, in up to five dimensions together."""
    bits = keys[dimension]
    for byte in range(4):
        bits ^= _SOBOL[dimension, byte, history >> 8 * byte & 255]
    return as_uniform(bits)
