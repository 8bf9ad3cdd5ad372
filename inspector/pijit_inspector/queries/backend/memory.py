"""Address against time: for the workspaces over a call, and for a core's memories over a task."""

from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from pijit.trace.events import Life
from pijit_inspector.queries.backend import programs
from pijit_inspector.queries.backend.programs import StoredProgram, TaskProgram
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.store.trace import Trace, remembered

WORKSPACES = "workspaces"


class Allocation(NamedTuple):
    """A value that holds the bytes from ``low`` to ``high`` for a time."""

    name: str
    start: int
    end: int
    low: int
    high: int
    kernel: int
    node: int | None
    where: str
    task: int | None = None
    op: int | None = None


class Chart(NamedTuple):
    """Allocations laid out by address and time."""

    blocks: list[Allocation]
    """By their start."""
    length: int
    unit: str
    size: int
    """The highest address in use."""
    floors: dict[int, str]
    """Names for the addresses at which buffers begin."""

    def live(self) -> list[tuple[int, int]]:
        """Return each time at which the bytes in use change, with the new total.

        A workspace's values all begin at its first byte, and shared bytes count once.
        """
        changes: dict[int, list[tuple[Allocation, int]]] = {}
        for block in self.blocks:
            changes.setdefault(block.start, []).append((block, 1))
            changes.setdefault(block.end, []).append((block, -1))
        sizes: dict[int, Counter[int]] = {}
        total, found = 0, []
        for time in sorted(changes):
            for block, change in changes[time]:
                held = sizes.setdefault(block.low, Counter())
                total -= max(+held, default=0)
                held[block.high - block.low] += change
                total += max(+held, default=0)
            found.append((time, total))
        return found

    def peak(self) -> tuple[int, int]:
        """Return when the most bytes are in use, and how many."""
        return max(self.live(), key=lambda change: change[1], default=(0, 0))

    def offsets(self, block: Allocation) -> tuple[int, int]:
        """Return where a block starts and ends, in bytes from the start of its own buffer."""
        floor = max((low for low in self.floors if low <= block.low), default=0)
        return block.low - floor, block.high - floor

    def without_reuse(self) -> int:
        return sum(block.high - block.low for block in self.blocks)

    def tenants(self, block: Allocation) -> tuple[Allocation | None, Allocation | None]:
        """Return the allocations that have a block's bytes just before it and just after it."""
        shared = [x for x in self.blocks if x.low < block.high and block.low < x.high]
        place = shared.index(block) if block in shared else 0
        return shared[place - 1] if place else None, next(iter(shared[place + 1 :]), None)


@remembered
def workspaces(trace: Trace, graph: int) -> Chart:
    """Return the chart of a call's workspaces, which are laid end to end."""
    lives, schedule = trace.reader.items(Life, graph), schedule_of(trace, graph)
    trace.require("task", (life.task for life in lives), schedule.order)
    sizes: dict[str, int] = {}
    for life in lives:
        sizes[life.buffer] = max(sizes.get(life.buffer, 0), life.size)
    floors = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
    blocks, compile = [], trace.graphs[graph].compile
    for life in sorted(lives, key=lambda life: life.start):
        name = "?" if life.node is None else selection.node_name(trace, compile, life.node)
        low, kernel = floors[life.buffer], schedule.kernel_of(life.task)
        place = (life.start, life.end, low, low + life.size)
        blocks.append(Allocation(name, *place, kernel, life.node, life.buffer, life.task))
    named = {low: name for name, low in floors.items()}
    return Chart(blocks, schedule.length, "cycle", sum(sizes.values()), named)


def highest(program: StoredProgram, memory: str) -> int:
    """Return the highest address that a program uses in one memory."""
    used = (each.mem_range for each in program.tensors if each.memory == memory)
    return max((bounds[1] for bounds in used if bounds), default=0)


@remembered
def hungriest(trace: Trace, compile: int) -> dict[str, StoredProgram]:
    """Return, for each memory on a core that is used, the kernel that takes most of it."""
    everything = programs.tiled(trace, compile).operations
    memories = {each.memory for program in everything for each in program.tensors if each.mem_range}
    return {
        memory: max(everything, key=lambda program: highest(program, memory))
        for memory in sorted(memories, key=lambda memory: (memory != "UB", memory != "L1", memory))
    }


def on_core(run: TaskProgram, memory: str) -> Chart:
    """Return the chart of one memory over a task's cycles, or its ops if those are unknown."""
    program, times = run.program, dict[int, tuple[int, int]]()
    for stint in run.stints:
        times[stint.op] = times.get(stint.op, (stint.start, 0))[0], stint.end
    unit = "cycle" if times else "op"
    times = times or {op: (op, op + 1) for op in range(len(program.ops))}
    blocks: dict[int, Allocation] = {}
    for place, op in enumerate(program.ops):
        for tensor in filter(None, map(program.by_magic.get, (op.result, *op.operands))):
            if tensor.memory == memory and tensor.mem_range and place in times:
                name, (start, end) = f"{program.name(tensor.magic)} {op.opcode}", times[place]
                fresh = Allocation(
                    name, start, end, *tensor.mem_range, program.kernel, op.node, memory
                )
                block = blocks.get(tensor.rawtensor.rawmagic, fresh._replace(op=place))
                blocks[tensor.rawtensor.rawmagic] = block._replace(end=max(block.end, end))
    length = max((end for _, end in times.values()), default=1)
    ordered = sorted(blocks.values(), key=lambda block: block.start)
    for place, block in enumerate(ordered):  # Another compiler may write a result over an operand.
        later = (x for x in ordered[place + 1 :][:8] if x.low < block.high and block.low < x.high)
        ordered[place] = block._replace(end=min([block.end, *(x.start for x in later)]))
    return Chart(ordered, max(length, 1), unit, highest(program, memory), {})
