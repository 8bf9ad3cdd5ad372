"""Reads bytecode as a list of items between which instructions can be put, and writes it back."""

import dis
from collections.abc import Iterator
from itertools import groupby
from types import CodeType
from typing import Any, NamedTuple

from bytecode import ConcreteBytecode, ConcreteInstr
from bytecode.concrete import ExceptionTableEntry
from bytecode.instr import UNSET
from msgspec import Struct
from msgspec.structs import replace

from pijit.capture.bytecode.instructions import NULL, Decoded, Push, RawInstruction

_EXTRA_STACK = 6


class Catch(NamedTuple):
    target: "Item"
    depth: int
    pushes_offset: bool


class Item(Struct, eq=False):
    """An instruction with its caches, or with no instructions a label."""

    instrs: list[ConcreteInstr]
    jumps_to: "Item | None" = None
    catch: Catch | None = None
    start: int = 0
    """In code units, as is ``size``."""

    @property
    def size(self) -> int:
        return sum(instr.size for instr in self.instrs) // 2


def read_items(concrete: ConcreteBytecode, code: CodeType) -> tuple[list[Item], dict[int, Item]]:
    """Return the code's items, each after a label, and those labels by their offsets in bytes."""
    items: list[Item] = []
    labels: dict[int, Item] = {}
    targets: dict[Item, int] = {}
    offsets: dict[Item, int] = {}
    instrs = (each for each in concrete if isinstance(each, ConcreteInstr) and each.name != "CACHE")
    start = None
    for found in dis.get_instructions(code):
        start = found.offset if start is None else start
        if found.opname == "EXTENDED_ARG":
            continue
        instr = next(instrs)
        labels[start] = Item([])
        items += [labels[start], _with_caches(instr)]
        offsets[items[-1]], start = found.offset, None
        if found.opcode in dis.hasjrel:
            targets[items[-1]] = found.argval
    for item, target in targets.items():
        item.jumps_to = labels[target]
    for entry in concrete.exception_table:
        catch = Catch(labels[2 * entry.target], entry.stack_depth, entry.push_lasti)
        for item, offset in offsets.items():
            if entry.start_offset <= offset // 2 <= entry.stop_offset:
                item.catch = catch
    return items, labels


def _with_caches(instr: ConcreteInstr) -> Item:
    cache = ConcreteInstr("CACHE", 0, location=instr.location)
    return Item([instr, *[cache] * instr.use_cache_opcodes()])


def _place(items: list[Item]) -> None:
    """Set each item's start, and each jump's distance. A longer jump may move what follows."""
    is_settled = False
    while not is_settled:
        start = 0
        for item in items:
            item.start, start = start, start + item.size
        is_settled = True
        for item in items:
            if item.jumps_to is not None:
                size, instr = item.size, item.instrs[0]
                distance = abs(item.jumps_to.start - item.start - size)
                item.instrs[0] = ConcreteInstr(instr.name, distance, location=instr.location)
                is_settled &= item.size == size


def _exception_table(items: list[Item]) -> Iterator[ExceptionTableEntry]:
    for catch, group in groupby((x for x in items if x.instrs), lambda item: item.catch):
        if catch is not None:
            run = list(group)
            last = run[-1].start + run[-1].size - 1
            target, depth, pushes_offset = catch
            yield ExceptionTableEntry(run[0].start, last, target.start, depth, pushes_offset)


class Writer:
    """Makes the items that go in front of one instruction, with its position and its handler."""

    def __init__(self, concrete: ConcreteBytecode, before: Item) -> None:
        self._consts, self._before = concrete.consts, before
        self.items: list[Item] = []

    def add(self, *steps: RawInstruction | Push) -> Item:
        """Add the steps, and return the last one's item."""
        for step in steps:
            if isinstance(step, Push) and step.value is NULL and len(steps) > 1:
                step = RawInstruction("PUSH_NULL")
            elif isinstance(step, Push):
                self._consts.append(step.value)
                step = RawInstruction("LOAD_CONST", len(self._consts) - 1)
            arg: Any = UNSET if step.arg is None else step.arg
            instr = ConcreteInstr(step.name, arg, location=self._before.instrs[0].location)
            self.items.append(replace(_with_caches(instr), catch=self._before.catch))
        return self.items[-1]


def reassembled(
    decoded: Decoded, concrete: ConcreteBytecode, items: list[Item], labels: dict[int, Item]
) -> Decoded:
    """Return the same instructions, with the edited code and the offsets to resume at in that."""
    _place(items)
    concrete[:] = [instr for item in items for instr in item.instrs]
    concrete.exception_table = list(_exception_table(items))
    stack_size = decoded.code.co_stacksize + _EXTRA_STACK
    made = concrete.to_code(stack_size, compute_exception_stack_depths=False)
    instructions = [
        each
        if each.resume_offset is None
        else replace(each, resume_offset=2 * labels[each.resume_offset].start)
        for each in decoded.instructions
    ]
    return Decoded(made, instructions, decoded.slots)
