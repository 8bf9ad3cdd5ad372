"""Beside pdb, coverage, pytest and Jupyter: the real ones."""

import json
import os
import subprocess
import sys

import pytest

from pijit_inspector.queries.store.trace import Trace

MODEL = """\
import numpy as np, pijit

def helper(x):
    y = x + 1
    return y

@pijit.jit(backend="numpy")
def model(x, flag):
    for _ in range(3):
        x = helper(x)
    if x.sum() > 0:
        x = x * 2
    else:
        x = x * 3
    print(end="")
    if flag:
        x = -x
    return x

@pijit.jit(backend="numpy")
def other(x):
    return x - 1

def main():
    for x in np.ones((3, 2)):
        other(x)
        print(model(x, False).sum())
"""


def python(folder, *args, typed="", **variables):
    (folder / "model.py").write_text(MODEL)
    (folder / "script.py").write_text("import model\nmodel.main()\n")
    environment = os.environ | {"PIJIT_TRACE": "run.pijit", "HOME": str(folder)} | variables
    done = subprocess.run(
        [sys.executable, *args],
        cwd=folder,
        env=environment,
        input=typed,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def outcomes(folder, name):
    with Trace(folder / "run.pijit") as trace:
        assert trace.is_complete
        return [x.outcome for x in trace.calls if trace.functions[x.function].name == name]


def test_pdb_stops_in_inlined_code_and_steps_into_a_jitted_function(tmp_path):
    commands = [
        *("tbreak model.py:5", "continue", "p 'y', y", "up", "p 'flag', flag"),
        *("tbreak model.py:26", "continue", *["step"] * 6, "p 'x', x", "continue", "quit"),
    ]
    printed = python(tmp_path, "-m", "pdb", "script.py", typed="\n".join(commands) + "\n")
    for shown in ("(5)helper()", "('y', array([2., 2.]))", "('flag', False)", "(22)other()"):
        assert shown in printed
    assert printed.count("16.0") == 3
    assert outcomes(tmp_path, "model") == ["plain", "compile", "hit"]
    assert outcomes(tmp_path, "other") == ["compile", "plain", "hit"]


@pytest.mark.parametrize("core", ["ctrace", *["sysmon"] * (sys.version_info >= (3, 14))])
def test_coverage_under_pytest_counts_the_lines_that_were_compiled(core, tmp_path):
    test = "import model\ndef test_it():\n    model.main()\n"
    (tmp_path / "test_model.py").write_text(test)
    measure = ["-m", "coverage", "run", "--branch", "--include=model.py", "-m", "pytest"]
    python(tmp_path, *measure, COVERAGE_CORE=core, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    found = json.loads(python(tmp_path, "-m", "coverage", "json", "-o", "-"))["files"]["model.py"]
    assert (found["missing_lines"], found["missing_branches"]) == ([17], [[16, 17]])
    assert outcomes(tmp_path, "model") == ["compile", "hit", "hit"]


@pytest.mark.skipif(os.name != "posix", reason="needs Unix sockets")
@pytest.mark.slow
def test_a_notebooks_cells_are_in_the_trace_and_in_its_workers(tmp_path, monkeypatch):
    from jupyter_client import manager

    cells = [
        "import numpy as np, pijit\ndef helper(x):\n    return x + 1",
        "%xmode Minimal\n@pijit.jit(backend='numpy')\ndef model(x):\n    return helper(x) * 2",
        "with pijit.record('run.pijit'):\n    assert model(np.ones(2)).sum() == 8",
        "import cloudpickle\nopen('model.pickle', 'wb', 0).write(cloudpickle.dumps(model))",
    ]
    monkeypatch.chdir(tmp_path)  # A socket's path may not be long.
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    kernel = manager.KernelManager(transport="ipc", ip="socket", connection_file="kernel.json")
    kernel.start_kernel()
    client = kernel.blocking_client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        for cell in cells:
            assert client.execute_interactive(cell, timeout=60)["content"]["status"] == "ok"
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    load = "import pickle, numpy; pickle.load(open('model.pickle', 'rb'))(numpy.ones(2))"
    python(tmp_path, "-c", load, PIJIT_TRACE="worker.pijit")
    for name in ("run.pijit", "worker.pijit"):
        with Trace(tmp_path / name) as trace:
            texts = {each.path: each.text.splitlines() for each in trace.files.values()}
            profiled = "In[3]" if name == "run.pijit" else "<string>"  # It makes the call.
            assert texts.keys() - {profiled} == {"In[1]", "In[2]"}
            assert (texts["In[1]"], texts["In[2]"][3]) == (
                cells[0].split("\n"),
                "    return helper(x) * 2",
            )
