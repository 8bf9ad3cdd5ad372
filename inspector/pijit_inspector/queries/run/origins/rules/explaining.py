"""Tries each rule on an op, and says what can be said of one that none of them fits."""

import ast
import contextlib
import operator

import numpy as np

from pijit.interpreter.placeholders import Control
from pijit_inspector.queries.run.origins.memory import unravelled
from pijit_inspector.queries.run.origins.records import NUMBERS, Element, Kind, Seen
from pijit_inspector.queries.run.origins.rules import (
    causes,
    elementwise,
    moves,
    products,
    reductions,
)
from pijit_inspector.queries.run.origins.rules.ops import Made, Moved, Op, lined_up

_RULES = (
    *(moves.moved, elementwise.elementwise, elementwise.where, elementwise.outer),
    *(elementwise.scattered, reductions.reduction, reductions.difference),
    *(products.contraction, products.convolution),
)
_FILLERS = ("zeros", "ones", "zeros_like", "ones_like", "eye", "identity", "tri")
_SERIES = ("arange", "linspace", "logspace", "geomspace")
_DOES_NOT_FIT = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, Control)
"""What NumPy raises when a rule tries it on a form of call that the rule was not written for.

``Control`` comes from a value that the replay lacks, or from one of the user's own objects.
"""


def called(seen: Seen) -> str:
    """Return the last name of the function or the attribute that gave a value."""
    node = seen.node.func if isinstance(seen.node, ast.Call) else seen.node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _standing_out(op: Op, operand: Seen) -> Element | None:
    """Return a number, or an array's first NaN, or else its largest element."""
    with contextlib.suppress(*_DOES_NOT_FIT):  # A ragged list is no array.
        value = op.contents(operand)
        if isinstance(value, (*NUMBERS, np.ndarray)) or operand.items:
            array = np.asarray(value)
            if array.size and array.dtype.kind in "biufc":
                place = np.argmax(causes.weights(array, 0))
                return op.element(operand, unravelled(place, array.shape))
    return None


def _operands(op: Op) -> list[Element]:
    every = (_standing_out(op, each) for each in (*op.operands, *op.seen.keywords.values()))
    return causes.ranked(op.notes, "", op.value, [each for each in every if each])


def _stored(op: Op) -> Moved | Made | None:
    value = op.operands[1]
    element = op.element(value, lined_up(op.index, np.shape(op.contents(value))))
    return moves.checked(op, Moved(element, ""))


def _by_rule(op: Op) -> Moved | Made | None:
    for rule in [_stored] if op.function is operator.setitem else _RULES:
        with contextlib.suppress(*_DOES_NOT_FIT):
            if found := rule(op):
                return found
    return None


def explained(op: Op) -> Moved | Made:
    """Say how an op came by one element of its result."""
    seen, kind = op.seen, op.seen.kind
    name = called(seen) or op.name
    if kind is Kind.CONSTANT:
        return Made("const", [], kind=kind)
    if kind is Kind.DRAW:
        return Made("draw", [], kind=kind, note="a random draw")
    if kind is Kind.LOOP:
        return Made("for", [], kind=kind, note="the loop's count")
    if kind is Kind.OUTSIDE:
        return Made("input", _operands(op), kind=kind, note=f"from outside: {seen.note}")
    if kind is not Kind.OP:
        return Made("unknown", [], kind=Kind.UNKNOWN, note="not known: this is not followed")
    if op.is_numpys and op.name in _FILLERS:
        return Made("zeros" if op.name.startswith("zeros") else "const", [], kind=Kind.CONSTANT)
    if name in ("empty", "empty_like") and op.name == "<lambda>":
        return Made("empty", [], kind=Kind.CONSTANT, note="never set: a replay has 0 for it")
    if op.is_numpys and op.name in _SERIES:
        return Made("iota" if op.name == "arange" else op.name, _operands(op))
    if op.function is len or name in ("shape", "size", "ndim"):
        return Made(name, [], kind=Kind.CONSTANT, note="a size")
    note = f"cannot see into {name}: of each operand, this is the first NaN or the largest"
    return _by_rule(op) or Made(name, _operands(op), kind=Kind.OPAQUE, note=note)
