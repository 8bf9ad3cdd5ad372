"""The rules of sums of products: ``@``, ``dot``, ``einsum``, ``convolve`` and their like."""

import operator
from collections.abc import Callable, Hashable

import numpy as np

from pijit.checkpoints.arrays import Array
from pijit_inspector.queries.run.origins.memory import unravelled
from pijit_inspector.queries.run.origins.records import Element
from pijit_inspector.queries.run.origins.rules import causes
from pijit_inspector.queries.run.origins.rules.ops import Made, Op

Labels = list[Hashable]
"""Names the axes of an operand or of the result, as ``einsum`` does."""
_MOST_PRODUCTS = 3


def _batch(count: int) -> Labels:
    return list(range(-count, 0))


def _of_einsum(text: str, ranks: list[int]) -> tuple[list[Labels], Labels]:
    def labels(part: str, batch: int) -> Labels:
        before, dots, after = part.partition("...")
        return [*before, *_batch(batch if dots else 0), *after]

    inputs, arrow, output = text.replace(" ", "").partition("->")
    parts = inputs.split(",")
    batches = [rank - len(x.replace("...", "")) for x, rank in zip(parts, ranks, strict=True)]
    if not arrow:
        output = "..." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    return list(map(labels, parts, batches)), labels(output, max(batches))


def _of_matmul(left: int, right: int) -> tuple[list[Labels], Labels]:
    rows: Labels = ["i"] if left > 1 else []
    columns: Labels = ["k"] if right > 1 else []
    inputs = [[*_batch(left - 2), *rows, "j"], [*_batch(right - 2), "j", *columns]]
    return inputs, [*_batch(max(left, right) - 2), *rows, *columns]


def _of_tensordot(ranks: list[int], axes: list[list[int]]) -> tuple[list[Labels], Labels]:
    inputs: list[Labels] = [[(n, axis) for axis in range(rank)] for n, rank in enumerate(ranks)]
    for place, (left, right) in enumerate(zip(*axes, strict=True)):
        inputs[0][left] = inputs[1][right] = place
    return inputs, [x for each in inputs for x in each if isinstance(x, tuple)]


def _labels(op: Op, ranks: list[int]) -> tuple[list[Labels], Labels] | None:
    if op.function in (operator.matmul, np.matmul):
        return _of_matmul(*ranks)
    if op.name == "einsum":
        return _of_einsum(op.args[0], ranks)
    if op.name in ("dot", "inner", "vdot"):
        return _of_tensordot(ranks, [[-1], [-2 if op.name == "dot" and ranks[1] > 1 else -1]])
    if op.name == "tensordot":
        axes = op.named.get("axes", 2)
        pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
        return _of_tensordot(ranks, [list(np.atleast_1d(each).astype(int)) for each in pairs])
    if op.name == "trace":
        return [["i", "i"]], []
    return _of_tensordot(ranks, [[], []]) if op.name == "outer" and ranks == [1, 1] else None


def _summed(
    op: Op, name: str, terms: Array, factors: Callable[[int], list[Element]]
) -> Made | None:
    if not op.agrees(terms.sum(), np.abs(terms).sum()):
        return None
    best = causes.heaviest(terms, op.value, _MOST_PRODUCTS)
    groups = (causes.ranked(op.notes, "mul", terms.flat[each], factors(each)) for each in best)
    return Made(name, [x for group in groups for x in group], terms.size - len(best))


def contraction(op: Op) -> Made | None:
    if not op.is_numpys and op.function not in (operator.matmul, np.matmul):
        return None
    places = range(1, len(op.operands)) if op.name == "einsum" else range(len(op.operands))[:2]
    arrays = list(map(op.array, places))
    if not (found := _labels(op, [each.ndim for each in arrays])):
        return None
    inputs, output = found
    sizes: dict[Hashable, int] = {}
    for labels, array in zip(inputs, arrays, strict=True):
        for label, size in zip(labels, array.shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 0))
    shape = tuple(size for label, size in sizes.items() if label not in output)
    summed = (label for label in sizes if label not in output)
    along = dict(zip(summed, np.indices(shape, sparse=True), strict=True))
    along |= dict(zip(output, map(np.array, op.index), strict=True))
    keys = [
        tuple(along[x] * (size > 1) for x, size in zip(labels, array.shape, strict=True))
        for labels, array in zip(inputs, arrays, strict=True)
    ]
    terms = np.ones(shape, np.result_type(*arrays))
    for array, key in zip(arrays, keys, strict=True):
        terms = terms * array[key]

    def factors(term: int) -> list[Element]:
        at = unravelled(term, shape)
        indices = ([np.broadcast_to(each, shape)[at] for each in key] for key in keys)
        return [op.element(op.operands[n], x) for n, x in zip(places, indices, strict=True)]

    name = {"outer": "mul", "trace": "reduce_sum", "einsum": "einsum"}.get(op.name, "matmul")
    return _summed(op, name, np.asarray(terms), factors)


def convolution(op: Op) -> Made | None:
    if op.function not in (np.convolve, np.correlate):
        return None
    signal, kernel, is_flipped = op.array(0), op.array(1), op.function is np.correlate
    shorter, mode = min(len(signal), len(kernel)), op.named.get("mode")
    middle = shorter // 2 if is_flipped and len(kernel) > len(signal) else (shorter - 1) // 2
    starts = {"full": 0, "same": middle, "valid": shorter - 1}
    at = op.index[0] + starts[mode or ("valid" if is_flipped else "full")]
    lefts = np.arange(max(at - len(kernel) + 1, 0), min(at + 1, len(signal)))
    rights = len(kernel) - 1 - (at - lefts) if is_flipped else at - lefts

    def factors(term: int) -> list[Element]:
        return [
            op.element(op.operands[0], [lefts[term]]),
            op.element(op.operands[1], [rights[term]]),
        ]

    terms = signal[lefts] * (kernel.conj() if is_flipped else kernel)[rights]
    return _summed(op, op.name, terms, factors)
