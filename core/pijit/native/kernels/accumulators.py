"""The accumulators of the reductions that may go in any order: how each keeps its running total.

A long one works on two levels. A *block* of steps is totalled in the operand's own type, which is
fast, and is then *spilled* into a state, so that neither rounding errors nor overflow build up.
"""

import math
import sys
from collections.abc import Callable, Sequence

import numpy as np

from pijit.ir import ops
from pijit.ir.types import BOOL, DTYPES, INT64, DType
from pijit.native.kernels.plan import LoopPlan
from pijit.native.kernels.terms import FIRST_TRUE, Term
from pijit.native.llvm.builder import FunctionBuilder, Index, LLVMValue
from pijit.native.llvm.features import has_fused_multiply_add
from pijit.native.math.elementwise import apply, cast
from pijit.native.math.indices import IndexEmitter

_INT32 = DTYPES["i32"]
UNLIMITED = 1 << 62
PRODUCT_BLOCK = 128


def _halves(value: LLVMValue) -> tuple[LLVMValue, LLVMValue]:
    half = value.lanes // 2
    return value.shuffle(range(half)), value.shuffle(range(half, 2 * half))


def fold_lanes(
    value: LLVMValue, lanes: int, join: Callable[[LLVMValue, LLVMValue], LLVMValue]
) -> LLVMValue:
    """Join the halves, pairwise, until no more than ``lanes`` are left."""
    while value.lanes > lanes:
        value = join(*_halves(value))
    return value


def _bits(flags: LLVMValue) -> LLVMValue:
    """Pack a vector of bools into an int64, with one bit for each lane."""
    code = flags.code
    packed = code.register(f"bitcast {flags} to i{flags.lanes}")
    if flags.lanes == 64:
        return code.integer(packed)
    return code.value(f"zext i{flags.lanes} {packed} to i64", INT64, 1)


class Accumulator:
    """The accumulator of a plain reduction. ``across`` says that its axis fills the lanes."""

    block = UNLIMITED
    """The most steps between spills."""
    always_spills = False
    state_size = 1

    def __init__(self, code: FunctionBuilder, plan: LoopPlan, term: Term, steps: int) -> None:
        self.code, self.plan, self.term, self.steps = code, plan, term, steps
        self.reduction, self.across = ops.OPS[term.op.opcode], term.along == plan.vector_axis
        self.dtype = self.wide = term.dtype
        self.prepare()

    def prepare(self) -> None:
        """Choose the types and the block."""

    def empty(self, lanes: int) -> LLVMValue:
        """Return the reduction's identity."""
        return self.code.constant(ops.identity(self.reduction, self.dtype), self.dtype, lanes)

    def join(self, total: LLVMValue, other: LLVMValue) -> LLVMValue:
        assert self.reduction.combine is not None
        return apply(self.reduction.combine.name, total, other)

    def add(self, total: LLVMValue, value: LLVMValue, index: Index, count: int) -> LLVMValue:
        """Take in a step. Across lanes, only the first ``count`` of them hold elements."""
        value = cast(value, self.dtype)
        if self.across and count < value.lanes and not self.is_idempotent:
            flags = ", ".join(f"i1 {int(lane < count)}" for lane in range(value.lanes))
            is_there = LLVMValue(self.code, f"<{flags}>", BOOL, value.lanes)
            value = is_there.select(value, self.empty(value.lanes))
        return self.join(total, value)

    @property
    def can_stop(self) -> bool:
        return self.across and self.term.operands[0].dtype == BOOL and self.is_idempotent

    @property
    def is_idempotent(self) -> bool:
        """Whether taking an element twice does no harm."""
        assert self.reduction.combine is not None
        name = self.reduction.combine.name
        return name in ("maximum", "minimum", "and", "or") or (self.dtype == BOOL and name != "xor")

    def should_continue(self, total: LLVMValue) -> LLVMValue:
        """Emit a test that is false once no later element can change the result."""
        return _bits(total ^ self.empty(total.lanes)).test("eq", 0)

    def first_state(self, lanes: int) -> list[LLVMValue]:
        return [cast(self.empty(1), self.wide).widen(self._state_lanes(lanes))] * self.state_size

    def _state_lanes(self, lanes: int) -> int:
        return min(lanes, self.plan.per_register) if self.across else lanes

    def spill(self, state: Sequence[LLVMValue], total: LLVMValue) -> list[LLVMValue]:
        """Return the state with one block's total added to it."""
        narrowed = fold_lanes(total, state[0].lanes, self.join)
        return [self.join(state[0], cast(narrowed, self.wide))]

    def joined_lanes(self, state: Sequence[LLVMValue]) -> list[LLVMValue]:
        return [fold_lanes(state[0], 1, self.join)]

    def settle(self, state: Sequence[LLVMValue]) -> LLVMValue:
        """Return the total that a state stands for."""
        return state[0]

    def finish(self, total: LLVMValue, indices: IndexEmitter, extent: Index) -> LLVMValue:
        """Return the reduction's result, given the total of ``extent`` elements."""
        return cast(total, self.term.dtype)


