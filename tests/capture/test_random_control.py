"""Random programs of loops, branches, aliases and swaps, against plain Python."""

import itertools
import random
import warnings

import numpy as np
import pytest

import pijit
from support import assert_same, outcome

ARRAYS, NUMBERS = "abc", "stk"


class Generator:
    """Arrays hold six small numbers, and every loop ends."""

    def __init__(self, seed):
        self.rng, self.indices, self.counters = random.Random(seed), [], itertools.count()
        self.result = ", ".join(self.rng.sample(ARRAYS + NUMBERS, 3))
        self.rarely = self.rng.choice([1, 0.3, 0])
        """How often a statement may rebind an array. Writes after that often end in a break."""

    def pick(self, *makers):
        return self.rng.choice(makers)()

    def name(self):
        return self.rng.choice(ARRAYS)

    def index(self):
        plain = [str(self.rng.randrange(-3, 6)), "k % 6", f"int({self.name()}[1]) % 6"]
        shifted = [f"{i}{more}" for i in self.indices for more in ("", "", " - 1", " // 2")]
        return self.rng.choice(plain + shifted)

    def number(self, depth=2):
        if not depth:
            element = f"{self.name()}[{self.index()}]"
            constant = self.rng.choice(["0", "1", "2", "0.5", "-3"])
            return self.rng.choice([*NUMBERS, element, element, constant, *self.indices])
        left, right = self.number(depth - 1), self.number(self.rng.randrange(depth))
        return self.pick(
            lambda: left,
            lambda: f"({left} {self.rng.choice('+-')} {right})",
            lambda: f"({left} * {right} % 7)",
            lambda: f"{self.rng.choice(['min', 'max'])}({left}, {right})",
            lambda: f"({left} if {self.test(0)} else {right})",
            lambda: f"{self.name()}[{self.index()} :].sum()",
            lambda: f"{self.rng.choice(['abs', 'float', 'int'])}({left})",
        )

    def test(self, depth=1):
        if depth and self.rng.random() < 0.4:
            joint = self.rng.choice(["and", "or", "and not"])
            return f"({self.test(0)} {joint} {self.test(depth - 1)})"
        return f"{self.number(0)} {self.rng.choice(['<', '>=', '==', '!='])} {self.number(0)}"

    def simple(self):
        x, y, z = self.rng.sample(ARRAYS, 3)
        cut = self.index()
        rebinding = [
            lambda: f"{x} = ({self.name()} + {self.number(1)}) % 5",
            lambda: f"{x} = {y}",
            lambda: f"{x} = {y}.copy()",
            lambda: f"{x} = {y}[::-1]",
        ]
        return self.pick(
            *rebinding * (self.rng.random() < self.rarely),
            lambda: f"{x}, {y} = {y}, {x}",
            lambda: f"{x}, {y}, {z} = {y}, {z}, {x}",
            lambda: f"{x}[{cut}] = {self.number()}",
            lambda: f"{x}[{cut} :] = ({self.name()}[{cut} :] + 1) % 4",
            lambda: f"{x} -= {y} > {x}",
            lambda: f"{self.rng.choice('st')} = {self.number()}",
            lambda: f"{self.rng.choice('st')} += {self.number(1)}",
            lambda: "k += 1",
        )

    def block(self, depth, in_loop):
        count = self.rng.randint(1, 3)
        return ["  " + line for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        kind = self.rng.random() if depth else 1
        if kind < 0.2:
            lines = [f"if {self.test()}:", *self.block(depth - 1, in_loop)]
            return lines + ["else:", *self.block(depth - 1, in_loop)] * (kind < 0.1)
        if kind < 0.3:
            leave = ["break", "continue"] * in_loop + [f"return {self.result}"]
            return [f"if {self.test()}:", f"  {self.simple()}", f"  {self.rng.choice(leave)}"]
        if kind < 0.48:
            name = f"i{next(self.counters)}"
            bounds = self.rng.choice(["6", "1, 6", "5, -1, -1", "2", "n", self.index()])
            self.indices.append(name)
            body = self.block(depth - 1, True)
            self.indices.pop()
            return [
                f"for {name} in range({bounds}):",
                *body,
                *["else:", "  k += 2"] * (kind < 0.32),
            ]
        if kind < 0.56:
            name = f"w{next(self.counters)}"
            head = [f"{name} = 0", f"while {name} < 7 and {self.test()}:", f"  {name} += 1"]
            return head + self.block(depth - 1, True)
        return [self.simple()]

    def program(self):
        start = ["def f(a, b, n):", "  c, s, t, k = a + 1, 0, b[0], 1"]
        if self.rng.random() < 0.5:
            start.append("  a, b = a.copy(), b * 2")
        return "\n".join(
            [*start, *self.block(3, False), *self.block(2, False), f"  return {self.result}"]
        )


def shares(values):
    arrays = [x for x in values if isinstance(x, np.ndarray)]
    return [np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2)]


def compare(seed, backend="numpy", **options):
    scope, source = {}, Generator(seed).program()
    exec(source, scope)
    jitted, rng = pijit.jit(scope["f"], backend=backend, **options), np.random.default_rng(seed)
    for n in (5, 3, 0, 6):
        start = rng.integers(-2, 5, (2, 6)).astype(float)
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*recompiled", pijit.PijitWarning)
            actual, expected = (outcome(f, [*map(np.copy, start), n]) for f in (jitted, scope["f"]))
        if isinstance(actual[0], Exception) and type(actual[0]) is not type(expected[0]):
            raise actual[0]
        flat = [[*x[0], *x[2]] if type(x[0]) is tuple else x[2] for x in (actual, expected)]
        assert shares(flat[0]) == shares(flat[1]), source
        for values in flat:  # A copy that stands for a view of a dead array has other strides.
            dense = {id(x): x.copy() for x in values if isinstance(x, np.ndarray)}
            values[:] = [dense.get(id(x), x) for x in values]
        assert_same(*flat, path=source)
    return jitted.stats


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (30, 60, 90))]
)
def test_random_control_flow_matches_plain_python(first):
    all_stats = [compare(seed) for seed in range(first, first + 30)]
    assert sum(stats.breaks == 0 for stats in all_stats) >= 15


@pytest.mark.parametrize("backend", ["sim", "native"])
def test_random_control_flow_in_tiles_of_two(backend):
    """So that trips have several tasks, which the simulator stitches and checks for races."""
    assert sum(compare(seed, backend, tiles=(2,)).graphs > 0 for seed in range(200, 212)) >= 10
