"""Builds graphs, and expresses NumPy's functions and methods with the graph's primitives."""

from pijit.emitter.public import Emitter, shape_function
from pijit.emitter.tensor import Tensor, Unsupported

__all__ = ["Emitter", "Tensor", "Unsupported", "shape_function"]


def __dir__() -> list[str]:
    """The submodules are private."""
    return sorted({*(name for name in globals() if name.startswith("__")), *__all__})
