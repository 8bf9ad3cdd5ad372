"""Turns statements into closures that count visits, and that can start in the middle.

A frame that is being resumed has a ``way``: its statement, and those around it. Each block goes
straight to the one on the way, and each compound statement straight to that block.
"""

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pijit.checkpoints.sources import Source
from pijit.interpreter import definitions, objects, patterns
from pijit.interpreter.expressions import IN_PLACE, ExpressionCompiler, items_of, next_item
from pijit.interpreter.frames import (
    BREAK,
    CONTINUE,
    RETURN,
    YIELD,
    Evaluate,
    Execute,
    Frame,
    Generator,
)
from pijit.interpreter.library import OpenErrorState
from pijit.interpreter.placeholders import (
    Control,
    Outside,
    Placeholder,
    library_object,
    unknown_after,
)

UNCOUNTED = -1
IndexOf = Callable[[int], int]
"""Gives the place of a line among a machine's counts, or ``UNCOUNTED``."""
_IMMUTABLE = (int, float, complex, str, tuple, np.generic, Placeholder)


def _tick(frame: Frame, node: ast.stmt, index: int, phase: str) -> None:
    machine, frame.statement = frame.machine, node
    if index != UNCOUNTED:
        if machine.time >= machine.limit:
            frame.phase = phase
            machine.pause(index)
        machine.time += 1
        machine.counts[index] += 1


def _leads_into(frame: Frame, block: list[Any]) -> bool:
    return frame.way is not None and not frame.way.isdisjoint(block)


def _nothing(frame: Frame) -> None:
    pass


