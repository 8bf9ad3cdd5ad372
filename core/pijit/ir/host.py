"""Host ops: calls of pure functions, which NumPy or another library runs in the midst of a graph.

A call is text, such as ``np.sort(_0, axis=_1.item())``. ``_0`` is the first operand as an array,
``_0[()]`` is it as a NumPy scalar, and ``_0.item()`` as a Python number. The text is interpreted,
never evaluated, and its function must be one that this process has registered.
"""

import ast
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from pijit.errors import CheckFailed, IRError
from pijit.ir import draws, listening
from pijit.ir.symbolic import name_of
from pijit.ir.types import DTYPE_NAMES, DTYPES, Array, TensorType
from pijit.utils.interrupts import raise_if_interrupt

FUNCTIONS: dict[str, Callable[..., Any]] = {}
_NAMED_CONSTANTS = {"nan": float("nan"), "inf": float("inf"), **DTYPES}
_Getter = Callable[[Sequence[Array]], Any]


def register(name: str, function: Callable[..., Any]) -> str:
    """Register ``function`` and return its name, with underscores added if the name is taken."""
    while FUNCTIONS.setdefault(name, function) is not function:
        name += "_"
    return name


class Placeholder(str):
    """An operand's place in a call."""

    @staticmethod
    def of(index: int, type: TensorType) -> "Placeholder":
        if type.python:
            return Placeholder(f"_{index}.item()")
        return Placeholder(f"_{index}[()]" if type.scalar else f"_{index}")


def format_call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
    parts = [
        *map(_format_argument, args),
        *(f"{key}={_format_argument(value)}" for key, value in kwargs.items()),
    ]
    return f"{name}({', '.join(parts)})"


def _format_argument(value: Any) -> str:
    if isinstance(value, Placeholder):
        return str.__str__(value)
    if type(value) in (tuple, list):
        items = ", ".join(map(_format_argument, value))
        if type(value) is list:
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, np.dtype) and value in DTYPE_NAMES:
        return DTYPE_NAMES[value]
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    raise IRError(f"a host op cannot take a {type(value).__name__}")


def _getter(tree: ast.expr) -> _Getter:
    """Return a function that computes one argument of a call from the operands."""
    match tree:
        case ast.Constant(value=value):
            return lambda _: value
        case ast.Name(id=word) if word in _NAMED_CONSTANTS:
            return lambda _: _NAMED_CONSTANTS[word]
        case ast.Name(id=word) if word[0] == "_" and word[1:].isdecimal():
            return itemgetter(int(word[1:]))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            positive = _getter(operand)
            return lambda operands: -positive(operands)
        case ast.Subscript(value=ast.Name() as name, slice=ast.Tuple(elts=[])):
            array = _getter(name)
            return lambda operands: array(operands)[()]
        case ast.Call(func=ast.Attribute(value=ast.Name() as name, attr="item"), args=[]):
            array = _getter(name)
            return lambda operands: array(operands).item()
        case ast.Tuple(elts=items) | ast.List(elts=items):
            getters = list(map(_getter, items))
            kind = list if isinstance(tree, ast.List) else tuple
            return lambda operands: kind(get(operands) for get in getters)
    raise IRError(f"not an argument of a host op: {ast.unparse(tree)}")


class Call(NamedTuple):
    """A parsed call. ``args`` and ``kwargs`` have its constants, and ``getters`` give the rest."""

    function: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]
    getters: list[tuple[int | str, _Getter]]

    def arguments(self, operands: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        args, kwargs = self.args[:], self.kwargs
        for key, get in self.getters:
            if isinstance(key, int):
                args[key] = get(operands)
            else:
                kwargs = {**kwargs, key: get(operands)}
        return args, kwargs

    def on(self, operands: Sequence[Array]) -> Any:
        args, kwargs = self.arguments(operands)
        return self.function(*args, **kwargs)


@lru_cache(1024)
def parse_call(text: str) -> Call:
    """Return the call that a text spells out."""
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise IRError(f"cannot read {text!r}") from None
    if not isinstance(tree, ast.Call):
        raise IRError(f"not a call: {text!r}")
    if (function := FUNCTIONS.get(name := ast.unparse(tree.func))) is None:
        raise IRError(f"{name} is not a host function")
    trees: dict[int | str, ast.expr] = dict(enumerate(tree.args))
    trees |= {str(keyword.arg): keyword.value for keyword in tree.keywords}
    args = [getattr(each, "value", None) for each in tree.args]
    kwargs = {str(each.arg): getattr(each.value, "value", None) for each in tree.keywords}
    getters = [(key, _getter(x)) for key, x in trees.items() if not isinstance(x, ast.Constant)]
    return Call(function, args, kwargs, getters)


def leaves(result: Any) -> Iterator[Any]:
    """Yield the arrays and numbers that a function returned, in order."""
    if isinstance(result, tuple | list):
        for item in result:
            yield from leaves(item)
    elif result is not None:
        yield result


def run(
    node: int,
    call: str,
    operands: Sequence[Array],
    types: Sequence[TensorType],
    defined: Sequence[str],
    symbols: MutableMapping[str, int],
) -> list[Array]:
    """Make a host call, and return new arrays of exactly ``types``, or raise ``CheckFailed``.

    The symbols that the op defines are set in ``symbols``.
    """
    if draws.is_draw(call):
        return [draws.run(node, call, operands, types[0].at(symbols))]
    parsed = parse_call(call)
    try:
        result, tell_listener = listening.call_host(node, parsed.on, operands)
    except Exception as error:
        raise failure(node, call, error) from error
    tell_listener()
    return confirmed(node, call, result, operands, types, defined, symbols)


def failure(node: int, call: str, error: Exception) -> CheckFailed:
    """Return what an exception from a host op's function fails the run with."""
    raise_if_interrupt(error)
    return CheckFailed(f"{call.partition('(')[0]} raises no error", node)


def confirmed(
    node: int,
    call: str,
    result: Any,
    operands: Sequence[Array],
    types: Sequence[TensorType],
    defined: Sequence[str],
    symbols: MutableMapping[str, int],
) -> list[Array]:
    """Return what a call gave as arrays of ``types``, as ``run`` does."""
    results, name = list(leaves(result)), call.partition("(")[0]
    arrays = [np.asarray(result) for result in results]
    for array, wanted in zip(arrays, types, strict=False):
        for dim, size in zip(wanted.shape, array.shape, strict=False):
            if (symbol := name_of(dim)) and symbol in defined:
                symbols[symbol] = size
    found = [(type(r), a.dtype, a.ndim) for r, a in zip(results, arrays, strict=True)]
    if found == [(wanted.cls, wanted.dtype, wanted.rank) for wanted in types]:
        exact = [wanted.at(symbols) for wanted in types]
        if all(
            a.shape == wanted.shape and not any(np.may_share_memory(a, x) for x in operands)
            for a, wanted in zip(arrays, exact, strict=True)
        ):
            return [laid_out(*pair) for pair in zip(arrays, exact, strict=True)]
    raise CheckFailed(f"{name} gives new values of the types {', '.join(map(str, types))}", node)


def laid_out(array: Array, type: TensorType) -> Array:
    """Return ``array`` if it has its own memory and the type's layout, or else such a copy."""
    if (
        array.base is None
        and array.flags.writeable
        and TensorType.of(array).strides == type.strides
    ):
        return array
    copy = type.allocate()
    copy[...] = array
    return copy
