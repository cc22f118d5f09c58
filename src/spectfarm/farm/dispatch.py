"""Feeding tasks to Dask as graphs, a bounded number at a time."""

import pickle
import queue
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from dask.task_spec import DataNode, TaskRef
from dask.task_spec import Task as Node
from distributed import Client, Future

from spectfarm.farm.plan import Task
from spectfarm.farm.worker import Assignment, execute
from spectfarm.study.stages.product import Product, Unit

_TICK_S = 0.2
_SMALLEST_WINDOW = 256
# Tasks wait on each other, so each thread needs several in the window to stay busy.
_WINDOW_PER_THREAD = 8

#: A product's path with a unit, or with the anatomy alone where later stages read all of that anatomy's units.
_Place = tuple[str, Unit]


class Outcome(NamedTuple):
    task: Task
    error: BaseException | None


def _outputs(task: Task) -> list[_Place]:
    unit = task.unit if task.job.stage == "images" else task.unit[:1]
    return [(product.path, unit) for product in task.products]


@lru_cache(256)
def _inputs(products: tuple[Product, ...]) -> list[Product]:
    return list({source for product in products for source in product.inputs})


def _needs(task: Task) -> list[_Place]:
    return [(made.path, task.unit if made.stage == "images" else task.unit[:1]) for made in _inputs(task.products)]


@lru_cache(256)
def _pickled(products: tuple[Product, ...]) -> bytes:
    return pickle.dumps(products)


def _payload(task: Task) -> bytes:
    """As bytes, so that the scheduler neither unpacks nor imports the science."""
    part = task.products[0].narrowed(task.unit)
    return _pickled(task.products) if part is task.products[0] else pickle.dumps([part])


class Dispatcher:
    """`tick` is called several times a second, may raise to end the run, and returns the cluster's thread count."""

    def __init__(self, client: Client, assignment: Assignment, tick: Callable[[], int]) -> None:
        self._client, self._assignment, self._tick = client, assignment, tick
        self._waves = 0

    def run(self, tasks: Iterable[Task], barred: Callable[[Task], bool]) -> Iterator[Outcome]:
        """Yield each task as it ends. Barred tasks are left out, and so is all that needs them or a failed task."""
        self._flying: dict[str, tuple[Task, Future, set[str]]] = {}
        self._makers: dict[_Place, set[str]] = {}
        self._lost: set[_Place] = set()
        self._ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        waiting, more = iter(tasks), True
        try:
            while more or self._flying:
                window = max(_SMALLEST_WINDOW, _WINDOW_PER_THREAD * self._tick())
                if more and len(self._flying) <= window * 3 // 4:
                    wave = list(islice(waiting, window // 4))
                    more = len(wave) == window // 4
                    self._submit(wave, barred)
                    if more:
                        continue
                yield from self._collect()
        finally:
            for _, future, _ in self._flying.values():
                future.release()

    def _submit(self, wave: list[Task], barred: Callable[[Task], bool]) -> None:
        graph, added, suffix = {}, {}, uuid.uuid4().hex[:16]
        for number, task in enumerate(wave):
            needs = _needs(task)
            if barred(task) or not self._lost.isdisjoint(needs):
                self._lost.update(_outputs(task))
                continue
            key = f"{task.job.stage}-{number:08x}{suffix}"
            after = {maker for place in needs for maker in self._makers.get(place, ())}
            links = [self._flying[maker][1] if maker in self._flying else TaskRef(maker) for maker in after]
            graph[key] = Node(key, execute, DataNode(None, self._assignment), _payload(task), task.unit, *links)
            added[key] = (task, after)
            for place in _outputs(task):
                self._makers.setdefault(place, set()).add(key)
        self._waves += 1
        futures = self._client.get(graph, list(graph), sync=False, priority=-self._waves) if graph else []
        for future in futures:
            task, after = added[future.key]
            self._flying[future.key] = (task, future, after)
            future.add_done_callback(self._ended.put)

    def _collect(self) -> Iterator[Outcome]:
        try:
            ended = [self._ended.get(timeout=_TICK_S if self._flying else 0)]
        except queue.Empty:
            return
        ended += [self._ended.get() for _ in range(self._ended.qsize())]
        for future in ended:
            task, _, after = self._flying.pop(str(future.key))
            for place in _outputs(task):
                self._makers[place].discard(str(future.key))
                if not self._makers[place]:
                    del self._makers[place]
            if future.status in ("finished", "lost"):
                yield Outcome(task, None)
            else:
                inherited = not self._lost.isdisjoint(_needs(task)) or any(
                    self._flying[key][1].status == "error" for key in after if key in self._flying
                )
                self._lost.update(_outputs(task))
                if not inherited:
                    failed = future.status == "error"
                    yield Outcome(task, future.exception() if failed else ConnectionError("Dask dropped the task"))
            future.release()
