"""Each limit of docs/limits.md says what was reached. Those that take long to reach are lowered."""

import io
import json
import zipfile

import numpy as np
import pytest

import pijit
from pijit.capture import tracer
from pijit.capture.codegen import step_log
from pijit.dispatch import compiler
from pijit.encoding import decoder
from pijit.encoding.encoder import encode
from pijit.errors import DeviceError, EncodingError
from pijit.ir import parser, stored
from pijit.program import control
from pijit.program.module import Module
from pijit.recording import graph_records, timeline
from pijit.replay import reproduce
from pijit.targets import load_target
from pijit.trace import events
from pijit.trace.reader import TraceReader
from pijit_inspector.cli.main import main
from pijit_inspector.readers.opening import opened
from pijit_inspector.recompiling import running, snapshots
from support import assert_same

X = np.ones(4)


def descend(x, depth):
    return descend(x + 1, depth - 1) if depth else x


def unrolled(x, trips, idle=0):
    parts = []
    for i in range(trips):
        parts.insert(0, x + i)
        for j in range(idle):
            str(j)
    return parts[-1]


def nested(depth):
    return [nested(depth - 1)] if depth else X


def ladder(rungs):
    arms = "".join(f"    elif x[0] < -{k}: x = x * {k}\n" for k in range(rungs))
    exec(f"def climb(x):\n    if x[0] > 9: x = x + 1\n{arms}    return x", scope := {})
    return scope["climb"]


@pytest.mark.parametrize(
    ("function", "args", "lowered", "words"),
    [
        (descend, (X, 60), {}, "calls are nested more than 48 deep"),
        (lambda a, b: a == b, (nested(60), nested(60)), {}, "containers are nested more than 48"),
        (ladder(34), (X,), {}, "branches and loops are nested more than 32 deep"),
        (unrolled, (X, 4097), {}, "more than 4096 trips, too many to unroll"),
        (lambda parts: sum(parts), ([X] * 4097,), {}, "parts has more than 4096 items"),
        (lambda x: len([x] * 100_001), (X,), {}, "the sequence has more than 100000 items"),
        (unrolled, (X, 200), {"MAX_NODES": 100}, "the graph has more than 100 nodes"),
        (unrolled, (X, 200), {"MAX_STEPS": 900}, "runs more than 900 instructions"),
        (unrolled, (X, 1, 900), {"MAX_IDLE_STEPS": 900}, "900 instructions with no array work"),
    ],
)
def test_capture_names_its_limit_and_the_result_is_right(
    function, args, lowered, words, monkeypatch
):
    for name, value in lowered.items():
        monkeypatch.setattr(tracer, name, value)
    assert_same(pijit.jit(function, backend="numpy")(*args), function(*args))
    with pytest.raises(pijit.GraphBreakError, match=words):
        pijit.jit(function, backend="numpy", fullgraph=True)(*args)


@pytest.mark.parametrize(
    ("limit", "words"),
    [("MAX_RECOMPILES", "recompiled 2 times"), ("MAX_COMPILES", "compiled 2 times in all")],
)
def test_too_many_compiles_warn_once(limit, words, monkeypatch):
    monkeypatch.setattr(compiler, limit, 2)
    negate = pijit.jit(lambda x: -x, backend="numpy")
    with pytest.warns(pijit.PijitWarning, match=words) as seen:
        assert [negate(np.ones([1] * rank)).sum() for rank in range(1, 7)] == [-1] * 6
    assert len(seen) == 1


def halve(x, y):
    while x[0] > 1e-6:
        x, y = x / 2, y + 1
    return y


@pytest.mark.parametrize(
    ("limit", "function", "words"),
    [
        ("MAX_TASKS", lambda x, y: y + 1, "tasks"),
        ("MAX_TASKS_IN_LOOPS", halve, "tasks"),
        ("MAX_INSTANCES", halve, "instances and control tasks"),
        ("MAX_TILE_OPS", halve, "tile ops with values"),
    ],
)
def test_a_cut_schedule_names_its_budget(limit, function, words, tmp_path, monkeypatch):
    monkeypatch.setattr(timeline, limit, 3)
    monkeypatch.setattr(graph_records, "NODES_AT_ONCE", 0)  # As for any graph near these limits.
    with pijit.record(path := tmp_path / "run.pijit"):
        pijit.jit(function, backend="numpy")(X, np.ones(9000))
    with opened(path) as trace:
        (graph,) = trace.graphs.values()
    assert graph.tasks_cut and f"budget of 3 {words}" in graph.simulation.why_cut


def test_steps_are_cut_and_the_rest_of_the_compile_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(step_log, "MAX_RECORDED_STEPS", 20)
    with pijit.record(path := tmp_path / "run.pijit"):
        pijit.jit(unrolled, backend="numpy")(X, 9)
    (compile,) = (trace := TraceReader(path)).records(events.Compile).values()
    assert (compile.steps_cut, compile.steps, trace.length(events.Step, 0)) == (True, 20, 20)
    assert trace.records(events.Graph)[0].operations == 18


def graph(*lines):
    return "\n".join(["graph 'g' {", "%0 = input name='x' : f64[s0]", *lines, "return", "}"])


def sized(expression):
    return graph(f"%1 = empty : f64[{expression}]")


