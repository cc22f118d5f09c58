"""The projector and the reconstructions that use it."""

from spectfarm.recon.fbp import fbp
from spectfarm.recon.osem import ScatterModel, osem
from spectfarm.recon.projector import Projector

__all__ = ["Projector", "ScatterModel", "fbp", "osem"]
