"""``value`` and ``history``, and what ``trace --values`` keeps of a script that ends badly."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pijit_inspector.cli.main import main
from travelling import record, write

SOURCE = """
import numpy as np
u, names = np.arange(4.0), {"a": (1, None)}
for t in range(30):
    # The range doubles.
    u = (
        u * 2
    )
    if t > 99:
        u = -u
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("value"), SOURCE)
    return str(record(path, every=20)[0]), path.name


@pytest.fixture
def ask(recorded, capsys):
    def run(command, line, *words):
        status = main([command, recorded[0], f"{recorded[1]}:{line}", *map(str, words)])
        out, error = capsys.readouterr()
        return status, json.loads(out) if "--json" in words and out else out, error

    return run


def test_value_gives_the_variables_before_a_visit(ask):
    status, answer, _ = ask("value", 6, "--visit", 4, "--json")
    assert (status, answer["line"], answer["visit"], answer["visits"]) == (0, 5, 4, 30)
    values = {name: each["value"] for name, each in answer["variables"].items()}
    assert values == {"u": [0, 8, 16, 24], "names": {"a": [1, None]}, "t": 3}
    assert not answer["recomputed"]
    assert ask("value", 8, "int(u[1])")[1] == f"{2**30}\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((5, "--visit", 31), "has 30 visits, so no visit 31. The nearest is visit 30"),
        ((5, "--visit", 0), "The nearest is visit 1"),
        ((9,), "never ran"),
        ((4,), "runs no statement. The nearest that does is line 5"),
        ((5, "v"), "NameError: name 'v' is not defined"),
        ((5, "u["), "is not a Python expression"),
        ((5, "names", "-o", "x.npy"), "names is no array"),
    ],
)
def test_value_says_what_it_cannot_give(ask, words, message):
    status, out, error = ask("value", *words)
    assert (status, out) == (2, "") and message in error


def test_value_replaces_only_its_own_files(ask, tmp_path):
    for visit in (1, 2):
        assert ask("value", 5, "u", "--visit", visit, "-o", tmp_path / "u.npy")[0] == 0
        assert ask("value", 5, "--visit", visit, "-o", tmp_path / "all.npz")[0] == 0
    assert np.load(tmp_path / "u.npy", mmap_mode="r").tolist() == [0, 2, 4, 6]
    with np.load(tmp_path / "all.npz") as saved:
        assert {name: saved[name].tolist() for name in saved} == {"u": [0, 2, 4, 6], "t": 1}
    np.save(tmp_path / "mine.npy", [7])
    status, _, error = ask("value", 5, "u", "-o", tmp_path / "mine.npy")
    assert status == 2 and "was not overwritten" in error
    assert np.load(tmp_path / "mine.npy").tolist() == [7]


def test_history_has_every_visit(ask):
    points = ask("history", 8, "u", "--json")[1]["points"]
    expected = [(n, 0, 1.5 * 2**n, 3 * 2**n) for n in range(1, 31)]
    assert [(x["visit"], x["low"], x["mean"], x["high"]) for x in points] == expected
    assert "has no numbers" in ask("history", 8, "names")[2]


def test_a_trace_of_the_first_release_says_what_it_lacks(capsys):
    old = Path(__file__).parents[2] / "recording/format1.pijit"
    assert main(["value", str(old), "model.py:1"]) == 2
    assert "--values" in capsys.readouterr().err


ENDINGS = """
import os, signal, sys, threading, time
import numpy as np
import pijit

@pijit.jit
def decay(u, steps):
    for step in range(steps):
        u = u - 1e-7 * np.tanh(u)
    return u

def other(totals):
    totals.append(1)

seed, began, totals = np.random.default_rng().random(), time.time(), []
thread = threading.Thread(target=other, args=(totals,))
thread.start(); thread.join()
u = decay(np.linspace(0, 1, 4000), 30_000)
print(seed, began, u.tobytes().hex(), flush=True)
if sys.argv[1] == "interrupt":
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    decay(u, 10**9)
if sys.argv[1] == "raise":
    u[len(totals) * 4000] = 0
"""


def _traced(folder, ending, *options):
    (folder / "ends.py").write_text(ENDINGS)
    command = ["-m", "pijit_inspector", "trace", "ends.py", "--no-ui", *options, "--", ending]
    return subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True)


def _value(folder, capsys, line, *words):
    status = main(["value", str(folder / "ends.pijit"), f"ends.py:{line}", *words, "--json"])
    out, error = capsys.readouterr()
    return json.loads(out) if status == 0 else error


@pytest.mark.slow
def test_checkpoints_change_no_bit_and_keep_what_no_replay_could_know(tmp_path, capsys):
    unrecorded = _traced(tmp_path, "return").stdout.split()
    run = _traced(tmp_path, "raise", "--values")
    seed, began, bits = run.stdout.split()
    assert bits == unrecorded[2] and run.returncode == 1 and "IndexError" in run.stderr
    found = _value(tmp_path, capsys, 24, "seed, began, u.tobytes().hex(), totals")
    assert found["value"] == [float(seed), float(began), bits, [1]]
    middle = _value(tmp_path, capsys, 9, "step", "--visit", "20000")
    assert middle["value"] == 19999
    assert "were not counted" in _value(tmp_path, capsys, 13)


@pytest.mark.slow
def test_an_interrupted_run_has_its_last_visits(tmp_path, capsys):
    run = _traced(tmp_path, "interrupt", "--values")
    assert run.returncode == 128 + signal.SIGINT
    last = _value(tmp_path, capsys, 9, "step")
    assert last["visit"] > 30_000 and last["value"] == last["visit"] - 30_001
