"""The tree of values that an editor unfolds: scopes, objects, and arrays page by page."""

import collections
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pijit_inspector.dap import arguments
from pijit_inspector.dap.wire import Json
from pijit_inspector.queries.arrays import text
from pijit_inspector.queries.run import describing, scene
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.store.trace import QueryError

PAGE = 100
"""A client that does not ask for pages gets longer lists as ranges of at most so many."""
MOST_AT_ONCE = 10_000
_COUNTED = (list, tuple, dict, set, frozenset, collections.deque)


class _Scope(NamedTuple):
    depth: int
    is_global: bool


class _Value(NamedTuple):
    depth: int
    value: Any
    path: str
    """Its expression, or "" if it has none. For an array's row, the last bracket is left off."""
    is_row: bool = False
    rows: range | None = None
    """The children that it stands for, if not all."""

    @property
    def expression(self) -> str:
        return self.path and self.path + "]" * self.is_row


def _size(value: Any) -> int | None:
    """Return how many children a value has, if they can be paged."""
    if isinstance(value, np.ndarray):
        return len(value) if value.ndim else None
    return len(value) if type(value) in _COUNTED else None


def _children(parent: _Value, rows: range) -> Iterator[tuple[str, _Value]]:
    depth, value = parent.depth, parent.value
    operand = parent.path and describing.as_operand(parent.expression)
    if isinstance(value, np.ndarray):
        opening = f"{parent.path}, " if parent.is_row else f"{operand}["
        for row in rows:
            path = parent.path and f"{opening}{row}"
            yield f"[{row}]", _Value(depth, np.asarray(value)[row], path, is_row=True)
        return
    has_paths = bool(parent.path) and not isinstance(value, set | frozenset)
    for name, item in islice(describing.parts(value), rows.start, rows.stop):
        yield name.removeprefix("."), _Value(depth, item, f"{operand}{name}" if has_paths else "")


class Variables:
    """References hold until the cursor moves, when a new one of these is made."""

    def __init__(self, cursor: Cursor, pages: bool, first_reference: int = 1) -> None:
        self._cursor, self._pages = cursor, pages
        self._nodes: dict[int, _Scope | _Value] = {}
        self._named: dict[tuple[int, str], _Value] = {}
        self.next_reference = first_reference
        """They are not used again, so that a stale one is refused."""

    def _reference(self, node: _Scope | _Value) -> int:
        self._nodes[self.next_reference] = node
        self.next_reference += 1
        return self.next_reference - 1

    def scopes(self, depth: int) -> list[Json]:
        verdict = self._cursor.verdict()
        note = "" if verdict.is_exact else f" ({verdict.note})"
        names = (
            ["Locals", "Globals"]
            if self._cursor.machine.frames[depth].scope.parent
            else ["Globals"]
        )
        return [
            {
                "name": f"{name}{note}",
                "variablesReference": self._reference(_Scope(depth, is_global=place > 0)),
                "expensive": False,
            }
            for place, name in enumerate(names)
        ]

    def _about(self, node: _Value) -> Json:
        value, size = node.value, _size(node.value)
        is_array = isinstance(value, np.ndarray)
        about: Json = {"type": text.type_text(value) if is_array else type(value).__name__}
        has_children = size or next(describing.parts(value), None)
        about["variablesReference"] = self._reference(node) if has_children else 0
        return about | ({"indexedVariables": size} if size and self._pages else {})

    def result(self, value: Any, expression: str, depth: int) -> Json:
        """Describe the value of an expression that was evaluated."""
        about = self._about(_Value(depth, value, expression))
        return {"result": describing.one_line(value, True), **about}

    def _variable(self, parent: int, name: str, node: _Value) -> Json:
        self._named[parent, name] = node
        path = {"evaluateName": node.expression} if node.path else {}
        value = describing.one_line(node.value, True)
        return {"name": name, "value": value, **self._about(node), **path}

    def _of_scope(self, scope: _Scope) -> Iterator[tuple[str, _Value]]:
        cursor = self._cursor
        for depth in cursor.depths_seen_from(scope.depth) if scope.is_global else [scope.depth]:
            cursor.recall(depth)
        values = scene.named_in(cursor, scope.depth)[scope.is_global]
        return ((name, _Value(scope.depth, value, name)) for name, value in values.items())

    def _ranges(self, node: _Value, rows: range) -> Iterator[Json]:
        step = PAGE
        while step * PAGE < len(rows):
            step *= PAGE
        for start in rows[::step]:
            own = range(start, min(start + step, rows.stop))
            is_array = isinstance(node.value, np.ndarray)
            yield {
                "name": f"[{own.start}:{own.stop}]",
                "value": describing.one_line(node.value[start : own.stop], True)
                if is_array
                else "",
                "variablesReference": self._reference(node._replace(rows=own)),
            }

    def children(self, asked: arguments.Variables) -> list[Json]:
        reference = asked.variables_reference
        if (node := self._nodes.get(reference)) is None:
            raise QueryError("that variable is of an earlier stop")
        size = None if isinstance(node, _Scope) else _size(node.value)
        if asked.filter == ("indexed" if size is None else "named"):
            return []
        part = slice(asked.start, asked.start + asked.count if asked.count else None)
        if isinstance(node, _Scope):
            found = list(self._of_scope(node))[part]
        else:
            rows = (node.rows or range(MOST_AT_ONCE if size is None else size))[part]
            if size and len(rows) > (MOST_AT_ONCE if asked.count else PAGE):
                return list(self._ranges(node, rows))
            found = list(_children(node, rows))
        return [self._variable(reference, name, each) for name, each in found]

    def expression_of(self, reference: int, name: str) -> tuple[str, int]:
        """Return the expression of a child that has been listed, and its frame."""
        node = self._named.get((reference, name))
        if node is None or not node.path:
            raise QueryError(f"{name} has no expression by which it could be watched")
        return node.expression, node.depth
