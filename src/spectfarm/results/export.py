"""One treatment's data as files for other programs. No plug-in is run."""

import math
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spectfarm import physics
from spectfarm.errors import InputError
from spectfarm.formats import interfile
from spectfarm.formats.data import Projections, Volume
from spectfarm.formats.disk import staged
from spectfarm.formats.files import volume_files, write_volume
from spectfarm.geometry import Array, recentre
from spectfarm.phantom import FULL
from spectfarm.results.catalogue import Where
from spectfarm.results.results import Results
from spectfarm.results.results import open as open_results
from spectfarm.results.text import csv_text
from spectfarm.study.design import BATCH, Design
from spectfarm.study.document import parse
from spectfarm.study.stages.counts import Cases
from spectfarm.study.stages.features import Features, landmarks
from spectfarm.study.stages.filtered import Filtered
from spectfarm.study.study import Study
from spectfarm.study.training import TrainingSet

KINDS = ("phantoms", "projections", "volumes", "slabs", "images", "features", "scores", "training")
_SUFFIXES = (".nii.gz", ".nii", ".hv", ".npy")


def export(
    store: str | Path | Results,
    what: str,
    output: str | Path,
    where: Where = None,
    *,
    cases: int | None = None,
    anatomies: int | None = None,
    suffix: str = ".nii.gz",
    noise_free: bool = False,
    fraction: float = 0.25,
    on: str = "slabs",
) -> None:
    """Write one of `KINDS` into the new or empty folder `output`. `docs/own-data.md` lists the files.

    Args:
        where: picks the treatment, as in `Results`. It may match several if they share what is written.
        cases, anatomies: only the first so many cases of each anatomy, and anatomies.
        suffix: the format of phantoms and volumes.
        noise_free: write the projections' means.
        fraction, on: for `training`, the treatment's share of the full dose, and which arrays to pair.
    """
    folder, suffix = Path(output), "." + suffix.lower().lstrip(".")
    if what not in KINDS:
        raise InputError(f"There is no export of {what}. Use one of {', '.join(KINDS)}.")
    if suffix not in _SUFFIXES:
        raise InputError(f"--suffix {suffix} names no format. Use one of {', '.join(_SUFFIXES)}.")
    if min(1 if cases is None else cases, 1 if anatomies is None else anatomies) < 1:
        raise InputError("--cases and --anatomies count from 1. Give 1 or more, or leave them out.")
    if noise_free and what != "projections":
        raise InputError("--noise-free applies to projections alone. Leave it out.")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Give a new one; nothing was changed.")
    results = store if isinstance(store, Results) else open_results(store)
    results.require_complete()
    study = Study(parse(results.study, results.store.name, ""))
    number, created = _chosen(results, study, what, where), not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}. Choose another --output.") from None
    try:
        with staged(folder) as stage:
            writer = _Writer(results, study, number, stage, cases, anatomies, suffix)
            arguments: dict[str, tuple] = {"projections": (noise_free,), "training": (fraction, on)}
            getattr(writer, what)(*arguments.get(what, ()))
    except BaseException:
        if created:
            with suppress(OSError):
                folder.rmdir()
        raise


def _chosen(results: Results, study: Study, what: str, where: Where) -> int:
    def written(features: Features) -> Any:
        images = features.images
        source = images.source if isinstance(images, Filtered) else images
        shared = {"phantoms": images.anatomy, "projections": images.counts, "images": (images, features.screen)}
        return (shared | {"volumes": images, "slabs": images, "training": source}).get(what, features)

    found = results.catalogue.select(where)
    kinds = {(study.treatments[k].design, *map(written, study.treatments[k].features)) for k in found}
    return found[0] if len(kinds) == 1 and what != "scores" else results.catalogue.one(where)


def _case_table(design: Design, anatomies: int, cases: int) -> pd.DataFrame:
    anatomy, number = np.divmod(np.arange(anatomies * cases), cases)
    return pd.DataFrame(
        design.labels(anatomy, number), pd.Index(anatomy * design.cases_per_anatomy + number, name="case")
    )


