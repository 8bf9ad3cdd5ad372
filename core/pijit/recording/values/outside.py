"""Listens to the probes, and records what the user's code gets that a replay could not compute."""

import ast
import pickle
import types
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from sys import _getframe
from threading import get_ident
from types import FrameType
from typing import Any, Protocol

import numpy as np

from pijit.auto import peeking
from pijit.auto.estimates import variables_of
from pijit.auto.peeking import UNKNOWN
from pijit.auto.probing import Key, Probe, key_of, unchanged
from pijit.checkpoints import pure
from pijit.checkpoints.arrays import bytes_of
from pijit.checkpoints.heap import attributes_of, generator_state, plain_owner
from pijit.checkpoints.names import SEEDERS
from pijit.checkpoints.sources import dotted_name
from pijit.recording.values.callbacks import Reach, caller_of
from pijit.recording.values.marks import Marks
from pijit.recording.values.modules import UsersModule, UsersModules
from pijit.recording.values.states import global_generators, peek
from pijit.trace.checkpoints import GLOBAL_GENERATORS, OUTPUT
from pijit.utils.environment import is_set
from pijit.utils.interrupts import raise_if_interrupt

FIRST_LOOKS, LATER_LOOKS = 32, 2
"""How many values a probe looks at before it sleeps, if none is from outside, and after waking."""
_ONLY_HOLD = ("append", "appendleft", "insert", "add", "setdefault")
_ONLY_READ = ("matplotlib", "time", "logging", "tqdm", "warnings", "posixpath", "pathlib", "json")
"""The packages that change none of their arguments, and draw no random numbers."""
_PRINTS = ("print", "write")
_MOST_ITEMS = 64


class Informed(Protocol):
    """The keeper, as a listener sees it."""

    modules: UsersModules
    marks: Marks
    thread: int | None
    open_call: "OpenCall | None"

    def add_event(
        self, kind: str, listener: "Listener", value: Any = None, changes: Any = ()
    ) -> None: ...
    def after_step(self, listener: "Listener", frame: FrameType, value: Any) -> None: ...
    def fell_asleep(self, listener: "Listener") -> None: ...


@dataclass(eq=False)
class OpenCall:
    """A call of a library's function that has not ended."""

    listener: "Listener"
    caller: int
    """The id of the frame whose statement makes it."""
    outer: "OpenCall | None"
    watched: list[tuple[str, Any, Any]]
    """What it was given, with each one's path and fingerprint, so that changes can be found."""
    reach: Reach | None = None
    """It is made for the first callback."""
    called_back_at = -1
    """The time of the latest."""
    gap = ""
    """Why a replay cannot repeat what it has done."""


def _fingerprint(value: Any, modules: UsersModules, depth: int = 2) -> Any:
    """Return something that changes when a value does, or None if a replay holds nothing of it."""
    kind = type(value)
    if kind is np.ndarray and not value.dtype.hasobject:
        data = bytes_of(value)
        return zlib.crc32(value.tobytes() if data is None else data.data)
    if (state := generator_state(value)) is not None:
        return pickle.dumps(state)
    if kind is dict or (modules.is_users_class(kind) and not issubclass(kind, type)):
        items = list((value if kind is dict else attributes_of(value)).values())
    elif kind is list or kind is tuple:
        items = value[-_MOST_ITEMS:]
    else:
        return None
    inner = [_fingerprint(x, modules, depth - 1) for x in items[:_MOST_ITEMS]] if depth else []
    return len(value) if kind is list else len(items), list(map(id, items)), inner


