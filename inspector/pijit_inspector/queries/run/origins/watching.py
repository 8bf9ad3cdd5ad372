"""Watches a replay for the stores that could put one number in one place. It is cheap to run."""

import ast
from typing import Any, NamedTuple

import numpy as np

from pijit.interpreter.frames import Frame
from pijit_inspector.queries.run.origins.records import NUMBERS, Index, is_same


class Point(NamedTuple):
    """A time, and the visits of each line before it."""

    time: int
    counts: list[int]


class StoreWatcher:
    """An ``Observer``. It does not know which object holds the number, so it errs towards a hit.

    The number is at an ``index`` of an array of some ``shape``, or else at a list's ``key``.
    """

    def __init__(self, value: Any, key: Any, index: Index | None, shape: Index) -> None:
        self._value, self._key, self._index, self._shape = value, key, index, shape
        self.latest: Point | None = None
        """Just after the last such store."""

    def _is_elsewhere(self, owner: Any, key: Any) -> bool:
        if self._index is None:
            is_place = isinstance(owner, list) and isinstance(key, int | np.integer)
            is_other = is_place and len(owner) > 0 and key % len(owner) != self._key
            return isinstance(owner, np.ndarray) or bool(is_other)
        if not isinstance(owner, np.ndarray):
            return not isinstance(owner, np.flatiter)
        parts = key if type(key) is tuple else (key,)
        is_alike = owner.shape == self._shape and owner.flags.c_contiguous and owner.size > 0
        if not is_alike or not all(type(x) is int or isinstance(x, np.integer) for x in parts):
            return False
        places = zip(parts, self._shape, self._index, strict=False)
        return any(part % size != at for part, size, at in places)

    def _has_it(self, owner: Any, value: Any) -> bool:
        if not isinstance(owner, np.ndarray):
            return not isinstance(value, NUMBERS) or is_same(value, self._value)
        if not isinstance(value, (*NUMBERS, np.ndarray)) or self._value != self._value:
            return True
        if isinstance(value, float) and owner.dtype == float:
            return bool(value == self._value)
        is_cast = np.asarray(value).dtype != owner.dtype
        return is_cast or bool(np.any(value == self._value))

    def storing(self, frame: Frame, target: ast.expr, owner: Any, key: Any, value: Any) -> None:
        if not isinstance(target, ast.Subscript) or self._is_elsewhere(owner, key):
            return
        if self._has_it(owner, value):
            self.latest = Point(frame.machine.time, frame.machine.counts[:])

    def evaluated(self, frame: Frame, node: ast.AST, value: Any) -> None:
        pass

    def _ignore(self, *seen: Any, **named: Any) -> None:
        pass

    calling = iterated = receiving = overwriting = _ignore
