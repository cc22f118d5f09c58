"""Train, test and score a Hotelling observer, with the error of every figure split by independent group.

Features are `[draw, location, class, feature]`. Classes are (absent, present) or (normal, fixed, reversible); with
three, the first half of the features is the stress image's and the second the rest image's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from spectfarm.errors import InputError
from spectfarm.geometry import Array
from spectfarm.observers.hotelling import Templates, train
from spectfarm.observers.jackknife import without_each_group
from spectfarm.roc import Estimate, auc_from_d_a, gaussian_vus
from spectfarm.roc.binary import auc_placements, d_a_terms
from spectfarm.roc.estimate import group_influence, plain_estimate, share_estimate

NORMAL, FIXED, REVERSIBLE = range(3)
#: The two-class figures of a three-class study: the lower class, the higher, and the halves of the features read.
_PAIRS = {
    "auc_stress": (NORMAL, REVERSIBLE, (0, 1)),
    "auc_rest": (NORMAL, FIXED, (1, 2)),
    "auc_normal_reversible": (NORMAL, REVERSIBLE, (0, 2)),
    "auc_normal_fixed": (NORMAL, FIXED, (0, 2)),
    "auc_reversible_fixed": (REVERSIBLE, FIXED, (0, 2)),
}
#: The figures for each number of classes. Treatments are ranked by the first.
METRICS = {2: ("d_a", "auc", "auc_from_d_a"), 3: ("vus", "vus_gaussian", *_PAIRS)}

#: From ratings `[case, class, axis]` to a figure and each class's first-order terms.
_Figure = Callable[[Array], tuple[float, list[Array]]]


@dataclass(frozen=True)
class Reading:
    """How the observer reads.

    With `hold_out`, groups 0, 1, 4, 5, ... train and the others test; otherwise each group is rated by a template
    trained on all the rest. `pooled` trains one template for all locations. `internal_noise` is the variance added
    to a rating, drawn from `seed` where a figure counts cases.
    """

    hold_out: bool = False
    pooled: bool = False
    internal_noise: float = 0.0
    seed: int = 0

    def trains(self, groups: Array) -> Array:
        return groups // 2 % 2 == 0 if self.hold_out else np.ones(len(groups), bool)

    def tests(self, groups: Array) -> Array:
        return ~self.trains(groups) if self.hold_out else np.ones(len(groups), bool)


@dataclass(frozen=True)
class Assessment:
    """`ratings[draw, location, class, axis]` are NaN for training cases; `templates` is `[axis, location, feature]`.

    There is one axis for two classes and two, the decision plane's, for three. `deviations[metric][draw]` sum to
    the error that comes from the tested cases.
    """

    estimates: dict[str, Estimate]
    deviations: dict[str, Array]
    ratings: Array
    templates: Array


def assess(features: Array, groups: Array, reading: Reading, subset: Array | None = None) -> Assessment:
    """All figures. `groups[draw]` numbers the independent groups from 0; `subset[draw, location]` limits the tests.

    The variance is the cluster variance of the tested groups. Internal noise makes the template's scale matter,
    so with it the jackknife variance of training is included too.
    """
    features = np.asarray(features, float)
    trial = Trial(features, groups, reading, subset)
    if features.shape[2] == 2:
        main = trial.observer([0, 1], [(0, 1)])
        trial.measure("d_a", main, trial.detectability)
        trial.measure("auc", main, trial.area)
        trial.derive("auc_from_d_a", "d_a", auc_from_d_a(trial.estimates["d_a"]))
    else:
        main = trial.observer([NORMAL, FIXED, REVERSIBLE], [(REVERSIBLE, NORMAL), (REVERSIBLE, FIXED)])
        trial.measure("vus", main, trial.volume)
        counted = trial.estimates["vus"]
        fitted = gaussian_vus(*trial.noisy(main.ratings[trial.tested]).swapaxes(0, 1))
        trial.derive("vus_gaussian", "vus", share_estimate(fitted, counted.influence, counted.df, trial.size))
        for name, low, high, columns in class_pairs(features.shape[-1]):
            trial.measure(name, trial.observer([low, high], [(0, 1)], columns), trial.area)
    ratings = np.where(reading.tests(groups)[:, None, None, None], main.ratings, np.nan)
    shape = (features.shape[1], features.shape[3])
    templates = np.array([np.broadcast_to(axis.weights[-1], shape) for axis in main.axes])
    return Assessment(trial.estimates, trial.deviations, ratings, templates)


def class_pairs(features: int) -> Iterator[tuple[str, int, int, slice]]:
    """Each two-class figure of three classes: its name, lower class, higher class, and the features that it reads."""
    for name, (low, high, (first, last)) in _PAIRS.items():
        yield name, low, high, slice(first * features // 2, last * features // 2)


@dataclass(frozen=True)
class _Observer:
    features: Array
    axes: list[Templates]
    ratings: Array

    def rate_with(self, axes: list[Templates]) -> Array:
        return np.stack([axis.rate(self.features) for axis in axes], -1)


class Trial:
    """One split into training and test cases, its internal noise, and the figures measured on it so far."""

    def __init__(self, features: Array, groups: Array, reading: Reading, subset: Array | None) -> None:
        self.features, self.groups, self.reading = features, groups, reading
        self.tested = reading.tests(groups)[:, None] & (np.ones(features.shape[:2], bool) if subset is None else subset)
        self.draw, self.location = np.nonzero(self.tested)
        self.test_groups = np.unique(groups[self.draw])
        self.size = len(self.test_groups)
        if self.size < 2:
            raise InputError("Fewer than two anatomies or realizations are tested, which gives no interval. Add more.")
        self.training = reading.trains(groups)
        self.train_groups, self.folds = np.unique(groups[self.training], return_inverse=True)
        self.estimates: dict[str, Estimate] = {}
        self.deviations: dict[str, Array] = {}
        if reading.internal_noise:
            # Each class's score gets half the variance, so that every difference of two gets all of it.
            noise = np.random.default_rng(reading.seed).standard_normal((*features.shape[:2], 3, 3))[self.tested]
            self.noise = (noise[..., :2] - noise[..., 2:]) * np.sqrt(reading.internal_noise / 2)

    def observer(self, classes: list[int], pairs: list[tuple[int, int]], columns: slice = slice(None)) -> _Observer:
        """One axis for each (low, high) pair, numbered within `classes`."""
        features = np.ascontiguousarray(self.features[:, :, classes, columns])
        known = features[self.training]
        axes = [train([known[:, :, k] for k in pair], [self.folds] * 2, self.reading.pooled) for pair in pairs]
        fold = -1 if self.reading.hold_out else self.folds
        return _Observer(features, axes, np.stack([axis[fold].rate(features) for axis in axes], -1))

    def noisy(self, ratings: Array) -> Array:
        if not self.reading.internal_noise:
            return ratings
        return ratings + self.noise[:, : ratings.shape[1], : ratings.shape[2]]

    def detectability(self, ratings: Array) -> tuple[float, list[Array]]:
        # Templates of different locations rate on different scales, and that spread is not noise.
        strata = None if self.reading.pooled else self.location
        return d_a_terms(ratings[:, 0, 0], ratings[:, 1, 0], self.reading.internal_noise, strata)

    def area(self, ratings: Array) -> tuple[float, list[Array]]:
        placements = auc_placements(*self.noisy(ratings)[..., 0].T)
        return placements[0].mean(), placements

    def volume(self, ratings: Array) -> tuple[float, list[Array]]:
        from spectfarm.roc.triplets import vus_placements  # loads the compiler, which two classes do without

        placements = vus_placements(*self.noisy(ratings).swapaxes(0, 1))
        return placements[0].mean(), placements

    def measure(self, name: str, observer: _Observer, figure: _Figure) -> None:
        value, terms = figure(observer.ratings[self.tested])
        by_case = sum(term - term.mean() for term in terms) / len(self.draw)
        self.deviations[name] = np.bincount(self.draw, by_case, len(self.groups))
        influence = np.zeros(self.groups.max() + 1)
        sums = np.bincount(self.groups, self.deviations[name])
        influence[self.test_groups] = group_influence(sums[self.test_groups])
        if self.reading.internal_noise:
            folds = len(self.train_groups)
            without = without_each_group(observer.axes, lambda axes: figure(observer.rate_with(axes)[self.tested])[0])
            influence[self.train_groups] += group_influence(-without * (folds - 1) / folds)
        if name == "d_a":
            self.estimates[name] = plain_estimate(value, influence, self.size - 1)
        else:
            self.estimates[name] = share_estimate(value, influence, self.size - 1, self.size)

    def derive(self, name: str, source: str, estimate: Estimate) -> None:
        self.estimates[name] = estimate
        se = self.estimates[source].se
        self.deviations[name] = self.deviations[source] * (estimate.se / se if se else 0)
