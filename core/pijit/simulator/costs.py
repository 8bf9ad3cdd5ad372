"""The cycle model: latency plus bytes over bandwidth, and operations over throughput.

A core has a pipe each for copies in, moves, cube work, vector work and copies out. An op starts
when its pipe is free, its operands are there, and nothing still uses the bytes of its result.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pijit.encoding.footprints import grid_symbols
from pijit.ir.symbolic import Dim, Sym, evaluate, resolve
from pijit.program import tiles
from pijit.program.tensors import LogicalTensor, MemorySpace
from pijit.program.tiles import TileOp, TileProgram, tile_lifetimes
from pijit.targets.target import Cycles

WARM_UP_TRIPS = 3
"""After this many trips the pipes of a loop repeat themselves."""


PipeInterval = tuple[int, int, str, int, int]
"""An op's place in its program, the trip, the pipe, and the cycles at which it starts and ends."""


class TaskCost(NamedTuple):
    """What one task takes. Cycles count from the end of its dispatch."""

    cycles: int
    traffic: int
    """Bytes to and from global memory."""
    stored_early: int = 0
    """When the last copy-out before the final op ends."""
    cube_done: int = 0
    """When the cube core of a wrap is free again."""
    stints: Sequence[PipeInterval] = ()
    products: int = 0
    """Multiply-adds on the cube."""
    vector_bytes: int = 0
    """Bytes through the vector unit, each as often as its op costs."""


def _elements(tensor: LogicalTensor, sizes: Mapping[Dim, int]) -> int:
    return math.prod(size if isinstance(size, int) else sizes[size] for size in tensor.valid)


def _work(op: TileOp, sizes: Mapping[Dim, int]) -> tuple[int, int]:
    """Return an op's multiply-adds on the cube, and its bytes through the vector unit."""
    assert op.result is not None
    elements = _elements(op.operands[0] if op.is_reduction else op.result, sizes)
    if op.opcode == tiles.MATMUL_ADD:
        depth = op.operands[0].valid[-1]
        return elements * (depth if isinstance(depth, int) else sizes[depth]), 0
    if op.opcode in (tiles.COPY_IN, tiles.MOVE) or op.result.raw.memory is not MemorySpace.UB:
        return 0, 0
    return 0, elements * max(tensor.raw.dtype.itemsize for tensor in op.tensors) * op.cost