class Listener:
    """The listener of one probe."""

    def __init__(self, keeper: Informed, module: UsersModule, probe: Probe) -> None:
        self.keeper, self.module, self.probe = keeper, module, probe
        self.gave_outside = False
        """Whether its last value was one that a replay does not have."""
        self._open: OpenCall | None = None
        probe.listener, probe.over = self, self._over
        self.wake(FIRST_LOOKS)

    @cached_property
    def node(self) -> Any:
        return self.module.source.probed[self.probe.key]

    @cached_property
    def line(self) -> int:
        return self.module.source.statement_of(self.node).lineno

    @property
    def key(self) -> Key:
        return self.probe.key

    def is_on_line(self, line: int | None) -> bool:
        statement = self.module.source.statement_of(self.node)
        return statement.lineno <= (line or 0) <= (statement.end_lineno or 0)

    def wake(self, looks: int) -> None:
        self._looks, self.probe.see, self.probe.begin = looks, self._see, self._begin

    def _see(self, value: Any) -> Any:
        return self.saw(value, _getframe(1))

    def _begin(self, value: Any) -> Any:
        self.began(_getframe(1))
        return value

    def _over(self, iterable: Any) -> Any:
        return self.items_of(iterable, _getframe(1))

    # Whether something is outside

    def _is_outside(self, node: ast.AST, variables: Mapping[str, Any], frame: FrameType) -> bool:
        """Return whether an operand that has just been evaluated is, as far as can be told."""
        if (parts := dotted_name(node)) is not None:
            return self.keeper.modules.is_outside(self._find(parts, variables, frame)[0])
        if isinstance(node, ast.Call | ast.Attribute | ast.Subscript | ast.BinOp | ast.UnaryOp):
            inner = self.module.counted.probes.get(key_of(node))
            return bool(inner and inner.listener and inner.listener.gave_outside)
        inside = (
            () if isinstance(node, ast.Lambda | ast.GeneratorExp) else ast.iter_child_nodes(node)
        )
        return any(self._is_outside(x, variables, frame) for x in inside if hasattr(x, "lineno"))

    def _find(
        self, parts: list[str], variables: Mapping[str, Any], frame: FrameType
    ) -> tuple[Any, bool]:
        """Return what a dotted name is, or else None, and whether a replay could not read it."""
        modules, scope = self.keeper.modules, self.module.source.owners[self.node]
        found, is_hidden = peek(scope.mangled(parts[0]), variables, frame.f_globals), False
        for name in map(scope.mangled, parts[1:]):
            is_hidden = is_hidden or (found is not UNKNOWN and not _can_read(found, name, modules))
            found = peeking.attribute(found, name)
            if type(found) is property:
                is_hidden = is_hidden or modules.is_outside(found.fget)
            if type(found) in _COMPUTED:
                found = UNKNOWN
        return None if found is UNKNOWN else found, is_hidden

    def _reads_outside(
        self, node: ast.expr, variables: Mapping[str, Any], frame: FrameType
    ) -> bool:
        if isinstance(node, ast.Attribute):
            if parts := dotted_name(node):
                return self._find(parts, variables, frame)[1]
            return self._is_outside(node.value, variables, frame)
        operands = (each for each in ast.iter_child_nodes(node) if hasattr(each, "lineno"))
        return any(self._is_outside(each, variables, frame) for each in operands)

    def _calls_outside(self, callee: Any, variables: Mapping[str, Any], frame: FrameType) -> bool:
        call, modules = self.node, self.keeper.modules
        if _is_users(callee, modules):
            return False
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        is_method = isinstance(call.func, ast.Attribute)
        if name in SEEDERS or (is_method and self._reads_outside(call.func, variables, frame)):
            return True
        owner = dotted_name(call.func.value) if is_method else None
        is_listed = is_method and (not owner or _is_listed(self._find(owner, variables, frame)[0]))
        if not is_listed and self._is_outside(call.func, variables, frame):
            return True
        given = () if name in _ONLY_HOLD else (*call.args, *call.keywords)
        return any(self._is_outside(each, variables, frame) for each in given)

    # What the probe calls

    def began(self, frame: FrameType) -> None:
        """Hear that a call has all its operands."""
        keeper, self._open = self.keeper, None
        if get_ident() != keeper.thread:
            return
        try:
            self._open_call(frame)
        except Exception as error:
            _survive(error)

    def _open_call(self, frame: FrameType) -> None:
        keeper, variables, parts = self.keeper, variables_of(frame), dotted_name(self.node.func)
        callee = self._find(parts, variables, frame)[0] if parts else None
        if self._calls_outside(callee, variables, frame):
            watched = [] if _only_reads(callee) else self._watched(variables, frame)
            caller = id(caller_of(frame, keeper.modules))
            self._open = keeper.open_call = OpenCall(self, caller, keeper.open_call, watched)

    def _watched(
        self, variables: Mapping[str, Any], frame: FrameType
    ) -> list[tuple[str, Any, Any]]:
        found, call = dict(zip(GLOBAL_GENERATORS, global_generators(), strict=True)), self.node
        pending = [*call.args, *call.keywords]
        pending += [call.func.value] if isinstance(call.func, ast.Attribute) else []
        while pending:
            if parts := dotted_name(node := pending.pop()):
                found[".".join(parts)] = self._find(parts, variables, frame)[0]
            elif isinstance(node, ast.Subscript | ast.keyword | ast.Starred):
                pending.append(node.value)
            elif isinstance(node, ast.Lambda):  # It has no line whose visit would show a call.
                pending += (x for x in ast.walk(node.body) if isinstance(x, ast.Name))
            else:
                pending += getattr(node, "elts", ())
        marks = ((path, x, _fingerprint(x, self.keeper.modules)) for path, x in found.items())
        return [each for each in marks if each[2] is not None]

    def saw(self, value: Any, frame: FrameType, is_assembled: bool = False) -> Any:
        """Hear an expression's value, and give it back."""
        keeper = self.keeper
        if get_ident() != keeper.thread:
            return value
        try:
            if self._looks > 0:
                self._look(value, frame)
            if is_assembled:
                keeper.after_step(self, frame, value)
        except Exception as error:
            _survive(error)
        return value

    def _look(self, value: Any, frame: FrameType) -> None:
        keeper, node, (call, self._open) = self.keeper, self.node, (self._open, None)
        is_call, self.gave_outside = isinstance(node, ast.Call), keeper.modules.is_outside(value)
        is_outside = (
            call is not None if is_call else self._reads_outside(node, variables_of(frame), frame)
        )
        if is_outside and type(value) in pure.ITERATORS:  # It may well run over what was outside.
            self.gave_outside = True
        if call is not None:
            self._end_call(call, value)
        elif is_outside and not (self.gave_outside and isinstance(node, ast.Attribute)):
            keeper.add_event("value", self, value)
        if is_outside or self.gave_outside:
            self._looks = FIRST_LOOKS << 10
        self._looks -= 1
        if not self._looks:
            self.probe.see = self.probe.begin = unchanged
            keeper.fell_asleep(self)

    def _end_call(self, call: OpenCall, value: Any) -> None:
        keeper = self.keeper
        keeper.open_call = call.outer
        changed = [
            (path, x) for path, x, was in call.watched if was != _fingerprint(x, keeper.modules)
        ]
        patches = [
            (path, x if type(x) is np.ndarray else generator_state(x)) for path, x in changed
        ]
        name, is_used = self._callees_name, not self._is_statement
        has_called_back = call.called_back_at >= 0  # Then the user's own code may be the changer.
        lost = [f"changed {path}" for path, new in patches if new is None and not has_called_back]
        if why := call.gap or "".join(lost[:1]):
            keeper.add_event("gap", self, f"calls {name}, which {why}")
        elif is_used or patches or has_called_back or name.rpartition(".")[2] in SEEDERS:
            kept = [each for each in patches if each[1] is not None]
            keeper.add_event("value", self, value if is_used else None, kept)
        if name.rpartition(".")[2] in _PRINTS:
            keeper.marks.add(OUTPUT, self.module, self.line, "it prints")

    @cached_property
    def _callees_name(self) -> str:
        return ast.unparse(self.node.func)[-60:]

    @cached_property
    def _is_statement(self) -> bool:
        return isinstance(self.module.source.parents[self.node], ast.Expr)

    def items_of(self, iterable: Any, frame: FrameType) -> Any:
        """Return what a loop is to run over, so that a library's items are recorded."""
        if type(iterable) in _SEQUENCES or get_ident() != self.keeper.thread:
            return iterable
        try:
            is_outside = self.keeper.modules.is_outside(iterable)
            if is_outside or self._is_outside(self.node.iter, variables_of(frame), frame):
                return peeking.Relayed(iterable, self._item, self._end)
        except Exception as error:
            _survive(error)
        return iterable

    def _item(self, item: Any) -> Any:
        if get_ident() == self.keeper.thread:
            self.keeper.add_event("value", self, item)
        return item

    def _end(self) -> None:
        if get_ident() == self.keeper.thread:
            self.keeper.add_event("end", self)


