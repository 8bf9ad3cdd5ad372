"""Reads how a class written in C gets and sets attributes, which its namespace does not tell.

One that fills the old ``tp_getattr`` slot, as f2py's routines do, seems to inherit from ``object``.
"""

import ctypes
import sys
import types

import numpy as np

# The numbers of Include/typeslots.h, which are part of the stable ABI.
_GETATTRO, _SETATTRO = 58, 69
_get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)
_ORDINARY_GETTERS = {_get_slot(cls, _GETATTRO) for cls in (object, types.ModuleType)}
if sys.platform == "win32":  # NumPy's library reaches the usual getter through a stub of its own.
    _ORDINARY_GETTERS.add(_get_slot(np.ufunc, _GETATTRO))


def gets_as_usual(cls: type, holder: type) -> bool:
    """Return whether ``holder.__getattribute__``, which ``cls`` inherits, is the usual lookup."""
    return bool(_get_slot(cls, _GETATTRO)) and _get_slot(holder, _GETATTRO) in _ORDINARY_GETTERS


def has_hidden_setter(cls: type) -> bool:
    """Return whether a class lacks ``tp_setattro``, and so may set attributes in the old slot."""
    return not _get_slot(cls, _SETATTRO)
