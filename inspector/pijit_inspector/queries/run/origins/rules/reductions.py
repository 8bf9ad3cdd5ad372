"""The rules of reductions and running totals, and of differences along an axis."""

import math
from typing import Any

import numpy as np

from pijit.checkpoints.arrays import Array
from pijit_inspector.queries.run.origins import calls
from pijit_inspector.queries.run.origins.memory import unravelled
from pijit_inspector.queries.run.origins.records import Index
from pijit_inspector.queries.run.origins.rules import causes
from pijit_inspector.queries.run.origins.rules.ops import MOST_TERMS, Made, Op

_IR_NAMES = {"sum": "reduce_sum", "prod": "reduce_prod", "max": "reduce_max", "min": "reduce_min"}
_IR_NAMES |= {"any": "reduce_or", "all": "reduce_and"}
_ALIASES = {"amax": "max", "amin": "min", "fsum": "sum", "average": "mean", "vector_norm": "norm"}
_ALIASES |= {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_ALIASES |= {"logical_or": "any", "logical_and": "all"}
_ALIASES |= {"cumulative_sum": "cumsum", "cumulative_prod": "cumprod"}
_REDUCERS = "sum prod max min any all mean std var median ptp argmax argmin count_nonzero"
_REDUCE: dict[str, Any] = {name: getattr(np, name) for name in _REDUCERS.split()}
_REDUCE["norm"] = np.linalg.norm
_OF_PYTHON = (sum, max, min, any, all, math.fsum, math.prod)


def _deciding(name: str, terms: Array, result: Any) -> list[int] | None:
    """Return the places of the only terms that matter, if the reduction picks some."""
    if name in ("max", "argmax", "min", "argmin"):
        return [int(np.argmax(terms) if "max" in name else np.argmin(terms))]
    if name == "ptp":
        return [int(np.argmax(terms)), int(np.argmin(terms))]
    if name == "median" and result == result:
        order = np.argsort(terms, kind="stable")
        return sorted({int(order[(terms.size - 1) // 2]), int(order[terms.size // 2])})
    if name in ("any", "all") and bool(result) == (name == "any"):
        return [int(np.argmax(terms.astype(bool) == result))]
    return None


def _heaviest(name: str, terms: Array, result: Any) -> list[int]:
    if name in ("sum", "mean"):
        return causes.heaviest(terms, result, MOST_TERMS)
    numbers = terms.astype(complex)
    if name == "prod":
        numbers = np.log(np.abs(numbers))
    elif name in ("std", "var") and np.isfinite(numbers).all():
        numbers = numbers - numbers.mean()
    return causes.heaviest(numbers, 0, MOST_TERMS)


def _members(index: Index, shape: Index, axis: Any, is_running: bool) -> tuple[slice, ...]:
    """Return the part of an array that goes into one element of the result."""
    axes = range(len(shape)) if axis is None else [x % len(shape) for x in np.atleast_1d(axis)]
    kept = [each for each in range(len(shape)) if len(index) == len(shape) or each not in axes]
    at = dict(zip(kept, index, strict=False))
    if is_running and axis is not None:
        return tuple(slice(0 if x in axes else at[x], at[x] + 1) for x in range(len(shape)))
    return tuple(
        slice(0, None) if x in axes else slice(at[x], at[x] + 1) for x in range(len(shape))
    )


def _named(op: Op) -> tuple[str, bool, Any]:
    """Return a reduction's plain name, whether it gives a running result, and its axis."""
    if isinstance(ufunc := calls.owner_of(op.function), np.ufunc):
        name = _ALIASES.get(ufunc.__name__, "") if op.name in ("reduce", "accumulate") else ""
        return name, op.name == "accumulate", op.named.get("axis", 0)
    if op.function in _OF_PYTHON:
        return _ALIASES.get(op.name, op.name), False, 0
    is_ours = op.is_numpys and not isinstance(op.function, np.ufunc)
    name = _ALIASES.get(op.name, op.name).removeprefix("nan") if is_ours else ""
    return name.removeprefix("cum"), name.startswith("cum"), op.named.get("axis")


def reduction(op: Op) -> Made | None:
    name, is_running, axis = _named(op)
    if name not in _REDUCE or op.named.get("weights") is not None:
        return None
    array = op.array(0)
    part = _members(op.index, array.shape, axis, is_running)
    terms = np.ravel(array[part])
    is_used = np.ravel(np.broadcast_to(op.named.get("where", True), array.shape)[part]).copy()
    if op.name.startswith("nan"):
        is_used &= terms == terms
    if is_running and axis is None:
        is_used[op.index[0] + 1 :] = False
    places, terms = np.flatnonzero(is_used), terms[is_used]
    options = {key: op.named[key] for key in ("ddof", "ord") if key in op.named}
    found = _REDUCE[name](terms, **options)
    scale = np.abs(terms.astype(complex)).sum() if name in ("sum", "mean") else 0.0
    if not op.agrees(places[found] if name.startswith("arg") else found, scale):
        return None
    deciding = _deciding(name, terms, op.value)
    best = deciding or _heaviest(name, terms, op.value)
    corner = [each.start for each in part]
    indices = (np.add(corner, unravelled(places[each], array[part].shape)) for each in best)
    elements = [op.element(op.operands[0], each) for each in indices]
    in_ir = "scan" if is_running else _IR_NAMES.get(name, name)
    return Made(in_ir, elements, 0 if deciding else terms.size - len(best))


def difference(op: Op) -> Made | None:
    """The rule of ``diff`` and ``gradient``. An element's factor is what a lone 1 there gives."""
    if op.function not in (np.diff, np.gradient):
        return None
    array, reach = op.array(0), op.named.get("n", 2)
    near = {
        (*op.index[:axis], at, *op.index[axis + 1 :])
        for axis, middle in enumerate(op.index)
        for at in range(max(middle - reach, 0), min(middle + reach + 1, array.shape[axis]))
    }
    factors = {}
    for index in sorted(near):
        impulse = np.zeros(array.shape)
        impulse[index] = 1
        if factor := op.again([impulse, *op.args[1:]], op.keywords)[op.index]:
            factors[index] = factor
    terms = np.array([factor * array[index] for index, factor in factors.items()])
    if not op.agrees(terms.sum(), np.abs(terms).sum()):
        return None
    best, indices = causes.heaviest(terms, op.value, MOST_TERMS), list(factors)
    return Made(
        op.name, [op.element(op.operands[0], indices[x]) for x in best], len(terms) - len(best)
    )
