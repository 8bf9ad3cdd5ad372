"""Changes a syntax tree in place, in a way that can be undone."""

import ast
from typing import Any


class TreeEditor:
    """The base of the passes that add code to a module's tree."""

    def __init__(self) -> None:
        self._changes: list[tuple[ast.AST, str, Any]] = []

    def undo(self) -> None:
        for node, field, value in reversed(self._changes):
            setattr(node, field, value)

    def _set(self, node: ast.AST, field: str, value: Any) -> None:
        self._changes.append((node, field, getattr(node, field)))
        setattr(node, field, value)
