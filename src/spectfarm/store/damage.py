"""Finding the missing and damaged files of a store's current study. Nothing is written, and no lease is needed."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from spectfarm.store.arrays import Arrays, DamageError
from spectfarm.store.store import LEDGER, SPARE, Store, Unit

_READERS = 8


class Fault(NamedTuple):
    """`cause` is `missing` or `damaged`. A chunk has its product's `path` and a `unit`; metadata has neither."""

    file: str
    cause: str
    path: str | None = None
    unit: Unit | None = None


@dataclass
class Inspection:
    """`unfinished` counts the tasks that have not been done yet, which are no fault."""

    chunks: int = 0
    unfinished: int = 0
    faults: list[Fault] = field(default_factory=list)


def inspect(store: Store, chunks: bool = True) -> Inspection:
    """Check all metadata, and with `chunks` read every chunk that a record vouches for."""
    jobs, arrays, found = store.description()["manifest"]["jobs"], Arrays(store), Inspection()

    def group_faults(path: str) -> Iterator[Fault]:
        if store.attributes(path) is None:
            file = f"{path}/zarr.json".lstrip("/")
            yield Fault(file, "damaged" if store.folder.exists(file) else "missing")

    def chunk_fault(path: str, name: str, unit: Unit) -> Fault | None:
        try:
            arrays(path, name, unit)
        except DamageError as error:
            return Fault(error.file, error.cause, path, unit)
        return None

    def is_readable(path: str, name: str) -> bool:
        try:
            arrays.layout(path, name)
        except DamageError as error:
            found.faults.append(Fault(error.file, error.cause))
            return False
        return True

    if store.spare() is None and store.folder.exists(SPARE):
        found.faults.append(Fault(SPARE, "damaged"))
    for path in ["", *dict.fromkeys(job["stage"] for job in jobs)]:
        found.faults += group_faults(path)
    is_readable("", LEDGER)
    with ThreadPoolExecutor(_READERS) as pool:
        for job in jobs:
            found.unfinished += math.prod(job["grid"]) - len(store.finished(job["paths"], job["grid"]))
            for path in job["paths"]:
                found.faults += group_faults(path)
                units = sorted(store.finished([path], job["grid"]))
                for name in (store.attributes(path) or {}).get("arrays", []):
                    if is_readable(path, name) and chunks:
                        found.chunks += len(units)
                        found.faults += filter(None, pool.map(partial(chunk_fault, path, name), units))
    return found
