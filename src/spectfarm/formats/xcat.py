"""XCAT's output: `NAME_act_N.bin` and `NAME_atn_N.bin`, bare float32 on our own axes, described by `NAME_log`."""

import re
from pathlib import Path

import numpy as np

from spectfarm.errors import InputError
from spectfarm.formats.data import Volume
from spectfarm.formats.disk import mapped, text_lines
from spectfarm.formats.header import Header


def parts(path: Path) -> tuple[Path, Path, Path]:
    """The activity, the attenuation and the log that go with either `.bin` file."""
    if not (named := re.fullmatch(r"(.*)_(?:act|atn)(_\w+\.bin)", path.name)):
        raise InputError("XCAT's files are named NAME_act_1.bin and NAME_atn_1.bin, beside NAME_log. Rename it.")
    stem, frame = named.groups()
    log = path.with_name(f"{stem}_log")
    saved = log.with_name(f"{log.name}.txt")
    return (
        path.with_name(f"{stem}_act{frame}"),
        path.with_name(f"{stem}_atn{frame}"),
        saved if saved.exists() and not log.exists() else log,
    )


def _entries(path: Path) -> list[tuple[str, str]]:
    """Each `name = value` of the log, without the unit or remark that follows the value."""
    pairs = (line.partition("=") for line in text_lines(parts(path)[2]))
    return [(name.strip(), re.split(r"[\s(#]", value.strip())[0]) for name, _, value in pairs if value.strip()]


def read_volume(path: Path) -> Volume:
    """An attenuation file's values are per pixel width, as its `units` say."""
    log = Header(_entries(path))
    slices = log.whole("ending slice number") - log.whole("starting slice number") + 1
    rows, columns = (log.whole(key if key in log else "array_size") for key in ("y_array_size", "x_array_size"))
    pixel_cm = log.number("pixel width")
    return Volume(
        mapped(path, np.dtype("<f4"), (slices, rows, columns)),
        (log.number("slice width"), pixel_cm, pixel_cm),
        "1/pixel" if path == parts(path)[1] else "activity",
    )


def energy_kev(path: Path) -> float:
    """The energy of the attenuation file."""
    return Header(_entries(path)).number("radionuclide energy (keV)")


def activities(path: Path) -> dict[str, float]:
    """The value of each structure in the activity file, by its name in the log."""
    entries = [(name, value) for name, value in _entries(path) if name.lower().endswith(("_act", "_activity"))]
    log = Header(entries)
    return {name: log.number(name) for name, _ in entries if name in log}
