"""Records the calls that a library makes of the user's functions, as a solver does."""

import collections
import types
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from pijit.capture.bytecode.instructions import NULL
from pijit.checkpoints.arrays import Array
from pijit.checkpoints.heap import Node, attributes_of, generator_state
from pijit.checkpoints.scopes import Scope
from pijit.recording.values.modules import UsersModules
from pijit.recording.values.slots import names_of, read_slots
from pijit.recording.values.stacks import RUNS_A_CALL, outwards
from pijit.recording.values.states import RealEncoder
from pijit.utils.origins import runs_statements

Path = tuple[str | int, ...]
"""Leads to an object from a frame. A step is a name, ``@`` and a cell's name, or an index."""
_COPIED_BYTES, _DEEPEST, _MOST_PARTS = 1024, 3, 32
_CHANGEABLE = (list, dict, set, collections.deque, types.CellType)


class Callback(NamedTuple):
    """A call that is about to begin."""

    file: int
    scope: Scope
    variables: dict[str, Any]


def variables_in(frame: FrameType) -> dict[str, Any]:
    """Return a real frame's variables, with the cell itself for one that is shared."""
    names = names_of(frame.f_code)
    pairs = zip(names, read_slots(frame, 0, len(names)), strict=True)
    return {name: value for name, value in pairs if value is not NULL}


def caller_of(frame: FrameType | None, modules: UsersModules) -> FrameType | None:
    """Return the nearest frame that is running a statement of the user's, from one outwards."""
    callee = None
    for each in outwards(frame):
        code = each.f_code
        if (
            code.co_filename in modules.by_path
            and runs_statements(code)
            and callee not in RUNS_A_CALL
        ):
            return each
        callee = code
    return None


def _parts(value: Any, modules: UsersModules) -> dict[str | int, Any]:
    kind = type(value)
    if kind is types.FunctionType and value.__closure__:
        cells = zip(value.__code__.co_freevars, value.__closure__, strict=True)
        return {f"@{name}": cell for name, cell in cells}
    if kind is types.CellType:
        return {} if value == types.CellType() else {"cell_contents": value.cell_contents}
    if kind is list or kind is tuple:
        return dict(enumerate(value[:_MOST_PARTS]))
    is_instance = modules.is_users_class(kind) and not issubclass(kind, type)
    return dict(attributes_of(value).items()) if is_instance else {}


class Reach:
    """Finds ways to objects from the frame of a library's call, for a replay to change its own."""

    def __init__(self, modules: UsersModules) -> None:
        self._modules = modules
        self._paths: dict[int, Path | None] = {}

    def _roots(self, frame: FrameType) -> dict[str | int, Any]:
        own = variables_in(frame)
        named = {f"@{x}" if type(value) is types.CellType else x: value for x, value in own.items()}
        shared = {name: x for name, x in frame.f_globals.items() if name not in own}
        return {name: value for name, value in (shared | named).items() if name[:2] != "__"}

    def _search(self, roots: dict[str | int, Any]) -> Iterator[tuple[Path, Any]]:
        pending = collections.deque[tuple[Path, Any]](((name,), x) for name, x in roots.items())
        while pending:
            yield (found := pending.popleft())
            if len(found[0]) < _DEEPEST:
                parts = _parts(found[1], self._modules).items()
                pending += (((*found[0], step), part) for step, part in parts)

    def path_to(self, value: Any, frame: FrameType) -> Path | None:
        roots, known = self._roots(frame), self._paths.get(id(value), ())
        found = roots.get(known[0]) if known else None
        for step in (known or ())[1:]:
            found = _parts(found, self._modules).get(step)
        if known is not None and found is not value:
            known = next((path for path, each in self._search(roots) if each is value), None)
            self._paths[id(value)] = known
        return known


class CallbackEncoder(RealEncoder):
    """Encodes a callback. What the caller can reach and the callback may change is not copied."""

    def __init__(
        self,
        modules: UsersModules,
        keep: Callable[[Array], Any],
        allowance: int,
        path_to: Callable[[Any], Path | None],
    ) -> None:
        super().__init__(modules, keep, allowance)
        self._path_to = path_to

    def _node(self, value: Any) -> Node:
        kind = type(value)
        if kind is Callback:
            return ["callback", value.file, value.scope.place, self.add_named(value.variables)]
        is_changeable = kind in _CHANGEABLE or self.is_users_class(kind) or generator_state(value)
        is_large = kind is np.ndarray and value.nbytes > _COPIED_BYTES
        path = self._path_to(value) if is_changeable or is_large else None
        return ["reached", path] if path else super()._node(value)
