"""What a trace holds of its run's values. ``docs/internals/time-travel.md`` describes the rows."""

from typing import Any

from msgspec import Struct

from pijit.trace.events import Count, Int

INDEX, CHECKPOINT, STATE, EVENTS, PIECE = "Run", "Checkpoint", "State", "Events", "Piece"
"""The kinds of rows in the table ``chunks``."""
PIECE_BYTES = 1 << 16
NAN, OVERFLOW, WARNING, EXCEPTION, EXIT, OUTPUT = MARKS = (
    *("nan", "overflow", "warning", "exception", "exit", "output"),
)
NOT_KEPT = "nothing reads it again, so the checkpoint left it out"
"""Why a variable was dropped, if an earlier checkpoint leads to its value."""
NO_ROOM = "the checkpoint had no room for it"
GLOBAL_GENERATORS = ("numpy.random", "random")
"""What an event's changes call the generators behind those modules' functions."""
Key = tuple[Int, Int, Int, Int]
"""Tells an expression from the others in its file. See ``pijit.auto.probing.key_of``."""
Ref = Any
"""A value: itself if JSON can hold it, or else a list of the number of its node in a heap."""
Heap = list[list[Any]]
"""Each node is a kind, and then the fields of that kind."""


class Visit(Struct, frozen=True, array_like=True):
    """One visit of one line."""

    file: Int
    line: Int
    number: Count


class SavedFrame(Struct, frozen=True):
    """A running function or module."""

    file: Int
    scope: tuple[Int, Int]
    """The line and the column of its ``def``, or zeros for a module."""
    statement: tuple[Int, Int]
    """Those of the statement that it is at."""
    phase: str
    """``start`` is before the statement, and ``head`` before a ``for`` takes an item. ``call`` is
    inside the call ``key``, ``callback`` inside a library's that has called back, ``result``
    after the expression ``key``, and ``lost`` inside it where
    no replay can go on. A generator is ``new``, or at a ``yield``."""
    variables: dict[str, Ref]
    blocks: list[Ref]
    """The iterator of each ``for`` around it and the manager of each ``with``, outermost first."""
    key: Key | None = None
    result: Ref = None


class State(Struct, frozen=True):
    """All that the user's code can reach at a checkpoint."""

    frames: list[SavedFrame]
    """Outermost first."""
    modules: list[tuple[Int, dict[str, Ref]]]
    """The file and the globals of each of the user's modules."""
    generators: Ref
    """The states of the global generators of ``numpy.random`` and ``random``, as a pair."""
    raising: list[str]
    """The floating-point errors for which NumPy was set to raise."""
    heap: Heap


class Checkpoint(Struct, frozen=True):
    """Where a state is in the run."""

    id: Count
    visits: list[list[Count]]
    """For each file and line of the index, the visits so far."""
    events: Count
    """The number of the first chunk of events after it."""
    follows_gap: bool = False
    """Whether something came just before it that a replay cannot repeat."""
    is_whole: bool = True
    """Whether a replay from it can finish all its frames."""


class Event(Struct, frozen=True, array_like=True):
    """Something that came into the user's code from outside."""

    kind: str
    """``value`` is the result of an expression, or an item for a loop, and ``end`` is the end of
    those items. ``raise`` is an exception, ``call`` a library's call of the user's code, and
    ``gap`` something that could not be recorded."""
    visit: Visit
    key: Key | None
    value: Ref = None
    changes: list[tuple[str, Ref]] = []
    """The variables and attributes whose arrays or generators a call changed, and their values."""
    heap: Heap = []


class EventChunk(Struct, frozen=True, array_like=True):
    """A row of events. One that is not kept also stands for those after it, up to the next."""

    id: Count
    after: Visit
    """A visit that had begun, as the latest of its line, when its first event came."""
    is_kept: bool


class CountedFile(Struct, frozen=True):
    """One of the user's modules."""

    file: Int
    module: str
    lines: list[Int]
    """Those that start a statement."""
    unknown: list[Int]
    """Those whose visits are not known."""
    has_functions: bool
    """Whether the lines inside its functions were counted."""


class Mark(Struct, frozen=True, array_like=True):
    """A visit during which something happened."""

    kind: str
    visit: Visit
    time: Count
    """About how many visits of any line came before it."""
    text: str


class Command(Struct, frozen=True):
    """How the script was run."""

    script: Int
    """Its file."""
    arguments: list[str]
    functions: list[str] = []
    backend: str | None = None
    auto: bool = False


class Run(Struct, frozen=True):
    """The index of a run's values. It is replaced each time that they are written."""

    files: list[CountedFile]
    visits: list[list[Count]]
    """As in a checkpoint, at the time of writing."""
    checkpoints: list[Count]
    events: list[EventChunk]
    marks: list[Mark]
    command: Command | None = None
    largest_refused: Count = 0
    """The bytes of the largest state or event that did not fit the budget."""