_SEQUENCES = (range, list, tuple, np.ndarray, dict, str)
_COMPUTED = (
    property,
    types.GetSetDescriptorType,
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
    types.WrapperDescriptorType,
)


def _survive(error: Exception) -> None:
    """Keep a fault of a listener's from the program. A replay will only lack one event."""
    raise_if_interrupt(error)
    if is_set("PIJIT_STRICT") and not isinstance(error, RecursionError | MemoryError):
        raise error


def _is_users(callee: Any, modules: UsersModules) -> bool:
    is_callable = callee is not None and not pure.name_of(callee) and not modules.is_outside(callee)
    return is_callable and pure.attributes_of(type(callee)) is None and not plain_owner(callee)


def _is_listed(owner: Any) -> bool:
    """Return whether ``pure`` lists an object's attributes."""
    return bool(pure.name_of(owner)) or pure.attributes_of(type(owner)) is not None


def _only_reads(callee: Any) -> bool:
    is_function = type(callee) in (types.FunctionType, types.BuiltinFunctionType)
    package = str(callee.__module__).partition(".")[0] if is_function else ""
    return callee is print or package in _ONLY_READ


def _can_read(owner: Any, name: str, modules: UsersModules) -> bool:
    """Return whether a replay has an attribute of an object."""
    kind = type(owner)
    if kind is types.ModuleType and (listed := pure.name_of(owner)):
        return pure.offers(listed, name)
    if modules.is_outside(owner):
        return False
    listed_names = pure.attributes_of(owner if issubclass(kind, type) else kind)
    return listed_names is None or name in listed_names
