"""Makes a host op of a pure call, whose result types are found by trying it on made-up data.

Symbolic sizes are tried at several values. A result's size is then the formula of the operands'
sizes that fits every trial, or else a new symbol. ``ir.host.run`` confirms the types on each call,
so a wrong guess costs time but never a result.
"""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pijit.emitter.building.graph_builder import MAX_CONSTANT_SIZE, MAX_RANK, GraphBuilder
from pijit.emitter.building.tensor import LateScalar, Tensor, Unsupported
from pijit.emitter.calls.arguments import as_constant, as_dtype, leaves, map_leaves
from pijit.errors import IRError
from pijit.ir import host, layout, ops
from pijit.ir.arrays import strided_array
from pijit.ir.symbolic import Dim, Sym, product, resolve, static_all, symbol, symbols_in
from pijit.ir.symbolic import call as symbolic
from pijit.ir.types import PYTHON_DTYPES, TensorType, is_supported
from pijit.utils import redaction
from pijit.utils.interrupts import raise_if_interrupt
from pijit.utils.muting import muted

MAX_TRIAL_SIZE = 2**26
MAX_DIMS_IN_FORMULAS = 12
_CONSTANT_PARAMETERS = {"axis", "axes", "axis1", "axis2", "keepdims", "out", "overwrite_input"}
_OPTIONS = frozenset(
    """
    quicksort mergesort heapsort stable introselect sort table left right big little raise wrap clip
    C F A K L U fro nuc reduced complete r raw backward ortho forward full same valid xy ij f b fb
    auto fd doane scott stone rice sturges sqrt linear lower higher midpoint nearest inverted_cdf
    averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull
    median_unbiased normal_unbiased constant edge linear_ramp maximum mean median minimum reflect
    symmetric empty even odd no equiv safe same_kind unsafe greedy optimal cpu
    """.split()  # noqa: SIM905
)
"""The words that NumPy's functions take as options. None of them is a secret."""
_Filler = Callable[[TensorType, int], Any]


@cache
def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


class _HostOperand(Struct, frozen=True):
    """An argument that reaches the call through the graph, and not through its text."""

    index: int
    tensor: Tensor
    value: Any = None
    """The constant or the symbolic int that the tensor holds, if that is known."""


class _Trial(NamedTuple):
    """One call on made-up operands: the sizes that it had, and what it gave."""

    symbols: dict[str, int]
    result: Any
    types: list[TensorType]


def _varied_values(type: TensorType, index: int) -> Any:
    """Make up values: ascending, between 0 and 1 if inexact, and positive definite if square.

    Integers stay small, since they may be counts of what the call allocates.
    """
    shape = static_all(type.shape)
    count = math.prod(shape)
    if type.dtype.kind == "b":
        return np.arange(count).reshape(shape) % 2
    if type.dtype.kind in "iu":
        return np.minimum(np.arange(count), 7).reshape(shape) + (1 if shape else index + 1)
    steps = np.cumsum(np.random.default_rng(index).uniform(0.5, 1.5, count + 1))
    values = (steps[:-1] / steps[-1]).reshape(shape) if shape else (index + 1) / (index + 2)
    is_square = len(shape) >= 2 and shape[-2] == shape[-1]
    return values + shape[-1] * np.eye(shape[-1]) if is_square else values


def _zero(type: TensorType, index: int) -> int:
    """Fill with 0, as a last resort: a function may divide by it, and LAPACK complains of NaN."""
    return 0


_FILLERS: tuple[_Filler, ...] = (
    _varied_values,
    lambda type, index: 1,
    lambda type, index: _varied_values(type, index) + 8 * (index % 3 + 1),
)


def _dummy(type: TensorType, values: Any) -> Any:
    """Return a made-up operand. It is read-only, so a call that would write fails its trial."""
    array = strided_array(type, np.asarray(values))
    array.flags.writeable = False
    return type.value_of(array)


