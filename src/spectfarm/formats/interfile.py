"""Interfile 3.3 in two dialects.

STIR stores our own axes, and its start angle is `180 - t`. SIMIND's start angle is t, it stores the head's end
first, and it keeps its geometry in comments. In both, a rising t is clockwise.
"""

import re
from pathlib import Path, PureWindowsPath

import numpy as np

from spectfarm.errors import InputError
from spectfarm.formats.data import Projections, Volume
from spectfarm.formats.disk import mapped, text_lines
from spectfarm.formats.header import Header
from spectfarm.geometry import Array, arc_angles_deg

_KINDS = {"float": "f", "short float": "f", "long float": "f", "signed integer": "i", "unsigned integer": "u"}
_SIMIND_CAMERA = {
    "hole_cm": "collimator hole diameter",
    "septa_cm": "collimator hole septa",
    "length_cm": "collimator thickness",
    "intrinsic_fwhm_cm": "intrinsic FWHM for the camera",
}
_ORBIT_FILE = "non-uniform orbit file"
_UNIT_KEYS = ("quantification units", "units of data (ECT)")


class _File:
    """`keys` are the header's own, and `notes` those in its comments."""

    def __init__(self, path: Path) -> None:
        self.path = path
        entries = [[part.strip() for part in line.split(":=", 1)] for line in text_lines(path) if ":=" in line]
        if not entries:
            raise InputError("it has no 'key := value' lines. Give the Interfile header, such as a .hs or .h00 file.")
        self.keys = Header((key, value.split(";")[0]) for key, value in entries if not key.startswith(";"))
        self.notes = Header((key.lstrip(";# \t"), value) for key, value in entries if key.startswith(";"))
        # Converters to STIR's dialect keep SIMIND's name, but comment out its version.
        version = re.match(r"v\s*(\d{1,2})", self.keys.text("program version", "").lower())
        system, ending = self.keys.text("originating system", "").lower(), path.suffix.lower()
        self.simind = ending in (".h00", ".hct") or ("simind" in system and version is not None)
        if not self.simind and ending not in (".hs", ".hv"):
            raise InputError(
                "Interfile does not record which way up the patient is, and programs differ. If the head comes first "
                "and angle 0 is anterior, as from SIMIND, end its name with .h00 or .hct; if the feet come first and "
                "angle 0 is posterior, as from STIR, with .hs or .hv."
            )
        before_8 = ("simind" in system or not system) and (version is None or int(version[1]) < 8)
        self.cm_per_unit = 1.0 if self.simind and before_8 else 0.1

    def holder(self, key: str) -> Header:
        return self.notes if self.simind and key not in self.keys else self.keys

    def beside(self, name: str) -> Path:
        """Headers often carry the path that a file had on another machine, so one beside the header comes first."""
        near = self.path.parent / PureWindowsPath(name).name
        written = self.path.parent / name
        return written if written.is_file() and not Path(name).is_absolute() else near if near.is_file() else written

    @property
    def data(self) -> Path:
        return self.beside(self.keys.text("name of data file"))

    @property
    def orbit(self) -> Path | None:
        return self.beside(self.notes.text(_ORBIT_FILE)) if self.simind and _ORBIT_FILE in self.notes else None

    def values(self, first: int) -> Array:
        """`[first, matrix size 2, matrix size 1]`, with the feet's end of the patient still as stored."""
        keys = self.keys
        keys.choice("patient orientation", {"head_in": None}, "head_in")
        keys.choice("patient rotation", {"supine": None}, "supine")
        for key in ("number of time frames", "number of energy windows", "number of detector heads"):
            if keys.whole(key, 1) > 1:
                raise InputError(f"'{key}' is {keys.whole(key)}, but one is read at a time. Save each on its own.")
        for key in ("image scaling factor [1]", "NUD/rescale slope"):
            if keys.number(key, 1) != 1:
                raise InputError(f"'{key}' is not 1. Save the data as floats, without scaling.")
        order = keys.choice("imagedata byte order", {"LITTLEENDIAN": "<", "BIGENDIAN": ">"}, "BIGENDIAN")
        kind, size = keys.choice("number format", _KINDS), keys.whole("number of bytes per pixel")
        if size not in ((4, 8) if kind == "f" else (1, 2, 4, 8)):
            raise InputError(f"'number of bytes per pixel' is {size}, which does not suit the 'number format'.")
        offset = keys.whole("data offset in bytes [1]", 2048 * keys.whole("data starting block", 0))
        shape = (first, keys.whole("matrix size [2]"), keys.whole("matrix size [1]"))
        values = mapped(self.data, np.dtype(f"{order}{kind}{size}"), shape, keys.whole("data offset in bytes", offset))
        middle = values[first // 2]
        if kind == "f" and not (abs(middle) < 1e30).all():
            raise InputError("it holds missing or enormous values. Check 'imagedata byte order' and 'number format'.")
        return values

    def spacing_cm(self, axis: int) -> float:
        key = f"scaling factor (mm/pixel) [{axis}]"
        return self.holder(key).number(key) / 10


def parts(path: Path) -> list[Path]:
    """The header and the files that it names."""
    file = _File(path)
    return [path, file.data, *([file.orbit] if file.orbit else [])]


def read_projections(path: Path) -> Projections:
    file = _File(path)
    keys = file.keys
    views, extent = keys.whole("number of projections"), keys.number("extent of rotation")
    if not 0 < extent <= 720:
        raise InputError(f"'extent of rotation' is {extent:g}. Give the whole arc in degrees, such as 180.")
    turn, start = keys.choice("direction of rotation", {"CW": 1, "CCW": -1}), keys.number("start angle")
    counts = file.values(views)
    window = None
    for suffix in ("", " [1]"):
        edges = [f"energy window {edge} level{suffix}" for edge in ("lower", "upper")]
        if all(key in file.holder(key) for key in edges):
            window = (file.holder(edges[0]).number(edges[0]), file.holder(edges[1]).number(edges[1]))
    return Projections(
        counts[:, ::-1] if file.simind else counts,
        file.spacing_cm(1),
        file.spacing_cm(2),
        arc_angles_deg(start if file.simind else 180 - start, turn * extent, views),
        _radii_cm(file, views),
        window,
        {
            field: file.notes.number(key) * file.cm_per_unit
            for field, key in _SIMIND_CAMERA.items()
            if file.simind and key in file.notes
        },
    )


def _radii_cm(file: _File, views: int) -> Array | None:
    if file.orbit:
        listed = ",".join(line.split()[0] for line in text_lines(file.orbit) if line.strip())
        return np.array(Header([(file.orbit.name, f"{{{listed}}}")]).numbers(file.orbit.name))
    if "radii" in file.keys:
        return np.array(file.keys.numbers("radii")) / 10
    header = file.holder("radius")
    return np.full(views, header.number("radius") * file.cm_per_unit) if "radius" in header else None


def read_volume(path: Path) -> Volume:
    file = _File(path)
    if "extent of rotation" in file.keys and "matrix size [3]" not in file.keys:
        raise InputError("it holds projections. Give an image, whose header has 'matrix size [3]'.")
    for axis, label in enumerate("xyz", 1):
        file.keys.choice(f"matrix axis label [{axis}]", {label: None}, label)
    values = file.values(file.keys.whole("matrix size [3]"))
    units = next((file.holder(key).text(key).lower() for key in _UNIT_KEYS if key in file.holder(key)), None)
    return Volume(values[::-1] if file.simind else values, tuple(map(file.spacing_cm, (3, 2, 1))), units)


def data_path(path: Path) -> Path:
    """Where the data of a header that we write go: `.v` for `.hv` and `.s` for `.hs`."""
    return path.with_suffix(f".{path.suffix[2:]}")


def _write(path: Path, values: Array, kind: str, lines: list[str]) -> None:
    data = data_path(path)
    if ";" in data.name or data.name != data.name.strip() or not data.name.isprintable():
        raise InputError(f"{path.name}: an Interfile header cannot hold this name. Leave out ';' and outer spaces.")
    np.asarray(values, "<f4").tofile(data)
    opening = [
        "!INTERFILE :=",
        "!imaging modality := nucmed",
        f"name of data file := {data.name}",
        "!GENERAL DATA :=",
        "!GENERAL IMAGE DATA :=",
        f"!type of data := {kind}",
        "imagedata byte order := LITTLEENDIAN",
        "!number format := float",
        "!number of bytes per pixel := 4",
    ]
    path.write_text("\n".join([*opening, *lines, "!END OF INTERFILE :=", ""]), "utf-8")


def _axis(number: int, count: int, size_cm: float) -> list[str]:
    return [f"!matrix size [{number}] := {count}", f"scaling factor (mm/pixel) [{number}] := {10 * size_cm:.10g}"]


def write_volume(path: Path, volume: Volume) -> None:
    """In STIR's dialect, which calls every image PET."""
    lines = ["!PET STUDY (General) :=", "!PET data type := Image", "number of dimensions := 3"]
    for number, label in enumerate("xyz", 1):
        lines += [f"matrix axis label [{number}] := {label}"]
        lines += _axis(number, volume.values.shape[-number], volume.voxel_cm[-number])
    _write(path, volume.values, "PET", [*lines, "number of time frames := 1"])


def write_projections(path: Path, projections: Projections) -> None:
    """In STIR's dialect. The views must be evenly spaced."""
    (views, rows, bins), angles, radii = projections.counts.shape, projections.angles_deg, projections.radius_cm
    steps = (np.diff(angles) + 180) % 360 - 180 if views > 1 else np.array([360.0])
    if np.ptp(steps) > 1e-3:
        raise InputError(f"{path.name}: Interfile needs evenly spaced views, and these are not.")
    lines = ["!version of keys := 3.3"]
    if projections.window_kev:
        low, high = projections.window_kev
        lines += ["number of energy windows := 1"]
        lines += [f"energy window lower level [1] := {low:g}", f"energy window upper level [1] := {high:g}"]
    lines += [
        "!SPECT STUDY (General) :=",
        *_axis(1, bins, projections.bin_cm),
        *_axis(2, rows, projections.row_cm),
        f"!number of projections := {views}",
        f"!extent of rotation := {abs(steps.mean()) * views:.10g}",
        "!process status := acquired",
        "!SPECT STUDY (acquired data) :=",
        f"!direction of rotation := {'CW' if steps[0] > 0 else 'CCW'}",
        f"start angle := {(180 - angles[0]) % 360:.10g}",
    ]
    if radii is not None and np.ptp(radii):
        lines += ["orbit := non-circular", f"radii := {{{', '.join(f'{10 * radius:.10g}' for radius in radii)}}}"]
    elif radii is not None:
        lines += ["orbit := circular", f"radius := {10 * radii[0]:.10g}"]
    _write(path, projections.counts, "Tomographic", lines)
