"""``pijit.verify`` names a planted fault's stage, op, element and line, and cries no wolf."""

import inspect

import numpy as np
import pytest
from msgspec.structs import replace

import kernels
import pijit
from pijit.backends import pipeline
from pijit.emitter.calls import registry
from pijit.ir import ops
from pijit.passes.driver import Pass
from pijit.program.tiles import COPY_IN
from pijit.replay import divergence
from pijit.tiling import tiler


def spread(x, bias):
    shifted = x + bias
    waves = np.sin(shifted[:, ::2]) @ x[:48, :8]
    lowered = waves - 3
    return np.exp(lowered).sum(axis=1)


def line_with(function, words):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if words in line)


def arguments():
    return np.random.default_rng(0).random((64, 96), np.float32), np.float32(0.5)


def test_a_wrong_rewrite(monkeypatch):
    def sub_to_add(node, rewriter):
        return rewriter.emit(ops.ADD, *node.inputs) if node.op is ops.OPS["sub"] else None

    monkeypatch.setattr(pipeline, "PASSES", (*pipeline.PASSES, Pass.of_rule("planted", sub_to_add)))
    report = pijit.verify(spread, *arguments())
    assert (report.ok, report.stage, report.op, report.element) == (False, "planted", "sub", (0, 0))
    assert (report.file, report.line) == (__file__, line_with(spread, "waves - 3"))
    assert float(report.actual) == pytest.approx(float(report.expected) + 6)
    assert "lowered = waves - 3" in str(report) and "remove_dead_code" in report.stages


def test_a_wrong_rewrite_inside_a_loop_that_writes(monkeypatch):
    def decay(u):
        for i in range(1, 8):
            u[i] = u[i - 1] * 0.5
            u[i] += 1

    def mul_to_div(node, rewriter):
        return rewriter.emit(ops.OPS["div"], *node.inputs) if node.op is ops.MUL else None

    monkeypatch.setattr(pipeline, "PASSES", (Pass.of_rule("planted", mul_to_div), *pipeline.PASSES))
    report = pijit.verify(decay, given := np.ones((8, 3)))
    assert (report.stage, report.op, report.line) == ("planted", "mul", line_with(decay, "* 0.5"))
    assert (given == 1).all()


@pytest.mark.parametrize(("has_caches", "stage"), [(False, "tiled"), (True, "native")])
def test_a_wrong_tile_offset(monkeypatch, has_caches, stage):
    """Every task of the kernel that has the sine reads the first task's rows."""
    honest = tiler.tile_vector_kernel

    def planted(fused, kernel, target, tasks):
        built = honest(fused, kernel, target, tasks)
        if target.has_caches != has_caches or all(op.opcode != "sin" for op in built.program.ops):
            return built

        def moved(op):
            if op.opcode != COPY_IN:
                return op
            (source,) = op.operands
            return replace(op, operands=(replace(source, offset=(0,) * len(source.offset)),))

        return built._replace(
            program=replace(built.program, ops=tuple(map(moved, built.program.ops)))
        )

    monkeypatch.setattr(tiler, "tile_vector_kernel", planted)
    report = pijit.verify(pijit.jit(spread, tiles=(8, 48)), *arguments())
    assert (report.stage, report.op, report.line) == (stage, "sin", line_with(spread, "np.sin"))
    assert report.element == (8, 0) and ("sim" in report.stages) == has_caches


def test_a_wrong_capture(monkeypatch):
    def totals(x):
        y = np.cumsum(x)
        return {"totals": y}

    monkeypatch.setitem(registry.FUNCTIONS, np.cumsum, registry.FUNCTIONS[np.cumprod])
    report = pijit.verify(totals, np.array([4.0, 9.0]))
    assert (report.stage, report.op) == ("captured", "scan")
    assert report.line == line_with(totals, "np.cumsum") and report.expected == "13.0"
    assert "the result['totals'], element [1]" in str(report)


@pytest.mark.parametrize("name", ["transformer_block", "kmeans_step", "adam_update", "jacobi_2d"])
def test_right_programs_agree(name):
    function, make_args = kernels.WORKLOADS[name]
    report = pijit.verify(function, *make_args("small", np.random.default_rng(0)))
    assert report.ok and report and {"captured", "sim", "native"} <= set(report.stages), report


def test_rounding_that_cancellation_magnifies_is_no_fault():
    x = np.random.default_rng(0).random(50_000, np.float32) + 100
    assert pijit.verify(lambda x: (x - x.mean()).sum(), x).ok


def test_views_breaks_methods_errors_and_random_numbers(capsys):
    class Model:
        def __init__(self):
            self.total = np.zeros(4)

        @pijit.jit
        def add(self, whole, part):
            part += np.random.random(2)
            print("called")
            self.total += whole
            return whole[7]

    model, whole = Model(), np.arange(4.0)
    report = pijit.verify(model.add, whole, part=whole[::2])
    assert report.ok and report.graphs >= 1 and capsys.readouterr().out == "called\n" * 2
    assert not model.total.any() and whole.tolist() == [0, 1, 2, 3]


def test_what_is_not_checked_is_said(monkeypatch):
    assert "made no graph" in str(pijit.verify(lambda n: n + 1, 1))
    monkeypatch.setattr(divergence, "MAX_TILE_OPS", 5)
    report = pijit.verify(spread, *arguments())
    assert report.ok and list(report.skipped) == ["sim"] and "not checked: sim" in str(report)
    with pytest.raises(TypeError, match="cannot copy the arguments"):
        pijit.verify(len, (n for n in range(3)))


def distances(x):
    squares = (x * x).sum(1)
    return np.sqrt(squares[:, None] + squares - 2 * x @ x.T)


def clamped_distances(x):
    squares = (x * x).sum(1)
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * x @ x.T, 0))


def partly_set(x):
    unset = np.empty(9)
    unset[:4] = x[0, :4]
    return (unset * 2)[:4]


@pytest.mark.parametrize("function", [distances, clamped_distances, partly_set])
def test_cancellation_and_unset_memory_are_no_fault(function):
    report = pijit.verify(function, np.random.default_rng(1).normal(size=(40, 9)))
    assert report.ok and "native" in report.stages, report


def test_a_branch_on_an_exact_sum_hides_no_fault(monkeypatch):
    def by_parity(y):
        if y.sum() % 2 == 0:
            return y - 3
        return y * 100

    def sub_to_add(node, rewriter):
        return rewriter.emit(ops.ADD, *node.inputs) if node.op is ops.OPS["sub"] else None

    monkeypatch.setattr(pipeline, "PASSES", (*pipeline.PASSES, Pass.of_rule("planted", sub_to_add)))
    assert pijit.verify(by_parity, np.ones(4)).stage == "planted"
