"""Tile programs as one task runs them: its symbols, its ops' pipes, and its tiles' numbers."""

import math
import struct
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from pijit.trace.events import Instance, Int, Profile, Stint, Task, Tile
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.model.stages import stored_stage
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.expressions import value_of
from pijit_inspector.queries.store.trace import Trace, remembered

_FORMATS = dict(
    zip(
        ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64"],
        "?bhiqBHIQefd",
        strict=True,
    )
) | {"c64": "ff", "c128": "dd"}
Number = bool | int | float | complex


class Expression(Struct, frozen=True):
    expr: str

    def __str__(self) -> str:
        return self.expr


Size = Int | Expression


class StoredRawTensor(Struct, frozen=True):
    rawmagic: Int = 0
    dtype: str = ""
    rawshape: list[Size] = []
    strides: list[Size] = []
    format: str = "ND"


class StoredTensor(Struct, frozen=True):
    """A logical tensor in the ``tiled`` stage's JSON. A reader may leave out what it lacks."""

    magic: Int
    rawtensor: StoredRawTensor = StoredRawTensor()
    validshape: list[Int] = []
    dynoffset: list[Size] = []
    dynvalidshape: list[Size] = []
    memory: str = ""
    mem_range: tuple[Int, Int] | None = None
    buffer: Int | None = None
    byte_offset: Size = 0


class Op(Struct, frozen=True):
    opcode: str
    result: Int | None = None
    operands: list[Int] = []
    node: Int | None = None


class StoredProgram(Struct, frozen=True, dict=True):
    """One kernel's tile program, as the ``tiled`` stage's JSON has it."""

    kernel: Int
    grid: list[Size] = []
    tensors: list[StoredTensor] = []
    ops: list[Op] = []
    note: str | None = None
    prefix: str = "%"

    def name(self, magic: int) -> str:
        """Name a tensor as the program's listing does."""
        return f"{self.prefix}{magic}"

    @cached_property
    def by_magic(self) -> dict[int | None, StoredTensor]:
        return {tensor.magic: tensor for tensor in self.tensors}

    def opcode(self, op: int) -> str:
        return self.ops[op].opcode if 0 <= op < len(self.ops) else "?"


class StoredBuffer(Struct, frozen=True):
    name: str


class Tiled(Struct, frozen=True):
    buffers: list[StoredBuffer] = []
    operations: list[StoredProgram] = []


def item_size(dtype: str) -> int:
    return struct.calcsize("<" + _FORMATS.get(dtype, "B"))


@remembered
def tiled(trace: Trace, compile: int) -> Tiled:
    """Return the tile programs and buffers of a compile."""
    stage = stored_stage(trace, compile, "tiled")
    found: Tiled = trace.reader.blob(stage.data, Tiled) if stage else Tiled()
    graph = trace.graph_of(compile)
    kernels = range(len(graph.kernels) if graph else 0)
    trace.require("kernel", (each.kernel for each in found.operations), kernels)
    slots = (tensor.buffer for each in found.operations for tensor in each.tensors)
    trace.require("buffer", slots, range(len(found.buffers)))
    return found


@remembered
def instances(trace: Trace, graph: int) -> list[Instance]:
    return trace.reader.items(Instance, graph)


def instance_of(trace: Trace, graph: int, task: int) -> int | None:
    """Return the place of the instance that a task is in, or None if the trace has none."""
    place = bisect_right(instances(trace, graph), task, key=lambda each: each.first_task)
    return place - 1 if place else None


class Numbers(NamedTuple):
    """The values of one tile."""

    dtype: str
    shape: tuple[int, ...]
    rows: list[list[Number]]
    """Along the last axis that has more than one."""
    trip: tuple[int, ...]
    times: int
    """How often the task ran the op, or 0 if the trace does not say."""


