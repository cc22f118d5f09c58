"""Carrying out a study, or what is left of it."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker

from spectfarm.errors import InputError, RunError, SpectfarmError
from spectfarm.farm import clusters, worker
from spectfarm.farm.dispatch import Dispatcher
from spectfarm.farm.monitor import Monitor, Watcher
from spectfarm.farm.plan import Plan, Task
from spectfarm.results.results import Results
from spectfarm.store.arrays import Arrays
from spectfarm.store.lease import Lease
from spectfarm.store.store import Store
from spectfarm.study.document import parse
from spectfarm.study.presets import default_store
from spectfarm.study.study import Study
from spectfarm.study.sweep import resolved

_ATTEMPTS = 3
_PAUSE_S = 2.0
# So many failures in a row have one cause, and going on would only waste the cluster's time.
_HOPELESS = 100


def run(
    study: str | Path | Mapping[str, Any],
    store: str | Path | None = None,
    client: Client | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    watch: Watcher | None = None,
) -> Results:
    """Compute whatever `store` lacks of a study, and return its results.

    Args:
        study: a TOML file, a preset's name, or a mapping laid out like the file.
        store: a new folder or an existing store; by default the study's file name with `.zarr`, in this folder.
        client: a Dask client whose workers see the store. Without it or `scheduler`, local processes do the work.
        set: keys to replace, such as `{"display.cutoff": [0.15, 0.2]}`; None restores a default.
        workers: how many local processes; by default one a core, as memory allows.
        scheduler: the address of a running Dask scheduler.
        watch: called about once a second with the run's status.
    """
    checked = Study.load(study, set)
    return carry_out(checked, Store(store or default_store(study)), client, workers, scheduler, watch)


def resume(
    store: str | Path,
    client: Client | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    watch: Watcher | None = None,
) -> Results:
    """Finish the study that was last run in `store`. The arguments are as for `run`."""
    opened = Store.open(store)
    return carry_out(stored_study(opened), opened, client, workers, scheduler, watch)


def stored_study(store: Store) -> Study:
    return Study(parse(store.description()["study"], store.name, ""))


def carry_out(
    study: Study, store: Store, client: Client | None, workers: int | None, scheduler: str | None, watch: Watcher | None
) -> Results:
    if sum(choice is not None for choice in (client, workers, scheduler)) > 1:
        raise InputError("Give only one of --workers, --scheduler and client=; each says where the tasks run.")
    plan = Plan(study, store)
    plan.check_disk()
    venue: Callable[[], AbstractContextManager[clusters.Venue]]
    if client is None and scheduler is None:
        plan.check_machine(workers)
        venue = partial(clusters.local_cluster, plan.local_workers(workers))
    else:
        venue = partial(clusters.running_cluster, client, scheduler)

    store.create()
    with Lease(store) as lease:
        store.folder.sweep()
        Arrays(store).prepare((product, job.grid) for job in study.jobs for product in job.products)
        description = {"study": resolved(study.document).as_table(), "versions": worker.versions()}
        store.describe(description | {"manifest": study.manifest()})
        monitor = Monitor(plan, lease, watch)
        try:
            monitor.publish("running")
            if plan.tasks:
                with venue() as monitor.venue:
                    assignment = worker.Assignment(
                        store.folder.location, lease.path, worker.release(), uuid.uuid4().hex
                    )
                    _check_workers(monitor.venue.client, assignment, plan)
                    _Campaign(Dispatcher(monitor.venue.client, assignment, monitor.tick), monitor).finish(plan)
        except KeyboardInterrupt:
            monitor.publish("stopped")
            raise
        except Exception as error:
            monitor.publish("failed", _explained(error))
            raise
        monitor.publish("complete")
    return Results(store)


def _check_workers(client: Client, assignment: worker.Assignment, plan: Plan) -> None:
    """Workers that join later make the first two checks themselves."""
    for address, reason in client.run(worker.problem, assignment, on_error="return").items():
        if isinstance(reason, Exception):
            reason = f"cannot run spectfarm {assignment.release} on {assignment.location} ({_explained(reason)})"
        if reason:
            raise InputError(f"The worker {address} {reason}.")
    for address, found in client.scheduler_info(-1)["workers"].items():
        if found["memory_limit"]:
            plan.check_memory(found["memory_limit"] / found["nthreads"], f"each thread of the worker {address} has")


def _explained(error: BaseException) -> str:
    if isinstance(error, KilledWorker):
        return "Its worker died each time that it ran, most likely for lack of memory."
    return (str(error) if isinstance(error, SpectfarmError) else f"{type(error).__name__}: {error}")[:1000]


class _Campaign:
    """Passes over the missing tasks, until none is left that is worth another attempt."""

    def __init__(self, dispatcher: Dispatcher, monitor: Monitor) -> None:
        self._dispatcher, self._monitor = dispatcher, monitor
        self._strikes: Counter[str] = Counter()
        self._suspects: list[Task] = []
        self._in_a_row = 0

    def finish(self, plan: Plan) -> None:
        while not all(self._attempt(phase) for phase in plan.phases()):
            fewest = min(self._strikes[name] for name in self._monitor.failures)
            if fewest >= _ATTEMPTS:
                raise self._error()
            time.sleep(_PAUSE_S * fewest)
            # A task that kills its worker takes its neighbours with it, so each of them is tried alone.
            suspects, self._suspects = self._suspects, []
            for task in suspects:
                self._attempt([task], alone=True)
            plan = Plan(plan.study, plan.store)
            self._monitor.recount(plan)

    def _attempt(self, tasks: Iterable[Task], alone: bool = False) -> bool:
        """Whether nothing has failed so far."""
        for task, error in self._dispatcher.run(tasks, lambda task: self._strikes[task.name] >= _ATTEMPTS):
            self._in_a_row = 0 if error is None else self._in_a_row + 1
            if error is None:
                self._monitor.succeeded(task)
                continue
            self._monitor.failed(task, _explained(error))
            killed = isinstance(error, KilledWorker)
            self._strikes[task.name] += _ATTEMPTS if isinstance(error, SpectfarmError) or (killed and alone) else 1
            if killed and not alone:
                self._suspects.append(task)
            if self._in_a_row >= _HOPELESS:
                raise self._error()
        return not self._monitor.failures

    def _error(self) -> RunError:
        (task, reason), *others = self._monitor.failures.values()
        more = f" {len(others)} more failed; `spectfarm status` lists them." if others else ""
        return RunError(f"Task {task.name} failed. {reason}{more}")
