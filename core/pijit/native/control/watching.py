"""Places a module's last test of the floating-point flags, so that little must be saved to undo it.

A call that raises a flag may have to be undone. So the test goes right after the last op that can
raise one. If that op's kernel overwrites an input, as in ``x *= 2``, it is *rehearsed*: run once
without those stores. That costs a second read of the array instead of a copy of it.
"""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from pijit.ir import float_errors, ops
from pijit.native.control.reserving import inputs_written, runs_in, swap_groups
from pijit.native.kernels.terms import RehearsedStore
from pijit.program import control, tiles
from pijit.program.buffers import Role
from pijit.program.cores import CoreKind
from pijit.program.functions import DeviceFunction, make_function
from pijit.program.module import Module
from pijit.program.operations import Operation
from pijit.program.tiles import TileOp


class FlagTest(control.Check, frozen=True):
    """A step that may fail the call, if a flag is raised. No later op can raise a true one."""


_TEST = FlagTest(-1, control.Operand(-1, 0, -1), "")


def _errors_of(op: TileOp) -> int:
    if op.result is None or not op.operands:
        return 0
    name = ops.MATMUL.name if op.opcode == tiles.MATMUL_ADD else op.opcode
    if op.combine in ops.OPS:
        name = op.combine
    return float_errors.of_operation(name, op.operands[0].raw.dtype, op.result.raw.dtype)


def _can_raise(operation: Operation) -> bool:
    return any(_errors_of(op) & float_errors.ALL_WATCHED for op in operation.program.ops)


def _function(module: Module, operations: Sequence[Operation], first: int) -> DeviceFunction:
    """Return the function of a run of another's operations, which began at index ``first``."""
    edges = [
        [
            replace(edge, consumer=edge.consumer - first)
            for edge in operation.successors
            if edge.consumer - first < len(operations)
        ]
        for operation in operations
    ]
    return make_function(operations, edges, module.buffers)


def _can_be_rehearsed(operations: Sequence[Operation], inputs: Collection[int]) -> bool:
    """Return whether a run without the stores to inputs is true, and can be followed by another."""
    accesses = [
        (operation.operands[tensor.raw.address], is_written)
        for operation in operations
        for tensor, is_written in operation.program.global_tensors()
    ]
    changed = {operand.slot for operand, is_written in accesses if is_written}
    read, written = set[tuple[int, int]](), set[tuple[int, int]]()
    for operand, is_written in accesses:
        is_input = operand.slot in inputs
        key = operand.slot, 0 if is_input else operand.group
        if is_input and not is_written and key in written:
            return False  # It would not find what should have been stored.
        is_from_before = key in read if is_written else key not in written
        if not is_input and operand.slot in changed and is_from_before:
            return False  # The second run would find what the first has left.
        (written if is_written else read).add(key)
    programs = [operation.program for operation in operations]
    return all(p.core is CoreKind.VECTOR and p.ops[0].opcode not in tiles.ORDERED for p in programs)


def _rehearsal(operation: Operation, inputs: Collection[int]) -> Operation | None:
    """Return an operation without its stores to inputs, or None if it needs one as a total."""
    changed = []
    for op in operation.program.ops:
        target = op.result if op.opcode == tiles.COPY_OUT else None
        if target and operation.operands[target.raw.address].slot in inputs:
            if op.combine:
                return None
            op = RehearsedStore(op.opcode, target, op.operands, op.axis, op.scalar)
        changed.append(op)
    return replace(operation, program=replace(operation.program, ops=tuple(changed)))


def _around_the_test(
    module: Module, function: DeviceFunction
) -> tuple[DeviceFunction, DeviceFunction] | None:
    """Split a function into one that raises all its flags and one that does all its writes."""
    given = {slot for slot, buffer in enumerate(module.buffers) if buffer.role is Role.INPUT}
    inputs = {slot for slot, group in enumerate(swap_groups(module)) if group & given}
    operations = function.operations
    first = min(write.operation for write in function.outcasts if write.slot in inputs)
    last = max(index for index, operation in enumerate(operations) if _can_raise(operation))
    both = operations[first : last + 1]
    rehearsals = [each for operation in both if (each := _rehearsal(operation, inputs))]
    if len(rehearsals) < len(both) or not _can_be_rehearsed(both, inputs):
        return None
    before = _function(module, [*operations[:first], *rehearsals], 0)
    kept = tuple(write for write in before.outcasts if write.slot not in inputs)
    return replace(before, outcasts=kept), _function(module, operations[first:], first)


def with_flag_test(module: Module, at_risk: Collection[int]) -> tuple[Module, set[int]]:
    """Return the module with a ``FlagTest`` if it needs one, and the inputs written before that."""
    steps, functions, writes = module.steps, module.functions, inputs_written(module)
    raising = {n for n, each in enumerate(functions) if any(map(_can_raise, each.operations))}
    places = [n for n, step in enumerate(steps) if not raising.isdisjoint(runs_in([step]))]
    if not places:
        return module, set()
    earlier, last, later = steps[: places[-1]], steps[places[-1]], steps[places[-1] + 1 :]
    written = set[int]().union(*(writes[function] for function in runs_in(earlier)))
    own = set[int]().union(*(writes[function] for function in runs_in([last])))
    is_unsaved = bool(own) and own.isdisjoint(written.union(at_risk))
    function = functions[last.function] if isinstance(last, control.Run) and is_unsaved else None
    if function and (halves := _around_the_test(module, function)):
        before, after = (control.Run(len(functions) + n) for n in range(2))
        steps = (*earlier, before, _TEST, after, *later)
        return replace(module, functions=(*functions, *halves), steps=steps), written
    return replace(module, steps=(*earlier, last, _TEST, *later)), written | own
