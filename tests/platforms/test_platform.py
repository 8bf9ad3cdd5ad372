"""What differs between systems and CPUs. ``.ci/platform-tests`` runs these under Wine and qemu."""

import sys
import warnings

import numpy as np
import pytest

import pijit
from inspector_support import SAMPLES, SMALL, drive
from pijit.native.llvm import features
from pijit_inspector.cli.main import main
from pijit_inspector.readers.opening import opened

OUT_OF_RANGE = [np.nan, np.inf, -np.inf, 1e30, -1e30, 3e9, -3e9, -1.5, 300.7, 1e19, 2.5]


def compiled(function, *arguments):
    jitted = pijit.jit(function, fullgraph=True)
    result = jitted(*arguments)
    assert jitted.stats.graphs == 1 and not jitted.stats.fallbacks and not jitted.stats.host_ops
    return result


def test_casts_out_of_range_are_numpys():
    """These pairs are the ones for which NumPy's vector and scalar loops agree everywhere."""

    def casts(x, y):
        return x.astype("i4"), x.astype("i2"), x.astype("i1"), x.astype("i8"), y.astype("i8")

    y = np.array(OUT_OF_RANGE * 3)
    with np.errstate(all="ignore"):
        x = y.astype("f4")
        for actual, expected in zip(compiled(casts, x, y), casts(x, y), strict=True):
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("has_fma", [True, False])
def test_math_functions_link(monkeypatch, has_fma):
    def functions(x):
        total = np.hypot(x, x + 1) + np.sin(x * 1e9) + np.fmod(x, 0.3) + np.exp2(x) + np.cbrt(x)
        last = np.float32(0)
        for i in range(200):
            last += np.float32(2) ** np.float32(i % 9) + np.exp2(np.float32(i % 7))
        return total, last

    if not has_fma:  # The C library then does the work.
        monkeypatch.setattr(features, "has_fused_multiply_add", lambda: False)
    x = np.linspace(1, 2, 40, dtype=np.float32)
    for actual, expected in zip(compiled(functions, x), functions(x), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_threads_share_a_product_and_a_reduction():
    def scores(a, b):
        return np.maximum(a @ b, 0).sum(axis=1)

    a, b = np.random.default_rng(0).integers(-4, 5, (2, 260, 260)).astype(np.float32)
    np.testing.assert_array_equal(compiled(scores, a, b), scores(a, b))


def test_a_ufuncs_methods_are_compiled():
    np.testing.assert_array_equal(compiled(lambda x: np.add.reduce(x), np.eye(3)), np.ones(3))


def test_a_warning_comes_from_the_processors_flags():
    jitted = pijit.jit(lambda x: np.sqrt(x - 1) * 2, fullgraph=True)
    with warnings.catch_warnings(action="error"):
        assert jitted(np.full(100, 5.0))[0] == 4
        with pytest.raises(RuntimeWarning, match="invalid value encountered in sqrt"):
            jitted(np.zeros(100))


def test_a_trace_that_is_open_can_be_recorded_again(tmp_path):
    def record(calls):
        double = pijit.jit(lambda x: x * 2, backend="numpy")
        with pijit.record(tmp_path / "run é.pijit"):
            for _ in range(calls):
                double(np.ones(3))

    record(1)
    with opened(tmp_path / "run é.pijit") as first:
        record(2)
        with opened(tmp_path / "run é.pijit") as second:
            first.catch_up()
            assert (len(first.calls), len(second.calls)) == (1, 2)


def test_a_dump_opens_again(tmp_path, capsys):
    out = str(tmp_path / "fused.ssa")
    assert main(["dump", str(SAMPLES["softmax"]), "--stage", "fused", "-o", out]) == 0
    assert main(["simulate", out]) == 0 and "as recorded" in capsys.readouterr().out


def test_the_inspector_draws():
    async def journey(user):
        await user.press("2 n 4 7")
        assert "AIV 0" in user.sees("lanes")

    drive(SAMPLES["softmax"], SMALL, journey)


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere, tests/inspector has these")
def test_a_script_is_recorded_on_windows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flow.py").write_text(
        "import numpy as np\nfor t in range(9):\n    u = np.ones(t)\n"
    )
    assert main(["trace", "flow.py", "--values", "--no-ui"]) == 0
    assert main(["value", "flow.pijit", "3", "len(u)", "--visit", "5"]) == 0
    assert capsys.readouterr().out == "3\n"
    assert main(["debug", "flow.py"]) == 2 and "trace --values" in capsys.readouterr().err
