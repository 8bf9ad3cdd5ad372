"""Decides whether what Python runs at a break may read the variables of the frame that breaks."""

import functools
import types
from collections.abc import Iterable, Iterator
from typing import Any

from pijit.capture.model import data
from pijit.capture.model import values as v
from pijit.capture.protocols.frame_readers import FrameReaderSearch, reads_variables
from pijit.utils.origins import is_installed, is_library, package_of


def any_callee_may_read(function: types.FunctionType, arguments: Iterable[Any]) -> bool:
    """Return whether any call that a function makes may read its variables."""
    values = [function.__closure__, *arguments]
    return frame_may_be_read(function.__code__, function.__globals__, values)


def frame_may_be_read(code: types.CodeType, globals: dict[str, Any], values: Iterable[Any]) -> bool:
    """Return whether any call that some code makes, given these values, may read its variables."""
    search = FrameReaderSearch(lambda globals: not is_library(globals))
    search.add_code([code], globals)
    return search.finds_reader(values)


def callee_may_read(callee: v.Value, operands: Iterable[v.Value]) -> bool:
    """Return whether one call may read its caller's variables. ``operands`` include the callee.

    An installed package is taken to read no further up than the frame that calls into it.
    """
    home = _globals_of(callee)
    if home is None:
        return False
    if is_library(home):
        function = _function_of(callee)
        return type(function) is types.FunctionType and reads_variables(function.__code__)

    def follows(globals: dict[str, Any]) -> bool:
        if is_library(globals):
            return False
        return package_of(globals) == package_of(home) or not is_installed(globals)

    search, roots = FrameReaderSearch(follows), []
    for value in _parts(operands):
        if isinstance(value, v.FunctionValue) and value.source is None:
            search.add_code([value.code], value.globals)
        else:
            roots.append(_real(value))
    return search.finds_reader(roots)


def method_may_read(owner: v.Value, name: str) -> bool:
    """Return whether an object's property or special method may read its caller's variables."""
    method = data.class_attribute(owner.cls, name)
    if type(method) is property:
        method = method.fget
    if type(method) is not types.FunctionType:
        return False
    callee = v.Const(method)
    return callee_may_read(callee, [callee, owner])


def _real(value: v.Value) -> Any:
    """Return the real object behind a value, or its class if the frame has made it."""
    if isinstance(value, v.Const):
        return value.value
    if isinstance(value, v.LazyValue | v.Object) and value.source is not None:
        return value.real
    return value.cls


def _parts(values: Iterable[v.Value]) -> Iterator[v.Value]:
    """Yield the values, and what is held by those that the frame has made."""
    pending, seen = list(values), set()
    while pending:
        if id(value := pending.pop()) not in seen:
            seen.add(id(value))
            yield value
            if not isinstance(value, v.LazyValue):
                pending += value.referents()


def _function_of(callee: v.Value) -> Any:
    """Return the function that a call reaches first, as far as that can be seen from outside."""
    if isinstance(callee, v.MethodValue):
        return _function_of(callee.function)
    if isinstance(callee, v.Object) and callee.cls is functools.partial and callee.constructor:
        return _function_of(callee.constructor[0][0])
    if isinstance(callee, v.FunctionValue) and callee.source is None:
        return callee
    real = _real(callee)
    while type(real) is types.MethodType or type(real) is functools.partial:
        real = real.__func__ if type(real) is types.MethodType else real.func
    if issubclass(type(real), type):  # It stands for an instance if the frame has made that.
        is_instance = isinstance(callee, v.Object) and callee.source is None
        return data.class_attribute(real, "__call__" if is_instance else "__init__")
    return (
        real if type(real) is types.FunctionType else data.class_attribute(type(real), "__call__")
    )


def _globals_of(callee: v.Value) -> dict[str, Any] | None:
    function = _function_of(callee)
    if type(function) is v.FunctionValue:
        return function.globals
    return function.__globals__ if type(function) is types.FunctionType else None