def _op_cost(op: TileOp, sizes: Mapping[Dim, int], model: Cycles) -> tuple[str, int, int]:
    """Return the op's pipe, its cycles and its traffic."""
    assert op.result is not None
    itemsize = max(tensor.raw.dtype.itemsize for tensor in op.tensors)
    elements = _elements(op.operands[0] if op.is_reduction else op.result, sizes)
    size, own_size = elements * itemsize, elements * op.result.raw.dtype.itemsize
    if op.opcode in (tiles.COPY_IN, tiles.COPY_OUT):
        if op.combine:  # It reads the old values as well.
            size *= 2
        return op.opcode, model.global_latency - (-size // model.global_bytes_per_cycle), size
    if op.opcode == "gather":
        return tiles.COPY_IN, model.global_latency + elements, own_size
    if op.opcode in tiles.ORDERED or (op.is_reduction and op.result.raw.memory is MemorySpace.GM):
        elements = max(_elements(tensor, sizes) for tensor in op.operands)
        return "vector", model.global_latency + 2 * elements, 2 * elements * itemsize
    if op.opcode == tiles.MOVE:
        return op.opcode, model.issue - (-size // model.local_bytes_per_cycle), 0
    if op.opcode == tiles.MATMUL_ADD:
        products, _ = _work(op, sizes)
        return "cube", model.issue - (-products // model.cube_macs_per_cycle), 0
    pipe = "vector" if op.result.raw.memory is MemorySpace.UB else "cube"
    return pipe, model.issue - (-size * op.cost // model.vector_bytes_per_cycle), 0


class ProgramCosts:
    """The costs of a program's tasks, memoized, since they differ only in valid shapes."""

    def __init__(self, program: TileProgram, model: Cycles) -> None:
        self.program, self.model = program, model
        valid = (size for op in program.ops for tensor in op.tensors for size in tensor.valid)
        self.varying = tuple(dict.fromkeys(size for size in valid if isinstance(size, Sym)))
        raws = [tensor.raw for tensor, _, _ in tile_lifetimes(program.ops)]
        spans = [(raw.memory, raw.address, raw.address + raw.size(), raw.magic) for raw in raws]
        self.sharing = {
            magic: [m for at, low, high, m in spans if low < end and start < high and at is memory]
            for memory, start, end, magic in spans
        }
        self._known: dict[tuple[int, ...], TaskCost] = {}

    def of_tasks(self, count: int, symbols: Mapping[str, int]) -> list[TaskCost]:
        """Return the cost of each of the first ``count`` tasks."""
        if not count:
            return []
        grid, trips = resolve((self.program.grid, self.program.trips), symbols)
        if not self.varying:
            return [self._cost((trips,))] * count
        at = {**symbols, **grid_symbols(grid, np.arange(count) if count > 1 else 0)}
        columns = [
            evaluate(size, at | {tiles.LOOP_INDEX: trip})
            for trip in (0, trips - 1)
            for size in self.varying
        ]
        if count == 1:
            return [self._cost((trips, *map(int, columns)))]
        rows = np.column_stack([np.broadcast_to(each, count) for each in (trips, *columns)])
        firsts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
        costs: list[TaskCost] = []
        for row, length in zip(rows[firsts].tolist(), np.diff(firsts, append=count), strict=True):
            costs += [self._cost(tuple(row))] * length
        return costs

    def _cost(self, key: tuple[int, ...]) -> TaskCost:
        """Return the cost for a key: the trips, and the varying sizes in the first and last."""
        if key not in self._known:
            trips, middle = key[0], 1 + len(self.varying)
            full: dict[Dim, int] = dict(zip(self.varying, key[1:middle], strict=True))
            last: dict[Dim, int] = dict(zip(self.varying, key[middle:], strict=True))
            self._known[key] = self._schedule(trips, full, last)
        return self._known[key]

    def _schedule(self, trips: int, full: Mapping[Dim, int], last: Mapping[Dim, int]) -> TaskCost:
        ops, pipes = self.program.ops, _PipeClocks(self)
        start, end = [i for i, op in enumerate(ops) if op.result is None] or (len(ops), len(ops))
        pipes.issue(range(start), full)
        body = range(start + 1, end)
        for trip in range(min(trips - 1, WARM_UP_TRIPS)):
            time, traffic = pipes.end, pipes.traffic
            pipes.issue(body, full, trip)
            if trip == WARM_UP_TRIPS - 1:
                pipes.repeat(trips - 1 - WARM_UP_TRIPS, pipes.end - time, pipes.traffic - traffic)
        if trips:
            pipes.issue(body, last, trips - 1)  # Only the last trip can be ragged.
        pipes.issue(range(end + 1, len(ops)), full)
        cube_done = max(pipes.free["cube"], pipes.free[tiles.MOVE])
        work = [0, 0]
        for place, op in enumerate(ops):
            times = ((trips - 1, full), (1, last)) if place in body else ((1, full),)
            for count, sizes in times if op.result and (trips or place not in body) else ():
                products, vector_bytes = _work(op, sizes)
                work = [work[0] + count * products, work[1] + count * vector_bytes]
        cost = TaskCost(pipes.end, pipes.traffic, pipes.stored_early, cube_done, pipes.stints)
        return cost._replace(products=work[0], vector_bytes=work[1])


class _PipeClocks:
    """When each pipe is next free, and when each tile was last written and last used."""

    def __init__(self, costs: ProgramCosts) -> None:
        self.costs = costs
        self.free: dict[str, int] = defaultdict(int)
        self.written: dict[int, int] = defaultdict(int)
        self.used: dict[int, int] = defaultdict(int)
        self.traffic = self.stored_early = 0
        self.stints: list[PipeInterval] = []

    @property
    def end(self) -> int:
        return max(self.free.values(), default=0)

    def issue(self, places: Sequence[int], sizes: Mapping[Dim, int], trip: int = 0) -> None:
        """Run the ops at these positions of the program, each as early as it can start."""
        for place in places:
            op = self.costs.program.ops[place]
            assert op.result is not None
            pipe, cycles, traffic = _op_cost(op, sizes, self.costs.model)
            waits = [self.written[operand.raw.magic] for operand in op.operands]
            waits += [self.used[other] for other in self.costs.sharing.get(op.result.raw.magic, ())]
            end = self.free[pipe] = max([self.free[pipe], *waits]) + cycles
            self.stints.append((place, trip, pipe, end - cycles, end))
            self.written[op.result.raw.magic] = end
            for tensor in op.tensors:
                self.used[tensor.raw.magic] = max(self.used[tensor.raw.magic], end)
            self.traffic += traffic
            if op.opcode == tiles.COPY_OUT and op is not self.costs.program.ops[-1]:
                self.stored_early = end

    def repeat(self, trips: int, cycles: int, traffic: int) -> None:
        """Skip ahead by ``trips`` more trips, each of these cycles and this traffic."""
        self.traffic += trips * traffic
        clocks: list[dict[Any, int]] = [self.free, self.written, self.used]
        for times in clocks:
            times.update({key: time + trips * cycles for key, time in times.items()})
