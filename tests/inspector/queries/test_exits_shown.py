"""A trace shows each exit with its line, its reason and how often it was taken."""

import json

import pytest

from inspector_support import LARGE, drive, inspect, write

REPORTS = """\
import numpy as np
import pijit

@pijit.jit
def relax(x, trips, history):
    for trip in range(trips):
        x[1:-1] = 0.5 * (x[2:] + x[:-2])
        history.append(x.max())
        if trip % 1000 == 999:
            print(trip)

relax(np.linspace(0, 1, 50), 5000, [])
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exits")
    done = inspect("trace", write(folder / "reports.py", REPORTS), "--no-ui", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "reports.pijit"


def test_the_commands_give_the_line_the_reason_and_the_count(path):
    [found] = json.loads(inspect("summary", path, "--json").stdout)["exits"]
    assert (found["line"], found["reason"], found["taken"]) == (10, "in-python", 5)
    assert "print" in found["message"]
    assert "taken 5 times" in inspect("why", path, "reports.py:10").stdout


def test_the_ssa_shows_the_exit_and_the_append(path):
    text = inspect("dump", path, "--stage", "optimized").stdout
    assert "= exit " in text and "effect='history.append'" in text


def test_the_overview_lists_the_exit(path):
    async def journey(user):
        await user.press("1")
        assert "taken 5 times" in user.sees() and "reports.py:10" in user.sees()

    drive(path, LARGE, journey)
