"""What the inspector and the script's process say to each other, as JSON over a socket pair.

A file is its id in the trace. A ``depth`` counts frames from the innermost, which is -1.
"""

from msgspec import Struct

from pijit.trace.checkpoints import Visit
from pijit.trace.events import Argument

STARTED = b"started"
"""The script's first message: its trace now exists."""
Place = tuple[int, int]
"""A file and a line."""


class _Message(Struct, frozen=True, tag=True):
    pass


# From the inspector


class Breakpoint(Struct, frozen=True):
    """The fields of a ``queries.run.stops.Stop``, and its text."""

    kind: str
    file: int = -1
    line: int = 0
    number: int = 0
    expression: str = ""
    text: str = ""


class Goal(Struct, frozen=True):
    """Where a move ends: at any of some lines, in one of the outermost ``frames``."""

    lines: frozenset[Place]
    frames: int
    same: tuple[Place, ...] = ()
    """It also ends where the frames are at just these places, outermost first."""
    onward: Place | None = None
    """The line at which it goes on to the next goal instead."""


class Order(_Message, frozen=True):
    """Says where to pause. ``releases`` lets a paused script go on."""

    breakpoints: tuple[Breakpoint, ...] = ()
    goals: tuple[Goal, ...] = ()
    is_step: bool = False
    """Whether to pause at the next visit of any line."""
    at_modules: bool = False
    """Whether to pause at the first line of the next of the user's modules to be loaded."""
    skipped: frozenset[int] | None = None
    """The compiles that a call may reuse without a pause. With None, no compile makes one."""
    releases: bool = True

    @property
    def at_lines(self) -> tuple[object, ...]:
        """The part of it that is about visits."""
        return self.breakpoints, self.goals, self.is_step


class Interrupt(_Message, frozen=True):
    """Asks a running script to pause at its next line."""


class Evaluate(_Message, frozen=True):
    """Asks a paused script to run an expression or statements in a real frame."""

    text: str
    depth: int = -1


class Recalled(_Message, frozen=True):
    """The answer to ``Wanted``: a pickled dict of those variables that a replay could give."""

    values: bytes


# From the script


class AtCompile(_Message, frozen=True):
    """The script is about to run a compile, and waits."""

    compile: int
    call: int
    is_new: bool
    values: list[Argument]


class AtVisit(_Message, frozen=True):
    """The script waits, and its trace has the run so far."""

    visit: Visit
    """The one that it is about to make, or that raised the exception which ends it."""
    reason: str = ""
    shown: Visit | None = None
    """The earlier visit that it has paused for, such as one that warned."""
    has_frames: bool = True


class Answer(_Message, frozen=True):
    """What came of an ``Evaluate``."""

    lines: list[str]
    is_error: bool = False
    array: bytes = b""
    """The value as a ``.npy`` file, if it is an array of numbers."""


class Wanted(_Message, frozen=True):
    """The script needs variables that compiled code has dropped, and waits for ``Recalled``."""

    visit: Visit
    depth: int
    names: list[str]


class Notice(_Message, frozen=True):
    """Something to tell the user, while the script runs on."""

    text: str


Request = Order | Interrupt | Evaluate | Recalled
Report = AtCompile | AtVisit | Answer | Wanted | Notice
