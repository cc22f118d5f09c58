"""DICOM NM tomographic acquisitions, through pydicom.

The standard's angle is 0 at the patient's back and rises counter-clockwise as seen from the feet, so `t = 180 - angle`.
A frame shows the patient from the detector, head up.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from spectfarm.errors import InputError
from spectfarm.formats.data import Projections
from spectfarm.formats.disk import check_length, check_shape, optional, size_of
from spectfarm.geometry import Array


def read_projections(path: Path, window: int | None = None) -> Projections:
    """The views of all detectors in one energy window, numbered from 1. The time slots of a gated scan are summed."""
    pydicom = optional("pydicom")
    size_of(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _projections(pydicom.dcmread(path, defer_size="1 MB"), path, window)
    except InputError:
        raise
    except Exception as error:  # pydicom parses lazily, and raises errors of many types.
        raise InputError(
            f"it is truncated, or not DICOM NM projections ({str(error)[:160]}). "
            "Give a DICOM file, or an Interfile header (.hs, .h00)."
        ) from None


def _given(name: str, *items: Any) -> Any:
    """An attribute's value in the first item that has one."""
    return next((item.get(name) for item in items if item.get(name) not in (None, "")), None)


def _required(name: str, *items: Any) -> Any:
    if (value := _given(name, *items)) is None:
        raise InputError(f"it lacks {name}. Give a whole tomographic acquisition.")
    return value


def _projections(file: Any, path: Path, window: int | None) -> Projections:
    kind = [str(part) for part in file.get("ImageType", [])][2:3]
    if file.get("Modality") != "NM" or kind not in ([], ["TOMO"], ["GATED TOMO"]):
        raise InputError(f"it holds {file.get('Modality')} {' '.join(kind)} images. Give NM TOMO projections.")
    shape = (int(_required("NumberOfFrames", file)), int(_required("Rows", file)), int(_required("Columns", file)))
    _check_pixels(file, path, shape)

    def vector(name: str) -> Array:
        values = np.ones(shape[0], int) if _given(name, file) is None else np.array(file.get(name), int, ndmin=1)
        if len(values) != shape[0] or values.min() < 1:
            raise InputError(f"its {name} does not number its {shape[0]} frames from 1.")
        return values - 1

    windows = vector("EnergyWindowVector")
    ranges = [_window_kev(item) for item in file.get("EnergyWindowInformationSequence", [])]
    if (window is None and windows.any()) or (window is not None and window - 1 not in windows):
        listed = ", ".join(f"{k} ({edges[0]:g}-{edges[1]:g} keV)" for k, edges in enumerate(ranges, 1) if edges)
        raise InputError(f"choose one of its {windows.max() + 1} energy windows with --window: {listed or 'from 1'}.")
    number = (window or 1) - 1
    frames = np.flatnonzero(windows == number)
    if vector("RotationVector").any():
        raise InputError("it holds several rotations. Save each on its own.")
    _required("AngularViewVector", file)
    places = np.c_[vector("DetectorVector"), vector("AngularViewVector")][frames]
    views, view_of_frame = np.unique(places, axis=0, return_inverse=True)
    gates = np.c_[vector("TimeSlotVector"), vector("RRIntervalVector")][frames]
    if len(np.unique(np.c_[places, gates], axis=0)) < len(frames):
        raise InputError("its DetectorVector and AngularViewVector give two frames one place.")
    angles, radii = _orbit(file, views)
    counts = np.zeros((len(views), *shape[1:]), np.float32)
    pixels = file.pixel_array.reshape(shape)
    slope, intercept = float(_given("RescaleSlope", file) or 1), float(_given("RescaleIntercept", file) or 0)
    for frame, view in zip(frames, view_of_frame.ravel(), strict=True):
        counts[view] += pixels[frame, ::-1] * np.float32(slope) + np.float32(intercept)
    row_mm, bin_mm = map(float, _required("PixelSpacing", file))
    return Projections(counts, bin_mm / 10, row_mm / 10, angles, radii, ranges[number] if ranges else None)


def _check_pixels(file: Any, path: Path, shape: tuple[int, int, int]) -> None:
    check_shape(shape)
    if (stored := file.get_item("PixelData", keep_deferred=True)) is None:
        raise InputError("it is truncated, or holds no pixels. Copy it again.")
    syntax = file.file_meta.TransferSyntaxUID
    if not (syntax.is_compressed or syntax.is_deflated):
        wanted = shape[0] * shape[1] * shape[2] * int(file.BitsAllocated) // 8
        check_length(
            "its pixel data", min(stored.length, size_of(path) - stored.value_tell), wanted + wanted % 2, shape
        )


def _window_kev(item: Any) -> tuple[float, float] | None:
    for edges in item.get("EnergyWindowRangeSequence", []):
        low, high = _given("EnergyWindowLowerLimit", edges), _given("EnergyWindowUpperLimit", edges)
        if low and high:
            return float(low), float(high)
    return None


def _orbit(file: Any, views: Array) -> tuple[Array, Array | None]:
    """The angle and radius of each `(detector, view)`. Vendors put these with the detector or with the rotation."""
    rotation, detectors = _required("RotationInformationSequence", file)[0], file.get("DetectorInformationSequence")
    direction = str(_required("RotationDirection", rotation)).upper()
    if direction not in ("CW", "CC", "CCW"):
        raise InputError(f"its RotationDirection is {direction!r}, and must be CW or CC.")
    step = abs(float(_required("AngularStep", rotation))) * (1 if direction == "CW" else -1)
    angles, radii = np.zeros(len(views)), np.full(len(views), np.nan)
    for number in np.unique(views[:, 0]):
        detector, own = detectors[number] if detectors else {}, views[:, 0] == number
        if number and _given("StartAngle", detector) is None:
            raise InputError(f"it lacks the StartAngle of detector {number + 1}, so its views cannot be placed.")
        if (cosines := _given("ImageOrientationPatient", detector)) is not None and float(cosines[5]) > 0.5:
            raise InputError("its ImageOrientationPatient puts the feet at the top of each frame. Export it head up.")
        # Some files number a second detector's views on from the first's. Its start angle is still its first view's.
        steps = views[own, 1] - (views[own, 1].min() if number else 0)
        angles[own] = 180 - float(_required("StartAngle", detector, rotation)) + step * steps
        if (given := _given("RadialPosition", detector, rotation)) is not None:
            listed = np.array(given, float, ndmin=1) / 10
            radii[own] = (
                listed[0] if len(listed) == 1 else listed[steps if len(listed) == len(steps) else views[own, 1]]
            )
    return angles, None if np.isnan(radii).any() else radii
