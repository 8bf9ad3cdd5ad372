"""Turns a tile program into LLVM IR that runs any task of its grid."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pijit.ir.summation import UNORDERED
from pijit.ir.symbolic import Dim, symbols_in
from pijit.native.kernels import lanes
from pijit.native.kernels.elements import moved, windows_of
from pijit.native.kernels.gemm import emit_product
from pijit.native.kernels.nests import LoopNestEmitter
from pijit.native.kernels.ordered import emit_ordered
from pijit.native.kernels.plan import LoopPlan, plan
from pijit.native.kernels.terms import axes_of, result_of
from pijit.native.llvm import registers
from pijit.native.llvm.builder import FunctionBuilder, Index
from pijit.native.math.indices import IndexEmitter
from pijit.program.cores import CoreKind
from pijit.program.tiles import LOOP, LOOP_INDEX, ORDERED, TileOp, TileProgram, grid_name

PARAMETERS = "ptr noalias %arguments, i64 %task, ptr %scratch"
"""The arguments are each operand's address, and then the value of each of the program's symbols."""
_ANY_LENGTH = 1 << 62


class NativeKernel(NamedTuple):
    """A kernel's LLVM code, and the bytes of scratch memory that a task needs."""

    body: str
    definitions: tuple[tuple[str, str], ...]
    """The key and the text of each thing that it needs, which a module holds once."""
    scratch_size: int

    def text(self, name: str) -> str:
        """Return its function, under this name."""
        return f"define void @{name}({PARAMETERS}) nounwind {{\n{self.body}\n}}"


def _places(program: TileProgram, indices: IndexEmitter, task: Index) -> dict[str, Index]:
    """Emit a task's index along each axis of the grid, and return them by symbol."""
    code = indices.code
    places: dict[str, Index] = {grid_name(axis): 0 for axis in range(len(program.grid))}
    cut = [axis for axis, count in enumerate(program.grid) if count not in (0, 1)]
    for axis in reversed(cut[1:]):
        count = indices(program.grid[axis])
        places[grid_name(axis)] = code.register(f"urem i64 {task}, {count}")
        task = code.register(f"udiv i64 {task}, {count}")
    return places | {grid_name(axis): task for axis in cut[:1]}


def _in_one_trip(body: Sequence[TileOp], planned: LoopPlan, trips: Dim) -> LoopPlan | None:
    """Return a plan that takes a streamed axis whole, or None if something is kept along it.

    The axis then needs no chunks, and its sum is one sum. A sum in a fixed order must be that, so
    it computes again what it would have kept.
    """
    for number, axis in planned.axes.items():
        if LOOP_INDEX not in symbols_in(axis.valid):
            continue
        total = (trips - 1) * axis.size + axis.last if axis.total is None else axis.total
        whole = axis._replace(size=_ANY_LENGTH, valid=total, last=total)
        axes = {**planned.axes, number: whole}
        if not any(number in term.axes for term in planned.kept):
            return planned._replace(axes=axes)
        if any(op.is_reduction and op.axis == number and op.method != UNORDERED for op in body):
            return plan(body, axes, registers.host(), vector=planned.vector_axis)
    return None


def _emit_vector_task(
    program: TileProgram, pointers: Sequence[str], indices: IndexEmitter, scratch: str
) -> int:
    """Plan and emit one task of a vector kernel, and return its bytes of scratch."""
    body: Sequence[TileOp] = program.ops[1:-1] if program.ops[0].opcode == LOOP else program.ops
    axes, trips = axes_of(program, body), program.trips
    planned = plan(body, axes, registers.host())
    if trips != 1 and (whole := _in_one_trip(body, planned, trips)):
        planned, trips = whole, 1
    rows = lanes.jammed_axis(body, axes, planned.vector_axis) if trips == 1 else None
    code, sizes = indices.code, [0]

    def trip(index: Index) -> None:
        inner = indices.with_symbols({LOOP_INDEX: index})
        extents = {number: inner(axis.valid) for number, axis in planned.axes.items()}
        windows = windows_of(body, pointers, inner)

        def part(own: LoopPlan, starts: Mapping[int, Index], lengths: Mapping[int, Index]) -> None:
            cells = moved(code, body, windows, starts)
            sizes.append(
                LoopNestEmitter(
                    own, inner, cells, {**extents, **lengths}, scratch, starts
                ).generate()
            )

        if rows is None:
            part(planned, {}, {})
            return
        count, axis = lanes.JAMMED_ROWS, axes[rows]
        few = {**planned.axes, rows: axis._replace(size=count, valid=count, last=count)}
        jammed = plan(body, few, registers.host(), stages=False, vector=planned.vector_axis)
        whole = code.round_down(extents[rows], count)
        code.repeat(0, whole, count, lambda start: part(jammed, {rows: start}, {rows: count}))
        if not isinstance(axis.last, int) or axis.last % count or axis.size % count:
            part(planned, {rows: whole}, {rows: code.subtract(extents[rows], whole)})

    code.repeat(0, indices(trips), 1, trip)
    return max(sizes)


def emit_task(
    program: TileProgram, pointers: Sequence[str], indices: IndexEmitter, task: Index, scratch: str
) -> int:
    """Emit one task, given each operand's address, and return the bytes of scratch it needs."""
    if program.ops[0].opcode in ORDERED:
        for op in program.ops:
            with indices.code.at_tile(result_of(op).magic):
                emit_ordered(op, pointers, indices)
        return 0
    indices = indices.with_symbols(_places(program, indices, task))
    if program.core is CoreKind.WRAP:
        with indices.code.at_tile(result_of(program.ops[0]).magic):
            return emit_product(program, pointers, indices, scratch)
    return _emit_vector_task(program, pointers, indices, scratch)


def generate_kernel(program: TileProgram) -> NativeKernel:
    """Return a function that runs whichever task of the program it is given."""
    code = FunctionBuilder({})
    count = sum(1 for _ in program.global_tensors())
    pointers = [code.word("%arguments", number, "ptr") for number in range(count)]
    symbols = {s: code.word("%arguments", n) for n, s in enumerate(program.symbols(), count)}
    scratch_size = emit_task(program, pointers, IndexEmitter(code, symbols), "%task", "%scratch")
    code.statement("ret void")
    return NativeKernel("\n".join(code.lines), tuple(code.definitions.items()), scratch_size)
