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


def _shortened(args: Args) -> Args:
    """Return the arguments with fewer tokens, rows or points in the first, and in those like it."""
    shape = args[0].shape
    alike = [shape] if shape[0] == shape[-1] else [shape, shape[:1]]
    axis = max(len(shape) - 2, 0)
    kept = range(shape[axis] - 8)
    return tuple(x.take(kept, axis) if getattr(x, "shape", ()) in alike else x for x in args)


def _called(plain: Function, *calls: Args) -> Any:
    """Return the function jitted, after these calls."""
    jitted = pijit.jit(plain)
    for args in calls:
        jitted(*copy.deepcopy(args))
    return jitted


def _call_that_compiles(jitted: Any, args: Args) -> int | str:
    """Go on calling until the shape has a compile of its own, and return that call's number."""
    compiles = jitted.stats.compiles
    for number in range(2, MOST_CALLS + 1):
        jitted(*copy.deepcopy(args))
        if jitted.stats.compiles > compiles:
            return number
    return f"over {MOST_CALLS}"


def second_shape(choices: Choices) -> None:
    columns = ("as the first, ms", "one size changed", "all changed", "once hot", "hot at call")
    tables.header("The share of its speed that a second shape keeps", "program", *columns)
    for name in choices.among(WORKLOADS):
        plain, make_args = WORKLOADS[name]
        args, small = (make_args(size, np.random.default_rng(0)) for size in ("large", "small"))
        earlier = {"first": [], "one": [_shortened(args)], "all": [small], "hot": [small]}
        jitted = {key: _called(plain, *calls, args) for key, calls in earlier.items()}
        hot_at = _call_that_compiles(jitted["hot"], args)
        arguments = partial(copy.deepcopy if name in IN_PLACE else tuple, args)
        trials = {key: timing.trial(each, arguments) for key, each in jitted.items()}
        with patch.object(hot_shapes, "MOST_HOT_SHAPES", 0):  # The others keep their symbols.
            race = timing.race(trials, choices.runs)
        kept = (f"{race.speed_up(key, over='first'):.0%}" for key in ("one", "all", "hot"))
        tables.row(name, tables.milliseconds(race.seconds("first")), *kept, hot_at)