class _FloatExtreme(Accumulator):
    """A float max or min. NaN is ORed in apart, so the comparison is one instruction."""

    def empty(self, lanes: int) -> LLVMValue:
        """Return the identity. A wide step first joins its halves, to test for NaN once."""
        is_wide = self.across and lanes == self.plan.lanes > self.plan.per_register
        return super().empty(lanes // 2 if is_wide else lanes)

    def _extreme(self, total: LLVMValue, other: LLVMValue) -> LLVMValue:
        relation = "gt" if self.reduction is ops.REDUCE_MAX else "lt"
        return other.test(relation, total).select(other, total)

    def _with_nans_of(self, value: LLVMValue, first: LLVMValue, second: LLVMValue) -> LLVMValue:
        bits = np.dtype(f"i{self.dtype.itemsize}")
        has_nan = first.emit(f"fcmp uno {first}, {second.name}", BOOL).convert("sext", bits)
        return (value.reinterpret(bits) | has_nan).reinterpret(self.dtype)

    def join(self, total: LLVMValue, other: LLVMValue) -> LLVMValue:
        if other.lanes == total.lanes:
            return self._with_nans_of(self._extreme(total, other), other, other)
        low, high = _halves(other)
        return self._with_nans_of(self._extreme(total, self._extreme(low, high)), low, high)

    def finish(self, total: LLVMValue, indices: IndexEmitter, extent: Index) -> LLVMValue:
        return total.test("ne", total).select(math.nan, total)


class _UnorderedSum(Accumulator):
    """The sum of a matrix product, in blocks, which keeps its error below that of BLAS."""

    block = PRODUCT_BLOCK

    def join(self, total: LLVMValue, other: LLVMValue) -> LLVMValue:
        """Add, in one rounding with a product. LLVM's own choice would depend on its effort."""
        factors = total.code.factors.get(other.name)
        if factors and has_fused_multiply_add():
            return factors[0].intrinsic("fma", factors[1], total)
        return total + other


class _NarrowSum(Accumulator):
    """A sum of bools or small integers, which are counted in few bits and many lanes."""

    block, always_spills = 128, True

    def prepare(self) -> None:
        source = self.term.operands[0].dtype
        kind, size = ("u", 1) if source == BOOL else (source.kind, 2 * source.itemsize)
        self.dtype, self.wide = np.dtype(f"{kind}{size}"), INT64

    def _state_lanes(self, lanes: int) -> int:
        return 1 if self.across else lanes

    def spill(self, state: Sequence[LLVMValue], total: LLVMValue) -> list[LLVMValue]:
        roomy = np.dtype(f"{self.dtype.kind}{min(2 * self.dtype.itemsize, 4)}")
        return super().spill(state, cast(total, roomy))


class _FirstTrue(Accumulator):
    """A search. Positions count from the tile's start, and down the columns fit in 32 bits."""

    def prepare(self) -> None:
        fits = not self.across and self.plan.axes[self.term.op.axis].size < 1 << 31
        self.dtype = self.wide = _INT32 if fits else INT64

    def empty(self, lanes: int) -> LLVMValue:
        return super().empty(1 if self.across else lanes)

    def _state_lanes(self, lanes: int) -> int:
        return self.empty(lanes).lanes

    def add(self, total: LLVMValue, value: LLVMValue, index: Index, count: int) -> LLVMValue:
        position = cast(self.code.integer(index), self.dtype).widen(total.lanes)
        if self.across and value.lanes > 1:  # A lane past the end repeats an earlier one.
            bits = _bits(
                value if sys.byteorder == "little" else value.shuffle(range(value.lanes)[::-1])
            )
            self.code.define("cttz", "declare i64 @llvm.cttz.i64(i64, i1)")
            position += bits.emit(f"call i64 @llvm.cttz.i64({bits}, i1 false)")
            value = bits.test("ne", 0)
        return self.join(total, value.select(position, self.empty(total.lanes)))

    def should_continue(self, total: LLVMValue) -> LLVMValue:
        return total.test("eq", self.empty(1))

    def finish(self, total: LLVMValue, indices: IndexEmitter, extent: Index) -> LLVMValue:
        assert self.term.missing is not None
        start, missing = (
            self.code.integer(indices(n)) for n in (self.term.shift, self.term.missing)
        )
        missing = self.code.integer(extent).test("gt", 0).select(missing, np.iinfo(INT64).max)
        position = cast(total, INT64) + start.widen(total.lanes)
        return total.test("ne", self.empty(total.lanes)).select(
            position, missing.widen(total.lanes)
        )


def accumulator_for(code: FunctionBuilder, plan: LoopPlan, term: Term, steps: int) -> Accumulator:
    """Return the accumulator for a reduction of so many steps."""
    source: DType = term.operands[0].dtype
    kind = Accumulator
    if term.opcode == FIRST_TRUE:
        kind = _FirstTrue
    elif source != term.dtype:
        kind = _NarrowSum
    elif source.kind == "f" and source.itemsize > 2:
        kind = _UnorderedSum if term.opcode == ops.REDUCE_SUM.name else _FloatExtreme
    return kind(code, plan, term, steps)
