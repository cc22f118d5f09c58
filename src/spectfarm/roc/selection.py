"""Choosing among treatments that were read on the same cases."""

import numpy as np

from spectfarm.geometry import Array
from spectfarm.roc.estimate import ALPHA, quantile

_BLOCK = 256


def tied_with_best(values: Array, influence: Array, df: float) -> Array:
    """Which of k treatments no other beats significantly; the set holds the true best with probability 95% or more.

    `influence[treatment, unit]` is as in `Estimate`. A treatment is dropped when some paired one-sided t-test
    against it rejects at 0.05 / (k - 1). The true best faces k - 1 true nulls, so Bonferroni's bound applies.
    Between two treatments the level is 0.025, which matches their 95% interval.
    """
    critical = quantile(df, ALPHA / max(len(values) - 1, 2))
    centred = influence - influence[np.argmax(values)]
    squares = (centred**2).sum(1)
    tied = np.ones(len(values), bool)
    order = np.argsort(-values, kind="stable")
    for first in range(0, len(order), _BLOCK):
        rivals, standing = order[first : first + _BLOCK], np.flatnonzero(tied)
        variance = squares[rivals, None] + squares[standing] - 2 * centred[rivals] @ centred[standing].T
        lead = values[rivals, None] - values[standing]
        tied[standing] = ~(lead > critical * np.sqrt(np.maximum(variance, 0))).any(0)
    return tied
