"""A *region* is one function or one loop of the program. This is what its added code calls."""

from __future__ import annotations

import _thread
import ast
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, islice, repeat
from operator import length_hint
from types import CodeType, FrameType, SimpleNamespace, TracebackType
from typing import Any, NamedTuple, Protocol

from pijit.auto.estimates import Estimate
from pijit.auto.peeking import known_length
from pijit.auto.trips import TripGate
from pijit.auto.varying import Variation

Cells = Callable[[], Any] | None
"""A lambda that names the function's cell variables, and so holds their cells."""
RegionNode = ast.FunctionDef | ast.For | ast.While
_ENTRIES_TO_LEARN_FROM = 16


class Checkpoints(Protocol):
    """What a region reports to."""

    thread: int

    def check(self, region: Region, frame: FrameType, cells: Cells, gate: TripGate | None) -> bool:
        """Look at a region that has run its share. Return False to end a loop and hand it over."""


class LoopEnd(NamedTuple):
    """How a loop that was handed over ended, if it did not just run out."""

    returns: bool
    value: Any = None


class _Counter(_thread._local):
    """``tick`` counts, and gives False when a checkpoint is due. Each thread has its own."""

    tick: Callable[[], bool] = bool
    breaks: Sequence[bool] = ()
    """Has an item from when a loop that was handed over breaks, until its ``else`` is skipped."""


def without_own_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Return a traceback from its first frame that is not pijit's."""
    while traceback and str(traceback.tb_frame.f_globals.get("__name__")).startswith("pijit."):
        traceback = traceback.tb_next
    return traceback


class Region:
    """The counts and the state of a function or a loop. It is a constant of the added code.

    It ticks for each call that returns, or each trip that starts, in plain Python.
    """

    __slots__ = (
        "__dict__",
        "counter",
        "enter",
        "entries",
        "handed_over",
        "is_counting",
        "ticks",
    )

    def __init__(
        self,
        monitor: Checkpoints,
        node: RegionNode,
        parent: Region | None,
        scope: ast.FunctionDef | ast.AsyncFunctionDef | None,
        code: CodeType,
        class_name: str | None,
    ) -> None:
        self.monitor, self.node, self.scope, self.class_name = monitor, node, scope, class_name
        self.parent = parent
        """For a loop, the loop or the function around it."""
        self.code = code
        """The code, as Python compiles it, of the function or the module that holds it."""
        self.module: ast.Module
        self.loops: list[Region] = []
        self.is_loop = not isinstance(node, ast.FunctionDef)
        self.ticks = repeat(True, sys.maxsize)
        self.counter, self.is_counting = _Counter(), True
        self.entries = self.due = 0
        self.enter: Callable[[tuple[Any, ...], Cells], bool] | None = None
        """For a function, runs a call and puts its result in ``results``, or gives False."""
        self.handed_over: list[Callable[[], LoopEnd | None]] = []
        """For a loop that has just ended early, what runs the rest of it."""
        self.results: list[Any] = []

        self.estimate: Estimate | None = None
        self.variation = Variation()
        self.checked = self.estimated = self.planned = 0
        """``count`` at the last checkpoint, estimate and plan."""
        self.final_count: int | None = None
        self.last_active = 0.0
        """The whole program's estimated work at its last checkpoint."""
        self.past = 0.0
        """The estimated time of its own statements so far."""
        self.whole = 0.0
        """The estimated time of one call or trip, with all that it calls."""
        self.remaining = 0.0
        """For a running loop, the trips that are expected to follow."""
        self.knows_its_end = False
        """Whether ``remaining`` comes from the loop's length or its test."""
        self.gap: float | None = None
        """For a ``while``, how far apart the two sides of its test were."""
        self.per_parent = 1.0
        """For a loop, its trips in each call or trip of its parent."""
        self.compile_cost: float | None = None
        """What a capture has shown that compiling would take."""
        self.found_break = ""
        """A break that a capture has met in its own statements."""
        self.allowance: float | None = None
        """Once it is chosen to be compiled, what that may cost."""
        self.compiled_runs = 0
        self.refusal = self.hint = ""
        """Why it is never compiled by itself, and what might help."""

    @property
    def ticked(self) -> int:
        return sys.maxsize - length_hint(self.ticks)

    @property
    def count(self) -> int:
        """What choices go by. A recording may have the ticks go on when they no longer matter."""
        return self.ticked if self.final_count is None else self.final_count

    @property
    def is_watched(self) -> bool:
        return self.final_count is None

    def holds(self, file: str, line: int) -> bool:
        first, last = self.node.lineno, self.node.end_lineno or 0
        return file == self.code.co_filename and first <= line <= last

    @property
    def name(self) -> str:
        name = self.code.co_qualname
        return f"{name}, loop at line {self.node.lineno}" if self.is_loop else name

    def check_after(self, more: int) -> None:
        """Set the next checkpoint, for a thread that is the monitor's."""
        self.due = self.count + more
        # The checkpoint of a function or a ``while`` counts the tick that brings it about.
        self.counter.tick = chain(islice(self.ticks, more - 1), repeat(False)).__next__

    def __reduce__(self) -> Any:
        """Pickle as a class that does nothing, so that a copy of the code runs without pijit."""
        idle: dict[str, Any] = {"is_counting": False, "enter": None, "handed_over": ()}
        idle["counter"] = SimpleNamespace(breaks=())
        return type, ("Region", (), idle)

    def __repr__(self) -> str:
        return f"<pijit's counter of {self.name}>"

    # What the added code calls

    def check(self, cells: Cells) -> bool:
        """Hold a checkpoint of a function or a ``while``. Return whether plain Python goes on."""
        if _thread.get_ident() != self.monitor.thread:
            self.counter.tick = repeat(True).__next__
            return True
        next(self.ticks)
        return self.monitor.check(self, sys._getframe(1), cells, None)

    def watch(self, iterable: Any, cells: Cells) -> Iterator[Any]:
        """Return what a ``for`` runs over in place of ``iterable``, so that its trips count."""
        if _thread.get_ident() != self.monitor.thread:
            return iterable  # type: ignore[no-any-return]
        self.entries += 1
        count, length = sys.maxsize - length_hint(self.ticks), known_length(iterable)
        if length is not None and count + length < self.due:
            return compress(iterable, self.ticks)
        is_learnt = length is None and self.entries > _ENTRIES_TO_LEARN_FROM
        if is_learnt and count + 2 * count // self.entries + 1 < self.due:
            return compress(chain(iterable), self.ticks)  # Its own ``__iter__`` runs later.
        return TripGate(self, iterable, cells).items()

    def finish(self) -> bool:
        """Run the rest of a loop that was handed over. Return whether its function returns."""
        if _thread.get_ident() != self.monitor.thread:
            return False
        end = self.handed_over.pop()()
        if end is not None and end.returns:
            self.results.append(end.value)
            return True
        if end is not None and getattr(self.node, "orelse", None):
            self.counter.breaks = [True]
        return False

    def mend(self) -> tuple[()]:
        """Drop the frame that handed over from the traceback, as another stood in for it."""
        if _thread.get_ident() == self.monitor.thread:  # An interrupt may have come in between.
            self.handed_over.clear()
            self.counter.breaks = ()
        error = sys.exception()
        assert error is not None
        own = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
        rest = without_own_frames(own.tb_next)
        if rest is not None and rest.tb_frame.f_code.co_name == self.code.co_name:
            BaseException.with_traceback(error, rest)
        else:
            own.tb_next = rest
        return ()
