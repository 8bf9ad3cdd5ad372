"""Loops, control steps and what the simulator reports, in dumps and on the screen."""

import json
import re
import subprocess
import sys

import pytest

from inspector_support import LARGE, ROOT, SMALL, drive, inspect, line_of
from pijit_inspector.queries.backend import dumps
from pijit_inspector.queries.model import capture, stages
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breadcrumb import breadcrumb
from pijit_inspector.readers.opening import opened

SHOWN = {
    "fused": [
        "for i0 in range(0, 6) {",
        "while scalar",
        "swap scalar",
        "= host np.sort",
        "AIC+AIV",
    ],
    "tiled": ["# one serial task", "(assembled)|(exclusive)", "L0C::UB", "_NZ>"],
    "encoded": ["loops[0]", "serial=True", "outcasts[0]", "host_calls[0]"],
    "cpu_fused": ["# runs inline|# stitched|# not stitched"],
    "guards": ["u.dtype == float32  # examples/tile_machine.py:11"],
    "measured": ["examples/tile_machine.py:17: ", "on thread 0 start="],
    "schedule": ["stitched to", "dead end|tail", "in a wrap", "on AICPU", "critical path:"],
}


@pytest.mark.parametrize("stage", SHOWN)
def test_each_mechanism_shows_in_its_stage(settle, stage):
    with opened(settle) as trace:
        text = "\n".join(dumps.dump_lines(trace, stage, 0))
    for part in SHOWN[stage]:
        assert any(choice in text for choice in part.split("|")), part


def test_the_schedule_as_json_holds_the_report(settle):
    done = inspect("dump", settle, "--stage", "schedule", "--format", "json")
    data = json.loads(done.stdout)["graphs"][0]["data"]
    report, tasks = data["simulation"], data["tasks"]
    assert tasks[report["critical_path"][-1]]["end"] == data["cycles"]
    assert len(report["utilisation"]) == len(data["lanes"])
    assert report["memory"][-1][1] == 0 < report["workspace_bytes"]
    assert (report["why_cut"], data["cut"]) == ("", False)


def test_a_line_in_a_serial_loop_leads_to_its_task(settle):
    with opened(settle) as trace:
        chosen = selection.of_source_line(trace, Moment(0, 0), 0, line_of(trace, "moment +="))
        assert re.fullmatch(r"1 task on AIV \d", breadcrumb(trace, chosen)[-1].text)


def test_the_graph_so_far_closes_a_region_only_after_its_body(settle):
    with opened(settle) as trace:
        steps = range(capture.last_step(trace, 0) + 1)
        texts = ["\n".join(x.text for x in stages.built_by(trace, Moment(0, n))) for n in steps]
    inside = next(text for text in texts if "= add" in text)
    assert "graph 'body' {" in inside and "}" not in inside and "= result" not in inside
    assert texts[-1].count("{") == texts[-1].count("}") > 3


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "200x50"])
def test_timeline_follows_trips_and_waits(settle, size):
    async def journey(user):
        await user.press("7 t t")
        lanes = user.app.current.lanes
        schedule = lanes.schedule
        assert "trip 2" in user.sees("task") and "waited" in user.sees("task")
        assert re.search(r"AICPU +\d+%.*\n.*trip +╵0.*\n.*memory +20K", user.sees("lanes"))
        await user.press("T")
        assert "trip 1" in user.sees("task")
        before = schedule.tasks[lanes.chosen]
        await user.press("u")
        assert schedule.tasks[lanes.chosen].end == before.start
        await user.press("p")
        assert "critical path ·" in user.sees("lanes")

    drive(settle, size, journey)


def test_the_example_shows_what_stitching_and_reuse_are_worth():
    command = [sys.executable, ROOT / "examples/device_options.py"]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    alone, stitched, separate, reused = map(int, re.findall(r": (\d+) ", output))
    assert stitched < alone and reused < separate
