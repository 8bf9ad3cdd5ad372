"""Breaks, recompiles and fallbacks in words, the same in every view."""

from collections.abc import Iterable, Iterator

from pijit.trace.events import Break, Compile, Fallback, Span
from pijit_inspector.queries.model import capture
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.findings import misses
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import counted
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.notes import Unbroken
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import BAD, GOOD, QUIET, WARNING

SPAN = f"bold underline {WARNING}"


def marked_source(trace: Trace, file: int, line: int, span: Span | None) -> Styled:
    """Highlight a line of source, and pick out the part that the span covers."""
    lines = highlight.source_file(trace.files[file].text, trace.files[file].path)
    text = lines[line - 1] if 0 < line <= len(lines) else Styled()
    if span and span.column is not None and span.line <= line <= span.end_line:
        indent = len(text.text) - len(text.text.lstrip())
        start = span.column if line == span.line else indent
        text = text.over(SPAN, start, span.end_column if line == span.end_line else None)
    return text.untabbed()


def quoted(trace: Trace, span: Span) -> Styled:
    """Quote a span's first line, after its number."""
    text = marked_source(trace, span.file, span.line, span)
    indent = len(text.text) - len(text.text.lstrip())
    number = f"{trace.file_prefix(span)}{span.line}"
    margin = f"{number:>3} │ "
    if not (text.text or trace.has_whole_text(span.file)):
        margin = trace.place(span)
    return Unbroken(plain((margin, QUIET), text.part(indent)))


def quoted_steps(trace: Trace, compile: int, steps: Iterable[int], most: int) -> list[Styled]:
    """Quote the source lines of some capture steps, each once and at most ``most`` of them."""
    spans = filter(None, (capture.span_at(trace, Moment(compile, step)) for step in steps))
    distinct = [*{(x.file, x.line): x for x in spans}.values()]
    lines = [quoted(trace, span) for span in distinct[:most]]
    if rest := distinct[most:]:
        lines.append(plain((f"    … {counted(len(rest), 'more line')}", QUIET)))
    return lines


def fact(name: str, *value: str | tuple[str, str] | Styled) -> Styled:
    """Join a quiet label and its value."""
    return plain((f"{name} ", QUIET), *value)


def break_lines(trace: Trace, stop: Break, with_source: bool = True) -> Iterator[Styled]:
    style = f"bold {WARNING}" if stop.counted else ""
    yield plain((stop.message, style), (f"  {stop.reason}", QUIET))
    if with_source:
        yield quoted(trace, stop.stack[-1][1])
    for hint in stop.hints:
        yield plain(("Hint: ", f"bold {GOOD}"), hint)
    for name, span in reversed(stop.stack[:-1]):
        yield plain((f"inlined into {name} at {trace.place(span)}", QUIET))


def mismatch_lines(trace: Trace, compile: Compile) -> Iterator[Styled]:
    """List the guards of earlier compiles whose failure led to this one."""
    everything = misses(compile)
    for miss in everything:
        if len(everything) > 1:
            earlier = miss.compile is not None and f"of {trace.occasion(miss.compile)}"
            heading = f"The compile {earlier or 'from before the recording'}:"
            yield plain((heading.replace("The compile of compile", "Compile"), QUIET))
        for failed in miss.failed:
            yield plain(
                ("✗ ", BAD), (failed.guard, "bold"), (f"  {trace.place(failed.span)}", QUIET)
            )
            if failed.actual:
                yield fact("  expected", (failed.expected, GOOD))
                yield fact("  actual  ", (failed.actual, BAD))


def fallback_lines(trace: Trace, fallback: Fallback) -> Iterator[Styled]:
    yield plain((fallback.message, f"bold {BAD}"), (f"  {fallback.reason}", QUIET))
    yield quoted(trace, fallback.span)
