"""Everything that capture needs from the emitter, with all decompositions registered."""

from typing import Any

import numpy as np

from pijit.emitter import creation, reductions
from pijit.emitter.elementwise import OPERATORS, apply_operator
from pijit.emitter.registry import ATTRIBUTES, FUNCTIONS, METHODS, Lowering, invoke
from pijit.emitter.shapes import get_item, set_item

__all__ = [
    "ATTRIBUTES",
    "FUNCTIONS",
    "METHODS",
    "OPERATORS",
    "apply_operator",
    "creation",
    "find",
    "get_item",
    "invoke",
    "reductions",
    "set_item",
]


def find(function: Any, holder: type | None) -> Lowering | None:
    """The decomposition of a function, or of a method that is written in C for ``holder``."""
    if holder in (np.ndarray, np.generic):
        return METHODS.get(function.__name__)
    return FUNCTIONS.get(function)
