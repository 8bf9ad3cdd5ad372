"""Each hint is followed on two programs or more. The results stay, and what it was about goes.

A case is a program and the same program after following the hint. Each sets ``result``.
"""

import itertools
import re
import sys
import warnings

import numpy as np
import pytest

import pijit
from pijit.capture.model.breaks import Reason
from pijit.trace import hints
from pijit.trace.hints import Hint
from pijit_inspector.cli.main import main
from pijit_inspector.queries.diagnostics import causes
from pijit_inspector.queries.store.trace import Trace

HEAD = """
import contextlib, datetime, io, itertools, logging, math, random, re, sys, time, types
from collections import OrderedDict
import numpy as np, pijit
X, M, rng = np.arange(1.0, 5), np.arange(18.0).reshape(6, 3), np.random.default_rng(0)
"""
PRINTS = [
    (
        "def f(x): y = x * 2; print(y.max()); return y\nresult = jit(f)(X)",
        "def f(x): return x * 2\nresult = jit(f)(X); print(result.max())",
    ),
    (
        "def f(x): print('start'); return x + 1\nresult = jit(f)(X)",
        "def f(x): return x + 1\nprint('start'); result = jit(f)(X)",
    ),
]
BREAKS = {
    Hint.CALL_OUTSIDE: [
        *PRINTS,
        (
            "def f(x): logging.getLogger('a').debug('b'); return -x\nresult = jit(f)(X)",
            "logging.getLogger('a').debug('b'); result = jit(lambda x: -x)(X)",
        ),
    ],
    Hint.PRINT_AFTER: PRINTS,
    Hint.SPLIT: [
        (
            "def f(x): return x * math.gamma(x.sum())\nresult = jit(f)(X)",
            "result = jit(lambda x, g: x * g)(X, math.gamma(jit(lambda x: x.sum())(X)))",
        ),
        (
            "def f(x): return (-x).tobytes()\nresult = jit(f)(X)",
            "result = jit(lambda x: -x)(X).tobytes()",
        ),
        (
            "def f(x): return sorted(-x)\nresult = jit(f)(X)",
            "result = sorted(jit(lambda x: -x)(X))",
        ),
        (
            "def f(x): return [1, 2] * x.argmax()\nresult = jit(f)(X)",
            "result = [1, 2] * jit(lambda x: x.argmax())(X)",
        ),
        (
            "def f(x, s): return x * len(s.read())\nresult = jit(f)(X, io.StringIO('abc'))",
            "result = jit(lambda x, text: x * len(text))(X, io.StringIO('abc').read())",
        ),
    ],
    Hint.DRAW_FIRST: [
        (
            "def f(x): return x * random.Random(1).random()\nresult = jit(f)(X)",
            "result = jit(lambda x, r: x * r)(X, random.Random(1).random())",
        ),
        (
            "def f(x):\n for i in range(9): x = x / 2 + random.gauss()\n return x\n"
            "random.seed(1); result = jit(f)(X)",
            "def f(x, noise):\n for i in range(9): x = x / 2 + noise[i]\n return x\n"
            "random.seed(1); result = jit(f)(X, np.array([random.gauss() for _ in range(9)]))",
        ),
    ],
    Hint.TIME_OUTSIDE: [
        (
            "def f(x): t = time.perf_counter(); return -x, time.perf_counter() >= t\n"
            "result = jit(f)(X)",
            "t = time.perf_counter(); result = jit(lambda x: -x)(X), time.perf_counter() >= t",
        ),
        (
            "def f(x): return x * (time.time() > 0)\nresult = jit(f)(X)",
            "result = jit(lambda x, now: x * (now > 0))(X, time.time())",
        ),
    ],
    Hint.CLASS_OUTSIDE: [
        (
            "def f(x):\n class C: k = 2\n return x * C.k\nresult = jit(f)(X)",
            "class C: k = 2\nresult = jit(lambda x: x * C.k)(X)",
        ),
        (
            "def make():\n class C: k = 2\n return C()\n"
            "f = jit(lambda x, c: x * c.k); result = [f(X, make()) for _ in range(3)]",
            "class C: k = 2\nf = jit(lambda x, c: x * c.k); result = [f(X, C()) for _ in range(3)]",
        ),
    ],
    Hint.NAME_VARIABLES: [
        ("def f(x): return eval('x + 1')\nresult = jit(f)(X)", "result = jit(lambda x: x + 1)(X)"),
        ("def f(x): return -locals()['x']\nresult = jit(f)(X)", "result = jit(lambda x: -x)(X)"),
    ],
    Hint.IMPORT_FIRST: [
        (
            "def f(x):\n import colorsys\n return x * colorsys.ONE_THIRD\nresult = jit(f)(X)",
            "import colorsys\nresult = jit(lambda x: x * colorsys.ONE_THIRD)(X)",
        ),
        (
            "def f(x):\n from colorsys import ONE_SIXTH\n return x + ONE_SIXTH\nresult = jit(f)(X)",
            "from colorsys import ONE_SIXTH\nresult = jit(lambda x: x + ONE_SIXTH)(X)",
        ),
    ],
    Hint.UPDATE_AFTER: [
        (
            "def f(x, log):\n if x.sum() > 0: log.insert(0, 1); x = x + 1\n return x\n"
            "log = []; result = jit(f)(X, log), log",
            "def f(x):\n if x.sum() > 0: return x + 1, True\n return x, False\n"
            "y, was = jit(f)(X); result = y, [1] if was else []",
        ),
        (
            "def f(x, s):\n while x.sum() > 1: x = x / 2; s.pop()\n return x\n"
            "s = [0] * 9; result = jit(f)(X, s), s",
            "def f(x):\n n = 0\n while x.sum() > 1: x = x / 2; n += 1\n return x, n\n"
            "s = [0] * 9; y, n = jit(f)(X); del s[-n:]; result = y, s",
        ),
    ],
    Hint.REPORT_AFTER: [
        (
            "def f(x):\n if x.max() > 1: print('big')\n return -x\nresult = jit(f)(X)",
            "result, is_big = jit(lambda x: (-x, x.max() > 1))(X)\nif is_big: print('big')",
        ),
        (
            "def f(x):\n y = x * x\n if y.sum() > 9: print(y.sum())\n return y\nresult = jit(f)(X)",
            "def f(x): y = x * x; return y, y.sum() > 9, y.sum()\n"
            "result, is_big, total = jit(f)(X)\nif is_big: print(total)",
        ),
    ],
    Hint.SPLIT_AT_BRANCH: [
        (
            "def f(x): return x[:2] + 1 if x.sum() > 0 else x[:3] - 1\nresult = jit(f)(X)",
            "result = (jit(lambda x: x[:2] + 1) if X.sum() > 0 else jit(lambda x: x[:3] - 1))(X)",
        ),
        (
            "def f(x): return (x * 2, 'up') if x[0] > 0 else (-x, 'down')\nresult = jit(f)(X)",
            "up, down = jit(lambda x: (x * 2, 'up')), jit(lambda x: (-x, 'down'))\n"
            "result = up(X) if X[0] > 0 else down(X)",
        ),
    ],
    Hint.FORMAT_AFTER: [
        (
            f"def f(x): return {text.replace('VALUE', 'x.sum()')}\nresult = jit(f)(X)",
            f"total = jit(lambda x: x.sum())(X); result = {text.replace('VALUE', 'total')}",
        )
        for text in ("f'{VALUE:.2f}'", "'%.1f' % VALUE", "'%d %.1f' % (1, VALUE)", "str(VALUE)")
    ],
    Hint.LIST_AFTER: [
        ("result = jit(lambda x: (-x).tolist())(M)", "result = jit(lambda x: -x)(M).tolist()"),
        (
            "result = jit(lambda x: (x * x).tolist()[1:])(X)",
            "result = jit(lambda x: (x * x)[1:])(X).tolist()",
        ),
    ],
    Hint.LOOK_UP_AFTER: [
        (
            f"table = {table}\nresult = jit(lambda x: table[{key}])(X)",
            f"table = {table}\nresult = table[jit(lambda x: {key})(X)]",
        )
        for table, key in [
            ("list('abcd')", "x.argmax()"),
            ("{0: 'a', 3: 'b'}", "x.argmax()"),
            ("{10: 'a'}", "int(x.sum())"),
        ]
    ],
    Hint.ARRAY_FOR_LIST: [
        (
            f"{source}\nresult = jit(f)(X, {items})",
            f"{source}\nresult = jit(f)(X, np.array({items}))",
        )
        for source, items in [
            ("def f(x, w): return x * w[x.argmax()]", "[1.0, 2.0, 3.0, 4.0] * 100"),
            ("def f(x, w):\n for i in range(20): x = x * w[i]\n return x", "[X[::-1]] * 20"),
        ]
    ],
    Hint.ARRAY_FOR_LONG_LIST: [
        (
            f"result = jit(lambda x, w: x * {name}(w))(X, [0.5] * 5000)",
            f"result = jit(lambda x, w: x * np.{name}(w))(X, np.array([0.5] * 5000))",
        )
        for name in ("all", "any")
    ],
    Hint.WHOLE_ARRAY: [
        (
            "result = bool(jit(lambda x: any(x > 1))(np.ones(5000)))",
            "result = bool(jit(lambda x: (x > 1).any())(np.ones(5000)))",
        ),
        (
            "result = jit(lambda x: sum(x))(np.ones(5000))",
            "result = jit(lambda x: x.sum(0))(np.ones(5000))",
        ),
    ],
    Hint.ARRAY_OPERAND: [
        (
            f"result = jit(lambda x, w: {text.replace('W', 'w')})(X, {items})",
            f"result = jit(lambda x, w: {text.replace('W', 'np.array(w)')})(X, {items})",
        )
        for text, items in [
            ("W - x.mean()", "[1.0, 2.0]"),
            ("x.sum() / W", "(1, 2)"),
            ("W - np.float64(2)", "[1.0, 2.0]"),
        ]
    ],
    Hint.USE_ISIN: [
        (
            "result = jit(lambda x: x.argmax() in {1, 3})(X)",
            "result = bool(jit(lambda x: np.isin(x.argmax(), [1, 3]))(X))",
        ),
        (
            "result = jit(lambda x: 4 in x * 2)(X)",
            "result = bool(jit(lambda x: np.isin(4, x * 2))(X))",
        ),
    ],
    Hint.FILL_IN_A_LOOP: [
        (
            "result = jit(lambda m: np.apply_along_axis(lambda r: r @ r, 1, m))(M)",
            "def f(m):\n out = np.empty(len(m))\n for i in range(len(m)): out[i] = m[i] @ m[i]\n"
            " return out\nresult = jit(f)(M)",
        ),
        (
            "result = jit(lambda x: np.vectorize(lambda v: max(v, 2.0))(x))(X)",
            "def f(x):\n out = np.empty(4)\n for i in range(4): out[i] = max(x[i], 2.0)\n"
            " return out\nresult = jit(f)(X)",
        ),
    ],
    Hint.PASS_PARTS: [
        (
            f"thing = {thing}\nresult = jit(lambda x, o: x * o.{name})(X, thing)",
            f"thing = {thing}\nresult = jit(lambda x, n: x * n)(X, thing.{name})",
        )
        for thing, name in [
            ("re.compile('a').search('ba', 1)", "pos"),
            ("datetime.date(2020, 1, 2)", "day"),
        ]
    ],
    Hint.TAKE_ITEMS_FIRST: [
        (
            "result = jit(lambda xs: sum(xs))(iter([X, X]))",
            "result = jit(lambda xs: sum(xs))(list(iter([X, X])))",
        ),
        (
            "ticks = itertools.count(2); result = jit(lambda x: x * next(ticks))(X), next(ticks)",
            "ticks = itertools.count(2)\n"
            "result = jit(lambda x, t: x * t)(X, next(ticks)), next(ticks)",
        ),
    ],
    Hint.FINISH_ITERATOR: [
        (f"result = list(jit(lambda x: {items})(X))", f"result = jit(lambda x: list({items}))(X)")
        for items in ("(x * k for k in (1, 2))", "map(abs, [-x, x])")
    ],
    Hint.VIEWS_INSIDE: [
        (
            "def f(z, y): z += y\nresult = X + 1j; jit(f)(result, result.imag)",
            "def f(z): y = z.imag; z += y\nresult = X + 1j; jit(f)(result)",
        ),
        (
            "Z = X * 1j; y = Z.imag\ndef f(): y[:] += 2; return Z.sum()\nresult = jit(f)(), Z",
            "Z = X * 1j\ndef f(z): y = z.imag; y += 2; return z.sum()\nresult = jit(f)(Z), Z",
        ),
    ],
    Hint.TEST_THE_RESULT: [
        (
            "with np.errstate(all='raise'): result = jit(lambda x: 1 / x)(X)",
            "result = jit(lambda x: 1 / x)(X); assert np.isfinite(result).all()",
        ),
        (
            "def f(x):\n try:\n  with np.errstate(all='raise'): return 1 / (x - 1)\n"
            " except FloatingPointError: return None\nresult = jit(f)(X)",
            "y = jit(lambda x: 1 / (x - 1))(X); result = y if np.isfinite(y).all() else None",
        ),
    ],
    Hint.EXPECT_THE_ERROR: [
        (
            "result = jit(lambda x: np.log(x - 1))(X)",
            "with np.errstate(all='ignore'): result = jit(lambda x: np.log(x - 1))(X)",
        ),
        (
            "def f(x): return np.where(x > 1, np.log(x - 1), 0)\nresult = jit(f)(X)",
            "def f(x):\n with np.errstate(all='ignore'):\n"
            "  return np.where(x > 1, np.log(x - 1), 0)\nresult = jit(f)(X)",
        ),
    ],
    Hint.JIT_A_HELPER: [
        (
            "def f(x): return x + 1, sys._getframe().f_code.co_name\nresult = jit(f)(X)",
            "def f(x): return jit(lambda x: x + 1)(x), sys._getframe().f_code.co_name\n"
            "result = f(X)",
        ),
        (
            "def f(x): yield x + 1\nresult = list(jit(f)(X))",
            "def f(x): yield jit(lambda x: x + 1)(x)\nresult = list(f(X))",
        ),
    ],
    Hint.JIT_THE_BODY: [
        (
            "def f(x, n=60): return f(x + 1, n - 1) if n else x\nresult = jit(f)(X)",
            "step, result = jit(lambda x: x + 1), X\nfor _ in range(60): result = step(result)",
        ),
        (
            "def f(x):\n for i in range(int(x[2])): x = x * 2; print(i)\n return x\n"
            "result = jit(f)(X)",
            "step, result = jit(lambda x: x * 2), X\n"
            "for i in range(int(X[2])): result = step(result); print(i)",
        ),
    ],
    Hint.REMOVE_REQUEST: [
        (
            "def f(x): y = x + 1; pijit.graph_break(); return y\nresult = jit(f)(X)",
            "def f(x): y = x + 1; return y\nresult = jit(f)(X)",
        ),
        (
            "def f(x):\n for _ in range(6): x = x * 2; pijit.graph_break()\n return x\n"
            "result = jit(f)(X)",
            "def f(x):\n for _ in range(6): x = x * 2\n return x\nresult = jit(f)(X)",
        ),
    ],
}
LOOPS = {
    Hint.ROW_FOR_EACH: [
        (
            f"def f(x):\n xs = {empty}\n for t in range({trips}): x = x * 0.5; {store}\n"
            f" return {items}\nresult = np.array(jit(f)(X))",
            f"def f(x):\n xs = np.empty(({trips}, 4))\n for t in range({trips}): x = x * 0.5; "
            "xs[t] = x\n return xs\nresult = jit(f)(X)",
        )
        for empty, trips, store, items in [
            ("[]", 6, "xs.insert(len(xs), x)", "xs"),
            ("[]", 4100, "xs.insert(len(xs), x)", "xs"),
        ]
    ],
    Hint.ROW_FOR_KEY: [
        (source.replace("HS", table), source.replace("HS", array))
        for source, table, array in [
            (
                "def f(m):\n hs = HS; hs[-1] = m[0]\n for t in range(6): hs[t] = hs[t - 1] + m[t]\n"
                " return hs[5], hs[-1]\nresult = jit(f)(M)",
                "OrderedDict()",
                "np.empty((7, 3))",
            ),
            (
                "def f(x, w):\n for t in range(6): x = x * w[t]\n return x\nresult = jit(f)(X, HS)",
                "OrderedDict({t: t + 0.5 for t in range(6)})",
                "np.arange(6) + 0.5",
            ),
        ]
    ],
    Hint.FINAL_SIZE: [
        (
            "def f(x):\n for i in range(6): x = np.append(x, x[-1] * 2)\n return x\n"
            "result = jit(f)(X)",
            "def f(x):\n y = np.empty(10); y[:4] = x\n for i in range(6): y[4 + i] = y[3 + i] * 2\n"
            " return y\nresult = jit(f)(X)",
        ),
        (
            "def f(m):\n y = m[:1]\n for i in range(1, 6): y = np.vstack([y, y[-1] + m[i]])\n"
            " return y\nresult = jit(f)(M)",
            "def f(m):\n y = m.copy()\n for i in range(1, 6): y[i] = y[i - 1] + m[i]\n"
            " return y\nresult = jit(f)(M)",
        ),
    ],
}


