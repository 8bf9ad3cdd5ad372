"""The rules of operators, ufuncs and ``math``, and of the ops that choose one of their operands."""

import operator
from typing import Any

import numpy as np

from pijit.interpreter.library import power
from pijit.ir.ops import UFUNCS
from pijit_inspector.queries.run.origins import calls
from pijit_inspector.queries.run.origins.memory import coordinates
from pijit_inspector.queries.run.origins.naming import text_of
from pijit_inspector.queries.run.origins.records import NUMBERS, Element, is_same
from pijit_inspector.queries.run.origins.rules import causes
from pijit_inspector.queries.run.origins.rules.ops import MOST_TERMS, Made, Moved, Op, lined_up

_IR_NAMES = {"truediv": "div", "power": "pow", "lshift": "shl", "rshift": "shr", "invert": "not"}
_IR_NAMES |= {"fabs": "abs", "max": "maximum", "min": "minimum", "iadd": "add", "isub": "sub"}
_IR_NAMES |= {f"a{each}": f"arc{each}" for each in ("sin", "cos", "tan", "tan2", "sinh", "cosh")}
_OF_NUMPY = """
    angle around clip conj conjugate fix i0 imag isclose isneginf isposinf nan_to_num real round
    sinc
"""
_CHOOSERS = ("maximum", "minimum", "fmax", "fmin", "clip")


def name_in_ir(function: Any) -> str:
    if isinstance(function, np.ufunc) and function in UFUNCS:
        return UFUNCS[function].name
    name = calls.name_of(function).strip("_")
    return _IR_NAMES.get(name, name)


def _is_elementwise(op: Op) -> bool:
    function = op.function
    if isinstance(function, np.ufunc):
        return function.signature is None
    if op.is_numpys:
        return op.name in _OF_NUMPY.split()
    if isinstance(function, operator.attrgetter):
        return op.seen.node.attr in ("real", "imag")
    if getattr(function, "__module__", "") == "_operator":
        return op.name not in ("matmul", "getitem", "contains")
    if function in (abs, divmod, power):
        return True
    is_math = getattr(function, "__module__", "") in ("math", "cmath")
    is_plain = is_math or function in (round, max, min, complex)
    return is_plain and all(isinstance(each.value, NUMBERS) for each in op.operands)


def _alone(op: Op, element: Element) -> Any:
    """Return an element in the form of its operand, so that NumPy gives it the same type."""
    value = op.notes.value_of(element)
    return np.array([value]) if element.at else value


def _made(op: Op, name: str, terms: list[Element]) -> Made:
    if name in _CHOOSERS:
        chosen = [each for each in terms if is_same(op.notes.value_of(each), op.value)]
        terms = chosen[:1] or terms
    target = op.seen.target
    is_update = target is not None and text_of(target) == text_of(op.operands[0].node)
    return Made(name, causes.ranked(op.notes, name, op.value, terms, is_update))


def elementwise(op: Op) -> Made | Moved | None:
    if not _is_elementwise(op):
        return None
    given, count = op.seen.keywords, getattr(op.function, "nin", len(op.operands))
    if "where" in given and not op.notes.value_of(op.broadcast(given["where"])):
        return Moved(op.broadcast(given.get("out") or op.operands[count]), "")
    positional = list(map(op.broadcast, op.operands[:count]))
    named = {k: op.broadcast(v) for k, v in given.items() if k not in ("out", "where")}
    keywords = {name: _alone(op, each) for name, each in named.items()}
    if not op.agrees(op.again([_alone(op, each) for each in positional], keywords)):
        return None
    terms = [x for x in (*positional, *named.values()) if isinstance(op.notes.value_of(x), NUMBERS)]
    is_attribute = isinstance(op.function, operator.attrgetter)
    return _made(op, op.seen.node.attr if is_attribute else name_in_ir(op.function), terms)


def where(op: Op) -> Made | None:
    if op.function is not np.where or len(op.operands) != 3:
        return None
    condition, then, otherwise = map(op.broadcast, op.operands)
    chosen = then if op.notes.value_of(condition) else otherwise
    return Made("where", [chosen, condition]) if op.agrees(op.notes.value_of(chosen)) else None


def outer(op: Op) -> Made | None:
    """The rule of ``np.add.outer`` and its like."""
    ufunc = calls.owner_of(op.function)
    if not isinstance(ufunc, np.ufunc) or op.name != "outer":
        return None
    split, (left, right) = op.array(0).ndim, op.operands
    terms = [op.element(left, op.index[:split]), op.element(right, op.index[split:])]
    is_right = op.agrees(ufunc(*(_alone(op, each) for each in terms)))
    return _made(op, name_in_ir(ufunc), terms) if is_right else None


def scattered(op: Op) -> Made | Moved | None:
    """The rule of ``np.add.at`` and its like."""
    ufunc = calls.owner_of(op.function)
    if not isinstance(ufunc, np.ufunc) or op.name != "at" or len(op.operands) != 3:
        return None
    along = coordinates(op.array(0).shape, op.args[1])
    is_it = np.all([each == at for each, at in zip(along, op.index, strict=True)], axis=0)
    places = [lined_up(tuple(each), op.array(2).shape) for each in np.argwhere(is_it)]
    terms = [op.element(op.operands[0], op.index), *(op.element(op.operands[2], x) for x in places)]
    if not places:
        return Moved(terms[0], "")
    values = np.array([op.array(0)[op.index], *(op.array(2)[each] for each in places)])
    if not op.agrees(ufunc.reduce(values), np.abs(values).sum()):
        return None
    best = causes.heaviest(values, op.value, MOST_TERMS)
    return Made("scatter", [terms[each] for each in best], len(terms) - len(best))