def deep_regions(depth):
    return graph("%1 = const value=True : bool", *["%2 = if %1 : none", "graph 'arm' {"] * depth)


SNAPSHOT = {"stage": "captured", "graphs": [{"data": {}}] * 3}


@pytest.mark.parametrize(
    ("text", "lowered", "words"),
    [
        (graph(), (snapshots, "MAX_BYTES"), "a snapshot may have at most 2 bytes"),
        (json.dumps(SNAPSHOT), (snapshots, "MAX_GRAPHS"), "may have at most 2 graphs"),
        (
            graph(*["%1 = iota : i64[1]", "%2 = iota : i64[1]"]),
            (stored, "MAX_NODES"),
            "most 2 nodes",
        ),
        (graph(), (parser, "MAX_LINE_LENGTH"), "a line may have at most 2 characters"),
        (deep_regions(5000), None, "regions may be nested at most 100 deep"),
        ('{"stage": "", "graphs": [{"data": ' + "[" * 99_999, None, "nested too deeply"),
        (sized("1," * 65), None, "at most 64 axes"),
        (sized("99999999,99999999"), None, "at most 2**48 elements"),
        (sized("*".join(f"(a{k}+b{k})" for k in range(60))), None, "at most 256 terms"),
        (sized("+".join(["s0"] * 999)), None, "at most 256 terms"),
        (sized("min(s1,1+" * 60 + "s0" + ")" * 60), None, "50 levels"),
    ],
    ids=lambda each: each[:20] if isinstance(each, str) else "",
)
@pytest.mark.parametrize("command", ["summary", "run"])
def test_a_snapshot_past_a_limit_is_refused(
    command, text, lowered, words, tmp_path, monkeypatch, capsys
):
    if lowered:
        monkeypatch.setattr(*lowered, 2)
    (path := tmp_path / "snapshot").write_text(text)
    assert main([command, str(path)]) == 2
    message = capsys.readouterr().err
    assert words in message and str(path) in message and message.count("\n") == 1


def npy(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


@pytest.mark.parametrize(
    ("members", "lowered", "words"),
    [
        ([npy((0,))] * 3, (running, "MAX_INPUTS"), "at most 2 arrays"),
        ([npy((0,))], (running, "MAX_INPUT_BYTES"), "at most 2 bytes in all"),
        ([npy((2**55,))], None, "no memory for an array of the size it names"),
        (None, (reproduce, "MAX_MADE_UP_BYTES"), "made up only up to 2 bytes"),
    ],
    ids=["arrays", "bytes", "header", "made up"],
)
def test_inputs_past_a_limit_are_refused(members, lowered, words, tmp_path, monkeypatch, capsys):
    if lowered:
        monkeypatch.setattr(*lowered, 2)
    (path := tmp_path / "snapshot").write_text(graph())
    with zipfile.ZipFile(inputs := tmp_path / "inputs.npz", "w") as archive:
        for number, member in enumerate(members or ()):
            archive.writestr(f"arr_{number}.npy", member)
    given = ["--inputs", str(inputs)] if members else []
    assert main(["run", str(path), "--backend", "numpy", *given]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize(
    "lines",
    [
        ("%1 = const value=[99999999] : i64[1]", "%2 = gather %0, %1 : f64[1]"),
        ("%1 = slice %0 starts=[s0], steps=[1] : f64[s0]", "%2 = neg %1 : f64[s0]"),
        ("%1 = walk %0 moves=[[999]] : f64[9]{999}", "%2 = neg %1 : f64[9]"),
    ],
)
def test_a_graph_that_has_lost_a_check_is_not_run(lines, backend, tmp_path, capsys):
    (path := tmp_path / "snapshot").write_text(graph(*lines).replace("return", "return %2"))
    assert main(["run", str(path), "--backend", backend]) == 2
    assert "no check comes before it" in capsys.readouterr().err


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_a_graph_that_appends_is_run(backend, tmp_path, capsys):
    def running_totals(x):
        history = []
        for _ in range(50):
            x = x + 1
            history.append(x.sum())
        return np.array(history)

    with pijit.record(path := tmp_path / "trace.pijit", values=True):
        pijit.jit(running_totals, backend="numpy")(np.zeros(2))
    assert main(["run", str(path), "--backend", backend]) == 0
    assert "min 2, mean 51, max 100" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#\n" * 40_000, "at most 65,536 bytes"),
        ("a." * 9000 + "a = 1", "at most 1,000 characters"),
        ("a = " + "[\n" * 9000, "nested too deeply"),
        ("[vector]\ncores = 65537", "<= 65536 - at `\\$.vector.cores`"),
    ],
    ids=["size", "line", "nesting", "cores"],
)
def test_a_device_past_a_limit_is_refused(text, words, tmp_path):
    (path := tmp_path / "device.toml").write_text(text)
    with pytest.raises(DeviceError, match=words):
        load_target(path)


@pytest.mark.parametrize(("depth", "arms", "words"), [(125, 1, "120 deep"), (60, 2, "unfolds")])
def test_a_block_that_is_deep_or_unfolds_is_refused(depth, arms, words):
    steps = ()
    for node in range(depth):
        steps = (control.Branch(node, control.Operand(0, 0, 0), steps, steps * (arms - 1)),)
    with pytest.raises(EncodingError, match=words):
        decoder.decode(encode(Module("deep", (), (), (), steps, ())))
