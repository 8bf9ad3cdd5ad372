"""Remembers which call of NumPy each node stands for, so that its warnings can be predicted."""

import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from pijit.capture.model import values as v
from pijit.capture.model.breaks import Site
from pijit.emitter.building.tensor import LateScalar, Tensor
from pijit.emitter.calls.arguments import map_leaves
from pijit.ir import float_errors, ops
from pijit.ir.graph import Node
from pijit.ir.symbolic import Sym
from pijit.ir.types import TensorType
from pijit.utils.origins import is_users_file, runs_statements

Namespace = Callable[[], Mapping[str, Any] | None]
"""Gives a module's globals, or None if they are not known."""


class ErrorState(v.TraceOnlyValue):
    """An ``np.errstate`` that the function makes, with the mode that it sets for each error."""

    modes: Mapping[int, str]


class NumPyCall(Struct, frozen=True, eq=False):
    """A call or an operator at one place. Its arguments have a type in place of each value."""

    site: Site
    module: str
    namespace: Namespace
    modes: Mapping[int, str]
    """What the function's own ``with np.errstate`` blocks set around it."""
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    users_site: Site
    """The user's innermost statement around it."""
    hushed: int
    """The errors that a library's own ``with np.errstate`` blocks hide around it."""


def open_error_states(frames: Iterable[v.AbstractFrame]) -> list[ErrorState]:
    """Return the states whose ``with`` blocks the frames are inside, outermost first."""
    owners = (x.self for frame in frames for x in frame.stack if isinstance(x, v.MethodValue))
    return sorted((x for x in owners if isinstance(x, ErrorState)), key=lambda x: x.serial)


def _without_values(argument: Any) -> Any:
    def leaf(value: Any) -> Any:
        if isinstance(value, LateScalar | Sym):
            return TensorType.of_python(value.type if isinstance(value, LateScalar) else int)
        return value.type if isinstance(value, Tensor) else value

    return map_leaves(leaf, argument)


def _spelt(argument: Any) -> Hashable:
    """Return a key that tells apart all that ``repr`` does. A type's ``repr`` is slow."""
    if type(argument) is tuple:
        return tuple(map(_spelt, argument))
    return argument if type(argument) is TensorType else repr(argument)


def _namespace(frames: Sequence[v.AbstractFrame], globals: Any, is_copy: bool) -> Namespace:
    """Return a getter that keeps alive only the root's globals, which the cache holds anyway."""
    if is_copy:  # Each copy of the function has globals of its own.
        return lambda: None
    if globals is frames[0].function.globals:
        return lambda: globals
    functions = (frame.function.real for frame in frames if frame.function.globals is globals)
    owner = next((x for x in functions if isinstance(x, types.FunctionType)), None)
    reference = None if owner is None else weakref.ref(owner)
    return lambda: getattr(reference and reference(), "__globals__", None)


class NumPyCalls:
    """The calls of one attempt at a frame."""

    def __init__(self, is_copy: bool) -> None:
        self.by_node: dict[int, NumPyCall] = {}
        """For each host op, and each node that can have a floating-point error."""
        self.has_error_states = False
        self._is_copy = is_copy
        self._known: dict[object, NumPyCall] = {}

    def note(
        self,
        nodes: Iterable[Node],
        frames: Sequence[v.AbstractFrame],
        generators: Iterable[v.GeneratorValue],
        call: tuple[Callable[..., Any], Sequence[Any], Mapping[str, Any]],
    ) -> None:
        """Note that the innermost frame's call, with the emitter's arguments, made these nodes."""
        inner = (each for node in nodes for each in node.with_contents())
        fallible = [node.id for node in inner if node.op is ops.HOST or float_errors.of_node(node)]
        if not fallible:
            return
        modes: dict[int, str] = {}
        hushed = 0
        if self.has_error_states:
            suspended = [each.frame for each in generators if each.frame]
            for state in open_error_states([*frames, *suspended]):
                modes |= state.modes
            own = open_error_states(x for x in frames if not _is_users(x))
            hushed = sum({error for x in own for error, mode in x.modes.items() if mode != "warn"})
        frame = next(x for x in reversed(frames) if not _stands_for_a_builtin(x))
        users = (x for x in reversed(frames) if _is_users(x) and runs_statements(x.decoded.code))
        site, users_site, globals = _site(frame), _site(next(users, frame)), frame.function.globals
        function, args = call[0], _without_values(tuple(call[1]))
        kwargs = {name: _without_values(value) for name, value in call[2].items()}
        spelt = _spelt((*modes.items(), args, *kwargs.items()))
        key = site, users_site, hushed, id(globals), id(function), spelt
        if key not in self._known:  # The trips of an unrolled loop share one.
            namespace = _namespace(frames, globals, self._is_copy)
            module = name if isinstance(name := globals.get("__name__"), str) else "<string>"
            made = site, module, namespace, modes, function, args, kwargs
            self._known[key] = NumPyCall(*made, users_site, hushed)
        self.by_node.update(dict.fromkeys(fallible, self._known[key]))


def _site(frame: v.AbstractFrame) -> Site:
    assert frame.current is not None
    code = frame.decoded.code
    return Site(code.co_filename, code.co_qualname, frame.current.position)


def _is_users(frame: v.AbstractFrame) -> bool:
    return is_users_file(frame.decoded.code.co_filename)


def _stands_for_a_builtin(frame: v.AbstractFrame) -> bool:
    return frame.is_library and str(frame.function.globals.get("__name__")).startswith("pijit.")
