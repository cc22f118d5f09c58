import numba
import numpy as np
import pytest

from spectfarm.simd import LANES, decay, load, lookup, prefetch, root, store


def mapped(function, values, *arguments):
    @numba.njit
    def apply(values, out, *arguments):
        for index in range(values.size // LANES):
            prefetch(values, index)
            store(out, index, function(load(values, index), *arguments))

    out = np.empty_like(values)
    apply(values, out, *arguments)
    return out


def test_decay_is_the_exponential_until_it_levels_off():
    depths = np.linspace(0, 200, 1000 * LANES, dtype=np.float32)
    assert np.allclose(mapped(decay, depths), np.maximum(np.exp(-depths.astype(float)), 2.0**-64), rtol=1e-5, atol=0)


def test_numbers_mix_with_vectors_on_either_side():
    def formula(x):
        return (2 - x) / 4 + 3 / (x + 1) * 0.5 - 1 + 2 * (1 + x)

    values = np.arange(LANES, dtype=np.float32)
    assert np.allclose(mapped(numba.njit(formula), values), formula(values))
    assert np.array_equal(mapped(root, values), np.sqrt(values))


@pytest.mark.parametrize("column", range(4))
def test_lookup_truncates_each_position(column):
    table, positions = np.arange(400, dtype=np.float32).reshape(-1, 4) ** 2, np.linspace(40, 0, LANES, dtype=np.float32)
    found = mapped(numba.njit(lambda x, table: lookup(table, 7, x)[column]), positions, table)
    assert np.array_equal(found, table[7 + positions.astype(int), column])
