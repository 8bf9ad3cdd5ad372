"""About how long a NumPy call takes, plain and compiled, from its name and its operands' shapes."""

import ast
import sys
import types
from typing import Any, NamedTuple

from pijit.auto import costs
from pijit.auto.peeking import UNKNOWN, Numbers
from pijit.utils.classes import module_of
from pijit.utils.host_names import SIZED_BY_DATA, SIZED_BY_SHAPES


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_HOSTED = {
    (module, name)
    for table in (SIZED_BY_SHAPES, SIZED_BY_DATA)
    for module, names in table.items()
    for name in names.split()
}
_ROUTINES = _words(
    """
    argsort cholesky det eigh eigvalsh fft fft2 fftn histogram ifft ifft2 ifftn interp inv irfft
    irfft2 irfftn median partition argpartition percentile quantile rfft rfft2 rfftn slogdet solve
    sort svd unique
    """
)
"""The host ops whose usual forms native code runs with no Python."""
_PRODUCTS = _words("dot matmul einsum tensordot inner vdot kron convolve correlate")
_REDUCTIONS = _words(
    "all amax amin any argmax argmin average count_nonzero max mean min norm prod std sum trace var"
)
_MATH = _words(
    """
    arccos arcsin arctan arctan2 cos cosh exp expm1 hypot log log10 log1p log2 mod power remainder
    sin sinh tan tanh
    """
)
_CREATES = _words("arange empty eye full identity linspace ones zeros")
_VIEWS = _words("asarray expand_dims imag ravel real reshape shape squeeze swapaxes transpose")
_BREAKS = _words(
    """
    apply_along_axis array2string eig eigvals fromfile fromfunction fromiter genfromtxt load loadtxt
    save savetxt savez savez_compressed seed tobytes tofile tolist vectorize
    """
)
_SHUFFLES = _words("choice permutation shuffle multivariate_normal")
_CALL, _WRAPPED_CALL, _COMPILED_CALL = 700, 2500, 40
"""Nanoseconds for a ufunc, for a function with Python code in front, and for either in a graph."""
_ROUTINE_CALL = 500
_TRANSFORMED_POINT = 4.5
"""For each complex point and each axis."""
_LONG_PYTHON = {
    **dict.fromkeys(_words("gradient linspace nan_to_num polyval roll tensordot triu tril"), 5_000),
    **dict.fromkeys(_words("lstsq median meshgrid nanmean std var"), 10_000),
    **dict.fromkeys(_words("allclose cross isclose kron matrix_rank pad qr select"), 15_000),
    **dict.fromkeys(_words("corrcoef cov isin pinv polyfit"), 25_000),
    **dict.fromkeys(_words("histogram multivariate_normal percentile quantile"), 50_000),
}
"""The nanoseconds more for functions with much Python code in front."""
_FLOPS_PER_NANOSECOND = 25
_SMALL_PRODUCT = 1 << 18
"""Multiplications. A larger product is no faster than in NumPy's BLAS."""


class CallCost(NamedTuple):
    plain: float
    compiled: float
    result: Numbers
    operations: int = 1


def of_operator(op: ast.AST) -> float:
    """Return the nanoseconds that NumPy takes for each element."""
    return 4 if isinstance(op, ast.Mod | ast.FloorDiv) else 0.7


def identify(owner: Any, callee: Any, name: str) -> tuple[str, str] | None:
    """Return the module and the name of a NumPy function, or None for anything else."""
    numpy: Any = sys.modules.get("numpy")
    if numpy is None:
        return None
    if type(callee) is numpy.ufunc:
        is_numpys = vars(numpy).get(callee.__name__) is callee
        return ("numpy", callee.__name__) if is_numpys else ("numpy", "sort")  # Any routine.
    if type(callee) in (types.MethodType, types.BuiltinMethodType) and (
        type(callee.__self__) is not types.ModuleType
    ):
        owner, name = callee.__self__, callee.__name__
    if type(owner) is types.ModuleType:
        module = vars(owner).get("__name__")
    elif owner is not UNKNOWN:
        module = module_of(type(owner))
    elif type(callee) in (types.FunctionType, types.BuiltinFunctionType, type(numpy.sum), type):
        module, name = callee.__module__, callee.__name__
    else:
        return None
    if type(module) is not str or module.partition(".")[0] != "numpy":
        return None
    return ".".join(module.split(".")[:2]), name


