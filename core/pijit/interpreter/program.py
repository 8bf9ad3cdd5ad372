"""The user's modules as a trace has them, and the closures that all its replays share."""

import ast
from collections.abc import Callable, Sequence
from functools import partial

from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import Source
from pijit.interpreter.frames import Execute
from pijit.interpreter.placeholders import Lost
from pijit.interpreter.statements import UNCOUNTED, StatementCompiler
from pijit.trace.checkpoints import CountedFile


class Program:
    """``lines`` has the file and number of each line whose visits are known.

    A replay's counts are in that order, and its *time* is their sum.
    """

    def __init__(self, files: Sequence[CountedFile], text_of: Callable[[int], str]) -> None:
        self.files = {each.file: each for each in files}
        self.modules = {each.module: each.file for each in files}
        self.packages = {name.rpartition(".")[0] for name in self.modules}
        unknown = {(each.file, line) for each in files for line in each.unknown}
        self._is_known = [[(x.file, line) not in unknown for line in x.lines] for x in files]
        every = ((each.file, line) for each in files for line in each.lines)
        self.lines = [line for line in every if line not in unknown]
        self.index = {line: place for place, line in enumerate(self.lines)}
        self._text_of = text_of
        self._sources: dict[int, Source] = {}
        self._bodies: dict[tuple[Scope, bool], Execute] = {}

    def counts(self, visits: Sequence[Sequence[int]]) -> list[int]:
        """Return a checkpoint's visits in the order of ``lines``. Later modules have none yet."""
        found: list[int] = []
        for place, are_known in enumerate(self._is_known):
            own = [*(visits[place] if place < len(visits) else ()), *[0] * len(are_known)]
            found += (count for count, is_known in zip(own, are_known, strict=False) if is_known)
        return found

    def source(self, file: int) -> Source:
        if file not in self._sources:
            counted = self.files[file]
            try:
                made = Source(file, self._text_of(file), counted.has_functions)
            except (SyntaxError, ValueError, RecursionError) as error:
                raise Lost(f"this Python cannot read module {counted.module}: {error}") from None
            self._sources.setdefault(file, made)
        return self._sources[file]

    def _index_of(self, file: int, line: int) -> int:
        return self.index.get((file, line), UNCOUNTED)

    def body_of(self, source: Source, scope: Scope, is_observed: bool) -> Execute:
        """Return the closure of a scope's statements, or of a lambda's expression."""
        if (found := self._bodies.get((scope, is_observed))) is None:
            compiler = StatementCompiler(source, partial(self._index_of, source.file), is_observed)
            is_lambda = isinstance(scope.node, ast.Lambda)
            found = (compiler.expression if is_lambda else compiler.block)(scope.node.body)
            self._bodies[scope, is_observed] = found
        return found
