"""Host ops that native code runs by itself: the bits, and what is left to Python."""

import ctypes
import warnings

import numpy as np
import pytest

import pijit
from pijit.ir.routines.sweeps import InnerLoop
from pijit.native.llvm.compiler import host_features
from pijit.native.routines import codegen, fourier, loops
from pijit.native.routines.interface import BoundLoop
from pijit.native.runtime.host_calls import HostServer
from support import assert_same, outcome

RNG = np.random.default_rng(0)
X, MATRICES = RNG.normal(size=(6, 8, 10)), RNG.normal(size=(3, 4, 4))
Z, TIES = X + 1j * X[::-1], RNG.integers(0, 9, (5, 40))
AWKWARD = np.where(TIES > 3, TIES * 0.3, np.where(TIES % 2, 0.0, -0.0))
AWKWARD[2, 5:8] = np.nan
GRID = np.array([-1.0, -0.5, -0.5, 0.0, 0.25, 1.0])
KEYS = np.array([*GRID, -3, 3, 0.1, -0.0, 0.7, -0.7])


@pytest.fixture
def requests(monkeypatch):
    """The host ops that have gone to Python."""
    made, serve = [], HostServer.serve
    monkeypatch.setattr(HostServer, "serve", lambda *a: (made.append(a[0]), serve(*a)))
    return made


def same_bits(function, *args, **options):
    jitted = pijit.jit(function, fullgraph=True, **options)
    actual, expected = jitted(*args), function(*args)
    assert_same(actual, expected, exact=True)
    assert [x.tobytes() for x in actual] == [x.tobytes() for x in expected]
    assert jitted.stats.host_ops and not jitted.stats.fallbacks
    return jitted


def transforms(x, z):
    fft = np.fft
    return (
        *(fft.fft(z), fft.ifft(z, axis=0), fft.fftn(x), fft.ifft2(z.T, norm="ortho")),
        *(fft.rfft(x), fft.rfft(x[..., 1:], norm="forward"), fft.irfft(z, axis=1)),
        *(fft.rfftn(x), fft.irfft2(z), fft.fft(z[0, 0]), fft.fft(z[::-1, :, ::2], axis=1)),
    )


def padded_transforms(x, z):
    fft = np.fft
    return fft.fft(x, 13), fft.rfft(x, 7), fft.irfft(z, 9), fft.ifftn(z, (4, 8, 12), (0, 1, 2))


def linear_algebra(a):
    la, positive = np.linalg, a + a.conj().mT + 12 * np.eye(a.shape[-1])
    return (
        *(la.solve(a, a[0]), la.solve(a, a[0, 0]), la.inv(a.mT), la.det(a[0]), *la.slogdet(a)),
        *(la.cholesky(positive), la.cholesky(positive, upper=True), *la.eigh(a, "U")),
        *(la.eigvalsh(a), *la.svd(a[:, 1:]), la.svd(a[..., 1:], compute_uv=False)),
    )


def sorts(a):
    return (
        *(np.sort(a), np.sort(a.T), np.sort(a, axis=0), np.sort(a, None), np.median(a, axis=1)),
        *(np.argsort(a), a.argsort(axis=0), np.argsort(a[:, ::-2], kind="stable"), np.median(a)),
    )


def partitions(a):
    return np.partition(a, 3), np.partition(a.T, -2, 0), a.argpartition(2, 0), np.argpartition(a, 9)


def quantiles(a):
    return (
        *(np.percentile(a, 90), np.percentile(a.T, 12.5, axis=0), np.quantile(a, 0.5, 1)),
        *(np.percentile(a[0], [0, 45, 100]), np.quantile(a[1, :1], 1.0), np.percentile(a[2], 3)),
    )


def uniques(a, n):
    return np.unique(a), np.unique(a[0]), np.unique(n), np.unique(n > 3)


def searches(keys, grid):
    return (
        *(np.searchsorted(grid, keys), grid.searchsorted(keys, "right"), np.digitize(keys, grid)),
        *(np.searchsorted(grid, 0.25), np.interp(keys, grid, grid[::-1] * 3)),
        np.interp(keys, grid, grid * grid, -7, keys[0]),
    )


def histograms(x):
    weights = np.cumsum(x, dtype=float).reshape(x.shape) / 7
    return *np.histogram(x), *np.histogram(x, 7, weights=weights)


def ufuncs(z, n):
    return np.sqrt(z), np.power(z.T, z[0, 0, 0]), np.gcd(n, n[0]), *np.frexp(z.real)


CASES = [
    (transforms, X, Z),
    (padded_transforms, X, Z),
    (linear_algebra, MATRICES),
    (sorts, TIES),
    (partitions, TIES * 0.5),
    (searches, np.append(KEYS, np.nan), GRID),
    (histograms, X),
    (quantiles, AWKWARD),
    (uniques, AWKWARD, TIES),
    (ufuncs, Z, TIES),
]
MORE_CASES = [
    (linear_algebra, MATRICES + 1j * MATRICES[::-1]),
    *((sorts, TIES.astype(dtype)) for dtype in ("u1", "i2", "f2", "f4")),
    (sorts, np.where(TIES > 7, np.nan, TIES * 0.5)),
    (histograms, TIES),
    (histograms, X.astype("f4")),
    (histograms, np.full(5, 3.0)),
    (histograms, RNG.normal(size=150_000)),
    (lambda x: np.histogram(x, 5, (-1, 0.5)), np.append(X, [np.inf, -1, 0.5])),
    (lambda z: (np.fft.ifft2(z), np.fft.rfft(z.real, norm="ortho")), Z.astype("c8")),
    (lambda x: (np.fft.fft2(x), np.sort(x, 0), np.sqrt(x + 1j)), RNG.normal(size=(150, 210))),
    (lambda a: (np.linalg.inv(a),), RNG.normal(size=(900, 3, 3))),
]


