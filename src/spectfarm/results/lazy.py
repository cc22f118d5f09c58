"""Stored cases as labelled arrays that are read chunk by chunk, when they are used."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from spectfarm.errors import InputError
from spectfarm.geometry import Array
from spectfarm.results.progress import finished_cases
from spectfarm.study.design import BATCH

if TYPE_CHECKING:
    from spectfarm.results.results import Results


class _Cases(BackendArray):
    """`[treatment, image, case, ...]`, where `paths[treatment][image]` holds case `numbers[i]` of `anatomies[i]`."""

    def __init__(
        self, results: "Results", paths: Array, name: str, anatomies: Array, numbers: Array, tail: tuple
    ) -> None:
        self._read, self._paths, self._name = results.read, paths, name
        self._units, self._rows = np.c_[anatomies, numbers // BATCH], numbers % BATCH
        self.shape, self.dtype = (*paths.shape, len(numbers), *tail), np.dtype(np.float32)

    def __getitem__(self, key: Any) -> Array:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._fetch)

    def _fetch(self, key: tuple) -> Array:
        picks = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        treatments, images, cases, *tail = map(np.atleast_1d, picks)
        paths = self._paths[np.ix_(treatments, images)]
        out = np.empty((*paths.shape, len(cases), *map(len, tail)), self.dtype)
        units, chunk_of_case = np.unique(self._units[cases], axis=0, return_inverse=True)
        for path in np.unique(paths):
            for chunk, unit in enumerate(units.tolist()):
                here = np.flatnonzero(chunk_of_case == chunk)
                values = self._read(path, self._name, tuple(unit))[0][np.ix_(self._rows[cases[here]], *tail)]
                for place in np.argwhere(paths == path):
                    out[(*place, here)] = values
        return out.reshape([len(pick) for pick in picks if pick.ndim])


def lazy_array(results: "Results", chosen: list[int], source: str, name: str) -> xr.DataArray:
    """The array `name` under the path that each treatment's lineage gives as `source`."""
    catalogue = results.catalogue
    lineages = [catalogue.lineage(treatment) for treatment in chosen]
    paths = {image[source] for lineage in lineages for image in lineage}
    if any(name not in results.store.required(path)["arrays"] for path in paths):
        raise InputError("This study keeps no volumes. Run it with reconstruction.keep_volumes = true.")
    layouts = {results.read.layout(path, name) for path in paths}
    kinds = {(catalogue.design(t), *(image["image"] for image in row)) for t, row in zip(chosen, lineages, strict=True)}
    if len(layouts) > 1 or len(kinds) > 1:
        raise InputError(
            f"These treatments differ in their cases or in the shape of their {name}. Pick some with where=."
        )
    (dims, chunk, units), (design, *images) = layouts.pop(), kinds.pop()

    anatomies, numbers = finished_cases(results.store, sorted(paths), design)
    table = np.array([[image[source] for image in lineage] for lineage in lineages])
    data = indexing.LazilyIndexedArray(_Cases(results, table, name, anatomies, numbers, chunk[2:]))
    coords: dict[str, Any] = {
        "treatment": chosen,
        "image": images,
        "case": anatomies * design.cases_per_anatomy + numbers,
    }
    coords |= {key: ("treatment", values.to_numpy()) for key, values in catalogue.treatments.iloc[chosen].items()}
    coords |= {key: ("case", values) for key, values in design.labels(anatomies, numbers).items()}
    return xr.DataArray(
        xr.Variable(("treatment", "image", "case", *dims[2:]), data, {"units": units}), coords, name=name
    )
