"""The elements that an origin names are just those whose change would change the result."""

import math
import random

import numpy as np
import pytest

from tracing_back import asking

SETUP = """
import math
import numpy as np
rng = np.random.default_rng(5)
a, b = rng.uniform(1, 2, (3, 4)), rng.uniform(1, 2, (3, 4))
v, w, k = rng.uniform(1, 2, 4), rng.uniform(1, 2, 7), rng.uniform(1, 2, 2)
t = rng.uniform(1, 2, (2, 4, 3))
mask = np.array([[1, 0, 0, 1], [0, 1, 1, 0], [1, 1, 0, 0]], bool)
def changed(array, change):
    array = array.copy()
    change(array)
    return array
def put(array, key, value):
    array[key] = value
"""
INPUTS = ("a", "b", "v", "w", "k", "t")
EXPRESSIONS = """
a - b * v
-a[::-1, 1::2] / b.T[:2].T ** 2
np.sqrt(a[[2, 0]][:, [3, 3, 1]]) + 1
a[mask] * b[~mask]
np.roll(a, (1, -1), (0, 1)) + np.flip(b)
a.T.reshape(2, 6) + b.ravel("F").reshape(2, 6)
np.ravel(a.T, "K") * 2
np.pad(a, 1, "reflect") * np.pad(b, 1, constant_values=v[2])
np.pad(v, 2) + 1
np.concatenate([a, b[:1], v[None]]) * 2
np.stack((a, b), axis=1) + np.vstack([v, w[:4]])
np.array([[v[0], 2.0], [k[1] * k[0], w[6]]], dtype=float) + 1
np.tile(k, 2) * np.repeat(k, 2) + np.take(w, [6, 0, 1, 1])
np.r_[v, 0.5, k] + w
np.diag(v) + np.triu(np.outer(v, w[:4]))
np.meshgrid(v, k)[1] * np.meshgrid(v, k)[0]
np.append(v, k) * np.delete(w, 3) + np.insert(v, 1, k)
np.sort(a, axis=0) + np.sort(v)
np.full((2, 2), v[1]) + np.full_like(k, w[2])
np.lib.stride_tricks.sliding_window_view(w, 3) * 2
np.where(mask, a, b * 2)
np.maximum(a, b) + np.minimum(a, 1.5)
np.clip(a, 1.3, v + 0.2) + b.clip(min=1.5)
np.arctan2(a, v) + np.add.outer(w[:3], v)
a.sum(axis=0) + np.mean(b, 0)
np.prod(a, axis=-1, keepdims=True) * t.max(axis=(0, 1))
a.min() + np.ptp(v) + np.median(w)
np.std(a, axis=1, ddof=1) + np.linalg.norm(b, axis=1)
np.sum(a, axis=0, where=mask) + np.add.reduce(b)
np.cumsum(a, axis=1) * np.multiply.accumulate(b)
np.cumsum(a[:2, :2]) + v.cumprod()
a[:, :3] @ b + a[0, :3] @ b
t @ a + 1
np.dot(t, a[:, :2]) + k.dot(k)
np.einsum("ij,ij->j", a, b) + np.einsum("...i,i", t, w[:3])
np.einsum("ii", a[:, :3]) + np.trace(b[:, 1:]) + np.inner(k, k)
np.tensordot(t, a, axes=([2], [0]))
np.diff(a) + np.diff(w, 2)[:3]
np.gradient(a, 0.5)[1] + np.gradient(b, axis=0, edge_order=2)
np.convolve(w, k) + np.correlate(w, k, "full")
np.convolve(k, w, "same") + np.correlate(k, w, "same") + np.correlate(w, k, "same")
np.convolve(w, v[:3], "valid") + np.correlate(v[:3], w)
math.hypot(v[0], float(w[1])) + max(k[0], k[1]) * abs(a.item(5))
sum(x * y for x, y in zip(v, w)) + min([x + 1 for x in k])
np.array([n * x for n, x in enumerate(v, 1)]) + a.tolist()[1][2]
(1j * a * b).imag * 1
changed(a, lambda x: put(x, mask, w[:6])) * 2
changed(a, lambda x: put(x.T, (slice(1, 3), [0, 2, 0]), w[:3])) * 2
changed(a, lambda x: put(x.flat, slice(2, 6), v)) * 2
changed(a, lambda x: np.multiply(b, v, out=x, where=mask))
changed(a, lambda x: np.add(x[:, :2], k, x[:, 2:]))
changed(v, lambda x: np.add.at(x, [1, 3, 1], w[:3]))
changed(a, lambda x: np.copyto(x, v, where=mask)) * 2
changed(a, lambda x: np.fill_diagonal(x, k[0])) * 2
changed(a, lambda x: x[1].fill(k[1])) * 2
changed(a, lambda x: x.sort()) * 2
changed(v, lambda x: np.dot(w[:3], a, out=x))
""".strip().split("\n")


def _space():
    space = {}
    exec(SETUP, space)
    return space


def _that_matter(expression, index):
    """Return the inputs' elements whose change changes one element of an expression."""
    space, code, found = _space(), compile(expression, "", "eval"), set()
    before = np.asarray(eval(code, space))[index]
    for name in set(INPUTS) & {*code.co_names, *expression.replace(",", " ")}:
        for at in np.ndindex(space[name].shape):
            old = space[name][at]
            space[name][at] += 1e-7
            if np.asarray(eval(code, space))[index] != before:
                found.add((name, at))
            space[name][at] = old
    return found


