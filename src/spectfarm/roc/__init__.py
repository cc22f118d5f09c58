"""Figures of merit from ratings, with 95% intervals and paired comparisons."""

from spectfarm.roc.binary import auc, auc_from_d_a, d_a
from spectfarm.roc.estimate import Difference, Estimate, difference
from spectfarm.roc.selection import tied_with_best
from spectfarm.roc.three_class import gaussian_vus, roc_surface, sensitivities, vus

__all__ = [
    "Difference",
    "Estimate",
    "auc",
    "auc_from_d_a",
    "d_a",
    "difference",
    "gaussian_vus",
    "roc_surface",
    "sensitivities",
    "tied_with_best",
    "vus",
]
