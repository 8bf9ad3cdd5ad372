"""Says what a call of a library's function does to its arguments, and what they are named."""

import inspect
import random
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
CHANGE_THE_FIRST = frozenset(
    "at copyto fill fill_diagonal iadd imul isub place put put_along_axis putmask shuffle".split()  # noqa: SIM905
)
_METHODS_THAT_CHANGE = ("sort", "partition", "byteswap")
_FUNCTIONS_THAT_REORDER = ("heap", "insort", "shuffle", "setattr")
_METHODS_THAT_KEEP_ORDER = ("append", "copy", "count", "extend", "get", "index", "items", "keys")


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def owner_of(function: Any) -> Any:
    return getattr(function, "__self__", None)


def is_method_of_array(function: Any) -> bool:
    return isinstance(owner_of(function), np.ndarray | np.generic)


def is_numpys(function: Any) -> bool:
    module = str(getattr(function, "__module__", ""))
    return module.partition(".")[0] == "numpy" or is_method_of_array(function)


@lru_cache(256)
def _parameters(function: Any) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(x.name for x in parameters if x.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD)


def by_name(function: Any, args: Sequence[T], keywords: dict[str, T]) -> dict[str, T]:
    """Name the arguments of one of NumPy's functions. A method's owner is the first of them."""
    if is_method_of_array(function):
        function = getattr(np, name_of(function), None)
    names = _parameters(function) if is_numpys(function) else ()
    if isinstance(owner_of(function), np.ufunc):
        names = ("array", "axis", "dtype", "out") * (name_of(function) in ("reduce", "accumulate"))
    return dict(zip(names, args, strict=False)) | keywords


def outputs(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    """Return the arrays that a call is to put its results in."""
    if isinstance(function, np.ufunc):
        given = keywords.get("out", tuple(args[function.nin :]))
    else:
        given = (by_name(function, args, keywords) if len(args) > 1 else keywords).get("out")
    return [x for x in (given if type(given) is tuple else [given]) if isinstance(x, np.ndarray)]


def changed(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    """Return the arrays that a call may change in other ways."""
    name = name_of(function)
    if any(key.startswith("overwrite_") or key == "output" for key in keywords):
        return [x for x in (*args, *keywords.values()) if isinstance(x, np.ndarray)]
    does = name in CHANGE_THE_FIRST or (name == "nan_to_num" and keywords.get("copy") is False)
    does |= name in _METHODS_THAT_CHANGE and is_method_of_array(function)
    return [x for x in args[:1] if does and isinstance(x, np.ndarray)]


def reordered(function: Any, args: Sequence[Any]) -> list[Any]:
    """Return the containers whose items a call may move about."""
    name, owner = name_of(function), owner_of(function)
    if name.startswith(_FUNCTIONS_THAT_REORDER):
        return list(args[:1])
    is_container = hasattr(type(owner), "clear")
    return [owner] if is_container and name not in (*_METHODS_THAT_KEEP_ORDER, "values") else []
