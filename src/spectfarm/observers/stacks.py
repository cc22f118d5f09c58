"""The Hotelling observer on features whose classes may differ in size. No case is rated by a template that saw it."""

from collections.abc import Sequence

import numpy as np

from spectfarm import roc
from spectfarm.errors import InputError
from spectfarm.geometry import Array
from spectfarm.observers.assessment import FIXED, NORMAL, REVERSIBLE, Reading, class_pairs
from spectfarm.observers.hotelling import train

FEWEST_GROUPS = 4
# Groups are dealt into this many folds at most, which bounds the templates held at once.
_MOST_FOLDS = 200


def assess_stacks(
    features: Sequence[Array], groups: Sequence[Array] | None = None, hold_out: bool = False
) -> dict[str, roc.Estimate]:
    """The figures of `assess`, but for `vus_gaussian`, from one `[case, feature]` array for each class.

    `groups` has a label for each case of each class. Without it, the cases at one place in every stack are a
    group, which is right whether or not they share a background, and a longer stack's surplus is dealt round.
    """
    if groups is None:
        groups = [np.arange(len(part)) % min(map(len, features)) for part in features]
    names, numbers = np.unique(np.concatenate(groups), return_inverse=True)
    if len(names) < FEWEST_GROUPS:
        raise InputError(f"There are {len(names)} groups, too few to train on some and test on others. Give more.")
    numbered = np.split(numbers, np.cumsum([len(part) for part in features])[:-1])
    # Held out, fold 0 is tested and fold 1 only trains.
    folds = [Reading(True).trains(part).astype(int) if hold_out else part % _MOST_FOLDS for part in numbered]
    tests = [fold == 0 if hold_out else np.ones(len(fold), bool) for fold in folds]
    tested = [part[own] for part, own in zip(numbered, tests, strict=True)]
    if min(len(np.unique(part)) for part in tested) < 2:
        raise InputError("A class is tested in fewer than two groups, which gives no interval. Give more groups.")

    def rated(low: int, high: int, classes: Sequence[int], columns: slice = slice(None)) -> list[Array]:
        parts = [part[:, None, columns] for part in features]
        fewest = min(len(folds[k]) - np.bincount(folds[k][tests[k]]).max() for k in (low, high))
        if fewest < (width := parts[0].shape[-1]) + 2:
            raise InputError(
                f"A template would be trained on {fewest} cases of a class, too few for {width} "
                "channels. Ten cases a channel is sound. Give more cases, or use fewer channels."
            )
        templates = train([parts[low], parts[high]], [folds[low], folds[high]], False)
        last = len(templates.offset) - 1  # A fold that neither class is in takes the template of all cases.
        return [templates[np.minimum(folds[k], last)].rate(parts[k][:, None])[tests[k], 0, 0] for k in classes]

    if len(features) == 2:
        absent, present = rated(0, 1, (0, 1))
        d_a = roc.d_a(absent, present, groups=tested)
        return {"d_a": d_a, "auc": roc.auc(absent, present, tested), "auc_from_d_a": roc.auc_from_d_a(d_a)}
    axes = [rated(REVERSIBLE, other, range(3)) for other in (NORMAL, FIXED)]
    normal, fixed, reversible = (np.c_[x, y] for x, y in zip(*axes, strict=True))
    figures = {"vus": roc.vus(normal, fixed, reversible, tested)}
    for name, low, high, columns in class_pairs(features[0].shape[1]):
        first, second = rated(low, high, (low, high), columns)
        figures[name] = roc.auc(first, second, (tested[low], tested[high]))
    return figures
