"""`KEY=VALUE`, as typed on the command line."""

import re
import tomllib
from typing import Any

from spectfarm.errors import InputError


def parse_assignment(text: str) -> tuple[str, Any]:
    """`KEY=VALUE` with a TOML value. Bare words need no quotes, and an empty value restores the default."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f"{text} has no value. Write KEY=VALUE, such as display.cutoff=0.2.")
    if key == "name":
        return key, value
    return key, _value(value) if value else None


def _value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        listed = text.startswith("[") and text.endswith("]")
        return [_value(item.strip()) for item in text[1:-1].split(",")] if listed else text


def split_assignments(text: str) -> list[str]:
    """Split at the commas that start another `section.key=` or `seed=`, and not at those within a value."""
    return re.split(r",\s*(?=(?:seed|\w+\.[\w.]+)\s*=)", text)
