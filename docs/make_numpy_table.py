"""Rewrites the table at the end of docs/numpy.md from the tables that the compiler uses."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import pijit.dispatch.jit  # noqa: F401 (loading capture fills PURE)
from pijit.capture.registry import PURE
from pijit.emitter.functions.elementwise import is_decomposed
from pijit.emitter.library import ATTRIBUTES, FUNCTIONS, METHODS, UFUNC_METHODS
from pijit.utils.host_names import SIZED_BY_DATA, SIZED_BY_SHAPES

PAGE = Path(__file__).with_name("numpy.md")
MARK = "<!-- The rest is written by docs/make_numpy_table.py. -->\n"
COMPILED, HOST_OP, BREAK = STATUSES = ("Compiled", "Host op", "Break")
MODULES = (np, np.linalg, np.fft, np.lib.stride_tricks)
HOSTED = {
    id(getattr(sys.modules[module], name, None))
    for module, names in (*SIZED_BY_SHAPES.items(), *SIZED_BY_DATA.items())
    for name in names.split()
}
"""Some of these are decomposed, but only into other host ops."""


def _function_status(function: Any) -> str:
    if (entry := FUNCTIONS.get(function)) is None:
        return COMPILED if id(function) in PURE else BREAK
    if isinstance(function, np.ufunc) and not function.signature:
        return COMPILED if is_decomposed(function) else HOST_OP
    return COMPILED if entry.decompose and id(function) not in HOSTED else HOST_OP


def _member_status(name: str) -> str:
    if name in ("sort", "partition", "argsort"):  # Each comes down to a host op.
        return HOST_OP
    if name in METHODS:
        return COMPILED if METHODS[name].decompose else HOST_OP
    return COMPILED if name in ATTRIBUTES else BREAK


def statuses() -> Iterator[tuple[str, str, str]]:
    """Yield the namespace, name and status of all that is public in the installed NumPy."""
    for module in MODULES:
        for name in getattr(module, "__all__", None) or dir(module):
            function = getattr(module, name)
            if name[0] != "_" and callable(function) and not isinstance(function, type):
                yield module.__name__.replace("numpy", "np"), name, _function_status(function)
    for name in dir(np.ndarray):
        if name[0] != "_":
            yield "ndarray", name, _member_status(name)
    for name in UFUNC_METHODS:
        yield "ufunc", name, HOST_OP if name == "reduceat" else COMPILED


def table() -> str:
    rows: dict[str, dict[str, list[str]]] = {}
    for space, name, status in statuses():
        rows.setdefault(space, {each: [] for each in STATUSES})[status].append(name)
    lines = ["", f"| Namespace | {' | '.join(STATUSES)} |", "|---|---|---|---|"]
    for space, groups in rows.items():
        lines.append(f"| `{space}` | {' | '.join(str(len(names)) for names in groups.values())} |")
    lines += ["", "| Namespace | Status | Names |", "|---|---|---|"]
    for space, groups in rows.items():
        for status, names in groups.items():
            if names:
                listed = " ".join(f"`{name}`" for name in sorted(names))
                lines.append(f"| `{space}` | {status} | {listed} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(MARK)[0] + MARK + table(), "utf-8")
