"""The control program: what happens between and around the straight runs of kernels.

A step names global memory by slot. A slot holds one block of memory at a time, and two slots can
exchange their blocks, which is how a loop carries an array without copying it. A step's ``node`` is
the id of the graph node that it comes from.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from msgspec import Struct

from pijit.ir.symbolic import Dim
from pijit.ir.types import TensorType


class Operand(Struct, frozen=True):
    """Where a value starts: a slot, and a byte offset from the first element of what it holds."""

    slot: int
    offset: Dim
    group: int
    """The alias group. Values of different groups that share a workspace do so one at a time."""


class Argument(Struct, frozen=True):
    """A typed array that a host op reads or returns."""

    operand: Operand
    type: TensorType


class Run(Struct, frozen=True):
    """A step that starts one instance of a function."""

    function: int


class Reserve(Struct, frozen=True):
    """A step that grows a slot to at least ``size`` bytes, and keeps its contents."""

    node: int
    slot: int
    size: Dim


class Swap(Struct, frozen=True):
    """A step that exchanges the blocks of two slots."""

    node: int
    first: int
    second: int


class Extract(Struct, frozen=True):
    """A step that reads an int64 into ``symbol``, for the offsets and sizes of later steps."""

    node: int
    source: Operand
    symbol: str


class Check(Struct, frozen=True):
    """A step that fails the call unless the bool at ``source`` is true. ``that`` describes it."""

    node: int
    source: Operand
    that: str


class Assume(Struct, frozen=True):
    """A step that fails the call if an expression is negative. ``that`` describes it."""

    node: int
    at_least_zero: Dim
    that: str


class Exit(Struct, frozen=True):
    """A step that ends the call once earlier tasks have, and hands values to Python.

    A *safepoint* does so only if the caller asks for it.
    """

    node: int
    number: int
    arguments: tuple[Argument, ...]
    integers: tuple[Dim, ...]
    is_safepoint: bool


class Branch(Struct, frozen=True):
    """A step that chooses between two lists of steps by the bool at ``source``."""

    node: int
    source: Operand
    then: tuple[Step, ...]
    otherwise: tuple[Step, ...]


class Loop(Struct, frozen=True):
    """A step that repeats its body. One pass through the body is a *trip*.

    With a ``symbol`` it covers a range. With a ``source`` it ends once that bool is false.
    """

    node: int
    symbol: str
    start: Dim
    stop: Dim
    step: int
    source: Operand | None
    body: tuple[Step, ...]
    serial: bool = False
    """Whether all its trips make one task, which runs the control steps on its own core."""
    safepoint: Exit | None = None
    """It comes before each trip. An executor may pass over it for a bounded number of trips."""


class HostCall(Struct, frozen=True):
    """A step that calls NumPy. ``symbols`` are the sizes that only its results can tell."""

    node: int
    call: str
    arguments: tuple[Argument, ...]
    results: tuple[Argument, ...]
    symbols: tuple[str, ...]


Step: TypeAlias = Run | Reserve | Swap | Extract | Check | Assume | Exit | Branch | Loop | HostCall


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Yield every step, each followed by those nested in it."""
    for step in steps:
        yield step
        if isinstance(step, Branch):
            yield from walk(step.then + step.otherwise)
        elif isinstance(step, Loop):
            yield from walk(step.body)


def exits_in(steps: Sequence[Step]) -> Iterator[Exit]:
    """Yield every exit, with the safepoints of loops."""
    for step in walk(steps):
        if isinstance(step, Exit):
            yield step
        elif isinstance(step, Loop) and step.safepoint:
            yield step.safepoint


def is_always_stoppable(steps: Sequence[Step]) -> bool:
    """Return whether each loop that may run for ever has a safepoint."""
    loops = (step for step in walk(steps) if isinstance(step, Loop) and not step.symbol)
    return all(loop.safepoint or any(exits_in(loop.body)) for loop in loops)


def wrap_int64(value: int) -> int:
    """Return an integer as an executor holds it: expressions are int64, and wrap on overflow."""
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def symbols_defined(step: Step) -> tuple[str, ...]:
    """Return the symbols that a step defines for the steps after it."""
    if isinstance(step, Extract):
        return (step.symbol,)
    return step.symbols if isinstance(step, HostCall) else ()


def is_steered_by_data(steps: Sequence[Step]) -> bool:
    """Return whether the path through the steps, or a size, depends on what arrays hold."""
    return any(
        isinstance(step, Extract | Branch)
        or (isinstance(step, Loop) and step.source is not None)
        or (isinstance(step, HostCall) and step.symbols)
        for step in walk(steps)
    )
