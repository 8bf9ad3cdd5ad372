"""Compiles an encoded function's kernels and runs its tasks."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pijit.encoding import memory
from pijit.encoding.decoder import decode
from pijit.encoding.instance import instantiate, task_count
from pijit.fusion.kernels import Core, Role
from pijit.ir import ops
from pijit.ir.symbolic import static
from pijit.ir.types import Array
from pijit.native import llvm
from pijit.native.codegen import generate_kernel
from pijit.native.pool import Job, TaskTable, address, shared_pool
from pijit.tiling.program import Operation, TileProgram

WORK_WORTH_SHARING = 400_000
"""Element operations. Below this, waking a worker takes longer than the work that it saves."""


def _work(program: TileProgram) -> int:
    per_task = sum(
        math.prod(op.result.shape) * (ops.OPS[op.opcode].cost if op.opcode in ops.OPS else 2)
        for op in program.ops
        if op.result
    )
    return per_task * task_count(program)


class _Frame:
    """Workspaces and job state. A call takes one and gives it back, so threads never share."""

    def __init__(self, native: "NativeFunction") -> None:
        self.owned = [
            memory.allocate(buffer) for buffer in native.function.buffers[native.passed :]
        ]
        self.addresses = np.array([0] * native.passed + list(map(address, self.owned)), np.uint64)
        self.scratch = np.empty((native.pool.threads, max(native.scratch_size, 1)), np.uint8)
        self.steps = [
            Job(step, self.addresses, native.passed, self.scratch)
            if isinstance(step, TaskTable)
            else step
            for step in native.steps
        ]


class NativeFunction:
    """Works from the encoded bytes alone. Host ops run in NumPy between runs of native tasks."""

    def __init__(self, encoded: bytes) -> None:
        self.function = decode(encoded)
        self.pool = shared_pool()
        buffers = self.function.buffers
        self._outputs = [b.type for b in buffers if b.role is Role.OUTPUT and b.type]
        self._output_layouts = [(t.shape, t.dtype, None, 0, t.byte_strides) for t in self._outputs]
        self.passed = sum(buffer.role in (Role.INPUT, Role.OUTPUT) for buffer in buffers)
        self.scratch_size = 0
        self.llvm_ir = ""
        self.steps = self._plan_steps(self._compile())
        self._idle_frames: list[_Frame] = []

    def _compile(self) -> dict[int, tuple[int, int]]:
        """For each native operation, the addresses of its kernel and of its operand table."""
        native = {
            i: o for i, o in enumerate(self.function.operations) if o.program.core is not Core.HOST
        }
        programs = {id(operation.program): operation.program for operation in native.values()}
        names = {key: f"kernel{number}" for number, key in enumerate(programs)}
        definitions: dict[str, str] = {}
        kernels = [
            generate_kernel(program, names[key], definitions, llvm.register_bytes())
            for key, program in programs.items()
        ]
        if not kernels:
            return {}
        self.scratch_size = max(kernel.scratch_size for kernel in kernels)
        self.llvm_ir = "\n\n".join([*(kernel.text for kernel in kernels), *definitions.values()])
        self._library = llvm.Library(self.llvm_ir, names.values())
        self._operands = {
            index: np.array([(x.buffer, static(x.offset)) for x in operation.operands], np.int64)
            for index, operation in native.items()
        }
        return {
            index: (self._library.address(names[id(op.program)]), address(self._operands[index]))
            for index, op in native.items()
        }

    def _plan_steps(self, calls: dict[int, tuple[int, int]]) -> list[TaskTable | Operation]:
        operations = self.function.operations
        steps: list[TaskTable | Operation] = []
        for is_native, group in itertools.groupby(range(len(operations)), calls.__contains__):
            indices = list(group)
            if not is_native:
                steps += [operations[index] for index in indices]
                continue
            programs = [operations[index].program for index in indices]
            useful = min(
                sum(map(_work, programs)) // WORK_WORTH_SHARING, sum(map(task_count, programs)) - 1
            )
            instance = instantiate(self.function, range(indices[0], indices[-1] + 1))
            steps.append(TaskTable(instance, calls, min(useful, self.pool.threads - 1)))
        return steps

    def __call__(self, *inputs: Array) -> list[Array]:
        arrays = (*inputs, *[np.ndarray(*layout) for layout in self._output_layouts])  # type: ignore[arg-type]
        try:
            frame = self._idle_frames.pop()
        except IndexError:
            frame = _Frame(self)
        pool = self.pool
        for step in frame.steps:
            if isinstance(step, Job):
                if step.helpers and not pool.started:
                    pool.start_workers()
                pool.run(pool.address, step.address, arrays)
            else:
                _run_on_host(step, (*arrays, *frame.owned))
        self._idle_frames.append(frame)
        return [arrays[index] for index in self.function.outputs]


def _run_on_host(operation: Operation, buffers: Sequence[Array]) -> None:
    (op,) = operation.program.ops
    evaluate = ops.OPS[op.opcode].evaluate
    assert evaluate is not None and op.result is not None
    result, *operands = (
        memory.view(tensor.raw, operation.operands[tensor.raw.address], buffers)
        for tensor in (op.result, *op.operands)
    )
    with np.errstate(all="ignore"):
        evaluate(*operands, out=result)
