"""What compiled kernels are written with: the `kernel` decorator and a vector of 16 floats."""

from spectfarm.simd.compiling import inline, kernel
from spectfarm.simd.vector import LANES, above, load, quotient, splat, store, vectors

__all__ = ["LANES", "above", "inline", "kernel", "load", "quotient", "splat", "store", "vectors"]
