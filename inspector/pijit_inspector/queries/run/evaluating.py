"""Evaluates what the user has typed, on a replay's variables. Only this text is run by Python."""

import ast
import builtins
import importlib
import re
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pijit.interpreter import objects
from pijit.interpreter.library import LibraryModule
from pijit.interpreter.machine import Machine
from pijit.interpreter.placeholders import Lost, Outside, Placeholder
from pijit.utils.codes import nested_codes
from pijit.utils.muting import muted
from pijit_inspector.queries.store.trace import QueryError

_WRITERS = re.compile(
    r"\bout\s*=|:=|\b(sort|fill|put\w*|partition|place|copyto|shuffle|fill_diagonal|at|append|pop\w*"
    r"|extend|insert|remove|clear|reverse|update|add|discard|setdefault|next|send|rng|random|__\w+__)\b"
)
_PLAIN = (np.number, np.bool_, int, float, complex, str, LibraryModule)
_NEED_THE_TERMINAL = ("breakpoint", "exit", "help", "input", "license", "quit")
_BUILTINS = {name: x for name, x in vars(builtins).items() if name not in _NEED_THE_TERMINAL}
_BUILTINS["print"] = lambda *values, **_: values[0] if len(values) == 1 else values


class EvaluationError(QueryError):
    """What was typed cannot be read, or has raised an exception."""

    is_unknown = False
    """Whether it only needs a value that the replay lacks."""


class Expression:
    """Python that the user has typed. It may raise ``EvaluationError``."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        try:
            with muted():
                self._tree = ast.parse(self.text, mode="eval")
                self._code = compile(self._tree, "<prompt>", "eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = getattr(error, "msg", None) or error
            raise EvaluationError(f"{self.text!r} is not a Python expression: {cause}") from None
        self.has_calls = any(isinstance(each, ast.Call) for each in ast.walk(self._tree))
        self.names = {name for code in nested_codes(self._code) for name in code.co_names}

    def may_write(self, variables: Mapping[str, Any]) -> bool:
        """Tell whether it may change a variable, after which a replay must start again."""
        if not self.has_calls:
            return False
        given = (variables[name] for name in self.names if name in variables)
        return bool(_WRITERS.search(self.text)) or not all(map(_is_plain, given))

    def value(self, machine: Machine, variables: Mapping[str, Any]) -> Any:
        """Return its value. NumPy is ``np`` unless the program has a variable of that name."""
        return self._result(machine, variables, lambda value: value)

    def holds(self, machine: Machine, variables: Mapping[str, Any]) -> bool:
        return bool(self._result(machine, variables, bool))

    def _result(
        self, machine: Machine, variables: Mapping[str, Any], convert: Callable[[Any], Any]
    ) -> Any:
        given = {name: real_value(variables[name]) for name in self.names if name in variables}
        space = {"np": np, "__builtins__": _BUILTINS}
        space |= _protected(given, self.may_write(variables))
        try:
            with np.errstate(all="ignore"), muted():
                return machine.detached(lambda: convert(eval(self._code, space)))
        except Outside as outside:
            lack = EvaluationError(self._lacks(outside.placeholder, space))
            lack.is_unknown = not outside.placeholder.is_object
            raise lack from None
        except Lost as why:
            raise EvaluationError(f"{self.text}: {why}") from None
        except (Exception, SystemExit) as error:
            raise EvaluationError(f"{self.text}: {type(error).__name__}: {error}") from None

    def _lacks(self, missing: Placeholder, space: Mapping[str, Any]) -> str:
        name = next((name for name, value in space.items() if value is missing), "a value")
        if missing.is_object:
            return f"{self.text}: the trace does not hold {name}, a library's {missing.why}"
        return f"{self.text}: {name} is not known, as {missing.why}"


def _is_plain(value: Any) -> bool:
    """Tell whether a value leads to no code of the program's, and to no other value's arrays."""
    kinds = set(map(type, value)) if type(value) in (list, tuple) else {type(value)}
    is_array = type(value) is np.ndarray and not value.dtype.hasobject
    return is_array or all(issubclass(each, _PLAIN) for each in kinds)


def _protected(values: dict[str, Any], may_write: bool) -> dict[str, Any]:
    """Put copies in place of the arrays, or views that cannot be written if none should be."""
    made: dict[int, Any] = {}
    for value in values.values():
        if type(value) is np.ndarray and id(value) not in made:
            made[id(value)] = value.copy("K") if may_write else value.view()
            made[id(value)].flags.writeable = may_write
    return {name: made.get(id(value), value) for name, value in values.items()}


def real_value(value: Any) -> Any:
    """Return what real Python is to see of one of a replay's values."""
    if type(value) is LibraryModule:
        return importlib.import_module(value.name)
    if type(value) is objects.Module:
        return types.SimpleNamespace(**{k: v for k, v in value.globals.items() if k.isidentifier()})
    return value.real if objects.is_stand_in(value) else value
