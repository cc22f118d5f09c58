import numpy as np
import pytest
from scipy import special, stats

from spectfarm.errors import InputError
from spectfarm.physics import noise
from spectfarm.physics.noise import poisson


@pytest.mark.parametrize("mean", [0.001, 0.05, 1, 4.5, 9.99, 10.01, 17, 60, 1000, 100_000])
def test_counts_follow_the_poisson_distribution(mean):
    counts = poisson(np.full((4, 250_000), mean), np.arange(4)).ravel()
    edges = np.unique(stats.poisson.ppf(special.ndtr(np.linspace(-3.9, 3.9, 60)), mean))
    expected = np.diff(np.r_[0, stats.poisson.cdf(edges, mean), 1]) * counts.size
    observed = np.bincount(np.searchsorted(edges, counts), minlength=len(expected))
    assert stats.chisquare(observed, expected).pvalue > 1e-4
    assert abs(counts.mean(dtype=float) - mean) < 4 * np.sqrt(mean / counts.size)


def splitmix(bits):
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> shift) * factor
    return bits


def test_each_count_is_the_exact_quantile_of_its_uniform_number():
    means = np.exp(np.random.default_rng(0).uniform(np.log(1e-3), np.log(1e5), 60_000)).astype(np.float32)
    bits = splitmix(
        splitmix(np.array([7], np.uint64)) + splitmix(np.arange(1, 60_001, dtype=np.uint64) * 0x9E3779B97F4A7C15)
    )
    uniforms = ((bits >> 12) + 0.5) / 2**52
    np.testing.assert_array_equal(poisson(means[None], [7])[0], stats.poisson.ppf(uniforms, means.astype(float)))


def test_the_expansions_error_bound_holds_at_every_step():
    for mean in np.r_[np.linspace(10, 40, 200), np.geomspace(40, 1e6, 40)]:
        counts = np.arange(max(1, int(mean - 4 * mean**0.5)), mean + 5 * mean**0.5)
        normal = special.ndtri(stats.poisson.cdf(counts - 1, mean))
        value, bound = noise._expand.py_func(mean, normal)
        assert (abs(value - counts) < bound)[abs(normal) < 3.1].all()


@pytest.mark.parametrize("mean", [0.5, 30.0, 1e5])
@pytest.mark.parametrize("tail", [1e-12, 1e-6])
def test_far_tails_are_exact(mean, tail):
    assert noise._search(mean, tail, np.floor(mean)) == stats.poisson.ppf(tail, mean)
    count = noise._search(mean, 1 - tail, np.floor(mean + 3 * mean**0.5))
    assert stats.poisson.sf(count, mean) <= tail * 1.001 < stats.poisson.sf(count - 1, mean)


def test_neighbouring_streams_and_bins_are_independent():
    z = (poisson(np.full((500, 500), 20.0), np.arange(500)) - 20) / np.sqrt(20)
    for a, b in [(z[1:], z[:-1]), (z[:, 1:], z[:, :-1]), (z[1:, 1:], z[:-1, :-1]), (z[1:, :-1], z[:-1, 1:])]:
        assert abs((a * b).mean()) < 4 / 499
    assert abs((z * z.T)[np.triu_indices(500, 1)].mean()) < 4 / 350


def test_a_count_depends_on_neither_batch_nor_cropping():
    means = np.random.default_rng(1).uniform(0, 40, (5, 6, 700))
    whole, numbers = poisson(means, [11, 12, 13, 14, 15]), np.arange(6 * 700).reshape(6, 700)
    np.testing.assert_array_equal(poisson(means[[3, 1], 2:4, 5:], [14, 12], numbers[2:4, 5:]), whole[[3, 1], 2:4, 5:])


def test_no_mean_gives_no_count():
    assert not poisson(np.zeros((1, 1000)), [0]).any()


@pytest.mark.parametrize("mean", [-1, np.nan, 1e12])
def test_impossible_means_are_refused(mean):
    with pytest.raises(InputError, match="mean count"):
        poisson([[mean]], [0])
