"""Decides, from counts alone, which parts of a control program are worth LLVM's time.

Optimized code takes up to ten times as long to compile. That pays only where the control program's
own instructions are a fair share of the run, and not where it stands between large kernels.
"""

from collections.abc import Sequence

from pijit.ir import ops
from pijit.ir.draws import is_draw
from pijit.native.control.stitching import fixed_trips
from pijit.native.kernels.plan import work_of
from pijit.program import control
from pijit.program.control import Step
from pijit.program.module import Module
from pijit.program.operations import Operation

WORK_TO_HIDE_A_STEP = 2000
"""Element operations beside which one unoptimized step, or one operand of a call, does not show."""
WORK_TO_HIDE_A_TRIP = 500
"""The same for one trip of a loop over elements, such as the one that fills an array with draws."""
MOST_HASTY_WORK = 1000
"""Element operations that take no more than a tenth of a microsecond, even unoptimized."""
WORK_OF_A_HOST_OP = 100_000
"""The element operations that would fit in the time of a request to Python."""


def _known_work(operation: Operation) -> int:
    work = work_of(operation.program)
    return work if isinstance(work, int) else 0


def least_work(module: Module, steps: Sequence[Step]) -> int:
    """Return the work that the steps are sure to do, if each loop makes at least one trip."""
    work = 0
    for step in steps:
        if isinstance(step, control.Run):
            work += sum(map(_known_work, module.functions[step.function].operations))
        elif isinstance(step, control.HostCall) and not is_draw(step.call):
            work += WORK_OF_A_HOST_OP
        elif isinstance(step, control.Branch):
            work += min(least_work(module, step.then), least_work(module, step.otherwise))
        elif isinstance(step, control.Loop):
            work += (fixed_trips(step) or 1) * least_work(module, step.body)
    return work


def is_tight(module: Module, loop: control.Loop) -> bool:
    """Return whether a loop's kernels may be too small to hide the code between them."""
    count = 1
    for step in control.walk(loop.body):
        count += 1
        if isinstance(step, control.Run):
            count += sum(len(each.operands) for each in module.functions[step.function].operations)
    return least_work(module, loop.body) < WORK_TO_HIDE_A_STEP * count


def is_worth_inlining(operation: Operation, is_hasty: bool) -> bool:
    """Return whether a kernel may be too small to hide the cost of a call.

    In a hasty compile, only kernels that are called get good code.
    """
    if is_hasty:
        work = work_of(operation.program)
        return isinstance(work, int) and work <= MOST_HASTY_WORK
    is_unknown = not isinstance(work_of(operation.program), int)
    if is_unknown and any(op.opcode in ops.MATH_FUNCTIONS for op in operation.program.ops):
        return False  # It has much code, and even one element takes longer than a call.
    return _known_work(operation) < WORK_TO_HIDE_A_STEP * len(operation.operands)
