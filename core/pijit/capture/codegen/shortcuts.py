"""Finds *shortcuts*: groups of guards that one test in native code can answer.

A shortcut only ever says yes. When it does not, the guards themselves decide, so a backend is free
to offer none.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct, field

from pijit.capture.guards.overlaps import may_share_memory, written_are_apart
from pijit.capture.model import sources as s
from pijit.capture.model.sources import GuardSet, Source, SourceGuard
from pijit.emitter.building.sizes import LARGEST_SYMBOL
from pijit.ir.types import DType

_FLAGS = {"{}.flags.c_contiguous": "C_CONTIGUOUS", "{}.flags.writeable": "WRITEABLE"}
_PAIR_CALL = "{}({}, {})"
_SYMBOLIC_SIZE = "(2 <= {} < 2**31)"


class ArrayTest(Struct):
    """Tests for an exact ``ndarray`` with this very dtype object, layout and flags."""

    dtype: DType | None = None
    rank: int | None = None
    sizes: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The least and the most, by axis."""
    strides: dict[int, int] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)

    def _bound(self, axis: int, least: int, most: int) -> None:
        low, high = self.sizes.get(axis, (least, most))
        self.sizes[axis] = max(low, least), min(high, most)

    def absorb(self, path: tuple[str, ...], expected: Any) -> bool:
        """Try to add that ``path``, from the array, gives ``expected``. Return whether it could."""
        axes = range(self.rank or 0)
        sizes: dict[tuple[str, ...], int]
        sizes = {("{}.shape", f"{{}}[{axis}]"): axis for axis in axes}
        strides = {(f"{{}}.strides[{axis}]",): axis for axis in axes if axis not in self.strides}
        if path == ("{}.dtype",) and self.dtype is None:
            self.dtype = expected
        elif path == ("{}.ndim",) and self.rank is None:
            self.rank = expected
        elif path == ("{}.shape",) and self.rank is None:
            self.rank, self.sizes = len(expected), {a: (n, n) for a, n in enumerate(expected)}
        elif path == ("{}.strides",) and self.rank == len(expected) and not self.strides:
            self.strides = dict(enumerate(expected))
        elif path in strides and type(expected) is int:
            self.strides[strides[path]] = expected
        elif path in sizes and type(expected) is int:
            self._bound(sizes[path], expected, expected)
        elif path[:-1] in sizes and path[-1] == _SYMBOLIC_SIZE and expected is True:
            self._bound(sizes[path[:-1]], 2, LARGEST_SYMBOL)
        elif len(path) == 1 and path[0] in _FLAGS and expected is True:
            self.flags.add(_FLAGS[path[0]])
        else:
            return False
        return True


class DisjointTest(Struct):
    """Tests that the first ``written`` arrays share memory with no other."""

    written: int = 1


ShortcutTest: TypeAlias = ArrayTest | DisjointTest
MakeTest: TypeAlias = Callable[[ShortcutTest], Callable[..., bool] | None]


class Shortcut(Struct):
    test: ShortcutTest
    operands: tuple[Source, ...]
    guards: list[SourceGuard]


def _value(guards: GuardSet, source: Source) -> Any:
    is_known = source.is_constant and source.variable != s.OWN_GLOBALS
    return eval(source.variable, guards.namespace) if is_known else s.ABSENT


def _path_from_array(
    source: Source, arrays: dict[Source, Shortcut]
) -> tuple[Shortcut | None, tuple[str, ...]]:
    path: tuple[str, ...] = ()
    while source not in arrays and len(source.parents) == 1:
        path, source = (source.template, *path), source.parents[0]
    return arrays.get(source), path


def with_shortcuts(guards: GuardSet) -> list[SourceGuard | Shortcut]:
    """Return the guards in a safe order, with each array's grouped at the one on its type."""
    arrays: dict[Source, Shortcut] = {}
    items: list[SourceGuard | Shortcut] = []
    for guard in guards.guards:
        source = guard.source
        if guard.check is s.IS_NOT or not guard.expected.is_constant:
            items.append(guard)
            continue
        expected = _value(guards, guard.expected)
        owner, path = _path_from_array(source, arrays)
        is_test = source.parents and type(expected) is bool
        callee = _value(guards, source.parents[0]) if is_test else None
        if source.template == "type({})" and expected is np.ndarray:
            items.append(shortcut := Shortcut(ArrayTest(), source.parents, [guard]))
            arrays[source.parents[0]] = shortcut
        elif owner and isinstance(owner.test, ArrayTest) and owner.test.absorb(path, expected):
            owner.guards.append(guard)
        elif source.template == _PAIR_CALL and callee is may_share_memory and expected is False:
            items.append(Shortcut(DisjointTest(), source.parents[1:], [guard]))
        elif callee is written_are_apart and expected is True:
            test = DisjointTest(_value(guards, source.parents[1]))
            items.append(Shortcut(test, source.parents[2:], [guard]))
        else:
            items.append(guard)
    return [
        item.guards[0] if isinstance(item, Shortcut) and item.test == ArrayTest() else item
        for item in items
    ]
