"""A store's groups and completion records. Reading these needs no array library."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spectfarm.errors import InputError, StoreError
from spectfarm.store.folder import Folder

FORMAT = 1
_MARK = "spectfarm_format"
#: Everything that is not Zarr lies under an empty array of this name, where Zarr readers do not look.
LEDGER = "ledger"

Unit = tuple[int, ...]
Attributes = dict[str, Any]


def _checksum(attributes: Attributes) -> int:
    return zlib.crc32(json.dumps(attributes).encode())


def _group(attributes: Attributes) -> bytes:
    stamped = attributes | {"crc32": _checksum(attributes)}
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": stamped}).encode()


def _record(path: str, unit: Unit) -> str:
    return f"{LEDGER}/done/{path}/{'.'.join(map(str, unit))}"


class Store:
    """`exists` is False for a place where a store can be created. Any other folder or file is refused."""

    def __init__(self, location: str | Path) -> None:
        self.name = str(location)
        if "://" in self.name:
            raise InputError(f"{self.name} is not a path. Give a folder on a local or shared file system.")
        self.folder = Folder(self.name)
        try:
            names = self.folder.names()
        except OSError as error:
            raise InputError(f"{self.name} cannot be a store: {error.strerror}. Give a new or empty folder.") from None
        self.exists = bool(names)
        if self.exists and not self.folder.exists(f"{LEDGER}/done") and not self._is_marked():
            raise InputError(
                f"{self.name} holds other files and is not a spectfarm store; nothing was changed. "
                "Give a new or empty folder."
            )
        root = self.attributes("") if self.exists else None
        if root is not None and root[_MARK] > FORMAT:
            raise InputError(f"{self.name} has store format {root[_MARK]}, from a newer spectfarm. Upgrade to open it.")

    @classmethod
    def open(cls, location: str | Path) -> "Store":
        store = cls(location)
        if not store.exists:
            raise InputError(f"There is no store at {store.name}. Check the path, or start one with `spectfarm run`.")
        return store

    def _is_marked(self) -> bool:
        return f'"{_MARK}"'.encode() in (self.folder.read("zarr.json") or b"")

    def create(self) -> None:
        try:
            self.folder.write("zarr.json", _group({_MARK: FORMAT}), replace=False, durable=True)
        except OSError as error:
            raise InputError(f"{self.name} cannot be written: {error.strerror}. Choose another --store.") from None
        self.exists = True

    def attributes(self, path: str) -> Attributes | None:
        """A group's attributes, or None if they are missing or fail their checksum."""
        try:
            attributes = json.loads(self.folder.read(f"{path}/zarr.json".lstrip("/")) or b"")["attributes"]
            return attributes if attributes.pop("crc32") == _checksum(attributes) else None
        except (ValueError, KeyError, TypeError):
            return None

    def required(self, path: str) -> Attributes:
        if (attributes := self.attributes(path)) is None:
            raise StoreError(
                f"{self.name}: {path or '.'}/zarr.json is missing or damaged. "
                "Run the study on this store again; that restores it and recomputes nothing."
            )
        return attributes

    def set_attributes(self, path: str, attributes: Attributes) -> None:
        self.folder.write(f"{path}/zarr.json".lstrip("/"), _group(attributes), durable=True)

    def describe(self, description: Attributes) -> None:
        """Make this the store's current study."""
        self.set_attributes("", {_MARK: FORMAT, **description})

    def description(self) -> Attributes:
        """The current study: `study` as resolved, `versions`, and the `manifest` of what it uses."""
        root = self.required("")
        if "study" not in root:
            raise InputError(
                f"{self.name} holds no study yet. Start one with `spectfarm run STUDY --store {self.name}`."
            )
        return root

    def done(self, path: str) -> set[Unit]:
        """The finished units of one product."""
        names = (name.split(".") for name in self.folder.names(f"{LEDGER}/done/{path}"))
        return {tuple(map(int, parts)) for parts in names if all(map(str.isdecimal, parts))}

    def finished(self, paths: Sequence[str], grid: Sequence[int]) -> set[Unit]:
        """The units within a grid that all these products have."""
        units = set.intersection(*map(self.done, paths))
        return {unit for unit in units if all(index < size for index, size in zip(unit, grid, strict=False))}

    def is_done(self, path: str, unit: Unit) -> bool:
        return self.folder.exists(_record(path, unit))

    def record(self, path: str, unit: Unit, note: Attributes) -> None:
        """Mark a unit as finished. Its chunks must be durable already; a lost record only costs the work again."""
        self.folder.write(_record(path, unit), json.dumps(note).encode())
