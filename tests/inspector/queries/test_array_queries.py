"""Summaries, searches, grids and slices of arrays, held to what NumPy gives for the whole array."""

import json
import tracemalloc

import numpy as np
import pytest

from pijit.ir.types import DTYPES
from pijit_inspector.queries.arrays import elements, grid, histogram, search, text
from pijit_inspector.queries.arrays.elements import change_since, read
from pijit_inspector.queries.arrays.history import History, Point
from pijit_inspector.queries.arrays.scale import Scale
from pijit_inspector.queries.arrays.sparkline import sparkline
from pijit_inspector.queries.arrays.summary import exact_summary, largest_change, quick_summary
from pijit_inspector.queries.arrays.viewport import Viewport, parse_index
from pijit_inspector.queries.store import progress

pytestmark = pytest.mark.filterwarnings("error")
NAN, INF = np.nan, np.inf


class Loud:
    def __repr__(self):
        raise AssertionError("the program's code was run")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(elements, "BLOCK", 7)
    monkeypatch.setattr(grid, "BLOCK", 7)


def test_every_kind_of_array_has_a_line_and_strict_json():
    lines = {
        "f64[2,2]  -1359 … 2.9  mean -678.1  1 NaN, 1 inf": np.array([[-1359.1, 2.9], [NAN, INF]]),
        "bool[4]  False … True  mean 0.25": np.array([True, False, False, False]),
        "i8[2]  -128 … 127  mean -0.5": np.array([-128, 127], np.int8),
        "i32[2]  1 … 2  mean 1.5": np.array([1, 2], ">i4"),
        "u64[2]  0 … 18446744073709551615  mean 9.223e18": np.array([0, 2**64 - 1], np.uint64),
        "f16[3]  0 … 6e4  mean 4e4": np.array([0, 6e4, 6e4], np.float16),
        "f64[3]  0 … 1.5e308  mean 1e308": np.array([0, 1.5e308, 1.5e308]),
        "f64[2]  1 … 1.000001  mean 1.0000005": np.array([1, 1.000001]),
        "c64[3]  |z| 1 … 5  mean 3  1 NaN": np.array([3 + 4j, 1, complex(INF, NAN)], np.complex64),
        "datetime64[D][3]  2020-01-01 … 2021-03-04  1 NaT": np.array(
            ["2021-03-04", "NaT", "2020-01-01"], "M8[D]"
        ),
        "f64[2]  2 NaN": np.full(2, NAN),
        "f64[]  0.1": np.array(0.1),
        "f32[0,3]  empty": np.empty((0, 3), np.float32),
        "i64[5,3]  all 7": np.broadcast_to(7, (5, 3)),
        "str[4]  'a', '\\x1b', 'c', …": np.array(["a", "\x1b", "c", "d"]),
        "str[1]  'a'": np.array(["a"], np.dtypes.StringDType()),
        "record[1]  (1, <Loud>)": np.array([(1, Loud())], [("a", "i4"), ("b", "O")]),
        "object[3]  <Loud>, None, <int of 20,001 bits>": np.array([Loud(), None, 1 << 20_000]),
    }
    for line, array in lines.items():
        found = quick_summary(array)
        assert found.text == line
        assert json.loads(json.dumps(found.data(), allow_nan=False))["shape"] == list(array.shape)
    assert {name: text.dtype_text(x) for name, x in DTYPES.items()} == {x: x for x in DTYPES}
    deep = np.arange(2.0).reshape((1,) * 63 + (2,))
    assert exact_summary(deep).high_at == (0,) * 63 + (1,)


@pytest.mark.parametrize("layout", ["C", "transposed", "reversed", "broadcast"])
def test_blocks_add_up_to_the_whole_in_any_layout(layout, small_blocks):
    base = np.random.default_rng(1).normal(size=(4, 5, 1, 9)).round(1)
    base.flat[[17, 18, 101]], base.flat[[60, 150]] = NAN, -INF
    array = {
        "C": base,
        "transposed": base.T,
        "reversed": base[::-1, :, :, ::2],
        "broadcast": np.broadcast_to(base, (4, 5, 3, 9)),
    }[layout]
    found, finite = exact_summary(array), np.where(np.isfinite(array), array, NAN)
    assert (found.low, found.high) == (np.nanmin(finite), np.nanmax(finite))
    assert found.mean == pytest.approx(np.nanmean(finite))
    assert found.low_at == np.unravel_index(np.nanargmin(finite), array.shape)
    assert found.high_at == np.unravel_index(np.nanargmax(finite), array.shape)
    for test, find, first, count in (
        (np.isnan, search.next_nan, found.first_nan, found.nans),
        (np.isinf, search.next_infinity, found.first_infinity, found.infinities),
    ):
        places = [tuple(each) for each in np.argwhere(test(array)).tolist()]
        assert (first, count) == (places[0], len(places))
        assert [find(array, after) for after in [None, *places]] == [*places, None]
    counted = histogram.exact_histogram(array, Scale(*found.limits), 6)
    assert counted.counts == np.histogram(finite[np.isfinite(finite)], counted.edges)[0].tolist()


def test_a_huge_array_is_sampled_at_once_and_its_exact_summary_can_be_cancelled():
    array = np.broadcast_to(np.arange(10**4), (10**8, 10**4))
    found = quick_summary(array)
    assert found.text.startswith("i64[100000000,10000]  sampled:  ")
    assert found.mean == pytest.approx(5000, rel=0.05)
    assert found.low_at is None and not found.data()["is_exact"]
    assert not grid.quick_grid(array, 10, 20).is_exact
    assert not histogram.quick_histogram(array, Scale(*found.limits), 9).is_exact
    job = progress.PausableJob(lambda: exact_summary(array))
    assert not job.advance(0.005)
    job.cancel()
    assert job.outcome.cancelled()


