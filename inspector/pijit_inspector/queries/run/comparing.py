"""Tells whether a value has changed, between two replays or within one."""

from typing import Any

import numpy as np

from pijit.checkpoints.heap import generator_state
from pijit.interpreter.placeholders import Placeholder
from pijit_inspector.queries.arrays import elements
from pijit_inspector.queries.run import describing

_DEEPEST = 4
_SIMPLE = (bool, int, float, complex, str, bytes, type(None))
_FLOATS = frozenset((float, np.float64))


def imprint(value: Any, depth: int = _DEEPEST) -> Any:
    """Return what a value holds now, in a form that ``==`` compares. A NaN equals itself."""
    value = float(value) if type(value) is np.float64 else value
    if type(value) in _SIMPLE:
        return value if value == value else ("not a number",)
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.hasobject:
            return value.shape, imprint(value.tolist(), depth)
        return value.dtype, value.shape, value.tobytes()
    if type(value) is list and _FLOATS.issuperset(map(type, value)):  # A long log is common.
        return list, np.array(value, np.float64).tobytes()
    if (state := generator_state(value)) is not None:
        return imprint(state)
    inner = [(x, imprint(item, depth - 1)) for x, item in describing.parts(value)] if depth else []
    return inner or describing.brief(value, 0)


def differs(old: Any, new: Any) -> bool:
    """Tell whether two values are known to differ."""
    if old is new or Placeholder in (type(old), type(new)):
        return False
    if type(old) is np.ndarray and type(new) is np.ndarray and not old.dtype.hasobject:
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            return True
        pairs = zip(*(elements.blocks(each, "Comparing") for each in (old, new)), strict=True)
        return any(ours.tobytes() != theirs.tobytes() for (_, ours), (_, theirs) in pairs)
    return bool(imprint(old) != imprint(new))
