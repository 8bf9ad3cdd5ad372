"""Emits the functions that run a routine's sweeps on the pool, and the control program's calls.

A routine never reports anything. After a floating-point flag, an error or shapes that do not fit,
the control program makes the same host op in Python, which gives the same bits or NumPy's message.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from pijit.emitter.calls.versions import IS_TESTED
from pijit.ir import float_errors
from pijit.ir.routines.forms import routine_of
from pijit.ir.routines.sweeps import PLAIN, RECIPROCAL_ROOT, Number, Place, Routine, Sweep
from pijit.ir.symbolic import Dim, product, symbols_in
from pijit.ir.types import BOOL, INT64, TensorType
from pijit.native.llvm.builder import FunctionBuilder, Index, LLVMValue, element_type
from pijit.native.llvm.linking import address, immortal, words
from pijit.native.math.elementwise import cast
from pijit.native.math.indices import IndexEmitter
from pijit.native.routines import loops
from pijit.native.routines.interface import INT32, BoundLoop
from pijit.program.control import HostCall
from pijit.program.cores import WORK_WORTH_SHARING

DONE, NEEDS_PYTHON, RAISED = range(3)
"""What a routine's function returns."""
_FUNCTION, _WATCHED, _TROUBLE, _ROWS_PER_TASK, FIRST_POINTER = range(5)
"""The words of its arguments. The symbols follow the pointers."""
MOST_TASKS = 64
RESTS = 16
"""After trouble, so many calls go straight to Python, so that lasting trouble costs little."""


class Bound(NamedTuple):
    """A host op's routine, with the loop of each sweep."""

    routine: Routine
    loops: tuple[BoundLoop, ...]
    types: tuple[TensorType, ...]

    @property
    def symbols(self) -> list[str]:
        return sorted(symbols_in(tuple((type.shape, type.strides) for type in self.types)))

    @property
    def work(self) -> Dim:
        return sum(product(sweep.shape) * sweep.cost for sweep in self.routine)


def bound(step: HostCall) -> Bound | None:
    """Return how to run a host op natively, or None if it needs Python."""
    if step.symbols or not IS_TESTED:  # A newer NumPy's wrappers may do otherwise.
        return None
    operands, results = (tuple(x.type for x in side) for side in (step.arguments, step.results))
    routine = routine_of(step.call, operands, results)
    if routine is None or loops.sweep_runner() is None:
        return None
    found = tuple(filter(None, map(loops.loop_of, routine)))
    return Bound(routine, found, operands + results) if len(found) == len(routine) else None


@cache
def _record(loop: BoundLoop) -> int:
    return address(immortal(words(*loop)))


class RoutineWriter:
    """The emitter of a module's routines. Equal ones share their functions."""

    def __init__(self, definitions: dict[str, str]) -> None:
        self.definitions = definitions
        self._loops: dict[str, tuple[Sweep, BoundLoop]] = {}
        self._names: dict[Bound, str] = {}

    def imports(self) -> dict[str, int]:
        """Return the addresses that the linker must supply, so that the code holds none."""
        records = {name: _record(loops.quickest(*pair)) for name, pair in self._loops.items()}
        return records and records | {"run_sweep": loops.sweep_runner() or 0}

    def function(self, routine: Bound) -> str:
        """Return the name of a function of a frame, the arguments and a label."""
        if routine not in self._names:
            name = self._names[routine] = f"routine{len(self._names)}"
            self.definitions["run_sweep"] = "declare void @run_sweep(ptr, i64, ptr)"
            self.definitions[name] = self._whole(name, routine)
        return self._names[routine]

    def _begin(self, routine: Bound) -> tuple[FunctionBuilder, list[str], IndexEmitter]:
        code, count = FunctionBuilder(self.definitions), len(routine.types)
        pointers = [code.word("%arguments", FIRST_POINTER + n, "ptr") for n in range(count)]
        names = enumerate(routine.symbols, FIRST_POINTER + count)
        return code, pointers, IndexEmitter(code, {x: code.word("%arguments", n) for n, x in names})

    def _whole(self, name: str, routine: Bound) -> str:
        code, pointers, indices = self._begin(routine)

        def go_on_if(test: LLVMValue, otherwise: str) -> None:
            code.branch(test, block := code.fresh("on"), otherwise)
            code.start_block(block)

        rests = code.integer(
            code.register(f"load atomic i64, ptr @{name}.rests monotonic, align 8")
        )
        go_on_if(rests.test("le", 0), "rest")
        go_on_if(_fits(routine, pointers, indices), "python")
        code.set_word("%arguments", _TROUBLE, 0)
        for number, sweep in enumerate(routine.routine):
            rows = f"{name}.{number}"
            self.definitions[rows] = self._rows(rows, routine, number)
            code.set_word("%arguments", _FUNCTION, f"@{rows}", "ptr")
            code.set_word("%arguments", _WATCHED, _watched(sweep))
            go_on_if(_launch(sweep, indices), "raised")
            go_on_if(code.integer(code.word("%arguments", _TROUBLE)).test("eq", 0), "trouble")
        code.statement(f"ret i64 {DONE}")
        for block in ("trouble", "rest"):
            code.start_block(block)
            left = code.integer(RESTS) if block == "trouble" else rests - 1
            code.statement(f"store atomic {left}, ptr @{name}.rests monotonic, align 8")
            code.jump("python")
        for block, status in (("python", NEEDS_PYTHON), ("raised", RAISED)):
            code.start_block(block)
            code.statement(f"ret i64 {status}")
        signature = f"internal i64 @{name}(ptr %frame, ptr %arguments, i64 %label) noinline"
        return f"@{name}.rests = internal global i64 0\n{code.function(signature)}"

    def _rows(self, name: str, routine: Bound, number: int) -> str:
        """Return the function that calls a sweep's loop on each evenly spaced run of rows."""
        sweep, record = routine.routine[number], f"{name}.loop"
        self._loops[record] = sweep, routine.loops[number]
        code, pointers, indices = self._begin(routine)
        function, context, auxiliary = (code.word(f"@{record}", n, "ptr") for n in range(3))
        starts = [_start(operand, pointers, indices) for operand in sweep.operands]
        places = code.variable(f"[{len(starts)} x ptr]")
        sizes = _array(code, [0, *map(indices, sweep.core_sizes)])
        steps = _array(code, [*map(indices, sweep.steps[-1] + sweep.core_steps)])
        count = code.integer(code.word("%arguments", _ROWS_PER_TASK))
        first = count * code.integer("%task")
        end = (first + count).intrinsic("smin", code.integer(indices(product(sweep.shape))))

        def run(_: Index, values: Sequence[LLVMValue]) -> list[LLVMValue]:
            row, status = values
            at, rest, length = list(starts), row, end - row
            for axis in reversed(range(len(sweep.shape))):
                size, index = code.integer(indices(sweep.shape[axis])), rest
                if axis:
                    index, rest = rest.binary("urem", size), rest.binary("udiv", size)
                if axis and axis == len(sweep.shape) - 1:
                    length = length.intrinsic("smin", size - index)
                moves = (code.scale(index.name, indices(step)) for step in sweep.steps[axis])
                at = list(map(code.offset, at, moves))
            for place, pointer in enumerate(at):
                code.set_word(places, place, pointer, "ptr")
            code.set_word(sizes, 0, length.name)
            given = ", ".join(f"ptr {x}" for x in (context, places, sizes, steps, auxiliary))
            return [row + length, status | code.value(f"call i32 {function}({given})", INT32, 1)]

        start = [first, code.constant(0, INT32)]
        _, status = code.fold(
            0, count.name, 1, run, start, lambda values: values[0].test("lt", end)
        )
        code.statement(f"ret {status}")
        text = code.function(f"internal i32 @{name}(ptr %arguments, i64 %task)")
        return f"@{record} = external global [3 x ptr]\n{text}"


