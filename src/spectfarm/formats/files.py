"""Choosing a format by a file's name. Every fault is an `InputError` that starts with that name."""

from pathlib import Path

import numpy as np

from spectfarm.errors import InputError
from spectfarm.formats import dicom, interfile, nifti, xcat
from spectfarm.formats.data import Projections, Volume
from spectfarm.formats.disk import optional, reading

_HEADERS = (".hs", ".hv", ".h00", ".hct", ".h33", ".hdr")
_HEADER_OF_DATA = {".s": ".hs", ".v": ".hv", ".a00": ".h00", ".ict": ".hct", ".i33": ".h33"}


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def is_interfile(path: Path) -> bool:
    if header := _HEADER_OF_DATA.get(path.suffix.lower()):
        raise InputError(f"this is Interfile data. Give its header, {path.with_suffix(header).name}.")
    return path.suffix.lower() in _HEADERS


def read_projections(path: str | Path, window: int | None = None) -> Projections:
    """From an Interfile header or a DICOM NM file, whose energy `window` is numbered from 1."""
    path = Path(path)
    with reading(path):
        if is_nifti(path) or path.suffix.lower() == ".npy":
            raise InputError("this format holds no angles. Give Interfile or DICOM NM, or use spectfarm.recon.osem.")
        if not is_interfile(path):
            return dicom.read_projections(path, window)
        if window not in (None, 1):
            raise InputError("an Interfile header has one energy window. Leave out --window.")
        return interfile.read_projections(path)


def read_volume(path: str | Path) -> Volume:
    """From NIfTI, an Interfile header, or an XCAT `.bin` file beside its log."""
    path = Path(path)
    with reading(path):
        if is_nifti(path):
            return nifti.read_volume(path)
        if is_interfile(path):
            return interfile.read_volume(path)
        if path.suffix == ".bin":
            return xcat.read_volume(path)
        raise InputError("its format is unknown. Give NIfTI (.nii, .nii.gz), Interfile (.hv, .hct) or XCAT (.bin).")


def parts(path: Path) -> list[Path]:
    """All the files that reading `path` may open. A folder stands for its NIfTI files, but not the hidden ones."""
    with reading(path):
        if path.is_dir():
            return sorted(part for part in path.iterdir() if is_nifti(part) and not part.name.startswith("."))
        if path.suffix.lower() in _HEADERS:
            return interfile.parts(path)
        return list(xcat.parts(path)) if path.suffix == ".bin" else [path]


def volume_files(path: Path) -> list[Path]:
    """The files that `write_volume` would write; `InputError` if it cannot."""
    with reading(path):
        if path.name.endswith((".nii", ".nii.gz")):
            optional("nibabel")
        elif path.suffix not in (".hv", ".npy"):
            raise InputError("its ending names no format. Use .nii.gz or .nii (NIfTI), .hv (Interfile) or .npy.")
    return [path, interfile.data_path(path)] if path.suffix == ".hv" else [path]


def write_volume(path: str | Path, volume: Volume) -> None:
    """As float32, in the format of the name's ending. An existing file is replaced."""
    path = volume_files(Path(path))[0]
    if path.suffix == ".npy":
        np.save(path, np.asarray(volume.values, np.float32))
    else:
        (interfile if path.suffix == ".hv" else nifti).write_volume(path, volume)
