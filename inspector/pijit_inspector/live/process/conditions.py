"""A breakpoint's condition and a watch, each in two forms: for plain Python, and for a graph."""

import ast
import copy
import sys
from collections.abc import Callable
from types import CellType, CodeType, FrameType
from typing import Any

import numpy as np

from pijit.capture.bytecode.instructions import NULL
from pijit.capture.model.traps import CONDITION_FILE, GLOBAL
from pijit.checkpoints.scopes import Scope
from pijit.dispatch.resuming import Resumer
from pijit.recording.values.modules import UsersModule, UsersModules
from pijit.recording.values.slots import names_of, read_slots
from pijit.recording.values.stacks import outwards, users_frames
from pijit.utils.muting import muted
from pijit_inspector.live.process.frames import is_shared, names_in, variable

_NUMBERS = (np.ndarray, np.number, np.bool_, int, float, complex)


class LineCondition:
    """An expression in a function's or a module's variables. It is a ``traps.Condition``."""

    _TEST = "{}"

    def __init__(
        self,
        text: str,
        module: UsersModule,
        scope: Scope,
        modules: UsersModules,
        tell: Callable[[str], None],
    ) -> None:
        self.text, self.module, self.scope = text, module, scope
        self._modules, self._tell, self._has_told = modules, tell, False
        self.globals: dict[str, Any] | None = None
        self.is_running = True
        with muted():
            tree = ast.parse(text, mode="eval")
            self.expression = compile(tree, CONDITION_FILE, "eval")
        self.names = names_in(self.expression)
        self.has_calls = any(isinstance(each, ast.Call) for each in ast.walk(tree))
        self._codes: dict[tuple[str, ...], CodeType] = {}

    def is_for(self, code: CodeType) -> bool:
        return code.co_filename == self.module.path and code.co_qualname == self.scope.qualname

    def is_local(self, name: str) -> bool:
        is_own = name in self.scope.locals or name in self.scope.free
        return is_own if self.scope.parent else False

    def quick_values(self, innermost: FrameType) -> dict[str, Any] | None:
        """Return the variables that it reads, or None if it takes ``RealFrames`` to find them."""
        found, stale = dict[str, Any](), self.module.counted.stale
        for frame in outwards(innermost):
            if (code := frame.f_code) is Resumer.take.__code__:
                return None
            if not self.is_for(code):
                continue
            if self.scope.is_class:
                return dict(frame.f_locals)
            names = names_of(code)
            for name in self.names.intersection(names).difference(found):
                (value,) = read_slots(frame, names.index(name), 1)
                if name in code.co_cellvars or name in code.co_freevars:
                    value = NULL if value == CellType() else value.cell_contents
                found[name] = value
            if all(name in found for name in self.names if self.is_local(name)):
                seen = ((x, found.get(x, frame.f_globals.get(x))) for x in self.names)
                is_lacking = (y is NULL or stale.get((code.co_name, x)) == id(y) for x, y in seen)
                return None if any(is_lacking) else found
        return None

    def real_value(self, name: str) -> Any:
        if self.scope.parent and not self.is_local(name):
            return GLOBAL
        # The frames of a prelude or of the compiler come first, and tell nothing of the user's.
        callers = (
            x for x in outwards(sys._getframe()) if x.f_code.co_name in ("enter", "is_ready")
        )
        entering = next(callers, None)
        frames = entering and users_frames(entering, self._modules.source_of)
        frame = next((x for x in reversed(frames or ()) if x.scope is self.scope), None)
        if frames and not self.scope.parent and (frame is None or name not in frame.own):
            return GLOBAL
        # The graph itself may set a cell, so only plain Python knows its value at each visit.
        return NULL if frame is None or is_shared(frame, name) else variable(frame, name)

    def code(self, parameters: tuple[str, ...]) -> CodeType:
        if parameters not in self._codes:
            test = self._TEST.format(f"({self.text}\n)")
            lacks_numpy = "np" in self.names and "np" not in {*parameters, *self.module.globals}
            text = f"def condition(_pijit_context, {', '.join(parameters)}):\n"
            text += " import numpy as np\n" * lacks_numpy + f" return {test}"
            with muted():
                constants = compile(text, CONDITION_FILE, "exec").co_consts
            self._codes[parameters] = next(x for x in constants if type(x) is CodeType)
        return self._codes[parameters]

    def context(self) -> Any:
        return None

    def note_uncompiled(self, why: str) -> None:
        if not self._has_told:
            self._has_told = True
            self._tell(f"Plain Python runs what tests {self.text}, which cannot be compiled: {why}")


def _differs(old: Any, new: Any) -> Any:
    """Tell whether numbers have changed, in a way that capture can follow. NaN is like NaN."""
    if np.shape(old) != np.shape(new):
        return True
    return np.any((old != new) & ((old == old) | (new == new)))


class Watch(LineCondition):
    """An expression whose truth, for a graph, is that it no longer has its ``last`` value."""

    _TEST = "_pijit_context[0](_pijit_context[1], {})"
    last: Any = NULL
    """It is ``NULL`` while the expression has no value."""

    def context(self) -> Any:
        return (_differs, np.asarray(self.last)) if self.is_numeric else NULL

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.last, _NUMBERS) and np.asarray(self.last).dtype.kind in "biufc"

    def look(self, value: Any) -> bool:
        """Take the present value, and return whether it has changed."""
        old = self.last
        is_copied = type(value) in (np.ndarray, list, dict, set)
        has_changed = old is not NULL and value is not NULL and not _is_same(old, value)
        if has_changed or old is NULL or value is NULL:
            self.last = copy.copy(value) if is_copied else value
        return has_changed


def _is_same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if isinstance(old, _NUMBERS) and isinstance(new, _NUMBERS):
        with np.errstate(all="ignore"):
            return not _differs(old, new)
    if type(old) is not type(new):
        return False
    if type(old) in (list, tuple):
        return len(old) == len(new) and all(map(_is_same, old, new))
    if type(old) is dict:
        return old.keys() == new.keys() and all(_is_same(old[key], new[key]) for key in old)
    return type(old) in (str, bytes, set, frozenset) and bool(old == new)
