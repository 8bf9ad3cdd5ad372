"""Maps code with counters to the code that Python compiled, which is what capture reads."""

import weakref
from functools import partial
from types import CodeType

_originals: dict[int, tuple[weakref.ref[CodeType], CodeType]] = {}
"""By identity, as code from two files can be equal."""


def add(counting: CodeType, original: CodeType) -> None:
    # A callback written in Python would swallow an interrupt.
    watcher = weakref.ref(counting, partial(_originals.pop, id(counting)))
    _originals[id(counting)] = watcher, original


def original_of(code: CodeType) -> CodeType:
    """Return the code without counters. That is the code itself if it has none."""
    found = _originals.get(id(code))
    return found[1] if found else code