def calls(function, before, after, values, taken="", options=""):
    """A case in which only the calls change. Their arguments are made from each ``v``."""
    return (
        f"f = jit({function}); result = [f({before}) for v in {values}]",
        f"f = jit({function}{options}); result = [f({after}){taken} for v in {values}]",
    )


RECOMPILES = {
    Hint.ONE_DTYPE: [
        calls("lambda x: x / 2", "np.array(v)", "np.array(v, float)", "([1, 2], [1.5, 2])"),
        calls("lambda i: X[i]", "np.arange(2, dtype=v)", "np.arange(2)", "('i4', 'i8')"),
    ],
    Hint.ONE_RANK: [
        calls(
            function,
            "v",
            "v if v.ndim == 2 else v[None]",
            "(M[:1], M[2])",
            "[0 if v.ndim == 1 else ...]",
        )
        for function in ("lambda x: x @ M.T", "lambda x: x - x.max(-1, keepdims=True)")
    ],
    Hint.DYNAMIC: [
        calls("lambda x: x.sum(0)", "M[:v]", "M[:v]", "(3, 4, 6)", options=", dynamic=True"),
        calls("lambda x: x[1:] - x[:-1]", "v", "v", "(X, np.ones(7))", options=", dynamic=True"),
    ],
    Hint.ONE_LAYOUT: [
        calls("lambda x: x * 2", "v", "np.ascontiguousarray(v)", values)
        for values in ("(M, np.asfortranarray(M))", "(X[:2], X[::2])")
    ],
    Hint.ONE_TYPE: [
        calls("lambda x, k: x * k", "X, v", "X, float(v)", "(2, 2.0)"),
        calls("lambda x, k: x + k", "X, v", "X, float(v)", "(10.0, X.sum())"),
    ],
    Hint.PICK_FIRST: [
        (
            f"w = {table}\nf = jit(lambda x, k: x * w[k]); result = [f(X, k) for k in {keys}]",
            f"w = {table}\nf = jit(lambda x, w: x * w); result = [f(X, w[k]) for k in {keys}]",
        )
        for table, keys in [("{0: X + 1, 1: -X}", "range(2)"), ("dict(a=X + 1, b=-X)", "'ab'")]
    ],
    Hint.ARRAY_FOR_GROWTH: [
        (
            "def step(past): past.append(sum(past) / 2)\nf, result = jit(step), [X, X]\n"
            "for _ in range(4): f(result)",
            "f, result = jit(lambda past: past.sum(0) / 2, dynamic=True), [X, X]\n"
            "for _ in range(4): result.append(f(np.array(result)))",
        ),
        (
            "f = jit(lambda x, d: x * sum(d.values()))\n"
            "result = [f(X, dict.fromkeys(range(n), 0.5)) for n in range(2, 6)]",
            "f = jit(lambda x, w: x * w.sum(), dynamic=True)\n"
            "result = [f(X, np.full(n, 0.5)) for n in range(2, 6)]",
        ),
    ],
}
CASES = BREAKS | LOOPS | RECOMPILES
SWEPT = ["lambda x: x * 2 + 1", "lambda x: x[1:] - x[:-1]"]


