"""Emits a control program's loops, with safepoints and signal checks kept out of light trips."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from pijit.ir.types import BOOL
from pijit.native.control.services import WORK_BETWEEN_SIGNAL_CHECKS, RuntimeCalls
from pijit.native.control.stitching import TripWindow, fixed_trips
from pijit.native.kernels.plan import work_of
from pijit.native.llvm.builder import FunctionBuilder, LLVMValue
from pijit.native.math.indices import IndexEmitter
from pijit.native.random import codegen as draws
from pijit.program import control
from pijit.program.control import Step
from pijit.program.cores import CoreKind
from pijit.program.module import Module
from pijit.program.tiles import TileProgram

WORK_OF_A_TRIP = 16
SHORTEST_STRETCH = 8
"""Trips. With fewer between two looks, looking in each costs nothing that shows."""


def _programs(module: Module, step: Step) -> list[TileProgram]:
    operations = module.functions[step.function].operations if isinstance(step, control.Run) else ()
    return [operation.program for operation in operations]


def is_inline(module: Module, steps: Sequence[Step]) -> bool:
    """Return whether the steps launch nothing and call no host op."""
    return not any(
        (isinstance(step, control.HostCall) and not draws.sampler_of(step))
        or any(p.tasks not in (0, 1) or p.core is CoreKind.HOST for p in _programs(module, step))
        for step in control.walk(steps)
    )


def fixed_work(module: Module, steps: Sequence[Step]) -> int | None:
    """Return the most work that the steps do, or None if a size or data decides that."""
    parts: list[object] = []
    for step in steps:
        parts += map(work_of, _programs(module, step))
        if isinstance(step, control.HostCall):
            parts.append(draws.work_of(step))
        elif isinstance(step, control.Branch):
            parts.append(fixed_work(module, step.then + step.otherwise))
        elif isinstance(step, control.Exit):
            parts.append(None)  # A stretch has one safepoint, and so would not count the trips.
        elif isinstance(step, control.Loop):
            trips, each = fixed_trips(step), fixed_work(module, step.body)
            parts.append(None if trips is None or each is None else trips * (each + WORK_OF_A_TRIP))
    known = [part for part in parts if isinstance(part, int)]
    return sum(known) if len(known) == len(parts) else None


def _repeat(
    code: FunctionBuilder, count: LLVMValue, step: int, body: Callable[[LLVMValue], None]
) -> None:
    """Emit a loop over 0, ``step`` and so on below ``count``, which is unsigned and not 0."""
    name, before = code.fresh("trip"), code.block
    done = code.integer(f"%{name}.done")
    code.jump(name)
    code.start_block(name)
    code.statement(f"{done.name} = phi i64 [0, %{before}], [%{name}.next, %{name}.on]")
    body(done)
    code.jump(f"{name}.on")
    code.start_block(f"{name}.on")
    code.statement(f"%{name}.next = add i64 {done.name}, {step}")
    # What is left is compared, since a longer step may pass the end of the unsigned numbers.
    test = f"ne i64 %{name}.next, {count.name}" if step == 1 else f"ugt {count - done}, {step}"
    code.branch(code.value(f"icmp {test}", BOOL, 1), name, f"{name}.end")
    code.start_block(f"{name}.end")


class Stitched(NamedTuple):
    """A window of trips, and the function that emits its launch."""

    window: TripWindow
    run: Callable[[], None]


class LoopWriter:
    """The emitter of one loop.

    ``steps`` emits steps, and ``should_continue`` reads the bool that may end the loop before it.
    """

    def __init__(
        self,
        module: Module,
        loop: control.Loop,
        services: RuntimeCalls,
        steps: Callable[[Sequence[Step], IndexEmitter], None],
        should_continue: Callable[[], LLVMValue] | None,
    ) -> None:
        self.loop, self.services, self.code = loop, services, services.code
        self.body, self.should_continue = partial(steps, loop.body), should_continue
        self.safepoint = partial(steps, [loop.safepoint] if loop.safepoint else [])
        work = fixed_work(module, loop.body) if is_inline(module, loop.body) else None
        self.work = WORK_OF_A_TRIP + (work or 0)
        self.is_light = (
            work is not None and self.work * SHORTEST_STRETCH <= WORK_BETWEEN_SIGNAL_CHECKS
        )
        """Whether each trip's work is small, and is counted here instead of kernel by kernel."""
        self.end = self.code.fresh("after")

    def write(self, indices: IndexEmitter, stitched: Stitched | None = None) -> None:
        code, loop = self.code, self.loop
        if loop.symbol:
            start, stop = (code.integer(indices(end)) for end in (loop.start, loop.stop))
            low, high = (start, stop) if loop.step > 0 else (stop, start)
            count = (high - low - 1).binary("udiv", abs(loop.step)) + 1
            trips = partial(self._stitched, stitched) if stitched else self._counted
            code.when(low.test("lt", high), lambda: trips(start, count, indices))
            code.jump(self.end)
        else:
            code.jump(name := code.fresh("while"))
            code.start_block(name)
            if self.is_light:
                self._stretch(code.integer(self._longest_stretch), lambda _: indices)
            else:
                self._checked_trip(indices)
            code.jump(name)
        code.start_block(self.end)

    @property
    def _longest_stretch(self) -> int:
        return WORK_BETWEEN_SIGNAL_CHECKS // self.work

    def _test(self) -> None:
        if self.should_continue:
            self.code.branch(self.should_continue(), name := self.code.fresh("body"), self.end)
            self.code.start_block(name)

    def _stretch(self, length: LLVMValue, at: Callable[[LLVMValue], IndexEmitter]) -> None:
        """Emit up to ``length`` light trips, with one safepoint and one look for signals."""
        code, services = self.code, self.services

        def trip(number: LLVMValue) -> None:
            if self.should_continue:
                self._test()
                services.spend(self.work)
                services.count_trips(self.loop, 1)
            with services.prepaid(True):
                self.body(at(number))

        self._test()
        if not self.should_continue:
            services.spend((length * self.work).name)
        services.look_for_signals()
        self.safepoint(at(code.integer(0)))
        _repeat(code, length, 1, trip)
        if not self.should_continue:
            services.count_trips(self.loop, length)

    def _checked_trip(self, indices: IndexEmitter) -> None:
        """Emit one trip, after the loop's own test and safepoint, and a look for signals."""
        self._test()
        self.safepoint(indices)
        self.services.count_trips(self.loop, 1)
        with self.services.prepaid(self.is_light):
            self.body(indices)
        self.services.spend(self.work if self.is_light else WORK_OF_A_TRIP)
        self.services.look_for_signals()

    def _stitched(
        self, stitched: Stitched, start: LLVMValue, count: LLVMValue, indices: IndexEmitter
    ) -> None:
        """Emit whole windows while they fit, and single trips before and after."""
        code, window = self.code, stitched.window
        name, before = code.fresh("at"), code.block
        done = code.integer(f"%{name}.done")
        code.jump(name)
        code.start_block(name)
        code.statement(f"{done.name} = phi i64 [0, %{before}], [%{name}.next, %{name}.on]")
        fits = code.value(f"icmp uge {count - done}, {window.trips}", BOOL, 1)
        is_whole = fits & done.test("ge", window.first_trip)
        index = start + done * self.loop.step
        single = indices.with_symbols({self.loop.symbol: index.name})

        def run_window() -> None:
            self.safepoint(single)
            self.services.count_trips(self.loop, window.trips)
            stitched.run()

        code.when(is_whole, run_window)
        code.when(is_whole ^ True, lambda: self._checked_trip(single))
        code.jump(f"{name}.on")
        code.start_block(f"{name}.on")
        code.statement(
            f"%{name}.next = add {done}, {is_whole.select(window.trips, done.like(1)).name}"
        )
        code.branch(count.test("ne", code.integer(f"%{name}.next")), name, f"{name}.end")
        code.start_block(f"{name}.end")

    def _counted(self, start: LLVMValue, count: LLVMValue, indices: IndexEmitter) -> None:
        """Emit a counted loop. Light trips go in stretches."""
        code, loop, longest = self.code, self.loop, self._longest_stretch

        def at(trip: LLVMValue) -> IndexEmitter:
            return indices.with_symbols({loop.symbol: (start + trip * loop.step).name})

        def stretch_from(first: LLVMValue) -> None:
            self._stretch((count - first).intrinsic("umin", longest), lambda n: at(first + n))

        if not self.is_light:
            _repeat(code, count, 1, lambda trip: self._checked_trip(at(trip)))
        elif (trips := fixed_trips(loop)) is not None and trips <= longest:
            self._stretch(count, at)
        else:
            _repeat(code, count, longest, stretch_from)
