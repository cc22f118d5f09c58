import numpy as np
import pytest
from scipy import special

from spectfarm.errors import InputError
from spectfarm.roc import auc, auc_from_d_a, d_a, difference


@pytest.fixture(params=range(4))
def ratings(request):
    """Unequal classes, with ties for odd seeds."""
    rng = np.random.default_rng(request.param)
    return [
        rng.normal(mean, sd, size).round(0 if request.param % 2 else 9) for mean, sd, size in ((0, 1, 41), (1, 2, 29))
    ]


def test_auc_and_its_variance_match_the_oracle(oracle, ratings):
    found = auc(*ratings)
    assert found.value == pytest.approx(oracle.auc(*ratings), rel=1e-12)
    assert found.se**2 == pytest.approx(oracle.delong_var(*ratings), rel=1e-10)
    half = 1.959964 * found.se / (found.value * (1 - found.value))
    assert special.logit([found.low, found.high]) == pytest.approx(special.logit(found.value) + np.array([-half, half]))


def test_clustered_variance_matches_the_oracle(oracle, ratings):
    groups = [np.array(list("abcdef"))[np.arange(len(part)) % 6] for part in ratings]
    placements, found = oracle.auc_placements(*ratings), auc(*ratings, groups=groups)
    assert (found.se**2, found.df) == pytest.approx((oracle.cluster_cov(placements, placements, groups), 5))


def test_paired_test_matches_delong(oracle, ratings):
    rng = np.random.default_rng(9)
    other = [part + rng.normal(size=len(part)) for part in ratings]
    change = difference(auc(*ratings), auc(*other))
    assert (change.value / change.se, change.p) == pytest.approx(oracle.delong_test(*ratings, *other))
    assert difference(auc(*ratings), auc(*ratings)).p == 1


@pytest.mark.parametrize("noise", [0, 10])
def test_d_a_matches_the_oracle(oracle, ratings, noise):
    found = d_a(*ratings, noise)
    assert (found.value, found.se**2) == pytest.approx((oracle.d_a(*ratings, noise), oracle.d_a_var(*ratings, noise)))
    assert auc_from_d_a(found).low == pytest.approx(oracle.auc_from_d_a(found.low))


def test_clustered_d_a_error_agrees_with_the_jackknife():
    rng = np.random.default_rng(5)
    absent, present, groups = rng.gamma(2, size=600), 3 + rng.gamma(3, size=600), np.arange(600) // 3
    without = [d_a(absent[groups != g], present[groups != g]).value for g in range(200)]
    assert d_a(absent, present, groups=groups).se == pytest.approx(np.sqrt(199 * np.var(without)), rel=0.03)


def test_perfect_separation_has_an_interval_of_some_width():
    found = auc(np.arange(30), 100 + np.arange(50))
    assert (found.value, found.high, found.low**30) == pytest.approx((1, 1, 0.025))
    assert auc(100 + np.arange(50), np.arange(30)).high == pytest.approx(1 - found.low)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [(([1], [1, 2]), "absent"), (([1, 2], [1, np.nan]), "present"), (([1, 2], [1, 2], [0, 0]), "groups")],
)
def test_bad_ratings_are_named(arguments, name):
    with pytest.raises(InputError, match=name):
        auc(*arguments)
