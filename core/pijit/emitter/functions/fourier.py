"""Fourier transforms, as the host ops that NumPy's own functions come down to.

Those have routines, and their types need no trial. Each length here is a positive one.
"""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls import hosting
from pijit.emitter.calls.arguments import SEQUENCES, as_axis, as_choice, as_dim
from pijit.emitter.calls.operands import as_tensor, with_item
from pijit.emitter.calls.registry import implements
from pijit.ir import layout, ops
from pijit.ir.symbolic import Dim
from pijit.ir.types import TensorType


class _Pass(NamedTuple):
    """A transform along one axis. A length of None is the function's default."""

    name: str
    axis: int
    length: int | None


def _default_length(name: str, size: Dim) -> Dim:
    return 2 * (size - 1) if name == "irfft" else size


def _pass(emitter: GraphBuilder, x: Tensor, name: str, axis: int, given: Any) -> _Pass:
    default = _default_length(name, x.shape[axis])
    length = default if given is None else as_dim(emitter, given)
    if x.shape[axis] == 1 and length != 1:
        raise Unsupported("the memory order of the result depends on a stride that means nothing")
    if length != default and not isinstance(length, int):
        raise Unsupported("a transform is padded or cut to a fixed length")
    emitter.require(length - 1, "a transform has some points", invalid=False)
    return _Pass(name, axis, length if isinstance(length, int) and length != default else None)


def _emit(emitter: GraphBuilder, x: Tensor, passes: Sequence[_Pass], norm: Any) -> Tensor:
    """Emit one pass, or several complex ones that keep the shape."""
    name, axis, length = passes[0]
    if name == "rfft" and x.dtype.kind == "c":
        raise Unsupported("a real transform takes real numbers")
    dtype, order = np.result_type(x.dtype, 1j), layout.copy_order(x.type, "K")
    real = np.result_type(ops.part_dtype(x.dtype), 1.0)
    if dtype == np.complex128:  # In single precision, the loop depends on the operand's dtype.
        x = emitter.cast(x, real if name == "rfft" else dtype)
    n = _default_length(name, x.shape[axis]) if length is None else length
    shape = with_item(x.shape, axis, n // 2 + 1 if name == "rfft" else n)
    type = TensorType.dense(real if name == "irfft" else dtype, shape, order)
    options: dict[str, Any] = {"axis": axis} if length is None else {"n": length, "axis": axis}
    if len(passes) > 1:
        name, options = f"{name}n", {"axes": tuple(each.axis for each in reversed(passes))}
    if norm is not None:
        options["norm"] = as_choice(norm, "backward", "ortho", "forward")
    function = getattr(np.fft, name)
    return hosting.call_typed(emitter, f"np.fft.{name}", function, [x], [type], options)[0]


def _along_axis(
    name: str, emitter: GraphBuilder, a: Any, n: Any = None, axis: Any = -1, norm: Any = None
) -> Tensor:
    x = as_tensor(emitter, a)
    return _emit(emitter, x, [_pass(emitter, x, name, as_axis(axis, x.ndim), n)], norm)


def _along_axes(
    name: str, emitter: GraphBuilder, a: Any, s: Any = None, axes: Any = None, norm: Any = None
) -> Tensor:
    x = as_tensor(emitter, a)
    if axes is None and s is None:
        axes = range(x.ndim)
    if type(axes) not in SEQUENCES or not (s is None or type(s) in (tuple, list)):
        raise Unsupported("the axes and the lengths must be sequences")
    axes = [as_axis(axis, x.ndim) for axis in axes]
    if not axes or len(set(axes)) < len(axes):
        raise Unsupported("the axes must differ")
    if s is not None and (len(s) != len(axes) or any(n is None for n in s)):
        raise Unsupported("each axis needs a length")
    names = ["ifft" if name.startswith("i") else "fft"] * (len(axes) - 1) + [name]
    lengths = [None] * len(axes) if s is None else s
    passes = [_pass(emitter, x, *each) for each in zip(names, axes, lengths, strict=True)]
    ordered = passes if name == "irfft" else passes[::-1]
    for _, group in groupby(ordered, lambda each: each.name if each.length is None else each):
        x = _emit(emitter, x, list(group), norm)
    return x


def _along_two_axes(
    name: str, emitter: GraphBuilder, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None
) -> Tensor:
    return _along_axes(name, emitter, a, s, axes, norm)


for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(getattr(np.fft, _name))(partial(_along_axis, _name))
    implements(getattr(np.fft, f"{_name}n"))(partial(_along_axes, _name))
    implements(getattr(np.fft, f"{_name}2"))(partial(_along_two_axes, _name))
