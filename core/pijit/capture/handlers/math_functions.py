"""Keeps a math function such as ``log`` true to itself within one graph.

A backend's ``log`` may differ from the library's in the last bit. So where the graph applies it to
its own values, it applies it to known numbers too, which would otherwise be folded.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct, field

from pijit.capture.model import values as v
from pijit.capture.model.describe import describe
from pijit.capture.model.plans import Plans, Retrace
from pijit.capture.protocols import arrays
from pijit.capture.registry import NotHandled, builtin
from pijit.capture.tracer import Tracer
from pijit.emitter import library
from pijit.emitter.building import scalars
from pijit.ir import ops

_REALS = (float, int, np.float16, np.float32, np.float64, np.int32, np.int64)


class _MathUses(Struct):
    """The ops that the attempts at one frame have folded, and those that they emitted."""

    folded: set[str] = field(default_factory=set)
    emitted: set[str] = field(default_factory=set)


_USES: WeakKeyDictionary[Plans, _MathUses] = WeakKeyDictionary()


def _call(
    function: Callable[..., Any],
    op: str,
    arity: int,
    t: Tracer,
    /,
    *args: v.Value,
    **kwargs: v.Value,
) -> v.Value:
    """Emit a call on known numbers if it must not be folded. Any other goes the usual way."""
    uses = _USES.setdefault(t.plans, _MathUses())
    operands = [t.read(arg) for arg in args]
    if any(isinstance(operand, v.IN_GRAPH) for operand in operands):
        is_first = op not in uses.emitted
        uses.emitted.add(op)
        if is_first and op in uses.folded:
            raise Retrace
        raise NotHandled
    if kwargs or len(args) != arity or not all(operand.cls in _REALS for operand in operands):
        raise NotHandled
    if op not in uses.emitted:
        uses.folded.add(op)
        raise NotHandled
    name = describe(v.Const(function))
    if function in scalars.FUNCTIONS:
        return arrays.convert(t, name, scalars.FUNCTIONS[function], operands)
    return arrays.call(t, name, library.FUNCTIONS[function], operands, {}, function)


for _name in ops.MATH_FUNCTIONS:
    _ufunc = getattr(np, _name)
    builtin(_ufunc)(partial(_call, _ufunc, _name, _ufunc.nin))
    if (_function := getattr(math, _name.replace("arc", "a"))) in scalars.FUNCTIONS:
        builtin(_function)(partial(_call, _function, _name, _ufunc.nin))