def _draws_behind(origins, operand):
    """Return the drawn elements at the leaves of an origin, and how many terms it left out."""
    step = origins.step(operand)
    assert step.kind in ("op", "draw", "constant", "loop"), step
    if step.kind == "draw":
        assert _space()[step.place.name][step.at] == step.value
        return {(step.place.name, step.at)}, 0
    behind = [_draws_behind(origins, each) for each in step.operands]
    return {x for found, _ in behind for x in found}, step.others + sum(n for _, n in behind)


def _check(folder, expressions, count):
    body = "".join(f"r{n} = np.asarray({each})\n" for n, each in enumerate(expressions))
    chance, wrong = random.Random(1), []
    with asking(folder, SETUP + body, every=200) as asker:
        for n, expression in enumerate(expressions):
            result = np.asarray(eval(expression, _space()))
            every = list(np.ndindex(result.shape))
            for index in chance.sample(every, min(count, len(every))):
                element = asker.element(f"r{n}[{index}]")
                assert element.value == result[index]
                try:
                    named, others = _draws_behind(asker.origins, element)
                except AssertionError as error:
                    wrong.append((expression, index, str(error)[:300]))
                    continue
                real = _that_matter(expression, index)
                if not (named < real if others else named == real):
                    wrong.append((expression, index, sorted(named), sorted(real)))
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize("part", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_each_rule_names_the_elements_that_matter(tmp_path, part):
    _check(tmp_path, EXPRESSIONS[part::3], 1)


def _random_expression(chance, depth):
    """Return an expression of shape (3, 4)."""
    if not depth:
        return chance.choice(["a", "b", "t[1].T", "np.tile(v, (3, 1))", "t.reshape(6, 4)[::-2]"])
    x, y = (_random_expression(chance, chance.randrange(depth)) for _ in "xy")
    order = chance.choices(range(4), k=4)
    forms = [
        *(f"({x} + {y})", f"({x} * {y})", f"np.maximum({x}, {y} + 0.01)", f"np.sqrt({x})"),
        *(f"np.where(mask, {x}, {y})", f"np.roll({x}, {chance.randrange(12)})", f"{x}[:, {order}]"),
        *(f"{x}.T.reshape(3, 4)", f"({x} + {y}.sum(0))", f"np.cumsum({x}, 0)"),
        *(f"np.hstack([{x}, {y}])[:, 1::2]", f"np.pad({x}, 1, 'edge')[:3, 2:]"),
        f"({x}[:, :3] @ {y})",
    ]
    return chance.choice(forms)


@pytest.mark.slow
def test_random_expressions_name_the_elements_that_matter(tmp_path):
    chance = random.Random(3)
    _check(tmp_path, [_random_expression(chance, 4) for _ in range(25)], 2)


def test_a_reduction_shows_its_heaviest_terms_and_counts_the_rest(tmp_path):
    source = """
        import numpy as np
        x = np.ones(1000)
        x[[7, 500, 900]] = 40, -9000, -300
        total = x.sum()
        product = x @ np.arange(1000.0)
    """
    with asking(tmp_path, source) as asker:
        total, product = asker.step("total"), asker.step("product")
    assert (total.op, total.others) == ("reduce_sum", 996)
    assert [(x.label, x.value) for x in total.operands[:3]] == [
        ("x[500]", -9000),
        ("x[900]", -300),
        ("x[7]", 40),
    ]
    assert (product.op, product.others) == ("matmul", 997)
    assert [x.value for x in product.operands] == [-9000, 500, -300, 900, 999, 1]


CAUSES = {
    "usual[3] + odd[0]": "odd[0]",
    "1e9 * odd[1]": "odd[1]",
    "usual[3] - odd[2]": "odd[2]",
    "usual[3] * 1e6 * odd[2]": "odd[2]",
    "np.sqrt(usual[3] * odd[3])": "odd[3]",
    "usual[3] / odd[4]": "odd[4]",
    "(odd * 1e-3 / odd[::-1])[5]": "odd[5]",
    "(usual[::-1] * odd * small)[2]": "odd[2]",
    "level[0]": "usual[0]",
    "1 - usual[5]": "usual[5]",
    "(usual * 10 + odd)[5]": "odd[5]",
    "np.where(usual > 0, odd, usual)[2]": "odd[2]",
}


def test_the_likely_cause_is_the_operand_that_stands_out(tmp_path):
    source = """
        import numpy as np
        usual = np.linspace(1, 2, 100)
        odd = usual.copy()
        odd[:6] = np.nan, np.inf, 500, -1.5, 0, 9
        small, level = usual.copy(), usual * 5
        small[2], level[0] = 0.05, 0.5
        level -= usual
    """
    with asking(tmp_path, source) as asker:
        assert {each: asker.line(each).inputs[0].label for each in CAUSES} == CAUSES


def test_a_function_with_no_rule_says_so_and_lists_its_operands(tmp_path):
    source = """
        import numpy as np
        m, y = np.array([[2.0, 1.0], [1.0, -7.0]]), np.array([1.0, 3.0])
        x = np.linalg.solve(m, y)
        product = np.matrix(m) * np.matrix(m)
    """
    with asking(tmp_path, source) as asker:
        step, product = asker.step("x[0]"), asker.step("product[0, 1]")
    assert (step.op, step.kind, step.cause) == ("solve", "opaque", None)
    assert "cannot see into solve" in step.note
    assert {each.label for each in step.operands} == {"m[1, 1]", "y[1]"}
    assert math.isclose(step.value, 2 / 3)
    assert product.kind == "opaque"  # It looks elementwise, but that would give 1 and not -5.
