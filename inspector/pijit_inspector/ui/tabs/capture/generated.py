"""The generated code that replaces the captured bytecode, and that which resumes after a break."""

from collections.abc import Iterator, Sequence

from pijit.trace.events import Compile
from pijit_inspector.queries.model import bytecode, capture
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.store.lazy import Lazy
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.ui.tabs.capture.bytecode import instruction_text
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.listing import ListRow
from pijit_inspector.ui.widgets.text import plain
from pijit_inspector.ui.widgets.theme import ASIDE


def _remark(text: str) -> ListRow:
    return ListRow(plain((f"# {text}", ASIDE)))


def python_rows(compile: Compile) -> tuple[Sequence[ListRow], int]:
    """Return the generated Python, and its first row after the guards."""
    lines = highlight.source_file(compile.generated)
    guards = compile.generated.rpartition("return MISS")[0]
    return Lazy(len(lines), lambda row: ListRow(lines[row].untabbed())), guards.count("\n") + 1


def bytecode_rows(compile: Compile) -> Iterator[ListRow]:
    parts = (
        ("Run the graph, replay effects", compile.generated_code),
        ("Rebuild the frame, run the break", compile.breaking_code),
    )
    for remark, instructions in parts:
        if instructions:
            yield _remark(remark)
        yield from (ListRow(instruction_text(each)) for each in instructions)


def resume_rows(trace: Trace, compile: Compile) -> list[tuple[ListRow, int]]:
    """List the bytecode that runs after the break, each row with its compile."""
    found = []
    for resumed in bytecode.resumptions(trace, compile.id):
        offset, frame = resumed.resume_offset or 0, capture.frame_at(trace, Moment(resumed.id, 0))
        rows = [
            _remark(f"Resumes at {offset}, {trace.short_place(trace.span(resumed.code, offset))}")
        ]
        if frame:
            given = [slot.name for slot in frame.locals]
            if frame.stack:
                given.append(f"{len(frame.stack)} on the stack")
            if given:
                rows.append(_remark(f"with {', '.join(given)}"))
        rows += (
            ListRow(instruction_text(x)) for x in bytecode.reachable(trace, resumed.code, offset)
        )
        found += [(row, resumed.id) for row in rows]
    return found
