import numpy as np
import pytest

from spectfarm.recon import Projector


@pytest.fixture(scope="session")
def peer(reference):
    return dict(np.load(reference / "pytomography.npz"))


@pytest.fixture(params=["a", "ad"])
def peer_case(request, peer):
    """A projector, with PyTomography's projections and reconstruction for it."""

    def fwhm_cm(distance_cm):
        return np.sqrt(8 * np.log(2)) * (peer["sigma_slope"] * distance_cm + peer["sigma_intercept_cm"])

    geometry = peer["voxel_cm"], peer["angles_deg"], peer["radius_cm"]
    projector = Projector(peer["mu"], *geometry, fwhm_cm if request.param == "ad" else None)
    return projector, peer[f"forward_{request.param}"], peer[f"osem_{request.param}"]


@pytest.fixture(params=range(8))
def random_projector(request):
    """Odd sizes, uneven angles and radii; with or without blur, a support and a detector of another width."""
    rng = np.random.default_rng(request.param)
    shape, views = ([1, 5, 16, 17, 23, 33, 2, 38][request.param], *rng.integers(5, 14, 2)), rng.integers(5, 10)
    return Projector(
        0.2 * rng.random(shape),
        0.6,
        rng.uniform(-360, 360, views),
        rng.uniform(3, 15, views),
        fwhm_cm=(lambda distance: 0.1 + 0.15 * distance) if request.param % 2 else None,
        support=rng.random(shape[1:]) < 0.7 if request.param & 2 else None,
        bins=int(rng.integers(3, 20)) if request.param & 4 else None,
    )
