"""Writes LLVM IR as text. A value has lanes, and with one lane it is a plain scalar."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from msgspec import Struct

from pijit.ir.types import BOOL, INT64, DType
from pijit.native.llvm.places import Place, TilePlace

Index = int | str
"""An i64: a constant or the name of a register."""


def element_type(dtype: DType) -> str:
    """Return a dtype's LLVM type. Float16 is an i16, as ``half`` may need a missing library."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def vector_type(dtype: DType, lanes: int) -> str:
    return element_type(dtype) if lanes == 1 else f"<{lanes} x {element_type(dtype)}>"


def _literal(value: Any, dtype: DType) -> str:
    if dtype == np.float16:
        return str(np.float16(value).view(np.int16))
    if dtype.kind == "f":  # LLVM spells a float as the bits of the double with the same value.
        return f"0x{struct.pack('>d', float(dtype.type(value))).hex()}"
    return str(bool(value)).lower() if dtype == BOOL else str(int(value))


class LLVMValue(Struct, frozen=True):
    """A typed SSA value, whose operators emit code.

    A Python number as the other operand becomes a constant of the same type.
    """

    code: FunctionBuilder
    name: str
    dtype: DType
    lanes: int
    literal: str = ""
    """What each lane of a constant holds."""

    @property
    def type(self) -> str:
        return vector_type(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: LLVMValue | float) -> LLVMValue:
        """Return ``other`` as a value: a number becomes a constant of this one's type."""
        if isinstance(other, LLVMValue):
            return other
        return self.code.constant(other, self.dtype, self.lanes)

    def emit(self, instruction: str, dtype: DType | None = None) -> LLVMValue:
        """Emit an instruction whose result has this value's lanes, and by default its dtype."""
        return self.code.value(instruction, self.dtype if dtype is None else dtype, self.lanes)

    def binary(self, opcode: str, other: LLVMValue | float) -> LLVMValue:
        return self.emit(f"{opcode} {self}, {self.like(other).name}")

    def _arithmetic(self, opcode: str, other: LLVMValue | float) -> LLVMValue:
        return self.binary(f"f{opcode}" if self.dtype.kind == "f" else opcode, other)

    def __add__(self, other: LLVMValue | float) -> LLVMValue:
        return self._arithmetic("add", other)

    def __sub__(self, other: LLVMValue | float) -> LLVMValue:
        return self._arithmetic("sub", other)

    def __mul__(self, other: LLVMValue | float) -> LLVMValue:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: LLVMValue | float) -> LLVMValue:
        return self.binary("fdiv", other)

    def __neg__(self) -> LLVMValue:
        return self.emit(f"fneg {self}") if self.dtype.kind == "f" else self.like(0) - self

    def __and__(self, other: LLVMValue | int) -> LLVMValue:
        return self.binary("and", other)

    def __or__(self, other: LLVMValue | int) -> LLVMValue:
        return self.binary("or", other)

    def __xor__(self, other: LLVMValue | int) -> LLVMValue:
        return self.binary("xor", other)

    def __invert__(self) -> LLVMValue:
        return self ^ -1

    def __lshift__(self, other: LLVMValue | int) -> LLVMValue:
        return self.binary("shl", other)

    def __rshift__(self, other: LLVMValue | int) -> LLVMValue:
        return self.binary("ashr" if self.dtype.kind == "i" else "lshr", other)

    def test(self, relation: str, other: LLVMValue | float) -> LLVMValue:
        """Compare as NumPy does: with a NaN, only "ne" holds."""
        if self.dtype.kind == "f":
            predicate = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        elif relation in ("eq", "ne"):
            predicate = f"icmp {relation}"
        else:
            predicate = f"icmp {'s' if self.dtype.kind == 'i' else 'u'}{relation}"
        return self.emit(f"{predicate} {self}, {self.like(other).name}", BOOL)

    def select(self, if_true: LLVMValue | float, if_false: LLVMValue | float) -> LLVMValue:
        model = if_true if isinstance(if_true, LLVMValue) else if_false
        assert isinstance(model, LLVMValue)
        return model.emit(f"select {self}, {model.like(if_true)}, {model.like(if_false)}")

    def convert(self, opcode: str, dtype: DType) -> LLVMValue:
        return self.emit(f"{opcode} {self} to {vector_type(dtype, self.lanes)}", dtype)

    def reinterpret(self, dtype: Any) -> LLVMValue:
        return self.convert("bitcast", np.dtype(dtype))

    def intrinsic(self, name: str, *others: LLVMValue | float) -> LLVMValue:
        """Call the LLVM intrinsic of this name on this value and the others."""
        operands = [self, *map(self.like, others)]
        element = f"{'f' if self.dtype.kind == 'f' else 'i'}{8 * self.dtype.itemsize}"
        suffix = element if self.lanes == 1 else f"v{self.lanes}{element}"
        callee = f"{self.type} @llvm.{name}.{suffix}"
        self.code.define(callee, f"declare {callee}({', '.join(x.type for x in operands)})")
        return self.emit(f"call {callee}({', '.join(map(str, operands))})")

    def lane(self, index: Index) -> LLVMValue:
        if self.lanes == 1:
            return self
        return self.code.value(f"extractelement {self}, i64 {index}", self.dtype, 1)

    def with_lane(self, index: Index, item: LLVMValue) -> LLVMValue:
        return item if self.lanes == 1 else self.emit(f"insertelement {self}, {item}, i64 {index}")

    def shuffle(self, lanes: Sequence[int], other: LLVMValue | None = None) -> LLVMValue:
        """Pick lanes by number. Those of ``other`` are numbered after this value's."""
        if list(lanes) == list(range(self.lanes)):
            return self
        if len(lanes) == 1:
            return (other if other and lanes[0] >= self.lanes else self).lane(lanes[0] % self.lanes)
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        instruction = f"shufflevector {self}, {other or f'{self.type} poison'}, {mask}"
        return self.code.value(instruction, self.dtype, len(lanes))

    def widen(self, lanes: int) -> LLVMValue:
        """Broadcast a scalar to so many lanes."""
        if self.lanes == lanes:
            return self
        if self.literal:
            return self.code.splat(self.literal, self.dtype, lanes)
        undefined = LLVMValue(self.code, "poison", self.dtype, lanes)
        return undefined.with_lane(0, self).shuffle([0] * lanes)


