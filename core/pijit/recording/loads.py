"""Works out from sizes how much each kernel did in a timed run, and finds the machine's limits.

The bytes are the fewest that a run must move: each element that it reads, once, and each that it
writes, once. An op counts as the additions that its cost stands for, and a multiply-add as one.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pijit.backends.protocol import Lowering
from pijit.fusion.kernels import FusedGraph, FusedKernel, Member
from pijit.ir import ops
from pijit.ir.graph import Node, OpKind
from pijit.ir.symbolic import Dim, call, constant_term, product, resolve, symbols_in
from pijit.ir.windows import window
from pijit.native import limits
from pijit.native.kernels.plan import work_of
from pijit.native.llvm.linking import CACHE_LINE
from pijit.native.runtime.timing import Label, RunTimes
from pijit.program import control
from pijit.program.control import Step
from pijit.program.cores import WORK_WORTH_SHARING, CoreKind
from pijit.recording.cpu_kernels import timed_parts
from pijit.trace.events import Load

SHORTEST_RUN = 2000
"""Nanoseconds. In less, reading the clock is much of what is measured."""
SAMPLED_TRIPS = 4
"""Sizes that depend on a loop's index are taken at so many places, evenly spread."""
_MOST = 1e18
Symbols = Mapping[str, int]


class _Access(NamedTuple):
    """The reads, or the writes, of one array."""

    group: int
    is_write: bool


class _Formulas(NamedTuple):
    """One run of a kernel, in terms of symbols."""

    operations: Dim
    operand_bytes: Dim
    """The operations, each times the size of its numbers."""
    moved: dict[_Access, tuple[Dim, Dim]]
    """The bytes that are touched, and those that the array has."""


class _Runs(NamedTuple):
    """Some runs of a kernel that have the same sizes."""

    kernel: int
    symbols: Symbols
    times: float


class _Unknown(Exception):
    """Raised with the reason why the work cannot be told from the call's sizes."""


def _bytes_of(value: Node) -> Dim:
    """Return the bytes that memory moves for a value. Short gaps come along with its elements."""
    type = value.type
    moving = [
        (n, stride) for n, stride in zip(type.shape, type.strides, strict=True) if stride != 0
    ]
    steps = [abs(stride) if isinstance(stride, int) else CACHE_LINE for _, stride in moving]
    return product([n for n, _ in moving]) * min(
        min(steps, default=1) * type.dtype.itemsize, CACHE_LINE
    )


def _operations(member: Member) -> Dim:
    node, kind = member.node, member.node.op.kind
    if kind is OpKind.CONTRACTION:
        return node.type.size * node.inputs[0].type.shape[-1]
    if kind is OpKind.REDUCTION or node.op is ops.SCAN:
        return node.inputs[0].type.size
    is_arithmetic = kind is OpKind.ELEMENTWISE and node.op is not ops.COPY
    return node.type.size * node.op.cost if is_arithmetic else 0


def _accesses(kernel: FusedKernel, fused: FusedGraph) -> Iterator[tuple[Node, bool, Dim]]:
    """Yield each window on memory, whether it is written, and its bytes."""
    made = {each.node for each in kernel.members if each.node.op.kind is not OpKind.WRITE}
    for member in kernel.members:
        node = member.node
        for value, axes in member.reads():
            if value in fused.homes and value.root not in made and value.root.type.rank:
                is_picked = node.op is ops.GATHER and axes is None
                yield value, False, _bytes_of(node if is_picked else value)
        if member.stored and member.target.root.type.rank:
            is_picked = node.op in (ops.SCATTER, ops.PLACE)
            yield member.target, True, _bytes_of(node.inputs[1] if is_picked else member.target)


def _formulas(kernel: FusedKernel, fused: FusedGraph) -> _Formulas:
    shifts: dict[tuple[_Access, Dim, Dim, Dim], set[int]] = defaultdict(set)
    for value, is_write, size in _accesses(kernel, fused):
        offset, access = window(value).offset, _Access(fused.groups[value], is_write)
        shift = constant_term(offset)
        shifts[access, size, _bytes_of(value.root), offset - shift].add(shift)
    moved: dict[_Access, tuple[Dim, Dim]] = {}
    for (access, size, whole, _), starts in shifts.items():
        # Windows that are one another shifted, as in a stencil, mostly cover the same bytes.
        touched = call("min", size * len(starts), size + max(starts) - min(starts))
        moved[access] = moved.get(access, (0, 0))[0] + touched, whole
    counts = [(_operations(each), each.node) for each in kernel.members]
    sizes = (n * max(x.type.dtype.itemsize for x in (node, *node.inputs)) for n, node in counts)
    return _Formulas(sum(n for n, _ in counts), sum(sizes), moved)


