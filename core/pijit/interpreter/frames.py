"""The running frames of a replay, and the functions and generators that make them."""

from __future__ import annotations

import ast
import contextlib
import inspect
from collections.abc import Callable
from functools import cached_property
from types import CellType, MethodType
from typing import Any, Protocol

from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import Source
from pijit.interpreter.placeholders import Lost, Outside

BREAK, CONTINUE, RETURN, YIELD = range(1, 5)
"""How a statement may end, other than by going on to the next."""
Evaluate = Callable[["Frame"], Any]
Execute = Callable[["Frame"], int | None]


class Host(Protocol):
    """The machine, as its frames see it."""

    time: int
    limit: float
    counts: list[int]
    frames: list[Frame]
    library: Any
    observer: Any

    def body_of(self, source: Source, scope: Scope) -> Execute: ...
    def pause(self, index: int) -> None: ...
    def import_module(self, name: str) -> Any: ...
    def from_outside(self, frame: Frame, node: ast.AST, cause: Outside, is_needed: bool) -> Any: ...
    def raise_if_recorded(self, frame: Frame) -> None: ...


class Frame:
    """One run of a module, a class body, a function or a comprehension."""

    __slots__ = (
        *(
            "blocks",
            "call",
            "callee",
            "cells",
            "entered",
            "entry",
            "function",
            "globals",
            "machine",
            "pending",
        ),
        *("phase", "result", "scope", "source", "statement", "variables", "way"),
    )

    def __init__(
        self, machine: Host, source: Source, scope: Scope, globals: dict[str, Any]
    ) -> None:
        self.machine, self.source, self.scope, self.globals = machine, source, scope, globals
        self.variables: dict[str, Any] = globals if scope.parent is None else {}
        self.cells: dict[str, CellType] = {name: CellType() for name in scope.cells}
        self.blocks: dict[ast.AST, Any] = {}
        """The iterator of each running ``for``, and the manager of each ``with``."""
        self.statement: Any = None
        self.phase = "start"
        """As in ``SavedFrame``."""
        self.way: set[ast.AST] | None = None
        """While the frame is being resumed, its statement and all that hold it."""
        self.pending: Callable[[], Any] | None = None
        """While it is being resumed, what gives the value of the expression ``call``."""
        self.function: Function | None = None
        self.call: Any = None
        self.callee: Any = None
        self.result: Any = None
        self.entry = ""
        """The phase in which its caller waits, if no call expression of this replay made it."""
        self.entered = -1
        """The time at which it began to run, or was resumed."""

    def inner(self, scope: Scope) -> Frame:
        """Return a new frame for a class body or a comprehension of this one."""
        made = Frame(self.machine, self.source, scope, self.globals)
        made.cells |= {name: self.cells[name] for name in scope.free}
        return made

    def set(self, name: str, value: Any) -> None:
        if name in self.cells and not self.scope.is_class:
            self.cells[name].cell_contents = value
        else:
            (self.globals if name in self.scope.globals else self.variables)[name] = value

    def named(self) -> dict[str, Any]:
        """Return the variables that have a value, with those in cells."""
        filled = (x for x in self.cells.items() if x[1] != CellType() and x[0] != "__class__")
        return self.variables | {name: cell.cell_contents for name, cell in filled}

    def resume_at(self, statement: ast.stmt, phase: str) -> None:
        self.statement, self.phase = statement, phase
        self.way = {statement, *(parent for parent, _ in self.source.around(statement))}

    def run(self) -> int | None:
        """Run the frame's statements, with it on the machine's stack."""
        machine, self.entered = self.machine, self.machine.time
        machine.frames.append(self)
        try:
            signal = machine.body_of(self.source, self.scope)(self)
        except Outside as outside:
            raise Lost(needs(outside, self.statement.lineno)) from None
        except Lost:
            raise
        except BaseException:
            machine.frames.pop()
            raise
        machine.frames.pop()
        return signal


def needs(outside: Outside, line: int) -> str:
    """Say why a replay has ended at a line."""
    value = outside.placeholder
    what = f"something from {value.why}" if value.is_object else f"a value, but {value.why}"
    return f"line {line} needs {what}"


