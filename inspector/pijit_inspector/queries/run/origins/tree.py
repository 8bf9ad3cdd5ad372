"""The origin of one number, as a tree of statements that opens a branch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pijit.trace.checkpoints import NAN
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.origins.lines import Line, line_of
from pijit_inspector.queries.run.origins.steps import Operand, Origins


@dataclass(eq=False)
class Branch:
    """One number. It has a ``line`` once it has been looked into."""

    operand: Operand
    parent: "Branch | None" = None
    line: Line | None = None
    children: "list[Branch]" = field(default_factory=list)
    is_open: bool = False
    is_brief: bool = False
    """Whether it hides the inputs other than its likely cause."""

    def look_into(self, origins: Origins) -> None:
        if self.line is None:
            line = line_of(origins, self.operand)
            self.line, self.children = line, [Branch(each, self) for each in line.inputs]

    @property
    def cause(self) -> "Branch | None":
        return self.children[0] if self.line and self.line.has_cause else None

    @property
    def is_cause(self) -> bool:
        return self.parent is not None and self.parent.cause is self

    def shown(self) -> Iterator[tuple["Branch", int]]:
        """Yield what is on show from here, each with its indent.

        A likely cause comes after the other inputs, and is not indented. So the way back along it
        reads straight down, however long it is.
        """
        waiting = [(self, 0)]
        while waiting:
            branch, indent = waiting.pop()
            yield branch, indent
            if branch.is_open:
                others = [] if branch.is_brief else branch.children[bool(branch.cause) :]
                waiting += [(branch.cause, indent)] if branch.cause else []
                waiting += [(each, indent + 1) for each in reversed(others)]


def is_at_first_nan(cursor: Cursor) -> bool:
    return any(each.kind == NAN and each.visit == cursor.visit for each in cursor.timeline.marks)
