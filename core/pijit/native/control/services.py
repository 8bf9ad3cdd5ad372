"""Emits a control program's calls to the runtime (``host.ll``, ``scheduler.ll``) and its exits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pijit.ir import exits, float_errors
from pijit.ir.symbolic import Dim
from pijit.ir.types import BOOL, INT64
from pijit.native.llvm.builder import FunctionBuilder, Index, LLVMValue
from pijit.native.math import flags
from pijit.native.math.indices import IndexEmitter
from pijit.native.runtime import frames
from pijit.native.runtime.frames import FrameLayout
from pijit.native.runtime.pool import SERVICES, WORK_WORTH_RELEASING
from pijit.native.runtime.requests import RaisedFlags, Request
from pijit.native.runtime.timing import NO_LABEL, Label
from pijit.program import control

RAISED, OUT_OF_MEMORY, OUT_OF_MEMORY_AFTER_WRITE, EXITED, FIRST_FAILURE = -1, 1, 2, 3, 4
"""Statuses: an exception is set, a journal cannot grow, memory has run out after a write that no
journal has, an exit was taken, or one check or a later one has failed."""
STATUS_BITS = 20
"""Above these bits, a positive status has the number of safepoints that the call reached."""
WORK_BETWEEN_SIGNAL_CHECKS = 1 << 20
"""Element operations between two looks at the clock, so well under a millisecond."""
WORK_OF_AN_ALLOCATION = 64
WORK_WORTH_POSTING = 128
"""In an inline loop, a part with less work than this gets no label of its own."""


class RuntimeCalls:
    """The emitter of calls to the runtime.

    ``%fuel`` counts down the work that is left until the next look for signals.
    """

    def __init__(self, code: FunctionBuilder, layout: FrameLayout) -> None:
        self.code, self.layout = code, layout
        self.is_timed = LLVMValue(code, "%is.timed", BOOL, 1)
        self._exits: list[tuple[int, str]] = []
        """Each status, and the block that leaves with it."""
        self.at_exit: list[Callable[[], None]] = []
        """What emits the code for every way out, which has the GIL and ``%status``."""
        self.is_past_undoing = False
        """Whether the code so far may have written to an input without a journal."""
        self._is_prepaid = self._watches_flags = False
        self._labels: list[int] = []
        code.define("services", "\n".join(f"declare {each} nounwind" for each in SERVICES.values()))

    def begin(self) -> None:
        """Emit the variables that the other methods use."""
        code = self.code
        for error in float_errors.WATCHED:
            code.flag_variables[error] = code.register("alloca i8")
            code.store(code.flag_variables[error], code.constant(False, BOOL))
        code.kept_bits = code.register("alloca i64")
        code.store(code.kept_bits, code.integer(0))
        code.statement("%fuel = alloca i64")
        code.statement(f"store i64 {WORK_WORTH_RELEASING}, ptr %fuel")
        code.statement(f"%log = load ptr, ptr {code.offset('%frame', 8 * frames.LOG)}")
        code.statement("%is.timed = icmp ne ptr %log, null")
        code.statement("%post = call ptr @begin_post(ptr %frame)")
        trips = f"[{self.layout.loop_count} x i64]"
        code.statement(f"%trips = alloca {trips}")
        for number in range(self.layout.loop_count):
            code.set_word("%trips", number, 0)
        code.set_word("%frame", frames.DUE, 0)
        if self.layout.has_exits:
            # A rerun must learn where to stop, so it asks at its first safepoint.
            reruns = code.integer(code.word(code.word("%frame", frames.RERUNS, "ptr"), 0))
            stop_at = reruns.test("eq", 0).select(reruns.like(exits.NEVER), reruns.like(0))
            code.set_word("%frame", frames.STOP_AT, stop_at.name)
            code.statement("%passed = alloca i64")
            code.statement("store i64 0, ptr %passed")

    def end(self) -> None:
        """Emit the exit block, which every way out of the function goes through."""
        code = self.code
        if self.layout.defers:
            self.exit_unless(code.value("call i1 @look_at_end(ptr %frame)", BOOL, 1), RAISED)
        self._exits.append((0, code.block))
        code.jump("exit")
        code.start_block("exit")
        ways = ", ".join(f"[{status}, %{block}]" for status, block in self._exits)
        code.statement(f"%status = phi i64 {ways}")
        self._mark(NO_LABEL)
        code.statement("call void @hold_gil(ptr %frame)")
        code.statement(f"call void @end_post(ptr %frame, ptr %trips, i64 {self.layout.loop_count})")
        for emit in self.at_exit:
            emit()
        status = code.integer("%status")
        if self.layout.has_exits:
            with_count = status | (code.load("%passed", INT64) << STATUS_BITS)
            status = status.test("gt", 0).select(with_count, status)
        code.statement(f"ret {status}")

    def branch_likely(self, test: LLVMValue, usual: str, rare: str) -> None:
        """Emit a branch that is expected to go to ``usual``.

        Left alone, LLVM would branch on each part of ``a | b``, which data may make erratic.
        """
        weights = '!prof !{!"branch_weights", i32 2000, i32 1}, !unpredictable !{}'
        self.code.statement(f"br {test}, label %{usual}, label %{rare}, {weights}")

    def exit_unless(self, test: LLVMValue, status: int) -> None:
        """Emit an exit with ``status`` for when the test is false."""
        name = self.code.fresh("go")
        self._exits.append((status, self.code.block))
        self.branch_likely(test, name, "exit")
        self.code.start_block(name)

    def call(self, name: str, arguments: str = "") -> None:
        """Emit a call of a runtime function, and an exit for when it sets an exception."""
        given = f"ptr %frame, {arguments}" if arguments else "ptr %frame"
        call = f"call i1 @{name}({given})"
        self.exit_if_raised(self.code.value(call, BOOL, 1))

    def exit_if_raised(self, has_succeeded: LLVMValue) -> None:
        """Emit the exit for a call that may have set an exception."""

        def leave_if_out_of_memory() -> None:
            self.code.statement("call void @hold_gil(ptr %frame)")
            is_cleared = self.code.value("call i1 @clear_memory_error()", BOOL, 1)
            self.exit_unless(is_cleared ^ True, OUT_OF_MEMORY_AFTER_WRITE)

        if self.is_past_undoing:
            self.code.when(has_succeeded ^ True, leave_if_out_of_memory)
        self.exit_unless(has_succeeded, RAISED)

    def ask(
        self,
        request: Request | control.HostCall | control.Exit,
        indices: IndexEmitter | None = None,
    ) -> None:
        """Emit a request for Python to serve. The GIL is then held, as at the start of a call."""
        for name, value in indices.symbols.items() if indices else ():
            self.code.set_word("%frame", self.layout.symbol_word(name), value)
        if self.layout.has_exits:
            self.code.set_word("%frame", frames.PASSED, self.code.load("%passed", INT64).name)
        self.call("request", f"i64 {len(self.layout.requests)}")
        self.layout.requests.append(request)
        self.code.statement(f"store i64 {WORK_WORTH_RELEASING}, ptr %fuel")

    def make_output(self, slot: int, shape: Sequence[Index], maker: str, is_zeroed: bool) -> None:
        """Emit the allocation of an output, as a ``Reserve`` request does but without Python."""
        code = self.code
        for axis, size in enumerate(shape):
            code.set_word("%arguments", axis, size)
        self.layout.arguments = max(self.layout.arguments, len(shape))
        code.statement("call void @hold_gil(ptr %frame)")
        given = f"ptr %frame, i64 {slot}, i32 {len(shape)}, i32 {int(is_zeroed)}"
        made = code.value(f"call i1 {maker}({given})", BOOL, 1)
        self.exit_if_raised(made)
        fuel = code.load("%fuel", INT64) - WORK_OF_AN_ALLOCATION
        code.store("%fuel", fuel.intrinsic("smin", WORK_WORTH_RELEASING))

    def call_with_gil(self, name: str, arguments: str) -> None:
        """Emit a call of a runtime function that leaves the GIL held, though not for long."""
        self.call(name, arguments)
        self.code.store(
            "%fuel", self.code.load("%fuel", INT64).intrinsic("smin", WORK_WORTH_RELEASING)
        )

    def spend(self, work: Index) -> None:
        """Emit code that counts a loop's work, which says when to look for signals."""
        if not self._is_prepaid:
            self.code.store("%fuel", self.code.load("%fuel", INT64) - self.code.integer(work))

    def look_for_signals(self) -> None:
        """Emit code that releases the GIL and handles signals, once enough work is spent."""

        def look() -> None:
            self.test_flags()
            self.call("look_for_signals")
            self.code.statement(f"store i64 {WORK_BETWEEN_SIGNAL_CHECKS}, ptr %fuel")

        if not self._is_prepaid:
            self.code.when(self.code.load("%fuel", INT64).test("lt", 0), look)

    def watch_flags(self) -> None:
        """Emit code that clears the floating-point flags, and have later code test them."""
        assert self.layout.listener is not None
        self._watches_flags, self.layout.arguments = True, max(self.layout.arguments, 1)
        self.code.statement("%unheard = alloca i64")
        self.code.statement(f"store i64 {self.layout.listener.watched}, ptr %unheard")
        self.code.statement("call i32 @take_flags()")

    def test_flags(self, is_last: bool = False) -> None:
        """Emit code that tells the listener of each flag, the first time that it is raised."""
        if not self._watches_flags:
            return
        code, self._watches_flags = self.code, not is_last
        flags.use(code.load(code.kept_bits, INT64))
        taken = code.value(f"zext i32 {code.register('call i32 @take_flags()')} to i64", INT64, 1)
        for error, variable in code.flag_variables.items():
            taken |= code.load(variable, BOOL).select(taken.like(error), 0)
        unheard = code.load("%unheard", INT64)
        errors = taken & unheard

        def tell() -> None:
            code.store("%unheard", unheard ^ errors)
            code.set_word("%arguments", 0, errors.name)
            self.ask(RaisedFlags())

        code.when(errors.test("ne", 0), tell)

    def at_safepoint(self, leave: Callable[[], None]) -> None:
        """Emit code that counts a safepoint, and runs ``leave`` there if Python is to be asked."""
        if self._is_prepaid:
            return
        code, name = self.code, self.code.fresh("safe")
        passed = code.load("%passed", INT64) + 1
        code.store("%passed", passed)
        stop_at = code.integer(code.word("%frame", frames.STOP_AT))
        self.branch_likely(passed.test("lt", stop_at), name, f"{name}.ask")
        code.start_block(f"{name}.ask")
        leave()
        code.jump(name)
        code.start_block(name)

    def exit_if_told(self) -> None:
        """Emit an exit for when Python has taken the values of the ``Exit`` that it was asked."""
        stop_at = self.code.integer(self.code.word("%frame", frames.STOP_AT))
        self.exit_unless(stop_at.test("ge", 0), EXITED)

    @contextmanager
    def prepaid(self, is_prepaid: bool) -> Iterator[None]:
        """Leave safepoints and the looks for signals out of the code emitted inside, if asked."""
        before, self._is_prepaid = self._is_prepaid, self._is_prepaid or is_prepaid
        yield
        self._is_prepaid = before

    def _mark(self, label: int) -> None:
        self.code.when(
            self.is_timed,
            lambda: self.code.statement(f"call void @mark(ptr %log, i64 {label})"),
        )

    def post(self, label: int) -> None:
        """Emit code that tells a profiler what the thread does from here on."""
        self.code.statement(f"store volatile i64 {label}, ptr %post")

    def count_trips(self, loop: control.Loop, trips: LLVMValue | int) -> None:
        """Emit code that adds to a loop's trips. One in a light trip has a fixed number."""
        if not self._is_prepaid:
            counted = self.layout.counted_loops
            number = counted.setdefault(loop.node, 1 + len(counted))
            place = self.code.offset("%trips", 8 * (number - 1))
            self.code.store(place, self.code.load(place, INT64) + trips)

    @contextmanager
    def timed(self, label: Label, work: Dim | None = None) -> Iterator[None]:
        """Make the code emitted inside one task to a measurement, with all that it encloses.

        A profiler also sees the enclosed parts, unless their ``work`` is known to be small. In an
        inner loop, a kernel of unknown size is taken to be small.
        """
        is_outermost = not self._labels
        is_inner_kernel = label.kernel is not None and len(self._labels) > 1
        is_small = work < WORK_WORTH_POSTING if isinstance(work, int) else is_inner_kernel
        if is_small and not is_outermost:
            yield
            return
        self._labels.append(number := self.layout.label(label))
        self.post(number)
        if is_outermost:
            self._mark(number)
        yield
        self._labels.pop()
        if is_outermost:
            self._mark(NO_LABEL)
        else:
            self.post(self._labels[-1])
