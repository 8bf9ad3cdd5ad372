"""The pure functions that have no decomposition, and so are host ops.

Left out, and so breaks: those that call back into Python, that read or write files or the random
state, that answer with text, and those whose result's dtype depends on data, such as ``eig``.
"""

import importlib
from typing import Any

import numpy as np

from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Unsupported
from pijit.emitter.calls.operands import as_target
from pijit.emitter.calls.registry import FUNCTIONS, implements, register
from pijit.utils.host_names import SIZED_BY_DATA, SIZED_BY_SHAPES

for _table in (SIZED_BY_SHAPES, SIZED_BY_DATA):
    for _path, _names in _table.items():
        _module = importlib.import_module(_path)
        # A newer NumPy may have removed one.
        _functions = tuple(getattr(_module, x) for x in _names.split() if hasattr(_module, x))
        _undecomposed = tuple(each for each in _functions if each not in FUNCTIONS)
        register(_undecomposed, None, None, sized_by_data=_table is SIZED_BY_DATA)
for _name in ("argpartition", "byteswap", "choose"):
    register((), _name, None)


def _in_place(function: Any) -> Any:
    """Return the decomposition of a method that stores ``function``'s result in its array."""

    def lower(emitter: GraphBuilder, a: Any, /, *args: Any, **kwargs: Any) -> None:
        options = args[1:] if function is np.partition else args  # ``kth`` precedes the axis.
        if None in (*options[:1], kwargs.get("axis", -1)):
            raise Unsupported("the method needs an axis", invalid=True)
        emitter.write(as_target(a), FUNCTIONS[function](emitter, a, *args, **kwargs))

    return lower


implements(method="sort", pure=False)(_in_place(np.sort))
implements(method="partition", pure=False)(_in_place(np.partition))