@pytest.fixture
def run(tmp_path, capsys):
    """Gives a program's result, what it printed, and the inspector's answers about its trace."""
    numbers = itertools.count()

    def run(source, is_plain=False):
        def jit(function, **options):
            return function if is_plain else pijit.jit(function, backend="numpy", **options)

        sys.modules.pop("colorsys", None)
        scope, path = {"jit": jit, "__name__": "program"}, tmp_path / f"{next(numbers)}.pijit"
        with pijit.record(path), warnings.catch_warnings(record=True):
            warnings.simplefilter("ignore")
            warnings.filterwarnings("always", "divide by zero encountered in log")
            exec(HEAD + source, scope)
        with Trace(path) as trace:
            answers = [x for x in causes.of_trace(trace) if x.kind not in ("inf", "NaN")]
            return scope["result"], capsys.readouterr().out, answers, len(trace.graphs)

    return run


def test_every_hint_is_followed_on_two_programs():
    followed = CASES | {Hint.SWEEP: SWEPT}
    assert [hint.name for hint in Hint if len(followed.get(hint, ())) < 2] == []


def test_every_reason_has_hints():
    reasons = {reason.value for reason in Reason if reason.is_counted}
    assert set(hints._BREAKS) == {*reasons, "floating-point-errors"}


@pytest.mark.parametrize(
    ("hint", "before", "after"),
    [
        pytest.param(hint, *case, id=f"{hint.name}-{number}")
        for hint, cases in CASES.items()
        for number, case in enumerate(cases)
    ],
)
@pytest.mark.slow
def test_following_a_hint_keeps_the_result_and_removes_the_cause(run, hint, before, after):
    expected, printed, *_ = run(before, is_plain=True)
    answers = run(before)[2]
    assert hint in [each for answer in answers for each in answer.hints], answers
    result, output, answers, graphs = run(after)
    np.testing.assert_equal(result, expected)
    assert type(result) is type(expected) and output == printed
    assert graphs and not answers


