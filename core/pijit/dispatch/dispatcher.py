"""Runs a frame: finds a compiled entry, runs it, runs the breaking instruction, and resumes."""

import sys
import types
from builtins import id, isinstance, len  # noqa: UP029 (the program may rebind them)
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from pijit.auto.originals import without_regions
from pijit.backends.transaction import Abandoned, CompilerError
from pijit.capture.bytecode import cfg
from pijit.capture.bytecode.assembler import bind_state
from pijit.capture.bytecode.instructions import Marker, Position
from pijit.capture.codegen.prelude import MISS
from pijit.capture.frame import ENTRY
from pijit.capture.model import traps
from pijit.capture.model.breaks import BreakRequest, GraphBreak, Reason, Site
from pijit.dispatch import budget, observer, stack
from pijit.dispatch.cache import CacheEntry, CodeCache, FrameState, ResumePoint, bind
from pijit.dispatch.compiler import Compiler, assembled
from pijit.dispatch.debugging import BREAKPOINTS
from pijit.dispatch.exits import Handover, Repacking
from pijit.dispatch.hot_shapes import ShapeIsHot
from pijit.dispatch.nesting import Nesting
from pijit.dispatch.observer import ObservedCall
from pijit.dispatch.options import Options
from pijit.dispatch.resuming import Resumer, Returned
from pijit.utils.codes import SUSPENDS
from pijit.utils.recursion import add_recursion_headroom

_CLEARS_FIRST_VARIABLE_FIRST = sys.version_info < (3, 14)


NOT_NOW = Marker("not now")
"""From ``enter``: plain Python runs this stretch, but a later loop may still run compiled."""

_LOSING = Marker("losing")


def why_plain(code: types.CodeType) -> GraphBreak | None:
    """Return why the whole of a function must run as plain Python, or None if it need not."""
    if code.co_flags & SUSPENDS:
        message = f"{code.co_qualname} is a generator or async function"
        stop = BreakRequest(Reason.GENERATOR_FUNCTION, message)
    elif name := cfg.frame_inspection(code):
        message = f"{code.co_qualname} may look at frames through {name}"
        stop = BreakRequest(Reason.FRAME_INSPECTION, message)
    else:
        return None
    line = code.co_firstlineno
    stop.stack = (Site(code.co_filename, code.co_qualname, Position(line, line, None, None)),)
    return stop.report()


def _key_by_identity(function: types.FunctionType) -> Hashable:
    return id(function.__code__), id(function.__globals__)


def _key_for_copies(function: types.FunctionType) -> Hashable:
    """Return a key that all the unpickled copies of a function share."""
    if type(function.__globals__) is not dict:
        return _key_by_identity(function)
    # mypy knows this attribute only when its cache is cold.
    code, builtins = function.__code__, getattr(function, "__builtins__")  # noqa: B009
    return code, code.co_filename, id(builtins)


