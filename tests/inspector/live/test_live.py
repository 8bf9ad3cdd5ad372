"""A script under the debugger, and a trace that is still being written."""

import contextlib
import os
import select
import signal
import subprocess
import termios
import time

import numpy as np
import pytest

import pijit
from debugging import debugged
from inspector_support import COMMAND, LARGE, SMALL, drive, inspect, write
from pijit.trace.checkpoints import EVENTS, PIECE, STATE, Visit
from pijit_inspector.cli.arguments import parse
from pijit_inspector.cli.launch import ScriptJob
from pijit_inspector.live.program import Debuggee
from pijit_inspector.queries.store.privacy import holds_values
from pijit_inspector.queries.store.trace import Trace

SCRIPT = """
import os, signal, subprocess, sys
import numpy as np
import pijit

class Log:
    def __repr__(self):
        raise SystemExit("a repr was run")

@pijit.jit(backend="numpy")
def step(x, log):
    y = x * 2
    log.last = y.sum()
    print("inside \\x1b[31m", int(log.last))
    return y + 1

signal.signal(signal.SIGTERM, signal.SIG_IGN)
helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
open("pids", "w").write(f"{os.getpid()} {helper.pid}")
print("arguments", *sys.argv[1:])
for n in (1, 2, 3):
    step(np.full(3, n * 11, np.float32 if n == 3 else np.float64), Log())
sys.exit(int(input("status? ")))
"""


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def assert_all_ended(folder):
    deadline, pids = time.monotonic() + 30, (folder / "pids").read_text().split()
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline, "a process was left behind"
        time.sleep(0.05)


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path / "train.py", SCRIPT)


@pytest.mark.slow
def test_the_real_program_waits_at_breakpoints(script, tmp_path):
    async def journey(user):
        await user.wait_for("the program waits here", "source")
        await user.press("2 s")
        await user.wait_for("Paused before call 1")
        await user.wait_for("arguments a b", "output")
        assert "[11. 11. 11.]" in user.sees("values") and "<Log>" in user.sees("values")
        await user.go_to_line("return y + 1")
        await user.press("b")
        assert "inside" not in user.sees("output"), "nothing has run yet"
        await user.press("c")
        await user.wait_for("Stopped at train.py:14")
        await user.wait_for("inside ␛[31m 66", "output")
        assert ".last np.float64(66.0)" in user.sees("values")
        await user.press("c")
        await user.wait_for("On resuming · call 2")
        assert "[44. 44. 44.]" in user.sees("values") and len(user.trace.compiles) == 2
        assert "as captured in call 1" in user.sees("frame")
        await user.press("C")
        assert "On resuming · call 1" in user.sees("values") and "[22. 22. 22.]" in user.sees(
            "values"
        )
        await user.press("c")
        assert "On resuming · call 2" in user.sees("values")
        await user.press("S S S")
        assert "print(" in user.cursor("source") and "paused" in user.sees("title")
        await user.press("B enter B g u a r d enter c")
        await user.wait_for("guard that failed")
        assert "#3 has not ended" in user.cursor("calls")
        assert "actual   float32" in user.sees("verdict") and "198" not in user.sees("output")
        await user.press("B enter B w a t c h space z enter c")
        await user.wait_for("status?", "output")
        assert "running" in user.sees("title")
        await user.press("i 7 enter")
        await user.wait_for("ended with status 7", "title")
        assert user.trace.is_complete and len(user.trace.calls) == 3

    job = ScriptJob(str(script), ["a", "b"], str(tmp_path / "live.pijit"), [], None, False)
    with Debuggee(job.command, dict(os.environ)) as program:
        assert program.wait_for_trace()
        drive(job.out, LARGE, journey, program)
    assert program.status == 7
    assert_all_ended(tmp_path)


def read_until(terminal, words):
    output = b""
    while words not in output:
        assert select.select([terminal], [], [], 100)[0], output[-500:]
        output += os.read(terminal, 1 << 16)
    return output


@pytest.mark.parametrize("ending", ["q", signal.SIGTERM, signal.SIGKILL], ids=str)
@pytest.mark.slow
def test_ending_leaves_neither_the_terminal_nor_a_process_behind(script, tmp_path, ending):
    outer, inner = os.openpty()
    termios.tcsetwinsize(inner, SMALL[::-1])
    modes, temporary = termios.tcgetattr(inner), tmp_path / "tmp"
    temporary.mkdir()
    process = subprocess.Popen(
        [*COMMAND, "debug", script, "--to", "19", "-o", tmp_path / "kept.pijit"],
        stdin=inner,
        stdout=inner,
        stderr=inner,
        env={**os.environ, "TERM": "xterm", "TMPDIR": str(temporary)},
    )
    with contextlib.ExitStack() as stack:
        for action in ((os.close, outer), (os.close, inner), (process.wait,), (process.kill,)):
            stack.callback(*action)
        read_until(outer, b"Breakpoint")
        assert termios.tcgetattr(inner) != modes
        os.write(outer, b"q") if ending == "q" else process.send_signal(ending)
        if ending != signal.SIGKILL:
            read_until(outer, b"\x1b[?1049l")
            assert process.wait(60) == (0 if ending == "q" else 143)
            assert termios.tcgetattr(inner) == modes and not list(temporary.iterdir())
        assert_all_ended(tmp_path)
    with Trace(tmp_path / "kept.pijit") as kept:
        assert kept.files and not holds_values(kept)


