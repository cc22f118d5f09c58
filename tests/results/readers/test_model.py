import math

import numpy as np
import pytest
from scipy import stats

from spectfarm.results.readers.model import fit_internal_noise, rank_correlation

SHIFT = np.array([2.0, 9.0, 14.0, 11.0, 6.0])


@pytest.mark.parametrize("noise", [0.5, 37.0, 4000.0])
def test_the_fit_finds_the_noise_that_made_the_areas(noise):
    areas = np.array([0.5 + 0.5 * math.erf(shift / math.sqrt(shift + noise) / 2) for shift in SHIFT])
    assert fit_internal_noise(SHIFT, SHIFT, areas) == pytest.approx(noise, rel=1e-5)


def test_readers_who_beat_the_model_need_no_noise():
    assert fit_internal_noise(SHIFT, SHIFT, np.ones(5)) == 0


def test_rank_correlation_is_spearmans_with_an_exact_p():
    assert rank_correlation(SHIFT, SHIFT**2) == pytest.approx((1, 2 / math.factorial(5)))
    tied = np.array([0.7, 0.9, 0.8, 0.9, 0.6])
    assert rank_correlation(SHIFT, tied)[0] == pytest.approx(stats.spearmanr(SHIFT, tied).statistic)
    assert np.isnan([rank_correlation(SHIFT, np.ones(5)), rank_correlation(SHIFT[:2], tied[:2])]).all()
