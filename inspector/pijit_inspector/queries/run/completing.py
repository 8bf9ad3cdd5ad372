"""Completes a name or an attribute at the prompt. It calls nothing of the program's."""

import builtins
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from pijit.interpreter import objects
from pijit.interpreter.placeholders import Placeholder
from pijit_inspector.queries.run import describing
from pijit_inspector.queries.run.evaluating import real_value

_PATH = re.compile(r"(?<![\w.])((?:[^\W\d]\w*\.)*)([^\W\d]\w*)?$")
_OF_RESULT = re.compile(r"[])]\.(\w*)$")


def _members(value: Any) -> dict[str, Any]:
    """Return a value's attributes. One that would have to be computed is given as None."""
    if type(value) is Placeholder:
        return {}
    value = real_value(value)
    own = {name[1:]: item for name, item in describing.parts(value, items=False)}
    if not objects.is_made(type(value)):
        own |= getattr(value, "__dict__", {})
    return dict.fromkeys(dir(value if isinstance(value, type) else type(value))) | own


def completions(text: str, variables: Mapping[str, Any]) -> tuple[str, list[str]]:
    """Return the part of a name that a text ends with, and the names that begin so."""
    if of_result := _OF_RESULT.search(text):  # Its type is not known, and an array is likeliest.
        return completions(f"np.ndarray.{of_result[1]}", {})
    if (match := _PATH.search(text)) is None:
        return "", []
    begun, names = match[2] or "", {"np": np, **variables}
    for name in match[1].split(".")[:-1]:
        names = {} if names.get(name) is None else _members(names[name])
    others = dir(builtins) if begun and not match[1] else []
    found = (x for x in dict.fromkeys([*names, *others]) if x.startswith(begun))
    return begun, [x for x in found if begun.startswith("_") or not x.startswith("_")]
