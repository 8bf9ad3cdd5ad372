"""Ranks an op's operands by how likely each is to be why its result is what it is."""

import math
import operator
from typing import Any

import numpy as np

from pijit.checkpoints.arrays import Array
from pijit_inspector.queries.run.origins.notes import Notes, innermost
from pijit_inspector.queries.run.origins.records import NUMBERS, Element, Kind, Seen

_SAMPLE, _MANY = 4096, 16
_RARE = 0.1
_WRONG_SIGN, _ZERO = 1000.0, 500.0
"""These outweigh any ratio of sizes that is likely, which is measured by its logarithm."""


def weights(terms: Array, total: Any) -> Array:
    """Weigh the terms of a sum. One that gives the sum its sign outweighs all that do not."""
    sizes = np.abs(terms.astype(complex if terms.dtype.kind == "c" else float))
    if terms.dtype.kind != "c" and total != 0 and total == total:
        sizes = np.where((terms > 0) == (total > 0), sizes, -1 / (1 + sizes))
    return np.where(np.isnan(sizes), np.inf, np.minimum(sizes, np.finfo(float).max))


def heaviest(terms: Array, total: Any, count: int) -> list[int]:
    """Return the places of the largest few terms of a sum, in the order of their weights."""
    flat = weights(terms, 0).ravel()
    best = np.argpartition(-flat, count)[:count] if flat.size > _SAMPLE else np.arange(flat.size)
    best = best[np.argsort(-flat[best], kind="stable")][:count]
    return list(map(int, best[np.argsort(-weights(terms.flat[best], total), kind="stable")]))


def _sample(notes: Notes, element: Element) -> Array:
    """Return some finite elements from all over the array that an element is in."""
    seen, _, clock = innermost(element)
    while isinstance(seen.origin, Seen):
        seen = seen.origin
    if seen.function is operator.getitem and isinstance(seen.value, NUMBERS):
        seen, clock = seen.operands[0], seen.clock
    array = np.atleast_1d(notes.contents(seen, clock))
    sample: Array = array.flat[:: array.size // _SAMPLE | 1].astype(complex)
    return sample[np.isfinite(sample)]


def _outlying(notes: Notes, terms: list[Element], signs: list[int], total: float) -> list[float]:
    """Say how far each term lies outside the bulk of its array, towards where the sum has gone.

    A term counts only if that is a fair part of the sum.
    """
    samples = [sign * _sample(notes, each).real for sign, each in zip(signs, terms, strict=True)]
    if not all(each.size for each in samples) or max(each.size for each in samples) < _MANY:
        return [0.0] * len(terms)
    lows, usual, highs = np.transpose([np.quantile(x, [_RARE, 0.5, 1 - _RARE]) for x in samples])
    values = np.array([float(notes.value_of(each)) for each in terms]) * signs
    beyond = values - highs if total > usual.sum() else lows - values
    return [each if each > _RARE * abs(total) else 0.0 for each in beyond]


def _oddness(notes: Notes, element: Element) -> tuple[float, float]:
    """Compare an element with the rest of its array.

    Return a score that holds whatever the op, and the logarithm of its size over the usual one.
    """
    value = notes.value_of(element)
    if not isinstance(value, NUMBERS) or (type(value) is int and value.bit_length() > 1000):
        return 0.0, 0.0
    size, sample = float(abs(complex(value))), _sample(notes, element)
    if not 0 < size < math.inf:
        return _ZERO * (not size), 0.0
    if sample.size < 2:  # A lone number has nothing to stand out from, so it only breaks ties.
        return 1e-6 * (abs(math.log(size)) + 100 * (value.real < 0)), 0.0
    if not (sample := sample[sample != 0]).size:
        return 0.0, 0.0
    has_rare_sign = np.mean((sample.real < 0) == (value.real < 0)) < _RARE
    usual = float(np.median(np.abs(sample)))
    return 0.01 + _WRONG_SIGN * bool(has_rare_sign), math.log(size) - math.log(usual)


def _of_a_product(notes: Notes, op: str, terms: list[Element]) -> list[float]:
    """Score most the factor that has done most to make a product so large, or so small."""
    scores, sizes = np.reshape([_oddness(notes, each) for each in terms], (-1, 2)).T
    if op == "div":
        sizes = sizes * [1, -1]
    return list(scores + (sizes * np.sign(sizes.sum()) if op in ("mul", "div") else abs(sizes)))


def _alarm(value: Any) -> int:
    if not isinstance(value, float | complex | np.inexact):
        return 0
    return 2 if value != value else int(not np.isfinite(value))


def _of_a_sum(notes: Notes, terms: list[Element], signs: list[int], total: Any) -> list[float]:
    values = np.array([notes.value_of(each) for each in terms])
    if values.dtype.kind == "c":
        return list(weights(values, total))
    outlying = _outlying(notes, terms, signs, float(total))
    return outlying if any(outlying) else list(weights(values.astype(float) * signs, total))


def ranked(
    notes: Notes, op: str, result: Any, terms: list[Element], is_update: bool = False
) -> list[Element]:
    """Return the operands of an elementwise op, the likely cause first.

    ``is_update`` says that the result takes the place of the first.
    """
    values = [notes.value_of(each) for each in terms]
    if op in ("add", "sub"):
        scores = _of_a_sum(notes, terms, [1, -1 if op == "sub" else 1], result)
        if is_update and values[0].real * result.real < 0:  # The change has taken it past zero.
            scores[1] = math.inf
    else:
        scores = _of_a_product(notes, op, terms)
    if op in ("div", "floordiv", "mod") and values[1] == 0:
        scores[1] = math.inf

    def rank(place: int) -> tuple[int, bool, float]:
        is_constant = terms[place].seen.kind is Kind.CONSTANT
        return _alarm(values[place]) * bool(_alarm(result)), not is_constant, scores[place]

    return [terms[each] for each in sorted(range(len(terms)), key=rank, reverse=True)]
