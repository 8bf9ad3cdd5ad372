"""Copies a call's arguments with their sharing intact, and finds where two outcomes differ."""

import copy
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from pijit.ir.types import Array
from pijit.replay.comparing import Mismatch, mismatch

_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType)


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple | list):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif isinstance(value, dict):
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif not isinstance(value, _OPAQUE):
        yield from ((f".{name}", item) for name, item in getattr(value, "__dict__", {}).items())


def _reachable(value: Any) -> Iterator[Any]:
    seen, pending = set(), [value]
    while pending:
        if id(item := pending.pop()) not in seen:
            seen.add(id(item))
            yield item
            pending += [part for _, part in _parts(item)]


def arrays_in(value: Any) -> list[Array]:
    return [each for each in _reachable(value) if type(each) is np.ndarray]


def copied(value: Any) -> Any:
    """``deepcopy`` alone would part views from their base, and make them contiguous."""
    memo: dict[int, Any] = {
        id(each): each for each in _reachable(value) if isinstance(each, types.ModuleType)
    }
    for array in arrays_in(value):
        base = array
        while type(base.base) is np.ndarray:
            base = base.base
        if array.dtype.hasobject or not (base.flags.c_contiguous or base.flags.f_contiguous):
            continue
        whole = memo.setdefault(id(base), base.copy("K"))
        if array is not base and array.size:
            offset = array.ctypes.data - base.ctypes.data
            memo[id(array)] = np.ndarray(
                array.shape, array.dtype, whole.ravel("K"), offset, array.strides
            )
    for array in arrays_in(value):
        if id(array) in memo and not array.flags.writeable:
            memo[id(array)].flags.writeable = False
    return copy.deepcopy(value, memo)


def difference(
    expected: Any, actual: Any, path: str, eps: float, floor: float
) -> tuple[str, Any, Mismatch] | None:
    """The path, and the actual value there. ``floor`` is what rounding may leave of a zero."""
    seen, pending = set(), [(path, expected, actual)]
    while pending:
        path, want, got = pending.pop()
        if want is got or (id(want), id(got)) in seen:
            continue
        seen.add((id(want), id(got)))
        found = None
        if type(want).__qualname__ != type(got).__qualname__:
            found = Mismatch(None, *(f"a {type(each).__name__}" for each in (want, got)))
        elif isinstance(want, np.ndarray | np.generic | float | complex):
            found = mismatch(np.asarray(want), np.asarray(got), eps, floor)
        elif isinstance(want, int | str | bytes | BaseException) and str(want) != str(got):
            found = Mismatch(None, repr(want), repr(got))
        elif list(own := dict(_parts(want))) != list(other := dict(_parts(got))):
            found = Mismatch(None, *(f"the parts {', '.join(each)[:200]}" for each in (own, other)))
        else:
            pending += [(path + key, own[key], other[key]) for key in reversed(own)]
        if found:
            return path, got, found
    return None
