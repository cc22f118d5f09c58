"""Photon transport, the camera and isotopes: from activity and densities to expected counts."""

from spectfarm.physics.camera import COLLIMATORS, Camera
from spectfarm.physics.esse import EffectiveSource
from spectfarm.physics.isotopes import ISOTOPES, Isotope, photopeak_kev
from spectfarm.physics.materials import attenuation
from spectfarm.physics.simulation import MeanCounts, primaries, scatter, simulate

__all__ = [
    "COLLIMATORS",
    "ISOTOPES",
    "Camera",
    "EffectiveSource",
    "Isotope",
    "MeanCounts",
    "attenuation",
    "photopeak_kev",
    "primaries",
    "scatter",
    "simulate",
]