def _product(operands: list[Numbers]) -> CallCost:
    left, right = operands[0], operands[-1]
    inner = max(left.shape[-1] if left.shape else 1, 1)
    result = left._replace(shape=(*left.shape[:-1], *right.shape[1:][-1:]), is_numpy=True)
    steps = result.size * inner
    work = 2 * steps / _FLOPS_PER_NANOSECOND + 0.2 * (left.size + right.size + result.size)
    compiled = work + _COMPILED_CALL if steps < _SMALL_PRODUCT else 1.1 * (work + _CALL)
    return CallCost(_CALL + work, compiled, result, 2)


def _transform(name: str, operand: Numbers) -> tuple[float, Numbers]:
    """Return the work of a Fourier transform, and its result. Real data has half the points."""
    *rows, points = operand.shape or (1,)
    axes = {"2": 2, "n": len(operand.shape)}.get(name[-1], 1)
    points = points // 2 + 1 if name.startswith("r") else points
    result = Numbers((*rows, points), is_numpy=True, is_complex=True)
    work = _TRANSFORMED_POINT * axes * result.size
    return work, Numbers((*rows, 2 * points), is_numpy=True) if name.startswith("ir") else result


def _host_op(module: str, name: str, largest: Numbers) -> CallCost:
    size, is_transform = largest.size, module == "numpy.fft"
    work, result = 0.1 * size**1.5 if module == "numpy.linalg" else 10 * size, largest
    if is_transform:
        work, result = _transform(name, largest)
    plain = 2 * _WRAPPED_CALL + work
    if name not in _ROUTINES:
        return CallCost(plain, plain + costs.HOST_OP, result)
    share = 1.0
    if len(largest.shape) > (2 if module == "numpy.linalg" else 1):  # Threads share the rows.
        share = 0.25 if is_transform and "r" not in name else 0.6
    elif name in ("interp", "histogram"):
        share = 0.4
    return CallCost(plain, _ROUTINE_CALL + share * work, result, 2)


def of_call(
    module: str, name: str, operands: list[Numbers], sizes: tuple[int, ...], has_axis: bool
) -> CallCost | None:
    """Return what a call costs, or None if it is a break. ``sizes`` are its int arguments."""
    if name in _BREAKS:
        return None
    cost, more = _usual_call(module, name, operands, sizes, has_axis), _LONG_PYTHON.get(name, 0)
    stays = cost.compiled >= cost.plain or module == "numpy.random"
    return cost._replace(plain=cost.plain + more, compiled=cost.compiled + more * stays)


def _usual_call(
    module: str, name: str, operands: list[Numbers], sizes: tuple[int, ...], has_axis: bool
) -> CallCost:
    largest = max(operands, key=lambda each: each.size, default=Numbers())._replace(is_numpy=True)
    size = largest.size
    if (module, name) in _HOSTED:
        return _host_op(module, name, largest)
    if module == "numpy.random":
        if name in _SHUFFLES:
            return CallCost(4 * _WRAPPED_CALL + 10 * size, _CALL + 10 * size, Numbers((), True), 4)
        takes_sizes = name in ("rand", "randn", "random", "standard_normal")
        drawn = Numbers(sizes if takes_sizes else (), True)
        plain = _WRAPPED_CALL if name in ("randint", "integers", "uniform", "normal") else 400
        return CallCost(plain + 10 * drawn.size, _COMPILED_CALL + 10 * drawn.size, drawn, 2)
    if name in _PRODUCTS and operands:
        return _product(operands)
    if name in _VIEWS:
        return CallCost(_CALL / 2, 0, largest, 0)
    if name in _CREATES:
        return CallCost(_CALL, _COMPILED_CALL, Numbers(sizes[:4], True))
    if name in _REDUCTIONS:
        result = largest._replace(shape=largest.shape[:-1] if has_axis else ())
        return CallCost(_WRAPPED_CALL + 0.4 * size, _COMPILED_CALL + 0.15 * size, result, 2)
    if type(vars(sys.modules["numpy"]).get(name)) is sys.modules["numpy"].ufunc:
        work = size * (6 if name in _MATH else 0.8)
        return CallCost(_CALL + work, _COMPILED_CALL + 0.3 * work, largest)
    return CallCost(_WRAPPED_CALL + size, _COMPILED_CALL + 0.5 * size, largest, 3)