class StatementCompiler(ExpressionCompiler):
    """Compiles the statements of one module."""

    def __init__(
        self, source: Source, index_of: IndexOf, is_observed: bool, resumed: ast.AST | None = None
    ) -> None:
        super().__init__(source, is_observed, resumed)
        self._index_of = index_of

    def statement(self, node: ast.stmt) -> Execute:
        compile = getattr(self, f"_{type(node).__name__}", self._unsupported)
        execute: Execute = compile(node)
        return execute

    def block(self, nodes: list[ast.stmt]) -> Execute:
        steps = [
            (
                x,
                self._index_of(x.lineno) if self.source.starts_line(x) else UNCOUNTED,
                self.statement(x),
            )
            for x in nodes
        ]

        def run(frame: Frame) -> int | None:
            machine, rest = frame.machine, steps
            if frame.way is not None:
                at = next(n for n, node in enumerate(nodes) if node in frame.way)
                if signal := self._resume(frame, *steps[at]):
                    return signal
                rest = steps[at + 1 :]
            for node, index, execute in rest:
                frame.statement = node  # ``_tick``, without the cost of a call.
                if index != UNCOUNTED:
                    if machine.time >= machine.limit:
                        frame.phase = "start"
                        machine.pause(index)
                    machine.time += 1
                    machine.counts[index] += 1
                if signal := execute(frame):
                    return signal
            return None

        return run

    def _resume(self, frame: Frame, node: ast.stmt, index: int, execute: Execute) -> int | None:
        if node is not frame.statement or frame.phase in ("head", "yield"):
            return execute(frame)
        frame.way = None
        if frame.phase == "start":
            _tick(frame, node, index, "start")
            return execute(frame)
        again = StatementCompiler(self.source, self._index_of, self.is_observed, frame.call)
        return again.statement(node)(frame)

    # Simple statements

    def _Expr(self, node: ast.Expr) -> Execute:
        return self._assignment(node, node.value, [])

    def _Assign(self, node: ast.Assign) -> Execute:
        return self._assignment(node, node.value, node.targets)

    def _AnnAssign(self, node: ast.AnnAssign) -> Execute:
        return self._assignment(node, node.value, [node.target]) if node.value else _nothing

    def _assignment(self, node: ast.stmt, value: ast.expr, targets: list[Any]) -> Execute:
        stores = list(map(self.target, targets))
        if isinstance(value, ast.Yield | ast.YieldFrom):
            return self._yielding(node, value, stores)
        evaluate = self.expression(value)

        def assign(frame: Frame) -> None:
            found = evaluate(frame)
            for store in stores:
                store(frame, found)

        return assign

    def _yielding(self, node: ast.stmt, value: ast.Yield | ast.YieldFrom, stores: Any) -> Execute:
        evaluate: Evaluate = self.optional(value.value) or _nothing

        def run(frame: Frame) -> int | None:
            is_resumed, frame.way = frame.way is not None, None
            if is_resumed and (throw := frame.pending):
                frame.pending = None
                throw()
            if isinstance(value, ast.YieldFrom):
                if not is_resumed:
                    frame.blocks[node] = iter(evaluate(frame))
                try:
                    frame.result = next(frame.blocks[node])
                    return YIELD
                except StopIteration as end:
                    frame.result = end.value
            elif not is_resumed:
                frame.result = evaluate(frame)
                return YIELD
            for store in stores:
                store(frame, frame.result)
            return None

        return run

    def _AugAssign(self, node: ast.AugAssign) -> Execute:
        do, target, evaluate = IN_PLACE[type(node.op)], node.target, self.expression(node.value)

        def update(frame: Frame, old: Any) -> Any:
            operand = evaluate(frame)
            try:
                new = do(old, operand)
            except Outside as outside:
                if not isinstance(old, _IMMUTABLE):
                    raise
                new = unknown_after(outside.placeholder)
            if self.is_observed:
                frame.machine.observer.evaluated(frame, node, new)
            return new

        if isinstance(target, ast.Name):
            load, store = self.expression(target), self.target(target)
            return lambda frame: store(frame, update(frame, load(frame)))
        place, store_to = self.place(target), self.store_to(target)
        read: Any = (
            objects.read_attribute if isinstance(target, ast.Attribute) else operator.getitem
        )

        def update_part(frame: Frame) -> None:
            owner, key = place(frame)
            old = unknown_after(owner) if type(owner) is Placeholder else read(owner, key)
            if self.is_observed:
                frame.machine.observer.evaluated(frame, target, old)
            store_to(frame, owner, key, update(frame, old))

        return update_part

    def _Delete(self, node: ast.Delete) -> Execute:
        targets = [x for each in node.targets for x in getattr(each, "elts", [each])]
        places = [None if isinstance(x, ast.Name) else self.place(x) for x in targets]

        def delete(frame: Frame) -> None:
            for target, place in zip(targets, places, strict=True):
                if isinstance(target, ast.Name):
                    definitions.unbind(frame, target.id)
                elif place and type((found := place(frame))[0]) is not Placeholder:
                    is_item = isinstance(target, ast.Subscript)
                    (operator.delitem if is_item else objects.delete_attribute)(*found)

        return delete

    def _Return(self, node: ast.Return) -> Execute:
        evaluate = self.expression(node.value) if node.value else _nothing

        def leave(frame: Frame) -> int:
            frame.result = evaluate(frame)
            return RETURN

        return leave

    def _Pass(self, node: ast.stmt) -> Execute:
        return _nothing

    _Global = _Nonlocal = _TypeAlias = _Pass

    def _Break(self, node: ast.Break) -> Execute:
        return lambda frame: BREAK

    def _Continue(self, node: ast.Continue) -> Execute:
        return lambda frame: CONTINUE

    def _Assert(self, node: ast.Assert) -> Execute:
        test, message = self.expression(node.test), self.items([node.msg] if node.msg else [])

        def check(frame: Frame) -> None:
            if type(holds := test(frame)) is Placeholder:
                frame.machine.raise_if_recorded(frame)
            elif not holds:
                raise AssertionError(*message(frame))

        return check

    def _Raise(self, node: ast.Raise) -> Execute:
        given = self.items([each for each in (node.exc, node.cause) if each])

        def throw(frame: Frame) -> None:
            if not (values := given(frame)):
                raise  # The replay's own ``except`` block is still open.
            if type(values[0]) is Placeholder:
                frame.machine.raise_if_recorded(frame)
                raise Outside(values[0])
            raise values[0]

        return throw

    def _Import(self, node: ast.Import | ast.ImportFrom) -> Execute:
        return lambda frame: definitions.run_import(frame, node)

    _ImportFrom = _Import

    def _FunctionDef(self, node: ast.FunctionDef) -> Execute:
        if not self.source.has_functions:  # Its calls were recorded as those of a library are.
            return lambda frame: frame.set(node.name, library_object(f"function {node.name}"))
        return self._decorated(node, self.function(node))

    _AsyncFunctionDef = _FunctionDef

    def _ClassDef(self, node: ast.ClassDef) -> Execute:
        bases = self.items(node.bases)
        return self._decorated(node, lambda frame: definitions.run_class(frame, node, bases(frame)))

    def _decorated(self, node: ast.FunctionDef | ast.ClassDef, make: Callable[..., Any]) -> Execute:
        decorators = self.items(node.decorator_list)

        def define(frame: Frame) -> None:
            wrappers = decorators(frame)
            try:
                made = make(frame)
                for wrapper in reversed(wrappers):
                    made = wrapper(made)
            except Outside:
                made = library_object(f"the decorated {node.name}")
            frame.set(frame.scope.mangled(node.name), made)

        return define

    # Compound statements

    def _If(self, node: ast.If) -> Execute:
        test, then, otherwise = (
            self.expression(node.test),
            *map(self.block, (node.body, node.orelse)),
        )

        def branch(frame: Frame) -> int | None:
            holds = test(frame) if frame.way is None else _leads_into(frame, node.body)
            return then(frame) if holds else otherwise(frame)

        return branch

    def _loop(self, node: ast.For | ast.While, begin: Execute, goes_on: Execute) -> Execute:
        body, ending = self.block(node.body), self.block(node.orelse)
        index = self._index_of(node.lineno)
        phase = "head" if isinstance(node, ast.For) else "start"

        def loop(frame: Frame) -> int | None:
            if frame.way is None:
                begin(frame)
            elif frame.statement is node:
                frame.way = None
                _tick(frame, node, index, phase)
            elif _leads_into(frame, node.orelse):
                return ending(frame)
            while frame.way is not None or goes_on(frame):
                if (signal := body(frame)) and signal != CONTINUE:
                    return None if signal == BREAK else signal
                _tick(frame, node, index, phase)
            return ending(frame)

        return loop

    def _While(self, node: ast.While) -> Execute:
        return self._loop(node, _nothing, self.expression(node.test))

    def _For(self, node: ast.For) -> Execute:
        iterable, store = self.expression(node.iter), self.target(node.target)

        def begin(frame: Frame) -> None:
            frame.blocks[node] = items_of(iterable(frame))

        def goes_on(frame: Frame) -> bool:
            try:
                item = next_item(frame, node, frame.blocks[node])
            except StopIteration:
                return False
            store(frame, item)
            return True

        loop = self._loop(node, begin, goes_on)

        def loop_and_close(frame: Frame) -> int | None:
            signal = loop(frame)
            if signal != YIELD and type(items := frame.blocks.pop(node, None)) is Generator:
                items.close()  # Nothing else refers to it, so Python would do so at once.
            return signal

        return loop_and_close if isinstance(node.iter, ast.Call) else loop

    def _With(self, node: ast.With) -> Execute:
        run = self.block(node.body)
        for item in reversed(node.items):
            run = self._managed(item, run)
        return run

    def _managed(self, item: ast.withitem, body: Execute) -> Execute:
        evaluate = self.expression(item.context_expr)
        store = self.target(item.optional_vars) if item.optional_vars else None

        def manage(frame: Frame) -> int | None:
            if frame.way is None:
                manager = frame.blocks[item] = evaluate(frame)
                value = (
                    manager if type(manager) is Placeholder else type(manager).__enter__(manager)
                )
                if store:
                    store(frame, value)
            if type(manager := frame.blocks[item]) is Placeholder:
                if manager.why != "numpy.errstate":
                    return body(frame)
                manager = frame.blocks[item] = OpenErrorState()
            try:
                signal = body(frame)
            except Control:
                raise
            except BaseException as error:
                if type(manager).__exit__(manager, objects.type_of(error), error, None):
                    return None
                raise
            if signal != YIELD:
                type(manager).__exit__(manager, None, None, None)
            return signal

        return manage

    def _handling(self, node: ast.Try) -> Execute:
        body, otherwise = self.block(node.body), self.block(node.orelse)
        handlers = [(x, self.optional(x.type), self.block(x.body)) for x in node.handlers]

        def handle(frame: Frame) -> int | None:
            if _leads_into(frame, node.orelse):
                return otherwise(frame)
            if _leads_into(frame, node.handlers):
                return next(run for x, _, run in handlers if _leads_into(frame, [x]))(frame)
            try:
                signal = body(frame)
            except Control:
                raise
            except BaseException as error:
                for handler, classes, run in handlers:
                    if classes is None or definitions.catches(handler, classes(frame), error):
                        return definitions.run_handler(frame, handler.name, error, run)
                raise
            return signal or otherwise(frame)

        return handle

    def _Try(self, node: ast.Try) -> Execute:
        handle, finish = self._handling(node), self.block(node.finalbody)

        def attempt(frame: Frame) -> int | None:
            if _leads_into(frame, node.finalbody):
                return finish(frame)
            try:
                signal = handle(frame)
            except Control:
                raise
            except BaseException:
                if last := finish(frame):
                    return last
                raise
            return signal if signal == YIELD else finish(frame) or signal

        return attempt if node.finalbody else handle

    def _Match(self, node: ast.Match) -> Execute:
        subject = self.expression(node.subject)
        cases = [
            (
                x,
                patterns.compile(self, x.pattern),
                self.optional(x.guard),
                self.block(x.body),
            )
            for x in node.cases
        ]

        def choose(frame: Frame) -> int | None:
            if frame.way is not None:
                return next(run for x, _, _, run in cases if x in frame.way)(frame)
            value = subject(frame)
            for _, matches, guard, run in cases:
                if matches(frame, value) and (guard is None or guard(frame)):
                    return run(frame)
            return None

        return choose
