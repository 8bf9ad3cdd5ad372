"""Native loops over awkward shapes and layouts, and the accuracy of their sums."""

import itertools

import numpy as np
import pytest

import pijit
from everyday import EVERYDAY
from layouts import REGISTERS, SEEDS, operand
from pijit.native.llvm import registers
from support import check

SIZES = (1, 2, 3, 3, 4, 7, 8, 13, 31, 64, 67, 130, 300, 1031, 5000, 70_001)
DTYPES = ("f4", "f4", "f8", "f8", "i8", "i4", "i2", "i1", "u1", "u2", "?", "f2")
EXPRESSIONS = (
    *("np.logical_xor.reduce(x, {a})", "(d := x + y.max({axes}, keepdims=True)).max(), d.min({a})"),
    *("x.sum({axes})", "x + (x * x).sum({axes}, keepdims=True)", "y.argmin(keepdims=True)"),
    *("(x * y.take([0], 0)).sum(-1)", "(x * y[0]).max(-1).T + np.arange(len(x))"),
    # An operator would reuse a large temporary, and so take its memory order.
    *("np.multiply(np.add(x, 1j * y), x)", "np.stack([x, y], -1)", "np.add(x, 1j * y).sum({a})"),
    *("x.sum({a})", "x.max({a})", "y.min({a})", "x.argmax({a})", "y.argmin({a})", "x.sum()"),
    *("(x > 2).any({a})", "(x >= y).all({a})", "np.count_nonzero(x, {a})", "x.argmax()"),
    *("(x * y).sum({axes})", "y.max({axes})", "x.sum({a}, dtype=float)", "x + y", "x.T.copy()"),
    *("x * x.max({a}, keepdims=True)", "x + y.sum({a}, keepdims=True)", "np.flip(x, {a}).copy()"),
    *(
        "x.min({a}) + x.max({a})",
        "(x * y).sum({a}).max()",
        "(x == y.max({a}, keepdims=True)).sum()",
    ),
    *("x.take(np.arange(x.shape[{a}]) // 2, {a})", "x.ravel()[(y > 0) * -1]"),
    *("np.floor(np.sqrt(abs(y.take([0], {a}) * 1.0))) * x", "np.stack([x, y, x], -1)"),
    *("(z := x // 2), z.sum({a}), z.argmin({a})", "np.add(x, x.max({a}, keepdims=True), out=x)"),
)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_loops(seed, monkeypatch):
    monkeypatch.setattr(registers, "host", lambda: REGISTERS[seed % 4])
    rng = np.random.default_rng(seed)
    while np.prod(shape := rng.choice(SIZES, rng.integers(1, 4))) > 700_000:
        pass
    dtype = rng.choice(DTYPES[:-1] if np.prod(shape) > 200 else DTYPES)
    lines = [
        expression.format(
            a=rng.integers(len(shape)), axes=tuple(map(int, rng.permutation(len(shape))[:2]))
        )
        for expression in rng.choice(EXPRESSIONS, 3, replace=False)
    ]
    print(source := f"lambda x, y: ({', '.join(lines)})", shape, dtype)

    def make():
        own = np.random.default_rng(seed)
        x, y = (operand(own, shape, dtype) for _ in range(2))
        if x.dtype.kind == "f" and seed % 5 == 0:
            x[tuple(own.integers(shape))], y[tuple(own.integers(shape))] = np.nan, -np.inf
        elif x.dtype.kind != "b":  # One extreme, far from the start.
            x[tuple(own.integers(shape))] = 100
        return x, y

    options = {"backend": "native", "fullgraph": True, "dynamic": seed % 3 == 0}
    assert check(eval(source, {"np": np}), make=make, **options).graphs == 1


def test_reductions_in_a_row_share_a_merged_axis_only_once():
    def program(x):
        spread = np.broadcast_to(x.sum(2, keepdims=True), x.shape)
        return x.sum(2).sum(0).sum(0), x.max((1, 2)), spread.sum(2)

    x = np.arange(9 * 10 * 11.0).reshape(9, 10, 11)
    assert check(program, x, backend="native", fullgraph=True).graphs == 1


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_argmax_of_a_long_vector_is_the_first_one(dynamic):
    jitted = pijit.jit(lambda x: (x.argmax(), (-x).argmin()), fullgraph=True, dynamic=dynamic)
    for value, places in itertools.product(
        [1, np.nan], [[0], [70_000], [2047, 2048], [8192, 60_000]]
    ):
        x = np.zeros(70_001, np.float32)
        x[-1], x[places] = 1, value
        assert jitted(x) == (places[0], places[0])
    assert jitted.stats.compiles == 1


