"""What a tape holds: each value that a replay computed, and where it was at the time."""

import ast
import enum
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pijit.checkpoints.sources import Source
from pijit.trace.checkpoints import Visit

Index = tuple[int, ...]
Path = tuple[Hashable, ...]
"""The keys that lead to a value from the frames and the modules. It holds in any replay."""
NUMBERS = (float, int, complex, np.number, np.bool_)
SEQUENCES = (list, tuple)


class Kind(enum.StrEnum):
    """How a value came to be."""

    OP = "op"
    CONSTANT = "constant"
    DRAW = "draw"
    LOOP = "loop"
    OUTSIDE = "outside"
    OPAQUE = "opaque"
    """By a function whose operands are known, but not which of their elements it used."""
    UNKNOWN = "unknown"
    READ = "read"
    """It was there already. No step has this kind."""


@dataclass(slots=True, eq=False)
class Moment:
    """One visit of a line, by the frame at a depth."""

    visit: Visit
    depth: int
    time: int | None = None
    """When it began, if the tape saw that."""
    after: int | None = None
    """When the same frame began its next visit, if the tape saw that."""


class Old(NamedTuple):
    """Where a number was when the tape began."""

    path: Path


@dataclass(slots=True, eq=False)
class Seen:
    """One value of one expression."""

    key: Hashable
    """Finds it again in another tape of the same stretch."""
    kind: Kind
    value: Any
    node: Any
    source: Source
    moment: Moment
    clock: int
    """How many writes to arrays had come before it."""
    function: Any = None
    operands: "list[Seen]" = field(default_factory=list)
    keywords: "dict[str, Seen]" = field(default_factory=dict)
    origin: "Seen | Old | None" = None
    """For a number that was only read, what it is the same as."""
    items: "list[Seen] | None" = None
    """What a list, a tuple or a generator had in it."""
    part: Index = ()
    """Its place in an op's result, if that holds several values."""
    target: ast.expr | None = None
    """What it was assigned to."""
    note: str = ""


class Element(NamedTuple):
    """One number of a value, as it was after a count of writes."""

    seen: Seen
    at: Index
    clock: int


def is_shared(number: Any) -> bool:
    """Tell whether equal numbers are one object, so that its identity says nothing of it."""
    kind = type(number)
    return kind is bool or kind is np.bool_ or (kind is int and -5 <= number <= 256)


def is_same(one: Any, other: Any) -> bool:
    """Tell whether two values are equal numbers, or are both NaN."""
    are_numbers = isinstance(one, NUMBERS) and isinstance(other, NUMBERS)
    return are_numbers and bool(one == other or (one != one and other != other))
