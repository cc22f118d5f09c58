"""A store's arrays: created by the coordinator, written and read one whole chunk at a time."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from spectfarm.errors import StoreError
from spectfarm.geometry import Array
from spectfarm.store.store import LEDGER, Attributes, Store, Unit

if TYPE_CHECKING:
    from spectfarm.study.stages.product import Product

# Zarr leaves out a chunk that is all fill values, which could not be told from a lost one.
_WRITING: Any = {"write_empty_chunks": True}
_COMPRESSED_FROM_BYTES = 4096


@lru_cache(64)
def _metadata(dims: tuple[str, ...], shape: tuple[int, ...], chunk: tuple[int, ...], dtype: str, units: str) -> bytes:
    """An array's `zarr.json`. Replacing that one file creates, grows or repairs the array in a single step."""
    files: dict[str, Any] = {}
    large = np.prod(chunk) * np.dtype(dtype).itemsize >= _COMPRESSED_FROM_BYTES
    zarr.create_array(
        files,
        shape=shape,
        chunks=chunk,
        dtype=dtype,
        fill_value=np.nan if dtype.startswith("float") else 0,
        compressors=[BloscCodec(cname="lz4", clevel=1, shuffle="shuffle")] * bool(large) + [Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=dims,
        attributes={"units": units},
    )
    return files["zarr.json"].to_bytes()


class Arrays:
    """Calling this reads a chunk. Keep one only while the arrays do not grow."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._zarr = store.folder.zarr_store()
        self._open = lru_cache(4096)(self._open_array)

    def prepare(self, wanted: Iterable[tuple["Product", Unit]]) -> None:
        """Give each product arrays of at least this grid of chunks. Only the lease's holder may call this."""
        stages = set()
        self._ensure(LEDGER, _metadata(("nothing",), (0,), (1,), "int8", "1"))
        for product, grid in wanted:
            stages.add(product.stage)
            stored = self.store.attributes(product.path)
            if stored is None:
                units = self.store.done(product.path)
                stored = {"grid": (np.max([*units], 0) + 1).tolist() if units else grid}
            grid = tuple(map(max, grid, stored["grid"]))
            for name, layout in product.layouts().items():
                shape = tuple(size * count for size, count in zip(layout.chunk, grid, strict=False))
                shape += layout.chunk[len(grid) :]
                self._ensure(
                    f"{product.path}/{name}", _metadata(layout.dims, shape, layout.chunk, layout.dtype, layout.units)
                )
            if stored != (attributes := stored | {"grid": list(grid), "arrays": list(product.layouts())}):
                self.store.set_attributes(product.path, attributes | product.attributes)
        for stage in stages:
            if self.store.attributes(stage) is None:
                self.store.set_attributes(stage, {})

    def _ensure(self, path: str, metadata: bytes) -> None:
        if self.store.folder.read(f"{path}/zarr.json") != metadata:
            self.store.folder.write(f"{path}/zarr.json", metadata)

    def _open_array(self, path: str) -> zarr.Array:
        return zarr.open_array(self._zarr, path=path, mode="r+", zarr_format=3).with_config(_WRITING)

    def _locate(self, path: str, name: str, unit: Unit) -> tuple[zarr.Array, tuple[slice, ...], str]:
        array = self._open(f"{path}/{name}")
        index = (*unit, *[0] * (array.ndim - len(unit)))
        region = tuple(slice(i * size, (i + 1) * size) for i, size in zip(index, array.chunks, strict=True))
        if any(part.stop > size for part, size in zip(region, array.shape, strict=True)):
            raise ValueError("the array is too small for it")
        return array, region, f"{path}/{name}/{array.metadata.encode_chunk_key(index)}"

    def layout(self, path: str, name: str) -> tuple[tuple[str, ...], tuple[int, ...], str]:
        """An array's dimension names, chunk shape and units."""
        array: Any = self._open(f"{path}/{name}")
        return array.metadata.dimension_names, array.chunks, array.attrs["units"]

    def __call__(self, path: str, name: str, unit: Unit) -> Array:
        """A finished chunk, or `StoreError`: never fill values in place of data."""
        try:
            array, region, file = self._locate(path, name, unit)
            if not self.store.folder.exists(file):
                raise FileNotFoundError("its file is missing")
            return np.asarray(array[region])
        except (FileNotFoundError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise StoreError(
                f"{self.store.name}: chunk {'.'.join(map(str, unit))} of {path}/{name} is damaged ({error}). "
                f"Run `spectfarm verify {self.store.name} --repair`."
            ) from None

    def write(self, unit: Unit, results: Sequence[tuple[str, Mapping[str, Array]]], note: Attributes) -> None:
        """Store one unit of several products, make it durable, and only then record it."""
        files = []
        for path, arrays in results:
            for name, values in arrays.items():
                array, region, file = self._locate(path, name, unit)
                array[region] = np.reshape(values, array.chunks)
                files.append(file)
        self.store.folder.sync(files)
        for path, _ in results:
            self.store.record(path, unit, note)
