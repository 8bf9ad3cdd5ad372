"""A native graph's kernels: their instructions by source line, and how they did in a real run."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pijit.trace.events import CpuKernel, Line, Load, Measurement, Task
from pijit_inspector.queries.model import libraries, measured
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.sites import SourceLine
from pijit_inspector.queries.store.trace import Trace, remembered

CONTROL_PROGRAM = "control program"
_VECTORS = {
    512: re.compile("%zmm"),
    256: re.compile("%ymm"),
    # Single numbers live in these registers too, so the instruction itself must say "packed".
    128: re.compile(
        r"\s(?:v?(?:add|sub|mul|div|sqrt|min|max|fn?m(?:add|sub)\d+)p[sd]|p(?:add|sub|mul)\w+)\s"
        r"|\.(?:2d|4s|8h|16b)\b"
    ),
}
"""By the bits of a register, what an instruction on several numbers looks like on x86 and Arm."""


class Instruction(NamedTuple):
    """One row of a kernel's assembly, which may also be a label."""

    text: str
    steps: tuple[int, ...]
    lines: tuple[SourceLine, ...]
    """The user's lines that it serves. Only one in a helper, such as ``exp``, has several."""

    @property
    def is_label(self) -> bool:
        return self.text.endswith(":")

    @property
    def vector_bits(self) -> int:
        """The width of the vectors that it works on, or 0."""
        return next((bits for bits, form in _VECTORS.items() if form.search(self.text)), 0)


class Timing(NamedTuple):
    """A kernel's part in a real run."""

    nanoseconds: int
    """Over all its tasks and threads."""
    share: float
    """Of the time of all the run's tasks."""
    threads: int
    tasks: int
    """Among those that are listed, as are ``threads``."""
    load: Load


@dataclass(frozen=True, eq=False)
class Kernel:
    trace: Trace
    compile: int
    record: CpuKernel
    timing: Timing | None
    """None if the timed run did not reach it, or there was no such run."""

    @property
    def name(self) -> str:
        kind, number = self.record.kind, self.record.kernel
        if kind == "kernel":
            return f"kernel {number}"
        is_call = kind in ("host op", "routine", "draw") and self.record.ops
        return self.record.ops[0] if is_call else kind

    def _lines(self, steps: Iterable[int]) -> tuple[SourceLine, ...]:
        return tuple(sorted({x for n in steps if (x := line_of(self.trace, self.compile, n))}))

    @cached_property
    def lines(self) -> tuple[SourceLine, ...]:
        return self._lines(self.steps)

    @cached_property
    def steps(self) -> frozenset[int]:
        return frozenset(self.record.steps).union(*(steps for *_, steps in self.record.code))

    @cached_property
    def instructions(self) -> list[Instruction]:
        listing, found = _assembly(self.trace, self.compile), list[Instruction]()
        for first, count, steps in self.record.code:
            lines = self._lines(steps)
            found += (Instruction(x.text, steps, lines) for x in listing[first : first + count])
        return found

    @cached_property
    def on_vectors(self) -> list[Instruction]:
        """The instructions that do a line's work on several numbers at once."""
        return [each for each in self.instructions if each.steps and each.vector_bits]


@remembered
def _lines_by_step(trace: Trace, compile: int) -> dict[int, SourceLine | None]:
    return {}


def line_of(trace: Trace, compile: int, step: int) -> SourceLine | None:
    """Return the user's line that a step is charged to."""
    if step not in (known := _lines_by_step(trace, compile)):
        span = libraries.users_span(trace, Moment(compile, step))
        known[step] = (span.file, span.line) if span else None
    return known[step]


@remembered
def _assembly(trace: Trace, compile: int) -> list[Line]:
    graph = trace.graph_of(compile)
    stage = next((x for x in (graph.stages if graph else ()) if x.name == "assembly"), None)
    return trace.reader.blob(stage.listing, list[Line]) if stage else []


def _timings(trace: Trace, run: Measurement) -> dict[tuple[int | None, int | None], Timing]:
    """Return the timing of each kernel that ran, by its number and its node."""
    lanes: dict[int | None, list[int | None]] = defaultdict(list)
    for task in trace.reader.blob(run.tasks, list[Task]):
        lanes[task.kernel].append(task.lane)
    found, total = {}, max(measured.task_time(run), 1)
    for number, (kernel, spent, load) in enumerate(
        zip(run.kernels, run.spent, run.loads, strict=False)
    ):
        key, own = (number if kernel.node is None else None, kernel.node), lanes[number]
        if spent > 0:
            found[key] = Timing(spent, spent / total, len(set(own)), len(own), load)
    return found


def run_of(trace: Trace, compile: int) -> Measurement | None:
    graph = trace.graph_of(compile)
    return measured.latest(trace, graph.id) if graph else None


def kernels_of(trace: Trace, compile: int) -> list[Kernel]:
    """Return a compile's kernels, the longest in its latest timed run first."""
    run = run_of(trace, compile)
    return _kernels(trace, compile, run.id if run else None)


@remembered
def _kernels(trace: Trace, compile: int, measurement: int | None) -> list[Kernel]:
    if (graph := trace.graph_of(compile)) is None or not graph.cpu_kernels:
        return []
    timings = {} if measurement is None else _timings(trace, trace.measurements[measurement])
    records = trace.reader.blob(graph.cpu_kernels, list[CpuKernel])
    found = [Kernel(trace, compile, x, timings.get((x.kernel, x.node))) for x in records]
    return sorted(found, key=lambda each: -each.timing.nanoseconds if each.timing else 0)


def why_none(trace: Trace, compile: int) -> str:
    """Say why a compile that has a graph has no CPU kernels."""
    if _assembly(trace, compile):
        return (
            "This trace was recorded by an earlier pijit. It lacks the links from instructions to "
            "lines, and the facts about each kernel: record it again. The IR view has its assembly."
        )
    return "This graph was not compiled to machine code by pijit's native backend."
