"""Short descriptions of real and abstract values. No ``__repr__`` of the user's is ever run."""

import types
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from pijit.capture import values as v
from pijit.capture.instructions import Marker
from pijit.capture.sources import Scope
from pijit.ir.symbolic import Sym
from pijit.ir.types import DTYPE_NAMES, is_supported

MAX_TEXT = 60
MAX_ITEMS = 4
_SELF_DESCRIBING = (
    type(None),
    bool,
    float,
    complex,
    range,
    Marker,
    type(...),
    type(NotImplemented),
)
_NAMED = (
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    type(np.sum),
)


_NAME = vars(type)["__name__"]


def class_name(cls: type) -> str:
    name: str = _NAME.__get__(cls)
    return name


def _joined(parts: list[str], total: int, brackets: str) -> str:
    comma = "," if total == 1 and brackets == "()" else ""
    return f"{brackets[0]}{', '.join(parts + ['...'] * (total > len(parts)))}{comma}{brackets[1]}"


def describe_real(value: Any, depth: int = 0) -> str:
    kind = type(value)
    if kind is type:
        return class_name(value)
    if kind in _SELF_DESCRIBING or (kind is int and value.bit_length() < 200):
        return repr(value)
    if kind in (str, bytes):
        return repr(value[:MAX_TEXT]) + "..." * (len(value) > MAX_TEXT)
    if kind in (tuple, list) and depth < 2:
        parts = [describe_real(item, depth + 1) for item in value[: 2 * MAX_ITEMS]]
        return _joined(parts, len(value), "()" if kind is tuple else "[]")
    if kind is slice:
        ends = (value.start, value.stop, *([] if value.step is None else [value.step]))
        return ":".join("" if end is None else describe_real(end, 2) for end in ends)
    if kind is np.ndarray:
        return f"{DTYPE_NAMES.get(value.dtype, value.dtype)}[{','.join(map(str, value.shape))}]"
    if issubclass(kind, np.dtype):
        return str(value.type.__name__ if is_supported(value) else value)
    if issubclass(kind, np.number | np.bool_) and kind.__module__ == "numpy":
        return repr(value)
    if issubclass(kind, type):
        return class_name(value)
    if kind is types.ModuleType:
        return f"module {vars(value).get('__name__', '')}"
    if kind is types.CodeType:
        return f"code of {value.co_qualname}"
    if kind is np.ufunc or kind in _NAMED:
        is_numpy = kind is np.ufunc or getattr(value, "__module__", None) == "numpy"
        return "np." * is_numpy + str(getattr(value, "__qualname__", value.__name__))
    return f"<{class_name(kind)}>"


def _contents(value: v.Object) -> str:
    if isinstance(value, v.TupleValue | v.ListValue) and getattr(value, "loaded", True):
        parts = [describe(item, nested=True) for item in value.items[:MAX_ITEMS]]
        text = _joined(parts, len(value.items), "()" if isinstance(value, v.TupleValue) else "[]")
        return text if value.cls in (tuple, list) else class_name(value.cls) + text
    if isinstance(value, v.DictValue) and value.loaded:
        keys = [
            describe(key, True) if isinstance(key, v.Value) else describe_real(key)
            for key in islice(value.items, MAX_ITEMS)
        ]
        return class_name(value.cls) + _joined(keys, len(value.items), "{}")
    if isinstance(value, v.FunctionValue):
        return f"function {value.code.co_qualname}"
    if isinstance(value, v.CellValue) and value.contents is not None:
        return f"cell {describe(value.contents, nested=True)}"
    return describe_real(value.real) if value.cls is np.ndarray else f"<{class_name(value.cls)}>"


def describe(value: v.Value, nested: bool = False) -> str:
    """The type and producer of an array, the value of a constant, the version of an object."""
    if isinstance(value, v.Unread):
        return describe(value.read, nested) if value.read else describe_real(value.real, 2 * nested)
    if isinstance(value, v.Const):
        return describe_real(value.value)
    if isinstance(value, v.Dynamic):
        return f"{class_name(value.cls)} {value.source.label} = {describe_real(value.example)}"
    if isinstance(value, v.ArrayValue):
        tensor, node = value.tensor, value.tensor.storage.latest
        if nested:
            return str(tensor.type)
        producer = node.attrs.get("name", node.op.name)
        return f"{tensor.type} {'view of ' * bool(tensor.view)}%{node.id} {producer}"
    if isinstance(value, v.Computed):
        number = value.number
        if nested:
            return f"a Python {class_name(value.cls)}"
        name = number if isinstance(number, Sym) else f"%{number.storage.latest.id}"
        return f"{class_name(value.cls)} {name}"
    if isinstance(value, v.MaybeNone):
        return f"None or {describe(value.value, nested)}"
    if isinstance(value, v.Mixed):
        weak, strong = value.weak, value.strong
        return f"{weak.type} or {strong.type}" + f" %{strong.storage.latest.id}" * (not nested)
    if isinstance(value, v.MethodValue):
        return f"method {describe(value.function, nested=True).removeprefix('function ')}"
    if not isinstance(value, v.Object) or nested:
        return f"<{class_name(value.cls)}>"
    if isinstance(value, v.TupleValue | v.FunctionValue) or value.cls is np.ndarray:
        return _contents(value)
    version = value.version + (value.attributes.version if value.attributes else 0)
    return f"{_contents(value)} v{version} {_scope_names(value.scope)}"


@cache
def _scope_names(scopes: Scope) -> str:
    return "+".join(str(scope.name).lower() for scope in scopes) or "local"
