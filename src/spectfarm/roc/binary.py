"""Two classes: the area under the ROC curve and the detectability index."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from spectfarm.errors import InputError
from spectfarm.geometry import Array
from spectfarm.roc.estimate import Estimate, Groups, checked_ratings, placement_estimate, plain_estimate, pool


def auc(absent: ArrayLike, present: ArrayLike, groups: Groups = None) -> Estimate:
    """The Mann-Whitney AUC, a tie counting one half, with DeLong's variance and a logit interval.

    `groups=(labels of absent, labels of present)` clusters the variance and uses t with one less than the
    number of groups.
    """
    return placement_estimate(
        auc_placements(checked_ratings("absent", absent), checked_ratings("present", present)), groups
    )


def auc_placements(absent: Array, present: Array) -> list[Array]:
    """For each case, the share of the other class that it is correctly ordered against."""
    orders = np.argsort(absent), np.argsort(present)
    low, high = absent[orders[0]], present[orders[1]]  # Searching is several times quicker in order.
    doubled = 2 * len(high) - _twice_below(high, low), _twice_below(low, high)
    placements = [np.empty(len(low)), np.empty(len(high))]
    for shares, order, count, others in zip(placements, orders, doubled, (high, low), strict=True):
        shares[order] = count / (2 * len(others))
    return placements


def _twice_below(ordered: Array, ratings: Array) -> Array:
    """Twice the number below each rating, with a tie counting once."""
    return np.searchsorted(ordered, ratings, "left") + np.searchsorted(ordered, ratings, "right")


def d_a(absent: ArrayLike, present: ArrayLike, internal_noise: float = 0.0, groups: Groups = None) -> Estimate:
    """`(mean1 - mean0) / sqrt((v1 + v0) / 2 + internal_noise)`, where the noise is a variance.

    With `S = v1 + v0 + 2 internal_noise`, Gaussian ratings give it the variance

        (2 / S) (v1 / N1 + v0 / N0 + (dA / 2)^2 (v1^2 / (N1 - 1) + v0^2 / (N0 - 1)) / S)

    With `groups`, as for `auc`, the variance is clustered and assumes no distribution.
    """
    ratings = [checked_ratings("absent", absent), checked_ratings("present", present)]
    if not 0 <= internal_noise < np.inf:
        raise InputError(f"internal_noise = {internal_noise}. Use a variance of 0 or more.")
    value, terms = d_a_terms(ratings[0], ratings[1], internal_noise)
    influence, df = pool(terms, groups)
    if groups is not None:
        return plain_estimate(value, influence, df)
    v, n = np.array([part.var(ddof=1) for part in ratings]), np.array([len(part) for part in ratings])
    total = v.sum() + 2 * internal_noise
    variance = 2 / total * ((v / n).sum() + (value / 2) ** 2 * (v**2 / (n - 1)).sum() / total)
    return plain_estimate(value, influence, df, float(np.sqrt(variance)))


def d_a_terms(
    absent: Array, present: Array, internal_noise: float, strata: Array | None = None
) -> tuple[float, list[Array]]:
    """dA, and for each class its cases' first-order effect on it.

    `strata` numbers the cases of both classes alike; variances are then taken within strata.
    """
    squares = []
    for ratings in (absent, present):
        index = np.zeros(len(ratings), int) if strata is None else strata
        sizes = np.bincount(index)
        residual = ratings - (np.bincount(index, ratings) / np.maximum(sizes, 1))[index]
        squares.append(residual**2 * len(ratings) / max(len(ratings) - int(np.count_nonzero(sizes)), 1))
    variance = (squares[0].mean() + squares[1].mean()) / 2 + internal_noise
    if not variance:
        raise InputError("Every rating of a class is the same, so dA is undefined. Check that the images hold counts.")
    spread = np.sqrt(variance)
    value = (present.mean() - absent.mean()) / spread
    slope = value / (4 * variance)
    return float(value), [-absent / spread - slope * squares[0], present / spread - slope * squares[1]]


def auc_from_d_a(detectability: Estimate) -> Estimate:
    """`0.5 + 0.5 erf(dA / 2)`, applied to the value and to both ends of its interval."""
    d = detectability
    value, low, high = special.ndtr(np.array([d.value, d.low, d.high]) / np.sqrt(2)).tolist()
    slope = float(np.exp(-(d.value**2) / 4) / (2 * np.sqrt(np.pi)))
    return Estimate(value, slope * d.se, low, high, d.df, slope * d.influence)