def test_no_temporary_is_as_large_as_the_array():
    array = np.broadcast_to(np.arange(2000.0), (2000, 2000)).T
    change = change_since(array, array.T)
    tracemalloc.start()
    found, cells = exact_summary(change), grid.exact_grid(change, 9, 9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.limits == (cells.low.min(), cells.high.max()) == (-1999, 1999)
    assert peak < array.nbytes / 4


def test_a_change_never_wraps_round_and_ignores_what_stayed_nan():
    def changed(before, now, dtype):
        return change_since(np.array(before, dtype), np.array(now, dtype))

    assert read(changed([200, 1], [100, 2], "u1")).tolist() == [-100, 1]
    assert read(changed([-(2**63), 2**62], [2**63 - 1, 2**62 + 1], "i8")).tolist() == [2.0**64, 1]
    assert read(changed([True, False], [False, False], "?")).tolist() == [-1, 0]
    assert read(changed(["a", "b"], ["a", "c"], "U1")).tolist() == [False, True]
    assert read(changed([1, "NaT"], [4, "NaT"], "M8[s]")).astype(int).tolist() == [3, 0]
    floats = changed([NAN, INF, 1, 1], [NAN, INF, 3, -4], "f4")
    assert read(floats).tolist() == [0, 0, 2, -5]
    assert largest_change(exact_summary(floats)) == (3,)
    assert largest_change(exact_summary(changed([1, 1], [9, NAN], "f8"))) == (1,)
    assert largest_change(exact_summary(changed([1, NAN], [1, NAN], "f8"))) is None
    with pytest.raises(ValueError, match=r"shape was \[2\], and is \[3\]"):
        change_since(np.ones(2), np.ones(3))


@pytest.mark.parametrize(("shape", "order"), [((23, 31), "C"), ((40, 3), "F"), ((2, 50), "C")])
def test_each_cell_of_a_grid_has_the_figures_of_its_elements(shape, order, small_blocks):
    plane = np.random.default_rng(2).normal(size=shape).copy(order)
    plane[1, 2], plane[0, 0], plane[-1, -1] = NAN, INF, -1e6
    found = grid.exact_grid(plane, 5, 2)
    ys, xs = grid.cell_starts(shape[0], 5), grid.cell_starts(shape[1], 2)
    for y, x in np.ndindex(len(ys) - 1, 2):
        cell = plane[ys[y] : ys[y + 1], xs[x] : xs[x + 1]]
        kept = cell[np.isfinite(cell)]
        expected = kept.min(), kept.mean(), kept.max(), np.isnan(cell).any(), np.isinf(cell).any()
        assert [float(part[y, x]) for part in found[:5]] == pytest.approx([*map(float, expected)])
    assert found.extreme[-1, -1] == -1e6


def test_integers_get_bins_of_equal_numbers_of_values():
    found = histogram.quick_histogram(np.arange(12), Scale(0, 11), 5)
    assert (found.edges.tolist(), found.counts) == ([0, 3, 6, 9, 12], [3, 3, 3, 3])


def test_a_log_scale_passes_through_zero_and_can_be_read_back():
    assert Scale(1, 1e4, 1).shares(np.array([1, 10, 1e4, 1e9])).tolist() == [0, 0.25, 1, 1]
    for scale in (Scale(-1e6, 10, 0.1), Scale(-1.7e308, 1.7e308)):
        shares = np.linspace(0, 1, 21)
        assert scale.shares(np.array([scale.level(x) for x in shares])) == pytest.approx(shares)


def test_a_sparkline_keeps_a_lone_nan_or_spike():
    assert sparkline([0, 1, NAN, 7, -INF], 10) == "▁▂!█∞"
    assert sparkline([5.0] * 30 + [0] + [5.0] * 68 + [NAN], 5) == "█▁██!"
    assert (sparkline([], 5), sparkline([NAN], 5), sparkline([2, 2], 5)) == ("", "!", "▅▅")


def test_a_typed_index_shows_what_numpy_would_give():
    array = np.arange(4 * 5 * 120).reshape(4, 5, 120)
    for typed, expected in {
        "p[3, :, 100:112]": array[3, :, 100:112],
        "1:3, -1": array[1:3, -1],
        "[..., 7]": array[..., 7],
        "2, 1, -5:": array[2, 1:2, -5:],
        ":, 2, 3": array[:, 2, 3:4],
    }.items():
        place = Viewport(array.shape)
        place.select(parse_index(typed, array.shape))
        assert place.plane(array, place.window).tolist() == expected.tolist(), typed
    for typed, cause in {
        "4": "Index 4 is outside axis 0",
        "0,0,0,0": "4 indices, and the array has 3 axes",
        "::2": "step",
        "3:1": "takes nothing",
        "exit()": "no integer",
        "1,,2": "no integer",
    }.items():
        with pytest.raises(ValueError, match=cause):
            parse_index(typed, array.shape)


def test_a_history_grows_and_turns_logarithmic_when_it_blows_up():
    history, points = History(), [Point(n, -n, 0.5, n + 1.0) for n in range(100)]
    history.update(points)
    assert history.scale(0, 100) == Scale(-99, 100)
    points += [Point(100, -1e9, 3.0, INF), Point(101, NAN, NAN, NAN, 4)]
    history.update(points)
    assert history.scale(0, 102).unit > 0
    columns = history.columns([0, 50, 50.5, 50.7, 101, 102])
    np.testing.assert_array_equal(columns.low, [-49, -50, NAN, -1e9, NAN])
    assert columns.has_infinity.tolist() == [False, False, False, True, False]
    assert columns.has_nan.tolist() == [False, False, False, False, True]
