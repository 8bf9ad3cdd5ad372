"""Assembles the bytecode that runs a breaking instruction, or the rest of a function, for real.

Both kinds keep the original's name, file, positions and variable layout, so tracebacks and
``locals()`` look as they would without pijit. They get the frame's state, a list of the slots and
then the stack, through one extra free variable.
"""

import dis
import inspect
from collections.abc import Iterable, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

from bytecode import ConcreteBytecode, ConcreteInstr
from bytecode.concrete import ExceptionTableEntry
from bytecode.flags import CompilerFlags
from bytecode.instr import UNSET, InstrLocation
from msgspec.structs import replace

from pijit.capture.bytecode.decoder import call_steps, forward_jump
from pijit.capture.bytecode.instructions import (
    NULL,
    Decoded,
    Instr,
    Position,
    Push,
    RawInstruction,
    Recipe,
)

STEP_STATE, REST_STATE = ".step", ".rest"
"""The name of that variable in each kind of code."""
_NEVER_RETURNS = ("RAISE_VARARGS", "RERAISE")
_EXTRA_STACK = 8


class _Assembly:
    """A code object that is being assembled."""

    def __init__(self, decoded: Decoded, position: Position) -> None:
        self.decoded = decoded
        self.consts = list(decoded.code.co_consts)
        self.items: list[ConcreteInstr] = []
        self.handlers: list[ExceptionTableEntry] = []
        self._pushed: dict[int, int] = {}
        self._assembled: dict[RawInstruction, list[ConcreteInstr]] = {}
        self.size = 0
        """In code units, as jumps and handlers count."""
        if position.column is None or position.end_column is None:
            self.location = InstrLocation(position.line, None, None, None)
        else:
            self.location = InstrLocation(*position)

    def add(self, *steps: RawInstruction | Push) -> None:
        for step in steps:
            if isinstance(step, Push):
                if id(step.value) not in self._pushed:
                    self._pushed[id(step.value)] = len(self.consts)
                    self.consts.append(step.value)
                step = RawInstruction("LOAD_CONST", self._pushed[id(step.value)])
            if step not in self._assembled:
                arg: Any = UNSET if step.arg is None else step.arg
                item = ConcreteInstr(step.name, arg, location=self.location)
                cache = ConcreteInstr("CACHE", 0, location=self.location)
                self._assembled[step] = [item, *[cache] * item.use_cache_opcodes()]
            items = self._assembled[step]
            self.items += items
            self.size += items[0].size // 2 + len(items) - 1

    def length(self, *steps: RawInstruction | Push) -> int:
        """Return how many code units the steps would take, without adding them."""
        count, size = len(self.items), self.size
        self.add(*steps)
        length, self.size = self.size - size, size
        del self.items[count:]
        return length

    def unpack_state(self, size: int) -> None:
        """Leave the whole state on the stack, with the first slot at the bottom."""
        code = self.decoded.code
        cell = max(len(self.decoded.slots), code.co_nlocals)  # Pausing may have added a local.
        self.add(RawInstruction("COPY_FREE_VARS", len(code.co_freevars) + 1))
        for name in code.co_cellvars:
            self.add(RawInstruction("MAKE_CELL", self.decoded.slots.index(name)))
        self.add(RawInstruction("RESUME", 0), Push(reversed))
        self.add(RawInstruction("LOAD_DEREF", cell), *call_steps(0))
        self.add(RawInstruction("UNPACK_SEQUENCE", size))
        # The list is emptied without a call, after which an interrupt would find no state.
        self.add(RawInstruction("LOAD_DEREF", cell), Push(None), Push(None))
        self.add(RawInstruction("BUILD_SLICE", 2), RawInstruction("DELETE_SUBSCR"))
        self.add(RawInstruction("DELETE_DEREF", cell))

    def store_slot(self, slot: int) -> None:
        """Pop a value into a slot. ``NULL`` leaves the slot unbound."""
        unbind = RawInstruction("DELETE_FAST", slot)
        self.add(RawInstruction("COPY", 1), RawInstruction("STORE_FAST", slot))
        self.add(Push(NULL), RawInstruction("IS_OP", 0))
        self.add(RawInstruction(forward_jump(False), self.length(unbind)), unbind)

    def restore_nulls(self, depths: Iterable[int]) -> None:
        """Replace the ``NULL`` markers at these depths of the stack by real NULLs."""
        for depth in depths:
            self.add(RawInstruction("PUSH_NULL"), RawInstruction("SWAP", depth + 1))
            self.add(RawInstruction("POP_TOP"))

    def finish(self, stack_size: int, state: str) -> CodeType:
        code = self.decoded.code
        result = ConcreteBytecode(
            self.items,
            consts=tuple(self.consts),
            names=code.co_names,
            varnames=code.co_varnames,
            exception_table=self.handlers,
        )
        result.name, result.qualname = code.co_name, code.co_qualname
        result.filename, result.first_lineno = code.co_filename, code.co_firstlineno
        result.cellvars, result.freevars = list(code.co_cellvars), [*code.co_freevars, state]
        result.argcount = min(code.co_argcount, 1)  # ``super()`` looks for a first argument.
        result.flags = CompilerFlags(code.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS))
        return result.to_code(stack_size + _EXTRA_STACK, compute_exception_stack_depths=False)


