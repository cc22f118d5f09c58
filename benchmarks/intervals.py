"""How often intervals, tests and choices are right, in Gaussian models whose truth is known. Prints Markdown.

python benchmarks/intervals.py [REPLICATES]
"""

import sys

import numpy as np

from spectfarm.observers import Reading, assess
from spectfarm.roc import difference, tied_with_best
from spectfarm.roc.estimate import plain_estimate
from spectfarm.roc.power import Components
from spectfarm.roc.selection import cross_validated

CHANNELS, LOCATIONS = 4, 5
#: The shares of a channel's variance that come from the anatomy, and the relative spread of its signal.
EFFECTS = {"weak": (0.05, 0.05), "medium": (0.2, 0.15), "strong": (0.5, 0.3)}


def population(rng, means, effect, anatomies=24, realizations=3):
    """Features `[draw, location, class, feature]` and groups. Anatomies shift every class and scale the signal."""
    share, spread = EFFECTS[effect]
    shape = (anatomies, realizations, LOCATIONS, *means.shape)
    shift = np.sqrt(share) * rng.standard_normal((anatomies, 1, 1, 1, shape[-1]))
    gain = 1 + spread * rng.standard_normal((anatomies, 1, 1, 1, 1))
    features = gain * means + shift + np.sqrt(1 - share) * rng.standard_normal(shape)
    return features.reshape(-1, *shape[2:]), np.repeat(np.arange(anatomies), realizations)


def binary_means(d):
    return np.outer([0, d], np.ones(CHANNELS) / np.sqrt(CHANNELS))


def three_means(stress, rest):
    return np.c_[binary_means(stress)[[0, 1, 1]], binary_means(rest)[[0, 1, 0]]]


def covered(estimates):
    """The target is the mean over repeated studies of the same size: what another seed would give on average."""
    truth = np.mean([estimate.value for estimate in estimates])
    return truth, np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


def intervals(rng, replicates):
    print("| Figure | Mean | Training | " + " | ".join(EFFECTS) + " |\n|---|---|---|---|---|---|")
    tasks = [("auc", binary_means(1.5)), ("auc", binary_means(3.7)), ("d_a", binary_means(1.5))]
    for metric, means in [*tasks, ("vus", three_means(1.5, 1.5))]:
        for training in ("leave-one-out", "hold-out"):
            reading = Reading(training == "hold-out")
            cells = [
                covered([assess(*population(rng, means, effect), reading).estimates[metric] for _ in range(replicates)])
                for effect in EFFECTS
            ]
            print(f"| `{metric}` | {cells[1][0]:.3f} | {training} | " + " | ".join(f"{c:.1%}" for _, c in cells) + " |")


def phantom(rng, d, treatments=1, realizations=100):
    """One phantom; the treatments share nine tenths of their noise."""
    shape = (realizations, 3, 2, CHANNELS)
    shared = np.sqrt(0.9) * rng.standard_normal(shape)
    noise = shared + np.sqrt(0.1) * rng.standard_normal((treatments, *shape))
    return [part + binary_means(value) for part, value in zip(noise, np.broadcast_to(d, treatments), strict=True)]


def pair(rng, means, effect, change=1.0, **sizes):
    """Two treatments on one population, each with its own interaction with the anatomy."""
    shared, groups = population(rng, means, effect, **sizes)
    own = [population(rng, means * scale, "strong", **sizes)[0] for scale in (1, change)]
    return [assess(0.85 * shared + 0.53 * part, groups, Reading()) for part in own]


def others(rng, replicates):
    print("\n| Question | Share |\n|---|---|")
    groups = np.arange(100)
    for noise in (0, 100):
        reading = Reading(hold_out=True, pooled=True, internal_noise=noise)
        _, share = covered([assess(phantom(rng, 3)[0], groups, reading).estimates["d_a"] for _ in range(replicates)])
        print(f"| One phantom, hold-out, internal noise {noise}: the `d_a` interval covers | {share:.1%} |")
    for metric, means in (("auc", binary_means(1.1)), ("vus", three_means(1.1, 1.1))):
        p = [difference(*(a.estimates[metric] for a in pair(rng, means, "medium"))).p for _ in range(replicates)]
        print(f"| The paired `{metric}` test rejects a true null | {np.mean(np.array(p) < 0.05):.1%} |")

    held, tuned = [], []
    for _ in range(replicates):
        estimates = [assess(part, groups, Reading()).estimates["d_a"] for part in phantom(rng, 1.5, 10)]
        values, influence = np.array([e.value for e in estimates]), np.array([e.influence for e in estimates])
        held.append(tied_with_best(values, influence, 99)[0])
        tuned.append((values.mean(), plain_estimate(*cross_validated(values, influence, 100), 99)))
    truth = np.mean([mean for mean, _ in tuned])
    print(f"| The tied set holds the best of 10 treatments, the other 9 being as good | {np.mean(held):.1%} |")
    share = np.mean([estimate.low <= truth <= estimate.high for _, estimate in tuned])
    print(f"| A system tuned over those 10: its interval covers | {share:.1%} |")

    means = binary_means(1.1)
    large = pair(rng, means, "medium", 1.7, anatomies=20_000)
    gap = large[0].estimates["auc"].value - large[1].estimates["auc"].value
    pilot = Components.of((large[0].deviations["auc"] - large[1].deviations["auc"]).reshape(20_000, -1))
    anatomies = pilot.groups(gap, 6, 0.8)
    studies = (pair(rng, means, "medium", 1.7, anatomies=anatomies, realizations=6) for _ in range(replicates))
    found = np.mean([difference(a.estimates["auc"], b.estimates["auc"]).p < 0.05 for a, b in studies])
    predicted = pilot.power(gap, anatomies, 6)
    print(f"| Studies of {anatomies} anatomies, for which `power` predicts {predicted:.1%}, succeed | {found:.1%} |")


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    intervals(np.random.default_rng(1), count)
    others(np.random.default_rng(2), count)
