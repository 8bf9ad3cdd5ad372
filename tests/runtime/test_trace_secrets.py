"""Plants secrets in the environment and in arrays, and looks for them in all of a trace."""

import contextlib
import os
import sqlite3
import zlib

import numpy as np
import pytest

import pijit
from pijit.trace import events
from pijit.trace.reader import TraceReader
from support import assert_same

# The source is in the trace, so it must not spell these out.
MARK = str(31 * 2_801_953)
ENVIRONMENT = {
    "SERVICE_TOKEN": f"tok-{MARK}-a",
    "SERVICE_KEY": f"{'k' * 40}{MARK}{'y' * 90}",
    "SERVICE_URL": f"db://admin:pw{MARK}xyz@host/name",
    "SERVICE_PIN": f"q{MARK[:6]}",
}
NUMBERS = np.full(6, int(MARK)) + np.arange(6) * 10**8
TABLE, SETTINGS = NUMBERS + 0.5, {}


def everything(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        parts = [str(db.execute(f"SELECT * FROM {x}").fetchall()) for x in ("meta", "records")]
        for (body,) in db.execute("SELECT body FROM chunks UNION ALL SELECT body FROM blobs"):
            parts.append(zlib.decompress(body).decode("latin-1"))
    return "\n".join(parts)


def reads_the_environment(x):
    token, pin = os.environ["SERVICE_TOKEN"], os.getenv("SERVICE_PIN")
    key = os.environ.get("SERVICE_KEY", "")
    header = f"Authorization: Bearer {key}"
    return x + (token != "no") + (pin != "no") + len(header), {token: header}


def copies_the_environment(x):
    every = dict(os.environ)
    return x + len(every["SERVICE_TOKEN"]), [*os.environb.values()] != []


def is_given_settings(x):
    password = SETTINGS["url"].split(":")[2].partition("@")[0]
    return x * len(password), password, SETTINGS["password"] == password


def fails_on_a_setting(x):
    try:
        return x.astype(SETTINGS["url"])
    except TypeError:
        pass
    try:
        return np.sort(x, kind=SETTINGS["url"])
    except ValueError:
        pass
    try:
        return x + int(SETTINGS["url"])
    except ValueError:
        return getattr(x, SETTINGS["url"], x)


def takes_numbers_across_breaks(x):
    first, item, listed = x[0], x[1].item(), x.tolist()
    text, raw = str(x), x.tobytes().hex()
    pijit.graph_break()
    return x * first + item + listed[2], len(text), len(raw), f"{item}"


def reads_a_global_array(x):
    return x + TABLE + TABLE[2] + float(TABLE.max())


def indexes_and_branches(x):
    if x[0] > 0:
        x = x[(x % 3).astype(int)]
    while x.max() > 10:
        x = x / 1000
    return x[x > 0]


def fails_a_check(x):
    try:
        return x[x.astype(int)]
    except IndexError:
        return x


PROGRAMS = [
    reads_the_environment,
    copies_the_environment,
    is_given_settings,
    fails_on_a_setting,
    takes_numbers_across_breaks,
    reads_a_global_array,
    indexes_and_branches,
    fails_a_check,
]


@pytest.fixture(autouse=True)
def planted(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    SETTINGS.update(url=os.environ["SERVICE_URL"], password=f"pw{MARK}xyz")


def leaks(path):
    text = everything(path)
    places = (text.find(secret) for secret in (MARK[:6], TABLE[:1].tobytes().hex()))
    return [text[max(at - 150, 0) : at + 30] for at in places if at >= 0]


@pytest.mark.parametrize("function", PROGRAMS)
def test_a_trace_holds_no_secret(function, tmp_path, monkeypatch):
    jitted = pijit.jit(function)
    with pijit.record(path := tmp_path / "run.pijit"):
        for x in (NUMBERS + 0.25, NUMBERS + 0.75):
            assert_same(jitted(x.copy()), function(x.copy()))
            monkeypatch.setenv("SERVICE_TOKEN", f"tok-{MARK}-b")
    assert TraceReader(path).records(events.Compile)
    assert leaks(path) == []


def test_a_numpy_scalar_is_not_shown_as_an_argument(tmp_path):
    with pijit.record(path := tmp_path / "run.pijit"):
        pijit.jit(lambda x, k, unused: x * k, backend="numpy")(TABLE, TABLE[0], [NUMBERS[0]])
    assert leaks(path) == []


def test_a_hidden_value_is_shown_as_its_variable(tmp_path):
    with pijit.record(path := tmp_path / "run.pijit"):
        pijit.jit(is_given_settings, backend="numpy")(TABLE)
    guards = [guard.text for guard in TraceReader(path).records(events.Compile)[0].guards]
    assert "SETTINGS['url'] == '${SERVICE_URL}'" in guards


def test_values_show_the_numbers_and_still_no_variable(tmp_path):
    with pijit.record(path := tmp_path / "run.pijit", values=True):
        pijit.jit(takes_numbers_across_breaks, backend="numpy")(TABLE)
    assert leaks(path)
    with pijit.record(path, values=True):
        pijit.jit(lambda x, url: x * len(url), backend="numpy")(np.ones(2), SETTINGS["url"])
    assert leaks(path) == []