class _Writer:
    def __init__(
        self,
        results: Results,
        study: Study,
        number: int,
        folder: Path,
        cases: int | None,
        anatomies: int | None,
        suffix: str,
    ) -> None:
        self._results, self._read, self._study, self._number = results, results.read, study, number
        self._folder, self._suffix, self._asked = folder, suffix, (cases, anatomies)
        treatment = study.treatments[number]
        self._design = design = treatment.design
        self._parts = {part.images.counts.emitters[0][0].image: part for part in treatment.features}
        self._first = treatment.features[0]
        self._cases = min(cases or design.cases_per_anatomy, design.cases_per_anatomy)
        self._anatomies = min(anatomies or design.anatomies, design.anatomies)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self._results.cases(self._number).loc[_case_table(self._design, self._anatomies, self._cases).index]

    def _write_table(self, table: pd.DataFrame, name: str = "cases.csv") -> None:
        (self._folder / name).write_text(csv_text(table.reset_index()), "utf-8")

    def _require_room(self, *shape: int) -> None:
        if (needed := 4 * math.prod(shape)) > (free := shutil.disk_usage(self._folder).free):
            raise InputError(
                f"This export takes {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB is free. "
                "Limit it with --cases or --anatomies."
            )

    def _batches(self) -> Iterator[tuple[tuple[int, int], range]]:
        """Each stored unit, with the numbers within its anatomy of the cases that are wanted of it."""
        for anatomy in range(self._anatomies):
            for first in range(0, self._cases, BATCH):
                yield (anatomy, first // BATCH), range(first, min(first + BATCH, self._cases))

    def _name(self, image: str, anatomy: int, number: int) -> str:
        return f"{image}_{anatomy * self._design.cases_per_anatomy + number:06d}"

    def _write_volume(self, name: str, values: Array, suffix: str) -> None:
        write_volume(self._folder / f"{name}{suffix}", Volume(values, (self._first.images.anatomy.voxel_cm,) * 3))

    def _mu(self, part: Features, anatomy: int) -> Array:
        primaries = part.images.counts.emitters[0][1].primaries
        water, bone = self._read(part.images.anatomy.path, "densities", (anatomy,))[0]
        return physics.attenuation(water, bone, physics.photopeak_kev(dict(primaries.lines_kev), primaries.window_kev))

    def _write_stacks(self, counts: dict[str, int], batches: Iterable[dict[str, Array]]) -> None:
        """Append to each `.npy` file in turn, so that none is held in memory."""
        with ExitStack() as stack:
            files = {name: stack.enter_context((self._folder / f"{name}.npy").open("wb")) for name in counts}
            for batch in batches:
                for name, values in batch.items():
                    if not files[name].tell():
                        header = {"descr": "<f4", "fortran_order": False, "shape": (counts[name], *values.shape[1:])}
                        np.lib.format.write_array_header_1_0(files[name], header)
                    files[name].write(np.asarray(values, "<f4").tobytes())

    def phantoms(self) -> None:
        stored = self._first.images.anatomy
        volume_files(Path(f"phantom{self._suffix}"))
        self._require_room(self._anatomies, len(stored.sources) + 4, *stored.shape)
        for anatomy in range(self._anatomies):
            volumes = dict(zip(stored.sources, self._read(stored.path, "fractions", (anatomy,))[0] / FULL, strict=True))
            volumes |= zip(
                ("density_water", "density_bone"), self._read(stored.path, "densities", (anatomy,))[0], strict=True
            )
            volumes |= {f"mu_{image}": self._mu(part, anatomy) for image, part in self._parts.items()}
            for name, values in volumes.items():
                self._write_volume(f"anatomy{anatomy}_{name}", values, self._suffix)

    def projections(self, noise_free: bool) -> None:
        scan = self._first.images.counts.scan
        bin_cm, bins = scan.anatomy.voxel_cm, scan.anatomy.bins
        self._require_room(len(self._table), len(self._parts), *scan.shape)
        for image, part in self._parts.items():
            counts = part.images.counts
            draw, window = (
                counts.expected if noise_free else counts.measured,
                counts.emitters[0][1].primaries.window_kev,
            )
            for (anatomy, batch), numbers in self._batches():
                if not batch:
                    mu = recentre(self._mu(part, anatomy), (scan.rows, bins, bins))
                    self._write_volume(f"anatomy{anatomy}_mu_{image}", mu, ".hv")
                radii = np.broadcast_to(scan.geometry(anatomy, self._read)["radius_cm"], scan.views)
                stack = draw(Cases(anatomy, numbers, self._design.classes), range(scan.rows), self._read)
                for number, values in zip(numbers, stack, strict=True):
                    projections = Projections(values, bin_cm, bin_cm, scan.angles_deg, radii, window)
                    interfile.write_projections(self._folder / f"{self._name(image, anatomy, number)}.hs", projections)
        self._write_table(self._table)

    def volumes(self) -> None:
        for image, part in self._parts.items():
            images = part.images
            images = images.source if isinstance(images, Filtered) and images.on == "slabs" else images
            if not images.keep_volumes:
                raise InputError("This study keeps no volumes. Run it with reconstruction.keep_volumes = true.")
            self._require_room(len(self._table), *images.layouts()["volumes"].chunk[2:])
            for unit, numbers in self._batches():
                for number, values in zip(numbers, self._read(images.path, "volumes", unit)[0], strict=False):
                    self._write_volume(self._name(image, unit[0], number), values, self._suffix)
        self._write_table(self._table)

    def _stored(self, paths: dict[str, str], array: str) -> None:
        self._require_room(len(paths), len(self._table), *self._read.layout(next(iter(paths.values())), array)[1][2:])
        batches = (
            {image: self._read(path, array, unit)[0, : len(numbers)] for image, path in paths.items()}
            for unit, numbers in self._batches()
        )
        self._write_stacks(dict.fromkeys(paths, len(self._table)), batches)
        self._write_table(self._table)

    def slabs(self) -> None:
        self._stored({image: part.images.path for image, part in self._parts.items()}, "slabs")

    def features(self) -> None:
        self._stored({image: part.path for image, part in self._parts.items()}, "features")

    def scores(self) -> None:
        self._write_table(self._table, "scores.csv")

    def _sites(self, anatomy: int) -> list[tuple[tuple[float, float], float]]:
        return landmarks(self._first.images.anatomy.path, self._first.images.slab.pixel_cm, anatomy, self._read)

    def images(self) -> None:
        """As the observer sees them, a stack for each class, with the locations and groups that `observe` takes."""
        design, table, screen = self._design, self._table, self._first.screen
        if len({part.screen[1:3] for part in self._parts.values()}) > 1:
            raise InputError("The stress and rest images differ in display.crop or zoom, so no one stack holds them.")
        side, classes = screen.crop * screen.zoom, design.classes
        self._require_room(len(table), len(self._parts), side, side)

        def shown(unit: tuple[int, int], numbers: range) -> dict[str, Array]:
            site, truth = np.divmod(numbers, len(classes))
            pictures = np.empty((len(numbers), len(self._parts), side, side), np.float32)
            for place, part in enumerate(self._parts.values()):
                slabs = self._read(part.images.path, "slabs", unit)[0, : len(numbers)]
                for location, (_, radius) in enumerate(self._sites(unit[0])):
                    here = site % design.locations == location
                    pictures[here, place] = part.screen.show(slabs[here], radius)
            pictures = pictures[:, 0] if len(self._parts) == 1 else pictures
            return {name: pictures[truth == k] for k, name in enumerate(classes)}

        counts = {name: int((table["truth"] == name).sum()) for name in classes}
        self._write_stacks(counts, (shown(*batch) for batch in self._batches()))
        centres = np.array([[centre[::-1] for centre, _ in self._sites(k)] for k in range(self._anatomies)])
        first = table[table["truth"] == classes[0]]
        np.save(
            self._folder / "locations.npy", centres[first["anatomy"], first["location"]] * screen.zoom + (side - 1) / 2
        )
        np.save(
            self._folder / "groups.npy", design.groups[first["anatomy"] * design.realizations + first["realization"]]
        )
        self._write_table(table)

    def training(self, fraction: float, on: str) -> None:
        pairs = TrainingSet(self._study, self._number, fraction, on, self._asked[1])
        cases, design = self._asked[0] or BATCH, pairs.design
        self._require_room(design.anatomies, cases, 2 * len(pairs.images), *pairs.shape)
        table = _case_table(design, design.anatomies, cases).reset_index(drop=True).rename_axis("case")
        measures = [pairs.patients.measures(anatomy) for anatomy in range(design.anatomies)]
        sites = pd.DataFrame([measures[a][k] for a, k in zip(table["anatomy"], table["location"], strict=True)])
        names = [f"{image}_{dose}" for image in pairs.images for dose in ("low", "full")]
        self._write_stacks(dict.fromkeys(names, len(table)), pairs.batches(cases))
        self._write_table(table.join(sites))
