"""What the planner chooses with its real costs, from counts and sizes."""

import pickle
import subprocess
import sys
import threading

import cloudpickle
import numpy as np
import pytest

from monitored import check_monitored, compiled_regions, make_compiling_free, run_monitored
from pijit.auto import report

STEP = """
def step(x):
    return (x * 0.5 + 1) / (x + 2) - x * 0.25
"""


def decisions_of(watcher):
    report.add(watcher)
    try:
        return {(x.name, x.is_loop): x for x in report.decisions()}
    finally:
        report.remove(watcher)


def test_a_long_loop_is_compiled_early_and_a_short_one_never():
    source = STEP + "x = np.ones(100)\nfor i in range({}):\n    x = step(x)"
    short, long = (run_monitored(source.format(trips))[1] for trips in (3000, 400_000))
    assert short.promoter is None
    assert "compiling would take about" in decisions_of(short)["step", False].reason
    assert compiled_regions(long) == ["<module>, loop at line 5"]
    found = decisions_of(long)
    assert found["<module>", True].plain < 5000
    assert found["step", False].reason == ""


def test_a_while_is_expected_to_go_on_as_its_test_closes():
    source = STEP + "x, t = np.ones(100), 0.0\nwhile t < 4000:\n    x = step(x)\n    t += 0.01"
    (_, loop) = run_monitored(source)[1].regions
    assert loop.compiled_runs == 1
    assert loop.count < 5000


def test_the_same_counts_give_the_same_choice_whatever_a_recording_counts():
    source = STEP + "x = np.ones(100)\nfor i in range(400_000):\n    x = np.tanh(step(x))"
    (first, one), (second, other) = run_monitored(source), run_monitored(source)
    assert compiled_regions(one)
    assert [x.count for x in one.regions] == [x.count for x in other.regions]
    assert first.variables["x"].tobytes() == second.variables["x"].tobytes()


def test_a_callee_is_compiled_when_the_loop_around_it_has_to_break():
    source = STEP + "x = np.ones(200_000)\nfor i in range(2000):\n    x = step(x)\n    print(i)"
    watcher = run_monitored(source)[1]
    assert compiled_regions(watcher) == ["step"]


def test_real_transforms_that_would_not_repay_loading_the_compiler_stay_plain():
    outcome, watcher = run_monitored("""
    x = np.ones((256, 256))
    for i in range(1000):
        x = np.fft.irfft2(np.fft.rfft2(x) * 0.5)
        1 / (40 - i)  # The choice has been made by then.
    """)
    assert "ZeroDivisionError" in outcome.error and watcher.promoter is None


def test_a_shared_callee_counts_against_each_caller_only_for_that_ones_calls():
    callers = "".join(f"def {name}(x):\n    return np.tanh(step(x))\n" for name in "fgh")
    loop = "for i in range(2000):\n    x = h(g(f(x)))\n    print(i)"
    watcher = run_monitored(f"{STEP}{callers}x = np.ones(50_000)\n{loop}")[1]
    assert compiled_regions(watcher) == ["f", "g", "h"]


NOTHING_TO_GAIN = {
    "Python objects": """
        def work(counts, i):
            counts[i % 1000] = counts.get(i % 1000, 0) + 1
        counts = {}
        for i in range(100_000):
            work(counts, i)
        """,
    "text at line 3": """
        def work(i):
            return f"{i}"
        for i in range(100_000):
            work(i)
        """,
    "NumPy runs either way": """
        def work(x):
            return np.unwrap(np.i0(x) * 0.5)
        x = np.ones(4096)
        for i in range(10_000_000):
            x = work(x)
            if i == 1000:
                break
        """,
    "a recursive call": """
        def work(n):
            return n if n < 2 else work(n - 1) + work(n - 2)
        work(24)
        """,
}


@pytest.mark.parametrize("reason", NOTHING_TO_GAIN)
def test_the_compiler_is_not_loaded_for_nothing_and_the_report_says_why(reason):
    watcher = check_monitored(NOTHING_TO_GAIN[reason])
    assert watcher.promoter is None
    said = decisions_of(watcher)["work", False].reason
    assert reason in said or (reason == "Python objects" and "dict.get" in said)


def test_a_hopeless_function_gets_its_own_code_back():
    outcome, watcher = run_monitored(NOTHING_TO_GAIN["a recursive call"])
    assert outcome.variables["work"].__code__ is watcher.regions[0].code


def test_numbers_and_sizes_that_were_seen_to_change_need_no_recompile(monkeypatch):
    make_compiling_free(monkeypatch)
    monkeypatch.setattr("pijit.auto.monitor.FIRST_PLAN", 20_000)
    watcher = check_monitored("""
        def mix(x, gain, picks):
            return x[picks[0]] * gain + x[picks[1]] + x.sum()
        values = [mix(np.arange(9.0 + i), i / 8, [i % 3, 4 + i // 40]) for i in range(90)]
    """)
    (promoted,) = watcher.promoter._functions.values()
    assert (promoted.compiler.stats.graphs, promoted.compiler.stats.recompiles) == (1, 0)


def test_a_break_that_only_capture_finds_sends_the_choice_to_a_part(monkeypatch):
    make_compiling_free(monkeypatch)
    monkeypatch.setattr("pijit.auto.costs.BREAK_SITE", 10**12)
    watcher = check_monitored("""
        def side(row):
            return int((row * row).sum() > 500)
        groups = [[], []]
        for row in np.arange(900.0).reshape(300, 3):
            groups[side(row)].append(row[0])
    """)
    assert compiled_regions(watcher) == ["side"]
    assert watcher.regions[1].found_break


def test_other_threads_neither_count_nor_run_compiled(monkeypatch):
    make_compiling_free(monkeypatch)
    outcome, watcher = run_monitored(STEP + "y = [step(np.ones(4)) for _ in range(20)]")
    (region,), results = watcher.regions, []
    before = region.count, region.compiled_runs
    thread = threading.Thread(target=lambda: results.append(outcome.variables["step"](np.ones(4))))
    thread.start()
    thread.join()
    assert before == (region.count, region.compiled_runs)
    assert region.compiled_runs
    assert np.array_equal(results[0], outcome.variables["y"][0])


def test_a_function_that_is_pickled_by_value_runs_without_pijit():
    source = "def total(n):\n s = 0\n for i in range(n):\n  s += i\n else:\n  s += 1\n return s"
    data = cloudpickle.dumps(run_monitored(source)[0].variables["total"])
    assert pickle.loads(data)(5) == 11
    child = (
        "import pickle, sys; f = pickle.load(sys.stdin.buffer); print(f(5), 'pijit' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", child], input=data).split() == [
        b"11",
        b"False",
    ]
