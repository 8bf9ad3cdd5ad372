"""Builds graphs, and expresses NumPy's functions and methods with the graph's primitives."""

from pijit.emitter.core import Emitter, Tensor, Unsupported

__all__ = ["Emitter", "Tensor", "Unsupported"]
