"""Each elementwise op and cast, on every backend, over dtypes and special values."""

import numpy as np
import pytest

import pijit
from pijit.emitter.library import FUNCTIONS
from pijit.ir import ops
from pijit.ir.graph import Kind
from pijit.ir.types import DTYPES, is_supported
from pijit.native.elementwise import EMITTERS
from support import BACKENDS, assert_same, check

UFUNCS = sorted({f for f in FUNCTIONS if isinstance(f, np.ufunc)} - {np.matmul}, key=str)
ROUNDED = {f for f, op in ops.UFUNCS.items() if op.cost >= 12} - {np.floor_divide, np.remainder}


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([True, False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        extremes = [info.max, info.min, info.tiny, info.smallest_subnormal]
        return np.array(
            [0, -0.0, 1, -1, 0.5, -2.5, 3, 88.5, -100, 1e-5, np.inf, -np.inf, np.nan, *extremes],
            dtype,
        )
    info = np.iinfo(dtype)
    return np.array(
        [0, 1, 2, 7, 64, info.max, info.min, *([-1, -7] if dtype.kind == "i" else [])], dtype
    )


def is_compiled(ufunc, dtype):
    try:
        loop = ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))
    except TypeError:
        return False
    needs_floats = ufunc in (np.power, np.reciprocal)
    return all(map(is_supported, loop)) and (dtype.kind == "f" or not needs_floats)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_ufunc(ufunc, backend):
    dtypes = [DTYPES[name] for name in ("bool", "i8", "i64", "u32", "f32", "f64")]
    cases = []
    for values in (special_values(dtype) for dtype in dtypes if is_compiled(ufunc, dtype)):
        cases.append([grid.ravel() for grid in np.meshgrid(*[values] * ufunc.nin)])

    def apply(cases):
        return [ufunc(*operands) for operands in cases]

    jitted = pijit.jit(apply, fullgraph=True, backend=backend)
    with np.errstate(all="ignore"):
        pairs = list(zip(jitted(cases), apply(cases), strict=True))
    assert pairs and jitted.stats.graphs == 1
    for actual, expected in pairs:
        if ufunc in ROUNDED and expected.dtype.kind == "f":
            assert actual.dtype == expected.dtype
            np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
            np.testing.assert_array_max_ulp(
                actual[~np.isnan(actual)], expected[~np.isnan(actual)], 4
            )
        elif ufunc in (np.maximum, np.minimum):  # Which zero wins a tie depends on the CPU.
            np.testing.assert_array_equal(actual, expected, strict=True)
        else:
            assert_same(actual, expected, exact=True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("source", DTYPES)
def test_casts(source, backend):
    values = special_values(DTYPES[source])
    # NumPy leaves a float that the integer type cannot hold undefined.
    in_range = values[(values > -1) & (values < 100)]

    def cast_all(values, in_range):
        return [
            (in_range if values.dtype.kind == "f" and dtype.kind in "iu" else values).astype(dtype)
            for dtype in DTYPES.values()
        ]

    assert (
        check(cast_all, values, in_range, backend=backend, exact=True, fullgraph=True).graphs == 1
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", [np.exp, np.log, np.tanh])
def test_vector_math_is_within_4_ulp(ufunc, dtype):
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 256, 100_000 * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    spreads = [rng.uniform(-reach, reach, 100_000).astype(dtype) for reach in (2, 110, 750)]
    x = np.concatenate([bits[np.isfinite(bits)], *spreads])
    x = np.abs(x) if ufunc is np.log else x
    jitted = pijit.jit(lambda x: ufunc(x), fullgraph=True)
    with np.errstate(all="ignore"):
        np.testing.assert_array_max_ulp(jitted(x), ufunc(x.astype(np.longdouble)).astype(dtype), 4)
    assert jitted.stats.graphs == 1


def test_every_elementwise_op_has_native_code():
    elementwise = {op.name for op in ops.OPS.values() if op.kind is Kind.ELEMENTWISE}
    assert elementwise == {*EMITTERS, "cast"}
