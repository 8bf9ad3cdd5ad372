"""Rewrites a function's bytecode so that plain Python can stop at a loop's head, with its state.

At each chosen head the new code takes a value from an iterator, which is one of its constants. If
that is true, it returns a ``Paused`` in place of the function's result. A loop inside another is
chosen only if the run starts in it, since entering it takes a compile of its own.
"""

import dis
from collections.abc import Callable
from itertools import chain, repeat
from types import CodeType
from typing import Any

from bytecode import ConcreteBytecode

from pijit.capture.bytecode.decoder import call_steps, forward_jump
from pijit.capture.bytecode.editing import Catch, Item, Writer, read_items, reassembled
from pijit.capture.bytecode.flow import FlowGraph
from pijit.capture.bytecode.instructions import NULL, Decoded, Marker, Push, RawInstruction

_PAUSES = Marker("pauses")
_ALWAYS = Marker("always")
_NEVER_FALLS_THROUGH = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_")
_LOAD = "LOAD_FAST_CHECK" if "LOAD_FAST_CHECK" in dis.opmap else "LOAD_FAST"


class Paused:
    """A frame that has stopped before the instruction ``index``."""

    def __init__(self, values: list[Any], place: tuple[int, int]) -> None:
        self.index, slots = place
        self.slots, self.stack = values[:slots], values[slots:][::-1]
        values.clear()


def _depths(items: list[Item]) -> dict[Item, int]:
    """Return the depth of the stack before each item that can be reached."""
    positions = {item: position for position, item in enumerate(items)}
    catches = {item.catch for item in items if item.catch}
    pending = [(items[0], 0), *((x.target, x.depth + x.pushes_offset + 1) for x in catches)]
    depths: dict[Item, int] = {}
    while pending:
        item, depth = pending.pop()
        if item in depths:
            continue
        depths[item] = depth
        if item.instrs:
            instr = item.instrs[0]
            arg = instr.arg if instr.require_arg() else None
            if item.jumps_to is not None:
                taken = depth + dis.stack_effect(instr.opcode, arg, jump=True)
                pending.append((item.jumps_to, taken))
            if instr.name.startswith(_NEVER_FALLS_THROUGH) and "_IF_" not in instr.name:
                continue
            depth += dis.stack_effect(instr.opcode, arg, jump=False)
        pending.append((items[positions[item] + 1], depth))
    return depths


class _PauseWriter(Writer):
    def _append_slot(self, slot: int, depth: int) -> None:
        """Append a slot's value, or ``NULL``, to the list that is on top of ``depth`` values."""
        unbound, loaded = Item([]), Item([])
        self.add(RawInstruction(_LOAD, slot)).catch = Catch(unbound, depth + 1, False)
        self.add(RawInstruction("JUMP_FORWARD", 0)).jumps_to = loaded
        self.items.append(unbound)
        self.add(RawInstruction("POP_TOP"))
        self.add(Push(NULL))
        self.items.append(loaded)
        self.add(RawInstruction("LIST_APPEND", 1))

    def pause(self, pauses: object, index: int, slots: int, depth: int) -> None:
        goes_on = Item([])
        self.add(Push(next), Push(pauses), *call_steps(0))
        self.add(RawInstruction(forward_jump(False), 0)).jumps_to = goes_on
        first = len(self.items)
        self.add(RawInstruction("BUILD_LIST", 0))
        for slot in range(slots):
            self._append_slot(slot, depth)
        for left in reversed(range(depth)):  # Only a slot can tell a NULL from an object.
            self.add(RawInstruction("SWAP", 2), RawInstruction("STORE_FAST", 0))
            self._append_slot(0, left)
        self.add(Push(Paused), RawInstruction("SWAP", 2), Push((index, slots)), *call_steps(1))
        self.add(RawInstruction("RETURN_VALUE"))
        for item in self.items[first:]:  # The stack no longer is what the program's handler needs.
            if item.catch is self._before.catch:
                item.catch = None
        self.items.append(goes_on)


def _heads(decoded: Decoded, start: int) -> dict[int, object]:
    """Return, for each loop at which to pause, the constant that says when."""
    loops = decoded.analysis(FlowGraph).loops.values()
    around = [loop.header for loop in loops if start in loop.body]
    outermost = (x.header for x in loops if sum(x.header in y.body for y in loops) == 1)
    heads: dict[int, object] = dict.fromkeys(outermost, _ALWAYS if around else _PAUSES)
    return heads | dict.fromkeys(around, _PAUSES)


def with_pauses(decoded: Decoded, start: int) -> Decoded:
    """Return the function with pauses, for running from the instruction ``start``.

    If that is inside a loop, the code always pauses at a later one.
    The result has the same instructions, with the offsets at which to resume in the new code.
    """
    code = decoded.code
    concrete = ConcreteBytecode.from_code(code)
    items, labels = read_items(concrete, code)
    heads, depths = _heads(decoded, start), _depths(items)
    if not decoded.slots:  # A pause reads the stack through the first one.
        concrete.varnames.append(".pause")
    for index, instr in enumerate(decoded.instructions):
        if instr.resume_offset is None or (index not in heads and instr.op != "get_iter"):
            continue
        at = items.index(labels[instr.resume_offset]) + 1
        # A jump may lead to the instruction itself, past the invisible ones before it.
        while items[at].instrs[0].name in ("NOP", "NOT_TAKEN", "RESUME"):
            at += 2
        writer = _PauseWriter(concrete, items[at])
        if index in heads:
            writer.pause(heads[index], index, len(decoded.slots), depths[items[at]])
            items[at:at] = writer.items
        elif instr.arg > 1:  # The interpreter's own may leave a list and an index in its place.
            while not any(x.name.startswith("GET_") for x in items[at].instrs):  # Past its tick.
                at += 1
            writer.add(*instr.recipe.steps)
            items[at : at + 1] = writer.items
    return reassembled(decoded, concrete, items, labels)


def pausing_at(code: CodeType, trips: int, on_pause: Callable[[], None]) -> CodeType:
    """Return code from ``with_pauses`` that runs some trips, calls ``on_pause``, and pauses."""

    def pause() -> bool:
        on_pause()
        return True

    always = iter(pause, False)
    later = chain(repeat(False, trips), always)
    consts = (later if x is _PAUSES else always if x is _ALWAYS else x for x in code.co_consts)
    return code.replace(co_consts=tuple(consts))
