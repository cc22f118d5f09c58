"""Draw docs/phantom.png and print the default torso's organ volumes: `python benchmarks/phantom_picture.py`."""

from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy import ndimage

from spectfarm.geometry import Array, Point, centres
from spectfarm.phantom import FULL, ORGANS, Defect, Torso, densities, voxelise

VOXEL_CM, SHAPE = 0.2, (240, 170, 190)
WOMAN = Torso(width_cm=34.4, depth_cm=23.5, lv_length_cm=7.4, lv_radius_cm=2.3, breast_cm=4)
DEFECT = Defect(angle_deg=90, extent_deg=60, length_cm=2, position=0.5)
COLOURS = ("#f0442c", "#f7a35c", "#8e1b3a", "#a9742b", "#e6cf3c", "#3f6fb0", "#ffffff", "#6e6e6e", "#35d0c0")
UPTAKE = np.array([37.5, 37.5, 1, 37.5, 37.5, 2, 1, 1], np.float32)


def section(layers: Array, origin: Point, right: Point, up: Point, width_cm: float, height_cm: float) -> Array:
    """A plane through the fractions `[layer, z, y, x]` in colour, `[row, column, 3]`."""
    across, down = (centres(round(size / 0.1), 0.1) for size in (width_cm, height_cm))
    points = origin + across[:, None] * right - down[:, None, None] * up
    indices = np.moveaxis(points[..., ::-1] / VOXEL_CM + (np.array(SHAPE) - 1) / 2, -1, 0)
    planes = np.stack([ndimage.map_coordinates(layer, indices, order=1) for layer in layers], -1)
    return np.clip(planes @ [to_rgb(colour) for colour in COLOURS[: len(layers)]], 0, 1)


def main() -> None:
    torso = Torso()
    phantom = voxelise(torso, [DEFECT], VOXEL_CM, SHAPE)
    layers = np.concatenate([phantom.organs, phantom.defects]) / np.float32(FULL)
    names = (*ORGANS, "defect")
    for name, layer in zip(names, layers, strict=True):
        print(f"{name:16}{layer.sum(dtype=float) * VOXEL_CM**3:9.1f} mL")
    water, bone = densities(layers[:-1])
    activity = np.tensordot(UPTAKE, layers[:-1], 1)
    layers[0] -= layers[-1]
    frame = torso.frame
    panels = {
        "Transaxial": section(layers, (0, 0, 0.5), (1, 0, 0), (0, -1, 0), 39, 39),
        "Short axis": section(layers, frame.origin_cm, frame.lateral, frame.anterior, 18, 18),
        "Horizontal long axis": section(layers, frame.origin_cm, frame.lateral, frame.apex, 18, 18),
        "Anterior view, unattenuated": np.sqrt(activity.sum(1))[215:25:-1],
        "Coronal, through the heart": section(layers, (0, -3, 0), (1, 0, 0), (0, 0, 1), 39, 48),
        "Coronal, through the spine": section(layers, (0, 4.8, 0), (1, 0, 0), (0, 0, 1), 39, 48),
        "Sagittal, through the heart": section(layers, (frame.origin_cm[0], 0, 0), (0, 1, 0), (0, 0, 1), 39, 48),
        "Radiograph": (water + 3 * bone).sum(1)[::-1],
    }
    woman = voxelise(WOMAN, [], VOXEL_CM, SHAPE).organs / np.float32(FULL)
    water, bone = densities(woman)
    panels |= {
        "Woman, transaxial": section(woman, (0, 0, 0.5), (1, 0, 0), (0, -1, 0), 39, 39),
        "Woman, sagittal, 7 cm left": section(woman, (7, 0, 0), (0, 1, 0), (0, 0, 1), 39, 39),
        "Woman, radiograph": (water + 3 * bone).sum(1)[215:25:-1],
        "Woman, lateral radiograph": np.pad((water + 3 * bone).sum(2)[215:25:-1], ((0, 0), (10, 10))),
    }
    figure = Figure(figsize=(10, 8.9), layout="constrained")
    grid = figure.subplots(3, 4, height_ratios=(39, 48, 39))
    for axes, (title, image) in zip(grid.flat, panels.items(), strict=True):
        axes.imshow(image, cmap="gray")
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    keys = [Patch(fc=colour, ec="black", label=name) for name, colour in zip(names, COLOURS, strict=True)]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, columnspacing=1, fontsize=9)
    figure.savefig(Path(__file__).parents[1] / "docs" / "phantom.png", dpi=70, pil_kwargs={"optimize": True})


if __name__ == "__main__":
    main()
