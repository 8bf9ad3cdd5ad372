"""Decides how a tile program becomes loops: its sweeps, their order, and what they keep."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from pijit.ir import ops, summation
from pijit.ir.symbolic import Dim, product
from pijit.ir.types import BOOL
from pijit.native.kernels import lanes
from pijit.native.kernels.terms import POSITION_TEST, Axis, Term, needed_by, translate, window_of
from pijit.native.llvm.registers import Registers
from pijit.program.cores import access_cost
from pijit.program.tensors import RawTensor
from pijit.program.tiles import (
    COPY_IN,
    COPY_OUT,
    END_LOOP,
    IOTA,
    MATMUL_ADD,
    ORDERED,
    TileOp,
    TileProgram,
    marked_pair,
)

REGISTERS_PER_VALUE = 4
"""Vectors wider than a register give the CPU independent work to overlap."""
MAX_LANES = 64
MAX_WIDE_COST = 400
"""Registers' worth of ops in a loop. More overlap no better, and take longer to compile."""
WORTH_KEEPING = 3
"""An op that costs this much is saved in scratch memory, where a cheaper one is computed again."""
MAX_KEPT_ELEMENTS = 1 << 16
MAX_SHARED_REDUCTIONS = 8
BAND = 8
"""Rows that a reduction down the columns takes at a time. The CPU can prefetch this many."""
CACHED_BYTES = 1 << 17
"""A tile of this size stays in cache in whatever order it is read."""
UNCACHED_BYTES = 1 << 21
_NEED_POSITIONS = (IOTA, POSITION_TEST, ops.GATHER.name)


class Sweep(Struct, eq=False):
    """One loop nest: reductions along one axis, or stores of one shape, and what feeds them."""

    sinks: list[Term]
    order: list[int] = field(default_factory=list)
    """Its own loops, outermost first, without the one that is reduced."""
    body: list[Term] = field(default_factory=list)
    saved: frozenset[Term] = frozenset()
    """What it takes from earlier sweeps."""
    is_banded: bool = False
    """Whether the reduced axis is the outermost loop too, by bands, so that rows are read whole."""
    ahead: list[Term] = field(default_factory=list)
    """The loads and stores of the task whose later rows it asks the caches for."""

    @property
    def along(self) -> int | None:
        return self.sinks[0].along

    @property
    def axes(self) -> frozenset[int]:
        return self.sinks[0].axes


class LoopPlan(NamedTuple):
    """The loops of one task, and the axis and width of their vectors."""

    axes: Mapping[int, Axis]
    staging: list[Sweep]
    """Each fills scratch memory with a costly term that the loops would repeat."""
    outer: list[int]
    """The axes that every sweep shares. Their loops enclose all the sweeps."""
    sweeps: list[Sweep]
    kept: list[Term]
    """What goes through scratch memory from one sweep to a later one."""
    vector_axis: int | None
    lanes: int
    per_register: int
    mixes_lanes: bool = False
    """Whether elements are in the lanes in another order than in memory."""

    def __str__(self) -> str:
        """Describe the plan for a comment in the IR. Axes are numbered as in the tile program."""
        looped = {axis for sweep in self.sweeps for term in sweep.body for axis in term.axes}
        facts = {
            f"{self.lanes} lanes along axis {self.vector_axis}": self.vector_axis is not None,
            f"axes {sorted(self.axes.keys() - looped)} written out": self.axes.keys() - looped,
            f"{len(self.sweeps)} sweeps": len(self.sweeps) > 1,
            "pairs split within their groups of lanes": self.mixes_lanes,
            "rows read by bands": any(sweep.is_banded for sweep in self.sweeps),
            "later rows prefetched": any(sweep.ahead for sweep in self.sweeps),
            f"scratch memory keeps {len(self.kept)} of the values": self.kept,
        }
        return ", ".join(fact for fact, holds in facts.items() if holds) or "one element"


def is_uncached(tensor: RawTensor) -> bool:
    """Return whether a tensor may be too large to be in a core's own caches."""
    pairs = zip(tensor.shape, tensor.strides, strict=True)
    size = product(length for length, stride in pairs if stride != 0)
    return not isinstance(size, int) or size * tensor.dtype.itemsize >= UNCACHED_BYTES


def _cost(op: TileOp) -> int:
    window = window_of(op)
    return access_cost(window.raw.strides, window.raw.dtype.itemsize) if window else op.cost


