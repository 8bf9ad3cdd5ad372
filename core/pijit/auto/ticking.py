"""Puts ``LINE.visits += 1`` before each statement that starts a line.

``LINE`` is a constant, so the program's namespaces gain no name, and the statement makes no call.
A loop's head also ticks at the end of its body and before each ``continue``.
"""

import ast
import gc
from types import FunctionType
from typing import Any

from pijit.auto import visits
from pijit.auto.originals import original_of, without_regions
from pijit.auto.visits import CountedFile, Line, Point, Statement

MARK = "\0pijit line "
"""With a line's number, it is the constant that stands for the ``Line`` while Python compiles."""
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_NOWHERE = (-1, -1)
"""The compiler then gives the code no line of its own, so a debugger does not stop there."""
_Loop = ast.For | ast.AsyncFor | ast.While
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def does_nothing(node: ast.stmt) -> bool:
    """Return whether a statement is only a declaration. Some must come first in their block."""
    match node:
        case ast.Expr(ast.Constant()) | ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
            return True
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"


def _extent(node: Any) -> tuple[Point, Point]:
    parts = [node, *getattr(node, "decorator_list", ())]
    return min((x.lineno, x.col_offset) for x in parts), (node.end_lineno, node.end_col_offset)


def _tick(number: int, at: Point) -> ast.stmt:
    place: Any = dict(zip(ast.stmt._attributes, at + at, strict=True))
    target = ast.Attribute(ast.Constant(f"{MARK}{number}", **place), "visits", ast.Store(), **place)
    return ast.AugAssign(target, ast.Add(), ast.Constant(1, **place), **place)


def _is_endless(node: ast.stmt) -> bool:
    """Return whether it is a ``while True``, whose first statement begins at each of its visits."""
    if not (
        isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and node.test.value
    ):
        return False
    return not (isinstance(node.body[0], _Loop) or does_nothing(node.body[0]))


class Ticks:
    """Changes a module's tree in place, and can undo that."""

    def __init__(self, tree: ast.Module, file: CountedFile) -> None:
        self.lines, self._calls, self._has_functions = file.lines, file.calls, file.has_functions
        self._statements: list[Statement] = []
        self._started: set[tuple[int, str]] = set()
        self._changes: list[tuple[ast.AST, str, Any]] = []
        self._visit_blocks(tree, None, "<module>", None)
        file.statements = self._statements

    def undo(self) -> None:
        for node, field, value in reversed(self._changes):
            setattr(node, field, value)

    def _visit_blocks(
        self, node: Any, parent: Statement | None, scope: str, loop: int | None
    ) -> None:
        """``loop`` is the line of the innermost loop around the node."""
        for field in (name for name in _BLOCKS if name in node._fields):
            block, is_trip = getattr(node, field), field == "body" and isinstance(node, _Loop)
            if field in ("handlers", "cases"):
                for clause in block:
                    self._visit_blocks(clause, parent, scope, loop)
                continue
            ticked: list[ast.stmt] = []
            first: Any = next((each for each in block if not does_nothing(each)), None)
            for each in block:
                above: tuple[Line, ...] = ()
                if each is first and is_trip and _is_endless(node):
                    above = (self.lines[node.lineno],)
                elif each is first and isinstance(node, _Function):
                    above = self._count_calls(node, each)
                    ticked += [_tick(-node.lineno, _extent(each)[0])] if above else []
                ticked += self._ticked(each, parent, scope, node.lineno if is_trip else loop, above)
            if is_trip:
                ticked.append(_tick(node.lineno, _NOWHERE))
            self._changes.append((node, field, block))
            setattr(node, field, ticked)

    def _count_calls(self, function: _Function, first: ast.stmt) -> tuple[Line, ...]:
        """Note what counts a function's calls. Return that if it is not a line's own count."""
        if isinstance(
            first, ast.While
        ):  # In bytecode its start cannot be told from a later trip's.
            return ()
        is_own = isinstance(first, _Loop) or first.lineno == function.lineno
        line = self.lines.setdefault(-function.lineno if is_own else first.lineno, Line())
        self._calls[_extent(function)[0][0]] = line
        return (line,) if is_own else ()

    def _ticked(
        self,
        node: ast.stmt,
        parent: Statement | None,
        scope: str,
        loop: int | None,
        above: tuple[Line, ...],
    ) -> list[ast.stmt]:
        """Return a statement with its ticks, after giving those inside it theirs."""
        if does_nothing(node):
            return [node]
        (start, end), ticks = _extent(node), []
        line = self.lines.setdefault(node.lineno, Line())
        if (node.lineno, scope) not in self._started:
            self._started.add((node.lineno, scope))
            ticks.append(_tick(node.lineno, start))
            above += () if _is_endless(node) else (line,)
        if isinstance(node, ast.Continue) and loop is not None:
            ticks.append(_tick(loop, start))
        target = _extent(node.target) if isinstance(node, ast.For) else None
        own = Statement(start, end, type(node).__name__, scope, parent, line, above, target)
        if isinstance(node, _Function) and not self._has_functions:
            line.is_exact = False  # Or the lines inside it would be taken to continue this one.
        self._statements.append(own)
        if not isinstance(node, _Function | ast.ClassDef):
            self._visit_blocks(node, own, scope, loop)
        elif self._has_functions or isinstance(node, ast.ClassDef):
            self._visit_blocks(node, own, node.name, None)
        return [*ticks, node]


def withdraw_from_functions() -> None:
    """Give each function its own code back, for a compiler that reads bytecode."""
    for file in visits.files.values():
        file.has_functions = False
        for each in file.statements:
            each.line.is_exact &= each.scope == "<module>"
        file.calls.clear()
    for function in gc.get_objects() if visits.files else ():
        code = function.__code__ if type(function) is FunctionType else None
        if code and code.co_filename in visits.files and without_regions(code) is code:
            function.__code__ = original_of(code)