class _HostCallBuilder:
    """Splits a call's arguments into operands and constants, and tries the call."""

    def __init__(self, emitter: GraphBuilder, function: Callable[..., Any]) -> None:
        self.emitter, self.function = emitter, function
        self.operands: list[_HostOperand] = []
        self.args: tuple[Any, ...] = ()
        self.kwargs: dict[str, Any] = {}

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        def read(name: str, value: Any) -> Any:
            if name == "out" and value is not None:
                raise Unsupported("a host op cannot write to out")
            is_constant = name in _CONSTANT_PARAMETERS
            return map_leaves(self._leaf, map_leaves(as_constant, value) if is_constant else value)

        signature = signature_of(self.function)
        parameters = signature.parameters.values() if signature else ()
        positional = (p.name for p in parameters if p.kind < p.VAR_POSITIONAL)
        names = itertools.chain(positional, itertools.repeat(""))
        self.args = tuple(map(read, names, args))
        self.kwargs = {name: read(name, value) for name, value in kwargs.items()}

    def _leaf(self, value: Any) -> Any:
        """Return one argument as a constant for the call's text, or as a new operand."""
        emitter = self.emitter
        known: Any = None
        if isinstance(value, LateScalar) and value.type in (int, bool):
            value = value.dim() if value.type is int else value.pin()
        if type(value) is range and not value[MAX_CONSTANT_SIZE:]:
            return list(value)
        if type(value) is str and not self._may_hold(value):
            raise Unsupported("a host op cannot take a string that the source does not spell out")
        if type(value) is type:
            return as_dtype(value)
        if isinstance(value, Sym):
            tensor, known = emitter.emit(ops.SCALAR, value=value, python=True), value
        elif isinstance(value, LateScalar | complex | np.generic):
            tensor = emitter.tensor(value)
            is_python = not isinstance(value, np.generic)
            tensor = Tensor(replace(tensor.type, python=is_python), tensor.storage)
            known = None if isinstance(value, LateScalar) else value
        elif isinstance(value, Tensor):
            tensor = value
        else:
            return value
        self.operands.append(_HostOperand(len(self.operands), tensor, known))
        return self.operands[-1]

    def _may_hold(self, text: str) -> bool:
        """Return whether a string may go into the graph, which a trace stores unredacted."""
        is_option = text in _OPTIONS or self.function is np.einsum
        return is_option or not redaction.is_tracing() or redaction.is_public(text)

    def _arguments_with(self, values: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        def fill(leaf: Any) -> Any:
            return values[leaf.index] if isinstance(leaf, _HostOperand) else leaf

        return map_leaves(fill, self.args), {k: map_leaves(fill, v) for k, v in self.kwargs.items()}

    def text(self, name: str) -> str:
        places = [host.Placeholder.of(each.index, each.tensor.type) for each in self.operands]
        try:
            text = host.format_call(
                host.register(name, self.function), *self._arguments_with(places)
            )
            host.parse_call(text)
        except IRError as error:
            raise Unsupported(str(error)) from None
        return text

    def attempt(self, symbols: dict[str, int], filler: _Filler) -> _Trial:
        """Make the call once, on operands of these sizes that ``filler`` fills."""
        given = []
        for each in self.operands:
            type = each.tensor.type.at(symbols)
            shape = static_all(type.shape)
            if min(shape, default=0) < 0 or math.prod(shape) > MAX_TRIAL_SIZE:
                raise Unsupported("the operands are too large to find the result's type by trial")
            with np.errstate(all="ignore"):
                if each.value is None:
                    given.append(_dummy(type, filler(type, each.index)))
                else:
                    given.append(resolve(each.value, symbols))
        args, kwargs = self._arguments_with(given)
        try:
            with muted(), np.errstate(all="ignore"):
                result = self.function(*args, **kwargs)
        except Exception as error:
            raise_if_interrupt(error)
            invalid = isinstance(error, TypeError | np.exceptions.AxisError)
            raise Unsupported(f"a trial of the call raised {error!r}", invalid) from None
        found = list(host.leaves(result))
        if result is None or not (found or isinstance(result, tuple | list)):
            raise Unsupported("the call has no result")
        types = [_type_of(value, [*given, *found[:place]]) for place, value in enumerate(found)]
        return _Trial(symbols, result, types)

    def trials(self, symbols: dict[str, int], every_filler: bool) -> list[_Trial]:
        """Try the call at these sizes until one filling works, or with every filling."""
        done: list[_Trial] = []
        refusals = []
        for filler in (*_FILLERS, _zero):
            if done and (filler is _zero or not every_filler):
                break
            try:
                done.append(self.attempt(symbols, filler))
            except Unsupported as refusal:
                refusals.append(refusal)
        if not done:
            raise refusals[0]
        return done


def _type_of(value: Any, others: Sequence[Any]) -> TensorType:
    """Return a trial result's type. It must share no memory with ``others``."""
    if type(value) in PYTHON_DTYPES:
        return TensorType.of_python(type(value))
    if not (type(value) is np.ndarray or isinstance(value, np.generic)):
        raise Unsupported(f"graphs do not hold a {type(value).__name__}")
    if not is_supported(value.dtype):
        raise Unsupported(f"graphs do not hold {value.dtype} values")
    if type(value) is np.ndarray:
        arrays = [other for other in others if type(other) is np.ndarray]
        if not value.flags.writeable or any(
            value is other or np.may_share_memory(value, other) for other in arrays
        ):
            raise Unsupported("the result of this form of the call shares memory")
    return TensorType.of(value)


def _size_choices(emitter: GraphBuilder, names: set[str]) -> Iterator[dict[str, int]]:
    """Yield sizes to try. Those that are equal now stay so at first, as the call may need it."""
    now = {name: emitter.sizes.example(symbol(name)) for name in sorted(names)}
    yield now
    if not now:
        return
    yield {name: value + 1 + value % 5 * 2 for name, value in now.items()}
    ranks = sorted(set(now.values()))
    yield {name: 2 + ranks.index(value) for name, value in now.items()}
    yield {name: 12 + 3 * (len(ranks) - ranks.index(value)) for name, value in now.items()}
    if len(ranks) < len(now):
        for names_in_order in (list(now), list(now)[::-1]):
            yield {name: 5 + 2 * place + place**2 for place, name in enumerate(names_in_order)}


def _formulas(dims: Sequence[Dim]) -> Iterator[Dim]:
    """Yield the expressions of the operands' sizes that a result's size is likely to be."""
    yield from dims
    for n in dims:
        yield from (n - 1, n + 1, n // 2 + 1, 2 * n - 2)
    for m, n in itertools.combinations(dims[:MAX_DIMS_IN_FORMULAS], 2):
        low, high = symbolic("min", m, n), symbolic("max", m, n)
        yield from (m + n, m * n, m + n - 1, low, high, high - low + 1)


class _SizeInference:
    """Finds an expression for each size of the results, from what the trials gave."""

    def __init__(self, call: _HostCallBuilder, trials: list[_Trial], varied_sizes: bool) -> None:
        self.sizes, self.trials, self.varied_sizes = call.emitter.sizes, trials, varied_sizes
        shapes = [each.tensor.shape for each in call.operands]
        numbers = [each.value for each in call.operands if isinstance(each.value, Sym)]
        constants = [x for x in leaves([call.args, [*call.kwargs.values()]]) if type(x) is int]
        every = [*itertools.chain(*shapes), *numbers, *map(product, shapes), *constants]
        self.dims = list(dict.fromkeys(every))
        self.new: dict[object, Sym] = {}
        self.told_apart = varied_sizes and any(
            len(set(trial.symbols.values())) == len(trial.symbols) for trial in trials
        )
        """Whether two sizes that agree in every trial can be taken to be one."""

    def size(self, seen: tuple[int, ...]) -> Dim:
        """Return a constant, a formula or a new symbol for a size with these trial values."""
        if len(set(seen)) == 1 and (self.varied_sizes or seen[0] == 1):
            return seen[0]
        fitting = [
            dim
            for dim in (_formulas(self.dims) if self.varied_sizes else ())
            if all(resolve(dim, t.symbols) == n for t, n in zip(self.trials, seen, strict=True))
        ]
        # Sizes that were equal in every trial cannot be told apart, unless they must stay equal.
        rivals = [dim for dim in fitting if dim in self.dims] or [
            dim for dim in fitting if symbols_in(dim) != symbols_in(fitting[0]) or dim is fitting[0]
        ]
        if rivals and all(self.sizes.equal(rivals[0], other) for other in rivals[1:]):
            return rivals[0]
        key = seen if self.told_apart and not fitting else len(self.new)
        if key not in self.new:
            self.new[key] = self.sizes.new("u")
        return self.new[key]

    def type(self, seen: Sequence[TensorType]) -> TensorType:
        if not seen[0].shape:
            return seen[0]
        shape = [
            self.size(sizes) for sizes in zip(*(static_all(t.shape) for t in seen), strict=True)
        ]
        telling = max(seen, key=lambda type: sum(size > 1 for size in static_all(type.shape)))
        return TensorType.dense(telling.dtype, shape, layout.copy_order(telling, "K"))


def call(
    emitter: GraphBuilder,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    sized_by_data: bool = False,
    why: str = "",
) -> Any:
    """Emit a host op, and return what ``function`` returns, with tensors for its values."""
    made = _HostCallBuilder(emitter, function)
    made.bind(args, kwargs)
    text, operands = made.text(name), [each.tensor for each in made.operands]
    sized_by_data |= any(
        each.value is None and _may_be_sizes(each.tensor) for each in made.operands
    )
    names = symbols_in(
        tuple((x.tensor.shape, x.tensor.type.strides, x.value) for x in made.operands)
    )
    first, *others = _size_choices(emitter, names)
    trials = made.trials(first, sized_by_data)
    if len(set(map(_kinds_of_result, trials))) > 1:
        raise Unsupported("the type of the result depends on the data")
    for symbols in others:
        try:
            trials += [
                t
                for t in made.trials(symbols, False)
                if _kinds_of_result(t) == _kinds_of_result(trials[0])
            ]
        except Unsupported:
            continue
    sizing = _SizeInference(made, trials, not others or any(t.symbols != first for t in trials))
    types = [sizing.type(seen) for seen in zip(*(trial.types for trial in trials), strict=True)]
    results = iter(emitter.call_host(text, operands, types, list(sizing.new.values()), why))
    return map_leaves(lambda leaf: None if leaf is None else next(results), trials[0].result)


def _may_be_sizes(x: Tensor) -> bool:
    return x.dtype.kind in "biu" and isinstance(count := x.type.size, int) and count <= MAX_RANK


def _kinds_of_result(trial: _Trial) -> tuple[Any, ...]:
    return tuple((type.cls, type.dtype, type.rank) for type in trial.types)


def call_typed(
    emitter: GraphBuilder,
    name: str,
    function: Callable[..., Any],
    operands: Sequence[Tensor],
    types: Sequence[TensorType],
    options: dict[str, Any] | None = None,
    why: str = "",
) -> list[Tensor]:
    """Emit a host op whose result types are known. ``options`` are its keyword arguments."""
    made = _HostCallBuilder(emitter, function)
    made.bind(operands, options or {})
    tensors = [each.tensor for each in made.operands]
    return emitter.call_host(made.text(name), tensors, types, (), why)
