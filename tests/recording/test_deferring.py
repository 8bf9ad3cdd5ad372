"""A graph whose NPU side is made on opening has what its recording would have made."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

import pijit
from inspector_support import LARGE, drive, rewritten
from pijit.recording import graph_records, tapes
from pijit.trace import events
from pijit_inspector.cli.main import main
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import opened


def steered(x):
    while x.sum() > 1:
        x = x / 2 if x[0] > 3 else x / 3
    return x[x > 0.01].sum()


def record(path, monkeypatch, is_deferred, backend="numpy"):
    monkeypatch.setattr(graph_records, "NODES_AT_ONCE", 0 if is_deferred else 150)
    jitted = pijit.jit(steered, backend=backend, fullgraph=True)
    with pijit.record(path):
        assert jitted(x := np.arange(9.0, 0, -1)) == steered(x)
    with Trace(path) as trace:
        assert len(trace.deferred) == is_deferred
    return path


def contents(path):
    with opened(path) as trace:
        lists = [trace.reader.items(kind, 0) for kind in (events.Task, events.Life)]
        return replace(trace.graphs[0], seconds={}, replay="", code_was_cached=False), lists


def test_it_equals_one_that_was_simulated_at_once(tmp_path, monkeypatch):
    paths = [record(tmp_path / f"{x}.pijit", monkeypatch, x, "native") for x in (False, True)]
    at_once, later = map(contents, paths)
    assert at_once == later and later[0].tasks and not later[0].tasks_cut


def test_a_tape_that_runs_out_cuts_the_schedule(tmp_path, monkeypatch):
    monkeypatch.setattr(tapes, "FIRST_BUDGET", 15 * tapes.ELEMENTS_OF_A_NODE)
    graph, _ = contents(record(tmp_path / "t.pijit", monkeypatch, True))
    assert graph.tasks and "past the recording's budget" in graph.simulation.why_cut


@pytest.mark.slow
def test_the_commands_and_the_inspector_offer_its_views(tmp_path, monkeypatch, capsys):
    path = record(tmp_path / "t.pijit", monkeypatch, True)
    assert main(["summary", str(path)]) == 0
    assert "1 graph not yet simulated" in capsys.readouterr().out
    assert main(["summary", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["counts"]["tasks"] > 0

    async def journey(user):
        await user.press("4 5 6 7")  # These come before the simulation has ended.
        await user.wait_for("AIV")
        await user.press("6")
        assert not user.trace.deferred and "module" in user.sees()

    drive(path, LARGE, journey)


def test_one_that_cannot_be_simulated_says_why(tmp_path, monkeypatch):
    def swap(graph):
        stages = {each["name"]: each for each in graph["stages"]}
        stages["optimized"]["data"] = stages["optimized"]["listing"]

    path = rewritten(record(tmp_path / "t.pijit", monkeypatch, True), tmp_path, "Graph", swap)
    assert "could not be simulated: not a graph" in contents(path)[0].simulation.why_cut
