"""The real variables of a paused program, and the prompt that reads and sets them."""

import ast
import io
import traceback
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FrameType
from typing import Any

import numpy as np

from pijit.capture.bytecode.assembler import STEP_STATE
from pijit.capture.bytecode.instructions import NULL
from pijit.recording.values.modules import UsersModules
from pijit.recording.values.slots import names_of, read_slots, write_variable
from pijit.recording.values.stacks import UsersFrame
from pijit.recording.values.states import left_out
from pijit.utils.codes import nested_codes
from pijit.utils.muting import muted
from pijit_inspector.live.messages import Answer
from pijit_inspector.queries.run import describing
from pijit_inspector.queries.store.wording import clipped, printable

Recall = Callable[[int, list[str]], dict[str, Any]]
"""Given a frame's depth, returns what a replay has of some of its variables."""
_MOST_LINES, _LONGEST_LINE, _LARGEST_SENT = 200, 2_000, 64 << 20


def names_in(code: CodeType) -> frozenset[str]:
    return frozenset(name for each in nested_codes(code) for name in each.co_names)


def is_shared(frame: UsersFrame, name: str) -> bool:
    return name in frame.scope.cells or name in frame.scope.free


def variable(frame: UsersFrame, name: str) -> Any:
    """Return one of a frame's own variables, or ``NULL``."""
    value = frame.variables.get(name, NULL)
    if type(value) is CellType and is_shared(frame, name):
        return NULL if value == CellType() else value.cell_contents
    return value


def _set_in(real: FrameType, name: str, value: Any) -> None:
    code, names = real.f_code, names_of(real.f_code)
    if name in code.co_cellvars or name in code.co_freevars:
        read_slots(real, names.index(name), 1)[0].cell_contents = value
    elif name in names:  # A step's variables only mirror those on its stack.
        copy = len(names) + names.index(name) if STEP_STATE in names else None
        write_variable(real, name, value, copy)


def assign(frame: UsersFrame, name: str, value: Any) -> None:
    """Set a frame's variable, in all the places among which pijit has cut the frame up."""
    for real in frame.real:
        _set_in(real, name, value)
    slots, state = frame.held
    if name in slots and type(state[slots.index(name)]) is CellType:
        state[slots.index(name)].cell_contents = value
    elif name in slots:
        state[slots.index(name)] = value
    if not is_shared(frame, name) and name in frame.variables:
        frame.variables[name] = value
    if frame.scope.parent is None:
        frame.globals[name] = value


class RealFrames:
    """The user's frames at one pause, outermost first."""

    def __init__(self, frames: list[UsersFrame], modules: UsersModules, recall: Recall) -> None:
        self.frames, self._modules, self._recall = frames, modules, recall

    def _holders(self, depth: int, names: Iterable[str]) -> Iterator[tuple[str, int | None]]:
        """Yield each name with the depth of the frame that has it, or None for a plain global."""
        frame, depths = self.frames[depth], range(-len(self.frames), 0)
        tops = (n for n in depths if self.frames[n].scope is frame.source.module)
        module, scope = next(tops, None), frame.scope
        for name in names:
            is_own = scope.parent is not None and (name in scope.locals or name in scope.free)
            yield name, depth if is_own else module

    def values(self, depth: int, names: Iterable[str], restores: bool = False) -> dict[str, Any]:
        """Return those of some variables that are not plain globals, with ``NULL`` for no value.

        One that compiled code dropped is a replay's copy. If it ``restores``, the frame keeps that.
        """
        found, holders = dict[str, Any](), dict(self._holders(depth, names))
        for at in {each for each in holders.values() if each is not None}:
            frame, own = self.frames[at], [name for name in holders if holders[name] == at]
            found |= {x: variable(frame, x) for x in own if frame.scope.parent or x in frame.own}
            dropped = [name for name in left_out(frame, self._modules) if name in own]
            recalled = self._recall(at, dropped) if dropped else {}
            found |= dict.fromkeys(dropped, NULL) | recalled
            for name, value in recalled.items():
                if restores:
                    assign(frame, name, value)
                elif isinstance(value, np.ndarray):  # A write would not reach the program.
                    value.flags.writeable = False
        return found

    def space(self, depth: int, names: Iterable[str], restores: bool = False) -> dict[str, Any]:
        """Return the globals in which to run code that uses some names, as if in a frame."""
        space = {"np": np} | self.frames[depth].globals | self.values(depth, names, restores)
        return {name: value for name, value in space.items() if value is not NULL}

    def store(self, depth: int, name: str, value: Any) -> bool:
        """Set a variable as a frame sees it. Return False if the program has none of that name."""
        frame, ((_, holder),) = self.frames[depth], self._holders(depth, [name])
        is_global = name in frame.globals or name in frame.source.module.locals
        if holder is not None and (is_global or self.frames[holder].scope.parent):
            assign(self.frames[holder], name, value)
            return True
        if is_global:
            frame.globals[name] = value
        return is_global


def _answer(value: Any) -> Answer:
    is_numbers = isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biufc"
    is_described = is_numbers or type(value) in (list, tuple, dict) or isinstance(value, np.number)
    lines = describing.in_full(value) if is_described else repr(value).splitlines()
    file = io.BytesIO()
    if is_numbers and value.nbytes <= _LARGEST_SENT:
        np.save(file, np.asarray(value))
    shown = [clipped(printable(each), _LONGEST_LINE) for each in lines[:_MOST_LINES]]
    return Answer(shown, array=file.getvalue())


def failure(error: BaseException) -> str:
    return printable(traceback.format_exception_only(error)[-1].strip())


class Prompt:
    """Runs what the user types. It keeps the names that the program itself does not have."""

    def __init__(self) -> None:
        self._own: dict[str, Any] = {}
        self.is_running = self.has_statements = self.may_have_changed = False
        """Whether the latest text may have changed the program's state."""

    def run(self, text: str, frames: RealFrames, depth: int) -> Answer:
        try:
            self.may_have_changed, self.is_running = False, True
            return self._run(text.strip(), frames, depth)
        except BaseException as error:
            return Answer([failure(error)], is_error=True)
        finally:
            self.is_running = False

    def _run(self, text: str, frames: RealFrames, depth: int) -> Answer:
        with muted():
            tree = ast.parse(text, "<prompt>")
            whole = compile(tree, "<prompt>", "exec")
        if any(isinstance(x, ast.Name) and isinstance(x.ctx, ast.Del) for x in ast.walk(tree)):
            return Answer(["A variable can be set here, but not deleted."], is_error=True)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        acts = last and any(isinstance(x, ast.Call | ast.NamedExpr) for x in ast.walk(last))
        self.has_statements, self.may_have_changed = bool(tree.body), bool(tree.body or acts)
        before = self._own | frames.space(depth, names_in(whole))
        space, changed, value = dict(before), list[str](), None
        try:
            with np.errstate(all="ignore"), muted():
                exec(compile(tree, "<prompt>", "exec"), space)
                if isinstance(last, ast.Expr):
                    value = eval(compile(ast.Expression(last.value), "<prompt>", "eval"), space)
        finally:
            for name in sorted(names_in(whole).intersection(space)):
                if space[name] is not before.get(name, NULL):
                    changed.append(f"{name} = {describing.one_line(space[name])}")
                    if not frames.store(depth, name, space[name]):
                        self._own[name] = space[name]
        return _answer(value) if last else Answer(changed or ["Done."])
