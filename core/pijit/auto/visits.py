"""Counts the *visits* of the user's lines, for a recording.

A line is visited each time that the statement which starts it begins. The head of a loop is visited
again after each trip that goes on. Plain code adds to its ``Line`` as it runs (``ticking``), and
compiled code keeps totals that are added when someone asks (``dispatch.visit_counts``).

``count`` and ``totals`` are the interface. Neither gives a number that may be wrong.
"""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from pijit.auto.probing import Key, Probe

Point = tuple[int, int]
"""A line and a column."""


Hook = Callable[["Line", FrameType], None]
"""Hears that plain Python has counted a visit, and is about to run it in that frame."""


class Line:
    """The count of one line. It is a constant of the code that counts."""

    __slots__ = ("hooks", "is_exact", "visits")

    def __init__(self) -> None:
        self.visits, self.is_exact = 0, True
        self.hooks: tuple[Hook, ...] = ()

    def add(self, visits: int) -> None:
        """Count visits that the hooks are not to hear of."""
        object.__setattr__(self, "visits", self.visits + visits)

    def watch(self, hook: Hook) -> None:
        if hook not in self.hooks:
            self.hooks, self.__class__ = (*self.hooks, hook), _WatchedLine

    def unwatch(self, hook: Hook) -> None:
        if hook in self.hooks:
            self.hooks = tuple(each for each in self.hooks if each != hook)
            self.__class__ = _WatchedLine if self.hooks else Line

    def __reduce__(self) -> Any:
        """Pickle as a class that takes the count, so that a copy of the code runs without pijit."""
        return type, ("Line", (), {"visits": 0})

    def __repr__(self) -> str:
        return "<pijit's count of a line>"


class _WatchedLine(Line):
    """A line that has hooks. It is a class of its own so that the others pay nothing for them."""

    __slots__ = ()

    def __setattr__(self, name: str, value: Any) -> None:
        is_visit = name == "visits" and value > self.visits
        object.__setattr__(self, name, value)
        if is_visit:
            for hook in self.hooks:
                hook(self, sys._getframe(1))


class Statement(NamedTuple):
    """Where a statement is, so that its instructions can be told from those of the others."""

    start: Point
    end: Point
    kind: str
    """The name of its class in ``ast``."""
    scope: str
    """The name of the code object that runs it."""
    parent: Statement | None
    line: Line
    begins: tuple[Line, ...]
    """The lines that are visited as it begins: its own, and that of a ``while True`` just above.

    For the first statement of a function, one of them may count the calls.
    """
    target: tuple[Point, Point] | None = None
    """The start and the end of the target of a ``for``."""


class CountedFile:
    """The lines and the statements of one source file."""

    def __init__(self, has_functions: bool) -> None:
        self.has_functions = has_functions
        """Whether the lines inside its functions are counted too."""
        self.lines: dict[int, Line] = {}
        """By number. One that counts only a function's calls has minus that of the ``def``."""
        self.calls: dict[int, Line] = {}
        """By the first line of each function, what counts its calls."""
        self.statements: list[Statement] = []
        """In the order of their starts."""
        self.stale: dict[tuple[str, str], int] = {}
        """By scope and name, the id of each old value that a compiled loop left in a variable."""
        self.probes: dict[Key, Probe] = {}

    def statement_around(self, start: Point, end: Point) -> Statement | None:
        """Return the innermost statement that holds a stretch of the source."""
        before = bisect_right(self.statements, start, key=lambda each: each.start)
        found = self.statements[before - 1] if before else None
        while found is not None and found.end < end:
            found = found.parent
        return found


class Totals(NamedTuple):
    """The counts of one file. None stands for one that is not known."""

    lines: dict[int, int | None]
    """By each line that starts a statement, its visits."""
    calls: dict[int, int | None]
    """By the first line of each function, with its decorators, its calls."""


is_on = False
"""Whether the modules that get counters from now on also count their lines."""
files: dict[str, CountedFile] = {}
on_probed: Callable[[str, bytes], None] | None = None
"""While this is set, modules also get probes. It hears of each one's file and source."""
settlers: list[Callable[[], None]] = []
"""Each adds to the lines what some compiled code has run since it was last called."""


def start() -> None:
    """Count the lines of each module that is loaded from now on."""
    global is_on
    is_on = True


def line_at(file: str, number: int) -> Line | None:
    """Return the count of the statement that a line starts or continues, if that is counted."""
    if (counted := files.get(file)) is None:
        return None
    found = counted.statement_around((number, sys.maxsize), (number, 0))
    return found.line if found else None


def settle_all() -> None:
    """Bring each line's count up to date with what compiled code has run."""
    for settle in tuple(settlers):
        settle()


def count(file: str, number: int) -> int | None:
    """Return a line's visits so far, with any that is under way, or None if that is not known."""
    settle_all()
    line = line_at(file, number)
    return line.visits if line and line.is_exact else None


def _counts(lines: dict[int, Line]) -> dict[int, int | None]:
    return {n: x.visits if x.is_exact else None for n, x in sorted(lines.items()) if n > 0}


def totals() -> dict[str, Totals]:
    """Return each file's counts so far."""
    settle_all()
    return {file: Totals(_counts(x.lines), _counts(x.calls)) for file, x in tuple(files.items())}
