"""Serves what a control program leaves to Python: getting memory, flags and BLAS.

A loop may ask in every trip, so all that does not change is worked out once.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from pijit.encoding import memory
from pijit.ir import listening, ops
from pijit.ir.listening import Listener
from pijit.ir.symbolic import Sym, symbols_in, to_python
from pijit.ir.types import Array
from pijit.program import control
from pijit.program.buffers import Buffer
from pijit.program.operations import Operation


class RaisedFlags:
    """A request to tell the listener of the floating-point flags in the frame's first argument."""


NOTHING = np.empty(0, np.uint8)
"""The block of a slot that has no memory."""
Request: TypeAlias = control.Reserve | Operation | RaisedFlags
Symbols: TypeAlias = dict[str, int]


class SlotMemory(Protocol):
    """What serving a request needs of a call's frame."""

    def held_by(self, slot: int) -> Array: ...
    def hold(self, slot: int, array: Array) -> None: ...
    def first_argument(self) -> int: ...


Server: TypeAlias = Callable[[SlotMemory, Symbols], None]


def resolver(value: tuple[Any, ...]) -> Callable[[Mapping[str, int]], Any]:
    """Return a function that evaluates a nest of tuples of sizes, as a single expression."""

    def spell(item: Any) -> str:
        if type(item) is tuple:
            return f"({''.join(f'{spell(each)}, ' for each in item)})"
        return to_python(item, lambda n: f"values[{n!r}]") if type(item) is Sym else str(int(item))

    if not symbols_in(value):
        return lambda _: value
    scope = {"__builtins__": {"min": min, "max": max}}
    return eval(f"lambda values: {spell(value)}", scope)  # type: ignore[no-any-return]


def allocator(buffer: Buffer) -> Callable[[Mapping[str, int]], Array]:
    """Return a function that allocates an array of a slot's type, given the symbols' values."""
    assert buffer.type is not None
    type, dtype = buffer.type, buffer.type.dtype
    if buffer.is_zeroed:
        return partial(memory.new_output, buffer)
    if type.is_c_contiguous:
        shape = resolver(type.shape)
        return lambda symbols: np.empty(shape(symbols), dtype)
    sizes = resolver((type.shape, tuple(stride * dtype.itemsize for stride in type.strides)))

    def allocate(symbols: Mapping[str, int]) -> Array:
        shape, strides = sizes(symbols)
        return np.ndarray(shape, dtype, None, 0, strides)

    return allocate


def viewer(
    layout: memory.StridedType, operand: control.Operand
) -> Callable[[SlotMemory, Symbols], Array]:
    """Return a function that gives an operand's memory in a frame, as an array."""
    dtype, slot = layout.dtype, operand.slot
    steps = tuple(stride * dtype.itemsize for stride in layout.strides)
    sizes = resolver((layout.shape, operand.offset, steps))

    def view(frame: SlotMemory, symbols: Symbols) -> Array:
        block, (shape, offset, strides) = frame.held_by(slot), sizes(symbols)
        if block.flags.c_contiguous and block.size and 0 not in shape:
            return np.ndarray(shape, dtype, block, offset, strides)
        return memory.view(layout, operand.offset, block, symbols)

    return view


def _reserving(step: control.Reserve, buffer: Buffer) -> Server:
    if buffer.type is not None:
        allocate = allocator(buffer)
        return lambda frame, symbols: frame.hold(step.slot, allocate(symbols))

    def enlarge(frame: SlotMemory, symbols: Symbols) -> None:
        frame.hold(step.slot, memory.enlarged(step, buffer, frame.held_by(step.slot), symbols))

    return enlarge


def _evaluating(operation: Operation) -> Server:
    (op,) = operation.program.ops
    views = [viewer(each.raw, operation.operands[each.raw.address]) for each in op.tensors]
    evaluate = ops.OPS[op.opcode].evaluate

    def run(frame: SlotMemory, symbols: Symbols) -> None:
        assert evaluate is not None
        *operands, result = [view(frame, symbols) for view in views]
        with listening.evaluating():
            evaluate(*operands, out=result)

    return run


def server(request: Request, buffers: tuple[Buffer, ...], listener: Listener | None) -> Server:
    """Return the function that serves a request each time that it is made."""
    if isinstance(request, control.Reserve):
        return _reserving(request, buffers[request.slot])
    if isinstance(request, RaisedFlags):
        assert listener is not None
        return lambda frame, _: listener.hear_flags(
            frame.first_argument(), listening.current_modes()
        )
    return listening.listened(listener, _evaluating(request))
