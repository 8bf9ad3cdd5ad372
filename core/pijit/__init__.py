"""pijit: a JIT for plain NumPy functions that remembers every decision it takes."""

import importlib
from typing import TYPE_CHECKING, Any

from pijit.errors import GraphBreakError, PijitWarning

if TYPE_CHECKING:
    from pijit.capture.breaks import graph_break
    from pijit.capture.explicit import cond, while_loop
    from pijit.replay.verify import verify
    from pijit.runtime.explain import explain
    from pijit.runtime.handmade import compile
    from pijit.runtime.jit import jit
    from pijit.runtime.recording import record

__all__ = [
    "GraphBreakError",
    "PijitWarning",
    "compile",
    "cond",
    "explain",
    "graph_break",
    "jit",
    "record",
    "verify",
    "while_loop",
]

# Loaded on first use, so that opening a trace imports neither NumPy nor the compiler.
_HOMES = {
    "compile": "pijit.runtime.handmade",
    "cond": "pijit.capture.explicit",
    "while_loop": "pijit.capture.explicit",
    "explain": "pijit.runtime.explain",
    "graph_break": "pijit.capture.breaks",
    "jit": "pijit.runtime.jit",
    "verify": "pijit.replay.verify",
    "record": "pijit.runtime.recording",
}
_CAPTURED = ("graph_break", "cond", "while_loop")
"""Capture must find these already loaded."""


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pijit' has no attribute {name!r}")
    for each in dict.fromkeys([*_CAPTURED, name]):
        globals()[each] = getattr(importlib.import_module(_HOMES[each]), each)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
