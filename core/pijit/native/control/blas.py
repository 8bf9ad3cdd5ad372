"""Tells which loops keep the threads of NumPy's matrix library (BLAS) awake.

Those spin for a while after each call. So a worker that is woken between two calls has to compete
for its core, which only a long job makes up for.
"""

from pijit.program import control
from pijit.program.cores import WORK_WORTH_SHARING, CoreKind
from pijit.program.module import Module

WORK_WORTH_SHARING_BESIDE_BLAS = 10 * WORK_WORTH_SHARING
THREADED_SIDE = 100
"""The rows and columns of a matrix from which OpenBLAS factorizes it on several threads."""
_USE_NO_BLAS = ("np.linalg.cross(", "np.linalg.outer(", "np.linalg.vector_norm(")


def _wakes_blas(module: Module, step: control.Step) -> bool:
    if isinstance(step, control.Run):  # The cost rule leaves only large products to NumPy.
        operations = module.functions[step.function].operations
        return any(each.program.core is CoreKind.HOST for each in operations)
    if not isinstance(step, control.HostCall) or not step.arguments:
        return False
    sides = step.arguments[0].type.shape[-2:]
    is_large = sum(isinstance(side, int) and side >= THREADED_SIDE for side in sides) == 2
    uses_blas = step.call.startswith("np.linalg.") and not step.call.startswith(_USE_NO_BLAS)
    return is_large and uses_blas


def keeps_blas_awake(module: Module, loop: control.Loop) -> bool:
    """Return whether each trip makes a call that BLAS shares among its threads."""
    return any(_wakes_blas(module, step) for step in loop.body)
