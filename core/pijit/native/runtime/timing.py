"""The real times of one call's tasks, and the posts that say which task each thread is at."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from pijit.encoding.memory import input_origins
from pijit.ir import signature
from pijit.ir.types import Array
from pijit.native.llvm.linking import CACHE_LINE, address, aligned_bytes, immortal, words
from pijit.program.buffers import Role
from pijit.program.control import Extract
from pijit.program.module import Module

MAX_TASKS = 20_000
NO_LABEL = -1
POSTS = immortal(aligned_bytes(256 * CACHE_LINE))
"""The table of ``posts.ll``."""
POSTS[:] = 0


class Label(NamedTuple):
    """What a timed task belongs to. One of the two is None."""

    kernel: int | None = None
    """The id of a kernel in the CPU's fused graph."""
    node: int | None = None
    """The id of a host op, or of a loop that runs inline with all that is in it."""


class TimedTask(NamedTuple):
    """One measured task, with the fields of its ``Label`` first."""

    kernel: int | None
    node: int | None
    task: int
    """The place in the kernel's grid."""
    thread: int
    """The caller is 0."""
    start: int
    end: int


class RunTimes(Struct, frozen=True):
    """The measurement of one call. Times are in nanoseconds from its start."""

    threads: int
    total: int
    tasks: list[TimedTask]
    """The first ``MAX_TASKS`` to end, in the order of their starts."""
    is_cut: bool
    kernel_totals: dict[int, int]
    """Over all the tasks and threads of the call, those cut off included."""
    node_totals: dict[int, int]
    symbols: dict[str, int]
    """Those that the call's inputs gave."""


def symbols_given(module: Module, inputs: Sequence[Array]) -> dict[str, int]:
    """Return the symbols that are the sizes of a call's inputs, or ints among them."""
    symbols = signature.bind(input_origins(module), inputs)
    slots = [slot for slot, buffer in enumerate(module.buffers) if buffer.role is Role.INPUT]
    numbers = {slot: x for slot, x in zip(slots, inputs, strict=True) if not x.ndim}
    for step in module.steps:
        if isinstance(step, Extract) and step.source.slot in numbers:
            symbols[step.symbol] = int(numbers[step.source.slot])
    return symbols


class TaskLog:
    """The memory that ``host.ll`` logs one call in."""

    def __init__(self, labels: list[Label], symbols: dict[str, int]) -> None:
        self._labels, self._symbols = labels, symbols
        self._rows = np.empty((MAX_TASKS, 5), np.int64)
        self._totals = np.zeros(len(labels), np.int64)
        self._words = words(0, MAX_TASKS, address(self._rows), address(self._totals), NO_LABEL, 0)
        self.address = address(self._words)
        self._start = time.perf_counter_ns()

    def finish(self, threads: int) -> RunTimes:
        total, count = time.perf_counter_ns() - self._start, int(self._words[0])
        rows = self._rows[:count]
        rows[:, 3:] -= self._start
        rows = rows[np.argsort(rows[:, 3], kind="stable")]
        tasks = [TimedTask(*self._labels[label], *rest) for label, *rest in rows.tolist()]
        totals = [pair for pair in zip(self._labels, self._totals.tolist(), strict=True) if pair[1]]
        kernels = {label.kernel: spent for label, spent in totals if label.kernel is not None}
        nodes = {label.node: spent for label, spent in totals if label.node is not None}
        return RunTimes(threads, total, tasks, count > len(tasks), kernels, nodes, self._symbols)
