"""One case's phantom and projections. The store holds them by source, and the study gives the sources' weights."""

from typing import Any, NamedTuple

import numpy as np

from spectfarm import physics
from spectfarm.dashboard.panel import Empty
from spectfarm.geometry import Array, centres
from spectfarm.phantom import FULL
from spectfarm.results.catalogue import cell_value
from spectfarm.results.results import Results
from spectfarm.study.document import parse, split_image
from spectfarm.study.stages.counts import Cases, Counts
from spectfarm.study.stages.keeping import keep
from spectfarm.study.stages.product import Reader
from spectfarm.study.stages.projections import Exposure
from spectfarm.study.stages.supplied import Supplied
from spectfarm.study.study import Study

# Only what decides the counts is taken from the store. Later stages may name code, which must never be loaded.
_ACQUIRING = (
    *("seed", "isotopes", "inputs", "observer.classes", "observer.images", "display.crop", "slab.pixel"),
    *(
        f"{section}."
        for section in ("population", "phantom", "defects", "uptake", "acquisition", "camera", "transport")
    ),
)
_UNDEMANDING = {"observer.channel_count": 1, "observer.templates": "pooled"}


def energy_windows(results: Results, treatment: int) -> dict[str, Counts]:
    """The acquisition behind each image that a treatment reads."""
    catalogue = results.catalogue
    swept = {split_image(column)[0] for column in catalogue.columns}
    values = {key: value for key, value in results.study.items() if split_image(key)[0] not in swept}
    for column, cell in zip(catalogue.columns, catalogue.manifest["treatments"][treatment]["cells"], strict=True):
        if cell is not None:
            values[column] = cell_value(cell)
    values = {key: value for key, value in values.items() if key.startswith(_ACQUIRING)}
    (made,) = Study(parse(values | _UNDEMANDING, results.store.name, "")).treatments
    windows = {}
    for features, stored in zip(made.features, catalogue.lineage(treatment), strict=True):
        if features.lineage()["projections"] != stored["projections"]:
            raise Empty("These projections were made by another version of spectfarm, or from files that have changed.")
        windows[stored["image"]] = features.images.counts
    return windows


@keep(2)
def _parts(exposure: Exposure, anatomy: int, read: Reader) -> list[Array]:
    return exposure.parts(anatomy, read)


def projections(counts: Counts, case: Cases, read: Reader) -> dict[str, Array]:
    """Counts per bin as `[view, z, u]`: the mean `primary`, any mean `scatter` and `crosstalk`, and the `measured`."""
    scan, (tracer, exposure) = counts.scan, counts.emitters[0]
    decays = (tracer.concentrations(scan, case, read)[0] * counts.time_s / scan.views).astype(np.float32)
    parts = (np.tensordot(decays, part, 1) for part in _parts(exposure, case.anatomy, read))
    names = ["supplied"] if isinstance(exposure.primaries, Supplied) else ["primary", "scatter"]
    found = dict(zip(names, parts, strict=False))
    if len(counts.emitters) > 1:
        found["crosstalk"] = counts.mean(1, case, range(scan.rows), read)[0]
    return found | {"measured": counts.measured(case, range(scan.rows), read)[0]}


class Cut(NamedTuple):
    """A slice as it is shown: anterior or superior up, and the patient's left to the right."""

    kbq_per_cm3: Array
    mu_per_cm: Array


@keep(1)
def _volumes(path: str, anatomy: int, read: Reader) -> list[Array]:
    return [read(path, name, (anatomy,))[0] for name in ("fractions", "densities", "centroids")]


def photopeak_kev(counts: Counts) -> float:
    primaries = counts.emitters[0][1].primaries
    return physics.photopeak_kev(dict(primaries.lines_kev), primaries.window_kev)


def phantom_cuts(counts: Counts, case: Cases, location: int, offset_cm: float, read: Reader) -> dict[str, Cut]:
    """The `transaxial` and `coronal` slices, `offset_cm` superior and posterior of the defect's centre."""
    anatomy = counts.scan.anatomy
    fractions, densities, centroids = _volumes(anatomy.path, case.anatomy, read)
    weights = counts.emitters[0][0].concentrations(counts.scan, case, read)[0] / (1000 * FULL)
    z, y = (
        abs(centres(size, anatomy.voxel_cm) - place - offset_cm).argmin()
        for size, place in zip(fractions.shape[1:3], centroids[location, :0:-1], strict=True)
    )
    planes: dict[str, Any] = {"transaxial": np.s_[:, z], "coronal": np.s_[:, ::-1, y]}
    return {
        name: Cut(np.tensordot(weights, fractions[cut], 1), physics.attenuation(*densities[cut], photopeak_kev(counts)))  # type: ignore[call-arg]
        for name, cut in planes.items()
    }
