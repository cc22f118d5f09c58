"""The settings of one anatomy, and what follows from them without voxels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spectfarm.errors import InputError
from spectfarm.geometry import Array, Frame, Point
from spectfarm.phantom.chest import Chest
from spectfarm.phantom.placement import axes, gaps_cm, seated, shifted
from spectfarm.phantom.ventricle import Defect, Ventricle

_RANGES = {
    "width_cm": (26, 50),
    "depth_cm": (19, 38),
    "lv_length_cm": (5, 12),
    "lv_radius_cm": (1.2, 4.2),
    "wall_cm": (0.5, 2),
    "heart_left_cm": (-4, 4),
    "heart_anterior_cm": (-4, 4),
    "heart_azimuth_deg": (15, 85),
    "heart_elevation_deg": (-5, 55),
    "diaphragm_cm": (-4, 4),
    "lung_scale": (0.75, 1.2),
    "breast_cm": (0, 8),
}
_REACH_CM = 25.6  # Half of a field of 128 bins of 4 mm. Every chest in range fits it without breasts.


@dataclass(frozen=True)
class Torso:
    """One anatomy; the defaults are a medium-large man. Impossible values raise `InputError`.

    Attributes:
        width_cm, depth_cm: The chest's outer size, side to side and front to back.
        lv_length_cm, lv_radius_cm: The left ventricle's cavity, from base to apex and at its widest.
        wall_cm: The left ventricle's wall.
        heart_left_cm, heart_anterior_cm: The heart's shift from its usual place, which follows its size and angles.
        heart_azimuth_deg: The long axis in the transaxial plane, from the patient's left towards anterior.
        heart_elevation_deg: How far the apex points below that plane.
        diaphragm_cm: The top of the right dome above the left ventricle's centre.
        lung_scale: Stretches the lungs and rib cage above the heart, and widens them by thinning the chest wall.
        breast_cm: How far each breast rises from the chest, whose width and depth leave the breasts out.
    """

    width_cm: float = 37.0
    depth_cm: float = 27.0
    lv_length_cm: float = 8.3
    lv_radius_cm: float = 2.5
    wall_cm: float = 1.0
    heart_left_cm: float = 0.0
    heart_anterior_cm: float = 0.0
    heart_azimuth_deg: float = 52.0
    heart_elevation_deg: float = 23.0
    diaphragm_cm: float = 0.0
    lung_scale: float = 1.0
    breast_cm: float = 0.0

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(f"{name} = {value:g}, but the torso does not model that. Use {low:g} to {high:g}.")
        if (overlap_cm := _overlap_cm(self.chest, self.ventricle)) > 0:
            settings = {name: getattr(self, name) for name in _RANGES}
            # Several settings share the blame; name the one whose default would help most.
            changed = {name: getattr(Torso, name) for name in _RANGES if settings[name] != getattr(Torso, name)}
            name = min(changed, key=lambda name: _overlap_cm(*_parts(settings | {name: changed[name]})))
            raise InputError(
                f"{name} = {settings[name]:g}, but the left ventricle then runs {max(overlap_cm, 0.1):.1f} cm into "
                f"the rib cage or spine. Use a value nearer {changed[name]:g}, a smaller heart or a larger chest."
            )
        if (reach_cm := np.hypot(*self.outline_cm.T).max()) > _REACH_CM:
            raise InputError(
                f"breast_cm = {self.breast_cm:g}, but the body then reaches {reach_cm:.2f} cm from the axis, outside "
                f"a field of {2 * _REACH_CM:g} cm. Use smaller breasts or a smaller chest."
            )

    @cached_property
    def chest(self) -> Chest:
        """The surfaces that the organs are fitted to."""
        return _centred(vars(self))[0]

    @cached_property
    def ventricle(self) -> Ventricle:
        """The left ventricle."""
        return _parts(vars(self))[1]

    @property
    def frame(self) -> Frame:
        """The left ventricle's axes, halfway between its base and apex."""
        return self.ventricle.frame

    @property
    def outline_cm(self) -> Array:
        """The body's outermost transaxial outline over all heights, breasts included, `[point, (x, y)]`."""
        return self.chest.outline_cm()

    @property
    def heart_diameter_cm(self) -> float:
        """The left ventricle's greatest outer diameter."""
        return 2 * (self.lv_radius_cm + self.wall_cm)

    def defect_centroid_cm(self, defect: Defect) -> Point:
        """A defect's centre of volume, `(x, y, z)`. Raises `InputError` if it does not fit on the ventricle."""
        return self.ventricle.centroid_cm(defect)

    def outer_radius_cm(self, point: Point) -> float:
        """The epicardial radius of the short-axis slice through `point`; zero if the slice misses the ventricle."""
        ventricle = self.ventricle
        height = ventricle.local(*np.asarray(point, float))[2]
        return float(ventricle.slice_radius_cm(height, self.wall_cm))


def _centred(settings: dict[str, float]) -> tuple[Chest, Ventricle]:
    """The chest for the fields of a `Torso`, which need not be a valid one, and its ventricle at the origin."""
    # NumPy scalars would promote every float32 grid that they touch.
    value = {name: float(settings[name]) for name in _RANGES}
    chest = Chest(value["width_cm"], value["depth_cm"], value["diaphragm_cm"], value["lung_scale"], value["breast_cm"])
    frame = axes(value["heart_azimuth_deg"], value["heart_elevation_deg"])
    return chest, Ventricle(frame, value["lv_length_cm"], value["lv_radius_cm"], value["wall_cm"])


def _parts(settings: dict[str, float]) -> tuple[Chest, Ventricle]:
    """The chest, and the ventricle in its place."""
    chest, ventricle = _centred(settings)
    usual = seated(chest, ventricle, _centred({name: getattr(Torso, name) for name in _RANGES}))
    return chest, shifted(usual, float(settings["heart_left_cm"]), float(settings["heart_anterior_cm"]))


def _overlap_cm(chest: Chest, ventricle: Ventricle) -> float:
    """How far the left ventricle reaches into the rib cage or spine; negative if it is clear of both."""
    return -min(gaps_cm(chest, ventricle))