class Dispatcher:
    """Runs the frames of one jitted function, and of the callees that break inside it."""

    def __init__(
        self, name: str, root: types.CodeType, options: Options, serves_copies: bool = False
    ) -> None:
        self.compiler = Compiler(name, root, options, Nesting(self.stand_in))
        self._key = _key_for_copies if serves_copies else _key_by_identity
        self._caches: dict[Hashable, CodeCache | None] = {}
        self._kept: list[types.CodeType] = []  # Their ids are in the keys.
        self._depth = 0
        self.follows_counted_callees = True
        """If not, a callee that breaks and has counters is left to its own regions."""

    def cache_of(self, function: types.FunctionType) -> CodeCache | None:
        """Return the cache for a function's code, or None if it always runs as plain Python."""
        key = self._key(function)
        if key not in self._caches:
            self._kept.append(function.__code__)
            cache = None
            if not why_plain(function.__code__):
                is_own = key == _key_by_identity(function)
                cache = CodeCache(function, function.__globals__ if is_own else None)
            self._caches.setdefault(key, cache)  # Threads that race here all get the same one.
        return self._caches[key]

    def enter(
        self,
        point: ResumePoint,
        function: types.FunctionType,
        state: Any,
        call: ObservedCall | None,
    ) -> tuple[CacheEntry | None, Any]:
        """Run the entry that fits a frame, compiling one if need be. Every entry runs from here.

        Return the entry and what it gave. If the entry is None, plain Python must take over, and
        the second item is None, ``NOT_NOW``, a ``Handover``, or an error of the compiler's.
        """
        entry: CacheEntry | None = None
        try:
            if (armed := traps.armed) is not None and not self.compiler.may_run(point, armed):
                return None, None if armed.misses_a_line(point.code.decoded) else NOT_NOW
            if call is not None:
                call.arriving(point, function, state)
                if traps.armed is not armed:  # A debugger has held the call there.
                    return None, NOT_NOW
            if BREAKPOINTS and self._hides_a_breakpoint(FrameState(point, function, state)):
                return None, None
            try:
                for entry in point.entries:
                    if (result := entry.run(function, state)) is not MISS:
                        return entry, result
                hot_shapes = ""
            except ShapeIsHot as hot:
                hot_shapes = str(hot)
            general, entry, frame = entry, None, FrameState(point, function, state)
            entry = stack.with_recursion_headroom(self.compiler.compile, frame, hot_shapes)
            if hot_shapes and entry is None:
                entry = general
            if traps.armed is not armed:
                entry = None
            if entry is not None:
                if (result := entry.run(function, state)) is not MISS:
                    return entry, result
                rejected, entry = entry, None
                self.compiler.reject(rejected, frame)
            elif not point.is_closed:
                return None, NOT_NOW
        except ShapeIsHot:  # Another thread's calls have just made it so.
            entry = None
            return None, NOT_NOW
        except Abandoned as abandoned:
            assert entry is not None
            self.compiler.note_failure(entry, abandoned.failure)
            if not entry.returns:
                return None, NOT_NOW
        except Handover as handover:
            assert entry is not None
            self.compiler.note_handover(entry, handover)
            handover.__context__ = None
            return None, handover.with_traceback(None)
        except CompilerError as carrier:
            return None, carrier.error
        finally:
            if call is not None and entry is not None:
                call.ran(entry)
        return None, None

    def _hides_a_breakpoint(self, frame: FrameState) -> bool:
        return stack.with_recursion_headroom(self.compiler.hides_a_breakpoint, frame)

    def finish(
        self,
        cache: CodeCache,
        function: types.FunctionType,
        args: Any,
        kwargs: Any,
        call: ObservedCall | None,
        entry: CacheEntry | None,
        result: Any,
        start: tuple[int, list[Any]] | None = None,
    ) -> Any:
        """Run the rest of a frame whose first ``enter`` gave ``entry`` and ``result``.

        With a ``start``, the frame is instead before that instruction, with that state.
        Each break returns to this loop, so the stack does not grow.
        """
        point, (at, state) = cache.entry, start or (ENTRY, [])
        account = self.compiler.budget
        least_balance = account.balance - budget.TOLERATED_LOSS
        outer_exception, is_deep = sys.exception(), self._depth > stack.SHALLOW
        self._depth += 1
        if is_deep:
            add_recursion_headroom(stack.FRAMES_PER_CALL)
        resumer: Resumer | None = None
        repacking: Repacking | None = None
        step: types.CodeType | None = None
        has_result = start is None
        try:
            # Python looks for signals in calls and at backward jumps. At each of those, ``at`` and
            # ``state`` must say where the frame is, and the inner ``try`` must be open.
            while True:
                try:
                    while True:
                        if not has_result:
                            if step is not None:
                                state = bind_state(step, function, state)()
                                at, step = state[-1], None
                                del state[-1]
                            point = cache.point(at)
                            if resumer and resumer.arm and resumer.keeps_compiling(point):
                                self._stop_compiling_arm(point, resumer.arm)
                            if account.balance < least_balance and point.is_in_loop:
                                least_balance = account.balance - budget.TOLERATED_LOSS
                                if self._gives_up_loop(point, state):
                                    entry, result, has_result = None, _LOSING, True
                                    continue
                            entry, result = self.enter(point, function, state, call)
                        has_result = False
                        if entry is not None and not entry.capture.gave_up:
                            account.balance += entry.gain
                            if entry.returns:
                                return result
                            state, result = result, None
                            at, step = entry.capture.stop_index, entry.capture.step
                            continue
                        if type(result) is Handover:
                            repacking = repacking or Repacking()
                            if repacking.is_too_costly(result):
                                self._stop_repacking(result)
                            if result.frames:
                                _, at, state, varying = result.frames.pop(0)
                                cache.code.varying = cache.code.varying.union(varying)
                            handovers, result = [result], None
                            resumer = resumer or self._resumer(cache, function, args, kwargs, call)
                            outcome = resumer.take(handovers.pop(), at, state)
                        elif entry is None and isinstance(result, BaseException):
                            break
                        elif result is NOT_NOW and resumer and resumer.is_in_arm(at):
                            outcome = resumer.run_plain(at, state, 0)
                        elif entry is None and result is not None and cache.code.has_loops:
                            resumer = resumer or self._resumer(cache, function, args, kwargs, call)
                            outcome = resumer.run_stretch(at, state, result is _LOSING)
                        elif point.is_closed and resumer and resumer.is_in_arm(at):
                            outcome = resumer.run_plain(at, state, 0)
                        else:
                            self._note_fallback(call)
                            if point is cache.entry:
                                return function(*args, **kwargs)
                            rest = assembled(cache.code.rest, at, state)
                            return bind_state(rest, function, state)()
                        if isinstance(outcome, Returned):
                            return outcome.result
                        at, state, step = outcome
                        resumer.release_signals()
                    break
                except BaseException as error:
                    # An interrupt between the program's instructions goes to its handlers too.
                    handler = cache.code.unwind(at, state, error)
                    if handler is None:
                        raise
                    at, step, has_result = handler, None, False
            stack.set_handled_exception(outer_exception)  # The frame may be inside ``except``.
            raise result
        finally:
            self._depth -= 1
            # A caught exception's traceback leads to this frame, which must not lead back to it.
            if _CLEARS_FIRST_VARIABLE_FIRST:
                state.reverse()  # A list lets go of its last item first.
            state.clear()
            if is_deep:
                add_recursion_headroom(-stack.FRAMES_PER_CALL)

    def _gives_up_loop(self, point: ResumePoint, state: list[Any]) -> bool:
        """Return whether plain Python takes over a loop whose trips are estimated to lose time."""
        if self.compiler.budget.may_be_wrong(state):
            return False
        self.compiler.note_not_worth_it(point, budget.LOOP_AROUND_A_BREAK)
        return True

    def _stop_repacking(self, handover: Handover) -> None:
        handover.plain_trips = sys.maxsize
        if handover.point and (watching := observer.current):
            message = "a long list is packed again after each exit, so Python runs the loop"
            watching.fell_back(self.compiler, "limit", message, handover.point.site)

    def _stop_compiling_arm(self, point: ResumePoint, arm: Site) -> None:
        point.is_closed = True
        point.set_entries([])  # Their guards may pack a long list before they fail.
        if watching := observer.current:
            message = "this arm needs a new compile each time, so Python runs the rest of its trip"
            watching.fell_back(self.compiler, "limit", message, arm)

    def _note_fallback(self, call: ObservedCall | None) -> None:
        self.compiler.stats.fallbacks += 1
        if call is not None:
            call.ran(None)

    def _resumer(
        self,
        cache: CodeCache,
        function: types.FunctionType,
        args: Any,
        kwargs: Any,
        call: ObservedCall | None,
    ) -> Resumer:
        def finish_callee(handover: Handover) -> Any:
            callee: Any = handover.frames[0].function
            inner = stack.with_recursion_headroom(self.cache_of, callee)
            assert inner is not None
            return self.finish(inner, callee, (), {}, call, None, handover)

        note_fallback = partial(self._note_fallback, call)
        return Resumer(cache.code, function, (args, kwargs), finish_callee, note_fallback)

    def stand_in(
        self, function: types.FunctionType, first: tuple[Any, ...]
    ) -> Callable[..., Any] | None:
        """Return a callable that runs a function here, as part of the current call.

        ``first`` goes before its arguments. Return None if the function is never captured.
        """
        code = function.__code__
        if not self.follows_counted_callees and without_regions(code) is not code:
            return None
        cache = self._caches.get(self._key(function))
        cache = cache or stack.with_recursion_headroom(self.cache_of, function)
        if cache is None:
            return None

        def run(*args: Any, **kwargs: Any) -> Any:
            args, watching = first + args, observer.current
            state: Any = args
            try:
                if kwargs or len(args) != cache.simple_count:
                    state = bind(cache.new_binder(), function, args, kwargs)
                if state is None:
                    return function(*args, **kwargs)  # Python raises its own TypeError.
                call = watching.current_call(self.compiler) if watching else None
                entry, result = self.enter(cache.entry, function, state, call)
                return self.finish(cache, function, args, kwargs, call, entry, result)
            except BaseException as error:
                stack.hide_dispatch(error)
                raise

        return run
