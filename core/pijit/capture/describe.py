"""Short descriptions of real and abstract values. No ``__repr__`` of the user's is ever run."""

import types
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import numpy as np

from pijit.capture import values as v
from pijit.capture.instructions import Marker
from pijit.capture.sources import Scope
from pijit.emitter.tensor import Tensor
from pijit.ir.graph import Node
from pijit.ir.symbolic import Sym
from pijit.ir.types import DTYPE_NAMES, TensorType, is_supported

MAX_TEXT = 60
MAX_ITEMS = 4
_NAME = vars(type)["__name__"]


def class_name(cls: type) -> str:
    name: str = _NAME.__get__(cls)
    return name


def _joined(parts: list[str], total: int, brackets: str) -> str:
    comma = "," if total == 1 and brackets == "()" else ""
    return f"{brackets[0]}{', '.join(parts + ['...'] * (total > len(parts)))}{comma}{brackets[1]}"


def _integer(value: int, _: int) -> str:
    return repr(value) if value.bit_length() < 200 else "<int>"


def _text(value: str | bytes, _: int) -> str:
    return repr(value[:MAX_TEXT]) + "..." * (len(value) > MAX_TEXT)


def _sequence(value: tuple[Any, ...] | list[Any], depth: int) -> str:
    if depth >= 2:
        return f"<{type(value).__name__}>"
    parts = [describe_real(item, depth + 1) for item in value[: 2 * MAX_ITEMS]]
    return _joined(parts, len(value), "()" if type(value) is tuple else "[]")


def _slice(value: slice, depth: int) -> str:
    if depth > 2:
        return "<slice>"
    ends = (value.start, value.stop, *([] if value.step is None else [value.step]))
    return ":".join("" if end is None else describe_real(end, max(depth + 1, 2)) for end in ends)


def _array(value: Any, _: int) -> str:
    return f"{DTYPE_NAMES.get(value.dtype, value.dtype)}[{','.join(map(str, value.shape))}]"


def _function(value: Any, _: int) -> str:
    is_numpy = type(value) is np.ufunc or getattr(value, "__module__", None) == "numpy"
    return "np." * is_numpy + str(getattr(value, "__qualname__", value.__name__))


_SELF_DESCRIBING = (
    *(type(None), bool, float, complex, range, Marker, type(...), type(NotImplemented)),
    *(kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_)),
)
_FUNCTIONS = (
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, types.ClassMethodDescriptorType, type(np.sum), np.ufunc),
)
_DESCRIBERS: dict[int, Callable[[Any, int], str]] = {
    **{id(kind): lambda value, _: repr(value) for kind in _SELF_DESCRIBING},
    **{id(kind): _function for kind in _FUNCTIONS},
    id(int): _integer,
    id(str): _text,
    id(bytes): _text,
    id(tuple): _sequence,
    id(list): _sequence,
    id(slice): _slice,
    id(np.ndarray): _array,
    id(types.ModuleType): lambda value, _: f"module {vars(value).get('__name__', '')}",
    id(types.CodeType): lambda value, _: f"code of {value.co_qualname}",
}
"""By the id of the class, since hashing or comparing a class may run its metaclass's code."""


def describe_real(value: Any, depth: int = 0) -> str:
    if describer := _DESCRIBERS.get(id(kind := type(value))):
        return describer(value, depth)
    if issubclass(kind, np.dtype):
        return str(value.type.__name__ if is_supported(value) else value)
    return class_name(value) if issubclass(kind, type) else f"<{class_name(kind)}>"


def _contents(value: v.Object, shown: list[object]) -> str:
    if isinstance(value, (v.TupleValue, v.ListValue)) and getattr(value, "loaded", True):
        parts = [describe(item, True, shown) for item in value.items[:MAX_ITEMS]]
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
        return f"cell {describe(value.contents, True, shown)}"
    return describe_real(value.real) if value.cls is np.ndarray else f"<{class_name(value.cls)}>"


def _latest(tensor: Tensor, shown: list[object]) -> Node:
    shown.append(tensor.storage)
    return tensor.storage.latest


def describe(value: v.Value, nested: bool = False, shown: list[object] | None = None) -> str:
    """The type and producer of an array, the value of a constant, the version of an object.

    ``shown`` collects the values and storages whose change would change the text.
    """
    shown = [] if shown is None else shown
    if isinstance(value, v.Unread):
        if value.read:
            return describe(value.read, nested, shown)
        shown.append(value)
        return describe_real(value.real, 2 * nested)
    if isinstance(value, v.ArrayValue):
        tensor = value.tensor
        if nested:
            return _type_text(tensor.type)
        node = _latest(tensor, shown)
        producer = node.attrs.get("name", node.op.name)
        return f"{_type_text(tensor.type)} {'view of ' * bool(tensor.view)}%{node.id} {producer}"
    if isinstance(value, v.Const):
        return describe_real(value.value)
    if isinstance(value, v.Dynamic):
        return f"{class_name(value.cls)} {value.source.label} = {describe_real(value.example)}"
    if isinstance(value, v.Computed):
        number = value.number
        if nested:
            return f"a Python {class_name(value.cls)}"
        name = number if isinstance(number, Sym) else f"%{_latest(number, shown).id}"
        return f"{class_name(value.cls)} {name}"
    if isinstance(value, v.MaybeNone):
        return f"None or {describe(value.value, nested, shown)}"
    if isinstance(value, v.Mixed):
        weak, strong = value.weak, value.strong
        return f"{weak.type} or {strong.type}" + f" %{_latest(strong, shown).id}" * (not nested)
    if isinstance(value, v.MethodValue):
        return f"method {describe(value.function, True, shown).removeprefix('function ')}"
    if not isinstance(value, v.Object) or nested:
        return f"<{class_name(value.cls)}>"
    shown += (value, value.attributes) if value.attributes else (value,)
    if isinstance(value, (v.TupleValue, v.FunctionValue)) or value.cls is np.ndarray:
        return _contents(value, shown)
    version = value.version + (value.attributes.version if value.attributes else 0)
    return f"{_contents(value, shown)} v{version} {_scope_names(value.scope)}"


_type_text = lru_cache(1024)(TensorType.__str__)


@cache
def _scope_names(scopes: Scope) -> str:
    return "+".join(str(scope.name).lower() for scope in scopes) or "local"
