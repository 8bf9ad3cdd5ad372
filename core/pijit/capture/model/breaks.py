"""Graph breaks: why capture stops and lets Python run an instruction, and how that is raised."""

from enum import Enum
from typing import NamedTuple

from msgspec import Struct

from pijit.capture.bytecode.instructions import Position
from pijit.trace.hints import for_break


class Reason(Enum):
    """Why a graph ends. The values are stable codes, which the manual explains."""

    OPAQUE_CALL = "opaque-call"
    DATA_DEPENDENT_BRANCH = "data-dependent-branch"
    DATA_DEPENDENT_VALUE = "data-dependent-value"
    UNSUPPORTED_NUMPY = "unsupported-numpy"
    UNSUPPORTED_OBJECT = "unsupported-object"
    UNSUPPORTED_INSTRUCTION = "unsupported-instruction"
    OUTSIDE_ITERATOR = "outside-iterator"
    ESCAPING_OBJECT = "escaping-object"
    OVERLAPPING_ARRAYS = "overlapping-arrays"
    FRAME_INSPECTION = "frame-inspection"
    GENERATOR_FUNCTION = "generator-function"
    LIMIT = "limit"
    REQUESTED = "requested"
    # Python must run these too, but they are no fault of the program and are not counted.
    RAISES = "raises"
    FOLLOWS = "follows"

    @property
    def is_counted(self) -> bool:
        return self not in (Reason.RAISES, Reason.FOLLOWS)


class Site(NamedTuple):
    """A place in the program's source."""

    file: str
    function: str
    position: Position


class GraphBreak(Struct, frozen=True):
    """A place where a graph ends and Python takes over."""

    reason: str
    message: str
    hints: tuple[str, ...]
    stack: tuple[Site, ...]
    """The inlined calls, outermost first. The last is the break itself."""
    callee: str | None = None

    @property
    def file(self) -> str:
        return self.stack[-1].file

    @property
    def line(self) -> int:
        return self.stack[-1].position.line

    @property
    def columns(self) -> tuple[int | None, int | None]:
        return self.stack[-1].position[2:]

    @property
    def key(self) -> tuple[str, Position]:
        return self.file, self.stack[-1].position

    @property
    def is_counted(self) -> bool:
        return Reason(self.reason).is_counted


class BreakRequest(Exception):
    """Raised while tracing: the current instruction of the outermost frame must run in Python.

    ``move_to`` names an earlier step of that frame instead, the one that made something which
    generated code cannot rebuild.
    """

    def __init__(
        self, reason: Reason, message: str, callee: str | None = None, move_to: int | None = None
    ) -> None:
        self.reason, self.message, self.callee, self.move_to = reason, message, callee, move_to
        self.stack: tuple[Site, ...] = ()
        self.in_user_callee = False
        self.why = message
        """The reason to give if this keeps a branch or a loop around it out of the graph."""

    def report(self) -> GraphBreak:
        hints = tuple(for_break(self.reason.value, self.message))
        return GraphBreak(self.reason.value, self.message, hints, self.stack, self.callee)


class BudgetExceeded(BreakRequest):
    """Gives up on the frame: the rest of it is better off as plain Python."""


class FinalizerBreak(BreakRequest):
    """A stop between two instructions, so that Python can finalize a dropped object."""


def raises(message: str) -> BreakRequest:
    """Return the break for an instruction that will raise, so that Python raises the real error."""
    return BreakRequest(Reason.RAISES, message)


def opaque(name: str) -> BreakRequest:
    """Return the break for a call that cannot be traced."""
    return BreakRequest(Reason.OPAQUE_CALL, f"{name} has to run in Python", name)


def graph_break() -> None:
    """End the graph here and start another. Outside a capture, it does nothing."""
