"""pijit: a JIT for plain NumPy functions that remembers every decision it takes.

What is public is the ``__all__`` of this package, of ``pijit.emitter`` and of ``pijit.errors``.
Every other module and name is private.
"""

import importlib as _importlib
import typing as _typing

from pijit.errors import GraphBreakError, PijitWarning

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
    "compile": "pijit.dispatch.handmade",
    "cond": "pijit.capture.model.explicit",
    "while_loop": "pijit.capture.model.explicit",
    "explain": "pijit.dispatch.explain",
    "graph_break": "pijit.capture.model.breaks",
    "jit": "pijit.dispatch.jit",
    "verify": "pijit.replay.verify",
    "record": "pijit.recording.sessions",
}
_CAPTURED = ("graph_break", "cond", "while_loop")
"""Capture must find these already loaded."""
_RECORDED = ("jit", "compile", "explain", "verify")
"""The first use of one of these starts the recording that ``PIJIT_TRACE`` asks for."""


def _load(name: str) -> object:
    if name == "__version__":
        return _importlib.import_module("importlib.metadata").version("pijit")
    if name == "emitter":
        return _importlib.import_module("pijit.emitter")
    if name not in _HOMES:
        raise AttributeError(f"module 'pijit' has no attribute {name!r}")
    for module in ("pijit.capture.frame", _HOMES[name]):
        _importlib.import_module("pijit.utils.interrupts").import_whole(module)
    for each in dict.fromkeys([*_CAPTURED, name]):
        globals()[each] = getattr(_importlib.import_module(_HOMES[each]), each)
    if name in _RECORDED:
        _importlib.import_module("pijit.dispatch.observer").start_from_environment()
    return globals()[name]


def load_ipython_extension(shell: object) -> None:
    """Add the ``%%pijit`` magic. IPython calls this for ``%load_ext pijit``."""
    _importlib.import_module("pijit_inspector.magic").register(shell)


def __dir__() -> list[str]:
    special = (name for name in globals() if name.startswith("__"))
    return sorted({*special, *__all__, "__version__", "emitter", "errors"})


if _typing.TYPE_CHECKING:
    from pijit import emitter as emitter
    from pijit import errors as errors
    from pijit.capture.model.breaks import graph_break
    from pijit.capture.model.explicit import cond, while_loop
    from pijit.dispatch.explain import explain
    from pijit.dispatch.handmade import compile
    from pijit.dispatch.jit import jit
    from pijit.recording.sessions import record
    from pijit.replay.verify import verify

    __version__: str
else:
    __getattr__ = _load  # A type checker that saw this would accept any misspelt name.
