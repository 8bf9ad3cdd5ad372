"""On a NumPy newer than those tested, tries each decomposition against the function it stands for.

Both get the same made-up operands, with the call's dtypes, ranks, orders and constants.
If they differ, if NumPy warns, or if no operands suit both, the call is left to NumPy.
"""

import itertools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
from msgspec import Struct

from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls import versions
from pijit.emitter.calls.arguments import leaves
from pijit.emitter.calls.samples import FILLINGS, Sample, SampleRecipe
from pijit.errors import CheckFailed
from pijit.ir import ops
from pijit.ir.evaluator import EvaluatedFunction
from pijit.ir.symbolic import Sym
from pijit.ir.types import Array, TensorType
from pijit.utils.interrupts import raise_if_interrupt
from pijit.utils.muting import muted

_RECIPES = (
    SampleRecipe(shrinks_sizes=True),
    SampleRecipe(shrinks_sizes=True, shrinks_ints=True),
    SampleRecipe(most_elements=1 << 24),
    SampleRecipe(shrinks_sizes=True, pins_numbers=True),
)
_MOST_VERDICTS = 4096
_UNTRIED = "the call could not be tried on made-up operands"
_UNDEFINED = (np.empty, np.empty_like)
_verdicts: dict[tuple[Any, SampleRecipe, str], str | None] = {}
_is_probing: ContextVar[bool] = ContextVar("is_inside", default=False)
"""True inside a decomposition, since the calls that it makes are tried as part of it."""


