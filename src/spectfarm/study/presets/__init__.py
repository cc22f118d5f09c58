"""Ready studies, as commented TOML files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spectfarm.errors import InputError

PRESETS = tuple(sorted(path.stem for path in Path(__file__).parent.glob("*.toml")))


def preset_text(name: str) -> str:
    if name not in PRESETS:
        raise InputError(f"There is no preset {name}. Use one of {', '.join(PRESETS)}.")
    return Path(__file__).with_name(f"{name}.toml").read_text("utf-8")


def default_store(study: str | Path | Mapping[str, Any]) -> str:
    return "study.zarr" if isinstance(study, Mapping) else f"{Path(study).stem}.zarr"
