"""Gives counters to functions that are already defined, for as long as one call of them lasts."""

import ast
import contextlib
import linecache
import os
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from pijit.auto.monitor import Monitor
from pijit.auto.originals import original_of
from pijit.utils.classes import mro, namespace
from pijit.utils.codes import nested_codes
from pijit.utils.muting import muted
from pijit.utils.origins import is_users_file

T = TypeVar("T")
_MOST_OBJECTS = 2000
_SPECIAL_NAMES = ("__init__", "__call__")


def _is_users(space: Any) -> bool:
    file = space.get("__file__")
    return type(file) is str and is_users_file(file)


def reachable_functions(root: types.FunctionType, arguments: Iterable[Any]) -> list[Any]:
    """Return a function, and those of the program's that it may call, going by names."""
    functions: list[types.FunctionType] = []
    names, spaces, seen = set(_SPECIAL_NAMES), list[Any](), set[int]()
    pending = [root, *arguments]
    while pending and len(seen) < _MOST_OBJECTS:
        for found in pending:
            if id(found) in seen:
                continue
            seen.add(id(found))
            kind = type(found)
            if kind is types.FunctionType:
                if found is root or is_users_file(found.__code__.co_filename):
                    functions.append(found)
                    spaces.append(found.__globals__)
                    names.update(*(x.co_names for x in nested_codes(original_of(found.__code__))))
            elif kind is types.ModuleType:
                spaces += [vars(found)] if _is_users(vars(found)) else []
            elif kind is staticmethod or kind is classmethod or kind is types.MethodType:
                pending.append(found.__func__)
            else:
                spaces += map(namespace, mro(found if issubclass(kind, type) else kind)[:-1])
        spaces = list({id(space): space for space in spaces}.values())
        held = (space[name] for space in spaces for name in sorted(names.intersection(space)))
        pending = [each for each in held if id(each) not in seen and _may_lead_to_code(each)]
    return functions


def _may_lead_to_code(value: Any) -> bool:
    return type(value) not in (int, float, str, bool, list, tuple, dict, type(None))


class Adoption:
    """Some functions, with counting code made from their source. ``jitted`` is one of them."""

    def __init__(
        self, monitor: Monitor, functions: list[Any], jitted: types.CodeType | None = None
    ) -> None:
        self._monitor, self._jitted = monitor, jitted
        self._files: dict[str, list[types.CodeType]] = {}
        self.codes = {each: code for each in functions if (code := self._counting_code(each))}
        """It lacks a function whose source is not at hand, or has been edited."""

    def _codes_of(self, function: types.FunctionType) -> Iterator[types.CodeType]:
        file, jitted = function.__code__.co_filename, self._jitted
        source = "".join(linecache.getlines(file, function.__globals__))
        is_here = jitted is not None and jitted.co_filename == file
        key = (jitted.co_name, jitted.co_firstlineno) if jitted and is_here else None
        with contextlib.suppress(SyntaxError, ValueError), muted():
            trees = [ast.parse(source)]
            if not os.path.isfile(file):  # A notebook compiles each statement by itself.
                trees = [ast.Module([each], []) for each in trees[0].body]
            for tree in trees:
                original = compile(tree, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
                counting = self._monitor.instrument(tree, original, "numba" not in source, key)
                yield from (x for x in nested_codes(counting) if original_of(x) is not x)

    def _counting_code(self, function: types.FunctionType) -> types.CodeType | None:
        own = original_of(function.__code__)
        if own.co_filename not in self._files:
            self._files[own.co_filename] = list(self._codes_of(function))
        return next((x for x in self._files[own.co_filename] if original_of(x) == own), None)

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Make a call, during which all the functions count."""
        __tracebackhide__ = True
        replaced = []
        try:
            for each, code in self.codes.items():
                if original_of(each.__code__) == original_of(code):
                    replaced.append((each, each.__code__, original_of(code)))
                    each.__code__ = code
            return function(*args, **kwargs)
        finally:
            for each, before, original in replaced:
                if original_of(each.__code__) is original:
                    each.__code__ = before
