"""A figure under each of the templates that leave out one training group."""

from collections.abc import Callable, Sequence

import numpy as np

from spectfarm.geometry import Array
from spectfarm.observers.hotelling import Templates

#: With more groups than this, leaving one out moves a template so little that the figure follows it linearly.
MOST_RESCORED = 256


def without_each_group(axes: Sequence[Templates], score: Callable[[list[Templates]], float]) -> Array:
    """`score` of each fold of `train`'s templates, `[group]`.

    For many groups it is taken to first order, from its slopes along the principal directions in which the templates
    move, each over one standard error. So the number of scorings does not grow with the study.
    """
    numbers = np.stack([np.concatenate([axis.weights, axis.offset[..., None]], -1) for axis in axes], 1)
    folds, whole = numbers[:-1], numbers[-1]

    def scored(templates: Array) -> float:
        return score([Templates(np.ascontiguousarray(axis[..., :-1]), axis[..., -1]) for axis in templates])

    if len(folds) <= max(MOST_RESCORED, 2 * whole.size):
        return np.array([scored(fold) for fold in folds])
    shares, lengths, directions = np.linalg.svd((folds - whole).reshape(len(folds), -1), full_matrices=False)
    steps = (lengths[:, None] * directions).reshape(-1, *whole.shape)
    return np.asarray(scored(whole) + shares @ [(scored(whole + step) - scored(whole - step)) / 2 for step in steps])
