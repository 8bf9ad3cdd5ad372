"""Everything that capture needs from the emitter, with all decompositions registered."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls.probing import probed
from pijit.emitter.calls.registry import (
    ATTRIBUTES,
    FUNCTIONS,
    METHODS,
    SUBSCRIPTS,
    UFUNC_METHODS,
    Decomposition,
    invoke,
)

# Importing each of these modules registers its functions.
from pijit.emitter.functions import (  # noqa: F401
    choosing,
    conversion,
    creation,
    descriptions,
    elementwise,
    fourier,
    hosted,
    indexing,
    joining,
    numerics,
    products,
    reductions,
    searching,
    shapes,
    sorting,
    statistics,
    strided,
    subscripts,
)
from pijit.emitter.functions.elementwise import OPERATORS, ufunc_entry
from pijit.ir import ops

__all__ = [
    "ATTRIBUTES",
    "FUNCTIONS",
    "METHODS",
    "OPERATORS",
    "SUBSCRIPTS",
    "UFUNC_METHODS",
    "apply_operator",
    "find",
    "get_item",
    "invoke",
    "set_item",
]

for _name, _decomposition in ATTRIBUTES.items():
    ATTRIBUTES[_name] = partial(probed, operator.attrgetter(_name), _decomposition)

get_item: Callable[[GraphBuilder, Tensor, Any], Tensor] = partial(
    probed, operator.getitem, indexing.get_item
)
set_item = partial(probed, operator.setitem, indexing.set_item)


def apply_operator(
    emitter: GraphBuilder, function: Any, operands: list[Any], in_place: bool = False
) -> Any:
    """Emit a Python operator with at least one array or NumPy scalar among its operands."""

    def decompose(emitter: GraphBuilder, *given: Any) -> Any:
        return elementwise.apply_operator(emitter, function, list(given), in_place)

    real = getattr(operator, f"i{function.__name__.strip('_')}") if in_place else function
    return probed(real, decompose, emitter, *operands)


def find(function: Any, holder: type | None) -> Decomposition | None:
    """Return how to emit a function, or a C method of the class ``holder``. None if unknown."""
    if holder in (np.ndarray, np.generic):
        method = METHODS.get(function.__name__)
        return method and partial(_call_method, method, holder)
    if holder is np.ufunc:
        return UFUNC_METHODS.get(function.__name__)
    if isinstance(function, np.ufunc) and function not in FUNCTIONS:  # Another library's.
        return ufunc_entry(function)
    return FUNCTIONS.get(function)


def _call_method(
    method: Decomposition, holder: type, emitter: GraphBuilder, /, *args: Any, **kwargs: Any
) -> Any:
    receiver = args[0] if args else None
    if isinstance(receiver, np.generic):
        receiver = emitter.emit(ops.COPY, emitter.constant(receiver))
    if not isinstance(receiver, Tensor) or not issubclass(receiver.type.cls, holder):
        raise Unsupported(f"the receiver is not a {holder.__name__}", invalid=True)
    return method(emitter, receiver, *args[1:], **kwargs)
