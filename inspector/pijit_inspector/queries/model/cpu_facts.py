"""Says of a CPU kernel whether it used vectors and threads, and how near it came to a limit."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from pijit.trace.events import Line, Load
from pijit_inspector.queries.model import cpu_kernels, measured
from pijit_inspector.queries.model.cpu_kernels import CONTROL_PROGRAM, Kernel
from pijit_inspector.queries.model.sites import SourceLine
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import byte_size, counted, nanoseconds, ranges

NOT_TIMED = "The timed run did not reach it."


class Fact(NamedTuple):
    topic: str
    brief: str
    """A few words, for a row of a table."""
    text: str
    is_good: bool | None = None


class Shares(NamedTuple):
    """The time that a kernel would take at each limit, over the time that it took."""

    memory: float
    arithmetic: float


def lines_text(trace: Trace, lines: Iterable[SourceLine]) -> str:
    """Name some lines, as in ``flow.py:3-5, 9``."""
    by_file = groupby(sorted(lines), key=lambda line: line[0])
    return "; ".join(
        f"{trace.files[file].path.rpartition('/')[2]}:{ranges(line for _, line in own)}"
        for file, own in by_file
    )


def _amount(number: float) -> str:
    for word, size in ((" billion", 1e9), (" million", 1e6)):
        if number >= size:
            return f"{number / size:,.1f}{word}"
    return f"{number:,.0f}"


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _time(kernel: Kernel) -> Fact:
    run, timing = cpu_kernels.run_of(kernel.trace, kernel.compile), kernel.timing
    if run is None or timing is None:
        return Fact("Time", "", NOT_TIMED if run else "No run of its graph was timed.")
    text = (
        f"{_percent(timing.share)} of the time of the graph's tasks: "
        f"{nanoseconds(timing.nanoseconds)} over all threads (measured)"
    )
    # Each of a routine's sweeps counts as a run.
    if timing.load.runs > 1 and not run.tasks_cut and kernel.record.kind != "routine":
        text += f", in {timing.load.runs:,} runs"
    if measured.is_first(kernel.trace, run):
        text += ". That was the graph's first call, which also pays for fresh memory"
    return Fact("Time", _percent(timing.share), f"{text}.")


def vectors(kernel: Kernel) -> Fact:
    record, wide = kernel.record, kernel.on_vectors
    if not wide:
        return Fact("Vectors", "no vectors", f"No: {record.why_scalar}.", False)
    bits, count = max(x.vector_bits for x in wide), sum(not x.is_label for x in kernel.instructions)
    text = (
        f"{len(wide):,} of its {count:,} instructions work on several numbers at once: up to "
        f"{bits // 64} of 64 bits, or {bits // 32} of 32."
    )
    if record.kind == "loop":
        where = lines_text(kernel.trace, {line for each in wide for line in each.lines})
        return Fact("Vectors", "some vectors", f"On {where}. {text}", True)
    if record.notes:
        return Fact("Vectors", "slow vectors", f"Yes, but {'; '.join(record.notes)}. {text}")
    return Fact("Vectors", "vectors", f"Yes. {text}", True)


def threads(kernel: Kernel) -> Fact:
    run, timing = cpu_kernels.run_of(kernel.trace, kernel.compile), kernel.timing
    if timing and run and timing.threads > 1:
        each = counted(round(timing.tasks / max(timing.load.runs, 1)), "task")
        text = (
            f"Yes: {timing.threads} of pijit's {run.threads} threads shared its {each} (measured)."
        )
        return Fact("Threads", f"{timing.threads} threads", text, True)
    if kernel.record.why_one_thread:
        why = kernel.record.why_one_thread
    elif run is None or timing is None or not timing.tasks:
        return Fact("Threads", "", "Not known, since none of its tasks was timed.")
    elif run.threads == 1:
        why = "pijit had only one thread. PIJIT_NUM_THREADS sets their number"
    elif kernel.record.kind == "routine":
        why = "one thread did it all. A routine is shared only if it has many rows and much work"
    elif timing.load.is_small:
        why = "it has too little work to repay waking another thread"
    elif timing.tasks <= timing.load.runs:
        why = "at this size it is one task"
    else:
        why = "in the timed run, no other thread took one of its tasks. They may have been busy"
    return Fact("Threads", "1 thread", f"No: {why}.", False)


def shares(load: Load) -> Shares | None:
    if load.why_unknown or not load.nanoseconds or not (load.bytes > 0 or load.operations > 0):
        return None
    runs_a_second = load.runs * 1e9 / load.nanoseconds
    pairs = (load.bytes, load.most_bytes), (load.operations, load.most_operations)
    return Shares(*(done * runs_a_second / most if most >= 1 else 0 for done, most in pairs))


def _limits(kernel: Kernel) -> Iterator[Fact]:
    if kernel.timing is None:
        return
    if (reached := shares(load := kernel.timing.load)) is None:
        why = load.why_unknown or "the work that it is sure to do is too little to count"
        yield Fact("Limit", "", f"Not compared: {why}.")
        return
    share, nearer = max((reached.memory, "memory"), (reached.arithmetic, "arithmetic"))
    text = f"It reached {_percent(share)} of the {nearer} limit, the nearer of these two."
    if share > 1:
        text += " It can pass 100% if its data are still in a cache, or the model counts too much."
    yield Fact("Limit", f"{_percent(share)} of {nearer} limit", text, share >= 0.5 or None)
    rate = reached.memory * load.most_bytes
    yield Fact(
        "Memory",
        "",
        f"{_percent(reached.memory)}. A run must read and write {byte_size(round(load.bytes))} "
        f"(modelled), so each thread did {rate / 1e9:,.1f} GB/s. One core can do "
        f"{load.most_bytes / 1e9:,.1f} GB/s on {byte_size(load.tested_bytes)} (measured)."
        if load.bytes > 0
        else "It keeps its numbers in registers.",
    )
    rate = reached.arithmetic * load.most_operations
    yield Fact(
        "Arithmetic",
        "",
        f"{_percent(reached.arithmetic)}. A run does {_amount(load.operations)} additions' worth "
        f"(modelled), so each thread did {_amount(rate)} a second. One core can do "
        f"{_amount(load.most_operations)} (measured)."
        if load.operations > 0
        else "It only moves numbers.",
    )


def facts(kernel: Kernel) -> list[Fact]:
    """Return all that is known of a kernel, in the order in which to read it."""
    record = kernel.record
    if record.kind == CONTROL_PROGRAM:
        return [Fact("Job", "", f"{record.why_scalar.capitalize()}. Its own time is not measured.")]
    if record.kind == "host op":
        why = "".join(f": {note}" for note in record.notes)
        return [_time(kernel), Fact("Code", "run by NumPy", f"{record.why_scalar}{why}.")]
    if record.kind == "routine":
        return [_time(kernel), Fact("Code", "a routine", f"{record.why_scalar}."), threads(kernel)]
    return [_time(kernel), vectors(kernel), threads(kernel), *_limits(kernel)]


def heading(trace: Trace, compile: int) -> str:
    """Say which run the times are of."""
    run = cpu_kernels.run_of(trace, compile)
    return measured.totals(trace, run) if run else "no run of this graph was timed"


def listing(trace: Trace, compile: int) -> Iterator[Line]:
    """Yield each kernel's facts, and then its instructions with the lines that they serve."""
    yield Line(f"# {heading(trace, compile)}")
    for kernel in cpu_kernels.kernels_of(trace, compile):
        place = lines_text(trace, kernel.lines)
        yield Line("")
        yield Line(f"{kernel.name}{f' at {place}' if place else ''}", tuple(kernel.record.steps))
        yield from (Line(f"  # {each.topic}: {each.text}") for each in facts(kernel))
        for each in kernel.instructions:
            yield Line(f"  {lines_text(trace, each.lines):<16} {each.text}", each.steps)


