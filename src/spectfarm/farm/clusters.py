"""Where tasks run: worker processes on this machine, or a cluster that is already up."""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from types import ModuleType
from typing import NamedTuple
from unittest import mock

import dask
from distributed import Client, LocalCluster, Worker, WorkerPlugin

from spectfarm.errors import InputError

_LOOPBACK = "127.0.0.1"
_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")},
    # Dask has glibc hand back every freed array, and faulting those pages in again takes a third of a worker's time.
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
}


class Venue(NamedTuple):
    """`patience_s` is how long a run waits while it has no worker; `dashboard` is the address of Dask's own."""

    client: Client
    patience_s: float
    dashboard: str | None


class _IgnoreInterrupts(WorkerPlugin):
    """Ctrl-C reaches every process of the terminal; only the coordinator should answer it."""

    def setup(self, worker: Worker) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _hidden_main() -> Iterator[None]:
    """A new process would run the user's script again, unless that has a `__main__` guard. Workers do not need it."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _start_quiet_tracker() -> None:
    """Python's resource tracker cleans up after killed workers, and would warn that it has."""
    sys.warnoptions.append("ignore:resource_tracker")
    resource_tracker.ensure_running()
    sys.warnoptions.pop()


@contextmanager
def local_cluster(workers: int, dask_dashboard: bool = False) -> Iterator[Venue]:
    """Single-threaded worker processes that listen on loopback only."""
    settings = {
        # A cluster whose workers crash would otherwise drop them for good.
        "distributed.deploy.lost-worker-timeout": "1 day",
        "distributed.nanny.pre-spawn-environ": _ENVIRONMENT,
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "500 ms",
        "distributed.admin.system-monitor.interval": "2 s",
    }
    _start_quiet_tracker()
    others = set(multiprocessing.active_children())
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(settings))
        stack.enter_context(mock.patch.dict(os.environ))  # Dask sets its workers' variables in this process too.
        stack.enter_context(_hidden_main())
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": dask_dashboard},
            memory_limit=0,
            silence_logs=logging.CRITICAL + 1,
            local_directory=stack.enter_context(
                tempfile.TemporaryDirectory(prefix="spectfarm-", ignore_cleanup_errors=True)
            ),
            plugins=[_IgnoreInterrupts()],
        )
        stack.callback(_close, cluster, others)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        yield Venue(client, 60, cluster.dashboard_link if dask_dashboard else None)


def _close(cluster: LocalCluster, others: set) -> None:
    """Workers hold nothing of value, and a kernel cannot be interrupted, so they are not waited for."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    for nanny in cluster.workers.values():
        nanny.status = type(nanny.status).closing_gracefully
    for process in set(multiprocessing.active_children()) - others:
        process.kill()
    cluster.close()
    logging.disable(disabled)


@contextmanager
def running_cluster(client: Client | None, address: str | None) -> Iterator[Venue]:
    """The caller's client, or one of our own for a scheduler's address."""
    with ExitStack() as stack:
        if client is None:
            try:
                client = stack.enter_context(Client(address, timeout=10, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"--scheduler {address} cannot be reached ({error}). Give the address that `dask scheduler` "
                    "prints, such as tcp://HOST:8786."
                ) from None
        yield Venue(client, 600, client.dashboard_link)
