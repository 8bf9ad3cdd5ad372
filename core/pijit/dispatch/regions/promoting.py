"""Compiles and runs the functions and loops that a ``Monitor`` has chosen."""

import _thread
import os
import sys
import types
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pijit.auto import visits
from pijit.auto.estimates import variables_of
from pijit.auto.liveness import may_see_globals
from pijit.auto.monitor import Monitor
from pijit.auto.outlining import CannotOutline, Outline, end_of
from pijit.auto.regions import Cells, LoopEnd, Region
from pijit.auto.trips import TripGate
from pijit.backends.transaction import CompilerError
from pijit.capture.bytecode.decoder import decode
from pijit.capture.bytecode.instructions import NULL
from pijit.capture.model import traps
from pijit.capture.model.exits import resumed_iterator
from pijit.capture.protocols.callers import frame_may_be_read
from pijit.dispatch import budget, observer, options, stack
from pijit.dispatch.cache import CodeCache, FrameState
from pijit.dispatch.compiler import Compiler
from pijit.dispatch.dispatcher import NOT_NOW, Dispatcher, why_plain
from pijit.dispatch.options import Options
from pijit.dispatch.regions.budget import RegionBudget
from pijit.utils.codes import COLLECTS_ARGUMENTS, parameter_count


def positional(code: types.CodeType) -> types.CodeType:
    """Return the code with all its parameters positional, as a frame has them once it is bound."""
    collecting = code.co_flags & COLLECTS_ARGUMENTS
    if not collecting and not code.co_kwonlyargcount:
        return code
    count = parameter_count(code)
    return code.replace(co_argcount=count, co_kwonlyargcount=0, co_flags=code.co_flags ^ collecting)


class _Promoted:
    """A region with a dispatcher of its own."""

    def __init__(self, promoter: "RegionPromoter", region: Region, code: types.CodeType) -> None:
        self.monitor, self.region, self.code = promoter.monitor, region, code
        self.dispatcher = Dispatcher(region.name, code, promoter.options)
        self.compiler, self.budget = self.dispatcher.compiler, RegionBudget(self.monitor, region)
        self.compiler.budget, self.compiler.is_quiet = self.budget, True
        if owner := promoter.owner:
            self.compiler.stats, self.compiler.breaks = owner.stats, owner.breaks
        self.dispatcher.follows_counted_callees = False

    def cache_of(self, function: types.FunctionType) -> CodeCache | None:
        cache = self.dispatcher.cache_of(function)
        if why := cache is None and why_plain(self.code):
            self.withdraw(why.message)
        if cache is not None and not self.region.compiled_runs:
            self._expect_changes(cache)
        return cache

    def _expect_changes(self, cache: CodeCache) -> None:
        """Have the first compile take as inputs the numbers and sizes that are known to change."""
        region, scalars = self.region, set[str]()
        for each in self.monitor.new_plan().below(region):
            scalars |= each.variation.scalars
        if not region.is_loop:
            cache.entry.changing |= scalars
            cache.entry.layouts = {**region.variation.layouts, **cache.entry.layouts}
        loops = [region, *region.loops]
        while (outer := loops[0].parent) is not None:
            loops.insert(0, outer)
        stored = (name for each in loops if each.estimate for name in each.estimate.stored)
        cache.code.varying |= {*stored, *(scalars if region.scope is None else ())}

    def end_haste(self, cache: CodeCache) -> None:
        """Drop the hasty compiles, so that careful ones take their place."""
        haste = self.budget.haste
        dropped, haste.entries, haste.is_allowed = haste.entries, [], False
        self.compiler.drop(cache, dropped)
        self.budget.allowance += sum(budget.compile_cost(each.capture) for each in dropped)

    def withdraw(self, refusal: str = "") -> None:
        if refusal and not self.region.refusal:
            self.region.refusal, _, self.region.hint = refusal.partition(". Hint: ")
        self.monitor.plan_again(self.region)

    def is_ready(self, frame: FrameState) -> bool:
        """Return whether an entry fits the frame, after compiling one if that is allowed."""
        point, function, state = frame
        if traps.armed is not None and not self.compiler.may_run(point, traps.armed):
            return False
        if any(entry.fits(function, state) for entry in point.entries):
            return True
        self.monitor.is_compiling = True
        try:
            if stack.with_recursion_headroom(self.compiler.compile, frame) is not None:
                return True
        except CompilerError as carrier:
            raise carrier.error from None
        finally:
            self.monitor.is_compiling = False
        if frame.point.is_closed or not self.region.compiled_runs:
            self.withdraw(self.compiler.why_closed)
        return False


class PromotedFunction(_Promoted):
    _function: Any = None
    _cache: CodeCache | None = None

    def enter(self, args: tuple[Any, ...], cells: Cells, depth: int = 1) -> bool:
        """Run a call and leave its result with the region, or return False for its frame to."""
        region, function, cache = self.region, self._function, self._cache
        if _thread.get_ident() != self.monitor.thread or sys.gettrace():
            return False
        globals = sys._getframe(depth).f_globals
        if cells is not None or function is None or function.__globals__ is not globals:
            closure = cells.__closure__ if cells else None
            function = types.FunctionType(self.code, globals, None, None, closure)
            if self._function is None or self._function.__globals__ is not globals:
                cache = self._cache = self.cache_of(function)
            self._function = None if cells else function  # A closure must not outlive its call.
        if cache is None:
            return False
        if not region.compiled_runs and not self.is_ready(FrameState(cache.entry, function, args)):
            return False
        if self.budget.haste.entries and self.budget.haste.is_over(1):
            self.end_haste(cache)
        dispatcher, call = self.dispatcher, None
        if watching := observer.current:
            call = watching.begin_call(self.compiler)
        try:
            entry, result = dispatcher.enter(cache.entry, function, args, call)
            is_plain = entry.capture.gave_up if entry else result is None or result is NOT_NOW
            if not is_plain:
                region.compiled_runs += 1
                if entry is None or not entry.is_quick:
                    result = dispatcher.finish(cache, function, args, {}, call, entry, result)
                    if self.budget.calls_to_rest(args):
                        self.withdraw(budget.SHORT_CALLS)
                region.results.append(result)
            elif call is not None:
                call.ran(None)
        except BaseException as error:
            if call is not None:
                call.end(type(error))
            raise
        if call is not None:
            call.end()
        if is_plain and cache.entry.is_closed:
            self.withdraw(self.compiler.why_closed)
        return not is_plain


