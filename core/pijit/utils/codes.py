"""Facts about code objects that hold on every version of Python."""

from collections.abc import Iterator
from types import CodeType

COLLECTS_ARGUMENTS = 0x4 | 0x8
"""The flags of ``*args`` and ``**kwargs``. ``inspect`` names them, but is slow to import."""
SUSPENDS = 0x20 | 0x80 | 0x100 | 0x200
"""The flags of generators and coroutines."""


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and all that are defined in it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from nested_codes(constant)


def extent_of(code: CodeType) -> tuple[int, int, int, int]:
    """Return the line and column at which a code object's instructions start, and end."""
    known = [x for x in code.co_positions() if None not in x and (x[0], x[2]) != (x[1], x[3])]
    start = min(((x[0] or 0, x[2] or 0) for x in known), default=(code.co_firstlineno, 0))
    return *start, *max(((x[1] or 0, x[3] or 0) for x in known), default=start)


def parameter_count(code: CodeType) -> int:
    """Return how many of a function's variables are parameters, of any kind."""
    collecting = (code.co_flags & COLLECTS_ARGUMENTS).bit_count()
    return code.co_argcount + code.co_kwonlyargcount + collecting
