"""Tests for plain data, and ways to read a class without running any of the user's code."""

import types
from collections.abc import Callable
from typing import Any

import numpy as np

from pijit.capture.model import values as v
from pijit.utils.classes import class_attribute as class_attribute
from pijit.utils.classes import mro as mro
from pijit.utils.classes import namespace as namespace

PYTHON_SCALARS = frozenset([bool, int, float, complex, str, bytes])
NUMPY_SCALARS = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")
SCALARS = PYTHON_SCALARS | NUMPY_SCALARS
SINGLETONS = frozenset([type(None), type(...), type(NotImplemented)])
IMMUTABLE_TYPE = 1 << 8
"""``Py_TPFLAGS_IMMUTABLETYPE``."""
KNOWN_BY_IDENTITY = (
    type,
    types.ModuleType,
    types.CodeType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    types.MemberDescriptorType,
    types.GetSetDescriptorType,
    np.ufunc,
    type(np.sum),
)
_ATOMS = frozenset(map(id, SCALARS | SINGLETONS | {range}))
_NAMED = (type, type(type(np.dtype(int))), types.BuiltinFunctionType, types.ModuleType, np.ufunc)


def is_data(value: Any) -> bool:
    """Return whether a value is deeply immutable, and no use of it runs the user's code."""
    kind = type(value)
    if id(kind) in _ATOMS:
        return True
    if kind is tuple or kind is frozenset:
        return all(map(is_data, value))
    if kind is slice:
        return is_data((value.start, value.stop, value.step))
    return issubclass(kind, np.dtype) and value.kind in "biufcOSUmM" and value.metadata is None


def is_hashed_by_identity(value: Any) -> bool:
    """Return whether a value is a class, module or function that is equal to itself alone."""
    return any(type(value) is kind for kind in _NAMED)


def is_immutable_class(cls: type) -> bool:
    return bool(_flags(cls) & IMMUTABLE_TYPE)


_flags: Callable[[type], int] = vars(type)["__flags__"].__get__


def inherits(cls: type, base: type) -> bool:
    """Return ``issubclass(cls, base)``, without running the hooks of metaclasses."""
    return type.__subclasscheck__(base, cls)


def wrap(value: Any) -> v.Value:
    """Return the abstract value for data, or for a new container of data."""
    kind = type(value)
    if kind is tuple:
        return v.TupleValue([wrap(item) for item in value])
    if kind is list:
        return v.ListValue([wrap(item) for item in value])
    if kind is dict:
        return v.DictValue({key: wrap(item) for key, item in value.items()})
    return v.Const(value)
