"""``open_trace``: what the commands know of a trace, for notebooks and scripts."""

import contextlib
import copy
import json
import os
import warnings
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from pijit.errors import TraceError
from pijit_inspector.queries.diagnostics import summary, why
from pijit_inspector.queries.passes import graphs
from pijit_inspector.queries.store.lazy import json_pieces
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.readers import opening

if TYPE_CHECKING:
    import networkx


@contextlib.contextmanager
def _public_errors() -> Iterator[None]:
    try:
        yield
    except (QueryError, TraceError) as error:
        raise ValueError(str(error)) from None


class OpenTrace:
    """An open trace or dump. It closes with its ``with`` block, or when it is no longer used."""

    def __init__(self, path: str | os.PathLike[str], source: str | os.PathLike[str] | None) -> None:
        stack, folder = contextlib.ExitStack(), None if source is None else os.fspath(source)
        with _public_errors():
            self._trace = stack.enter_context(opening.opened(path, simulates=False, source=folder))
        self._close = weakref.finalize(self, stack.close)

    @contextlib.contextmanager
    def _asking(self) -> Iterator[Trace]:
        if not self._close.alive:
            raise ValueError(f"{self._trace.path}: it has been closed")
        with _public_errors():
            yield self._trace

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{self._trace.origin.title} from {self._trace.path!r}>"

    @property
    def summary(self) -> dict[str, Any]:
        """What ``pijit-inspect summary --json`` prints."""
        with self._asking() as trace:
            opening.finish_deferred(trace)
            document: dict[str, Any] = json.loads("".join(json_pieces(summary.summary_json(trace))))
        return document

    def graph(self, number: int = 0, stage: str = "optimized") -> "networkx.DiGraph[int]":
        """Return one stage of a graph, with an edge from each value to each op that uses it.

        Each node has ``op``, ``type``, ``file``, ``line``, ``name`` and ``text``.
        """
        with self._asking() as trace:
            if stage not in ("captured", "optimized"):
                opening.finish_deferred(trace)
            return graphs.of_stage(trace, number, stage)

    def value(self, position: str, expression: str | None = None, visit: int | None = None) -> Any:
        """Return an expression's value just before a visit of ``PATH:LINE``, by default the last.

        With no expression, return every variable, by its name. The values are copies.
        """
        from pijit_inspector.queries.run import describing
        from pijit_inspector.queries.run.cursor import cursor_at
        from pijit_inspector.queries.run.evaluating import Expression
        from pijit_inspector.queries.run.timeline import timeline_of

        with self._asking() as trace:
            timeline, (file, line) = timeline_of(trace), why.position(trace, position)
            cursor = cursor_at(timeline, file, timeline.line_at(file, line), visit)
            if note := cursor.verdict().note:
                warnings.warn(note, stacklevel=2)
            if expression is not None:
                return _detached(cursor.evaluate(Expression(expression)))
            cursor.recall()
            variables = cursor.variables().items()
            return {name: _detached(each) for name, each in variables if describing.is_data(each)}


def _detached(value: Any) -> Any:
    """Copy a value, since the replay that owns it will move on."""
    try:
        return copy.deepcopy(value)
    except (TypeError, copy.Error):
        return value


def open_trace(
    path: str | os.PathLike[str], source: str | os.PathLike[str] | None = None
) -> OpenTrace:
    """Open any file or folder that the commands take. ``source`` is as ``--source``.

    It and the methods of its result raise ``ValueError``, with the message that a command prints.
    """
    return OpenTrace(path, source)
