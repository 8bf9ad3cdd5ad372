"""Turns the program's real frames and objects into the state of a checkpoint."""

import ast
import builtins
import inspect
import sys
import types
from collections.abc import Callable, Collection
from functools import lru_cache
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from pijit.auto import peeking
from pijit.auto.liveness import names_in, set_before_use
from pijit.auto.originals import original_of
from pijit.auto.probing import key_of
from pijit.capture.bytecode.instructions import NULL
from pijit.capture.model.exits import ResumedIterator
from pijit.capture.registry import JitWrapper
from pijit.checkpoints import pure
from pijit.checkpoints.arrays import Array
from pijit.checkpoints.heap import Dropped, Encoder, Node, generator_state, outside, raising_errors
from pijit.checkpoints.sources import dotted_name, place_of
from pijit.recording.values.modules import GENERATOR_MANAGER, UsersModules, makes_managers
from pijit.recording.values.stacks import UsersFrame, pending_call, real_frame
from pijit.trace.checkpoints import NOT_KEPT, Ref, SavedFrame, State

UNUSED = Dropped(NOT_KEPT)
_set_before_use = lru_cache(256)(set_before_use)
_LARGE = 1 << 14
"""The bytes from which an array is left out, if the next trip makes it again."""
_KEPT_SPECIAL_NAMES = ("__name__", "__file__", "__package__", "__all__", "__version__")


def global_generators() -> list[Any]:
    """Return those of ``numpy.random`` and ``random``, with None for one that is not loaded."""
    modules = (sys.modules.get(name) for name in ("numpy.random", "random"))
    return [getattr(getattr(module, "shuffle", None), "__self__", None) for module in modules]


class RealEncoder(Encoder):
    """Encodes the program's own objects."""

    def __init__(self, modules: UsersModules, keep: Callable[[Array], Any], allowance: int) -> None:
        super().__init__(keep, allowance)
        self._modules = modules

    def is_users_class(self, cls: type) -> bool:
        return self._modules.is_users_class(cls)

    def is_users_function(self, value: Any) -> bool:
        is_function = type(value) is types.FunctionType or issubclass(type(value), JitWrapper)
        return is_function and not self._modules.is_outside(value) and not pure.name_of(value)

    def own_node(self, value: Any) -> Node | None:
        kind = type(value)
        if issubclass(kind, JitWrapper):
            return self.own_node(value.__wrapped__) or outside(value)
        if makes_managers(value):
            return self.made("contextlib.contextmanager", value.__wrapped__)
        if kind is GENERATOR_MANAGER:
            return ["manager", self.add(value.gen)]
        if kind is ResumedIterator:
            return self._node(value.items)
        if kind is types.ModuleType and (module := self._modules.of_module(value)):
            return ["module", module.file]
        if kind is types.FunctionType and value.__code__.co_filename in self._modules.by_path:
            return self._function(value)
        return self._generator(value) if kind is types.GeneratorType else None

    def _function(self, function: types.FunctionType) -> Node:
        code = function.__code__
        scope = self._modules.is_users_function(function) and self._modules.scope_of(code)
        if not scope:
            return outside(function)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        named = map(self.add_named, (function.__kwdefaults__ or {}, cells, vars(function)))
        file = self._modules.by_path[code.co_filename].file
        return ["function", file, scope.place, self.add_all(function.__defaults__ or ()), *named]

    def _generator(self, generator: Any) -> Node:
        if (source := self._modules.source_of(generator.gi_code.co_filename)) is None:
            return outside(generator)
        if (status := inspect.getgeneratorstate(generator)) == inspect.GEN_CLOSED:
            return ["generator", None]
        frame = real_frame(source, generator.gi_frame) if status == inspect.GEN_SUSPENDED else None
        is_at_yield = frame and isinstance(getattr(frame.statement, "value", None), ast.Yield)
        if frame is None or not is_at_yield or (blocks := frame.blocks()) is None:
            return self.dropped("the checkpoint could not hold this generator")
        return ["generator", msgspec.to_builtins(self.frame(frame, "yield", blocks))]

    def frame(self, frame: UsersFrame, phase: str, blocks: list[Any], *pending: Any) -> SavedFrame:
        variables = self.add_named(_variables(frame, self._modules)) if frame.scope.parent else {}
        place = frame.source.file, frame.scope.place, place_of(frame.statement)
        return SavedFrame(*place, phase, variables, self.add_all(blocks), *pending)


def _variables(frame: UsersFrame, modules: UsersModules) -> dict[str, Any]:
    """Return a frame's variables, with a mark for each that a plain run has and this one lacks."""
    scope, found = frame.scope, dict[str, Any]()
    module = next(each for each in modules.by_path.values() if each.file == frame.source.file)
    given = frame.variables if scope.parent else frame.globals | frame.variables
    for name, lines in (dict.fromkeys(scope.free, ()) | scope.locals).items():
        value = given.get(name, NULL)
        is_empty = value is NULL or (type(value) is types.CellType and value == types.CellType())
        stale = None if name in frame.own else module.counted.stale.get((scope.name, name))
        is_set = not lines or any(module.lines[n].visits for n in lines if n in module.lines)
        may_be_dropped = not frame.is_whole if frame.loop is None else name in frame.own
        if stale == id(None if is_empty else value) or (value is NULL and may_be_dropped):
            found |= {name: UNUSED} if is_set or name in scope.parameters else {}
        elif value is not NULL:
            found[name] = value
    return found | dict.fromkeys(_made_again(frame, found), UNUSED)


