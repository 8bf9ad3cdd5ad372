"""An open trace. Records are read and checked at once; long lists are read when asked for."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from pijit.trace.events import (
    Call,
    Code,
    Compile,
    Fallback,
    Function,
    Graph,
    Instruction,
    SourceFile,
    Span,
)
from pijit.trace.reader import TraceReader

P = ParamSpec("P")
R = TypeVar("R")
KEPT_ANSWERS = 64


class QueryError(Exception):
    """The trace is sound, but it does not hold what was asked for."""


class Trace:
    """Raises ``TraceError`` if the file cannot be read, now or when a later part is needed."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.reader = reader = TraceReader(path)
        self.path = reader.path
        self.answers: dict[Hashable, Any] = {}
        self.files = reader.records(SourceFile)
        self.codes = reader.records(Code)
        self.functions = reader.records(Function)
        self.compiles = reader.records(Compile)
        self.graphs = reader.records(Graph)
        self.fallbacks = reader.records(Fallback)
        self.is_complete = "complete" in reader.meta
        self._check_references()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.close()

    def require(self, kind: str, wanted: Iterable[int | None], known: Iterable[int]) -> None:
        """Checking references where they are read lets every query follow them without care."""
        if missing := {number for number in wanted if number is not None}.difference(known):
            raise self.reader.damaged(f"{kind} {min(missing)} is missing")

    def _check_references(self) -> None:
        compiles, functions = self.compiles.values(), self.functions.values()
        self.require("compile", range(len(compiles)), self.compiles)
        self.require("compile", (graph.compile for graph in self.graphs.values()), self.compiles)
        self.require("graph", (each.graph for each in compiles), self.graphs)
        for owners in (compiles, self.fallbacks.values()):
            self.require("function", (each.function for each in owners), self.functions)
        for users in (compiles, functions):
            self.require("code", (each.code for each in users), self.codes)
        self.require("file", (span.file for span in self._spans() if span), self.files)
        if any(each.stop and not each.stop.stack for each in compiles):
            raise self.reader.damaged("a break has no position")

    def _spans(self) -> Iterator[Span | None]:
        yield from (fallback.span for fallback in self.fallbacks.values())
        for code in self.codes.values():
            yield code.span
            yield from (instruction.span for instruction in code.instructions)
        for compile in self.compiles.values():
            for group in (compile.guards, compile.effects, compile.failed or ()):
                yield from (each.span for each in group)
            yield from (span for _, span in (compile.stop.stack if compile.stop else ()))

    @cached_property
    def calls(self) -> list[Call]:
        calls = self.reader.items(Call)
        self.require("function", (call.function for call in calls), self.functions)
        self.require("compile", (n for call in calls for n in call.compiles), self.compiles)
        return calls

    @cached_property
    def _positions(self) -> dict[tuple[int, int], int]:
        return {
            (code.id, instruction.offset): position
            for code in self.codes.values()
            for position, instruction in enumerate(code.instructions)
        }

    def position(self, code: int, offset: int) -> int | None:
        """The place of an instruction in its code's list."""
        return self._positions.get((code, offset))

    def instruction(self, code: int, offset: int) -> Instruction:
        position = self.position(code, offset)
        if position is None:
            return Instruction(offset, "?", "", None, False)
        return self.codes[code].instructions[position]

    def span(self, code: int, offset: int) -> Span:
        """An instruction with no position of its own belongs to the line of the ``def``."""
        span = self.instruction(code, offset).span
        return span if span and span.line else self.codes[code].span

    def place(self, span: Span) -> str:
        return f"{self.files[span.file].path}:{span.line}"

    def graph_of(self, compile: int) -> Graph | None:
        number = self.compiles[compile].graph
        return None if number is None else self.graphs[number]

    def title(self, compile: int) -> str:
        record = self.compiles[compile]
        name = self.codes[record.code].name
        if record.resume_offset is None:
            return name
        return f"{name} resumed at line {self.span(record.code, record.resume_offset).line}"


def remembered(query: Callable[Concatenate[Trace, P], R]) -> Callable[Concatenate[Trace, P], R]:
    """Keep a query's latest answers for as long as its trace is open."""

    @wraps(query)
    def ask(trace: Trace, /, *args: P.args, **kwargs: P.kwargs) -> R:
        key, answers = (query, args, *kwargs.items()), trace.answers
        answer: R = answers.pop(key) if key in answers else query(trace, *args, **kwargs)
        answers[key] = answer
        if len(answers) > KEPT_ANSWERS:
            del answers[next(iter(answers))]
        return answer

    return ask


@remembered
def source_lines(trace: Trace, file: int) -> list[str]:
    """Only a newline ends a line, as in Python's own numbering."""
    text = trace.files[file].text
    return text.removesuffix("\n").split("\n") if text else []


def source_line(trace: Trace, span: Span) -> str:
    lines = source_lines(trace, span.file)
    return lines[span.line - 1] if 0 < span.line <= len(lines) else ""
