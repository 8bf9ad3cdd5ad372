"""Kernels whose operands lie between one another, as the parts of complex numbers do."""

import numpy as np
import pytest

import pijit
from pijit.program.tiles import marked_pair
from support import assert_same


def mixed(z, x):
    z[1:] *= z[0]
    return z * z - z[::-1], x[1::2] - x[:-1:2], x[2::2] + x[1:-1:2] * x[:-2:2], z[z.real > 0]


@pytest.mark.parametrize(("dtype", "dynamic"), [("c8", False), ("c16", True)])
def test_neighbours_share_their_loads(dtype, dynamic):
    x = np.random.default_rng(0).normal(size=2 * 83)
    z = x.view(complex).astype(dtype)
    jitted = pijit.jit(mixed, fullgraph=True, dynamic=dynamic)
    assert_same(jitted(z.copy(), x[:-1]), mixed(z.copy(), x[:-1]), exact=True)
    module = jitted._dispatcher.compiler.entries[0].graph.native.module
    ops = (op for f in module.functions for each in f.operations for op in each.program.ops)
    places = [pair[1] for op in ops if (pair := marked_pair(op))]
    assert places.count(0) == places.count(1) >= 3 and not jitted.stats.fallbacks


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize(
    ("expression", "is_mixed"),
    [("z * w[0] + w.conj()", True), ("z * np.arange(83, dtype='i1') + w", False)],
)
def test_lanes_are_in_any_order_only_among_whole_pairs(expression, is_mixed, dtype):
    z, w = np.random.default_rng(0).normal(size=(2, 2 * 83)).view(complex).astype(dtype)
    function = eval(f"lambda z, w: {expression}")
    jitted = pijit.jit(function, fullgraph=True)
    assert_same(jitted(z, w), function(z, w), exact=True)
    text = jitted._dispatcher.compiler.entries[0].graph.native.llvm_ir
    assert ("pairs split within their groups" in text) == is_mixed


def shallow_products(a, b):
    square = a[0, :3] * 2
    square @= square
    return a @ b, (b.T + 1) @ a.mT, a[:, :1, :1] @ b[:1], square


@pytest.mark.parametrize("backend", ["native", "sim"])
def test_a_shallow_product_is_written_out(backend):
    rng = np.random.default_rng(0)
    a, b = (
        rng.integers(-9, 9, shape).astype(float).view(complex) for shape in [(2, 5, 6), (3, 14)]
    )
    jitted = pijit.jit(shallow_products, backend=backend, fullgraph=True)
    assert_same(jitted(a, b), shallow_products(a, b))
    fused = jitted._dispatcher.compiler.entries[0].graph.lowering.fused
    assert "matmul" not in {node.op.name for node in fused.graph.walk()}
