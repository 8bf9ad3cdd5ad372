"""Writes a replay's values as text and as JSON. It runs no ``__repr__`` of the program's."""

import collections
import enum
import math
import re
import types
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from pijit.checkpoints import pure
from pijit.checkpoints.heap import attributes_of
from pijit.interpreter import objects
from pijit.interpreter.frames import Function, Generator
from pijit.interpreter.placeholders import Placeholder
from pijit_inspector.queries.arrays import summary, text
from pijit_inspector.queries.store.wording import clipped, counted, printable

MOST_IN_JSON = 1_000_000
"""The elements of an array that JSON lists. A larger one has only its summary."""
_FEW_ITEMS, _DEEPEST = 6, 8
_PATH = re.compile(r"[^\W\d]\w*(\[[^][]*\]|\([^()]*\)|\.\w+)*")
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
_BRACKETS: dict[Any, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    set: ("{", "}"),
    dict: ("{", "}"),
}
_PRINTING: dict[str, Any] = {
    "threshold": 200,
    "edgeitems": 3,
    "max_line_width": 100,
    "precision": 8,
    "formatter": {"object": lambda x: brief(x)},
}


def is_data(value: Any) -> bool:
    """Tell whether a variable is worth listing: it is no module, function or class."""
    if type(value) is Placeholder:
        return not (
            value.is_object
            and value.why.startswith(("module ", "function ", "class ", "the decorated "))
        )
    is_code = issubclass(
        type(value), type | objects.Module | Function | types.FunctionType | np.ufunc
    )
    return not is_code and not (callable(value) and not objects.is_made(type(value)))


def _base(value: Any) -> Any:
    return next((each for each in (*_SEQUENCES, dict) if issubclass(type(value), each)), None)


def parts(value: Any, items: bool = True) -> Iterator[tuple[str, Any]]:
    """Yield a value's items and attributes, each with what follows a name to reach it."""
    kind, base = type(value), _base(value)
    if base is dict and items:
        yield from ((f"[{brief(key)}]", item) for key, item in dict.items(value))
    elif base is tuple and hasattr(kind, "_fields"):
        yield from zip((f".{name}" for name in kind._fields), tuple.__iter__(value), strict=False)
    elif base is not None and items:
        yield from ((f"[{place}]", item) for place, item in enumerate(base.__iter__(value)))
    if objects.is_made(kind) and not issubclass(kind, enum.Enum):
        own = attributes_of(value).items()
        yield from ((f".{name}", item) for name, item in own if not objects.is_special(name))


def _other(value: Any) -> str:
    kind = type(value)
    if kind is Placeholder:
        return f"<{value.why}>" if value.is_object else f"<not known: {value.why}>"
    if kind in (Function, objects.Module, range, slice) or issubclass(kind, np.dtype):
        return (
            str(value)
            if kind is not slice
            else f"slice({', '.join(map(brief, (value.start, value.stop, value.step)))})"
        )
    if issubclass(kind, objects.Module):
        return f"<module {value.name!r}>"
    if kind is Generator:
        return f"<generator {value.frame.scope.name}>" if value.frame else "<finished generator>"
    if issubclass(kind, enum.Enum):
        return f"{kind.__name__}.{value._name_}"
    if issubclass(kind, type):
        return f"<class {value.__name__}>"
    if issubclass(kind, BaseException):
        return f"{kind.__name__}({', '.join(map(brief, value.args[:2]))})"
    return f"<{pure.name_of(value) or kind.__name__}>"


def brief(value: Any, depth: int = 2) -> str:
    """Write a value in a few words. A number has all its digits, and an array only its type."""
    kind, base = type(value), _base(value)
    if isinstance(value, np.ndarray):
        return text.type_text(value) if value.ndim else brief(value[()], 0)
    if issubclass(kind, np.generic) or kind in (bool, int, float, complex, str, bytes, type(None)):
        return printable(text.exact_text(value))
    if base is None and (not objects.is_made(kind) or issubclass(kind, enum.Enum | BaseException)):
        return printable(_other(value))
    first = list(islice(parts(value), _FEW_ITEMS + 1))
    labels = [
        f"{x[1:]}=" if x[0] == "." else f"{x[1:-1]}: " if base is dict else "" for x, _ in first
    ]
    items = [
        label + brief(item, depth - 1)
        for label, (_, item) in zip(labels, first[: _FEW_ITEMS * bool(depth)], strict=False)
    ]
    inside = ", ".join(items + ["…"] * (len(first) > len(items)))
    opening, closing = _BRACKETS.get(kind) or (f"{kind.__name__}(", ")")
    return clipped(
        printable(f"{opening}{inside}{',' * (kind is tuple and len(first) == 1)}{closing}"),
        text.LONGEST,
    )


