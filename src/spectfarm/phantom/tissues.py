"""The organs and what they are made of."""

import numpy as np

from spectfarm.geometry import Array

# Partial densities of water and cortical bone, g/cm3. The skeleton is a third cortical bone (1.85) by volume and the
# rest marrow; the remaining body is a mix of fat and muscle.
_DENSITIES = {
    "myocardium": (1.05, 0.0),
    "right_ventricle": (1.05, 0.0),
    "blood": (1.06, 0.0),
    "liver": (1.06, 0.0),
    "kidneys": (1.05, 0.0),
    "lungs": (0.26, 0.0),
    "bone": (2 / 3, 1.85 / 3),
    "body": (1.0, 0.0),
}

ORGANS = tuple(_DENSITIES)


def densities(organs: Array) -> tuple[Array, Array]:
    """Partial densities of water and cortical bone from volume fractions `[organ, z, y, x]` in 0..1.

    Each is float32 `[z, y, x]` in g/cm3.
    """
    water, bone = np.zeros((2, *organs.shape[1:]), np.float32)
    for fraction, (water_density, bone_density) in zip(organs, _DENSITIES.values(), strict=True):
        water += water_density * fraction
        bone += bone_density * fraction
    return water, bone