def probed(
    function: Callable[..., Any],
    decompose: Callable[..., Any],
    emitter: GraphBuilder,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Run ``decompose``. Raise ``LeftToNumPy`` if an untested NumPy's ``function`` differs."""
    if versions.IS_TESTED or _is_probing.get():
        return decompose(emitter, *args, **kwargs)
    token = _is_probing.set(True)
    try:
        result = decompose(emitter, *args, **kwargs)
        objection = _find_difference(function, decompose, emitter, (args, kwargs))
    finally:
        _is_probing.reset(token)
    if objection:
        raise versions.LeftToNumPy(f"NumPy {np.__version__} is untested, and {objection}")
    return result


def _find_difference(
    function: Callable[..., Any],
    decompose: Callable[..., Any],
    emitter: GraphBuilder,
    arguments: Any,
) -> str:
    """Try samples until one settles it, and say how NumPy differs. Empty means that it agrees."""
    for recipe in _RECIPES:
        sample = Sample(emitter, arguments, recipe)
        key = (function, recipe, repr(sample.arguments))
        try:
            verdict = _verdicts[key]
        except KeyError:
            if len(_verdicts) >= _MOST_VERDICTS:
                _verdicts.clear()
            with np.errstate(all="ignore"):
                verdict = _verdicts[key] = _verdict(function, decompose, sample)
        if verdict is not None:
            return verdict
    return _UNTRIED


class _ProbeGraph(Struct):
    """A decomposition on a graph of its own, which gives a copy of each tensor in the result."""

    evaluate: Callable[..., list[Array]]
    inputs: list[Tensor]
    results: list[Any]
    is_small: bool


def _build(decompose: Callable[..., Any], sample: Sample) -> _ProbeGraph | None:
    """Decompose a sample call into a graph. Return None if it is refused or too large."""
    emitter = GraphBuilder()
    try:
        inputs = [emitter.input(f"x{each.number}", each.type) for each in sample.slots]
        args, kwargs = sample.given(inputs)
        results = list(leaves(decompose(emitter, *args, **kwargs)))
        copies = [emitter.emit(ops.COPY, each) for each in results if isinstance(each, Tensor)]
    except Unsupported:
        return None
    graph = emitter.finish([each.storage for each in copies])
    types = (node.type for node in (*graph.inputs, *graph.walk()))
    largest = max((math.prod(n for n in x.shape if isinstance(n, int)) for x in types), default=0)
    if largest > sample.recipe.most_elements:
        return None
    return _ProbeGraph(
        EvaluatedFunction(graph), inputs, results, largest <= SampleRecipe().most_elements
    )


def _verdict(
    function: Callable[..., Any], decompose: Callable[..., Any], sample: Sample
) -> str | None:
    """Say how NumPy differs, which is empty if it does not. None if the sample settles nothing."""
    if (built := _build(decompose, sample)) is None:
        return None
    verdict = None
    for filling in FILLINGS:
        ours = [each.filled(filling) for each in sample.slots]
        try:
            with muted():
                values = built.evaluate(*ours)
        except CheckFailed:  # A real call with such data would run as plain Python.
            continue
        theirs = [each.filled(filling) for each in sample.slots]
        held = [x.type.value_of(array) for x, array in zip(built.inputs, theirs, strict=True)]
        args, kwargs = sample.given(held)
        try:
            with muted(even_if_shown=True) as warnings:
                expected = list(leaves(function(*args, **kwargs)))
        except Exception as error:
            raise_if_interrupt(error)
            return f"it raises {type(error).__name__} where earlier ones did not"
        if warnings:
            return f"it warns: {warnings[0].text[:300]}"
        has_values = function not in _UNDEFINED
        if what := _difference(built, values, expected, theirs, has_values):
            return f"its result differs from that of earlier ones in {what}"
        if not all(map(_is_close, ours, theirs)):
            return "it leaves other values in its operands than earlier ones did"
        verdict = ""
        if not built.is_small:
            break
    return verdict


def _difference(
    built: _ProbeGraph,
    values: list[Array],
    expected: list[Any],
    operands: list[Array],
    has_values: bool,
) -> str:
    """Name the first way in which NumPy's results differ from the graph's, or return ""."""
    if len(built.results) != len(expected):
        return "the number of its parts"
    remaining = iter(values)
    for ours, theirs in zip(built.results, expected, strict=True):
        if isinstance(ours, Tensor):
            value = next(remaining)
            if what := _difference_in_type(ours, value, theirs):
                return what
            if has_values and not _is_close(value, np.asarray(theirs)):
                return "its values"
            for tensor, operand in zip(built.inputs, operands, strict=True):
                is_view = ours.storage is tensor.storage and not ours.type.scalar
                if value.size and is_view != np.may_share_memory(theirs, operand):
                    return "whether it is a view"
        elif isinstance(ours, Sym):
            if type(theirs) is not int:
                return "its class"
        elif type(ours) is not type(theirs) or repr(ours) != repr(theirs):
            return "its values"
    return ""


def _difference_in_type(ours: Tensor, value: Array, theirs: Any) -> str:
    if isinstance(theirs, np.ndarray | np.generic) and theirs.dtype != ours.dtype:
        return "its dtype"
    if type(theirs) is not ours.type.cls:
        return "its class"
    array = np.asarray(theirs)
    if array.shape != value.shape:
        return "its shape"
    if ours.shape == array.shape and _axis_order(TensorType.of(array)) != _axis_order(ours.type):
        return "its memory order"
    return ""


def _axis_order(type: TensorType) -> list[bool]:
    steps = [abs(step) for step in type.strides if isinstance(step, int) and step]
    return [first > second for first, second in itertools.combinations(steps, 2)]


def _is_close(ours: Array, theirs: Array) -> bool:
    """Compare arrays. Rounding may differ, so floats need agree only to half of their digits."""
    if ours.dtype.kind not in "fc":
        return np.array_equal(ours, theirs)
    if ours.dtype.kind == "c":  # Which part of a product is lost depends on BLAS.
        ours, theirs = (np.where(np.isfinite(each), each, np.nan) for each in (ours, theirs))
    tolerance = math.sqrt(np.finfo(ours.dtype).eps)
    return np.allclose(ours, theirs, tolerance, tolerance, equal_nan=True)
