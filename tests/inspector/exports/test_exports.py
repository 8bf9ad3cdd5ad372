"""Exports, and snapshots that open and run with no source."""

import http.server
import json
import os
import re
import shutil
import subprocess
import threading
from collections import defaultdict
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

import pijit
from inspector_support import FROZEN, HOSTILE, LARGE, SAMPLES, drive, rewritten
from made_dumps import torch_log
from pijit_inspector.queries.model import measured
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.model.stages import stage_names
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import duration, nanoseconds
from pijit_inspector.readers.opening import opened

MARKUP = '</pre><script>document.title = "ran"</script><img src="/stolen"> &amp; \\N"'


def test_chrome_json_follows_the_trace_event_format(run):
    """Complete events nest or are apart on a thread. A flow is a start and an end with one id,
    name and category, and with ``bp: e`` each end belongs to the slice that encloses it."""
    events = json.loads(run("export", FROZEN, "--format", "perfetto", "-o", "-"))["traceEvents"]
    slices, flows, names = defaultdict(list), defaultdict(list), set()
    for event in events:
        assert type(event["pid"]) is type(event["tid"]) is int and event["ph"] in "MXsf"
        if event["ph"] == "X":
            assert event["dur"] >= 0 and "smooth.py:" in event["args"]["source"]
            slices[event["pid"], event["tid"]].append(event)
        elif event["ph"] != "M":
            flows[event["cat"], event["name"], event["id"]].append(event)
        elif event["name"] == "thread_name":
            names.add((event["pid"], event["tid"]))
    assert slices.keys() <= names
    for own in slices.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(own))

    def enclosing(end):
        (found,) = (
            x for x in slices[end["pid"], end["tid"]] if x["ts"] <= end["ts"] < x["ts"] + x["dur"]
        )
        return found["args"]["task"]

    with Trace(FROZEN) as trace:
        schedule, arrows = schedule_of(trace, 0), 0
        for start, end in flows.values():
            assert (start["ph"], end["ph"], end["bp"]) == ("s", "f", "e") and start["ts"] < end[
                "ts"
            ]
            if start["pid"] == 1:
                arrows += 1
                assert enclosing(start) in schedule.neighbours(enclosing(end), -1)
        assert arrows > 30 and sum(len(x) for key, x in slices.items() if key[0] == 1) == len(
            schedule.order
        )


@pytest.fixture
def hostile(tmp_path):
    def spoil(record):
        for key in ("text", "name", "path", "device"):
            if key in record:
                record[key] = record[key].replace("normalise", MARKUP) + MARKUP + HOSTILE

    path = FROZEN
    for kind in ("SourceFile", "Code", "Function", "Graph"):
        (tmp_path / kind).mkdir()
        path = rewritten(path, tmp_path / kind, kind, spoil)
    return path


def test_dot_has_kernels_as_clusters_and_quotes_all_text(run, hostile):
    text = run("export", hostile, "--format", "dot", "-o", "-")
    bare = re.sub(r'"(?:[^"\\\n]|\\.)*"', "STRING", text)
    assert not re.search(r"[<&\\\"\x1b]", bare) and bare.count("{") == bare.count("}")
    declared = set(re.findall(r"(g\d+n\d+) \[label", bare))
    assert declared == set(re.findall(r"g\d+n\d+", bare)) and bare.count("->") > 20
    assert re.search(r'cluster_g0k0 \{ label="kernel 0 on AIV".* g0n3;', text)


