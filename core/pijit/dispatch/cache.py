"""The cache of compiled entries: one list for each place at which a code object can be entered."""

import itertools
import types
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct, field

from pijit.backends.protocol import CompiledGraph
from pijit.capture.bytecode.flow import FlowGraph
from pijit.capture.codegen.prelude import MISS
from pijit.capture.frame import ENTRY, Capture, CaptureRequest, FrameCode, capture
from pijit.capture.guards.heap import DynamismProfile, Layout
from pijit.capture.model.breaks import Site
from pijit.capture.model.sources import GuardFailure, failed_guards
from pijit.capture.model.traps import Trap, Traps
from pijit.capture.tracer import StepObserver
from pijit.utils.codes import COLLECTS_ARGUMENTS, parameter_count

_serials = itertools.count()


class CacheEntry(Struct, eq=False, dict=True):
    """One compile: its guards, and the code that runs in the frame's place when they hold."""

    run: Callable[[types.FunctionType, Any], Any]
    """Given the function and the frame's state, returns ``MISS``, the result, or a new state."""
    capture: Capture
    graph: CompiledGraph | None
    failures: list[GuardFailure] | None
    """For a recompile, the guards of the closest earlier entry that failed."""
    dynamism: DynamismProfile
    seconds: float
    """The time that capture took."""
    returns: bool
    """Whether it reaches the frame's return, and not a break."""
    copy: int = 0
    """Which unpickled copy of the function it was compiled for."""
    gain: int = 0
    """The nanoseconds that a run is estimated to save. A loss is negative."""
    is_quick: bool = False
    """Whether it returns and does not lose, so that a call has no more to do."""
    codes: list[types.CodeType] | None = None
    """The code objects that it stands in for. They are found only when a debugger needs them."""
    traps: frozenset[Trap] = frozenset()
    """Those of a live debugger that it tests."""
    hot_shapes: str = ""
    """If it was compiled for shapes that a compile of symbolic sizes ran often, those shapes."""
    serial: int = field(default_factory=_serials.__next__)
    """Unique in the process, so that a table can name the entry without keeping it alive."""

    @cached_property
    def _test_guards(self) -> Callable[[types.FunctionType, Any], Any]:
        make_shortcut = self.graph.make_shortcut if self.graph else None
        test: Callable[..., Any] = self.capture.prelude.link_guards(make_shortcut)
        return test

    def fits(self, function: types.FunctionType, state: Any) -> bool:
        """Return whether the guards hold, without running anything else."""
        return self._test_guards(function, state) is not MISS


class ResumePoint(Struct, eq=False):
    """A place at which compiled code can start: a frame's entry, or just after a graph break."""

    code: FrameCode
    index: int
    """The instruction to go on from, or ``ENTRY``."""
    entries: tuple[CacheEntry, ...] = ()
    """In the order to try them. It is replaced whole, so that threads can read it with no lock."""
    version: int = field(default_factory=_serials.__next__)
    """Unique in the process, and new each time that ``entries`` is replaced."""
    changing: frozenset[str] = frozenset()
    """The labels of the scalars that have been seen to change."""
    layouts: Mapping[str, Layout] = field(default_factory=dict)
    dead_count: int = 0
    """How many entries have been dropped because an object that their guards name has died."""
    is_closed: bool = False
    """Whether it has stopped compiling, after an internal error or too many recompiles."""
    armed: Traps | None = None
    """The traps that ``entries`` suit."""
    set_aside: tuple[CacheEntry, ...] = ()
    """The entries that were compiled for other traps."""

    @property
    def is_loop_head(self) -> bool:
        return self.index in self.code.decoded.analysis(FlowGraph).loops

    @property
    def is_in_loop(self) -> bool:
        return self.code.decoded.analysis(FlowGraph).is_in_loop(self.index)

    @property
    def site(self) -> Site:
        code, instructions = self.code.decoded.code, self.code.decoded.instructions
        return Site(code.co_filename, code.co_qualname, instructions[max(self.index, 0)].position)

    def set_entries(self, entries: Iterable[CacheEntry]) -> None:
        self.entries = tuple(entries)
        self.version = next(_serials)

    def suit(self, armed: Traps) -> None:
        """Keep as entries only those that test just the traps which are now on their lines."""
        if self.armed is not armed:
            every, self.armed = self.entries + self.set_aside, armed
            self.set_aside = tuple(x for x in every if x.traps != armed.on(x.capture.lines))
            self.set_entries(x for x in every if x not in self.set_aside)


class CodeCache:
    """The resume points of one code object, with one dict of globals."""

    def __init__(self, function: types.FunctionType, kept_globals: dict[str, Any] | None) -> None:
        code = function.__code__
        self.code = FrameCode(code)
        self._kept_globals = kept_globals  # Its id is in this cache's key.
        self.entry = ResumePoint(self.code, ENTRY)
        self._points: dict[int, ResumePoint] = {}
        has_more = code.co_kwonlyargcount or code.co_flags & COLLECTS_ARGUMENTS
        self.simple_count = -1 if has_more else code.co_argcount
        """How many positional arguments fill the parameters just as they are."""

    def point(self, index: int) -> ResumePoint:
        found = self._points.get(index)
        return found or self._points.setdefault(index, ResumePoint(self.code, index))

    def points(self) -> list[ResumePoint]:
        return [self.entry, *self._points.values()]

    @cached_property
    def _binder_code(self) -> types.CodeType:
        """Code with the same signature, which returns a list of its parameters."""
        code = self.code.decoded.code
        flags = code.co_flags & COLLECTS_ARGUMENTS
        count = parameter_count(code)
        names = ", ".join(f"p{index}" for index in range(count))
        template: types.CodeType = eval(f"lambda {names}: [{names}]").__code__
        return template.replace(
            co_argcount=code.co_argcount,
            co_posonlyargcount=code.co_posonlyargcount,
            co_kwonlyargcount=code.co_kwonlyargcount,
            co_varnames=code.co_varnames[:count],
            co_flags=template.co_flags | flags,
        )

    def new_binder(self) -> types.FunctionType:
        """Return a function through which ``bind`` has Python match arguments to parameters."""
        return types.FunctionType(self._binder_code, {})


def bind(
    binder: types.FunctionType, function: types.FunctionType, args: Any, kwargs: Any
) -> list[Any] | None:
    """Return the values of a function's parameters, or None if the call does not fit them."""
    if binder.__defaults__ is not function.__defaults__:
        binder.__defaults__ = function.__defaults__
    if binder.__kwdefaults__ is not function.__kwdefaults__:
        binder.__kwdefaults__ = function.__kwdefaults__
    try:
        state: list[Any] = binder(*args, **kwargs)
    except TypeError:
        return None
    return state


class FrameState(NamedTuple):
    """A call at a resume point. ``state`` has its local variables, and then its stack."""

    point: ResumePoint
    function: types.FunctionType
    state: Any

    def failures(self, entry: CacheEntry) -> list[GuardFailure]:
        """Return the guards of an entry that do not hold for this call."""
        guards, constants = entry.capture.guards, entry.capture.prelude.constants()
        return failed_guards(guards, constants, self.function, self.state)

    def capture(
        self, dynamism: DynamismProfile, observe: Callable[[], StepObserver] | None
    ) -> Capture:
        """Capture the frame from here. With an entry's ``dynamism``, it repeats that capture."""
        point, function, state = self
        return capture(CaptureRequest(point.code, point.index, function, state, dynamism, observe))
