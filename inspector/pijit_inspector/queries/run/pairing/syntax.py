"""Finds the statement and the expression that an instruction was compiled from."""

import ast
from typing import Any, NamedTuple

from pijit.checkpoints.sources import Source
from pijit.trace.events import Code, Instruction, Span

_LOADS = ("FAST", "FAST_CHECK", "FAST_BORROW", "DEREF", "GLOBAL", "NAME")
_GIVES: dict[str, tuple[type, ...]] = {
    **{f"LOAD_{each}": (ast.Name,) for each in _LOADS},
    **dict.fromkeys(("BINARY_SUBSCR", "BINARY_SLICE"), (ast.Subscript,)),
    **dict.fromkeys(("COMPARE_OP", "IS_OP", "CONTAINS_OP"), (ast.Compare,)),
    **dict.fromkeys(("UNARY_NEGATIVE", "UNARY_INVERT", "UNARY_NOT"), (ast.UnaryOp,)),
    **dict.fromkeys(("CALL", "CALL_KW", "CALL_FUNCTION_EX"), (ast.Call,)),
    "BINARY_OP": (ast.BinOp, ast.AugAssign, ast.Subscript),
    "BUILD_TUPLE": (ast.Tuple,),
    "LOAD_ATTR": (ast.Attribute,),
}
"""The kinds of expression whose value an instruction with their span leaves on the stack."""
_PASSED_OVER = ("PRECALL", "KW_NAMES", "EXTENDED_ARG", "NOP", "NOT_TAKEN")
"""Capture may take no step for these."""
Position = tuple[int, int]
"""A line, and a column in bytes as in a syntax tree."""


class Meaning(NamedTuple):
    """What an instruction is a part of."""

    instruction: Instruction
    statement: ast.stmt | None = None
    gives: ast.AST | None = None
    """The expression whose value it pushes, or the ``for`` whose item it does."""
    binds_item: bool = False
    """Whether it stores the item of a ``for``."""
    followers: range = range(0)
    """The offsets at which the next step is the next instruction, and not where a jump leads."""


def _start(node: Any) -> Position:
    return node.lineno, node.col_offset


def _end(node: Any) -> Position:
    return node.end_lineno, node.end_col_offset


class Syntax:
    """One of the user's files."""

    def __init__(self, source: Source, text: str) -> None:
        self.source, self._lines = source, text.split("\n")
        self._on_line: dict[int, list[ast.stmt]] = {}
        for each in source.statements.values():
            for line in range(each.lineno, (each.end_lineno or 0) + 1):
                self._on_line.setdefault(line, []).append(each)
        self._ending: dict[Position, list[ast.AST]] = {}
        for node in source.parents:
            is_chain = isinstance(node, ast.Compare) and len(node.ops) > 1
            if isinstance(node, ast.expr | ast.AugAssign) and not is_chain:
                self._ending.setdefault(_end(node), []).append(node)

    def _position(self, line: int, column: int) -> Position:
        text = self._lines[line - 1] if 0 < line <= len(self._lines) else ""
        return line, len(text[:column].encode(errors="replace"))

    def _extent(self, span: Span | None) -> tuple[Position, Position] | None:
        if span is None or span.column is None or span.end_column is None:
            return None
        start = self._position(span.line, span.column)
        return start, self._position(span.end_line, span.end_column)

    def _meaning(self, instruction: Instruction) -> Meaning:
        if (extent := self._extent(instruction.span)) is None:
            return Meaning(instruction)
        start, end = extent
        around = [x for x in self._on_line.get(start[0], ()) if _start(x) <= start < _end(x)]
        if not around:
            return Meaning(instruction)
        statement = around[-1]
        is_for_call = "NULL" in instruction.argument.replace("|", " ").split()
        kinds = () if is_for_call else _GIVES.get(instruction.name, ())
        fitting = (
            node
            for node in self._ending.get(end, ())
            if isinstance(node, kinds)
            # Python starts the span of a method on a later line at its name.
            and (_start(node) == start or isinstance(node, ast.Call | ast.Attribute))
        )
        binds_item = isinstance(statement, ast.For) and (
            _start(statement.target) <= start and end <= _end(statement.target)
        )
        return Meaning(instruction, statement, next(fitting, None), binds_item)

    def meanings(self, code: Code) -> dict[int, Meaning]:
        """Return the meaning of each of a function's instructions, by its offset."""
        found = {each.offset: self._meaning(each) for each in code.instructions}
        end = 0
        for each in reversed(code.instructions):
            found[each.offset] = found[each.offset]._replace(followers=range(each.offset + 1, end))
            end = end if each.name in _PASSED_OVER else each.offset + 1
        # A comprehension in the head of a loop may have one too, which comes before the loop's.
        heads = {
            each.statement: offset
            for offset, each in found.items()
            if each.instruction.name == "FOR_ITER" and isinstance(each.statement, ast.For)
        }
        return found | {at: found[at]._replace(gives=loop) for loop, at in heads.items()}
