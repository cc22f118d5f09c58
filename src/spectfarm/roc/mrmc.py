"""Multi-reader multi-case ANOVA: the jackknife of Dorfman, Berbaum and Metz, with Hillis's degrees of freedom."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from spectfarm.errors import InputError
from spectfarm.geometry import Array
from spectfarm.roc.binary import auc_placements
from spectfarm.roc.estimate import Difference, Estimate, group_influence, quantile, share_estimate

# Pseudovalues are of order 1, so a smaller mean square is rounding error.
_NEGLIGIBLE = 1e-22


@dataclass(frozen=True)
class MeanAuc:
    """A treatment's AUC averaged over readers, with a 95% interval from that treatment's ratings alone."""

    value: float
    se: float
    low: float
    high: float
    df: float


@dataclass(frozen=True)
class ReaderAnova:
    """`f` on `df1` and `df2` degrees of freedom tests that all treatments have one AUC; NaN for a single treatment.

    `readers[treatment][reader]` treats that reader as fixed and cases as random. `degenerate[treatment, reader]` marks
    binormal curves that the ratings do not determine. `differences[i, j]` is treatment i minus treatment j, for i < j.
    """

    means: list[MeanAuc]
    readers: list[list[Estimate]]
    degenerate: Array
    f: float
    df1: int
    df2: float
    p: float
    differences: dict[tuple[int, int], Difference]


def dbm(
    ratings: ArrayLike,
    truth: ArrayLike,
    *,
    binormal: bool = False,
    random_readers: bool = True,
    random_cases: bool = True,
) -> ReaderAnova:
    """`ratings[treatment, reader, case]`, higher for more likely present; `truth[case]` is 1 where it is present.

    The ANOVA is of the pseudovalues `c AUC - (c - 1) AUC(without case k)`, shifted so that their mean is the AUC:

        both random     F = MS(T) / (MS(TR) + max(MS(TC) - MS(TRC), 0)),  df2 = (t - 1)(r - 1) (denominator / MS(TR))^2
        fixed readers   F = MS(T) / MS(TC),  df2 = (t - 1)(c - 1)
        fixed cases     F = MS(T) / MS(TR),  df2 = (t - 1)(r - 1)
    """
    values, present = _checked(ratings, truth, random_readers, random_cases)
    treatments, readers, cases = values.shape
    areas, left_out, degenerate = _jackknife(values, present, binormal)
    pseudo = areas[..., None] - (cases - 1) * (left_out - left_out.mean(-1, keepdims=True))

    means = []
    for value, own in zip(areas.mean(1).tolist(), pseudo, strict=True):
        error, df = _error_term(own, random_readers, random_cases)
        se = (error / (readers * cases)) ** 0.5
        half = float(quantile(df)) * se
        means.append(MeanAuc(value, se, max(value - half, 0.0), min(value + half, 1.0), df))
    fewest = int(min(present.sum(), (~present).sum()))
    single = [
        [share_estimate(area, terms, np.inf, fewest) for area, terms in zip(*row, strict=True)]
        for row in zip(areas, group_influence(pseudo / cases), strict=True)
    ]
    if treatments == 1:
        return ReaderAnova(means, single, degenerate, np.nan, 0, np.nan, np.nan, {})

    error, df = _error_term(pseudo, random_readers, random_cases)
    f = _ratio(_mean_square(pseudo, 0), error)
    se = (2 * error / (readers * cases)) ** 0.5
    half, differences = float(quantile(df)) * se, {}
    for i, j in combinations(range(treatments), 2):
        change = means[i].value - means[j].value
        p = _tail(_ratio(change**2, se**2), 1, df)
        differences[i, j] = Difference(change, se, change - half, change + half, p)
    return ReaderAnova(means, single, degenerate, f, treatments - 1, df, _tail(f, treatments - 1, df), differences)


def _checked(ratings: ArrayLike, truth: ArrayLike, random_readers: bool, random_cases: bool) -> tuple[Array, Array]:
    values, labels = np.asarray(ratings, float), np.asarray(truth)
    if values.ndim != 3 or not values.size or labels.shape != values.shape[2:] or not np.isin(labels, (0, 1)).all():
        raise InputError("Give ratings as [treatment, reader, case], and truth as 0 or 1 for each case.")
    if not np.isfinite(values).all():
        raise InputError("ratings holds a missing or infinite value. Every reader must rate every case.")
    present = labels.astype(bool)
    if min(counts := ((~present).sum(), present.sum())) < 2:
        raise InputError(f"There are {counts[0]} absent and {counts[1]} present cases. Give two or more of each.")
    if not (random_readers or random_cases):
        raise InputError("With readers and cases both fixed, nothing is left to chance. Fix only one of them.")
    if random_readers and values.shape[1] < 2:
        raise InputError("One reader shows nothing of how readers vary. Treat readers as fixed and cases as random.")
    return values, present


def _jackknife(values: Array, present: Array, binormal: bool) -> tuple[Array, Array, Array]:
    """Each reader's AUC, the same without each case in turn, and whether the curve is degenerate."""
    areas, left_out, degenerate = np.empty(values.shape[:2]), np.empty(values.shape), np.zeros(values.shape[:2], bool)
    for index in np.ndindex(areas.shape):
        classes = values[index][~present], values[index][present]
        if binormal:
            from spectfarm.roc.binormal import binormal_jackknife

            areas[index], without, degenerate[index] = binormal_jackknife(*classes)
        else:
            placements = auc_placements(*classes)
            areas[index] = placements[0].mean()
            without = [(shares.sum() - shares) / (len(shares) - 1) for shares in placements]
        left_out[index][~present], left_out[index][present] = without
    return areas, left_out, degenerate


def _mean_square(values: Array, *axes: int) -> float:
    """Of the main effect or interaction of these axes, in a balanced ANOVA."""
    effect = values.mean(tuple(set(range(values.ndim)) - set(axes)), keepdims=True)
    for axis in axes:
        effect = effect - effect.mean(axis, keepdims=True)
    square = float((effect**2).mean() * values.size / _degrees(values, *axes))
    return square if square > _NEGLIGIBLE else 0.0


def _degrees(values: Array, *axes: int) -> float:
    return float(np.prod([values.shape[axis] - 1 for axis in axes]))


def _error_term(pseudo: Array, random_readers: bool, random_cases: bool) -> tuple[float, float]:
    """The error mean square and its degrees of freedom, for `[treatment, reader, case]` or one `[reader, case]`."""
    *treatment, reader, case = range(pseudo.ndim)
    if not (random_readers and random_cases):
        axes = (*treatment, reader if random_readers else case)
        return _mean_square(pseudo, *axes), _degrees(pseudo, *axes)
    by_reader = _mean_square(pseudo, *treatment, reader)
    by_case = _mean_square(pseudo, *treatment, case) - _mean_square(pseudo, *treatment, reader, case)
    error = by_reader + max(by_case, 0)
    return error, _degrees(pseudo, *treatment, reader) * (error / by_reader) ** 2 if by_reader else np.inf


def _ratio(effect: float, error: float) -> float:
    """Ratings with no variance give no test."""
    return effect / error if error else np.nan


def _tail(f: float, df1: int, df2: float) -> float:
    return float(special.fdtrc(df1, df2, f) if df2 < 1e9 else special.chdtrc(df1, df1 * f))
