"""Gives counters to functions that are already defined, for as long as one call of them lasts."""

import ast
import linecache
import types
from collections.abc import Iterable, Iterator
from typing import Any

from pijit.auto.instrument import nested_codes
from pijit.auto.monitor import Monitor
from pijit.auto.originals import original_of
from pijit.utils.classes import mro, namespace
from pijit.utils.muting import muted
from pijit.utils.origins import is_users_file

_MOST_OBJECTS = 2000
_SPECIAL_NAMES = ("__init__", "__call__")


def _is_users(space: Any) -> bool:
    file = space.get("__file__")
    return type(file) is str and is_users_file(file)


def reachable_functions(root: types.FunctionType, arguments: Iterable[Any]) -> list[Any]:
    """Return a function, and those of the program's that it may call, going by the names it uses."""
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
    """Some functions, with counting code made from their source. The first is the one called."""

    def __init__(self, monitor: Monitor, functions: list[types.FunctionType]) -> None:
        self._monitor, self._root = monitor, functions[0]
        self._files: dict[str, list[types.CodeType]] = {}
        self.root_code = self._counting_code(self._root)
        """None if the function's source is not at hand, or has been edited."""
        others = functions[1:] if self.root_code else []
        self._others = [(each, self._counting_code(each)) for each in others]

    def _codes_of(self, function: types.FunctionType) -> Iterator[types.CodeType]:
        file = function.__code__.co_filename
        source = "".join(linecache.getlines(file, function.__globals__))
        try:
            with muted():
                tree = ast.parse(source)
                original = compile(tree, file, "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            return iter(())
        root = self._root.__code__
        wanted = (root.co_name, root.co_firstlineno) if root.co_filename == file else None
        has_functions = "numba" not in source
        return nested_codes(self._monitor.instrument(tree, original, has_functions, wanted))

    def _counting_code(self, function: types.FunctionType) -> types.CodeType | None:
        own = original_of(function.__code__)
        if own.co_filename not in self._files:
            self._files[own.co_filename] = list(self._codes_of(function))
        counting = (x for x in self._files[own.co_filename] if original_of(x) is not x)
        return next((each for each in counting if original_of(each) == own), None)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the first function, while all of them count."""
        root, replaced = self._root, []
        assert self.root_code is not None
        twin = types.FunctionType(self.root_code, root.__globals__, None, None, root.__closure__)
        twin.__defaults__, twin.__kwdefaults__ = root.__defaults__, root.__kwdefaults__
        try:
            for function, code in self._others:
                if code is not None and original_of(function.__code__) == original_of(code):
                    replaced.append((function, function.__code__, original_of(code)))
                    function.__code__ = code
            return twin(*args, **kwargs)
        finally:
            for function, before, original in replaced:
                if original_of(function.__code__) is original:
                    function.__code__ = before
