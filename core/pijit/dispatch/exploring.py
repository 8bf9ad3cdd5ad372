"""Captures the array functions of a run in which nothing pays, so that its trace has graphs.

They are never run. Whether anything pays is known only at the end, so stand-ins for the first
call's arguments are kept until then. The program's own objects must not live longer.
A recording with values keeps true copies instead, or captures at once if it cannot make those.
"""

import _thread
import atexit
import sys
import types
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pijit.auto import visits
from pijit.auto.estimates import variables_of
from pijit.auto.monitor import Monitor
from pijit.auto.outlining import CannotOutline
from pijit.auto.regions import Cells, Region
from pijit.auto.trips import TripGate
from pijit.capture.frame import ENTRY
from pijit.capture.model import data
from pijit.capture.model.exits import ResumedIterator
from pijit.dispatch import observer, stack
from pijit.dispatch.cache import FrameState
from pijit.dispatch.dispatcher import Dispatcher
from pijit.dispatch.floats.spoiling import keeps_values
from pijit.dispatch.regions.promoting import chosen_options, outline_of, positional, state_at_head
from pijit.dispatch.true_copies import NoTrueCopy, TrueCopies

REASON = "not-run"
MAX_REGIONS = 12
MAX_BYTES = 32 << 20
"""Of the arrays that are copied. Later arguments get zeros, which take no memory."""
_NOT_RUN = "it was captured to be explored, but compiling would not pay, so it ran as plain Python"
_DEEPEST, _LONGEST = 3, 256
_HOOKS = {"__del__", "__slots__", "__getattribute__"}


def _uses_numpy(code: types.CodeType, globals: dict[str, Any], args: tuple[Any, ...]) -> bool:
    fields = (x for each in args if _is_plain_instance(each) for x in vars(each).values())
    values = [*args, *fields, *(globals.get(name) for name in code.co_names)]
    return any(type(each) in (np.ndarray, np.ufunc) or each is np for each in values)


def _is_plain_instance(value: Any) -> bool:
    """Return whether all of an object's state is in its ``__dict__``, and it has no finalizer."""
    classes = data.mro(type(value))[:-1]
    if not classes or any(map(data.is_immutable_class, classes)):
        return False
    return all(_HOOKS.isdisjoint(data.namespace(each)) for each in classes)


