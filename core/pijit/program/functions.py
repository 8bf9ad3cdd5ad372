"""Device functions: straight runs of operations, with a summary of what they touch and need."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pijit.ir.symbolic import Dim, symbols_in
from pijit.program.buffers import Buffer, Role
from pijit.program.cores import CoreKind
from pijit.program.dependencies import global_accesses
from pijit.program.operations import Cover, Edge, Operation


class Incast(Struct, frozen=True):
    """A function's read of a slot, by one operand of one operation. Stitching orders it."""

    slot: int
    operation: int
    operand: int


class Outcast(Struct, frozen=True):
    """A function's write to a slot, by one operand of one operation."""

    slot: int
    operation: int
    operand: int
    cover: Cover


class DeviceFunction(Struct, frozen=True):
    """A straight run of operations. Instances of functions meet only through slots."""

    operations: tuple[Operation, ...]
    incasts: tuple[Incast, ...]
    outcasts: tuple[Outcast, ...]
    slots: tuple[int, ...]
    symbols: tuple[str, ...]
    """With the blocks in ``slots``, all that differs from one instance to the next."""
    most_cube_cores: Dim
    most_vector_cores: Dim
    """The most cores of each kind that it could keep busy: one for each task."""


def _tasks(operations: Iterable[Operation], *cores: CoreKind) -> Dim:
    return sum(each.program.tasks for each in operations if each.program.core in cores)


def make_function(
    operations: Sequence[Operation], successors: Sequence[Sequence[Edge]], buffers: Sequence[Buffer]
) -> DeviceFunction:
    """Return the function of these operations, given the edges that leave each one."""
    linked = tuple(
        replace(operation, successors=tuple(edges))
        for operation, edges in zip(operations, successors, strict=True)
    )
    incasts, outcasts, symbols = [], [], set()
    for index, operation in enumerate(linked):
        symbols.update(operation.program.symbols())
        symbols |= symbols_in(tuple(operand.offset for operand in operation.operands))
        for raw, cover in global_accesses(operation):
            slot = operation.operands[raw.address].slot
            if cover is not None:
                outcasts.append(Outcast(slot, index, raw.address, cover))
            elif buffers[slot].role is not Role.CONSTANT:
                incasts.append(Incast(slot, index, raw.address))
    slots = sorted({operand.slot for operation in linked for operand in operation.operands})
    return DeviceFunction(
        operations=linked,
        incasts=tuple(incasts),
        outcasts=tuple(outcasts),
        slots=tuple(slots),
        symbols=tuple(sorted(symbols)),
        most_cube_cores=_tasks(linked, CoreKind.CUBE, CoreKind.WRAP),
        most_vector_cores=_tasks(linked, CoreKind.VECTOR, CoreKind.WRAP),
    )