@pytest.mark.parametrize(
    "case", CASES + [pytest.param(x, marks=pytest.mark.slow) for x in MORE_CASES]
)
def test_a_routine_gives_numpys_bits_without_python(case, requests):
    same_bits(*case)
    assert not requests


@pytest.mark.slow
@pytest.mark.parametrize("case", [CASES[0], CASES[3], CASES[5]])
def test_one_compile_serves_other_sizes(case, requests):
    function, *args = case
    jitted = same_bits(function, *args, dynamic=True)
    smaller = [each[..., 1:].copy() for each in args]
    assert_same(jitted(*smaller), function(*smaller), exact=True)
    assert function is sorts or not requests  # A median of a symbolic length is NumPy's.


@pytest.mark.parametrize(
    "n", [96, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 77, 1000))]
)
def test_the_vector_transform_is_used_only_if_it_matches(n):
    dtypes = tuple(map(np.dtype, "DdD"))
    forward, inverse = (
        loops._bind(InnerLoop(name, dtypes, getattr(np.fft._pocketfft_umath, name)))
        for name in ("fft", "ifft")
    )
    if fourier.bind(forward, False, n, dtypes[0]) == forward and "avx2" not in host_features():
        pytest.skip("this build of NumPy fuses products")
    assert fourier.bind(forward, False, n, dtypes[0]) != forward
    assert fourier.bind(inverse, True, n, dtypes[0]) != inverse
    assert n == 2 or fourier.bind(forward, True, n, dtypes[0]) == forward


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (np.linalg.inv, np.eye(3), np.zeros((3, 3))),
        (np.fft.fft, np.ones((4, 4)), np.full((4, 4), 1e308)),
        (np.fft.fft, np.ones((4, 4)), np.diag([np.nan, -np.nan, 1, 2])),
        (np.log, np.ones(3, complex), np.zeros(3, complex)),
        (lambda x: np.searchsorted(x, x), GRID, np.roll(GRID, 2)),
        (lambda y: np.interp(KEYS, GRID, y), GRID, np.where(GRID, np.inf, 0)),
        (lambda x: np.histogram(x)[0], GRID, np.where(GRID, GRID, np.nan)),
    ],
)
def test_trouble_is_left_to_numpy(function, good, bad, requests):
    jitted = pijit.jit(lambda x: function(x))
    assert_same(jitted(good), function(good), exact=True)
    assert jitted.stats.host_ops == 1 and not requests
    seen = []
    for each in (jitted, function):
        with warnings.catch_warnings(record=True, action="always") as shown:
            result = outcome(each, [bad])[0]
        bits = result.tobytes() if isinstance(result, np.ndarray) else repr(result)
        seen.append((bits, [str(warning.message) for warning in shown]))
    assert seen[0] == seen[1] and len(requests) == 1
    for _ in range(codegen.RESTS + 2):
        assert_same(jitted(good), function(good), exact=True)
    assert len(requests) == 1 + codegen.RESTS


def test_another_librarys_ufunc_warns_and_raises_as_in_plain_python(requests):
    special = pytest.importorskip("scipy.special")

    def gammas(x):
        return special.gamma(x), *special.sici(x + 2)

    jitted, filters = same_bits(gammas, GRID + 0.1), warnings.filters[:]
    assert not requests and warnings.filters == filters
    with special.errstate(all="warn"), pytest.warns(special.SpecialFunctionWarning) as shown:
        jitted(GRID)
    assert {each.filename for each in shown} == {__file__}
    for _ in range(codegen.RESTS):
        jitted(GRID + 0.1)
    with special.errstate(all="raise"), pytest.raises(special.SpecialFunctionError):
        jitted(GRID)


def test_lapack_does_not_hide_the_flag_of_an_earlier_op():
    jitted = pijit.jit(lambda a, x: (1 / x, np.linalg.inv(a), x * 3), fullgraph=True)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        jitted(np.eye(2), np.zeros(3))


def test_an_exception_that_a_loop_only_sets_is_noticed(monkeypatch, requests):
    no_memory = ctypes.cast(ctypes.pythonapi.PyErr_NoMemory, ctypes.c_void_p).value
    monkeypatch.setattr(loops, "loop_of", lambda _: BoundLoop(no_memory))  # It returns 0.
    same_bits(lambda a: (np.linalg.det(a),), MATRICES)
    assert len(requests) == 1


def test_equal_host_ops_are_made_once_but_each_line_can_warn():
    def twice(z):
        with np.errstate(all="ignore"):
            first = np.log(z) + 1
        return first, np.log(z) + 2

    jitted = same_bits(twice, Z)
    assert jitted.stats.host_ops == 1
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        jitted(Z * 0)


def test_a_result_that_is_written_or_returned_is_not_shared():
    def thrice(x):
        first, second = np.sort(x), np.sort(x)
        second[0] = 7
        return first, np.sort(x), second + 1

    assert same_bits(thrice, KEYS).stats.host_ops == 3


def test_a_chain_keeps_earlier_values_in_its_outputs_memory():
    chain = same_bits(lambda x: (np.cumsum(np.sort(np.cumsum(np.sort(x)))),), RNG.random(40_000))
    buffers = chain._dispatcher.compiler.entries[0].graph.native.module.buffers
    assert sum(each.size for each in buffers) == 3 * 8 * 40_000


def test_writes_before_a_failing_routine_are_made_once():
    def invert(a):
        a -= 1
        return np.linalg.inv(a)

    jitted, a = pijit.jit(invert), np.full((2, 2), 3.0)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        jitted(a)
    assert (a == 2).all() and (jitted.stats.host_ops, jitted.stats.fallbacks) == (1, 1)
