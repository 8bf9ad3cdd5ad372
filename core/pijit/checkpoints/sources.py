"""Indexes a module's syntax, and says from where in it a replay can go on."""

import ast
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pijit.auto import probing
from pijit.auto.probing import Key
from pijit.auto.ticking import does_nothing
from pijit.checkpoints.scopes import FUNCTIONS, Scope, ScopeFinder
from pijit.utils.muting import muted

_EVALUATES_ALL_ITS_PARTS = (
    *(ast.Call, ast.keyword, ast.Starred, ast.BinOp, ast.UnaryOp, ast.Tuple, ast.List, ast.Slice),
    *(ast.Subscript, ast.Attribute, ast.FormattedValue, ast.JoinedStr, ast.NamedExpr),
)
_HAS_EFFECTS = (ast.Call, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
Block = ast.For | ast.withitem
"""Something around a statement that keeps an object on Python's stack."""


def place_of(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def first_line_of(node: Any) -> int:
    """Return the line on which a statement starts, with its decorators."""
    return int(min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))))


def first_statement(block: list[ast.stmt]) -> ast.stmt | None:
    """Return the first of a block's statements that is more than a docstring or a declaration."""
    return next((each for each in block if not does_nothing(each)), None)


def dotted_name(node: ast.AST) -> list[str] | None:
    """Return the parts of an expression such as ``a.b.c``, or None if it is another kind."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute) and (owner := dotted_name(node.value)):
        return [*owner, node.attr]
    return None


class Source:
    """One of the user's modules. ``file`` is its id in the trace. It may raise ``SyntaxError``."""

    def __init__(self, file: int, text: str | bytes, has_functions: bool = True) -> None:
        self.has_functions = has_functions
        """Whether the lines inside its functions are counted."""
        self.reads_a_path = b"__file__" in text if isinstance(text, bytes) else "__file__" in text
        with muted():
            self.file, self.tree = file, ast.parse(text)
        found = ScopeFinder(self.tree)
        self.module, self.scopes, self.owners = found.module, found.scopes, found.owners
        self._rebound = found.rebound
        nodes = list(ast.walk(self.tree))
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        statements = (each for each in nodes if isinstance(each, ast.stmt))
        self.statements = {place_of(each): each for each in sorted(statements, key=place_of)}
        self.starts: dict[tuple[int, Scope], ast.stmt] = {}
        """The statement that starts each line in each scope, and so counts its visits."""
        for each in self.statements.values():
            if not does_nothing(each):
                self.starts.setdefault((each.lineno, self.owners[each]), each)
        functions = (x for x in self.scopes.values() if isinstance(x.node, FUNCTIONS))
        self.functions = {each.place: each for each in (self.module, *functions)}

    @cached_property
    def probed(self) -> dict[Key, Any]:
        """The expressions and the loops that may have a probe, by their keys."""
        kinds = (*probing.PROBED, ast.For, ast.comprehension)
        return {probing.key_of(each): each for each in self.owners if isinstance(each, kinds)}

    @cached_property
    def used_by_functions(self) -> set[str]:
        """The globals that something other than the module's own statements may use."""
        inner = (each for each in self.scopes.values() if each is not self.module)
        return {name for each in inner for name in each.used - each.locals.keys() - each.free}

    def starts_line(self, statement: ast.stmt) -> bool:
        return self.starts.get((statement.lineno, self.owners[statement])) is statement

    def statement_of(self, node: ast.AST) -> ast.stmt:
        while not isinstance(node, ast.stmt):
            node = self.parents[node]
        return node

    def statement_at(self, scope: Scope, line: int, column: int) -> ast.stmt | None:
        """Return the innermost statement of a scope that holds a place."""
        found, block = None, scope.node.body
        pending: list[Any] = list(block) if isinstance(block, list) else []
        while pending:
            each = pending.pop()
            if isinstance(each, ast.stmt) and self.owners[each] is scope:
                start = min(map(place_of, [each, *getattr(each, "decorator_list", ())]))
                if start <= (line, column) < (each.end_lineno or 0, each.end_col_offset or 0):
                    found, pending = each, list(ast.iter_child_nodes(each))
            elif isinstance(each, ast.ExceptHandler | ast.match_case):
                pending += each.body
        return found

    def around(self, statement: ast.stmt) -> Iterator[tuple[Any, ast.AST]]:
        """Yield what holds a statement in its scope, innermost first, each with its own child."""
        child, top = statement, self.owners[statement].node
        while (parent := self.parents[child]) is not top:
            yield parent, child
            child = parent  # type: ignore[assignment]

    def loops_around(self, statement: ast.stmt) -> list[ast.For | ast.While]:
        """Return the loops whose bodies hold a statement, outermost first."""
        pairs = self.around(statement)
        return [x for x, part in pairs if isinstance(x, ast.For | ast.While) and part in x.body][
            ::-1
        ]

    def blocks_around(self, statement: ast.stmt) -> list[Block] | None:
        """Return those, outermost first, or None if an exception may be on the stack too."""
        blocks: list[Block] = []
        for parent, child in self.around(statement):
            if isinstance(parent, ast.ExceptHandler) or child in getattr(parent, "finalbody", ()):
                return None
            if isinstance(parent, ast.AsyncFor | ast.AsyncWith):
                return None
            if isinstance(parent, ast.With):
                blocks += reversed(parent.items)
            elif isinstance(parent, ast.For) and child in parent.body:
                blocks.append(parent)
        return blocks[::-1]

    def can_resume(self, node: ast.expr, has_run_code: bool) -> bool:
        """Return whether a statement can start again, with an expression's value already known.

        What it evaluates before that must give the same again. ``has_run_code`` says that the
        expression is a call of the user's, which may have changed any object.
        """
        child: ast.AST = node
        while not isinstance(parent := self.parents[child], ast.stmt):
            parts = [x for x in ast.iter_child_nodes(parent) if hasattr(x, "lineno")]
            if isinstance(parent, ast.IfExp) and child is parent.test:
                parts = [child]
            is_plain = isinstance(parent, _EVALUATES_ALL_ITS_PARTS) or parts[:1] == [child]
            is_plain |= isinstance(parent, ast.Compare) and len(parent.ops) == 1
            earlier = parts[: parts.index(child)] if child in parts else []
            if not is_plain or parent in self.scopes or isinstance(parent, ast.comprehension):
                return False
            if isinstance(parent, ast.IfExp) and child is not parent.test:
                return False
            if not all(self._gives_the_same(x, parent, has_run_code) for x in earlier):
                return False
            child = parent
        if isinstance(parent, ast.AugAssign) and child is parent.value:
            return self._gives_the_same(parent.target, parent, has_run_code)
        return any(child is getattr(parent, field, None) for field in ("value", "test", "iter"))

    def _gives_the_same(self, node: ast.AST, parent: ast.AST, has_run_code: bool) -> bool:
        if not has_run_code:
            return not any(isinstance(each, _HAS_EFFECTS) for each in ast.walk(node))
        if isinstance(node, ast.keyword):
            return self._gives_the_same(node.value, node, has_run_code)
        is_callee = isinstance(parent, ast.Call) and node is parent.func
        if (parts := dotted_name(node)) and (is_callee or len(parts) == 1):
            return parts[0] not in self._rebound
        return isinstance(node, ast.Constant)
