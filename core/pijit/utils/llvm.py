"""Tells whether machine code can be made here. Some platforms have no wheel of llvmlite."""

import itertools
import re
from functools import cache

LEAST_LLVMLITE = (0, 50)
_askers = itertools.count()


@cache
def why_unavailable() -> str:
    """Say why there is no usable llvmlite, or return "". This does not load LLVM."""
    needed = "machine code needs llvmlite {}.{} or later".format(*LEAST_LLVMLITE)
    try:
        from llvmlite import __version__ as version
    except ImportError:
        return f"{needed}, which is not installed"
    numbers = tuple(map(int, re.findall("[0-9]+", version)[:2]))
    return "" if numbers >= LEAST_LLVMLITE else f"{needed}, and this is {version}"


def is_first_to_ask() -> bool:
    """Return True just once, so that a process says only once that it has no LLVM."""
    return not next(_askers)
