"""What every stage's output has in common: a key, a layout, inputs and a way to compute it."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from spectfarm.geometry import Array

#: A chunk's index along an array's leading axes: (anatomy,), (anatomy, source) or (anatomy, batch), for instance.
Unit = tuple[int, ...]
Arrays = dict[str, Array]


class Layout(NamedTuple):
    """One stored array. `packing` is the expected share of its bytes that remains after compression."""

    dims: tuple[str, ...]
    chunk: tuple[int, ...]
    units: str = "1"
    dtype: str = "float32"
    packing: float = 1.0

    @property
    def bytes(self) -> int:
        return math.prod(self.chunk) * np.dtype(self.dtype).itemsize


class Cost(NamedTuple):
    """A task's expected time on one core of the machine in docs/performance.md, and its memory beyond a worker's own.

    `tables` are the seconds that each worker spends once on each thing named, and `kernels` the same on a package's
    kernels, until Numba's cache holds them.
    """

    seconds: float
    bytes: float
    tables: tuple[tuple[Hashable, float], ...] = ()
    kernels: tuple[tuple[tuple[str, str], float], ...] = ()


class Reader(Protocol):
    def __call__(self, path: str, array: str, unit: Unit, /) -> Array:
        """One finished chunk."""


@dataclass(frozen=True, eq=False)
class Keyed:
    """Settings whose identity is a hash of their fields, and of the version of the code that uses them.

    A field counts only while it differs from its default, so adding one keeps the keys of existing stores. One with
    `compare=False`, such as a path, never counts.
    """

    #: Raise this with any change, beyond rounding, to the numbers that the class produces.
    version: ClassVar[int] = 1

    @cached_property
    def key(self) -> str:
        values = [(field, getattr(self, field.name)) for field in fields(self) if field.compare]
        counted = {field.name: value for field, value in values if field.default is MISSING or value != field.default}
        content = [type(self).__name__, self.version, counted]
        return hashlib.sha256(json.dumps(content, default=_described).encode()).hexdigest()[:24]

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keyed) and self.key == other.key


def _described(value: Any) -> Any:
    return value.key if isinstance(value, Keyed) else vars(value)


@dataclass(frozen=True, eq=False)
class Product(Keyed, ABC):
    """The arrays stored under one key. A task computes one unit of all the missing products of one family."""

    stage: ClassVar[str]

    @property
    def path(self) -> str:
        return f"{self.stage}/{self.key}"

    @property
    def family(self) -> Hashable:
        return self

    @property
    def inputs(self) -> Sequence["Product"]:
        return ()

    @property
    def attributes(self) -> dict[str, Any]:
        """Labels that make the stored arrays readable on their own."""
        return {}

    @abstractmethod
    def layouts(self) -> dict[str, Layout]: ...

    def grid(self, anatomies: int, batches: int) -> Unit:
        """How many units a study of this size needs along each leading axis."""
        return (anatomies, batches)

    def narrowed(self, unit: Unit) -> Self:
        """What a worker needs of this product to compute one unit."""
        return self

    @abstractmethod
    def cost(self, family: Sequence[Self]) -> Cost: ...

    @abstractmethod
    def compute(self, family: Sequence[Self], unit: Unit, read: Reader) -> Iterable[Arrays]:
        """One chunk of each array, for each member of `family` in turn; `self` is any of them."""
