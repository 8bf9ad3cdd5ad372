"""The native matrix kernel, and the cost rule that leaves a few products to NumPy."""

import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

import pijit
from layouts import REGISTERS, SEEDS, operand
from pijit.backends.pipeline import compile_graph
from pijit.fusion.dump import fused_lines, fused_to_json
from pijit.fusion.products import NO_COST_RULE
from pijit.ir.parser import parse_graph
from pijit.native.kernels import gemm
from pijit.native.llvm import registers
from pijit.program.cores import CoreKind
from support import check

SIDES = (1, 2, 3, 5, 6, 7, 13, 16, 17, 33, 50, 101, 270)
DEPTHS = (0, 2, 3, 5, 8, 31, 64, 257, 530, 2049, 3100)


def plain(a, b, c):
    return a @ b


def with_epilogue(a, b, c):
    return np.maximum(a @ b + c, np.arange(c.shape[-2])[:, None]) * c[..., :1, :]


def in_place(a, b, c):
    c -= a @ b


def transposed_out(a, b, c):
    product = a @ b
    return (product.mT + 1).copy(), product > c


def looked_up(a, b, c):
    return c[..., np.arange(c.shape[-2]) // 2, :] + a @ b


def in_a_loop(a, b, c):
    for _ in range(len(c) % 3 + 40):
        c[...] = a @ b - c


def gram(a, b, c):
    wide = np.concatenate([a, a + 1, a * 2], -2)
    product = wide @ wide.mT - wide.sum(-1, keepdims=True)
    return product, product[..., :5, :].sum(-1), b.mT @ b


PROGRAMS = (plain, with_epilogue, in_place, transposed_out, looked_up, in_a_loop, gram)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_product(seed, monkeypatch):
    monkeypatch.setattr(registers, "host", lambda: REGISTERS[seed // 2 % 4])

    def make():
        rng = np.random.default_rng(seed)
        (m, n), k = rng.choice(SIDES, 2), rng.choice(DEPTHS)
        batch = list(rng.integers(1, 5, rng.choice(3) * (m * n * k < 200_000)))
        left, right = ([x if rng.random() < 0.7 else 1 for x in batch] for _ in range(2))
        shapes = (*left, m, k), (*right[rng.choice(2) :], k, n)
        shapes += ((*np.broadcast_shapes(shapes[0][:-2], shapes[1][:-2]), m, n),)
        return [operand(rng, shape, "f4" if seed % 2 else "f8") for shape in shapes]

    tiles = {"cube": (7, 9, 21)} if seed % 5 == 4 else None
    options = {"backend": "native", "fullgraph": True, "dynamic": seed % 9 > 4, "tiles": tiles}
    stats = check(PROGRAMS[seed % len(PROGRAMS)], make=make, **options)
    assert (stats.graphs, stats.host_ops) == (1, 0)


def lowered(function, *args):
    (text,) = pijit.explain(function, *args).graphs
    return compile_graph(parse_graph(text), "native").lowering


@pytest.mark.parametrize(
    ("columns", "tile", "widths"), [(64, 64, {64}), (208, 208, {64, 16}), (200, 112, {64, 48, 32})]
)
def test_a_last_panel_that_is_far_from_full_has_a_narrower_kernel(
    columns, tile, widths, monkeypatch
):
    monkeypatch.setattr(registers, "host", lambda: registers.Registers(64, 32))
    monkeypatch.setattr(gemm, "microkernel", spy := Mock(wraps=gemm.microkernel))
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype("f4") for shape in ((24, 20), (20, columns)))
    jitted = pijit.jit(lambda a, b: a @ b, backend="native", tiles={"cube": (24, 20, tile)})
    np.testing.assert_array_equal(jitted(a, b), a @ b)
    assert {call.args[1].columns for call in spy.call_args_list} == widths


@pytest.mark.parametrize(
    ("left", "right"),
    [((5, 14, 1, 9), (9, 20)), ((13, 2, 3, 9), (1, 2, 9, 7)), ((7, 9), (3, 15, 9, 2))],
)
def test_a_stack_of_few_rows_or_columns_is_multiplied_along_the_stack(left, right):
    def make():
        rng = np.random.default_rng(0)
        return [operand(rng, left, "f8"), operand(rng, right, "f8"), None]

    check(plain, make=make, backend="native", fullgraph=True)
    (kernel,) = lowered(plain, *make()).fused.kernels
    assert max(kernel.members[0].node.type.shape[-2:]) >= 13 and kernel.core is CoreKind.WRAP


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_covariances_are_compiled(dtype):
    def program(x):
        return np.cov(x), np.cov(x, rowvar=False, ddof=3), np.cov(x.T, bias=True), np.corrcoef(x)

    x = (9 * np.random.default_rng(0).standard_normal((45, 60))).astype(dtype)
    assert check(program, x, backend="native", fullgraph=True).host_ops == 0
    assert check(lambda x: np.cov(x), x[:1], backend="native", fullgraph=True).host_ops == 1


def test_a_few_rows_take_a_large_operand_in_shallow_blocks():
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype("f8") for shape in ((7, 901), (901, 603)))
    check(plain, a, b, None, backend="native", fullgraph=True, exact=True)
    assert "multiplies 32 of the depth" in lowered(plain, a, b, None).tiling.programs[0].note


def test_a_deep_product_of_a_few_rows_is_about_as_accurate_as_blas():
    rng = np.random.default_rng(0)
    a, b = rng.random((9, 6001), "f4"), rng.random((6001, 1900), "f4")
    truth, ours = a.astype("f8") @ b[:, :200], pijit.jit(plain, fullgraph=True)(a, b, None)
    assert np.abs(ours[:, :200] - truth).mean() <= 1.5 * np.abs((a @ b)[:, :200] - truth).mean()


def test_an_epilogue_shares_its_products_tasks_and_needs_no_workspace():
    x = np.ones((40, 40), np.float32)
    result = lowered(lambda x, w: np.tanh(x @ w + w[0]), x, x + 1).fused
    assert [kernel.core for kernel in result.kernels] == [CoreKind.WRAP]
    assert [str(buffer) for buffer in result.buffers] == ["input0", "input1", "output0"]


def test_one_compile_serves_every_size_and_an_infinity_stays_in_its_row_and_column():
    jitted, rng = pijit.jit(plain, dynamic=True, fullgraph=True), np.random.default_rng(0)
    for m, k, n in [(7, 9, 11), (2, 600, 300), (400, 3, 2), (13, 257, 17)]:
        a, b = (rng.integers(1, 4, shape).astype(float) for shape in [(m, k), (k, n)])
        a[-1, -1], b[-1, -1] = np.inf, np.nan
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(jitted(a, b, None), np.einsum("ik,kj->ij", a, b))
    assert jitted.stats.compiles == 1


def test_a_deep_product_is_cut_into_parts_for_any_depth():
    jitted, rng = pijit.jit(plain, fullgraph=True), np.random.default_rng(0)
    for depth in (2049, 5000, 7, 1024, 40_001):
        a, b = rng.integers(-3, 4, (2, depth, 9)).astype(np.float32)
        np.testing.assert_array_equal(jitted(a.T, b, None), a.T @ b)
    assert jitted.stats.compiles == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_is_about_as_accurate_as_blas(dtype):
    rng = np.random.default_rng(0)
    a, b = rng.random((200, 1500)).astype(dtype), rng.random((1500, 130)).astype(dtype)

    def products(a, b):
        return a[:20] @ b, a @ b[:, 0].copy(), a[0] @ b

    exact = products(a.astype(np.longdouble), b.astype(np.longdouble))
    results = pijit.jit(products, fullgraph=True)(a, b), products(a, b), exact
    for ours, theirs, truth in zip(*results, strict=True):
        assert np.abs(ours - truth).mean() <= 1.5 * np.abs(theirs - truth).mean()


_DIGEST = """
import hashlib, numpy as np, pijit
x = np.random.default_rng(0).random((2500, 70), np.float32)
results = pijit.jit(lambda x: (x @ x[:70], x.T @ (x + 1), x.sum(0)), fullgraph=True)(x)
print(hashlib.sha256(b"".join(map(np.ndarray.tobytes, results))).hexdigest())
"""


@pytest.mark.slow
def test_bits_do_not_depend_on_the_number_of_threads():
    def digest(threads):
        environment = os.environ | {"PIJIT_NUM_THREADS": threads}
        return subprocess.check_output([sys.executable, "-c", _DIGEST], env=environment, timeout=60)

    assert digest("1") == digest("3")


@pytest.mark.parametrize("dynamic", [False, True])
def test_half_of_a_symmetric_product_is_mirrored_before_its_epilogue_and_its_readers(dynamic):
    def program(x):
        product = x @ x.T - x[:, :1]
        return product, product[:40].max(1)

    x = np.random.default_rng(0).integers(-3, 4, (601, 300)).astype(np.float32)
    assert check(program, x, backend="native", fullgraph=True, dynamic=dynamic).host_ops == 0
    assert any("symmetric" in built.note for built in lowered(program, x).tiling.programs)


def test_the_cost_rule_is_recorded_and_counted_and_can_be_turned_off(monkeypatch):
    z = np.full((110, 110), 1 + 2j)
    monkeypatch.delenv(NO_COST_RULE, raising=False)
    assert check(plain, z, z, None, backend="native", fullgraph=True).host_ops == 1
    fused = lowered(plain, z, z, None).fused
    assert "complex" in (reason := fused_to_json(fused)["kernels"][0]["why_on_host"])
    assert f"  # left to NumPy: {reason}" in [text for text, *_ in fused_lines(fused)]
    monkeypatch.setenv(NO_COST_RULE, "1")
    assert check(plain, z, z, None, backend="native", fullgraph=True).host_ops == 0