def _net_pushes(steps: Sequence[RawInstruction | Push], jump: bool) -> int:
    return sum(
        1 if isinstance(step, Push) else dis.stack_effect(dis.opmap[step.name], step.arg, jump=jump)
        for step in steps
    )


def _leave(size: int, index: int) -> tuple[RawInstruction | Push, ...]:
    """Return the steps that return the top ``size`` values and ``index`` as one list."""
    return Push(index), RawInstruction("BUILD_LIST", size + 1), RawInstruction("RETURN_VALUE")


def assemble_step(decoded: Decoded, index: int, depth: int, nulls: Sequence[int]) -> CodeType:
    """Assemble code that runs one instruction, and returns the state plus the next one's index.

    ``nulls`` are the depths, from 1, of the operands that must be real NULLs.
    """
    instr, slots = decoded.instructions[index], len(decoded.slots)
    steps, _, on_jump = instr.recipe
    size = slots + depth
    out = _Assembly(decoded, instr.position)
    out.unpack_state(size)
    # The handler covers more than the instruction. An interrupt can come at any time, and from
    # 3.13 an error out of an inlined call is looked up just before the call.
    start = out.size
    for slot in range(slots):  # The stack keeps the state, and the locals only mirror it.
        out.add(RawInstruction("COPY", size - slot))
        out.store_slot(slot)
    out.restore_nulls(nulls)
    fall_through = _leave(size + _net_pushes(steps, jump=False), index + 1)
    last = steps[-1]
    if instr.target is not None and isinstance(last, RawInstruction):
        steps = (*steps[:-1], RawInstruction(last.name, out.length(*fall_through)))
    out.add(*steps)
    stop = out.size
    if not (isinstance(last, RawInstruction) and last.name in _NEVER_RETURNS):
        out.add(*fall_through)
    if instr.target is not None:
        out.add(*on_jump, *_leave(size + _net_pushes((*steps, *on_jump), jump=True), instr.target))
    if instr.handler:
        _add_handler(out, instr, start, stop)
    return out.finish(slots + decoded.code.co_stacksize, STEP_STATE)


def assemble_throw(decoded: Decoded, index: int, depth: int) -> CodeType:
    """Assemble a step that raises the top of the stack, as if an instruction had."""
    instructions = list(decoded.instructions)
    recipe = Recipe((RawInstruction("RAISE_VARARGS", 1),))
    instructions[index] = replace(instructions[index], recipe=recipe, target=None)
    return assemble_step(replace(decoded, instructions=instructions), index, depth, ())


def _add_handler(out: _Assembly, instr: Instr, start: int, stop: int) -> None:
    assert instr.handler is not None
    target, depth, pushes_offset = instr.handler
    depth += len(out.decoded.slots)
    out.handlers.append(ExceptionTableEntry(start, stop - 1, out.size, depth, False))
    if pushes_offset:  # The interpreter's own is not always an object, and nothing will read it.
        out.add(Push(0), RawInstruction("SWAP", 2))
    out.add(*_leave(depth + pushes_offset + 1, target))


def assemble_rest(decoded: Decoded, index: int, depth: int, nulls: Sequence[int]) -> CodeType:
    """Assemble code that runs the function from an instruction to its end, as plain Python."""
    instr, slots, code = decoded.instructions[index], len(decoded.slots), decoded.code
    assert instr.resume_offset is not None
    out = _Assembly(decoded, instr.position)
    out.unpack_state(slots + depth)
    if slots:  # The slots lie under the stack, so set them from copies and then close the gap.
        for slot in range(slots):
            out.add(RawInstruction("COPY", slots + depth - slot))
            out.store_slot(slot)
        out.add(RawInstruction("BUILD_LIST", depth))
        out.add(*(RawInstruction("SWAP", 2), RawInstruction("POP_TOP")) * slots)
        unpack = RawInstruction("UNPACK_SEQUENCE", depth)  # Each of these reverses the order.
        out.add(unpack, RawInstruction("BUILD_LIST", depth), unpack)
    out.restore_nulls(nulls)
    out.add(RawInstruction("JUMP_FORWARD", instr.resume_offset // 2))
    original = ConcreteBytecode.from_code(code, extended_arg=True)
    for item in original:
        assert isinstance(item, ConcreteInstr)
        if item.name == "RERAISE":
            item.arg = 0  # The offset on the stack may come from other code.
        out.items.append(item)
    for entry in original.exception_table:
        offsets = (entry.start_offset, entry.stop_offset, entry.target)
        start, stop, target = (offset + out.size for offset in offsets)
        moved = ExceptionTableEntry(start, stop, target, entry.stack_depth, entry.push_lasti)
        out.handlers.append(moved)
    return out.finish(slots + code.co_stacksize, REST_STATE)


def bind_state(code: CodeType, function: FunctionType, state: list[Any]) -> FunctionType:
    """Return a function of no arguments that runs assembled code on ``state``."""
    closure = (*(function.__closure__ or ()), CellType(state))
    return FunctionType(code, function.__globals__, None, (None,), closure)


def with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """Return a function like another, with other code that has the same parameters."""
    parts = function.__globals__, None, function.__defaults__, function.__closure__
    made = FunctionType(code, *parts)
    made.__kwdefaults__ = function.__kwdefaults__
    return made