def as_array(value: Any) -> np.ndarray[Any, Any] | None:
    """Return a value as an array if it is one, a number, or a list of numbers."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    is_list = type(value) in (list, tuple, collections.deque) and len(value) > 0
    kinds = set(map(type, value)) if is_list else {type(value)}
    if all(
        issubclass(each, np.number | np.bool_) or each in (int, float, complex, bool)
        for each in kinds
    ):
        found = np.array(value)
        return None if found.dtype.hasobject else found
    return None


def one_line(value: Any, is_exact: bool = False) -> str:
    """Write a value for a list of variables. Unless ``is_exact``, a large array is only sampled."""
    summarise = summary.exact_summary if is_exact else summary.quick_summary
    if isinstance(value, np.ndarray):
        return summarise(np.asarray(value)).text
    if (base := _base(value)) and (count := base.__len__(value)) > _FEW_ITEMS:
        numbers = as_array(value)
        about = brief(value) if numbers is None else summarise(numbers).text.partition("  ")[2]
        return f"{type(value).__name__} of {counted(count, 'item')}  {about}"
    return brief(value)


def as_operand(expression: str) -> str:
    """Put an expression in brackets, unless an index or an attribute can follow it as it is."""
    return expression if _PATH.fullmatch(expression) else f"({expression})"


def in_full(value: Any) -> list[str]:
    """Write a value as the answer to an expression."""
    if isinstance(value, np.ndarray) and value.ndim:
        with np.errstate(all="ignore"):
            return [
                one_line(value, True),
                *np.array2string(np.asarray(value), **_PRINTING).split("\n"),
            ]
    inner = list(islice(parts(value), 41))
    if len(inner) <= _FEW_ITEMS and not any(isinstance(x, np.ndarray) for _, x in inner):
        return [brief(value)]
    lines = [f"  {name} {one_line(item, True)}" for name, item in inner[:40]]
    return [one_line(value, True), *lines, *["  …"] * (len(inner) > 40)]


def number_for_json(value: Any) -> Any:
    """Return a number as strict JSON can hold it: ``"nan"``, ``"inf"`` and ``"-inf"`` are text."""
    number = (
        value.item() if isinstance(value, np.generic) and value.dtype.kind in "biufc" else value
    )
    if type(number) is complex:
        return [number_for_json(number.real), number_for_json(number.imag)]
    if type(number) is float:
        return number if math.isfinite(number) else str(number)
    return number if type(number) in (bool, int, str, type(None)) else brief(number)


def for_json(value: Any, depth: int = _DEEPEST) -> Any:
    """Return a value's contents as JSON can hold them: numbers, nested lists and objects."""
    if isinstance(value, np.ndarray):
        if value.size > MOST_IN_JSON:
            return None
        is_plain = value.dtype.kind in "biu" or (
            value.dtype in (np.float64, np.float32) and np.isfinite(value).all()
        )
        return value.tolist() if is_plain else for_json(value.tolist(), value.ndim + 1)
    inner = list(parts(value)) if depth else []
    if _base(value) in _SEQUENCES and depth:
        return [for_json(item, depth - 1) for _, item in inner]
    if _base(value) is dict and depth:
        return {
            key if type(key) is str else brief(key): for_json(x, depth - 1)
            for key, x in dict.items(value)
        }
    if inner:
        return {name[1:]: for_json(item, depth - 1) for name, item in inner}
    return None if type(value) is Placeholder else number_for_json(value)


def as_json(value: Any) -> dict[str, Any]:
    """Describe a value: its type, its text, an array's summary, and its contents."""
    if isinstance(value, np.ndarray):
        about = summary.exact_summary(np.asarray(value))
        return about.data() | {"text": about.text, "value": for_json(value)}
    kind = "unknown" if type(value) is Placeholder else type(value).__name__
    return {"type": kind, "text": one_line(value, True), "value": for_json(value)}
