"""The lease that lets one coordinator at a time work on a store.

Each holder creates the next numbered file, which only one contender can do. The highest number is in force.
"""

import json
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from spectfarm.errors import InputError, RunError
from spectfarm.store.store import LEDGER, Store

LIFETIME_S = 60.0
_FOLDER = f"{LEDGER}/lease"


def _machine() -> str:
    """Equal only where process numbers mean the same: containers can share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}".strip()


def _numbers(store: Store) -> list[int]:
    return sorted(int(name) for name in store.folder.names(_FOLDER) if name.isdecimal())


def _holder(store: Store, number: int) -> dict[str, Any] | None:
    try:
        lease = json.loads(store.folder.read(f"{_FOLDER}/{number}") or b"")
        if lease["expires"] < time.time():
            return None
        alive = lease["machine"] != _machine() or psutil.Process(lease["pid"]).status() != psutil.STATUS_ZOMBIE
    except (ValueError, KeyError, TypeError, psutil.NoSuchProcess):
        return None
    return lease if alive else None


def holder(store: Store) -> dict[str, Any] | None:
    """The lease in force, unless it has expired or its process on this machine is dead."""
    return _holder(store, max(_numbers(store), default=0))


class Lease:
    """Held, and renewed from a thread, for the length of a `with` block."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._renew, daemon=True)
        self._fault = "it was not renewed in time"

    def _write(self, expires: float, replace: bool = True) -> bool:
        lease = {"machine": _machine(), "pid": os.getpid(), "expires": expires}
        written = self._store.folder.write(self.path, json.dumps(lease).encode(), replace=replace)
        self._expires = expires
        return written

    def __enter__(self) -> Self:
        earlier = _numbers(self._store)
        self.number = max(earlier, default=0) + 1
        self.path = f"{_FOLDER}/{self.number}"
        other = _holder(self._store, self.number - 1)
        if other or not self._write(time.time() + LIFETIME_S, replace=False) or self._is_superseded():
            who = f"process {other['pid']} on {other['machine'].split()[0]}" if other else "another process"
            raise InputError(
                f"{self._store.name} is in use by {who}. Wait for that run or stop it; if it has died, "
                f"its lease ends within {LIFETIME_S:g} s."
            )
        for number in earlier:
            self._store.folder.delete(f"{_FOLDER}/{number}")
        self._thread.start()
        return self

    def _is_superseded(self) -> bool:
        return max(_numbers(self._store), default=0) > self.number

    def _renew(self) -> None:
        while not self._stop.wait(LIFETIME_S / 12):
            try:
                if self._is_superseded():
                    self._fault, self._expires = "another run has taken it over", 0.0
                    return
                self._write(time.time() + LIFETIME_S)
            except OSError as error:
                self._fault = f"it could not be renewed ({error.strerror or error})"

    def check(self) -> None:
        """Raise `RunError` unless the lease is still held. After a laptop's sleep it is renewed if nobody took it."""
        if 0 < self._expires < time.time():
            with suppress(OSError):
                if not self._is_superseded():
                    self._write(time.time() + LIFETIME_S)
        if self._expires < time.time():
            raise RunError(f"The lease on {self._store.name} is lost: {self._fault}.")

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(5)
        with suppress(OSError):
            self._write(0.0)
