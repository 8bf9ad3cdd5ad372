"""Writes through arrays that view one block of memory."""

import random
import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import pijit
from support import BACKENDS, assert_same, outcome

STATEMENTS = [
    "{x} += {y}",
    "{x}[...] = {y}",
    "a *= 2; b += 3; c -= {x}",
    "{x} -= {y} * 2 + {z}",
    "np.add({y}, {z}, out={x})",
    "{x}[0] = {y}[-1]",
    "{x}[1:] = {y}[:-1] + 1",
    "{x}[{y} > {z}] = 7",
    "{x}[::-1] += {y}.sum()",
    "total = total + ({y} - {z}).max()",
    "for i in range(len({x})): {x}[i] = {y}[i - 1] + 1",
    "for _ in range(12): {x}[...] = {y} - 1",
    "if {z}.sum() % 2: {x} += {y}",
    "{x}[index] = {y}[0]",
]
"""The last fails its check if ``index`` is out of range, and the writes before it are undone."""


def entries_of(jitted):
    return jitted._dispatcher.compiler.entries


def random_program(rng):
    lines = [
        rng.choice(STATEMENTS).format(**{name: rng.choice("abc") for name in "xyz"})
        for _ in range(rng.randint(2, 5))
    ]
    body = "\n    ".join(["total = a.sum()", "a += b", *lines, "return total, a, b[1:], c is b"])
    scope = {"np": np}
    exec(source := f"def f(a, b, c, index):\n    {body}", scope)
    return scope["f"], source


def random_view(rng, whole, shape):
    """Return a view of this shape, which may be transposed, reversed, strided or reshaped."""
    x = whole[rng.choice(whole.dtype.names)] if whole.dtype.names else whole
    if len(shape) == 1:
        flat = x.T.reshape(-1) if np.isfortran(whole) else x.reshape(-1)
        x = rng.choice([flat, flat, x[rng.randrange(2)], x[:, rng.randrange(2)]])
    elif rng.random() < 0.3:
        x = x.T
    cuts = []
    for size in shape:
        start, step = rng.randrange(3), rng.choice([1, 1, 1, 2])
        cuts.append(slice(start, start + size * step, step))
    return x[tuple(cuts)][tuple(slice(None, None, rng.choice([1, 1, -1])) for _ in shape)]


def random_call(seed, dtype, rank):
    rng = random.Random(seed)
    whole = np.zeros((rng.randint(12, 13), 14), dtype, rng.choice("CCF"))
    for number, name in enumerate(dtype.names or [...]):
        whole[name] = np.arange(whole.size).reshape(whole.shape) % 23 + number
    shape = [rng.randint(2, 5) for _ in range(rank)]
    views = [random_view(rng, whole, shape) for _ in range(3)]
    return whole, (*views, np.array([1, rng.choice([0, 0, 9])]))


def check_random_views(seed, backend):
    """Return how many of the calls compiled their views as one block."""
    rng = random.Random(seed)
    plain, source = random_program(rng)
    dtype, rank = np.dtype(rng.choice(["f8", "i4", "f8,f8", "i2,i2,i2"])), rng.randint(1, 2)
    jitted = pijit.jit(plain, backend=backend)
    for call in range(4):
        found = []
        for function in (jitted, plain):
            whole, args = random_call(f"{seed} {call}", dtype, rank)
            result = outcome(function, args)[0]
            if isinstance(result, tuple):
                assert result[1] is args[0] and result[2].base is whole, source
                result = *result, result[2].ctypes.data - whole.ctypes.data
            found.append([result, whole.tobytes()])
        assert_same(*found, exact=True, path=source)
    stops = [entry.capture.stop for entry in entries_of(jitted) if entry.capture.stop]
    assert all("rereads" in stop.message for stop in stops), source  # As for views made inside.
    return sum("block_of" in entry.capture.prelude.text for entry in entries_of(jitted))


@pytest.mark.parametrize(
    ("backend", "seeds"),
    [
        ("numpy", range(15)),
        ("native", range(15, 17)),
        pytest.param("sim", range(20, 26), marks=pytest.mark.slow),
        pytest.param("native", range(30, 40), marks=pytest.mark.slow),
    ],
)
def test_random_views_give_numpys_bytes(backend, seeds):
    assert sum(check_random_views(seed, backend) for seed in seeds) >= len(seeds)


