"""The model observer beside the readers: do they rank treatments alike, and what internal noise matches them best?"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from spectfarm.geometry import Array
from spectfarm.results.readers.analysis import Analysis
from spectfarm.results.readers.protocol import ModelScore, Protocol
from spectfarm.results.text import cell_text, records


@dataclass(frozen=True)
class Comparison:
    """`agreement` has a row for each `model`: an `observer`, named by its swept settings, at each `internal_noise` that
    the study ran and at the one `fitted` to the readers.

    It gives Spearman's `rank_correlation` with the readers' mean AUC, its two-sided `p`, and the root-mean-square
    difference in AUC, `rmse`. `points` gives each model's `auc`, `low` and `high` by treatment, beside `readers_auc`.
    """

    agreement: pd.DataFrame
    points: pd.DataFrame

    def summary(self) -> tuple[list[str], list[list[str]]]:
        """`agreement` as headings and rows of text."""
        return ["#", "model", "rank correlation", "p", "RMS difference in AUC"], [
            [str(number), row["model"], *(cell_text(row[key], 3) for key in ("rank_correlation", "p", "rmse"))]
            for number, row in enumerate(records(self.agreement), 1)
        ]


def model_auc(shift: Array, variance: Array, internal_noise: Array | float) -> Array:
    """`0.5 + 0.5 erf(dA / 2)`, with `dA = shift / sqrt(variance + internal_noise)`."""
    return special.ndtr(shift / np.sqrt(2 * (variance + internal_noise)))


def fit_internal_noise(shift: Array, variance: Array, readers_auc: Array) -> float:
    """The variance, zero or more, that brings the model's AUC closest to the readers' in least squares."""

    def misfit(noise: Array | float) -> Array:
        return ((model_auc(shift, variance, np.asarray(noise)[..., None]) - readers_auc) ** 2).sum(-1)

    # The misfit may have several minima, so a wide grid comes first.
    grid = np.r_[0, np.geomspace(1e-4 * variance.min(), 1e8 * variance.max(), 600)]
    best = misfit(grid).argmin()
    if best in (0, len(grid) - 1):
        return float(grid[best])
    return float(optimize.fminbound(misfit, grid[best - 1], grid[best + 1], xtol=1e-9 * grid[best]))


def rank_correlation(model: Array, readers: Array) -> tuple[float, float]:
    """Spearman's, with a permutation p that is exact for up to 7 treatments. NaN for fewer than 3, or if all tie."""
    ranks = [stats.rankdata(values.round(12)) - (len(values) + 1) / 2 for values in (model, readers)]
    if len(model) < 3 or not (scale := np.linalg.norm(ranks[0]) * np.linalg.norm(ranks[1])):
        return np.nan, np.nan
    test = stats.permutation_test(
        ranks[:1],
        lambda shuffled, axis: abs(shuffled @ ranks[1]),
        permutation_type="pairings",
        vectorized=True,
        alternative="greater",
        random_state=0,
    )
    return float(ranks[0] @ ranks[1] / scale), float(test.pvalue)


def compare(protocol: Protocol, analysis: Analysis) -> Comparison:
    """On the analysed treatments. The model's figures are those that it had when the reader study was drawn."""
    means = analysis.treatments().set_index("treatment")
    runs: dict[tuple[str, float], dict[str, ModelScore]] = defaultdict(dict)
    observers: dict[str, dict[str, ModelScore]] = defaultdict(dict)
    for block in protocol.blocks:
        for score in block.models if block.name in means.index else ():
            runs[score.observer, score.internal_noise][block.name] = observers[score.observer][block.name] = score

    agreement, points = [], []
    everything = [(*key, scores) for key, scores in runs.items()] + [(key, None, s) for key, s in observers.items()]
    for observer, noise, scores in everything:
        readers = means.loc[list(scores), "auc"].to_numpy()
        shift, variance = np.array([(score.shift, score.variance) for score in scores.values()]).T
        areas, fitted = np.array([score.auc for score in scores.values()]), noise is None
        if noise is None:
            noise = fit_internal_noise(shift, variance, readers)
            areas[:, 0], areas[:, 1:] = model_auc(shift, variance, noise), np.nan
        model = f"{observer} noise {cell_text(noise, 3 if fitted else 10)}{', fitted' * fitted}".strip()
        # Ranked by dA, which goes on telling treatments apart where the AUC has rounded to 1.
        correlation = rank_correlation(shift / np.sqrt(variance + noise), readers)
        agreement.append((model, observer, noise, fitted, *correlation, np.sqrt(np.mean((areas[:, 0] - readers) ** 2))))
        points += [(model, name, *row) for name, row in zip(scores, np.c_[areas, readers], strict=True)]
    return Comparison(
        pd.DataFrame(
            agreement, columns=["model", "observer", "internal_noise", "fitted", "rank_correlation", "p", "rmse"]
        ),
        pd.DataFrame(points, columns=["model", "treatment", "auc", "low", "high", "readers_auc"]),
    )