def test_a_saved_trace_holds_no_values_unless_they_were_asked_for(tmp_path):
    source = "import sys\nfor trip in range(9):\n    word = sys.argv[1] * trip\nprint(len(word))\n"
    script, apart = write(tmp_path / "words.py", source), str(tmp_path / "values.pijit")
    with debugged(script, "sesame", values_apart=apart) as session:
        session.run_to("4")
        past = session.cursor(Visit(session.pause.visit.file, 3, 3))
        assert past.variables()["word"] == "sesame" and holds_values(session.trace)
        assert session.run_to() is None
    with Trace(f"{script}.pijit") as saved:
        assert saved.is_complete and not holds_values(saved)
        kinds = {kind for (kind,) in saved.reader.database.query("SELECT kind FROM chunks")}
        assert kinds.isdisjoint([STATE, EVENTS, PIECE])


@pytest.mark.slow
def test_debug_says_what_it_cannot_do(script, attention):
    for words, cause in (
        ([script], "needs a terminal"),
        ([attention], "is a trace"),
        (["no.py"], "no such"),
    ):
        done = inspect("debug", *words)
        assert done.returncode == 2 and cause in done.stderr


@pytest.mark.slow
def test_a_script_that_cannot_start_gives_its_error_and_status(tmp_path):
    job = ScriptJob(
        str(write(tmp_path / "bad.py", "def f(:\n")), [], str(tmp_path / "t"), [], None, False
    )
    with Debuggee(job.command, dict(os.environ)) as program:
        assert not program.wait_for_trace()
    assert program.status == 1 and any("SyntaxError" in line for line in program.output)


@pytest.mark.slow
def test_a_script_that_does_not_use_pijit_can_step_into_its_first_array_function(tmp_path):
    text = "import numpy as np\ndef double(x):\n    return x * 2\ndouble(np.ones(3))\n"
    with debugged(write(tmp_path / "s.py", text)) as session:
        session.debugger.run(True, [])
        assert "runs double" in session.wait().reason
        assert [each.name for each in session.program.pause.values] == ["x"]


LOOP = """
import sys
import numpy as np
u = np.zeros(3)
for step in range(50):
    u = u + step
    print("at", step)
print("last", u[0], *sys.argv[1:])
"""


@pytest.mark.slow
def test_the_run_view_moves_on_past_the_present_and_sets_variables(tmp_path):
    async def journey(user):
        await user.wait_for("the program waits here", "source")
        await user.press("s s n s t t")  # Each waits for the pause before it.
        await user.wait_for("visit 3 of 3 · trip 2")
        assert "Output" not in user.sees(), "the source keeps its room"
        await user.press("B")
        await user.type("5 if step == 48")
        await user.press("enter c")
        await user.wait_for("Breakpoint", "source")
        await user.press("p")
        await user.type("u = u * 0 + 1000")
        await user.press("enter")
        await user.wait_for("all 1000", "variables")
        await user.press("escape T p")
        await user.type("u[0]")
        await user.press("enter escape")
        await user.wait_for(str(float(sum(range(47)))), "answers")
        await user.press("B enter c")
        await user.wait_for("ended", "title")
        await user.wait_for("last 1097.0", "output")

    job = ScriptJob(str(write(tmp_path / "s.py", LOOP)), [], str(tmp_path / "t"), [], None, False)
    with Debuggee(job.command, dict(os.environ)) as program:
        assert program.wait_for_trace()
        drive(job.out, SMALL, journey, program)


@pytest.mark.slow
def test_a_trace_is_run_again_only_if_it_is_unchanged_and_the_user_agrees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = write(tmp_path / "s.py", LOOP)
    assert inspect("trace", "s.py", "--values", "--no-ui", "--", "a b").returncode == 0

    async def journey(user):
        await user.press("s s s s t t")
        script.write_text(LOOP.lstrip().replace("50", "51"))
        await user.press("x")
        assert "s.py has changed" in user.sees()
        script.unlink()
        await user.press("x")
        assert "s.py: No such file" in user.sees()
        write(script, LOOP)
        await user.press("x")
        assert "pijit-inspect debug s.py '--to=5 visit 3' -- 'a b'" in user.sees("picker")
        await user.press("enter")
        assert "Nothing was run" in user.sees() and not user.app.next_command
        await user.press("x y enter")

    options = parse(drive("s.pijit", SMALL, journey).next_command)
    with debugged(options.file, *options.script_arguments, first_stop=options.to) as session:
        assert session.place == (5, 3) and session.value("step, sys.argv[1]") == "(2, 'a b')"


def test_a_trace_that_is_being_written_is_followed(tmp_path):
    double = pijit.jit(lambda x: x * 2, backend="numpy")

    async def journey(user):
        # It is growing already if the profile's first samples have come.
        assert any(word in user.sees("title") for word in ("unfinished", "growing"))
        assert "No jitted function has run yet" in user.sees()
        double(np.ones(3))
        await user.wait_for("1 compile", "title")
        await user.press("2 s s")
        double(np.ones(3, np.int8))
        await user.wait_for("1 recompile", "title")
        assert "step 2/" in user.sees("title"), "the selection stays where it was"
        double(np.ones(3))
        await user.press("3")
        await user.wait_for("Calls · 3", "calls")
        recording.close()
        user.app.follow()
        await user.settle()
        assert "run.pijit · 2 compiles" in user.sees("title")

    with contextlib.ExitStack() as recording:
        recording.enter_context(pijit.record(tmp_path / "run.pijit"))
        drive(tmp_path / "run.pijit", LARGE, journey)
