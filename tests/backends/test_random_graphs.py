"""Seeded chains of ops, views and writes on awkward layouts, compared with NumPy."""

import os
import random

import numpy as np
import pytest

from support import BACKENDS, check

SEEDS = range(int(os.environ.get("PIJIT_TEST_SEEDS", "60")))
SIZES = (1, 2, 3, 5, 5, 8, 17, 40)
REDUCTIONS = ("sum", "max", "min", "any", "all", "argmax", "argmin")


def make_inputs(seed):
    """Small whole numbers, so that results are exact whatever the order of a sum."""
    rng = random.Random(seed)
    shape = [rng.choice(SIZES) for _ in range(rng.randint(1, 3))]
    arrays = []
    for _ in range(3):
        own = [size if rng.random() < 0.85 else 1 for size in shape][rng.choice([0, 0, 1]) :]
        order, steps = (
            rng.sample(range(len(own)), len(own)),
            [rng.choice([1, 1, 1, -1, 2]) for _ in own],
        )
        whole = np.random.default_rng(rng.getrandbits(32)).integers(
            -4, 5, [own[a] * abs(steps[a]) for a in order]
        )
        base = np.array(whole, rng.choice(["f4", "f8", "f8", "i8", "i2"])).transpose(
            np.argsort(order)
        )
        arrays.append(base[(*(slice(None, None, step) for step in steps), ...)])
    return arrays


def random_index(rng, shape):
    parts = []
    for size in shape:
        start = rng.randrange(size)
        parts.append(
            rng.choice(
                [":", ":", f"{start}", f"{start}:", f":{start + 1}", "::-1", "::2", ":, None"]
            )
        )
    return ", ".join(parts) or "..."


def random_statement(rng, values, name):
    a, b, c = (
        rng.choice(list(values)[-5:] if rng.random() < 0.7 else list(values)) for _ in range(3)
    )
    shape = np.shape(values[a])
    axes = tuple(rng.sample(range(len(shape)), rng.randint(min(len(shape), 1), len(shape))))
    axis = rng.choice([axes[0], axes[0], axes, None]) if axes else None
    expression = rng.choice(
        [
            f"{a} {rng.choice('+-*<')} {b}",
            f"{a} {rng.choice('+-*>')} {rng.choice([2, 0.5, True])}",
            f"np.where({a} > 0, {b}, {c})",
            f"np.maximum({a}, {b})",
            f"{a} / 4",
            f"{a}.{rng.choice(REDUCTIONS)}(axis={axis}, keepdims={rng.random() < 0.5})",
            f"{a} - {a}.{rng.choice(REDUCTIONS[:3])}(axis={axis}, keepdims=True)",
            f"{a}[{random_index(rng, shape)}]",
            rng.choice(
                [f"{a}.T", f"{a}.reshape(-1)", f"{a}.ravel()", f"{a}.copy()", f"np.copy({a})"]
            ),
            rng.choice(
                [f"{a}.astype(np.float64)", f"np.zeros_like({a})", f"{a}.reshape({shape[::-1]})"]
            ),
            rng.choice([f"{a} @ {b}", f"{a} @ {b}.mT", f"np.concatenate([{a}, {b}], axis=-1)"]),
            rng.choice(
                [
                    f"{a} + np.arange({shape[-1] if shape else 1})",
                    f"np.broadcast_to({a}, {(2, *shape)})",
                ]
            ),
        ]
    )
    if rng.random() < 0.75:
        return f"{name} = {expression}"
    target = f"{a}[{random_index(rng, shape)}]"
    return rng.choice(
        [
            f"{target} = {expression}",
            f"{target} += {b}",
            f"{a} *= 2",
            f"{target} = 3",
            f"{a} -= {b}",
        ]
    )


def random_program(seed):
    rng = random.Random(seed)
    lines = []

    def run(candidate):
        values = dict(zip("xyz", make_inputs(seed), strict=True))
        exec("\n".join(candidate), {"np": np}, values)
        return values

    values = run(lines)
    while len(lines) < 10:
        line = random_statement(rng, values, f"v{len(lines)}")
        try:
            tried = run([*lines, line])
        except (
            ValueError,
            TypeError,
            IndexError,
            AttributeError,
            OverflowError,
            DeprecationWarning,
        ):
            continue
        if all(
            v.size <= max(SIZES) ** 3 and np.abs(v.astype(float)).max() < 2000
            for v in tried.values()
        ):
            lines.append(line)
            values = tried
    returned = {*list(values)[-2:], *rng.sample(list(values), 2)}
    return "def program(x, y, z):\n" + "".join(
        f"    {line}\n" for line in [*lines, f"return {', '.join(sorted(returned))}"]
    )


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed, backend):
    source, scope = random_program(seed), {"np": np}
    print(source, [(x.dtype, x.shape, x.strides) for x in make_inputs(seed)])
    exec(source, scope)
    tiles = (2, 4) if seed % 2 else None
    options = {"backend": backend, "tiles": tiles, "dynamic": seed % 3 == 0}
    stats = check(scope["program"], make=lambda: make_inputs(seed), **options)
    assert stats.graphs >= 1
    assert stats.fallbacks == 0


LONG = {
    "whole": (lambda x: x.sum(), (70_001,)),
    "rows": (lambda x: x / x.max(1, keepdims=True) - x.sum(1, keepdims=True), (3, 20_011)),
    "columns": (lambda x: x - x.min(0), (5003, 7)),
    "wide_columns": (lambda x: (x * 2).sum(0), (300, 520)),
    "argmax": (lambda x: x.argmax(), (211, 173)),
    "two_axes": (lambda x: x.var(axis=(0, 2)), (130, 3, 150)),
    "dot": (lambda x: x @ x, (40_003,)),
    "gram": (lambda x: x.T @ x, (1800, 5)),
}


@pytest.mark.parametrize("backend", ["sim", "native"])
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", LONG)
def test_reduction_longer_than_a_tile(name, dynamic, backend):
    function, shape = LONG[name]
    x = np.random.default_rng(0).random(shape)
    assert check(function, x, backend=backend, fullgraph=True, dynamic=dynamic).graphs == 1
