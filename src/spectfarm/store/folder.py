"""The files of a store, by paths relative to its root."""

import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

PARTIAL = ".partial"


class Folder:
    """On a local or shared file system. A file appears whole or not at all."""

    def __init__(self, location: str) -> None:
        self.root = Path(location).expanduser().absolute()
        self.location = str(self.root)

    def read(self, path: str) -> bytes | None:
        try:
            return (self.root / path).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self, path: str) -> bool:
        return (self.root / path).exists()

    def names(self, path: str = "") -> list[str]:
        """What lies directly in a folder, without unfinished files."""
        try:
            return [name for name in os.listdir(self.root / path) if not name.endswith(PARTIAL)]  # noqa: PTH208
        except FileNotFoundError:
            return []

    def write(self, path: str, data: bytes, *, replace: bool = True, durable: bool = False) -> bool:
        """Return False, and change nothing, if the file exists and must not be replaced."""
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f"{uuid.uuid4().hex}{PARTIAL}")
        try:
            partial.write_bytes(data)
            if durable:
                _sync(partial)
            (os.replace if replace else os.link)(partial, target)
        except FileExistsError:
            return False
        finally:
            partial.unlink(missing_ok=True)
        return True

    def sync(self, paths: Iterable[str]) -> None:
        """Make these files and their names survive a power cut."""
        files = [self.root / path for path in paths]
        for path in [*files, *{file.parent for file in files}]:
            _sync(path)

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)

    def sweep(self) -> None:
        """Remove the unfinished files that killed writers left."""
        for folder, _, names in os.walk(self.root):
            for name in names:
                if name.endswith(PARTIAL):
                    Path(folder, name).unlink(missing_ok=True)

    def free_bytes(self) -> float:
        return shutil.disk_usage(next(path for path in (self.root, *self.root.parents) if path.exists())).free

    def zarr_store(self) -> Any:
        from zarr.storage import LocalStore

        return LocalStore(self.root)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
