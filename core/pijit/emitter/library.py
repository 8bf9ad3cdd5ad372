"""Everything that capture needs from the emitter, with all decompositions registered."""

from pijit.emitter import creation, reductions
from pijit.emitter.elementwise import OPERATORS, apply_operator
from pijit.emitter.registry import ATTRIBUTES, FUNCTIONS, METHODS, invoke
from pijit.emitter.shapes import get_item, set_item

__all__ = [
    "ATTRIBUTES",
    "FUNCTIONS",
    "METHODS",
    "OPERATORS",
    "apply_operator",
    "creation",
    "get_item",
    "invoke",
    "reductions",
    "set_item",
]