def left_out(frame: UsersFrame, modules: UsersModules) -> list[str]:
    """List the variables that a plain run has in a frame, and that compiled code has dropped."""
    return [name for name, value in _variables(frame, modules).items() if value is UNUSED]


def _made_again(frame: UsersFrame, variables: dict[str, Any]) -> list[str]:
    """Return the large arrays that the trip which is starting assigns before it reads them."""
    loop = frame.source.parents[frame.statement]
    if not isinstance(loop, ast.For | ast.While) or loop.body[0] is not frame.statement:
        return []
    target = {name.id for name in names_in([loop.target] if isinstance(loop, ast.For) else [])}
    shared = frame.source.used_by_functions if frame.scope.parent is None else frame.scope.cells
    fresh = _set_before_use(loop) - shared - target
    arrays = ((name, variables.get(name)) for name in fresh if frame.is_starting)
    return [name for name, x in arrays if type(x) is np.ndarray and x.nbytes >= _LARGE]


def peek(name: str, variables: Any, globals: dict[str, Any]) -> Any:
    """Return what a name stands for in a frame, or ``UNKNOWN``."""
    found = variables.get(name, NULL)
    if type(found) is types.CellType:
        found = NULL if found == types.CellType() else found.cell_contents
    if found is NULL:
        found = globals.get(name, NULL)
    return vars(builtins).get(name, peeking.UNKNOWN) if found is NULL else found


def _is_call_of(
    caller: UsersFrame, call: ast.Call, callee: UsersFrame, modules: UsersModules
) -> bool:
    """Return whether a call's own callee is running, and not something that it called from C."""
    parts = dotted_name(call.func)
    found = peek(parts[0], caller.variables, caller.globals) if parts else peeking.UNKNOWN
    for name in (parts or [])[1:]:
        found = found if found is peeking.UNKNOWN else peeking.attribute(found, name)
    if callee.scope.is_generator or found is peeking.UNKNOWN:  # A temporary's method goes by name.
        is_named = isinstance(call.func, ast.Attribute) and call.func.attr == callee.scope.name
        return is_named and not callee.scope.is_generator
    while issubclass(type(found), JitWrapper) or type(found) is types.MethodType:
        found = found.__func__ if type(found) is types.MethodType else found.__wrapped__
    if type(found) is not types.FunctionType or not modules.is_users_function(found):
        return False
    return modules.scope_of(original_of(found.__code__)) is callee.scope


class Plan:
    """How each frame would be saved."""

    def __init__(
        self,
        frames: list[UsersFrame],
        modules: UsersModules,
        after: ast.expr | None,
        open_calls: Collection[ast.Call] = (),
    ) -> None:
        self._frames, self._modules, self._after = frames, modules, after
        self._open_calls = open_calls
        self._calls: list[ast.expr | None] = []
        for caller, callee in pairwise(frames):
            call = pending_call(caller)
            is_direct = (
                call and not caller.is_indirect and _is_call_of(caller, call, callee, modules)
            )
            is_known = is_direct or (call in open_calls and not callee.scope.is_generator)
            can_resume = call and is_known and caller.source.can_resume(call, has_run_code=True)
            is_open = caller.source.blocks_around(caller.statement) is not None
            self._calls.append(call if can_resume and is_open else None)
        lost = (frame for frame, call in zip(frames, self._calls, strict=False) if call is None)
        self.last_lost = [None, *lost][-1]
        """The innermost frame that a replay could not finish."""

    def state(self, encoder: RealEncoder, result: Any) -> State:
        """Return the state. ``result`` is the value of the expression that it is after, if any."""
        saved, modules = [], {each.file: each.globals for each in self._modules.loaded()}
        for frame, call in zip(self._frames, self._calls, strict=False):
            phase = "callback" if call in self._open_calls else "call"
            pending = (phase, frame.blocks() or [], key_of(call)) if call else ("lost", [])
            saved.append(encoder.frame(frame, *pending))
        for frame in self._frames[-1:]:
            phase = "result" if self._after else "head" if frame.is_head else "start"
            frame.is_starting = phase == "start"
            after = (key_of(self._after), encoder.add(result)) if self._after else ()
            saved.append(encoder.frame(frame, phase, frame.blocks() or [], *after))
        for frame in (each for each in self._frames if each.scope.parent is None):
            modules[frame.source.file] = frame.globals | _variables(frame, self._modules)
        spaces = [(file, self._globals(encoder, file, space)) for file, space in modules.items()]
        generators = encoder.add(list(map(generator_state, global_generators())))
        return State(saved, spaces, generators, raising_errors(), encoder.finish())

    def _globals(self, encoder: RealEncoder, file: int, space: dict[str, Any]) -> dict[str, Ref]:
        module = next(each for each in self._modules.loaded() if each.file == file)
        stale = {x: own for (scope, x), own in module.counted.stale.items() if scope == "<module>"}
        names = (x for x in space if type(x) is str and (x[:2] != "__" or x in _KEPT_SPECIAL_NAMES))
        if not any(each.source.reads_a_path for each in self._modules.loaded()):
            names = (x for x in names if x != "__file__")  # It would tell where the user works.
        is_running = any(x.source.file == file and not x.scope.parent for x in self._frames)
        left = (
            {} if is_running else {x: UNUSED for x, own in stale.items() if own == id(space.get(x))}
        )
        return encoder.add_named({name: space[name] for name in names} | left)