def reaction(size=12):
    """Return a model whose fields interleave in one array, and a function that steps it."""
    cells = np.zeros((size, size), [("U", "f8"), ("V", "f8")])
    cells["U"], cells["V"] = np.random.default_rng(0).random((2, size, size))
    model = types.SimpleNamespace(cells=cells, U=cells["U"], u=cells["U"][1:-1, 1:-1])
    scope = {"V": cells["V"], "v": cells["V"][1:-1, 1:-1], "model": model}
    exec(
        """def step(count):
    global v
    for _ in range(count):
        flow = model.U[:-2, 1:-1] - V[1:-1, 2:] + v - model.u
        model.u += flow / 32
        v -= flow / 64
    return model.u""",
        scope,
    )
    return model, scope["step"]


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_globals_and_attributes_in_one_structured_array_are_one_graph(backend):
    (model, step), (expected, plain) = reaction(), reaction()
    jitted = pijit.jit(step, backend=backend, fullgraph=True)
    for _ in range(2):
        assert jitted(20) is model.u and plain(20) is expected.u
    assert model.cells.tobytes() == expected.cells.tobytes()
    assert (jitted.stats.graphs, jitted.stats.recompiles) == (1, 0)


def test_verify_accepts_overlapping_views_and_restores_them():
    model, step = reaction()
    before = model.cells.tobytes()
    assert pijit.verify(step, 3)
    assert model.cells.tobytes() == before


def add_into(a, b):
    a += b
    return a.sum()


def test_views_that_move_or_grow_share_one_compile():
    jitted, actual, expected = pijit.jit(add_into, backend="numpy"), np.ones(99), np.ones(99)
    for start in range(20):
        a, b = slice(start, 2 * start + 9), slice(start + 2, 2 * start + 11)
        assert jitted(actual[a], actual[b]) == add_into(expected[a], expected[b])
    assert_same(actual, expected, exact=True)
    assert (jitted.stats.graphs, jitted.stats.breaks) == (2, 0)


def test_an_entry_for_overlapping_views_does_not_take_views_of_two_arrays():
    jitted, x, y = pijit.jit(add_into, dynamic=True), np.ones(8), np.zeros(8)
    assert jitted(x[1:], x[:-1]) == 14
    assert jitted(y[1:], x[:-1]) == 13 and x.tolist() == [1] + [2] * 7


@pytest.mark.parametrize("backend", BACKENDS)
def test_fields_of_different_sizes_are_separate_inputs(backend):
    def age(place, life, index):
        place += life
        life -= 1
        return life[index]

    found, jitted = [], pijit.jit(age, backend=backend)
    for function in (jitted, age):
        drops = np.ones(40, np.dtype("f8,f4", align=True))
        for index in (3, 40):
            result = outcome(function, (drops["f0"], drops["f1"], np.array([index])))[0]
        found.append([result, drops["f0"], drops["f1"]])
    assert_same(*found, exact=True)
    assert (jitted.stats.graphs, jitted.stats.breaks) == (1, 0)


@pytest.mark.parametrize(
    "other",
    [
        lambda x: x.view("i8")[::-1],
        lambda x: sliding_window_view(x, 8)[0],
        lambda x: np.broadcast_arrays(x[2:3], x)[0],
        lambda x: x[5, ...],
    ],
)
def test_the_other_view_may_be_cast_read_only_broadcast_or_of_rank_zero(other):
    x, y = np.arange(8.0), np.arange(8.0)
    assert pijit.jit(add_into, fullgraph=True)(x, other(x)) == add_into(y, other(y))
    assert_same(x, y, exact=True)


def test_a_read_only_view_of_a_written_array_stays_read_only():
    def both(a, b):
        a += 1
        b += 1

    jitted, x = pijit.jit(both), np.zeros(4)
    jitted(x, view := x[1:])
    view.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jitted(x, view)
    assert x.tolist() == [2, 3, 3, 3]


def test_views_with_elements_of_another_size_are_left_to_python():
    jitted, z = pijit.jit(add_into), np.full(3, 1 + 2j)
    assert jitted(z, z.imag) == 9 + 6j
    assert "another size" in entries_of(jitted)[0].capture.stop.message


def test_updates_of_interleaved_fields_share_a_kernel_unless_one_reads_another():
    def independent(x):
        for field in range(3):
            x[:, field] *= field + 2

    def chained(x):
        x[:, 0] += 1
        x[:, 1] += 2
        x[:, 2] += x[::-1, 0]

    for function, kernels in ((independent, 1), (chained, 2)):
        actual, expected = np.arange(300.0).reshape(-1, 3), np.arange(300.0).reshape(-1, 3)
        jitted = pijit.jit(function)
        jitted(actual), function(expected)
        assert_same(actual, expected, exact=True)
        assert len(entries_of(jitted)[0].graph.lowering.fused.kernels) == kernels