def _watched(sweep: Sweep) -> int:
    """Return the flags that NumPy would report. It looks at none after a sort or a search."""
    return float_errors.ALL_WATCHED if sweep.loop.ufunc or sweep.loop.name == "histogram" else 0


def _fits(routine: Bound, pointers: Sequence[str], indices: IndexEmitter) -> LLVMValue:
    """Emit the test that the shapes match, that no array is empty, and that each is aligned."""
    code = indices.code
    faults, fits = code.integer(0), code.constant(True, BOOL)
    for zero in dict.fromkeys(zero for sweep in routine.routine for zero in sweep.zeros):
        faults |= code.integer(indices(zero))
    for pointer, type in zip(pointers, routine.types, strict=True):
        faults |= code.value(f"ptrtoint ptr {pointer} to i64", INT64, 1) & type.dtype.alignment - 1
    cores = (size for sweep in routine.routine for size in sweep.core_sizes)
    for size in dict.fromkeys([*cores, *(n for type in routine.types for n in type.shape)]):
        if not isinstance(size, int) or size <= 0:
            fits &= code.integer(indices(size)).test("gt", 0)
    return fits & faults.test("eq", 0)


def _launch(sweep: Sweep, indices: IndexEmitter) -> LLVMValue:
    """Emit the run of a sweep's tasks, and return whether no exception was set."""
    code = indices.code
    rows = code.integer(indices(product(sweep.shape)))
    work = rows * code.integer(indices(sweep.cost))
    rows_together, least_work = loops.task_size(sweep)
    wanted = work.test("ge", WORK_WORTH_SHARING).select(work.binary("udiv", 2 * least_work) * 2, 1)
    wanted = wanted.intrinsic("umin", MOST_TASKS if sweep.is_shared else 1)
    each = (rows + wanted - 1).binary("udiv", wanted).intrinsic("umax", 1)
    each = (each + rows_together - 1) & -rows_together
    code.set_word("%arguments", _ROWS_PER_TASK, each.name)
    tasks = (rows + each - 1).binary("udiv", each)
    given = f"ptr %frame, ptr @run_sweep, i64 %label, {tasks}, {work}"
    return code.value(f"call i1 @run_grid({given})", BOOL, 1)


def _array(code: FunctionBuilder, items: Sequence[Index]) -> str:
    array = code.variable(f"[{len(items)} x i64]")
    for number, item in enumerate(items):
        code.set_word(array, number, item)
    return array


def _start(operand: Place | Number, pointers: Sequence[str], indices: IndexEmitter) -> str:
    """Return the address of an operand's first row."""
    code = indices.code
    if isinstance(operand, Place):
        return code.offset(pointers[operand.number], indices(operand.offset))
    if isinstance(operand.value, float):
        value = code.constant(operand.value, operand.dtype)
    else:
        value = cast(code.integer(indices(operand.value)), operand.dtype)
    if operand.formula == RECIPROCAL_ROOT:
        value = value.intrinsic("sqrt")
    variable = code.variable(element_type(operand.dtype))
    code.store(variable, value if operand.formula == PLAIN else value.like(1) / value)
    return variable