class Explorer:
    """Watches each region's first run. While ``is_live()``, it captures at once, on real values."""

    def __init__(self, monitor: Monitor, is_live: Callable[[], bool]) -> None:
        self._monitor, self._is_live = monitor, is_live
        self._waiting: list[tuple[Region, types.FunctionType, int, list[Any]]] = []
        self._taken = self._bytes = 0
        self._whole: set[int] = set()
        """The ids of the code objects that have been captured up to their return."""

    def _wants_more(self) -> bool:
        monitor = self._monitor
        is_own = _thread.get_ident() == monitor.thread
        return is_own and monitor.compiles and not monitor.promoter and self._taken < MAX_REGIONS

    def _needs_values(self) -> bool:
        return self._is_live() or keeps_values()

    def _stand_in(self, value: Any, depth: int = _DEEPEST) -> Any:
        """Return something that capture takes as it would the value, or None."""
        kind = type(value)
        if self._needs_values() or data.is_data(value) or issubclass(kind, data.KNOWN_BY_IDENTITY):
            return value
        if kind is np.ndarray and value.dtype.kind in "biufc":
            self._bytes += value.nbytes
            return (
                value.copy("K") if self._bytes < MAX_BYTES else np.zeros(value.shape, value.dtype)
            )
        if kind is types.FunctionType:
            return None if value.__closure__ else value
        if issubclass(kind, np.random.Generator | np.random.RandomState):
            return value
        inner = partial(self._stand_in, depth=depth - 1)
        if depth and (kind is list or kind is tuple):
            return kind(map(inner, value[:_LONGEST]))
        if depth and kind is dict and len(value) <= _LONGEST:
            return {key: inner(item) for key, item in value.items() if data.is_data(key)}
        if depth and _is_plain_instance(value):
            made = object.__new__(kind)
            vars(made).update({name: inner(item) for name, item in vars(value).items()})
            return made
        return None

    def watch(self, region: Region) -> None:
        """Have a function's first call come here."""
        region.enter = partial(self._first_call, region)

    def _first_call(self, region: Region, args: tuple[Any, ...], cells: Cells) -> bool:
        globals = sys._getframe(1).f_globals
        if _thread.get_ident() == self._monitor.thread:
            region.enter = None
        if self._wants_more() and _uses_numpy(region.code, globals, args):
            closure = tuple(map(self._cell_like, cells.__closure__ or ())) if cells else None
            function = types.FunctionType(positional(region.code), globals, None, None, closure)
            self._add(region, function, ENTRY, list(map(self._stand_in, args)))
        return False

    def _cell_like(self, cell: types.CellType) -> types.CellType:
        try:
            return types.CellType(self._stand_in(cell.cell_contents))
        except ValueError:  # It is empty.
            return types.CellType()

    def first_trip(
        self, region: Region, frame: types.FrameType, cells: Cells, gate: TripGate | None
    ) -> None:
        """Look at a loop after its first trip, unless it is inside another."""
        is_inner = region.parent is not None and region.parent.is_loop
        has_arrays = region.estimate is not None and region.estimate.has_arrays
        if is_inner or cells or not has_arrays or not self._wants_more():
            return
        try:
            outline = outline_of(region, frame, None)
        except CannotOutline:
            return
        own = variables_of(frame) if region.scope else {}
        variables = {name: self._stand_in(value) for name, value in own.items()}
        function = outline.bind(variables, frame.f_globals, None)
        at, state = state_at_head(function, variables, gate)
        iterators = state[len(function.__code__.co_varnames) + len(function.__closure__ or ()) :]
        if all(type(x) is ResumedIterator and x.recipe[0] is range for x in iterators[:1]):
            self._add(region, function, at, state)

    def _add(self, region: Region, function: types.FunctionType, at: int, state: list[Any]) -> None:
        self._taken += 1
        is_now = self._is_live()
        if keeps_values() and not is_now:  # The trace must not show stand-ins as the run's values.
            copies = TrueCopies(MAX_BYTES - self._bytes)
            try:
                function, state = copies.function(function), copies.of(state)
                self._bytes = MAX_BYTES - copies.room
            except (NoTrueCopy, RecursionError, MemoryError):
                is_now = True
        self._waiting.append((region, function, at, state))
        if is_now:
            self.capture_waiting()

    def capture_waiting(self) -> None:
        """Record what has been kept, unless something has run compiled."""
        waiting, self._waiting = self._waiting, []
        is_own = self._monitor.compiles and self._monitor.thread == _thread.get_ident()
        if is_own and not any(region.compiled_runs for region in self._monitor.regions):
            for each in waiting:
                stack.with_recursion_headroom(self._capture, *each)

    def _capture(self, region: Region, function: types.FunctionType, at: int, state: Any) -> None:
        watching = observer.current
        if watching is None or (region.is_loop and id(region.code) in self._whole):
            return
        options = chosen_options()
        options = replace(options, backend="numpy") if options.is_for_speed else options
        dispatcher = Dispatcher(region.name, function.__code__, options)
        compiler = dispatcher.compiler
        compiler.is_quiet = compiler.is_explored = True
        if (cache := dispatcher.cache_of(function)) is None:
            return
        point, call = cache.entry if at == ENTRY else cache.point(at), watching.begin_call(compiler)
        try:
            entry = compiler.compile(FrameState(point, function, state))
            if entry is not None and entry.returns and not region.is_loop:
                self._whole.add(id(region.code))
            call.ran(entry)
            call.ran(None)
            watching.fell_back(compiler, REASON, _NOT_RUN, point.site)
        finally:
            call.end()


def explore_until_exit(monitor: Monitor, is_live: Callable[[], bool] = bool) -> None:
    """Prepare a monitor for a recording that has started, and that ends with the process."""
    visits.start()
    monitor.counts_all_calls, explorer = True, Explorer(monitor, is_live)
    monitor.explorer = explorer
    atexit.register(explorer.capture_waiting)  # It runs before the recording's own handler.
