"""Operations, which bind a tile program to memory, and the edges that order them."""

from enum import Enum

from msgspec import Struct

from pijit.program.control import Operand
from pijit.program.tiles import TileProgram


class Hazard(Enum):
    """Why one operation must wait for another."""

    READ_AFTER_WRITE = "read-after-write"
    WRITE_AFTER_READ = "write-after-read"
    WRITE_AFTER_WRITE = "write-after-write"
    BARRIER = "barrier"


class Edge(Struct, frozen=True):
    """A dependency of the operation ``consumer`` on the operation that holds the edge.

    A task waits for the producer's tasks where the two operands overlap, and across a barrier for
    all of them.
    """

    producer_operand: int
    consumer: int
    consumer_operand: int
    hazard: Hazard
    on_copy_out: bool = False
    """Whether the wait ends once the data is stored, while the producer's task still runs."""


class Operation(Struct, frozen=True):
    """One kernel: a program, which others may share, bound to its operands."""

    kernel: int
    program: TileProgram
    operands: tuple[Operand, ...]
    successors: tuple[Edge, ...] = ()


class Cover(Enum):
    """How a write fills its window on global memory."""

    EXCLUSIVE = "exclusive"
    """It stores to every byte between its first and its last."""
    ASSEMBLED = "assembled"
    """It stores some cells, and others keep what earlier writers left."""
    ACCUMULATED = "accumulated"
    """It reads what is there and combines it with more."""
