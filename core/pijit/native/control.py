"""Compiles a module's control program into one LLVM function, which runs a whole call.

It holds the GIL only to get memory, to run a host op, and now and then to look for signals.
"""

from collections.abc import Sequence
from pathlib import Path

from pijit.encoding.memory import input_origins
from pijit.fusion import control
from pijit.fusion.control import Operand, Step
from pijit.fusion.kernels import Buffer, Role
from pijit.ir import ops
from pijit.ir.symbolic import Dim
from pijit.ir.types import BOOL, INT64, DType
from pijit.native import frames
from pijit.native.builder import Code, Index, Value, element_type
from pijit.native.frames import Layout, Request
from pijit.native.indices import Indices
from pijit.native.launcher import Launcher, Slots
from pijit.tiling.program import Module

ENTRY = "control"
"""Takes the frame, the passed arrays and ``Frame.serve``. Gives 0, or a failure's number plus 1."""
WORK_BETWEEN_POLLS = 1 << 28
"""Element operations, so some tens of milliseconds."""
WORK_OF_A_TRIP = 16
_HOST_CODE = Path(__file__).with_name("host.ll").read_text("utf-8")


def _storage_type(buffer: Buffer) -> str:
    assert buffer.type is not None
    dtype = buffer.type.dtype
    if dtype.kind == "c":
        return f"[2 x {element_type(ops.part_dtype(dtype))}]"
    return "i8" if dtype == BOOL else element_type(dtype)


def _symbols_of(module: Module) -> list[str]:
    """Those of the inputs come first."""
    names = list(input_origins(module))
    for step in control.walk(module.steps):
        names += step.symbols if isinstance(step, control.HostCall) else ()
        names += [step.symbol] if isinstance(step, control.Extract | control.Loop) else ()
    return list(dict.fromkeys(filter(None, names)))


