"""How dispatch reports what happens. A recording is an ``Observer``, and installs itself here."""

import importlib
import os
import types
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

from pijit.backends.protocol import CompiledGraph
from pijit.capture.frame import Capture
from pijit.capture.model.breaks import Site
from pijit.capture.model.exits import ExitPoint
from pijit.capture.tracer import StepObserver
from pijit.dispatch.cache import CacheEntry, FrameState, ResumePoint
from pijit.dispatch.options import Options
from pijit.emitter.builder import EmitSite
from pijit.errors import CheckFailed
from pijit.ir.graph import Graph
from pijit.ir.types import Array


class FunctionInfo(Protocol):
    """A jitted or hand-built function, as an observer sees it. It takes a weak reference."""

    name: str
    options: Options
    root: types.CodeType
    """The function's own code, as opposed to that of a callee which breaks inside it."""


class FirstError(NamedTuple):
    """Where a NaN was first made, or something first overflowed."""

    error: int
    site: Site
    """In the user's code."""
    visit: int | None
    is_compiled: bool
    operation: str = ""
    """As NumPy's warning names it, if that is known."""
    library: str = ""
    """The package that the line called, if the error was inside that."""


class ObservedCall(Protocol):
    """One call of a jitted function, from ``Observer.begin_call`` until ``end``."""

    def arriving(self, point: ResumePoint, function: types.FunctionType, state: Any) -> None:
        """Note that the call is about to look for an entry of ``point``."""

    def ran(self, entry: CacheEntry | None, /) -> None:
        """Note that an entry ran, or with None that plain Python took over."""

    def end(self, raised: type[BaseException] | None = None) -> None:
        """Note that the call returned, or raised an exception of that class."""


class RunKeeper(Protocol):
    """What looks for the calls of one graph whose inputs are worth keeping."""

    is_wary: bool
    """Whether it wants to be shown the next run, even if that raises no flag."""


class Observer(Protocol):
    """Hears of calls, compiles and fallbacks. It must change nothing that the program sees."""

    wanted_errors: int
    """The floating-point errors whose first it has yet to hear of."""
    keeps_values: bool

    @property
    def keepers(self) -> Mapping[Graph, RunKeeper]:
        """The captured graphs whose runs it still wants to hear of."""

    def begin_call(self, function: FunctionInfo) -> ObservedCall:
        """Note the start of a call."""

    def current_call(self, function: FunctionInfo) -> ObservedCall:
        """Return the innermost call of this thread, for a callee that runs as part of it."""

    def new_step_log(self) -> StepObserver:
        """Return what is to watch one attempt at a capture."""

    def compiled(
        self, function: FunctionInfo, frame: FrameState, entry: CacheEntry, captured: Capture
    ) -> None:
        """Note a new entry, which is about to join the cache and run."""

    def fell_back(self, function: FunctionInfo, reason: str, message: str, site: Site) -> None:
        """Note why a frame runs as plain Python."""

    def suspected(self, function: FunctionInfo, message: str, site: Site) -> None:
        """Note why a graph runs with tests for floating-point errors."""

    def first_error(self, found: FirstError) -> None:
        """Note the first of one of the ``wanted_errors``."""

    def graph_ran(
        self,
        graph: Graph,
        inputs: Sequence[Array],
        errors: int,
        ending: Sequence[Array] | CheckFailed,
        /,
    ) -> None:
        """Note a run's inputs as they were before it, its flags, and its outputs or failure."""

    def errors_missed(self, where: str) -> None:
        """Note where those errors could not be watched for."""

    def check_failed(self, function: FunctionInfo, entry: CacheEntry, failure: CheckFailed) -> None:
        """Note that an entry's graph failed a check, so that Python repeats its work."""

    def exited(self, entry: CacheEntry, point: ExitPoint, reason: str, message: str) -> None:
        """Note that an entry's graph took an exit."""

    def handmade_called(
        self,
        function: FunctionInfo,
        graph: CompiledGraph,
        sites: Sequence[EmitSite],
        inputs: Sequence[Array],
    ) -> None:
        """Note that a graph which was built by hand is about to run."""


current: Observer | None = None
is_wanted = False
"""Whether there is an observer, or one that the next call starts. Each call tests this."""
_start: Callable[[], None] | None = None


def install(observer: Observer | None, start: Callable[[], None] | None = None) -> None:
    """Set the observer. While there is none, a call runs ``start``, which may install one."""
    global current, is_wanted, _start
    current, _start = observer, start
    is_wanted = observer is not None or start is not None


def for_new_call() -> Observer | None:
    """Return the observer of a call that is starting."""
    start = _start
    if current is None and start is not None:
        start()
    return current


@cache
def start_from_environment() -> None:
    """Start the recording that ``PIJIT_TRACE`` asks for. Without one, none of it is imported."""
    if os.environ.get("PIJIT_TRACE"):
        importlib.import_module("pijit.recording.sessions").start_from_environment()