@dataclass(frozen=True)
class TaskProgram:
    """One kernel's program in one task, or with None in a kernel that never ran."""

    trace: Trace
    graph: int
    program: StoredProgram
    task: int | None
    given: Mapping[str, int] | None = None
    """The symbols of another call or trip, in place of the simulated ones."""

    @cached_property
    def record(self) -> Task | None:
        schedule = schedule_of(self.trace, self.graph)
        return None if self.task is None else schedule.tasks[schedule.whole(self.task)]

    @cached_property
    def instance(self) -> int | None:
        if self.task is None:
            return None
        whole = schedule_of(self.trace, self.graph).whole(self.task)
        return instance_of(self.trace, self.graph, whole)

    @cached_property
    def symbols(self) -> Mapping[str, int]:
        """The values of its instance's symbols, its place in the grid, and its first trip."""
        known = {"k": 0}
        if self.instance is not None:
            known |= instances(self.trace, self.graph)[self.instance].symbols
        known |= self.given or {}
        index = self.record.index if self.record else 0
        for axis, size in reversed(list(enumerate(self.program.grid))):
            count = size if isinstance(size, int) else value_of(size.expr, known)
            index, known[f"t{axis}"] = divmod(index, max(count or 1, 1))
        return known

    def sizes(self, sizes: Iterable[Size]) -> list[int] | None:
        """Work out sizes, or return None if one needs a symbol that changes within this task."""
        values = [n if isinstance(n, int) else value_of(n.expr, self.symbols) for n in sizes]
        known = [value for value in values if value is not None]
        return known if len(known) == len(values) else None

    @cached_property
    def stints(self) -> list[Stint]:
        if self.record is None or self.record.profile is None:
            return []
        return _stints(self.trace, self.graph, self.record.profile)

    def numbers(self, op: int, is_last: bool = False) -> Numbers | None:
        """Return what an op gave the first time that the task ran it, or the last."""
        kept = _tiles(self.trace, self.record.values) if self.record and self.record.values else []
        own = [tile for tile in kept if (tile.kernel, tile.op) == (self.program.kernel, op)]
        if not own:
            return None
        tile = own[-1] if is_last else own[0]
        if tile.dtype not in _FORMATS or 0 in tile.shape:
            return None
        data: bytes = self.trace.reader.blob(tile.data, bytes)
        if math.prod(tile.shape) * item_size(tile.dtype) != len(data):
            raise self.trace.reader.damaged("a tile's numbers do not fit its shape")
        items = struct.iter_unpack("<" + _FORMATS[tile.dtype], data)
        flat: list[Number] = [complex(*item) if item[1:] else item[0] for item in items]
        width = next((size for size in reversed(tile.shape) if size > 1), 1)
        rows = [flat[start : start + width] for start in range(0, len(flat), width)]
        return Numbers(tile.dtype, tile.shape, rows, tile.trip, tile.times)


def _stints(trace: Trace, graph: int, profile: int) -> list[Stint]:
    first, profiles, _ = trace.pieces.chunk(Profile, graph, profile, lambda _: None)
    found: Profile = profiles[profile - first]
    return found.stints


@remembered
def _tiles(trace: Trace, blob: str) -> list[Tile]:
    tiles: list[Tile] = trace.reader.blob(blob, list[Tile])
    return tiles


@remembered
def _by_kernel(trace: Trace, compile: int) -> dict[int, StoredProgram]:
    return {each.kernel: each for each in tiled(trace, compile).operations}


def run_of(trace: Trace, chosen: Selection, kernel: int | None = None) -> TaskProgram | None:
    """Return a kernel's program, by default the selection's, in a task that runs it."""
    graph, task = trace.graph_of(chosen.compile), selection.shown_task(trace, chosen)
    if graph is None:
        return None
    programs = _by_kernel(trace, graph.compile)
    schedule = schedule_of(trace, graph.id)
    running = [] if task is None else schedule.kernels_of(task)
    if kernel is None:
        related = sorted(chosen.kernels, key=lambda each: (each not in running, each))
        kernel = next((each for each in (*related, *running) if each in programs), None)
    if kernel not in programs:
        return None
    if kernel not in running:
        task = next(iter(schedule.by_kernel[kernel][:1]), None)
    return TaskProgram(trace, graph.id, programs[kernel], task)


def next_task(trace: Trace, chosen: Selection, direction: int, by_instance: bool) -> int | None:
    """Return the same kernel's next task, or its first in the next instance."""
    if (run := run_of(trace, chosen)) is None or run.task is None:
        return None
    schedule = schedule_of(trace, run.graph)
    kernel, task = run.program.kernel, schedule.whole(run.task)
    if not by_instance:
        return schedule.next_part(kernel, task, direction)
    firsts = [each.first_task for each in instances(trace, run.graph)] + [len(schedule.tasks)]
    if run.instance is None:
        return None
    edge = firsts[run.instance + 1] - 1 if direction > 0 else firsts[run.instance]
    other = schedule.next_part(kernel, edge, direction)
    if other is None or (instance := instance_of(trace, run.graph, other)) is None:
        return None
    return schedule.next_part(kernel, firsts[instance] - 1, 1)
