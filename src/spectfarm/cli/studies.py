"""Commands that start, size, run and follow a study."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

import spectfarm
from spectfarm.cli import options
from spectfarm.cli.options import RecordFormat, TableFormat
from spectfarm.errors import RunError
from spectfarm.study.presets import PRESETS, default_store, preset_text

if TYPE_CHECKING:
    from spectfarm.farm.monitor import Watcher
    from spectfarm.results.results import Results


def init(preset: Annotated[str, typer.Argument(metavar="PRESET", help=f"One of {', '.join(PRESETS)}.")]) -> None:
    """Print a commented study file to start from."""
    print(preset_text(preset), end="")


def plan(
    study: options.StudyArgument,
    store: options.StoreOption = None,
    changes: options.Changes = None,
    workers: options.Workers = None,
    format: options.Record = RecordFormat.table,
) -> None:
    """Show a study's cases and tasks, what is reused, and its time, memory and disk. Nothing is written."""
    from spectfarm.cli.printing import print_plan
    from spectfarm.farm.plan import Plan
    from spectfarm.store.store import Store
    from spectfarm.study.study import Study

    planned = Plan(Study.load(study, options.assignments(changes)), Store(store or default_store(study)))
    print_plan(planned.summary(workers), format)
    planned.check_disk()
    planned.check_machine(workers)


def run(
    study: options.StudyArgument,
    store: options.StoreOption = None,
    changes: options.Changes = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    format: options.Tabular = TableFormat.table,
) -> None:
    """Compute whatever the store lacks of a study, and print its results."""
    location, values = store or default_store(study), options.assignments(changes)
    _follow(
        lambda watch: spectfarm.run(study, location, set=values, workers=workers, scheduler=scheduler, watch=watch),
        location,
        format,
    )


def resume(
    store: options.StoreArgument,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    format: options.Tabular = TableFormat.table,
) -> None:
    """Finish the study that was last run in a store."""
    _follow(lambda watch: spectfarm.resume(store, workers=workers, scheduler=scheduler, watch=watch), store, format)


def _follow(work: Callable[["Watcher"], "Results"], store: str, format: TableFormat) -> None:
    from spectfarm.cli.printing import print_results
    from spectfarm.cli.progress import ProgressView

    view, remedy = ProgressView(), f"Finished work is kept. To go on: spectfarm resume {shlex.quote(store)}"
    try:
        with view:
            results = work(view.update)
    except KeyboardInterrupt:
        raise RunError(f"Stopped. {remedy}" if view.started else "Stopped before any work began.") from None
    except RunError as error:
        raise RunError(f"{error}\n{remedy}") from None
    print_results(results, None, format)


def status(store: options.StoreArgument, format: options.Record = RecordFormat.table) -> None:
    """Show whether a store's run is running, stopped, failed or complete, and how far it has come."""
    from spectfarm.cli.printing import print_status
    from spectfarm.store.status import status as read_status
    from spectfarm.store.store import Store

    print_status(read_status(Store.open(store)), format)


COMMANDS = (init, plan, run, resume, status)