def work_of(program: TileProgram) -> Dim:
    """Estimate the element operations of all the tasks together."""
    if program.ops[0].opcode in ORDERED:
        return 8 * product(program.ops[0].operands[-1].valid)
    body, opcodes = program.ops, [op.opcode for op in program.ops]
    multiplies: Dim = 0
    if MATMUL_ADD in opcodes:
        left = body[opcodes.index(COPY_IN)].operands[0].raw
        body, multiplies = body[opcodes.index(END_LOOP) + 1 :], left.shape[-1] * left.dtype.itemsize
    results = [(op.result, _cost(op)) for op in body if op.result]
    windows = [window for op in body if (window := window_of(op))]
    extents, tile = list(program.grid), 1
    for axis in range(len(extents)):
        size = max(result.shape[axis] for result, _ in results)
        known = (window.raw.shape[axis] for window in windows if axis in window.axes)
        extents[axis], tile = next(known, size * extents[axis]), tile * size
    each = -(-sum(math.prod(result.shape) * cost for result, cost in results) // tile)
    return product(extents) * (each + multiplies // 4)


def _group(terms: Sequence[Term]) -> list[Sweep]:
    """Group reductions and stores into sweeps. The last store may be in place, so stays last."""
    sweeps: list[Sweep] = []
    ready: dict[Term, int] = {}
    waiting: list[Term] = []
    for term in terms:
        first = ready[term] = max((ready[operand] for operand in term.operands), default=0)
        if term.opcode == COPY_OUT:
            waiting.append(term)
        if term.along is None:
            continue
        alike = (
            number
            for number, sweep in enumerate(sweeps[first:], first)
            if (sweep.axes, sweep.along) == (term.axes, term.along)
            and sweep.sinks[0].method == term.method
            and len(sweep.sinks) < MAX_SHARED_REDUCTIONS
        )
        if (number := next(alike, len(sweeps))) == len(sweeps):
            sweeps.append(Sweep([]))
        # A store that comes before a reduction is not in place, so can be done on the way.
        early = [x for x in waiting if x.axes == term.axes | {term.along} and ready[x] <= number]
        sweeps[number].sinks += [term, *early]
        waiting, ready[term] = [x for x in waiting if x not in early], number + 1
    stores: dict[frozenset[int], list[Term]] = {}
    for term in waiting:
        stores[term.axes] = [*stores.pop(term.axes, []), term]
    return sweeps + [Sweep(sinks) for sinks in stores.values()]


def _stores_a_pair(store: Term) -> bool:
    return len(store.operands) == 2 and not store.op.is_masked_store


class _LoopPlanner:
    """A task's terms grouped into sweeps, with the order of each sweep's loops."""

    def __init__(self, terms: list[Term], axes: Mapping[int, Axis], vector: int | None) -> None:
        self.terms, self.axes, self.vector = terms, axes, vector
        self.sweeps = _group(terms)
        for sweep in self.sweeps:
            sweep.is_banded = self._reads_columns(sweep)
        shared = frozenset.intersection(*(sweep.axes for sweep in self.sweeps))
        self.outer = shared - {vector} if any(s.is_banded for s in self.sweeps) else shared
        for sweep in self.sweeps:
            sweep.order = self.ordered(sweep.axes - self.outer)

    def ordered(self, axes: Iterable[int]) -> list[int]:
        """Return axes in the order of their loops, with the vector axis innermost."""
        return sorted(axes, key=lambda axis: (axis == self.vector, axis))

    def elements(self, axes: Iterable[int]) -> int:
        return math.prod(self.axes[axis].size for axis in axes)

    def _reads_columns(self, sweep: Sweep) -> bool:
        """Return whether going down one vector's columns touches a little of many rows."""
        along, vector = sweep.along, self.vector
        if along is None or vector not in sweep.axes or self.axes[along].size <= 2 * BAND:
            return False
        if sweep.sinks[0].method in summation.TOTALS:  # A pairwise sum cannot stop between bands.
            return False
        body = needed_by(sweep.sinks, self.terms)
        sizes = [x.dtype.itemsize for x in body if x.stride(along) != 0 and x.stride(vector) == 1]
        row = self.axes[vector].size * max(sizes, default=0)
        return row > 2 * MAX_LANES and row * self.axes[along].size >= CACHED_BYTES

    def is_strided(self, term: Term) -> bool:
        return term.stride(self.vector) not in (0, 1)

    def _is_costly(self, term: Term) -> bool:
        return term.cost >= WORTH_KEEPING or (term.opcode == COPY_IN and self.is_strided(term))

    def staged(self) -> list[Term]:
        """Return the costly terms that an outer loop would repeat, and that follow no reduction."""
        late: set[Term] = set()
        for term in self.terms:
            if term.along is not None or not late.isdisjoint(term.operands):
                late.add(term)
        chosen: list[Term] = []
        for sweep in self.sweeps:
            loops = [*self.ordered(self.outer), *sweep.order, sweep.along]
            earlier = (x for x in late if x.along is not None and x not in sweep.sinks)
            for term in needed_by(sweep.sinks, self.terms, earlier):
                if term in late or not term.axes or not self._is_costly(term):
                    continue
                around = loops[: max(map(loops.index, term.axes))]
                repeats = self.elements(a for a in around if a is not None and a not in term.axes)
                if repeats >= 4 and self.elements(term.axes) <= MAX_KEPT_ELEMENTS:
                    chosen.append(term)
        stores = [term for term in self.terms if term.opcode == COPY_OUT]
        return [term for term in needed_by(stores, self.terms, chosen) if term in chosen]

    def connect(self, sweeps: Sequence[Sweep]) -> list[Term]:
        """Give each sweep its body, and return the terms that pass from one to a later one."""
        done: set[Term] = set()
        kept: dict[Term, None] = {}
        for sweep in sweeps:
            sweep.body = needed_by(sweep.sinks, self.terms, done)
            sweep.saved = frozenset(done.intersection(sweep.body))
            kept |= dict.fromkeys(term for term in sweep.body if term in sweep.saved)
            kept |= dict.fromkeys(x for x in sweep.sinks if sweep.is_banded and x.along is not None)
            done.update(sweep.sinks)
            if sweep in self.sweeps:
                costly = filter(self._is_costly, sweep.body)
                done.update(
                    x for x in costly if self.elements(x.axes - self.outer) <= MAX_KEPT_ELEMENTS
                )
        return list(kept)

    def plan_prefetches(self) -> None:
        """Have the longest of a row's sweeps fetch later rows, since memory would idle in it."""
        vector = self.vector
        sweeps = [x for x in self.sweeps if vector in x.axes | {x.along} and not x.is_banded]
        if len(sweeps) < 2 or not self.outer or vector in self.outer:
            return
        longest = max(sweeps, key=lambda sweep: sum(term.cost for term in sweep.body))
        longest.ahead = [
            term
            for term in self.terms
            if term.stride(vector) == 1
            and term.stride(max(self.outer)) != 0
            and term.axes <= longest.axes | {longest.along}
            and (window := window_of(term.op))
            and is_uncached(window.raw)
        ]

    def has_only_pairs(self) -> bool:
        """Return whether the lanes meet memory only as whole pairs, so that any order will do."""
        terms = [term for term in self.terms if self.vector in term.axes]
        accesses = [term for term in terms if window_of(term.op)]
        if len(self.sweeps) > 1 or len({term.dtype.itemsize for term in accesses}) != 1:
            return False
        if any(term.along is not None for term in self.terms):
            return False
        are_pairs = (
            term.stride(self.vector) == 2
            and (marked_pair(term.op) if term.opcode == COPY_IN else _stores_a_pair(term))
            for term in accesses
        )
        return all(are_pairs) and not any(term.opcode in _NEED_POSITIONS for term in terms)

    def _reads_a_run(self, gather: Term) -> bool:
        """Return whether a gather's lanes are neighbours in memory, as in a roll."""
        pairs = zip(gather.operands, gather.op.operands[0].raw.strides, strict=True)
        return [(x.opcode, step) for x, step in pairs if self.vector in x.axes] == [(IOTA, 1)]

    def width(self, register_bytes: int, kept: Sequence[Term]) -> tuple[int, int]:
        """Return the lanes of a value, and those of one register."""
        if self.vector is None:
            return 1, 1
        runs = [x for x in self.terms if x.opcode == ops.GATHER.name and self._reads_a_run(x)]
        counters = {place for gather in runs for place in gather.operands}
        terms = [x for x in self.terms if self.vector in x.axes and x not in counters]
        per_register = register_bytes // max((x.dtype.itemsize for x in terms), default=8)
        totals = max(sum(x.along is not None for x in sweep.sinks) for sweep in self.sweeps)
        registers = min(
            REGISTERS_PER_VALUE,
            max(2 * REGISTERS_PER_VALUE // max(totals, 1), 1),
            MAX_WIDE_COST // max(sum(term.cost for term in terms), 1) + 1,
        )
        lanes = min(per_register * registers, MAX_LANES)
        if any(term.dtype == BOOL for term in terms):  # LLVM takes more bools apart, one by one.
            lanes = min(lanes, register_bytes)
        loads = set(terms).difference(runs)
        made = (x for s in self.sweeps for x in s.body if x not in s.saved and x in loads)
        if any(self.is_strided(term) or term.opcode == ops.GATHER.name for term in made):
            lanes = min(lanes, max(per_register, 8))  # Each lane takes instructions of its own.
        if self.vector in self.outer:  # Scratch memory then holds a whole vector for each element.
            inner = sum(self.elements(term.axes - self.outer) for term in kept)
            lanes = min(lanes, max(MAX_KEPT_ELEMENTS // (inner or 1), 1))
        size = self.axes[self.vector].size
        lanes = 1 << min(lanes, 2 * size - 1).bit_length() - 1
        return lanes, min(per_register, lanes)


def plan(
    body: Sequence[TileOp],
    axes: Mapping[int, Axis],
    registers: Registers,
    stages: bool = True,
    vector: int | None = None,
) -> LoopPlan:
    """Plan the loops for some tile ops. ``stages`` allows staging, and ``vector`` sets the axis."""
    vector = lanes.vector_axis(body, axes, registers.size) if vector is None else vector
    terms = translate(body, axes, lanes.unrolled_axes(body, axes, vector), vector)
    planner = _LoopPlanner(terms, axes, vector)
    staged = planner.staged() if stages else []
    staging = [Sweep([term], planner.ordered(term.axes)) for term in staged]
    kept = planner.connect(staging + planner.sweeps)
    planner.plan_prefetches()
    outer, width = planner.ordered(planner.outer), planner.width(registers.size, kept)
    kept = [term for term in kept if term in staged or not term.axes <= planner.outer]
    mixes_lanes = not kept and planner.has_only_pairs()
    return LoopPlan(axes, staging, outer, planner.sweeps, kept, vector, *width, mixes_lanes)
