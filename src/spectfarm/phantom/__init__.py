"""A procedural torso with a left ventricle and perfusion defects, voxelised organ by organ with partial volumes."""

from spectfarm.phantom.chest import LENGTH_CM
from spectfarm.phantom.tissues import FULL, ORGANS, densities
from spectfarm.phantom.torso import Torso
from spectfarm.phantom.ventricle import Defect
from spectfarm.phantom.voxels import Phantom, voxelise

__all__ = ["FULL", "LENGTH_CM", "ORGANS", "Defect", "Phantom", "Torso", "densities", "voxelise"]
