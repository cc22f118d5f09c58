"""The Hotelling template, trained with or without each group of cases.

Features are `[draw, location, class, feature]`; a draw is one case of every class at every location.
"""

from dataclasses import dataclass

import numpy as np

from spectfarm.geometry import Array


def hotelling_template(absent: Array, present: Array) -> Array:
    """`(K0 / 2 + K1 / 2) ^ -1 (mean1 - mean0)` from `[case, feature]` arrays. Present cases rate high."""
    covariance = np.atleast_2d(np.cov(absent, rowvar=False) + np.cov(present, rowvar=False)) / 2
    return _solve(covariance, present.mean(0) - absent.mean(0))


def _solve(covariance: Array, shift: Array) -> Array:
    """A slight ridge keeps a constant or repeated feature from making the covariance singular."""
    variance = np.einsum("...ii->...i", covariance)
    ridge = np.where(variance > 0, 1e-12 * variance, 1.0)[..., None] * np.eye(shift.shape[-1])
    return np.linalg.solve(covariance + ridge, shift[..., None])[..., 0]


@dataclass(frozen=True)
class Templates:
    """Linear discriminants `weights . v - offset`, zero midway between the classes, as `[..., location or 1]`."""

    weights: Array
    offset: Array

    def __getitem__(self, index: Array | int | slice) -> "Templates":
        return Templates(self.weights[index], self.offset[index])

    def rate(self, features: Array) -> Array:
        """`[draw, location, class]`, from one template for all draws or one for each."""
        return (features @ self.weights[..., None])[..., 0] - self.offset[..., None]


def train(features: Array, groups: Array, pooled: bool) -> Templates:
    """Templates for the second of two classes against the first: without each group in turn, then with all.

    `groups[draw]` numbers the groups from 0 with none missing.
    """
    centre = features.mean((0, 2), keepdims=True)
    centre = centre.mean(1, keepdims=True) if pooled else centre
    order = np.argsort(groups, kind="stable")
    values, sizes = (features - centre)[order], np.bincount(groups)
    parts = np.split(values.transpose(1, 2, 0, 3), np.cumsum(sizes)[:-1], axis=2)
    sums = np.add.reduceat(values, np.cumsum(sizes) - sizes)
    squares = np.array([part.swapaxes(-1, -2) @ part for part in parts]).sum(2)
    if pooled:
        sizes, sums, squares = sizes * features.shape[1], sums.sum(1, keepdims=True), squares.sum(1, keepdims=True)
    sizes, sums, squares = (np.concatenate([x.sum(0) - x, x.sum(0, keepdims=True)]) for x in (sizes, sums, squares))

    sizes = sizes[:, None, None, None]
    means = sums / sizes
    covariance = (squares - means.swapaxes(-1, -2) @ sums) / (2 * (sizes - 1))
    weights = _solve(covariance, means[:, :, 1] - means[:, :, 0])
    return Templates(weights, (weights * (means.mean(2) + centre[0, :, 0])).sum(-1))
