"""Knows the user's modules of a recording, and which objects are theirs."""

import ast
import contextlib
import sys
import types
from functools import cached_property
from typing import Any

from pijit.auto import visits
from pijit.auto.originals import original_of
from pijit.auto.visits import Line
from pijit.capture.registry import JitWrapper
from pijit.checkpoints import pure
from pijit.checkpoints.heap import is_namespace, plain_owner
from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import Source, first_line_of
from pijit.trace.checkpoints import CountedFile, Visit
from pijit.utils.classes import module_of
from pijit.utils.codes import extent_of

_SOME_MANAGER: Any = contextlib.contextmanager(lambda: iter(()))
GENERATOR_MANAGER = type(_SOME_MANAGER())


def makes_managers(value: Any) -> bool:
    """Return whether a value is a function under ``contextlib.contextmanager``."""
    return type(value) is types.FunctionType and value.__code__ is _SOME_MANAGER.__code__


class UsersModule:
    """One file of the user's. ``file`` is its id in the trace."""

    def __init__(self, path: str, file: int, text: bytes) -> None:
        self.path, self.file, self._text, self.counted = path, file, text, visits.files[path]
        self.lines = {n: line for n, line in sorted(self.counted.lines.items()) if n > 0}
        self.name, self.globals = "", dict[str, Any]()
        self.shared: set[int] = set()
        """The lines that other threads have visited too."""

    @cached_property
    def source(self) -> Source:
        return Source(self.file, self._text, self.counted.has_functions)

    def described(self) -> CountedFile:
        unknown = [n for n, line in self.lines.items() if not line.is_exact or n in self.shared]
        return CountedFile(
            self.file, self.name or "?", [*self.lines], unknown, self.counted.has_functions
        )

    def share(self, line: int, name: str) -> None:
        """Note that another thread has entered a function, whose visits then have no order."""
        if line not in self.shared:
            scopes = {x for n, x in self.source.starts if n == line and x.name == name}
            self.shared.update(n for n, scope in self.source.starts if scope in scopes)

    def visit(self, line: int) -> Visit:
        """Return the latest visit of a line that starts a statement."""
        visits.settle_all()
        return Visit(self.file, line, max(self.lines[line].visits, 0) if line in self.lines else 0)


class UsersModules:
    """The modules that have been loaded with probes, in that order."""

    def __init__(self) -> None:
        self.by_path: dict[str, UsersModule] = {}
        self.lines: list[Line] = []
        self._by_name: dict[str, UsersModule] = {}
        self._has_new = False
        self._scopes: dict[tuple[str, str, int], list[Scope]] = {}
        """By the file, the name and the first line of their code."""
        self._are_outside: dict[int, tuple[type, bool]] = {}

    def add(self, module: UsersModule) -> None:
        self.by_path[module.path] = module
        self.lines += module.lines.values()
        for scope in module.source.functions.values():
            self._scopes.setdefault((module.path, scope.name, _first_line(scope)), []).append(scope)
        self._has_new = True

    def loaded(self) -> list[UsersModule]:
        """Return those that Python has made a module for."""
        if self._has_new:
            self._has_new = False
            for name, module in list(sys.modules.items()):
                space = vars(module) if type(module) is types.ModuleType else {}
                path = space.get("__file__")
                if (own := self.by_path.get(path) if type(path) is str else None) and not own.name:
                    own.name, own.globals, self._by_name[name] = name, space, own
        return [each for each in self.by_path.values() if each.globals]

    def source_of(self, path: str) -> Source | None:
        return self.by_path[path].source if path in self.by_path else None

    def place_of(self, path: str, line: int | None) -> tuple[UsersModule, int] | None:
        """Return the module and the first line of the statement that a line is in."""
        module = self.by_path.get(path)
        found = module and line and module.counted.statement_around((line, sys.maxsize), (line, 0))
        numbers = (
            (n for n, own in module.lines.items() if own is found.line) if module and found else ()
        )
        return next(((module, number) for number in numbers if module), None)

    def visits(self) -> list[list[int]]:
        visits.settle_all()
        return [[max(x.visits, 0) for x in each.lines.values()] for each in self.by_path.values()]

    def time(self) -> int:
        visits.settle_all()
        return sum([line.visits for line in self.lines])

    def of_module(self, module: types.ModuleType) -> UsersModule | None:
        return next((each for each in self.loaded() if each.globals is vars(module)), None)

    def is_users_class(self, cls: type) -> bool:
        if self._has_new:
            self.loaded()
        return module_of(cls) in self._by_name

    def is_users_function(self, function: types.FunctionType) -> bool:
        module = self.by_path.get(function.__code__.co_filename)
        is_lambda = function.__code__.co_name == "<lambda>"
        return module is not None and (module.counted.has_functions or is_lambda)

    def scope_of(self, code: types.CodeType) -> Scope | None:
        """Return the function or the lambda of the user's that some code is for."""
        code = original_of(code)
        found = self._scopes.get((code.co_filename, code.co_name, code.co_firstlineno), [])
        if len(found) > 1:
            extent = extent_of(code)
            bodies = ((x, x.node.body) for x in found if isinstance(x.node, ast.Lambda))
            found = [
                x
                for x, y in bodies
                if (y.lineno, y.col_offset) <= extent[:2]
                and extent[2:] <= (y.end_lineno, y.end_col_offset)
            ]
        return max(found, key=lambda each: each.place, default=None)

    def is_outside(self, value: Any) -> bool:
        """Return whether a replay would have only a placeholder for a value."""
        kind = type(value)
        if (known := self._are_outside.get(id(kind))) is not None:
            return known[1]
        if pure.name_of(value) or plain_owner(value):
            return False
        if kind is GENERATOR_MANAGER:
            return self.is_outside(value.gen)
        if issubclass(kind, JitWrapper) or makes_managers(value):
            return self.is_outside(value.__wrapped__)
        if kind is types.MethodType:
            return self.is_outside(value.__func__)
        if kind is types.FunctionType:
            return not self.is_users_function(value)
        if kind is types.GeneratorType:
            return value.gi_code.co_filename not in self.by_path
        if kind is types.ModuleType:
            return self.of_module(value) is None
        if issubclass(kind, type):
            return not self.is_users_class(value)
        is_inside = self.is_users_class(kind) or is_namespace(kind)
        is_outside = not is_inside and pure.attributes_of(kind) is None
        if not callable(value):
            self._are_outside[id(kind)] = kind, is_outside
        return is_outside


def _first_line(scope: Scope) -> int:
    if scope.parent is None:
        return 0
    return first_line_of(scope.node)
