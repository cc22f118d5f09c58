"""Cropping, zooming and grey levels."""

from functools import lru_cache

import numpy as np

from spectfarm.geometry import Array, centres

WHITE = 255


def crop_and_zoom(images: Array, crop: int, zoom: int) -> Array:
    """The central `crop` x `crop` pixels of `[..., row, column]`, enlarged bilinearly to `crop * zoom` a side.

    The crop's outer half pixel repeats its edge.
    """
    rows, columns = images.shape[-2:]
    return _enlarger(rows, crop, zoom) @ images @ _enlarger(columns, crop, zoom).T


@lru_cache(16)
def _enlarger(count: int, crop: int, zoom: int) -> Array:
    places = np.clip(centres(crop * zoom, 1 / zoom), -(crop - 1) / 2, (crop - 1) / 2)
    return np.maximum(1 - abs(places[:, None] - centres(count)), 0).astype(np.float32)


def window(images: Array, peak: Array) -> Array:
    """Whole grey levels, as float32: 0 and below are black, and each image's `peak[...]` and above are 255."""
    scale = np.divide(WHITE, peak, out=np.zeros_like(peak, np.float32), where=peak > 0)
    levels = images * scale[..., None, None]
    return np.rint(np.clip(levels, 0, WHITE, out=levels), out=levels)
