"""Where a ufunc has a floating-point error, machine code raises its flag and a value test fails."""

import itertools

import numpy as np
import pytest

import pijit
from pijit.backends.pipeline import make_backend
from pijit.emitter import library
from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.functions.elementwise import is_decomposed
from pijit.errors import CheckFailed
from pijit.ir import float_errors, ops
from pijit.ir.evaluator import EvaluatedFunction
from pijit.ir.types import TensorType
from pijit.passes.float_tests import ValueTest, add_value_tests

UFUNCS = {x for x in vars(np).values() if isinstance(x, np.ufunc) and is_decomposed(x)}
QUICK = ["divide-d", "log-f", "power-d", "floor_divide-l", "exp-e", "multiply-D", "arccosh-d"]


class FlagLog:
    watched = float_errors.ALL_WATCHED
    errors = 0

    def hear_flags(self, errors, modes):
        self.errors |= errors


def extremes(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, limits.max, limits.min, -1 if limits.min else 3], dtype)
    limits = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 11.5, 711, limits.max, limits.smallest_subnormal, np.inf]
    reals = np.array([*sizes, *(-size for size in sizes), np.nan], limits.dtype)
    if dtype.kind == "f":
        return reals
    parts = reals[[0, 2, 5, 6, 8, 18]]
    return np.array([complex(a, b) for a in parts for b in parts], dtype)


def numpy_errors(function, operands):
    found = [0]
    with np.errstate(all="call", call=lambda _, errors: found.append(errors)):
        function(*operands)
    return int(np.bitwise_or.reduce(found)) & float_errors.ALL_WATCHED


def missed_errors(function, lower, dtype, arity, length):
    """Return the operands for which the flags, or else the value tests, lack one of NumPy's."""
    emitter, type = GraphBuilder(), TensorType.dense(dtype, (length,))
    results = lower(emitter, *(emitter.input(f"x{n}", type) for n in range(arity)))
    results = results if isinstance(results, tuple) else (results,)
    graph = emitter.finish([emitter.copy(each).storage for each in results])
    if any(node.op is ops.HOST for node in graph.walk()):
        return []
    log, watched = FlagLog(), float_errors.WATCHED
    native = make_backend("native").compile(graph, listener=log).transaction
    tests = {
        node.id: [
            ValueTest(e, n, 0) for n, e in enumerate(watched) if e & float_errors.of_node(node)
        ]
        for node in graph.walk()
    }
    tested = EvaluatedFunction(add_value_tests(graph, tests, len(watched)))
    missed = []
    for values in itertools.product(extremes(dtype), repeat=arity):
        operands, log.errors = [np.full(length, value, dtype) for value in values], 0
        if not (expected := numpy_errors(function, operands)):
            continue
        native(*operands)
        if expected & ~log.errors:
            missed.append(("flags", *values, expected & ~log.errors))
        for error in (error for error in watched if error & expected):
            try:
                tested(*operands, np.array(watched) == error)
            except CheckFailed:
                continue
            missed.append(("tests", *values, error))
    return missed


def ufunc_cases():
    for ufunc, code in itertools.product(sorted(UFUNCS, key=str), "efdDlB"):
        is_integer_power = ufunc is np.power and code == "l"  # A negative exponent raises.
        if any(x.startswith(f"{code * ufunc.nin}->") for x in ufunc.types) and not is_integer_power:
            name = f"{ufunc.__name__}-{code}"
            yield pytest.param(
                ufunc, code, id=name, marks=() if name in QUICK else pytest.mark.slow
            )


@pytest.mark.parametrize(("ufunc", "code"), list(ufunc_cases()))
@pytest.mark.parametrize("length", [1, 16])
def test_no_error_of_a_ufunc_is_missed(ufunc, code, length):
    lower = library.FUNCTIONS[ufunc]
    assert missed_errors(ufunc, lower, np.dtype(code), ufunc.nin, length) == []


@pytest.mark.parametrize(
    "pair", ["dl", ("f", "i4"), "dB", "dL", "dI", "eh", "df", "de", "fe", "le", "DF"]
)
@pytest.mark.parametrize("length", [1, 16])
def test_no_error_of_a_cast_is_missed(pair, length):
    source, target = map(np.dtype, pair)
    functions = lambda x: x.astype(target), lambda emitter, x: emitter.cast(x, target)
    assert numpy_errors(functions[0], [extremes(source)])
    assert missed_errors(*functions, source, 1, length) == []


@pytest.mark.slow
@pytest.mark.parametrize("exponent", [3, -2, 1.5, -0.5, 16, 2.3, -1.7])
@pytest.mark.parametrize("code", "fd")
@pytest.mark.parametrize("length", [1, 16])
def test_no_error_of_a_constant_power_is_missed(exponent, code, length):
    power, dtype = library.FUNCTIONS[np.power], np.dtype(code)
    of_base = lambda x: np.power(x, exponent), lambda emitter, x: power(emitter, x, exponent)
    of_exponent = lambda x: np.power(exponent, x), lambda emitter, x: power(emitter, exponent, x)
    for functions in (of_base, of_exponent):
        assert missed_errors(*functions, dtype, 1, length) == []


@pytest.mark.parametrize(
    ("ufunc", "code"), [x for x in ufunc_cases() if x.values[1] in "dl" and x.values[0].nout == 1]
)
def test_no_error_is_missed_in_a_loop_that_llvm_optimizes(ufunc, code):
    def last_only(table, out):
        for trip in range(9):
            out[0] = ufunc(table[0, trip], table[1, trip]) if is_binary else ufunc(table[0, trip])

    table, out, log = np.ones((2, 9), code), np.zeros(1, code), FlagLog()
    is_binary, jitted = ufunc.nin == 2, pijit.jit(last_only, backend="numpy", fullgraph=True)
    with np.errstate(all="ignore"):
        jitted(table, out)
    graph = jitted._dispatcher.compiler.entries[0].graph.captured
    if any(node.op is ops.HOST for node in graph.walk()):
        pytest.skip("NumPy computes it")
    native = make_backend("native").compile(graph, listener=log).transaction
    for values in itertools.product(extremes(np.dtype(code)), repeat=ufunc.nin):
        table[: ufunc.nin, 4], log.errors = values, 0
        native(table, out)
        assert not numpy_errors(ufunc, table[: ufunc.nin, 4:5]) & ~log.errors, values
