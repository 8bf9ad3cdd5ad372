"""Tells whether a value has changed, between two replays or within one."""

from collections import deque
from itertools import islice
from typing import Any

import numpy as np

from pijit.checkpoints.heap import generator_state
from pijit.interpreter.placeholders import Placeholder
from pijit_inspector.queries.arrays import elements
from pijit_inspector.queries.run import describing

_DEEPEST, _MOST_COMPARED = 4, 1_000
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


def differs(old: Any, new: Any, depth: int = _DEEPEST) -> bool:
    """Tell whether two values are known to differ. Of a long container it reads only some items."""
    if old is new or Placeholder in (type(old), type(new)):
        return False
    if type(old) is np.ndarray and type(new) is np.ndarray and not old.dtype.hasobject:
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            return True
        if old.size <= elements.BLOCK:
            return old.tobytes() != new.tobytes()
        pairs = zip(*(elements.blocks(each, "Comparing") for each in (old, new)), strict=True)
        return any(ours.tobytes() != theirs.tobytes() for (_, ours), (_, theirs) in pairs)
    if type(old) is type(new) and type(old) in (list, dict, set, deque) and len(old) != len(new):
        return True
    before, now = (dict(islice(describing.parts(x), _MOST_COMPARED)) for x in (old, new))
    if not (before or now):
        return bool(imprint(old) != imprint(new))
    if before.keys() != now.keys():
        return True
    return depth > 0 and any(differs(before[name], now[name], depth - 1) for name in now)
