"""``pijit-inspect dap``, as an editor uses it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest

from dap_support import Refused, editor, faults
from inspector_support import COMMAND, SAMPLES, write

SCRIPT = """\
import numpy as np, pijit
@pijit.jit(backend="numpy")
def advance(u, dt):
    flow = np.roll(u, 1, 0) - u
    return u + dt * flow
u, seen = np.arange(750.0).reshape(250, 3), {"é": [1, 2]}
for t in range(20):
    u = advance(u, 0.25)
    root = np.sqrt(np.float64(12 - t))
print("done", t)

raise ValueError("no {more}")
"""


def plain_u(trips):
    u = np.arange(750.0).reshape(250, 3)
    for _ in range(trips):
        u = u + 0.25 * (np.roll(u, 1, 0) - u)
    return u


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dap")
    write(folder / "flow.py", SCRIPT)
    command = [*COMMAND, "trace", "flow.py", "--values", "--no-ui"]
    assert subprocess.run(command, cwd=folder, capture_output=True).returncode == 1
    return folder / "flow.pijit", folder / "flow.py"


def test_a_script_is_launched_and_stepped_both_ways(tmp_path):
    write(script := tmp_path / "flow.py", SCRIPT)
    with editor() as user:
        assert user.capabilities["supportsStepBack"]
        user.launch(script, [{"line": 8, "condition": "t == 5"}, {"line": 11}], cwd=str(tmp_path))
        assert user.stop() == ("breakpoint", 8) and user.halt["hitBreakpointIds"] == [1]
        assert "done 19" in user.output and user.frames[0]["source"]["path"] == str(script)
        assert user.changed[1]["verified"] and "runs no statement" in user.changed[2]["message"]
        assert user.frames[0]["name"] == "<module> · visit 6 of 20"
        assert user.move("stepIn") == ("step", 4) and user.frames[1]["line"] == 8
        assert user.move("next") == ("step", 5) and user.value("t", frame=1) == "5"
        assert float(user.value("flow[0, 1]")) == plain_u(5)[-1, 1] - plain_u(5)[0, 1]
        assert user.move("stepBack") == ("step", 4)
        assert user.move("stepOut") == ("step", 9)
        assert user.move("continue") == ("exception", 9) and user.value("t") == "13"
        assert user.ask("exceptionInfo", threadId=1)["exceptionId"] == "NaN"
        assert user.move("continue") == ("exception", 12)
        assert user.ask("exceptionInfo", threadId=1) == {
            "exceptionId": "ValueError",
            "description": "ValueError: no {more}",
            "breakMode": "unhandled",
        }
        user.ask("setExceptionBreakpoints", filters=[])
        assert user.move("reverseContinue") == ("breakpoint", 8) and user.value("t") == "5"
        assert user.move("reverseContinue") == ("entry", 1)
        user.set(script)
        assert user.move("continue") == ("pause", 12), "the end can still be looked at"
        user.ask("continue", threadId=1)
        assert user.wait_for("exited")["exitCode"] == 1 and user.stop() is None
    assert os.listdir(tmp_path) == ["flow.py"], "the trace held the user's data"


def test_counts_data_breakpoints_and_steps_that_meet_one(recorded):
    trace, script = recorded
    with editor() as user:
        user.launch(trace, [{"line": 1}], script)
        assert user.stop() == ("breakpoint", 1)
        user.ask("setExceptionBreakpoints", filters=[])
        for count, ahead, back in [
            ("7", [6], []),
            ("% 6", [5, 11, 17], [11, 5]),
            (">18", [18, 19], [18]),
        ]:
            user.set(script, {"line": 8, "hitCondition": count})
            for command, trips in (("continue", ahead), ("reverseContinue", back)):
                for trip in trips:
                    assert user.move(command) == ("breakpoint", 8) and user.value("t") == str(trip)
            assert user.move("reverseContinue") == ("entry", 1)
        bad = user.set(script, {"line": 8, "hitCondition": "0"}, {"line": 8, "condition": "t =="})
        assert "from 1" in bad[0]["message"] and "not a Python expression" in bad[1]["message"]
        user.set(script, {"line": 8, "hitCondition": "1"}, {"line": 5, "hitCondition": "1"})
        assert user.move("continue") == ("breakpoint", 8)
        assert user.move("next") == ("breakpoint", 5)
        user.set(script)
        rows = user.children(
            user.children(user.children(user.scopes(1)["Globals"])["u"])["[0:100]"]
        )
        assert user.children(rows["[3]"])["[1]"]["evaluateName"] == "u[3, 1]"
        about = {"variablesReference": rows["[3]"]["variablesReference"], "name": "[1]"}
        watch = {"dataId": user.ask("dataBreakpointInfo", **about)["dataId"]}
        assert user.ask("setDataBreakpoints", breakpoints=[watch])["breakpoints"][0]["verified"]
        assert user.move("continue") == ("data breakpoint", 9)
        assert f"u[3, 1] changed from 10.0 to {plain_u(1)[3, 1]} at line 8" in user.output
        assert user.ask("dataBreakpointInfo", name="nothing")["dataId"] is None


def test_variables_come_in_pages_and_ssa_is_the_disassembly(recorded):
    trace, script = recorded
    with editor(supportsVariablePaging=True, linesStartAt1=False) as user:
        user.launch(trace, [{"line": 4, "hitCondition": "4"}], script)
        assert user.stop() == ("breakpoint", 4)
        scopes = user.scopes()
        own, seen = user.children(scopes["Locals"]), user.children(scopes["Globals"])["seen"]
        assert list(own) == ["u", "dt", "flow"] and own["u"]["indexedVariables"] == 250
        assert own["u"]["value"].startswith("f64[250,3]") and "mean" in own["u"]["value"]
        page = user.children(own["u"], filter="indexed", start=248, count=10)
        assert list(page) == ["[248]", "[249]"] and user.children(own["u"], filter="named") == {}
        shown = [float(each["value"]) for each in user.children(page["[249]"]).values()]
        assert shown == plain_u(3)[249].tolist()
        (inner,) = user.children(seen).values()
        assert user.value(user.children(inner)["[1]"]["evaluateName"]) == "2"
        assert {"label": "flow"} in user.ask("completions", text="1 + fl", column=7)["targets"]
        with pytest.raises(Refused, match="NameError"):
            user.value("nothing")
        user.value("__import__('os').write(1, b'not a message')")

        address = user.frames[0]["instructionPointerReference"]
        asked = {"memoryReference": address, "instructionOffset": -50, "instructionCount": 100}
        listed = user.ask("disassemble", **asked)["instructions"]
        assert len(listed) == 100 and listed[0]["presentationHint"] == "invalid"
        assert listed[50]["address"] == address and listed[50]["line"] == 4
        ops = [
            x["instruction"].split()[2]
            for x in listed
            if x.get("line") == 4 and " = " in x["instruction"]
        ]
        assert ops[-2:] == ["mul", "add"]
        user.move("next")
        with pytest.raises(Refused, match="earlier stop"):
            user.children(own["u"])


def test_a_file_that_has_changed_is_served_from_the_trace(recorded, tmp_path):
    shutil.copy(recorded[0], tmp_path)
    write(tmp_path / "flow.py", f"# new\n{SCRIPT}")
    with editor() as user:
        user.launch(tmp_path / "flow.pijit", stopOnEntry=True)
        assert user.stop() == ("entry", 1)
        source = user.frames[0]["source"]
        assert "path" not in source
        assert user.ask("source", source=source, sourceReference=source["sourceReference"]) == {
            "content": SCRIPT
        }
        assert "has changed" in user.set(tmp_path / "flow.py", {"line": 8})[0]["message"]
        user.ask("setBreakpoints", source=source, breakpoints=[{"line": 8}])
        assert user.move("continue") == ("breakpoint", 8)


ENDLESS = """\
import os, time
print("pid", os.getpid())
for n in range(10**9):
    time.sleep(0.01)
