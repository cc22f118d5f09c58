"""From a document to the checked settings of every point of its sweep."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any, TypeVar

from pydantic import ValidationError

from spectfarm.errors import InputError
from spectfarm.study import defaults
from spectfarm.study.document import Document, Values, overlaid, split_image
from spectfarm.study.laws import Table
from spectfarm.study.settings import IMAGES, KEYS, LIST_KEYS, SECTIONS, Settings
from spectfarm.study.wording import shown, suggestion

MOST_TREATMENTS = 100_000

AnyTable = TypeVar("AnyTable", bound=Table)


@dataclass(frozen=True)
class Point:
    """One combination of the swept values, as it stands for each image."""

    stress: Settings
    rest: Settings

    def value(self, column: str) -> Any:
        """A setting as a table cell: a number, a word, or JSON text."""
        key, image = split_image(column)
        section, field = KEYS[key]
        value = getattr(getattr(getattr(self, image or "stress"), section), field)
        if isinstance(value, Table):
            return value.model_dump_json(exclude_none=True)
        return json.dumps(value) if isinstance(value, tuple) else value


def validated(table: type[AnyTable], values: Values, prefix: str) -> AnyTable:
    """Check a table, and explain its first fault in the study file's terms."""
    try:
        return table.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    key = prefix + ".".join(part for part in fault["loc"] if isinstance(part, str) and not part.startswith("("))
    if fault["type"] == "missing":
        raise InputError(f"{key} is missing. Add it.")
    if fault["type"] == "extra_forbidden":
        known = [*table.model_fields] if len(fault["loc"]) == 1 else ["mean", "sd", "low", "high", "male", "female"]
        raise InputError(f"{key} is not a setting. {suggestion(str(fault['loc'][-1]), known)}")
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    reason = reason.replace("Tuple should", "it must").replace(" after validation", "").replace("valid ", "")
    hint = " Write numbers without quotes, with a decimal point, and lists as [1, 2]."
    hinted = isinstance(fault["input"], str) and fault["type"] in ("int_type", "float_type")
    raise InputError(f"{key} = {shown(fault['input'])}, but {reason}.{hint if hinted else ''}")


@lru_cache(4096)
def _section(name: str, values: tuple[tuple[str, str], ...]) -> Table:
    prefix = "" if name == "general" else f"{name}."
    return validated(SECTIONS[name], {field: json.loads(text) for field, text in values}, prefix)


def _is_axis(key: str, value: Any) -> bool:
    nested = isinstance(value, list) and any(isinstance(item, list) for item in value)
    return nested if split_image(key)[0] in LIST_KEYS else isinstance(value, list)


def _with_population(values: Values) -> Values:
    return defaults.POPULATION | values if "population.anatomies" in values else values


def _grids(document: Document) -> list[Values]:
    return [_with_population(overlaid(document.values, entry)) for entry in document.treatments or [{}]]


def columns(document: Document) -> list[str]:
    """The keys that are swept, or that a listed treatment sets. One that is ever set by image has a column for each."""
    grids = _grids(document)
    keys = [key for grid in grids for key, value in grid.items() if _is_axis(key, value)]
    keys += [key for entry in document.treatments for key in entry]
    by_image = {split_image(key)[0] for grid in grids for key in grid if split_image(key)[1]}
    named = [f"{key}.{image}" if key in by_image else key for key in keys for image in IMAGES]
    return sorted(set(named), key=lambda key: (list(KEYS).index(split_image(key)[0]), split_image(key)[1] == "rest"))


def points(document: Document) -> Iterator[Point]:
    """Every combination of each listed treatment, or of the document alone; later keys vary faster."""
    grids = [
        {
            key: [json.dumps(item, default=str) for item in (value if _is_axis(key, value) else [value])]
            for key, value in sorted(grid.items(), key=lambda item: list(KEYS).index(split_image(item[0])[0]))
        }
        for grid in _grids(document)
    ]
    for key in (key for grid in grids for key, choices in grid.items() if not choices):
        raise InputError(f"{key} is an empty list. Give one value or more.")
    if (count := sum(math.prod(map(len, grid.values())) for grid in grids)) > MOST_TREATMENTS:
        raise InputError(f"the sweep has {count:,} treatments, and the limit is {MOST_TREATMENTS:,}. Shorten a list.")
    for grid in grids:
        layouts = [_layout(list(grid), image) for image in IMAGES]
        for chosen in product(*grid.values()):
            yield Point(*(_settings(layout, chosen) for layout in layouts))


def _layout(keys: list[str], image: str) -> dict[str, dict[str, int]]:
    """Where in `keys` each section finds its fields for one image."""
    layout: dict[str, dict[str, int]] = {section: {} for section in SECTIONS}
    for wanted in (None, image):
        for index, (key, meant) in enumerate(map(split_image, keys)):
            if meant == wanted:
                layout[KEYS[key][0]][KEYS[key][1]] = index
    return layout


def _settings(layout: dict[str, dict[str, int]], chosen: tuple[str, ...]) -> Settings:
    return Settings._make(
        _section(name, tuple([(field, chosen[index]) for field, index in fields.items()]))
        for name, fields in layout.items()
    )


def resolved(document: Document) -> Document:
    """The same study with its defaults written out, so that it keeps its meaning if they change."""
    own = {key: SECTIONS[section].model_fields[field].default for key, (section, field) in KEYS.items()}
    own = {key: list(value) if isinstance(value, tuple) else value for key, value in own.items() if value is not None}
    grids = _grids(document)
    populations = ["population.anatomies" in grid for grid in grids]
    if all(populations):
        own |= defaults.POPULATION
    elif any(populations):
        own = {key: value for key, value in own.items() if key not in defaults.POPULATION}
    return replace(document, values=own | document.values)
