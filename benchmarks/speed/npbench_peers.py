"""Loads the versions of an NPBench kernel that its authors adapted to numba, Pythran and JAX."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Function = Callable[..., Any]
PEERS = ("numba", "pythran", "jax")
_VERSIONS = {"numba": ("numba_n", "numba_np", "numba_npr"), "jax": ("jax", "jax_lib")}
"""For numba: serial, with ``parallel=True``, and with ``prange`` too."""


class Contender(NamedTuple):
    function: Function
    copy: Callable[[tuple[Any, ...]], tuple[Any, ...]] = deepcopy
    """Makes one call's arguments, which is not timed."""


def function_in(path: Path, name: str) -> Function:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[path.stem] = module  # numba's cache finds a function's globals there.
    spec.loader.exec_module(module)
    return getattr(module, name)


def _numba(path: Path, name: str) -> Contender:
    function: Any = function_in(path, name)
    if hasattr(function, "enable_caching"):
        function.enable_caching()
    return Contender(function)


def _jax(path: Path, name: str) -> Contender:
    import jax

    jax.config.update("jax_enable_x64", True)
    function = function_in(path, name)

    def on_device(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        moved = tuple(jax.numpy.array(x) if type(x) is np.ndarray else x for x in arguments)
        return jax.block_until_ready(moved)

    return Contender(lambda *arguments: jax.block_until_ready(function(*arguments)), on_device)


def versions(
    peer: str, stem: Path, name: str, built: Path | None
) -> Iterator[Callable[[], Contender]]:
    """Yield a loader for each version. ``built`` is the folder of Pythran's compiled modules."""
    if peer == "pythran":
        if built and (path := built / f"{stem.name}_pythran.so").exists():
            yield lambda: Contender(function_in(path, name))
        return
    for suffix in _VERSIONS[peer]:
        if (path := Path(f"{stem}_{suffix}.py")).exists():
            yield partial(_numba if peer == "numba" else _jax, path, name)
