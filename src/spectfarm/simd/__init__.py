"""What compiled kernels are written with: the `kernel` decorator and a vector of 16 floats."""

from spectfarm.simd.compiling import inline, kernel
from spectfarm.simd.vector import LANES, above, decay, load, lookup, prefetch, quotient, root, splat, store, vectors

__all__ = [
    "LANES",
    "above",
    "decay",
    "inline",
    "kernel",
    "load",
    "lookup",
    "prefetch",
    "quotient",
    "root",
    "splat",
    "store",
    "vectors",
]
