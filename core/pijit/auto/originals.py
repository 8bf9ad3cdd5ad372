"""Maps code with counters to the code that Python compiled, which is what capture reads."""

import weakref
from functools import partial
from types import CodeType

_originals: dict[int, tuple[weakref.ref[CodeType], CodeType, CodeType | None]] = {}
"""By identity, as code from two files can be equal."""


def add(counting: CodeType, original: CodeType, without_regions: CodeType | None) -> None:
    """Note new code. ``without_regions`` is None if it has none itself."""
    # A callback written in Python would swallow an interrupt.
    watcher = weakref.ref(counting, partial(_originals.pop, id(counting)))
    _originals[id(counting)] = watcher, original, without_regions


def original_of(code: CodeType) -> CodeType:
    """Return the code without counters. That is the code itself if it has none."""
    found = _originals.get(id(code))
    return found[1] if found else code


def without_regions(code: CodeType) -> CodeType:
    """Return the code with no way into compiled code. Under a recording it still counts lines."""
    found = _originals.get(id(code))
    return (found and found[2]) or code
