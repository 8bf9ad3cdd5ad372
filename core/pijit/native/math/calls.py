"""Emits calls: of functions that a module holds once, and of the C library lane by lane."""

import sys
from collections.abc import Callable, Sequence
from functools import partial

from pijit.ir.types import BOOL
from pijit.native.llvm.builder import FunctionBuilder, Index, LLVMValue, element_type

_PURE = "memory(none) willreturn"


def shared(name: str, build: Callable[..., LLVMValue], *operands: LLVMValue) -> LLVMValue:
    """Call a function that ``build`` fills, which is compiled once however often it is used.

    The result has the first operand's type.
    """
    x = operands[0]
    callee = f"{x.type} @{name}.{x.dtype.kind}{8 * x.dtype.itemsize}x{x.lanes}"
    if callee not in x.code.definitions:
        code = FunctionBuilder(x.code.definitions)
        given = [
            LLVMValue(code, f"%x{n}", each.dtype, each.lanes) for n, each in enumerate(operands)
        ]
        # A lane that the caller never filled must not steer a branch.
        code.statement(f"ret {build(*(each.emit(f'freeze {each}') for each in given))}")
        code.define(callee, code.function(f"internal {callee}({_listed(given)}) {_PURE}"))
    return x.emit(f"call {callee}({_listed(operands)})")


def _listed(values: Sequence[LLVMValue]) -> str:
    return ", ".join(map(str, values))


def _lane_by_lane(build: Callable[..., LLVMValue], *operands: LLVMValue) -> LLVMValue:
    """Emit a loop in which ``build`` gets one lane of each operand."""
    x = operands[0]

    def one_lane(lane: Index, result: LLVMValue | None) -> LLVMValue:
        assert result is not None
        return result.with_lane(lane, build(*(each.lane(lane) for each in operands)))

    return x.code.loop(0, x.lanes, 1, one_lane, x) or x


def _call_c(name: str, *scalars: LLVMValue) -> LLVMValue:
    x, element = scalars[0], element_type(scalars[0].dtype)
    symbol = f"{name}f" if x.dtype.itemsize == 4 else name
    if sys.platform == "win32" and symbol == "hypotf":  # There only a header has that name.
        symbol = "_hypotf"
    signature = f"{element} @{symbol}({', '.join([element] * len(scalars))})"
    x.code.define(symbol, f"declare {signature} {_PURE} nounwind")
    return x.emit(f"call {element} @{symbol}({_listed(scalars)})")


def from_c_library(name: str, *operands: LLVMValue) -> LLVMValue:
    return shared(f"c.{name}", partial(_lane_by_lane, partial(_call_c, name)), *operands)


def in_any_lane(test: LLVMValue) -> LLVMValue:
    if test.lanes == 1:
        return test
    packed = test.code.register(f"bitcast {test} to i{test.lanes}")
    return test.code.value(f"icmp ne i{test.lanes} {packed}, 0", BOOL, 1)


def if_unlikely(test: LLVMValue, build: Callable[[], LLVMValue], otherwise: LLVMValue) -> LLVMValue:
    """Return ``build()`` if a rare test holds, else ``otherwise``. Ordinary lanes must agree."""
    return otherwise.code.when(test, build, otherwise) or otherwise


def except_where(
    is_hard: LLVMValue, name: str, operands: Sequence[LLVMValue], result: LLVMValue
) -> LLVMValue:
    """Return ``result``, with its rare hard lanes computed by the C library instead."""
    slowly = partial(from_c_library, name, *operands)
    return if_unlikely(in_any_lane(is_hard), lambda: is_hard.select(slowly(), result), result)