def _kernel_json(kernel: Kernel) -> dict[str, Any]:
    trace, record, timing = kernel.trace, kernel.record, kernel.timing

    def lines(own: Iterable[SourceLine]) -> list[dict[str, Any]]:
        return [{"file": trace.files[file].path, "line": line} for file, line in own]

    reached = shares(timing.load) if timing else None
    return {
        "name": kernel.name,
        "kind": record.kind,
        "ops": record.ops,
        "lines": lines(kernel.lines),
        "facts": {each.topic.lower(): each.text for each in facts(kernel)},
        "vector_bits": max((each.vector_bits for each in kernel.on_vectors), default=0),
        "measured": timing
        and {
            "nanoseconds": timing.nanoseconds,
            "share_of_task_time": timing.share,
            "threads": timing.threads,
        },
        "limits": timing
        and reached
        and {
            "share_of_memory_limit": reached.memory,
            "share_of_arithmetic_limit": reached.arithmetic,
            "modelled_bytes_per_run": timing.load.bytes,
            "modelled_operations_per_run": timing.load.operations,
            "measured_bytes_per_core_second": timing.load.most_bytes,
            "measured_operations_per_core_second": timing.load.most_operations,
        },
        "instructions": [
            {"text": each.text.strip(), "lines": lines(each.lines)} for each in kernel.instructions
        ],
    }


def to_json(trace: Trace, compile: int) -> dict[str, Any]:
    kernels = cpu_kernels.kernels_of(trace, compile)
    return {"run": heading(trace, compile), "kernels": list(map(_kernel_json, kernels))}