class Function:
    """A function or a lambda of the user's."""

    def __init__(
        self, machine: Host, source: Source, scope: Scope, globals: dict[str, Any]
    ) -> None:
        self.machine, self.source, self.scope, self.globals = machine, source, scope, globals
        self.cells: dict[str, CellType] = {}
        self.defaults: tuple[Any, ...] = ()
        self.keyword_defaults: dict[str, Any] = {}
        self.attributes: dict[str, Any] = {}
        self.__name__, given = scope.name, scope.node.args
        self._names = [scope.mangled(each) for each in scope.parameters]
        is_simple = not (given.vararg or given.kwarg or given.kwonlyargs)
        self._count = len(self._names) if is_simple else -1

    @cached_property
    def __signature__(self) -> inspect.Signature:
        given, kinds = self.scope.node.args, inspect.Parameter
        positional: list[tuple[str, Any]] = [
            (x.arg, kinds.POSITIONAL_ONLY) for x in given.posonlyargs
        ]
        positional += [(x.arg, kinds.POSITIONAL_OR_KEYWORD) for x in given.args]
        names = (name for name, _ in reversed(positional))
        defaults = dict(zip(names, reversed(self.defaults), strict=False)) | self.keyword_defaults
        rest: list[tuple[str, Any]] = [(x.arg, kinds.VAR_POSITIONAL) for x in [given.vararg] if x]
        rest += [(x.arg, kinds.KEYWORD_ONLY) for x in given.kwonlyargs]
        rest += [(x.arg, kinds.VAR_KEYWORD) for x in [given.kwarg] if x]
        pairs = (*positional, *rest)
        return inspect.Signature(
            [kinds(name, kind, default=defaults.get(name, kinds.empty)) for name, kind in pairs]
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        scope, values = self.scope, args
        if kwargs or len(args) != self._count:
            bound = self.__signature__.bind(*args, **kwargs)
            bound.apply_defaults()
            values = tuple(bound.arguments.values())
        frame = Frame(self.machine, self.source, scope, self.globals)
        frame.function, frame.variables = self, dict(zip(self._names, values, strict=True))
        for name, cell in frame.cells.items():
            if name in frame.variables:
                cell.cell_contents = frame.variables.pop(name)
        frame.cells |= self.cells
        if isinstance(scope.node, ast.Lambda):
            return self.machine.body_of(self.source, scope)(frame)
        if isinstance(scope.node, ast.AsyncFunctionDef):
            raise Lost(f"{scope.name} is an async function, which a replay cannot run")
        if scope.is_generator:
            return Generator(frame)
        return frame.result if frame.run() else None

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __deepcopy__(self, memo: Any) -> Function:
        return self

    def __repr__(self) -> str:
        return f"<function {self.scope.qualname}>"


class Generator:
    """A call of a generator function. Its frame is None once it has ended."""

    def __init__(self, frame: Frame | None) -> None:
        self.frame, self.is_running = frame, False

    def __iter__(self) -> Generator:
        return self

    def __next__(self) -> Any:
        return self.send(None)

    def send(self, value: Any) -> Any:
        if self.is_running:
            raise ValueError("generator already executing")
        if (frame := self.frame) is None:
            raise StopIteration
        if frame.statement is not None:
            frame.resume_at(frame.statement, "yield")
        frame.result, self.is_running, signal = value, True, None
        try:
            signal = frame.run()
        finally:
            self.frame, self.is_running = frame if signal == YIELD else None, False
        if signal == YIELD:
            return frame.result
        raise StopIteration(frame.result if signal else None)

    def throw(self, error: BaseException) -> Any:
        def raise_it() -> None:
            raise error

        if self.frame is None or self.frame.statement is None:
            self.frame = None
            raise error
        self.frame.pending = raise_it
        return self.send(None)

    def close(self) -> None:
        with contextlib.suppress(GeneratorExit, StopIteration):
            self.throw(GeneratorExit())


class GeneratorManager:
    """What a function under ``contextlib.contextmanager`` returns."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator

    def __enter__(self) -> Any:
        return next(self.generator)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        try:
            self.generator.send(None) if error is None else self.generator.throw(error)
        except StopIteration:
            return error is not None
        raise RuntimeError("generator didn't stop")


class ManagerFunction:
    """A function under ``contextlib.contextmanager``."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> GeneratorManager:
        return GeneratorManager(self.function(*args, **kwargs))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)
