"""What a comparison leads with: how the source was edited, and the totals before and after."""

import difflib
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pijit_inspector.queries.backend import busyness
from pijit_inspector.queries.diagnostics import compile_time
from pijit_inspector.queries.diagnostics.summary import counts
from pijit_inspector.queries.model import profile
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, source_lines
from pijit_inspector.queries.store.wording import byte_size, duration

REST = "time less compiling"
CONTEXT = 1
MOST_SOURCE_LINES = 24
"""In text. The inspector and the JSON have them all."""


class Total(NamedTuple):
    name: str
    before: float
    after: float
    written: Callable[[Any], str] = "{:,}".format

    @property
    def change(self) -> str:
        """The ratio, if it is worth a word."""
        if not (self.before and self.after) or self.written(self.before) == self.written(
            self.after
        ):
            return ""
        return f"{self.after / self.before - 1:+.0%}"

    def __str__(self) -> str:
        return f"{self.name} {self.written(self.before)} → {self.written(self.after)}"


class SourceRow(NamedTuple):
    """A line of the source diff. Its sign is ``-``, ``+``, a space, or ``@`` for a file's name."""

    sign: str
    text: str
    old: tuple[int, int] | None = None
    """Its file and line in the first trace, as ``new`` is in the second."""
    new: tuple[int, int] | None = None


def _amounts(trace: Trace) -> dict[str, tuple[float | None, Callable[[Any], str]]]:
    spent, known, number = compile_time.of_trace(trace), counts(trace), "{:,}".format
    load = None if trace.deferred else busyness.of_trace(trace)
    simulated = [each for each in trace.graphs.values() if each.simulation] if load else []
    kernels = sum(kernel.node is None for each in simulated for kernel in each.kernels)
    workspace = max((x.simulation.workspace_bytes for x in simulated if x.simulation), default=None)
    allocated = sum(each.bytes for each in profile.costs(trace)) if trace.intervals else None
    whole = compile_time.run_seconds(trace)
    compiling = spent.seconds if spent else 0 if trace.holds(Part.IR) else None
    # An edited function is compiled anew, where the run before may have had the disk cache.
    rest = whole - compiling if whole and compiling is not None and compiling < whole else None
    return {
        "time": (whole, duration),
        "compile time": (compiling, duration),
        REST: (rest, duration),
        **{name: (known[name], number) for name in ("breaks", "compiles", "recompiles")},
        "operations": (known["operations"], number),
        "kernels": (kernels if load else None, number),
        "arrays allocated": (allocated, byte_size),
        "simulated workspace": (workspace, byte_size),
        "simulated cycles": (load.cycles if load else None, number),
    }


def totals(first: Trace, second: Trace) -> list[Total]:
    """Return each total that both traces know. The cycles count a graph as often as it ran."""
    after = _amounts(second)
    return [
        Total(name, old, new, written)
        for name, (old, written) in _amounts(first).items()
        if old is not None and (new := after[name][0]) is not None
    ]


def _file_pairs(first: Trace, second: Trace) -> list[tuple[int, int]]:
    """Pair the whole source files by path or by name, and then two that are left over."""
    old, new = (
        [x for x in each.files.values() if x.text and each.has_whole_text(x.id)]
        for each in (first, second)
    )
    pairs = []
    for key in (str, os.path.basename):
        for file in list(old):
            if twin := next((x for x in new if key(x.path) == key(file.path)), None):
                pairs.append((file.id, twin.id))
                old.remove(file)
                new.remove(twin)
    return [*pairs, (old[0].id, new[0].id)] if len(old) == len(new) == 1 else pairs


def source_rows(first: Trace, second: Trace) -> Iterator[SourceRow]:
    """Yield each edit of the source, with a few lines around it."""
    for a, b in _file_pairs(first, second):
        old, new = source_lines(first, a), source_lines(second, b)
        if old == new:
            continue
        for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT):
            line = group[0][3] + 1
            yield SourceRow("@", f"{second.files[b].path}:{line}", (a, group[0][1] + 1), (b, line))
            for tag, start, end, new_start, new_end in group:
                for row in range(start, end):
                    twin = (b, new_start + (row - start) * (tag == "equal") + 1)
                    yield SourceRow(" " if tag == "equal" else "-", old[row], (a, row + 1), twin)
                for row in range(new_start, new_end) if tag != "equal" else ():
                    yield SourceRow("+", new[row], (a, start + 1), (b, row + 1))


def text_lines(first: Trace, second: Trace) -> Iterator[str]:
    rows = list(source_rows(first, second))
    for each in rows[:MOST_SOURCE_LINES]:
        yield f"source: {each.text}" if each.sign == "@" else f"  {each.sign} {each.text}".rstrip()
    if rest := rows[MOST_SOURCE_LINES:]:
        yield f"  and {len(rest):,} more lines, which --json lists"
    if found := totals(first, second):
        yield "totals:"
    for name, before, after, written in found:
        change = Total(name, before, after, written).change
        yield f"  {name:<20}{written(before):>12} → {written(after):<12}{change}".rstrip()


def as_json(first: Trace, second: Trace) -> dict[str, Any]:
    return {
        "source": [{"sign": x.sign, "text": x.text} for x in source_rows(first, second)],
        "totals": {x.name: {"before": x.before, "after": x.after} for x in totals(first, second)},
    }
