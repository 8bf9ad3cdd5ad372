"""Tells a real difference between two arrays from rounding."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pijit.errors import CheckFailed
from pijit.ir.graph import Graph, Kind, Node
from pijit.ir.types import Array, DType
from pijit.runtime.evaluator import EvaluatedFunction
from pijit.runtime.watching import copies

ULPS = 256
"""What counts as rounding without a closer look, relative to an element and its peers."""
_NOISE_ULPS, _NOISE_TRIALS, _NOISE_MARGIN = 4, 3, 8


class Mismatch(NamedTuple):
    element: tuple[int, ...] | None
    expected: str
    actual: str


def precision(dtypes: Iterable[DType]) -> float:
    """Of the coarsest floating-point type."""
    return max((float(np.finfo(each).eps) for each in dtypes if each.kind in "fc"), default=0.0)


def mismatch(
    expected: Array, actual: Array, eps: float, noise: Array | float = 0.0
) -> Mismatch | None:
    """The first element that differs by more than rounding, and more than ``noise``."""
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return Mismatch(
            None, *(f"{each.dtype} with shape {each.shape}" for each in (expected, actual))
        )
    with np.errstate(all="ignore"):
        agrees = np.asarray(expected == actual)
        if expected.dtype.kind in "fc":
            size, gap = np.abs(expected).astype(float), np.abs(expected - actual)
            typical = np.median(finite) if (finite := size[np.isfinite(size)]).size else 0
            allowed = (
                min(ULPS * max(eps, precision([expected.dtype])), 0.02) * (size + typical) + noise
            )
            is_close = np.isfinite(size) & (gap <= allowed + np.finfo(expected.dtype).tiny)
            agrees = agrees | is_close | (np.isnan(expected) & np.isnan(actual))
        elif expected.dtype.kind in "mM":
            agrees = agrees | (np.isnat(expected) & np.isnat(actual))
        agrees = agrees | np.isinf(noise)
    if agrees.all():
        return None
    index = tuple(map(int, np.unravel_index(int(np.argmin(agrees)), agrees.shape)))
    return Mismatch(index, str(expected[index]), str(actual[index]))


def rounding_noise(graph: Graph, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[Array]:
    """How far each output element moves when sums and math functions round another way.

    It is infinite where a comparison or an index flips, since there any answer may follow.
    """
    rng, function = np.random.default_rng(0), EvaluatedFunction(graph)
    rounding = {node for node in graph.walk() if node.op.kind in (Kind.REDUCTION, Kind.CONTRACTION)}
    latest: dict[Node, Array] = {}

    def jiggle(node: Node, value: Array) -> None:
        latest[node] = value
        is_inexact = node.op.kind is Kind.ELEMENTWISE and node.op.cost > 4 and node.op.name != "div"
        is_sum = node in rounding and node.op.name not in ("reduce_max", "reduce_min")
        if value.dtype.kind not in "fc" or not (is_sum or is_inexact) or not value.flags.writeable:
            return
        scale = np.abs(value)
        if is_sum and node.op.name != "reduce_prod" and all(x in latest for x in node.inputs):
            assert node.op.evaluate is not None  # The error of a sum follows its terms' sizes.
            with contextlib.suppress(TypeError, ValueError):
                scale = np.asarray(
                    node.op.evaluate(*(np.abs(latest[x]) for x in node.inputs), **node.attrs)
                )
        shift = rng.uniform(-1, 1, value.shape) * _NOISE_ULPS * precision([value.dtype]) * scale
        value += np.where(np.isfinite(shift), shift, 0).astype(value.dtype)

    noise = [np.zeros(each.shape) for each in outputs]
    for _ in range(_NOISE_TRIALS):
        latest.update(zip(graph.inputs, inputs, strict=True))
        try:
            moved = function(*copies(inputs), observe=jiggle)
        except CheckFailed:
            continue
        for place, (own, other) in enumerate(zip(outputs, moved, strict=True)):
            if own.shape == other.shape:
                with np.errstate(all="ignore"):
                    is_float = own.dtype.kind in "fc"
                    gap = np.abs(own - other) if is_float else np.where(own == other, 0, np.inf)
                noise[place] = np.fmax(noise[place], gap)
    typical = [
        np.median(each[np.isfinite(each)]) if np.isfinite(each).any() else 0 for each in noise
    ]
    return [
        np.asarray(_NOISE_MARGIN * np.maximum(*pair)) for pair in zip(noise, typical, strict=True)
    ]
