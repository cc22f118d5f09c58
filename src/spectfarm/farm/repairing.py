"""Recomputing the missing and damaged chunks of a store, and nothing else."""

from collections import defaultdict

from spectfarm.errors import InputError
from spectfarm.farm.monitor import Watcher
from spectfarm.farm.plan import Plan
from spectfarm.farm.running import Site, compute, install, stored_study
from spectfarm.store.damage import Inspection, inspect
from spectfarm.store.lease import Lease
from spectfarm.store.store import Store, Unit, record_path


def repair(store: Store, site: Site, watch: Watcher | None = None) -> Inspection:
    """Return what was found. A repair that is cut short is finished by `resume`."""
    study, stored = stored_study(store), store.spare() or store.description()
    if study.ranking.path != stored["manifest"]["ranking"]:
        raise InputError(
            f"{store.name} was made by spectfarm {stored['versions']['spectfarm']}, and its study would now be "
            "computed differently. Repair it with that version and the same inputs, or start over with `resume`."
        )
    with Lease(store) as lease:
        # Chunks can be read only once their metadata is whole.
        metadata = inspect(store, chunks=False).faults if "study" in store.required("") else []
        install(study, store)
        found = inspect(store)
        damaged: dict[str, list[Unit]] = defaultdict(list)
        for fault in found.faults:
            if fault.path and fault.unit:
                store.folder.delete(record_path(fault.path, fault.unit))
                damaged[fault.path].append(fault.unit)
        if damaged:
            plan = Plan(study, store, damaged)
            site.check(plan)
            compute(plan, site, lease, watch)
    found.faults[:0] = metadata
    return found