def _listed(value: LLVMValue | None) -> list[LLVMValue]:
    return [] if value is None else [value]


class FunctionBuilder:
    """The body of one function. ``definitions`` is shared by all the functions of a module."""

    def __init__(self, definitions: dict[str, str]) -> None:
        self.definitions = definitions
        self.lines = ["entry:"]
        self.block = "entry"
        self.flag_variables: dict[int, str] = {}
        """By floating-point error, a variable to set in place of the processor's flag."""
        self.kept_bits = ""
        """If set, a variable that depends on each scalar which must be computed."""
        self.factors: dict[str, tuple[LLVMValue, LLVMValue]] = {}
        """By name, those of each product that a sum may fuse with."""
        self.trips = 0.0
        """How often the bodies of the loops from ``fold`` run, in all. It may be infinite."""
        self._repeats = 1.0
        self._names = 0
        self.kernel = 0
        """In the control program, the kernel that is being written inline."""
        self._place = ""

    def define(self, key: str, text: str) -> None:
        """Add a definition to the module once. A declaration is keyed by its symbol."""
        if text.startswith("declare ") and "\n" not in text:
            key = text[text.index("@") : text.index("(")]
        self.definitions.setdefault(key, text)

    def fresh(self, prefix: str = "%v") -> str:
        """Return an unused name."""
        self._names += 1
        return f"{prefix}{self._names}"

    def statement(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}{self._place}")

    @contextmanager
    def serving(self, place: Place | None) -> Iterator[None]:
        """Mark the instructions that are emitted inside as serving an op or a step."""
        outside, self._place = self._place, str(place or self._place)
        yield
        self._place = outside

    def at_tile(self, magic: int) -> AbstractContextManager[None]:
        return self.serving(TilePlace(self.kernel, magic))

    def register(self, instruction: str) -> str:
        """Emit an instruction, and return the name of its result."""
        name = self.fresh()
        self.statement(f"{name} = {instruction}")
        return name

    def variable(self, type: str) -> str:
        """Return the address of a new variable, which is allocated as the function starts."""
        name = self.fresh()
        self.lines[0] += f"\n  {name} = alloca {type}"
        return name

    def value(self, instruction: str, dtype: DType, lanes: int) -> LLVMValue:
        return LLVMValue(self, self.register(instruction), dtype, lanes)

    def constant(self, value: Any, dtype: DType, lanes: int = 1) -> LLVMValue:
        return self.splat(_literal(value, dtype), dtype, lanes)

    def splat(self, literal: str, dtype: DType, lanes: int) -> LLVMValue:
        name = literal if lanes == 1 else f"splat ({element_type(dtype)} {literal})"
        return LLVMValue(self, name, dtype, lanes, literal)

    def integer(self, index: Index) -> LLVMValue:
        if isinstance(index, int):
            return self.constant(index, INT64)
        return LLVMValue(self, index, INT64, 1)

    def add(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        if 0 in (left, right):
            return left or right
        return self.register(f"add i64 {left}, {right}")

    def subtract(self, left: Index, right: Index) -> Index:
        if isinstance(right, int):
            return self.add(left, -right)
        return self.register(f"sub i64 {left}, {right}")

    def least(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return min(left, right)
        return self.integer(left).intrinsic("smin", self.integer(right)).name

    def round_down(self, index: Index, power_of_two: int) -> Index:
        if isinstance(index, int):
            return index & -power_of_two
        return self.register(f"and i64 {index}, {-power_of_two}")

    def scale(self, index: Index, factor: Index) -> Index:
        if isinstance(index, int) and isinstance(factor, int):
            return index * factor
        if 0 in (index, factor):
            return 0
        if 1 in (index, factor):
            return index if factor == 1 else factor
        return self.register(f"mul i64 {index}, {factor}")

    def offset(self, pointer: str, byte_count: Index) -> str:
        """Return a pointer moved on by some bytes."""
        if byte_count == 0:
            return pointer
        return self.register(f"getelementptr i8, ptr {pointer}, i64 {byte_count}")

    def load(self, pointer: str, dtype: DType, lanes: int = 1, stride: Index = 0) -> LLVMValue:
        """Load lanes that are ``stride`` bytes apart. Nothing is assumed about alignment."""
        if lanes > 1 and stride != dtype.itemsize:
            return self.load_each([self.scale(stride, n) for n in range(lanes)], pointer, dtype)
        if dtype == BOOL:
            return self.load(pointer, np.dtype(np.uint8), lanes, stride).test("ne", 0)
        return self.value(f"load {vector_type(dtype, lanes)}, ptr {pointer}, align 1", dtype, lanes)

    def load_each(self, offsets: Sequence[Index], pointer: str, dtype: DType) -> LLVMValue:
        if dtype == BOOL:
            return self.load_each(offsets, pointer, np.dtype(np.uint8)).test("ne", 0)
        result = LLVMValue(self, "poison", dtype, len(offsets))
        for lane, offset in enumerate(offsets):
            result = result.with_lane(lane, self.load(self.offset(pointer, offset), dtype))
        return result

    def store(self, pointer: str, value: LLVMValue, stride: Index = 0) -> None:
        if value.dtype == BOOL:
            value = value.convert("zext", np.dtype(np.uint8))
        if value.lanes == 1 or stride == value.dtype.itemsize:
            self.statement(f"store {value}, ptr {pointer}, align 1")
            return
        for lane in range(value.lanes):
            self.store(self.offset(pointer, self.scale(stride, lane)), value.lane(lane))

    def word(self, pointer: str, number: Index, type: str = "i64") -> str:
        """Load the 8-byte word of this number from ``pointer``."""
        return self.register(f"load {type}, ptr {self.offset(pointer, self.scale(number, 8))}")

    def set_word(self, pointer: str, number: int, value: Index, type: str = "i64") -> None:
        self.statement(f"store {type} {value}, ptr {self.offset(pointer, 8 * number)}")

    def jump(self, label: str) -> None:
        self.statement(f"br label %{label}")

    def branch(self, test: LLVMValue, if_true: str, if_false: str) -> None:
        self.statement(f"br {test}, label %{if_true}, label %{if_false}")

    def when(
        self,
        test: LLVMValue,
        body: Callable[[], LLVMValue | None],
        otherwise: LLVMValue | None = None,
    ) -> LLVMValue | None:
        """Run ``body`` if one bool is true. Return its value then, and ``otherwise`` if not."""
        merged = self.when_all(test, lambda: _listed(body()), _listed(otherwise))
        return merged[0] if merged else None

    def when_all(
        self,
        test: LLVMValue,
        body: Callable[[], Sequence[LLVMValue]],
        otherwise: Sequence[LLVMValue],
    ) -> list[LLVMValue]:
        """Do as ``when`` does, for several values."""
        name, before = self.fresh("when"), self.block
        self.branch(test, name, f"{name}.end")
        self.start_block(name)
        values, last = body(), self.block
        self.jump(f"{name}.end")
        self.start_block(f"{name}.end")
        return [
            value.emit(f"phi {value.type} [{value.name}, %{last}], [{other.name}, %{before}]")
            for value, other in zip(values, otherwise, strict=False)
        ]

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def loop(
        self,
        start: Index,
        stop: Index,
        step: int,
        body: Callable[[Index, LLVMValue | None], LLVMValue | None],
        carried: LLVMValue | None = None,
    ) -> LLVMValue | None:
        """Run ``body(index, carried)`` over a range, and return the last value that it carried."""

        def trip(index: Index, values: Sequence[LLVMValue]) -> list[LLVMValue]:
            return _listed(body(index, values[0] if values else None))[: len(values)]

        return next(iter(self.fold(start, stop, step, trip, _listed(carried))), None)

    def fold(
        self,
        start: Index,
        stop: Index,
        step: int,
        body: Callable[[Index, Sequence[LLVMValue]], Sequence[LLVMValue]],
        carried: Sequence[LLVMValue],
        should_continue: Callable[[Sequence[LLVMValue]], LLVMValue] | None = None,
    ) -> list[LLVMValue]:
        """Emit a loop that carries several values. It ends early unless ``should_continue``."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            return list(body(start, carried) if stop > start else carried)
        name = self.fresh("loop")
        index, before = f"%{name}.index", self.block
        self.jump(name)
        self.start_block(name)
        phi_line = len(self.lines)
        self.lines.append("")
        current = [LLVMValue(self, f"%{name}.{n}", x.dtype, x.lanes) for n, x in enumerate(carried)]
        more = self.value(f"icmp slt i64 {index}, {stop}", BOOL, 1)
        self.branch(
            more & should_continue(current) if should_continue else more,
            f"{name}.body",
            f"{name}.end",
        )
        self.start_block(f"{name}.body")
        is_counted, outside = isinstance(start, int) and isinstance(stop, int), self._repeats
        self._repeats *= (int(stop) - int(start)) / step if is_counted else math.inf
        self.trips += self._repeats
        updated = body(index, current)
        self._repeats = outside
        phis = [(index, "i64", start, self.add(index, step))]
        for now, first, later in zip(current, carried, updated, strict=True):
            phis.append((now.name, now.type, first.name, later.name))
        self.lines[phi_line] = "\n".join(
            f"  {now} = phi {type} [{first}, %{before}], [{later}, %{self.block}]"
            for now, type, first, later in phis
        )
        self.jump(name)
        self.start_block(f"{name}.end")
        return current

    def repeat(self, start: Index, stop: Index, step: int, body: Callable[[Index], None]) -> None:
        """Emit a loop that carries nothing."""
        self.loop(start, stop, step, lambda index, _: body(index))

    def function(self, signature: str) -> str:
        """Return the text of the finished function."""
        return "\n".join([f"define {signature} nounwind {{", *self.lines, "}"])
