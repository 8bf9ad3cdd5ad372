"""The state of one call, which the compiled control program and Python both work on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from pijit.encoding import memory
from pijit.fusion import control
from pijit.fusion.kernels import Role
from pijit.ir import ops
from pijit.ir.types import Array
from pijit.native.pool import Job, Pool, TaskTable, address
from pijit.tiling.program import Module, Operation

Request: TypeAlias = control.Reserve | control.HostCall | Operation
"""What native code leaves to Python."""
POOL, SCRATCH, GRID_JOB, GRAPH_JOBS, SLOTS = range(5)
"""The first words of a frame. ``GRAPH_JOBS`` points to a list of addresses."""
POINTER, ROOM, BLOCK = range(3)
"""The words of a slot. Its room is one more than its bytes, or 0 while it has no memory."""
_NOTHING = np.empty(0, np.uint8)


@dataclass
class Layout:
    """A frame's words: the first few, then slots, then symbols, then kernels' arguments."""

    module: Module
    symbols: list[str]
    arguments: int = 0
    scratch_size: int = 0
    requests: list[Request] = field(default_factory=list)

    def __post_init__(self) -> None:
        buffers = self.module.buffers
        self.first_symbol = self.slot_word(len(buffers), POINTER)
        self.first_argument = self.first_symbol + len(self.symbols)
        per_call = [s for s, each in enumerate(buffers) if each.role in (Role.INPUT, Role.OUTPUT)]
        self.passed = [slot for slot in per_call if not buffers[slot].late]
        """The slots whose arrays come with each call, in a tuple."""
        self.late_outputs = [slot for slot in per_call if buffers[slot].late]

    @staticmethod
    def slot_word(slot: int, part: int) -> int:
        return SLOTS + 3 * slot + part

    def symbol_word(self, name: str) -> int:
        return self.first_symbol + self.symbols.index(name)


class Frame:
    """A call takes one and gives it back, so threads never share and workspaces are kept."""

    def __init__(self, layout: Layout, tables: Sequence[TaskTable], pool: Pool) -> None:
        self.layout, self.buffers = layout, layout.module.buffers
        self.words = np.zeros(layout.first_argument + layout.arguments, np.int64)
        self.address = address(self.words)
        self.blocks = [_NOTHING] * len(self.buffers)
        """Each slot's ``BLOCK`` word says which of these it holds now."""
        for slot, buffer in enumerate(self.buffers):
            self.words[layout.slot_word(slot, BLOCK)] = slot
            if buffer.role not in (Role.INPUT, Role.OUTPUT) and not buffer.late:
                self._hold(slot, memory.allocate(buffer, {}))
        self._scratch = np.empty((pool.threads, max(layout.scratch_size, 1)), np.uint8)
        arguments = self.address + 8 * layout.first_argument
        self._jobs = [Job(table, arguments, self._scratch) for table in (None, *tables)]
        self._addresses = np.array([job.address for job in self._jobs], np.int64)
        firsts = (pool.address, address(self._scratch), self._jobs[0].address)
        self.words[:SLOTS] = (*firsts, address(self._addresses) + 8)

    def held_by(self, slot: int) -> Array:
        block: Array = self.blocks[self.words[self.layout.slot_word(slot, BLOCK)]]
        return block

    def _hold(self, slot: int, array: Array) -> None:
        word = self.layout.slot_word(slot, POINTER)
        self.blocks[self.words[word + BLOCK]] = array
        self.words[word : word + BLOCK] = address(array), array.nbytes + 1

    def borrow(self, arrays: Sequence[Array]) -> None:
        for slot, array in zip(self.layout.passed, arrays, strict=True):
            self.blocks[slot] = array

    def give_back(self) -> None:
        for slot in self.layout.passed + self.layout.late_outputs:
            self.blocks[slot] = _NOTHING

    def serve(self, number: int) -> None:
        layout, request = self.layout, self.layout.requests[number]
        values = self.words[layout.first_symbol : layout.first_argument].tolist()
        symbols = dict(zip(layout.symbols, values, strict=True))

        def view(type: memory.Layout, operand: control.Operand) -> Array:
            return memory.view(type, operand.offset, self.held_by(operand.slot), symbols)

        if isinstance(request, control.Reserve):
            buffer, old = self.buffers[request.slot], self.held_by(request.slot)
            self._hold(request.slot, memory.enlarged(request, buffer, old, symbols))
        elif isinstance(request, control.HostCall):
            operands = [view(each.type, each.operand) for each in request.arguments]
            results = memory.call_host(request, operands, symbols)
            for name in request.symbols:
                self.words[layout.symbol_word(name)] = symbols[name]
            for place, array in zip(request.results, results, strict=True):
                if self.buffers[place.operand.slot].late:
                    self._hold(place.operand.slot, array)
                else:
                    view(place.type, place.operand)[...] = array
        else:
            (op,) = request.program.ops
            *operands, result = (view(t.raw, request.operands[t.raw.address]) for t in op.tensors)
            evaluate = ops.OPS[op.opcode].evaluate
            assert evaluate is not None
            with np.errstate(all="ignore"):
                evaluate(*operands, out=result)
