import numpy as np
import pytest
from scipy import stats

from spectfarm.errors import InputError
from spectfarm.roc import dbm


def study(seed, treatments=3, readers=4, absent=14, present=9, effect=0.0):
    """Ratings with reader, case and interaction effects, rounded so that they tie."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(absent + present) < present)
    shape = (treatments, readers, len(truth))
    noise = sum(rng.normal(size=np.where(axes, shape, 1)) for axes in ((0, 0, 1), (1, 0, 1), (0, 1, 1), (1, 1, 1)))
    skill = 2 + 0.3 * rng.normal(size=(readers, 1)) + 0.3 * rng.normal(size=(treatments, readers, 1))
    return np.round(noise + truth * (skill + effect * np.arange(treatments)[:, None, None])), truth


def left_out_areas(ratings, truth):
    """`[treatment, reader, case]`, by counting pairs again without each case."""

    def area(keep):
        gap = ratings[..., keep & truth, None] - ratings[..., None, keep & ~truth]
        return (np.sign(gap).mean((-1, -2)) + 1) / 2

    return np.stack([area(np.arange(len(truth)) != case) for case in range(len(truth))], -1)


@pytest.mark.parametrize("seed", range(4))
def test_random_readers_and_cases_agree_with_the_slow_oracle(oracle, seed):
    ratings, truth = study(seed, effect=0.5)
    slow, found = oracle.dbm(ratings, truth), dbm(ratings, truth)
    assert (found.f, found.df1, found.df2, found.p) == pytest.approx([slow[key] for key in ("F", "ndf", "ddf", "p")])
    for pair, change in found.differences.items():
        assert (change.value, change.low, change.high) == pytest.approx(slow["diffs"][pair])
    for mean, own in zip(found.means, slow["single"], strict=True):
        assert (mean.value, mean.se, mean.df) == pytest.approx((own["auc"], own["se"], own["df"]))
        assert (mean.low, mean.high) == pytest.approx(np.clip(own["ci"], 0, 1))


def test_fixed_cases_give_the_paired_t_test_of_the_readers_areas():
    found = dbm(*study(1, treatments=2), random_cases=False)
    first, second = ([own.value for own in row] for row in found.readers)
    test, change = stats.ttest_rel(first, second), found.differences[0, 1]
    assert (found.f, found.df2, found.p, change.p) == pytest.approx((test.statistic**2, 3, test.pvalue, test.pvalue))
    assert (change.low, change.high) == pytest.approx(tuple(test.confidence_interval()))
    assert found.means[0].se == pytest.approx(stats.sem(first))


def test_fixed_readers_give_the_jackknife_error_over_cases():
    ratings, truth = study(2, treatments=2)
    found, left_out = dbm(ratings, truth, random_readers=False), left_out_areas(ratings, truth)
    scale = np.sqrt(len(truth) - 1)
    assert found.df2 == len(truth) - 1
    assert found.differences[0, 1].se == pytest.approx(scale * (left_out[0] - left_out[1]).mean(0).std())
    assert found.means[1].se == pytest.approx(scale * left_out[1].mean(0).std())
    assert found.readers[1][2].se == pytest.approx(scale * left_out[1, 2].std())


def test_equal_treatments_are_called_different_one_time_in_twenty():
    rejected = sum(dbm(*study(seed, absent=40, present=40)).p < 0.05 for seed in range(600))
    assert stats.binomtest(rejected, 600, 0.05).pvalue > 0.001


def test_ratings_without_variance_and_lone_treatments_give_no_test():
    ratings, truth = study(3)
    perfect = dbm(np.broadcast_to(truth, ratings.shape), truth)
    assert np.isnan([perfect.f, perfect.p, dbm(ratings[[0, 0]], truth).p, dbm(ratings[:1], truth).p]).all()
    assert perfect.means[0].value == 1
    assert perfect.readers[0][0].low < 1


def test_designs_that_cannot_be_tested_are_refused():
    ratings, truth = study(4)
    with pytest.raises(InputError, match="One reader"):
        dbm(ratings[:, :1], truth)
    with pytest.raises(InputError, match="both fixed"):
        dbm(ratings, truth, random_readers=False, random_cases=False)
    with pytest.raises(InputError, match="22 absent and 1 present"):
        dbm(ratings, np.arange(23) == 0)
    with pytest.raises(InputError, match="missing"):
        dbm(np.where(ratings == 0, np.nan, ratings), truth)
