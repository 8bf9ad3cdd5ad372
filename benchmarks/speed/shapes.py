"""The workloads on a second shape, beside a compile that has met only that shape."""

import copy
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import pijit
from kernels import IN_PLACE, WORKLOADS
from pijit.dispatch import hot_shapes
from speed import tables, timing
from speed.contenders import Args, Function
from speed.tables import Choices

MOST_CALLS = 100


def _shortened(args: Args, step: int) -> Args:
    """Return the arguments with fewer tokens, rows or points in the first, and in those like it."""
    shape = args[0].shape
    axis = len(shape) - 2 if len(shape) > 2 else 0
    length = shape[axis] - step

    def cut(x: Any) -> Any:
        is_cut = isinstance(x, np.ndarray) and (x.shape == shape or x.shape == shape[:1])
        return x.take(range(length), axis) if is_cut else x

    return tuple(map(cut, args))


def _after_others(plain: Function, args: Args) -> Any:
    """Return the function jitted, and compiled with symbols for the sizes that have changed."""
    jitted = pijit.jit(plain)
    for step in (8, 16):
        jitted(*copy.deepcopy(_shortened(args, step)))
    return jitted


def _calls_until_hot(jitted: Any, args: Args) -> int | None:
    """Call until the shape has a compile of its own, and return the number of that call."""
    compiles = jitted.stats.compiles
    for number in range(MOST_CALLS):
        jitted(*copy.deepcopy(args))
        if jitted.stats.compiles > compiles:
            return number + 1
    return None


def second_shape(choices: Choices) -> None:
    columns = ("as the first shape, ms", "with symbols", "compiled again at call", "from then on")
    tables.header("The share of its speed that a later shape keeps", "program", *columns)
    for name in choices.among(WORKLOADS):
        plain, make_args = WORKLOADS[name]
        args = make_args("large", np.random.default_rng(0))
        first, general, hot = pijit.jit(plain), *(_after_others(plain, args) for _ in range(2))
        first(*copy.deepcopy(args))
        hot_at = _calls_until_hot(hot, args)
        arguments = partial(copy.deepcopy, args) if name in IN_PLACE else partial(tuple, args)
        trials = {"first": first, "general": general, "hot": hot}
        with patch.object(hot_shapes, "MOST_HOT_SHAPES", 0):
            race = timing.race(
                {key: timing.trial(each, arguments) for key, each in trials.items()}, choices.runs
            )
        kept = [f"{race.speed_up(key, over='first'):.0%}" for key in ("general", "hot")]
        milliseconds = tables.milliseconds(race.seconds("first"))
        tables.row(name, milliseconds, kept[0], hot_at or f"over {MOST_CALLS}", kept[1])
