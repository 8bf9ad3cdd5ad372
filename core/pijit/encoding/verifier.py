"""Checks that the records of a decoded module agree with one another."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pijit.errors import EncodingError
from pijit.ir import ops
from pijit.ir.signature import input_symbols
from pijit.ir.symbolic import symbols_in
from pijit.program import control, tiles
from pijit.program.buffers import Role
from pijit.program.control import Operand, Step
from pijit.program.functions import DeviceFunction, make_function
from pijit.program.module import Module
from pijit.program.operations import Operation
from pijit.program.tensors import LogicalTensor, MemorySpace
from pijit.program.tiles import TileOp, tile_lifetimes

_OPCODES = {*ops.OPS, *tiles.COPIES, tiles.FILL, tiles.MATMUL_ADD}
_BRACKETS = (tiles.LOOP, tiles.END_LOOP)


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise EncodingError(problem)


def _require_within(what: str, indices: Iterable[int], items: Sequence[object]) -> None:
    for index in indices:
        _require(0 <= index < len(items), f"there is no {what} {index}")


def _verify_op(op: TileOp, written: set[int]) -> None:
    """Check one op. ``written`` has the tiles that earlier ops made, and gains this one's."""
    _require(op.opcode in (_OPCODES if op.result else _BRACKETS), f"bad opcode {op.opcode!r}")
    for tensor in op.tensors:
        parts = (tensor.offset, tensor.shape, tensor.valid, tensor.raw.shape, tensor.raw.strides)
        _require(len(set(map(len, parts))) == 1, f"the parts of {tensor.name} differ in rank")
    for tensor in op.operands:
        is_there = tensor.raw.memory is MemorySpace.GM or tensor.raw.magic in written
        _require(is_there, f"{tensor.name} is read before it is written")
        is_placed = op.opcode in tiles.COPIES or not tensor.has_conflict
        _require(is_placed, f"{tensor.name} is not yet in {tensor.to_be.value}")
    if op.result:
        written.add(op.result.raw.magic)
        if op.opcode in tiles.COPIES:
            _require(op.result.raw.dtype == op.operands[0].raw.dtype, "a copy changes the dtype")
        if op.opcode == tiles.COPY_IN:
            _require(op.result.has_type_of(op.operands[0]), f"{op.result.name} has another type")


def _verify_operation(operation: Operation) -> None:
    written: set[int] = set()
    for op in operation.program.ops:
        _verify_op(op, written)
    addresses = [tensor.raw.address for tensor, _ in operation.program.global_tensors()]
    is_each_once = sorted(addresses) == list(range(len(operation.operands)))
    _require(is_each_once, "its global tensors do not match its operands")
    live: list[tuple[LogicalTensor, int]] = []
    for tensor, first, last in tile_lifetimes(operation.program.ops):
        live = [pair for pair in live if pair[1] >= first]
        for other, _ in live:
            if tensor.overlaps(other):
                raise EncodingError(f"{tensor.name} lies over {other.name}, which is live")
        live.append((tensor, last))


def _verify_function(function: DeviceFunction, module: Module, verified: set[int]) -> None:
    operations = function.operations
    for operation in operations:
        try:
            if id(operation.program) not in verified:
                _verify_operation(operation)
                verified.add(id(operation.program))
            _require_within("slot", (each.slot for each in operation.operands), module.buffers)
            for edge in operation.successors:
                _require_within("operation", [edge.consumer], operations)
                _require_within("operand", [edge.producer_operand], operation.operands)
                _require_within(
                    "operand", [edge.consumer_operand], operations[edge.consumer].operands
                )
        except EncodingError as error:
            raise EncodingError(f"kernel {operation.kernel}: {error}") from None
    expected = make_function(operations, [each.successors for each in operations], module.buffers)
    for name in DeviceFunction.__struct_fields__:
        agrees = getattr(function, name) == getattr(expected, name)
        _require(agrees, f"a function's {name} do not agree with its edges and operands")
    _verify_order(function)


def _verify_order(function: DeviceFunction) -> None:
    """Check that the edges have no cycle, by a topological sort."""
    operations = function.operations
    waiting = Counter(edge.consumer for each in operations for edge in each.successors)
    reached = [index for index in range(len(operations)) if not waiting[index]]
    for index in reached:
        for edge in operations[index].successors:
            waiting[edge.consumer] -= 1
            if not waiting[edge.consumer]:
                reached.append(edge.consumer)
    stuck = [str(each.kernel) for index, each in enumerate(operations) if waiting[index]]
    _require(not stuck, f"a cycle of edges holds back kernel {', '.join(stuck)}")


def _verify_steps(steps: Sequence[Step], module: Module, symbols: set[str]) -> None:
    """Check the steps' slots, and that each symbol is defined before it is used."""
    for step in steps:
        operands: list[Operand] = [source] if (source := getattr(step, "source", None)) else []
        slots, used = [], set()
        match step:
            case control.Run(number):
                _require_within("function", [number], module.functions)
                used = set(module.functions[number].symbols)
            case control.Reserve(_, slot, size):
                slots, used = [slot], symbols_in(size)
            case control.Swap(_, first, second):
                slots = [first, second]
            case control.Assume(_, value):
                used = symbols_in(value)
            case control.Branch(_, _, then, otherwise):
                _verify_steps(then, module, set(symbols))
                _verify_steps(otherwise, module, set(symbols))
            case control.Loop(_, symbol, start, stop, by, _, body):
                _require(by and (symbol or source), "a loop has no end")
                head = [step.safepoint] if step.safepoint else []
                _verify_steps([*head, *body], module, symbols | {symbol})
                used = symbols_in((start, stop))
            case control.Exit(_, _, arguments, integers):
                operands, used = [each.operand for each in arguments], symbols_in(integers)
            case control.HostCall(_, _, arguments, results):
                operands = [each.operand for each in arguments + results]
        _require_within("slot", [*slots, *(each.slot for each in operands)], module.buffers)
        unknown = (used | symbols_in(tuple(each.offset for each in operands))) - symbols
        _require(not unknown, f"the symbol {min(unknown, default='')} is used before it is defined")
        symbols.update(control.symbols_defined(step))


def verify(module: Module) -> None:
    """Raise ``EncodingError`` if the module's records contradict one another."""
    _require_within("slot", module.outputs, module.buffers)
    for buffer in module.buffers:
        _require((buffer.type is None) == (buffer.role is Role.WORKSPACE), f"{buffer} is mistyped")
        _require(
            len(buffer.data) == buffer.size or buffer.role is not Role.CONSTANT, f"{buffer} is cut"
        )
    verified: set[int] = set()
    for function in module.functions:
        _verify_function(function, module, verified)
    inputs = [buffer.type for buffer in module.buffers if buffer.role is Role.INPUT and buffer.type]
    _verify_steps(module.steps, module, set(input_symbols(inputs)))
