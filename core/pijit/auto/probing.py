"""Has a recording see the values that may come from outside the user's code.

Each call, attribute, subscript and operation ``X`` becomes ``PROBE.see(X)``. A call's last operand
passes through ``PROBE.begin``, and what a loop runs over through ``PROBE.over``. Each gives its
argument back, so no frame comes between the program and what it calls.
"""

import ast
import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any, cast

from pijit.auto.edits import TreeEditor

MARK = "\0pijit probe "
"""With a probe's number, it is the constant that stands for the probe while Python compiles."""
Key = tuple[int, int, int, int]
POSTFIX = (ast.Call, ast.Attribute, ast.Subscript)
PROBED = (*POSTFIX, ast.BinOp, ast.UnaryOp, ast.Compare)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_NOT_RUN_IN_PLACE = ("annotation", "returns", "pattern", "type_params")


def postfix_key(end_line: int, end_column: int) -> Key:
    """Return the key of a call, attribute or subscript. CPython may move the start of those."""
    return 0, 0, end_line, end_column


def loop_key(line: int, column: int) -> Key:
    """Return the key of a loop's items, given where its target starts."""
    return line, column, 0, 0


def key_of(node: Any) -> Key:
    """Return what tells an expression, or the items of a loop, from the others in its file."""
    if isinstance(node, ast.For | ast.comprehension):
        return loop_key(node.target.lineno, node.target.col_offset)
    if isinstance(node, POSTFIX):
        return postfix_key(node.end_lineno or 0, node.end_col_offset or 0)
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def unchanged(value: Any) -> Any:
    return value


class Probe:
    """The hooks of one expression. It is a constant of the code, and a recording sets the hooks."""

    __slots__ = ("begin", "key", "listener", "over", "see")

    def __init__(self, key: Key) -> None:
        self.key = key
        self.listener: Any = None
        self.see: Callable[[Any], Any] = unchanged
        self.begin: Callable[[Any], Any] = unchanged
        self.over: Callable[[Any], Any] = unchanged

    def __reduce__(self) -> Any:
        """Pickle as a class that does nothing, so that a copy of the code runs without pijit."""
        return type, ("Probe", (), dict.fromkeys(("see", "begin", "over"), partial(cast, None)))

    def __repr__(self) -> str:
        return "<pijit's probe of an expression>"

    # Assembled code uses operators, whose instructions are the same in every version.

    def __matmul__(self, value: Any) -> Any:
        return self.listener.saw(value, _caller(), is_assembled=True) if self.listener else value

    def __or__(self, iterable: Any) -> Any:
        return self.listener.items_of(iterable, _caller()) if self.listener else iterable

    def __neg__(self) -> None:
        if self.listener and self.begin is not unchanged:
            self.listener.began(_caller())


def _caller() -> FrameType:
    return sys._getframe(2)


class Probes(TreeEditor):
    """Changes a module's tree in place, and can undo that. ``probes`` gets each new one."""

    def __init__(self, tree: ast.Module, probes: dict[Key, Probe], has_functions: bool) -> None:
        self._by_key, self._has_functions, self.made = probes, has_functions, list[Probe]()
        super().__init__()
        self._visit_parts(tree)

    def _hooked(self, owner: ast.AST, hook: str, value: ast.expr) -> ast.expr:
        key = key_of(owner)
        self.made.append(self._by_key.setdefault(key, Probe(key)))
        place: Any = {name: getattr(value, name) for name in ast.expr._attributes}
        probe = ast.Constant(f"{MARK}{len(self.made) - 1}", **place)
        return ast.Call(ast.Attribute(probe, hook, ast.Load(), **place), [value], [], **place)

    def _visit_parts(self, node: ast.AST) -> None:
        for field, value in ast.iter_fields(node):
            is_inner = field == "body" and isinstance(node, _FUNCTIONS)
            if field in _NOT_RUN_IN_PLACE or (is_inner and not self._has_functions):
                continue
            if field == "func" and isinstance(
                value, ast.Attribute
            ):  # A method is part of its call.
                self._visit_parts(value)
            elif isinstance(value, ast.AST):
                self._set(node, field, self._visited(value))
            elif isinstance(value, list) and any(isinstance(each, ast.AST) for each in value):
                self._set(node, field, [each and self._visited(each) for each in value])

    def _visited(self, node: ast.AST) -> ast.AST:
        self._visit_parts(node)
        if isinstance(node, ast.For) or (isinstance(node, ast.comprehension) and not node.is_async):
            self._set(node, "iter", self._hooked(node, "over", node.iter))
        if isinstance(node, ast.Call):
            self._hook_last_operand(node)
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        is_number = isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)
        if isinstance(node, PROBED) and is_read and not is_number:
            return self._hooked(node, "see", node)
        return node

    def _hook_last_operand(self, call: ast.Call) -> None:
        last: Any = (call.keywords or call.args or [call.func])[-1]
        has_inner = isinstance(last, ast.keyword | ast.Starred)
        if has_inner or (last is call.func and isinstance(last, ast.Attribute)):
            self._set(last, "value", self._hooked(call, "begin", last.value))
        elif call.args:
            self._set(call, "args", [*call.args[:-1], self._hooked(call, "begin", last)])
        else:
            self._set(call, "func", self._hooked(call, "begin", last))
