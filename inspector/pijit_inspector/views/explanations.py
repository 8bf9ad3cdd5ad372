"""Breaks, recompiles and fallbacks in words, the same in every view."""

from collections.abc import Iterator

from rich.text import Text

from pijit.trace.events import Break, Compile, Fallback, Span
from pijit_inspector.queries.findings import failed_guards
from pijit_inspector.queries.trace import Trace
from pijit_inspector.widgets import paint
from pijit_inspector.widgets.paint import BAD, GOOD, QUIET, WARNING, plain


def marked_source(trace: Trace, file: int, line: int, span: Span | None) -> Text:
    """A highlighted line, with the part that the span covers picked out."""
    lines = paint.python(trace.files[file].text)
    text = lines[line - 1].copy() if 0 < line <= len(lines) else Text()
    if span and span.column is not None and span.line <= line <= span.end_line:
        indent = len(text) - len(text.plain.lstrip())
        start = span.column if line == span.line else indent
        text.stylize(paint.SPAN, start, span.end_column if line == span.end_line else None)
    return paint.untabbed(text)


def quoted(trace: Trace, span: Span) -> Text:
    text = marked_source(trace, span.file, span.line, span)
    line = plain((f"{span.line:>3} │ ", QUIET), text[len(text) - len(text.plain.lstrip()) :])
    line.no_wrap, line.overflow = True, "ellipsis"
    return line


def break_lines(trace: Trace, stop: Break, with_source: bool = True) -> Iterator[Text]:
    yield plain(
        (stop.message, f"bold {WARNING}" if stop.counted else ""), (f"  {stop.reason}", QUIET)
    )
    if with_source:
        yield quoted(trace, stop.stack[-1][1])
    for name, span in reversed(stop.stack[:-1]):
        yield plain((f"inlined into {name} at {trace.place(span)}", QUIET))
    for hint in stop.hints:
        yield plain(("Hint: ", f"bold {GOOD}"), hint)


def mismatch_lines(trace: Trace, compile: Compile) -> Iterator[Text]:
    for failed in failed_guards(compile):
        yield plain(("✗ ", BAD), (failed.guard, "bold"), (f"  {trace.place(failed.span)}", QUIET))
        yield plain(("  expected ", QUIET), (failed.expected, GOOD))
        yield plain(("  actual   ", QUIET), (failed.actual, BAD))


def fallback_lines(trace: Trace, fallback: Fallback) -> Iterator[Text]:
    yield plain((fallback.message, f"bold {BAD}"), (f"  {fallback.reason}", QUIET))
    yield quoted(trace, fallback.span)
