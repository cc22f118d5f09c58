"""Text files of `key := value` or `key = value` lines, whatever their letter case and spacing."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from spectfarm.errors import InputError

Choice = TypeVar("Choice")


def squeezed(text: str) -> str:
    return re.sub(r"[\s!_]", "", text).lower()


class Header:
    """A key without a value counts as absent. One that is given two different values is an error once it is used."""

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, list[str]] = {}
        for key, value in entries:
            if value.strip():
                self._values.setdefault(squeezed(key), []).append(value.strip())

    def __contains__(self, key: str) -> bool:
        return squeezed(key) in self._values

    def text(self, key: str, default: str | None = None) -> str:
        values = self._values.get(squeezed(key), [] if default is None else [default])
        if not values:
            raise InputError(f"'{key}' is missing. Add it.")
        if len(distinct := dict.fromkeys(map(squeezed, values))) > 1:
            raise InputError(f"'{key}' has several values: {', '.join(distinct)[:60]}. Give one.")
        return values[0]

    def numbers(self, key: str, default: float | None = None) -> list[float]:
        """One number, or several as `{1, 2}`."""
        text = self.text(key, None if default is None else str(default))
        try:
            values = [float(part) for part in (text.strip("{}").split(",") if text[0] == "{" else [text])]
        except ValueError:
            values = [math.nan]
        if not all(abs(value) < 1e12 for value in values):
            raise InputError(f"'{key}' is {text[:40]!r}. Give a number, with a decimal point and without a unit.")
        return values

    def number(self, key: str, default: float | None = None) -> float:
        value, *more = self.numbers(key, default)
        if more:
            raise InputError(f"'{key}' is a list. Give one number.")
        return value

    def whole(self, key: str, default: int | None = None) -> int:
        if (value := self.number(key, default)) < 0 or value % 1:
            raise InputError(f"'{key}' is {value:g}. Give a whole number of 0 or more.")
        return int(value)

    def choice(self, key: str, choices: Mapping[str, Choice], default: str | None = None) -> Choice:
        text = self.text(key, default)
        for name, value in choices.items():
            if squeezed(name) == squeezed(text):
                return value
        raise InputError(f"'{key}' is {text[:40]!r}, but only {' or '.join(choices)} can be read.")