@pytest.mark.slow
def test_the_html_report_in_a_browser(run, hostile, tmp_path):
    """The page is served from loopback, so that every request that it makes is seen."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("needs chromium")
    run("export", hostile, "--format", "html", "-o", tmp_path / "report.html")
    page, requests = (tmp_path / "report.html").read_text(), []
    assert not re.search(r"https?:|url\(|@import|<script|<img|\x1b", page)
    # Without its policy, only the escaping stands between the program's text and the browser.
    (tmp_path / "report.html").write_text(re.sub(r"<meta http-equiv[^>]*>", "", page))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Handler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        off = ["gpu", "quic", "background-networking", "component-update", "sync"]
        flags = ["--headless", "--no-first-run", "--dump-dom", *(f"--disable-{x}" for x in off)]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        address = f"http://127.0.0.1:{server.server_port}/report.html"
        command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", address]
        shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
        server.shutdown()
    assert requests == ["/report.html"] and "<title>pijit: rewritten.pijit</title>" in shown
    assert "<script" not in shown and '&lt;/pre&gt;&lt;script&gt;document.title = "ran"' in shown
    assert "Why does the graph break here?" in shown and shown.count("<rect ") > 40


def ranked(x, w):
    x[::2] *= 2
    return np.sort(np.tanh(x @ w), axis=0)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("snapshots"), np.random.default_rng(0)
    x, w = rng.random((24, 16), np.float32), rng.random((8, 16), np.float32).T / 16
    np.savez(folder / "inputs.npz", x=x, w=w)
    with pijit.record(folder / "run.pijit"):
        return folder, pijit.jit(ranked, backend="numpy", dynamic=True)(x, w)


@pytest.mark.parametrize(
    ("stage", "format", "backend"),
    [
        ("captured", "json", "native"),
        ("forward_writes", "ssa", "numpy"),
        ("fused", "json", "sim"),
        ("tiled", "json", "sim"),
        ("encoded", "json", "sim"),
    ],
)
def test_a_snapshot_runs_from_its_stage(run, recorded, tmp_path, stage, format, backend):
    (folder, expected), snapshot, inputs = (
        recorded,
        tmp_path / "snapshot",
        recorded[0] / "inputs.npz",
    )
    run("dump", folder / "run.pijit", "--stage", stage, "--format", format, "-o", snapshot)
    assert "made-up inputs" in run("run", snapshot, "--backend", backend)
    with np.load(inputs) as given:
        np.savez(inputs := tmp_path / "in.npz", given["x"], given["w"])
    run("run", snapshot, "--inputs", inputs, "--backend", backend, "-o", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as outputs:
        np.testing.assert_allclose(outputs["output0"], expected, 1e-5)


def test_run_says_what_is_wrong(run, recorded, tmp_path):
    folder, snapshot = recorded[0], tmp_path / "graph.json"
    run("dump", folder / "run.pijit", "--stage", "optimized", "--format", "json", "-o", snapshot)
    assert "the given inputs" in run(
        "run", snapshot, "--inputs", folder / "inputs.npz", "--backend", "numpy"
    )
    ones = np.ones((16, 16), np.float32)
    for arrays, cause in (
        ({"x": ones}, "lack 'w'"),
        ({"x": ones, "w": ones[0]}, "w must be f32["),
        ({"x": np.array([{}])}, "plain arrays"),
    ):
        np.savez(tmp_path / "bad.npz", **arrays)
        assert cause in run("run", snapshot, "--inputs", tmp_path / "bad.npz", status=2)
    for name in ("os.system", "np.save", "np.copyto"):
        (other := tmp_path / "other.json").write_text(snapshot.read_text().replace("np.sort", name))
        assert f"host op {name} is not" in run("run", other, status=2)
    for text in ("{", '{"stage": "captured", "graphs": [{"data": {"nodes": 3}}]}', "graph 'f' {"):
        other.write_text(text)
        assert all(str(other) in run(command, other, status=2) for command in ("run", "summary"))


@pytest.mark.slow
def test_a_snapshot_of_every_stage_opens(run, tmp_path):
    with Trace(FROZEN) as trace:
        stages = [x for x in stage_names(trace) if x.count("_") < 1 or x.startswith("cpu")]
    for stage in stages:
        run(
            "dump",
            FROZEN,
            "--stage",
            stage,
            "--graph",
            "0",
            "--format",
            "json",
            "-o",
            tmp_path / stage,
        )
        assert f"{tmp_path / stage}: 1 function" in run("summary", tmp_path / stage)

        async def journey(user, stage=stage):
            await user.press("2 s 3 4 . . w escape 5 6")
            assert ("PIJITFN" in user.sees()) == (
                stage in ("captured", "optimized", "fused", "cpu_fused", "encoded")
            )
            await user.press("7")
            assert ("Paused at" in user.sees()) == (
                stage in ("captured", "optimized", "fused", "cpu_fused", "schedule")
            )

        if stage in ("optimized", "tiled", "encoded", "schedule", "llvm"):
            with opened(tmp_path / stage) as trace:
                drive(trace.reader.database.query("PRAGMA database_list")[0][2], LARGE, journey)


def test_a_what_if_works_on_a_snapshot(run, tmp_path):
    run(
        "dump",
        SAMPLES["tile_machine"],
        "--stage",
        "captured",
        "--format",
        "json",
        "-o",
        tmp_path / "g.json",
    )
    direct, dumped = (
        json.loads(run("simulate", x, "--no-stitching", "--json"))
        for x in (SAMPLES["tile_machine"], tmp_path / "g.json")
    )
    assert direct["graphs"] == dumped["graphs"]


def test_each_time_in_the_report_says_what_it_is_of(run, tmp_path):
    page = run("export", FROZEN, "--format", "html", "-o", "-")
    with Trace(FROZEN) as trace:
        graph, real = trace.graphs[0], measured.latest(trace, 0)
        compiling = trace.compiles[0].seconds + sum(graph.seconds.values())
    assert f"compiled in {duration(compiling)}" in page
    assert f"One real run on the CPU, in call {real.call}: {nanoseconds(real.total)}" in page
    assert f"simulated: {graph.tasks} tasks in {graph.makespan:,} cycles" in page
    assert "only its first tasks" not in page
    cut = rewritten(FROZEN, tmp_path, "Graph", lambda graph: graph.update(tasks_cut=True))
    for format in ("html", "perfetto"):
        assert "only its first tasks" in run("export", cut, "--format", format, "-o", "-")
    (log := tmp_path / "torch.log").write_text(torch_log())
    foreign = run("export", log, "--format", "html", "-o", "-")
    assert re.search(r"compiled in [\d.]+ m?s", foreign)
    assert not re.search(r"· [\d.]+ m?s\b", page + foreign)
