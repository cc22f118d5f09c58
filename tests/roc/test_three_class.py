import numpy as np
import pytest

from spectfarm.roc import gaussian_vus, roc_surface, sensitivities, vus


def gaussian_classes(stress, rest, size, seed=0):
    """Log likelihood ratios for independent stress and rest features, with exactly the true moments."""
    rng, means = np.random.default_rng(seed), np.array([[0, 0], [stress, rest], [stress, 0]])
    templates, classes = (means[:2] - means[2]).T, []
    for mean in means:
        noise = rng.standard_normal((size, 2))
        noise = (noise - noise.mean(0)) @ np.linalg.inv(np.linalg.cholesky(np.cov(noise.T))).T
        classes.append((mean + noise) @ templates)
    return classes


@pytest.mark.parametrize("seed", range(30))
def test_vus_equals_brute_force_with_ties(oracle, seed):
    rng = np.random.default_rng(seed)
    scale = (1, 0.1, 0.37)[seed % 3]  # tenths make sums that tie on paper but not in binary
    classes = [scale * rng.integers(-2, 3, (size, 2)) for size in rng.integers(2, 8, 3)]
    classes = [points + (seed % 5 == 0) * rng.normal(size=points.shape) for points in classes]
    value, placements = oracle.vus(*classes)
    found = vus(*classes)
    assert (found.value, found.se**2) == pytest.approx((value, oracle.placement_cov(placements, placements)))
    groups = [np.arange(len(points)) % 2 for points in classes]
    assert vus(*classes, groups=groups).se ** 2 == pytest.approx(oracle.cluster_cov(placements, placements, groups))


def test_chance_is_one_sixth():
    points = np.random.default_rng(0).normal(size=(40, 2))
    assert vus(*np.zeros((3, 5, 2))).value == pytest.approx(1 / 6)
    assert vus(points, points, points).value == pytest.approx(1 / 6)
    assert gaussian_vus(points, points, points) == pytest.approx(1 / 6, abs=2e-4)


@pytest.mark.parametrize(("stress", "rest", "expected"), [(1, 1, 0.5117), (1.5, 1.5, 0.6929), (2, 1, 0.6684)])
def test_gaussian_classes_give_their_known_volume(stress, rest, expected):
    classes = gaussian_classes(stress, rest, 1000)
    assert gaussian_vus(*classes) == pytest.approx(expected, abs=1e-4)
    assert vus(*classes).value == pytest.approx(expected, abs=0.01)


def test_sensitivities_follow_the_decision_structure(oracle):
    classes = gaussian_classes(1, 2, 50)
    expected = [np.mean(oracle.decide(points, -0.4, 1.1) == k + 1) for k, points in enumerate(classes)]
    assert sensitivities(*classes, (-0.4, 1.1)).tolist() == expected


def test_the_volume_under_the_surface_is_the_vus():
    classes = gaussian_classes(1.5, 1, 500)
    surface = roc_surface(*classes, steps=80)
    a, b, c, d = surface[:-1, :-1], surface[1:, :-1], surface[1:, 1:], surface[:-1, 1:]
    area = ((c - a)[..., 0] * (d - b)[..., 1] - (c - a)[..., 1] * (d - b)[..., 0]) / 2
    assert abs((area * (a + b + c + d)[..., 2] / 4).sum()) == pytest.approx(vus(*classes).value, abs=0.005)