class ControlProgram:
    def __init__(self, module: Module) -> None:
        self.module, self.code = module, Code({"host": _HOST_CODE})
        self.layout = Layout(module, _symbols_of(module))
        self.failures: list[control.Check | control.Assume] = []
        self.has_loops = any(isinstance(step, control.Loop) for step in control.walk(module.steps))
        scalars = ((s, each) for s, each in enumerate(module.buffers) if each.role is Role.SCALAR)
        registers = {slot: _storage_type(each) for slot, each in scalars if self.has_loops}
        self.slots = Slots(self.code, registers)
        self.launcher = Launcher(self.layout, self.slots, self._ask)
        self._depth = 0
        self._steps(module.steps, self._begin())
        self._end(0)
        parameters = "ptr %frame, ptr %arrays, ptr %serve"
        functions = [self.code.function(f"i64 @{ENTRY}({parameters})"), *self.launcher.kernels]
        self.text = "\n\n".join([*functions, *self.code.definitions.values()])

    def _begin(self) -> Indices:
        code, layout = self.code, self.layout
        code.statement("%fuel = alloca i64")
        for slot in range(len(self.module.buffers)):
            code.statement(f"%slot{slot} = alloca ptr")
        for slot, type in self.slots.registers.items():
            code.statement(f"%scalar{slot} = alloca {type}")
            code.statement(f"store {type} zeroinitializer, ptr %scalar{slot}")
        code.statement(f"store i64 {WORK_BETWEEN_POLLS}, ptr %fuel")
        code.statement(f"%arguments = getelementptr i64, ptr %frame, i64 {layout.first_argument}")
        code.statement(f"%pool = load ptr, ptr {code.offset('%frame', 8 * frames.POOL)}")
        code.statement(f"%scratch = load ptr, ptr {code.offset('%frame', 8 * frames.SCRATCH)}")
        items = code.offset("%arrays", tuple.__basicsize__)
        for number, slot in enumerate(layout.passed):
            # NumPy's C API puts ``data`` right after the object's header.
            data = code.word(code.word(items, number, "ptr"), object.__basicsize__ // 8)
            self._set_slot(slot, (data, -1, slot))
        for slot in layout.late_outputs:
            self._set_slot(slot, (0, 0, slot))
        for slot in range(len(self.module.buffers)):
            self.slots.reload(slot)
        code.statement("%thread = call ptr @PyEval_SaveThread()")
        given = input_origins(self.module)
        return Indices(
            code, {name: code.word("%frame", layout.symbol_word(name)) for name in given}
        )

    def _set_slot(self, slot: int, words: Sequence[Index]) -> None:
        for part, word in enumerate(words):
            self.code.set_word("%frame", self.layout.slot_word(slot, part), word)

    def _end(self, status: int) -> None:
        self.code.statement("call void @PyEval_RestoreThread(ptr %thread)")
        self.code.statement(f"ret i64 {status}")

    def _go_on_if(self, test: Value, status: int = 0) -> None:
        """Python sees an exception that is set, whatever the status."""
        name = self.code.fresh("go")
        self.code.branch(test, name, f"{name}.not")
        self.code.start_block(f"{name}.not")
        self._end(status)
        self.code.start_block(name)

    def _read(self, source: Operand, dtype: DType, indices: Indices) -> Value:
        return self.code.load(self.slots.address(source, indices), dtype)

    def _ask(self, request: Request, indices: Indices) -> None:
        for name, value in indices.symbols.items():
            self.code.set_word("%frame", self.layout.symbol_word(name), value)
        call = f"call i1 @request(ptr %thread, ptr %serve, i64 {len(self.layout.requests)})"
        self.layout.requests.append(request)
        self._go_on_if(self.code.value(call, BOOL, 1))

    def _steps(self, steps: Sequence[Step], indices: Indices) -> None:
        code = self.code
        for step in steps:
            match step:
                case control.Run(number):
                    work = self.launcher.run(
                        self.module.functions[number], indices, self._depth > 0
                    )
                    if self._depth:
                        self._burn(work, indices)
                case control.Reserve():
                    self._reserve(step, indices)
                case control.Swap(_, first, second):
                    self._swap(first, second)
                case control.Extract(_, source, symbol):
                    indices = indices.with_symbols(
                        {symbol: self._read(source, INT64, indices).name}
                    )
                case control.Check(_, source):
                    self.failures.append(step)
                    self._go_on_if(self._read(source, BOOL, indices), len(self.failures))
                case control.Assume(_, value):
                    self.failures.append(step)
                    self._go_on_if(code.integer(indices(value)).test("ge", 0), len(self.failures))
                case control.Branch():
                    self._branch(step, indices)
                case control.Loop():
                    self._loop(step, indices)
                case control.HostCall():
                    indices = self._call(step, indices)

    def _reserve(self, step: control.Reserve, indices: Indices) -> None:
        def grow() -> None:
            self._ask(step, indices)
            self.slots.reload(step.slot)

        room = self.code.word("%frame", self.layout.slot_word(step.slot, frames.ROOM))
        is_short = self.code.value(f"icmp uge i64 {indices(step.size)}, {room}", BOOL, 1)
        self.code.when(is_short | indices.may_wrap(step.size), grow)

    def _swap(self, first: int, second: int) -> None:
        code, buffer = self.code, self.module.buffers[first]
        if buffer.role is Role.SCALAR:
            type, places = _storage_type(buffer), [self.slots.pointer(x) for x in (first, second)]
            values = [code.register(f"load {type}, ptr {place}, align 1") for place in places]
            for place, value in zip(places, reversed(values), strict=True):
                code.statement(f"store {type} {value}, ptr {place}, align 1")
            return
        words = [
            [code.word("%frame", self.layout.slot_word(slot, part)) for part in range(3)]
            for slot in (second, first)
        ]
        for slot, new in zip((first, second), words, strict=True):
            self._set_slot(slot, new)
            self.slots.reload(slot)

    def _call(self, step: control.HostCall, indices: Indices) -> Indices:
        with self.slots.in_memory([each.operand for each in step.arguments + step.results]):
            self._ask(step, indices)
        for result in step.results:
            self.slots.reload(result.operand.slot)
        words = {name: self.layout.symbol_word(name) for name in step.symbols}
        return indices.with_symbols(
            {k: self.code.word("%frame", word) for k, word in words.items()}
        )

    def _branch(self, step: control.Branch, indices: Indices) -> None:
        code, name = self.code, self.code.fresh("if")
        code.branch(self._read(step.source, BOOL, indices), f"{name}.then", f"{name}.else")
        for label, steps in (("then", step.then), ("else", step.otherwise)):
            code.start_block(f"{name}.{label}")
            self._steps(steps, indices)
            code.jump(f"{name}.end")
        code.start_block(f"{name}.end")

    def _burn(self, work: Dim, indices: Indices) -> Value:
        code = self.code
        fuel = code.load("%fuel", INT64) - code.integer(indices(work))
        code.store("%fuel", fuel)
        return fuel

    def _poll(self) -> None:
        self._go_on_if(self.code.value("call i1 @poll(ptr %thread)", BOOL, 1))
        self.code.statement(f"store i64 {WORK_BETWEEN_POLLS}, ptr %fuel")

    def _loop(self, loop: control.Loop, indices: Indices) -> None:
        code, name = self.code, self.code.fresh("trip")
        start, stop = (code.integer(indices(end)) for end in (loop.start, loop.stop))
        index, more = code.integer(f"%{name}.index"), code.constant(True, BOOL)
        enters = start.test("lt" if loop.step > 0 else "gt", stop) if loop.symbol else more
        before = code.block
        code.branch(enters, name, f"{name}.end")
        code.start_block(name)
        code.statement(
            f"{index.name} = phi i64 [{start.name}, %{before}], [%{name}.next, %{name}.on]"
        )
        if loop.source:
            code.branch(self._read(loop.source, BOOL, indices), f"{name}.body", f"{name}.end")
            code.start_block(f"{name}.body")
        self._depth += 1
        self._steps(
            loop.body, indices.with_symbols({loop.symbol: index.name} if loop.symbol else {})
        )
        self._depth -= 1
        code.when(self._burn(WORK_OF_A_TRIP, indices).test("lt", 0), self._poll)
        code.jump(f"{name}.on")
        code.start_block(f"{name}.on")
        code.statement(f"%{name}.next = add i64 {index.name}, {loop.step}")
        if loop.symbol:  # The distance is compared, since the next index may be past int64.
            left = stop - index if loop.step > 0 else index - stop
            more = code.value(f"icmp ugt {left}, {abs(loop.step)}", BOOL, 1)
        code.branch(more, name, f"{name}.end")
        code.start_block(f"{name}.end")