def test_stores_to_neighbouring_elements_leave_the_others_alone():
    def program(image, x):
        image[:, 0], image[:, 1] = x, -x
        pairs = np.stack([x, x + 1], -1)
        return pairs, (x + 2j * x)[::-1] * 1j

    for channels in (2, 3):
        args = np.full((77, channels), 9, np.float32), np.arange(77, dtype=np.float32)
        assert check(program, *args, backend="native", fullgraph=True).graphs == 1


def test_a_parity_does_not_stop_at_the_first_true():
    flags = np.arange(1000) % 333 == 0
    assert check(lambda x: np.logical_xor.reduce(x), flags, backend="native").graphs == 1


@pytest.mark.parametrize("name", list(EVERYDAY)[::3])
def test_everyday_program(name):
    function, make_args = EVERYDAY[name]
    args = make_args("small", np.random.default_rng(0))
    stats = check(function, *args, backend="native", fullgraph=True)
    assert (stats.graphs, stats.host_ops) == (1, 0)


@pytest.mark.parametrize("dynamic", [False, True])
def test_narrow_counters_do_not_overflow(dynamic):
    def totals(*arrays):
        return [x.sum(axis) for x in arrays for axis in (0, 1)]

    ends = [True, np.uint8(255), np.int8(-128), np.uint16(65535)]
    arrays = [np.full((300, 8255) if dynamic else (300, 8191), end) for end in ends]
    assert check(totals, *arrays, backend="native", fullgraph=True, dynamic=dynamic).graphs == 1


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="needs a wider type to compare with")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_are_at_least_as_accurate_as_numpys(dtype, dynamic):
    """Equal terms round the same way every time, which shows a long running sum up."""

    def sums(rows, short, long, columns):
        return rows.sum(1), short.sum(1), long.sum(1), columns.sum(0)

    rng, jitted = np.random.default_rng(0), pijit.jit(sums, fullgraph=True, dynamic=dynamic)
    shapes = (300, 3001), (2000, 100), (70, 40_000), (3000, 301)
    for spread in (1, 0):
        exact = [
            rng.random((1, c) if c == 301 else (r, 1)) + spread * rng.random((r, c))
            for r, c in shapes
        ]
        arrays = [x.astype(dtype) for x in exact]
        results = jitted(*arrays), sums(*arrays), sums(*(x.astype(np.longdouble) for x in arrays))
        for ours, theirs, truth in zip(*results, strict=True):
            assert np.abs(ours / truth - 1).mean() <= 1.05 * np.abs(theirs / truth - 1).mean()


@pytest.mark.parametrize("seed", range(4))
def test_positions_are_compared_with_any_number(seed, monkeypatch):
    monkeypatch.setattr(registers, "host", lambda: REGISTERS[seed])

    def compare(bounds, x):
        places, column = np.arange(x.shape[1]), bounds[:, None]
        tests = places < column, column <= places, places == column, column != places
        return *tests, np.where(places > column, x, 0), (column >= places).sum(1)

    bounds = np.array([-(2**63), -(2**32), -1, 0, 1, 7, 8, 31, 32, 36, 37, 2**32 + 3, 2**63 - 1])
    x = np.ones((len(bounds), 37 + seed // 2 * 40_000), "f4")
    check(compare, bounds, x, backend="native", fullgraph=True, exact=True, dynamic=seed % 2 == 1)


def test_int64_and_float64_convert_exactly_without_an_instruction(monkeypatch):
    monkeypatch.setattr(registers, "host", lambda: REGISTERS[2])
    rng, limits = np.random.default_rng(0), np.iinfo(np.int64)
    drawn = rng.integers(limits.min, limits.max, 64 * 40) >> np.arange(64).repeat(40)
    edges = [sign * (2**n + step) for n in range(63) for step in (-1, 0, 1, 3) for sign in (1, -1)]
    whole = np.concatenate([drawn, edges, [limits.min, limits.max]])
    floats = np.concatenate([whole / 4, [-0.0, 0.5, np.nan, np.inf, 2.0**63, -(2.0**64)]])

    def convert(whole, floats):
        return whole.astype(np.float64), floats.astype(np.int64)

    check(convert, whole, floats, backend="native", fullgraph=True, exact=True)
    jitted = pijit.jit(convert)
    with pytest.warns(RuntimeWarning, match="invalid value encountered in cast"):
        jitted(whole, floats)
