"""Takes a snapshot of a paused machine, so that a nearby visit need not start from a checkpoint."""

import ast
from types import FunctionType, MethodType
from typing import Any

import msgspec
import numpy as np

from pijit.auto.probing import key_of
from pijit.checkpoints.heap import Encoder, Node, TooLarge, generator_state, raising_errors
from pijit.checkpoints.sources import place_of
from pijit.interpreter import objects
from pijit.interpreter.frames import Frame, Function, Generator, GeneratorManager, ManagerFunction
from pijit.interpreter.library import OpenErrorState
from pijit.interpreter.machine import Machine, Snapshot
from pijit.interpreter.placeholders import Placeholder
from pijit.trace.checkpoints import SavedFrame, State


def _is_guard(value: Any) -> bool:
    """Return whether a value is what ``objects`` has put around a class's ``__getattr__``."""
    return (
        type(value) is FunctionType
        and hasattr(value, "__wrapped__")
        and value.__name__ == "__getattr__"
    )


class _ReplayEncoder(Encoder):
    def __init__(self, machine: Machine, allowance: int) -> None:
        super().__init__(np.copy, allowance)
        self._library = machine.library

    def is_users_class(self, cls: type) -> bool:
        return objects.is_made(cls)

    def is_users_function(self, value: Any) -> bool:
        return type(value) in (Function, ManagerFunction) or _is_guard(value)

    def own_node(self, value: Any) -> Node | None:
        kind = type(value)
        if name := self._library.name_of(value):
            return ["named", name]
        if kind is Placeholder:
            return (
                ["outside", value.why, value.is_true] if value.is_object else ["dropped", value.why]
            )
        if value is objects.LibraryBase or objects.is_stand_in(value):
            return ["outside", f"class {value.__name__}", True]
        if kind is objects.SimpleNamespace:
            return ["namespace", self.add_named(vars(value))]
        if kind is objects.Module:
            return ["module", value.file]
        if kind is OpenErrorState:
            return ["outside", "numpy.errstate", True]
        if kind is ManagerFunction:
            return self.made("contextlib.contextmanager", value.function)
        if kind is GeneratorManager:
            return ["manager", self.add(value.generator)]
        if kind is Generator:
            return self._generator(value)
        if kind is Function:
            named = map(self.add_named, (value.keyword_defaults, value.cells, value.attributes))
            return [
                "function",
                value.source.file,
                value.scope.place,
                self.add_all(value.defaults),
                *named,
            ]
        return self.own_node(value.__wrapped__) if _is_guard(value) else None

    def _generator(self, value: Generator) -> Node:
        frame = value.frame
        if frame is None or frame.statement is None:
            return ["generator", frame and msgspec.to_builtins(self.frame(frame, "new"))]
        if value.is_running or isinstance(frame.statement.value, ast.YieldFrom):
            return self.dropped("a generator was under way")
        return ["generator", msgspec.to_builtins(self.frame(frame, "yield"))]

    def frame(self, frame: Frame, phase: str) -> SavedFrame:
        statement = frame.statement or frame.scope.node.body[0]
        around: list[ast.AST] | None = frame.source.blocks_around(statement)  # type: ignore[assignment]
        self.has_dropped |= around is None
        blocks = [*(around or ()), *[statement] * (phase == "head")] if frame.statement else []
        variables = self.add_named(frame.variables | frame.cells) if frame.scope.parent else {}
        return SavedFrame(
            *(frame.source.file, frame.scope.place, place_of(statement), phase, variables),
            self.add_all(frame.blocks.get(each) for each in blocks),
            key_of(frame.call) if phase in ("call", "callback") else None,
        )


def _phase_of_caller(caller: Frame, callee: Frame) -> str | None:
    """Return how a frame that has called another is saved, or None if that would lose anything."""
    if caller.way is not None and caller.phase == "lost":
        return "lost"
    called = caller.callee.__func__ if type(caller.callee) is MethodType else caller.callee
    is_direct = called is not None and called is callee.function and not callee.scope.is_generator
    phase = callee.entry or ("call" if is_direct else None)
    return phase if phase and caller.source.can_resume(caller.call, True) else None


def snapshot_of(machine: Machine, allowance: int) -> tuple[Snapshot, int] | None:
    """Return a snapshot and its bytes, or None if one from here would not be whole."""
    frames = machine.frames
    phases = [*map(_phase_of_caller, frames, frames[1:]), frames[-1].phase]
    if None in phases:
        return None
    encoder = _ReplayEncoder(machine, allowance)
    saved = [encoder.frame(frame, str(phase)) for frame, phase in zip(frames, phases, strict=True)]
    modules = [(file, encoder.add_named(each.globals)) for file, each in machine.modules.items()]
    generators = encoder.add(list(map(generator_state, machine.library.generators)))
    try:
        state = State(saved, modules, generators, raising_errors(), encoder.finish())
    except TooLarge:
        return None
    snapshot = Snapshot(state, np.copy, machine.counts[:], machine.events)
    return None if encoder.has_dropped else (snapshot, encoder.size)
