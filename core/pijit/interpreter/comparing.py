"""Compares two machines, to check a replay against the checkpoint that it has arrived at."""

import collections
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pijit.checkpoints.heap import attributes_of, generator_state
from pijit.interpreter import objects
from pijit.interpreter.machine import Machine
from pijit.interpreter.placeholders import Placeholder

_NUMBERS = (np.ndarray, np.generic, float, complex, int)
_SEQUENCES = (list, tuple, collections.deque)
_DEEPEST = 40


def _of_numbers(one: Any, other: Any) -> float:
    one, other = np.asarray(one), np.asarray(other)
    if one.shape != other.shape or one.dtype != other.dtype:
        return math.inf
    if one.dtype.names:
        return max(_of_numbers(one[name], other[name]) for name in one.dtype.names)
    if one.dtype.kind not in "fc":
        return 0 if one.dtype.hasobject or np.array_equal(one, other) else math.inf
    if (are_same := (one == other) | (np.isnan(one) & np.isnan(other))).all():
        return 0
    scale = np.abs(other[np.isfinite(other)]).max(initial=0)
    error = float(np.abs(one[~are_same] - other[~are_same]).max() / scale)
    return error if 0 < error < math.inf else math.inf


class _Comparison:
    def __init__(self) -> None:
        self._seen: dict[tuple[int, int], tuple[Any, Any]] = {}

    def error(self, one: Any, other: Any, depth: int = 0) -> float:
        """Return the largest difference between two values, as a share of the second's scale."""
        kinds = type(one), type(other)
        if Placeholder in kinds or (id(one), id(other)) in self._seen or depth > _DEEPEST:
            return 0
        self._seen[id(one), id(other)] = one, other
        if all(issubclass(kind, _NUMBERS) for kind in kinds):
            return 0 if kinds == (int, int) and one == other else _of_numbers(one, other)
        if kinds[0].__name__ != kinds[1].__name__:
            return math.inf
        if isinstance(one, str | bytes):
            return 0 if one == other else math.inf
        parts = list(_parts(one)), list(_parts(other))
        if len(parts[0]) != len(parts[1]):
            return math.inf
        own = {*map(type, parts[0] + parts[1])}
        if len(own) == 1 and issubclass(own.pop(), float | np.number):
            return _of_numbers(*parts)
        return max((self.error(*pair, depth + 1) for pair in zip(*parts, strict=True)), default=0)


def _parts(value: Any) -> Iterator[Any]:
    if (state := generator_state(value)) is not None:
        yield state
    for kind in (each for each in _SEQUENCES if isinstance(value, each)):
        yield from kind.__iter__(value)
    if isinstance(value, dict):
        yield from dict.values(value)
    if objects.is_made(type(value)):
        own = attributes_of(value)
        yield from (own[name] for name in sorted(own) if not objects.is_special(name))


def differences(replayed: Machine, recorded: Machine) -> dict[str, float]:
    """Return each variable that differs, with its error. One that either lacks is left out."""
    frames = zip(replayed.frames[::-1], recorded.frames[::-1], strict=False)
    spaces = [(one.named(), other.named()) for one, other in frames if one.scope is other.scope]
    shared = replayed.modules.keys() & recorded.modules.keys()
    spaces += [(replayed.modules[x].globals, recorded.modules[x].globals) for x in shared]
    comparison, found = _Comparison(), dict[str, float]()
    with np.errstate(all="ignore"):
        for one, other in spaces:
            for name in (each for each in one if each in other and not objects.is_special(each)):
                if error := comparison.error(one[name], other[name]):
                    found[name] = max(error, found.get(name, 0))
    return found