class Loads:
    """Finds the ``Load`` of each kernel and inline loop in one timed run."""

    def __init__(self, cpu: Lowering, measured: RunTimes) -> None:
        self._fused, self._module, self._symbols = cpu.fused, cpu.tiling.module, measured.symbols
        self._kernels, self._formulas = cpu.fused.kernels, dict[int, _Formulas]()
        self._runs, self._times = Counter[Label](), Counter[Label]()
        for task in measured.tasks:
            self._runs[label := Label(task.kernel, task.node)] += task.task == 0
            self._times[label] += task.end - task.start
        parts = timed_parts(self._module, self._module.steps)
        self._loops = {each.node: each for each in parts if isinstance(each, control.Loop)}
        self._around: dict[int, tuple[control.Loop, ...]] = {}
        """By kernel, the loops that it is in."""
        self._are_shared: dict[int, bool] = {}
        self._survey(self._module.steps, ())

    def _survey(self, steps: Sequence[Step], loops: tuple[control.Loop, ...]) -> None:
        for step in steps:
            if isinstance(step, control.Run):
                operations = self._module.functions[step.function].operations
                works = [work_of(each.program) for each in operations]
                for each, work in zip(operations, works, strict=True):
                    self._around[each.kernel] = loops
                    together = work if symbols_in(tuple(works)) else sum(works)
                    with contextlib.suppress(_Unknown):
                        amount = _value(together, self._symbols)
                        self._are_shared[each.kernel] = amount >= WORK_WORTH_SHARING
            elif isinstance(step, control.Branch):
                self._survey(step.then + step.otherwise, loops)
            elif isinstance(step, control.Loop):
                self._survey(step.body, (*loops, step))

    def _formulas_of(self, kernel: int) -> _Formulas:
        if kernel not in self._formulas:
            self._formulas[kernel] = _formulas(self._kernels[kernel], self._fused)
        return self._formulas[kernel]

    def _sampled(self, kernel: int, counted_from: control.Loop | None = None) -> list[_Runs]:
        """Return a kernel's runs in one run of a loop, or with none a sample that weighs 1."""
        loops, formulas = self._around[kernel], self._formulas_of(kernel)
        needed = symbols_in((formulas.operations, tuple(formulas.moved.values())))
        first = len(loops) if counted_from is None else [*map(id, loops)].index(id(counted_from))
        for place, loop in reversed(list(enumerate(loops))):
            if place >= first or loop.symbol in needed:
                needed |= symbols_in((loop.start, loop.stop))
        found = [_Runs(kernel, self._symbols, 1)]
        for place, loop in enumerate(loops):
            if place >= first or loop.symbol in needed:
                trips = (_trips(x, loop, loop.symbol in needed, place >= first) for x in found)
                found = [each for some in trips for each in some]
        return found

    def _of_loop(self, loop: control.Loop) -> list[_Runs]:
        """Return the runs that one run of an inline loop is sure to make: none of a branch's."""

        def sure(steps: Sequence[Step]) -> Iterator[int]:
            for step in steps:
                if isinstance(step, control.Run):
                    yield from (x.kernel for x in self._module.functions[step.function].operations)
                elif isinstance(step, control.Loop):
                    yield from sure(step.body)

        if any(not each.is_safepoint for each in control.exits_in([loop])):
            raise _Unknown("it may hand over to Python after any trip")
        return [runs for kernel in sure(loop.body) for runs in self._sampled(kernel, loop)]

    def _totals(self, sample: Sequence[_Runs]) -> tuple[float, float, dict[_Access, float]]:
        operations = operand_bytes = 0.0
        moved: dict[_Access, float] = defaultdict(float)
        for kernel, symbols, times in sample:
            formulas = self._formulas_of(kernel)
            operations += times * _value(formulas.operations, symbols)
            operand_bytes += times * _value(formulas.operand_bytes, symbols)
            for access, (touched, whole) in formulas.moved.items():
                most = max(_value(whole, symbols), moved[access])
                moved[access] = min(moved[access] + times * _value(touched, symbols), most)
        return operations, operand_bytes, moved

    def of(self, label: Label) -> Load:
        runs, spent = self._runs[label], self._times[label]
        is_small = label.kernel is not None and self._are_shared.get(label.kernel) is False
        try:
            if not runs:
                raise _Unknown("it ran only after the tasks that were listed")
            if spent < SHORTEST_RUN * runs:
                raise _Unknown(f"a run takes under {SHORTEST_RUN // 1000} µs, too short to compare")
            if label.node in self._loops:
                sample = self._of_loop(self._loops[label.node])
            elif label.kernel is None or self._kernels[label.kernel].core is CoreKind.HOST:
                raise _Unknown("its work is done outside pijit's kernels")
            else:
                sample = self._sampled(label.kernel)
            operations, operand_bytes, moved = self._totals(sample)
            read, written = (sum(moved[x] for x in moved if x.is_write is w) for w in (False, True))
            held = {x.group: max(moved[x], moved.get(_Access(x.group, True), 0)) for x in moved}
            size, writes = limits.tested_size(int(sum(held.values()))), 4 * written > read
            most_bytes = limits.bytes_per_second(size, writes) if moved else 0
        except _Unknown as why:
            return Load(runs, spent, is_small, str(why))
        except MemoryError:
            return Load(runs, spent, is_small, "there was no memory to measure the limit in")
        most = limits.operand_bytes_per_second() * operations / max(operand_bytes, 1)
        amounts = min(read + written, _MOST), min(operations, _MOST)
        return Load(runs, spent, is_small, "", *amounts, most_bytes, most, size)


def _value(dim: Dim, symbols: Symbols) -> int:
    if not symbols_in(dim) <= symbols.keys():
        raise _Unknown("its size depends on the data")
    return max(int(resolve(dim, symbols)), 0)


def _trips(runs: _Runs, loop: control.Loop, is_needed: bool, is_counted: bool) -> Iterator[_Runs]:
    """Yield what some runs become inside one more loop. Uncounted trips share their weight."""
    if not loop.symbol or (loop.source and is_counted):
        raise _Unknown("the data decide how many trips it makes")
    if not symbols_in((loop.start, loop.stop)) <= runs.symbols.keys():
        raise _Unknown("the data decide how many trips it makes")
    start, stop = resolve((loop.start, loop.stop), runs.symbols)
    trips = range(start, stop, loop.step)
    count = min(len(trips), SAMPLED_TRIPS if is_needed else 1)
    for number in range(count):
        symbols = {**runs.symbols, loop.symbol: trips[(2 * number + 1) * len(trips) // (2 * count)]}
        yield _Runs(runs.kernel, symbols, runs.times * (len(trips) if is_counted else 1) / count)
