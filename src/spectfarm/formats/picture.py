"""A quick look at a volume."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from spectfarm.formats.data import Volume

_SIDE_PIXELS = 384


def write_picture(path: Path, volume: Volume) -> None:
    """A PNG of three slices through the hottest region, each with its sides lettered as radiologists view them."""
    from scipy import ndimage

    values, (z_cm, y_cm, x_cm) = volume.values, volume.voxel_cm
    smooth = ndimage.gaussian_filter(values, 1, mode="constant")
    z, y, x = np.unravel_index(smooth.argmax(), values.shape)
    white = max(float(values[z].max()), 1e-30)
    pixels_per_cm = _SIDE_PIXELS / np.multiply(values.shape, volume.voxel_cm).max()
    panels = [
        ("transaxial", values[z], y_cm, x_cm, "RLAP"),
        ("coronal", values[::-1, y], z_cm, x_cm, "RLSI"),
        ("sagittal", values[::-1, :, x], z_cm, y_cm, "APSI"),
    ]
    page = Image.new("L", (len(panels) * _SIDE_PIXELS, _SIDE_PIXELS))
    pen, middle, far = ImageDraw.Draw(page), _SIDE_PIXELS // 2, _SIDE_PIXELS - 10
    for place, (title, plane, down_cm, across_cm, sides) in enumerate(panels):
        extent_cm = (plane.shape[1] * across_cm, plane.shape[0] * down_cm)
        width, height = (max(round(length * pixels_per_cm), 1) for length in extent_cm)
        grey = Image.fromarray(np.clip(255 * plane / white, 0, 255).astype(np.uint8))
        left = place * _SIDE_PIXELS
        corner = (left + middle - width // 2, middle - height // 2)
        page.paste(grey.resize((width, height), Image.Resampling.BILINEAR), corner)
        pen.text((left + 6, 4), title, 255)
        for letter, (across, down) in zip(
            sides, [(10, middle), (far, middle), (middle, 10), (middle, far)], strict=True
        ):
            pen.text((left + across, down), letter, 255, anchor="mm")
    page.save(path, "PNG")
