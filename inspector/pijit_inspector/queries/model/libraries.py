"""Tells the user's lines from those of the libraries that capture has inlined."""

import re
from pathlib import PureWindowsPath

from pijit.trace.events import Span
from pijit_inspector.queries.model.capture import Moment, span_at, step_at
from pijit_inspector.queries.model.sites import frames
from pijit_inspector.queries.store.trace import Trace

_INSTALLED = re.compile(r"^<|(^|/)((site|dist)-packages|lib(64)?/python\d[\w.]*|pijit/capture)/")


def _is_library(path: str, home: str) -> bool:
    """Tell whether a file is installed, or outside the working folder and that of ``home``."""
    if path == home:
        return False
    where = PureWindowsPath(path)  # It takes both kinds of separator.
    if _INSTALLED.search(where.as_posix()):
        return True
    folder = PureWindowsPath(home).parent
    return bool(where.root) and not (folder.root and where.is_relative_to(folder))


def stack_at(trace: Trace, at: Moment) -> list[Span]:
    """Return the span of each inlined call, outermost first, and then the step's own."""
    step = step_at(trace, at)
    return [trace.span(*frame) for frame in frames(step)] if step else []


def innermost_own(trace: Trace, compile: int, spans: list[Span]) -> Span | None:
    """Return the last of a compile's nested spans that is not in a library."""
    function = trace.functions[trace.compiles[compile].function]
    home = trace.files[trace.codes[function.code].span.file].path
    return next(
        (x for x in reversed(spans) if not _is_library(trace.files[x.file].path, home)), None
    )


def users_span(trace: Trace, at: Moment) -> Span | None:
    """Return the innermost span of a step that is not in a library, or else the step's own."""
    return innermost_own(trace, at.compile, stack_at(trace, at)) or span_at(trace, at)