@pytest.mark.parametrize(
    "source",
    [
        "f = jit(lambda xs: sum(xs)); result = [f([X] * n) for n in (2, 3, 4)]",
        "f = jit(lambda x: -x); result = [f(X[:n]) for n in (1, 2)]",
        "f = jit(lambda x: tuple(2 * v for v in x)); result = [f(X[:n]) for n in (2, 3, 4)]",
    ],
)
def test_dynamic_is_not_advised_where_it_saves_nothing(run, source):
    answers = run(source)[2]
    assert answers and Hint.DYNAMIC not in [each for answer in answers for each in answer.hints]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("[1.0, 2.0] - x.sum()", "between a NumPy scalar and a list"),
        ("{3: str}[x.argmax()]", "a dict key or set item needs a number"),
        ("'%f' % x.sum()", "formatting with % needs a number"),
        ("x.argmax() in {1, 2}", "a test with `in` needs a number"),
    ],
)
def test_a_message_speaks_of_what_was_written(body, words):
    (stop,) = pijit.explain(eval(f"lambda x: {body}"), np.arange(4.0)).breaks
    assert words in stop.message


@pytest.mark.parametrize(
    ("make", "hint"),
    [(lambda n: [np.ones(())] * n, Hint.ARRAY_FOR_GROWTH), (np.ones, Hint.WHOLE_ARRAY)],
)
def test_the_warning_at_the_recompile_limit_has_the_hint(make, hint):
    total = pijit.jit(lambda items: sum(items), backend="numpy")
    with pytest.warns(pijit.PijitWarning, match=re.escape(hint)):
        assert [total(make(n)) for n in range(5, 17)] == list(range(5, 17))


@pytest.mark.parametrize("source", SWEPT)
def test_following_a_sweep_saves_cycles(source, tmp_path, capsys):
    x, function = np.arange(128 * 64.0).reshape(128, 64), eval(source)

    def cycles(path, tiles):
        with pijit.record(path):
            assert np.array_equal(pijit.jit(function, backend="sim", tiles=tiles)(x), function(x))
        assert main(["simulate", str(path)]) == 0
        return int(re.search(r"([\d,]+) cycles", capsys.readouterr().out)[1].replace(",", ""))

    before = cycles(tmp_path / "before.pijit", (2, 16))
    assert main(["simulate", str(tmp_path / "before.pijit"), "--sweep"]) == 0
    best = re.search(r"pijit\.jit\(tiles=(.*)\)", capsys.readouterr().out)[1]
    assert cycles(tmp_path / "after.pijit", eval(best)) < before
