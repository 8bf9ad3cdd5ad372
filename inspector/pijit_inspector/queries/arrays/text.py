"""Writes an array's type and its elements as text. It runs no ``__repr__`` of the program's."""

import math
from typing import Any

import numpy as np

from pijit_inspector.queries.arrays.elements import Index, Source
from pijit_inspector.queries.store.wording import clipped, printable

LONGEST = 200
_MOST_FIELDS = 16
_EXACT_FLOATS = 2**53


def dtype_text(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "iufc":
        return f"{dtype.kind}{dtype.itemsize * 8}"
    if dtype.names is not None:
        return "record"
    return {"U": "str", "T": "str", "S": "bytes"}.get(dtype.kind, dtype.name)


def type_text(source: Source) -> str:
    """Write a type such as ``f64[128,128]``."""
    return f"{dtype_text(source.dtype)}[{','.join(map(str, source.shape))}]"


def index_text(index: Index) -> str:
    return f"[{', '.join(map(str, index)) or '()'}]"


def exact_text(value: Any) -> str:
    """Write an element with all the digits that tell it from its neighbours."""
    kind = type(value)
    if kind in (np.str_, np.bytes_):
        return exact_text(value.item())
    if kind in (str, bytes):
        return clipped(repr(value[:LONGEST]), LONGEST)
    if kind is int and value.bit_length() > 3 * LONGEST:
        return f"<int of {value.bit_length():,} bits>"
    if kind in (np.void, np.record) and value.dtype.names is not None:
        fields = (exact_text(value[name]) for name in value.dtype.names[:_MOST_FIELDS])
        rest = ", …" if len(value.dtype.names) > _MOST_FIELDS else ""
        return clipped(f"({', '.join(fields)}{rest})", LONGEST)
    if kind is np.ndarray:
        return type_text(value)
    if kind in (bool, int, float, complex, type(None)) or kind in np.sctypeDict.values():
        return clipped(str(value), LONGEST)
    return printable(f"<{kind.__name__}>")


def number_text(number: float, digits: int = 4) -> str:
    """Write a float briefly, as in ``-1359``, ``0.25`` and ``9.1e5``."""
    mantissa, _, exponent = f"{number:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def short_text(value: Any, digits: int = 4) -> str:
    """Write an element with floats rounded. Integers keep all their digits."""
    if type(value) is np.longdouble and np.isfinite(value) and not 1e-300 < abs(value) < 1e300:
        return np.format_float_scientific(value, digits - 1, trim="-") if value else "0"
    if issubclass(type(value), np.floating) or type(value) is float:
        return number_text(float(value), digits)
    if issubclass(type(value), np.complexfloating) or type(value) is complex:
        imaginary = short_text(value.imag, digits)
        return f"{short_text(value.real, digits)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"
    return exact_text(value)


def level_text(level: float, dtype: np.dtype[Any], digits: int = 4) -> str:
    """Write a place on an array's scale. For dates and durations it is one of them."""
    if dtype.kind in "mM" and abs(level) < 2**63:
        return str(np.int64(level).astype(dtype))
    if dtype.kind in "biu" and abs(level) < _EXACT_FLOATS and level == math.floor(level):
        return str(int(level))
    return number_text(level, digits)


def digits_between(low: float, high: float) -> int:
    """Give the digits that it takes to tell apart values in this range: 4, or more if narrow."""
    gap = high / 2 - low / 2
    if not gap > 0:
        return 4
    return min(max(math.ceil(math.log10(max(abs(low), abs(high)) / gap)) + 2, 4), 17)
