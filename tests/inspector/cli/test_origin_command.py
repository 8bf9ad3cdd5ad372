import json
import math

import pytest

from pijit_inspector.cli.main import main
from travelling import record, write

SOURCE = """
import numpy as np
p = np.full((3, 8), 2.0)
flux = np.zeros((3, 8))
for step in range(30):
    flux[1, 5] = step ** 2 / 100
    p = p - 0.05 * np.roll(flux, 1, axis=1)
    c = np.sqrt(p)
    total = c.sum()
"""


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("origin"), SOURCE)
    trace = record(path, every=20)[0]
    return lambda line, *words: main(["origin", str(trace), f"{path.name}:{line}", *words])


def test_json_leads_from_a_nan_to_the_flux_that_caused_it(ask, capsys):
    first = next(n for n in range(30) if sum(k * k for k in range(n + 1)) * 0.0005 > 2) + 1
    assert ask(8, "c[1, 6]", "--visit", str(first), "--json") == 0
    answer = json.loads(capsys.readouterr().out)
    steps = answer["steps"]
    assert [(x["op"], x["line"], x["visit"], x["index"]) for x in steps] == [
        ("sqrt", 7, first, [1, 6]),
        ("sub", 6, first, [1, 6]),
        ("mul", 6, first, [1, 6]),
        ("div", 5, first, [1, 5]),
        ("pow", 5, first, []),
        ("for", 4, first, []),
    ]
    assert (steps[0]["value"], answer["has_more"]) == ("nan", False)
    assert math.isclose(steps[1]["value"], 2 - sum(k * k for k in range(first)) * 0.0005)
    assert steps[2]["operands"][0] == {
        "text": "flux",
        "name": "flux",
        "index": [1, 5],
        "value": (first - 1) ** 2 / 100,
        "through": ["roll"],
    }


def test_text_has_one_entry_for_each_statement_and_stops_at_the_limit(ask, capsys):
    assert ask(7, "p[0, 0]", "--visit", "9", "--steps", "2") == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "p[0, 0] = 2"
    assert lines[1].endswith(".py:6, visit 9: p[0, 0] = p - 0.05 * np.roll(flux, 1, axis=1)")
    assert lines[2] == "  from p[0, 0] = 2, flux[0, 7] = 0"
    assert ".py:6, visit 8: " in lines[4]
    assert lines[6:] == ["… and further back, with a larger --steps"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["p[0, 0]", "--visit", "31"], "The nearest is visit 30"),
        (["p[0]"], "p[0] is f64[8]: name one element, as in p[0][0]"),
        (["q"], "'q' is not defined"),
        (["step", "--steps", "0"], "--steps counts from 1"),
    ],
)
def test_a_bad_question_has_status_2(ask, capsys, words, message):
    assert ask(7, *words) == 2
    out, error = capsys.readouterr()
    assert not out
    assert message in error