"""


def started(user, folder):
    write(folder / "endless.py", ENDLESS)
    user.launch(folder / "endless.py")
    while not user.output.endswith("\n"):
        user.wait_for("output")
    return psutil.Process(int(user.output.split()[1]))


@pytest.mark.slow
def test_pause_ends_a_recording(tmp_path):
    with editor() as user:
        started(user, tmp_path)
        assert user.move("pause")[0] == "pause" and "as by Ctrl-C" in user.halt["description"]
        assert user.move("reverseContinue")[1] < 5


@pytest.mark.slow
def test_work_that_never_ends_can_be_left(recorded):
    trace, script = recorded
    endless = "__import__('time').sleep(999)"
    with editor() as user:
        user.launch(trace, [{"line": 8, "condition": endless}], script, stopOnEntry=True)
        assert user.stop() == ("entry", 1)
        user.ask("continue", threadId=1)
        assert user.move("pause") == ("pause", 1) and "given up" in user.halt["description"]
        user.send("evaluate", expression=endless)


@pytest.mark.slow
def test_disconnecting_ends_the_script(tmp_path):
    with editor() as user:
        script = started(user, tmp_path)
    assert psutil.wait_procs([script], 30)[1] == [] or script.status() == psutil.STATUS_ZOMBIE


def test_bad_requests_are_refused_with_their_cause(tmp_path):
    write(tmp_path / "broken.py", "def (:\n")
    with editor() as user:
        for command, arguments, cause in [
            ("launch", {}, "missing required field `program`"),
            ("launch", {"program": "gone.py"}, "gone.py: No such file"),
            ("launch", {"program": "x", "args": "a b"}, "at `\\$.args`"),
            ("launch", {"program": str(SAMPLES["softmax"])}, "--values"),
            ("stackTrace", {"threadId": 1}, "not been recorded"),
            ("serve", {}, "no request 'serve'"),
        ]:
            with pytest.raises(Refused, match=cause):
                user.ask(command, **arguments)
        user.launch(tmp_path / "broken.py")
        assert user.stop() is None and "SyntaxError" in user.output


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b'{"seq": 1}\n', "must start with Content-Length"),
        (b"Content-Length: 99999999999\r\n\r\n", "at most"),
        (b"Content-Length: 2\r\n\r\n[]", "cannot be read"),
    ],
)
def test_bad_framing_ends_it_with_a_message(sent, cause):
    done = subprocess.run([*COMMAND, "dap"], input=sent, capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"") and cause in done.stderr.decode()


def test_the_schema_check_can_fail():
    assert faults({"seq": 1, "type": "event", "event": "stopped", "body": {}})


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("npm") is None, reason="needs npm")
def test_with_the_client_of_vs_code(tmp_path):
    package = "@vscode/debugadapter-testsupport@1.68.0"
    install = ["npm", "install", "--prefix", tmp_path, "--ignore-scripts", package]
    if subprocess.run([*install, "--fetch-retries=0"], capture_output=True).returncode:
        pytest.skip(f"npm cannot get {package}")
    write(tmp_path / "flow.py", SCRIPT)
    client = shutil.copy(Path(__file__).with_name("client.js"), tmp_path)
    command = ["node", client, json.dumps([*COMMAND, "dap"]), tmp_path / "flow.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == plain_u(2)[0, 0]
