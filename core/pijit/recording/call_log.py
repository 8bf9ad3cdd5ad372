"""Collects a recording's calls. A cached call runs only this part of it, so each line counts."""

import itertools
import threading
import types
from builtins import len, tuple  # The program may rebind them.
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING, Any

from pijit.capture.frame import ENTRY
from pijit.capture.model.breaks import Site
from pijit.capture.model.describe import class_name
from pijit.dispatch.cache import CacheEntry, FrameState, ResumePoint
from pijit.dispatch.observer import FunctionInfo
from pijit.trace import events
from pijit.trace.format import CHUNK_SIZE

if TYPE_CHECKING:
    from pijit.recording.values.keeper import Keeper

_BURST_SECONDS = 10


@dataclass(eq=False, slots=True)
class FunctionLog:
    """What a recording knows of one jitted function. It does not keep the function alive."""

    id: int
    numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))
    latest: int = 0
    """The number of its latest call."""
    fallbacks: set[Site] = field(default_factory=set)
    suspicions: set[tuple[str, Site]] = field(default_factory=set)
    check_sites: dict[int, dict[int, Site | None]] = field(default_factory=dict)
    """By an entry's serial and a node, the source of each op that can fail."""
    only_compile: int | None = None
    """The id of the compile, for a graph that was built by hand."""


class _ActiveCalls(threading.local):
    def __init__(self) -> None:
        self.calls: list[ActiveCall] = []


class CallLog:
    """Holds finished calls until a chunk is full, or until it is time to show them to a reader.

    That is every ``interval`` seconds, and a lull earns the right to as many more commits.
    """

    def __init__(
        self,
        interval: float,
        flush: Callable[[], None],
        arrive: Callable[[FunctionInfo, FrameState], None],
    ) -> None:
        self._interval, self.flush, self.arrive = interval, flush, arrive
        self.held: list[events.Call] = []
        self.active = _ActiveCalls()
        self.due = float("-inf")
        self.keeper: Keeper | None = None
        self.compile_ids: dict[int, int] = {}
        """By its serial, the id of each entry that is in the trace."""
        self.settled: set[int] = set()
        """The versions of the resume points at which ``arrive`` has nothing left to do."""

    def take(self) -> list[events.Call]:
        """Remove and return the calls that are held. Other threads may be adding more."""
        taken, now = self.held[:], monotonic()
        del self.held[: len(taken)]
        self.due = min(max(self.due, now - _BURST_SECONDS), now) + self._interval
        return taken

    def is_due(self) -> bool:
        return len(self.held) >= CHUNK_SIZE or monotonic() > self.due

    def call_number(self, function: FunctionLog) -> int:
        """Return the number of this thread's innermost call of a function, or else its latest."""
        for call in reversed(self.active.calls):
            if call.function_log is function:
                return call.number
        return function.latest


class ActiveCall(dict[CacheEntry | None, None]):
    """An ``ObservedCall``. Its keys are the entries that ran, and None if plain Python did.

    Each is there once, since a loop around a break may run them for ever.
    """

    __slots__ = ("function", "function_log", "log", "number", "outcome")
    function: FunctionInfo
    function_log: FunctionLog
    log: CallLog
    number: int
    outcome: str
    ran: Callable[[CacheEntry | None], None] = dict.setdefault  # type: ignore[assignment]

    def arriving(self, point: ResumePoint, function: types.FunctionType, state: Any) -> None:
        if (keeper := self.log.keeper) and keeper.open_call and point.index == ENTRY:
            keeper.at_compiled_entry(function, state)
        if point.version not in self.log.settled:
            self.log.arrive(self.function, FrameState(point, function, state))

    def end(self, raised: type[BaseException] | None = None) -> None:
        log, outcome, compiles = self.log, self.outcome, []
        log.active.calls.pop()
        for entry in self:
            if entry is None:
                outcome = "plain"
            elif entry.serial in log.compile_ids:
                compiles.append(log.compile_ids[entry.serial])
        name = "" if raised is None else class_name(raised)
        log.held.append(
            events.Call(self.function_log.id, self.number, outcome, tuple(compiles), name)
        )
        if len(log.held) >= CHUNK_SIZE or monotonic() > log.due or self.outcome != "hit":
            log.flush()