def state_at_head(
    function: types.FunctionType, variables: Mapping[str, Any], gate: TripGate | None
) -> tuple[int, list[Any]]:
    """Return the instruction at which an outlined loop starts a trip, and the state there."""
    decoded, code = decode(function.__code__), function.__code__
    own = decoded.slots[: decoded.first_free]
    state = [types.CellType() if x in code.co_cellvars else variables.get(x, NULL) for x in own]
    state += function.__closure__ or ()
    if gate is None:
        return 0, state
    at, head = next(x for x in enumerate(decoded.instructions) if x[1].op == "for_iter")
    iterator = resumed_iterator(gate.holder, 0) or gate.holder[0]
    return at, [*state, iterator, *[NULL] * (head.arg[0] - 1)]


def outline_of(region: Region, frame: types.FrameType, cells: Cells) -> Outline:
    """Return a running loop as a function, or raise ``CannotOutline``."""
    if region.scope is None:
        if frame.f_locals is not frame.f_globals:
            raise CannotOutline("its variables are neither locals nor globals")
        # Another module, a prompt or a notebook's next cell may read any global.
        is_script = frame.f_globals.get("__name__") == "__main__" and not sys.flags.inspect
        is_script &= os.path.isfile(region.code.co_filename) and not may_see_globals(region.code)
        is_closed = is_script and not frame_may_be_read(region.code, frame.f_globals, ())
        return Outline(region, None, keeps_all=not is_closed)
    values = variables_of(frame).values()
    return Outline(region, cells, frame_may_be_read(region.code, frame.f_globals, values))


class _PromotedLoop(_Promoted):
    def __init__(self, promoter: "RegionPromoter", region: Region, outline: Outline) -> None:
        super().__init__(promoter, region, outline.code)
        self._outline = outline

    def take(self, frame: types.FrameType, cells: Cells, gate: TripGate | None) -> bool:
        variables = variables_of(frame) if self.region.scope else {}
        function = self._outline.bind(variables, frame.f_globals, cells)
        if (cache := self.cache_of(function)) is None:
            return False
        cache.code.is_a_long_loop = True
        # A loop is one call, which nothing can take back.
        trips = gate.remaining if gate else None
        if trips is None or (self.budget.haste.entries and self.budget.haste.is_over(trips)):
            self.end_haste(cache)
        self.budget.coming_trips = trips or 0
        at, state = state_at_head(function, variables, gate)
        point = cache.point(at)
        # A first trip's variables often have other types, which are not worth a compile.
        if gate and gate.is_at_start and not any(x.fits(function, state) for x in point.entries):
            return False
        if not self.is_ready(FrameState(point, function, state)):
            return False
        self.region.compiled_runs += 1
        self.region.remaining = 0
        self.region.handed_over.append(partial(self._run, cache, function, at, state, frame))
        return True

    def _run(
        self,
        cache: CodeCache,
        function: types.FunctionType,
        at: int,
        state: list[Any],
        frame: types.FrameType,
    ) -> LoopEnd | None:
        call = observer.current.begin_call(self.compiler) if observer.current else None
        raised = None
        if head := visits.line_at(self.code.co_filename, self.region.node.lineno):
            head.add(-1)  # The frame has counted the visit at which the outlined loop starts.
        try:
            result = self.dispatcher.finish(cache, function, (), {}, call, None, None, (at, state))
        except BaseException as error:
            raised = type(error)
            raise
        finally:
            self._outline.write_back(function, frame)
            if visits.on_probed:
                self._outline.note_stale(frame)
            if call is not None:
                call.end(raised)
        if self.budget.calls_to_rest(()):
            self.withdraw(budget.LOOP_AROUND_A_BREAK)
        return end_of(result)


def chosen_options() -> Options:
    return Options.checked(False, None, options.forced_backend or "native", None, None)


class RegionPromoter:
    """The ``Promoter`` of a monitor. ``owner`` compiles the jitted function that it watches."""

    def __init__(self, monitor: Monitor, owner: Compiler | None = None) -> None:
        self.monitor, self.owner = monitor, owner
        self.options = owner.options if owner else chosen_options()
        self._functions: dict[Region, PromotedFunction] = {}
        self._loops: dict[Region, _PromotedLoop] = {}
        observer.start_from_environment()

    def entry_of(self, region: Region) -> Callable[..., bool]:
        if region not in self._functions:
            code = positional(region.code)
            self._functions[region] = PromotedFunction(self, region, code)
        return self._functions[region].enter

    def take_loop(
        self, region: Region, frame: types.FrameType, cells: Cells, gate: TripGate | None
    ) -> bool:
        if gate is not None and gate.remaining == 0:
            return False
        if region not in self._loops:
            try:
                outline = stack.with_recursion_headroom(outline_of, region, frame, cells)
            except CannotOutline as why:
                region.refusal = str(why)
                self.monitor.plan_again(region)
                return False
            self._loops[region] = _PromotedLoop(self, region, outline)
        return self._loops[region].take(frame, cells, gate)
