"""``python -m pijit`` gives the output, the errors and the status of ``python``."""

import subprocess
import sys

import pytest

from pijit_inspector.queries.store.trace import Trace

HOT = """\
import numpy as np

def relax(x, trips):
    for i in range(trips):
        x = (x * 0.5 + 1) / (x + 2) - x * 0.25 + x[i // 10_000]
    return x
"""


def run(folder, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout, done.stderr


SCRIPTS = {
    "names": "import sys\nprint(sorted(globals()), __name__, __file__, sys.argv, sys.path[0])",
    "exit": "import atexit, sys\natexit.register(print, 'last')\nsys.exit('no good')",
    "error": "def f():\n    for i in [1, 0]:\n        1 / i\ntry:\n    f()\nfinally:\n    [][0]",
    "syntax": "for x in y\n    pass",
    "syntax warning": "for x in [1]:\n    print(x is 1)",
    "interrupt": "import signal\nfor i in range(9):\n    signal.raise_signal(signal.SIGINT)",
    "hook": "import sys\nsys.excepthook = lambda *a: print(a[2].tb_frame.f_code.co_name)\n1 / 0",
    "recursion": "def f(n):\n    f(n + 1)\nf(0)",
    "import by name": "import importlib\nimportlib.import_module('absent')",
    "bad import": "import broken",
    "failing import": "import failing",
    "encoding": "# coding: latin-1\r\nfor x in '\xe9':\r\n\tprint(ascii(x))\r\n",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_behaves_as_under_python(name, tmp_path):
    (tmp_path / "script.py").write_bytes(SCRIPTS[name].encode("latin-1"))
    (tmp_path / "broken.py").write_text("def f(:\n")
    (tmp_path / "failing.py").write_text("for i in range(3):\n    assert i < 2\n")
    arguments = "script.py", "-m", "--help"
    assert run(tmp_path, "-m", "pijit", *arguments) == run(tmp_path, *arguments)


@pytest.mark.parametrize("arguments", [["-m", "tool", "x"], ["-mtool"], ["tool"], ["absent.py"]])
def test_a_module_a_folder_and_a_missing_file(arguments, tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/__main__.py").write_text("import sys\nprint(__name__, sys.argv)\n1 / 0")
    assert run(tmp_path, "-m", "pijit", *arguments) == run(tmp_path, *arguments)


@pytest.mark.parametrize(("arguments", "cause"), [([], "nothing to run"), (["-c"], "'-c'")])
def test_a_wrong_call_names_its_cause(arguments, cause, tmp_path):
    status, _, errors = run(tmp_path, "-m", "pijit", *arguments)
    assert status == 2
    assert cause in errors


def test_a_script_with_nothing_to_gain_loads_neither_numpy_nor_the_compiler(tmp_path):
    script = "import sys\nfor i in range(99):\n    pass\nprint(*sys.modules)"
    (tmp_path / "script.py").write_text(script)
    loaded = run(tmp_path, "-m", "pijit", "script.py")[1].split()
    assert "pijit.auto.monitor" in loaded
    assert not {"numpy", "llvmlite", "pijit.capture", "pijit.dispatch"} & set(loaded)


@pytest.mark.slow
def test_an_error_in_a_compiled_loop_of_an_imported_module(tmp_path):
    (tmp_path / "solver.py").write_text(HOT)
    script = (
        "import atexit, sys, solver\natexit.register(lambda: print('llvmlite' in sys.modules))\n"
    )
    (tmp_path / "script.py").write_text(script + "solver.relax(solver.np.ones(3), 10**7)")
    plain, compiled = run(tmp_path, "script.py"), run(tmp_path, "-m", "pijit", "script.py")
    assert "IndexError" in plain[2]
    assert (plain[1], compiled[1]) == ("False\n", "True\n")
    assert (compiled[0], compiled[2]) == (plain[0], plain[2])


def test_a_module_that_hides_one_of_pythons_is_never_run_by_the_compiler(tmp_path, monkeypatch):
    monkeypatch.delenv("PIJIT_STRICT")
    for name in ("bytecode", "tomllib"):
        (tmp_path / f"{name}.py").write_text("print('ran')")
    script = HOT + "try:\n    relax(np.ones(1), 10**7)\nexcept IndexError:\n    print('end')"
    (tmp_path / "script.py").write_text(script)
    assert run(tmp_path, "-m", "pijit", "script.py") == (0, "end\n", "")


def test_the_syntax_of_imported_modules_brings_on_no_full_collection(tmp_path):
    functions = "".join(f"def f{n}(x):\n    return [{'x + 1, ' * 10}]\n" for n in range(40))
    for number in range(60):
        (tmp_path / f"part{number}.py").write_text(functions)
    (tmp_path / "script.py").write_text(
        "import gc\ngc.unfreeze()\nbefore = gc.get_stats()[2]\n"
        "for n in range(60):\n    __import__(f'part{n}')\nprint(gc.get_stats()[2] == before)"
    )
    assert run(tmp_path, "-m", "pijit", "script.py") == (0, "True\n", "")


def traced(folder, script, *options):
    (folder / "script.py").write_text(script)
    status, output, _ = run(
        folder, "-m", "pijit_inspector", "trace", "script.py", "--no-ui", *options
    )
    assert status == 0
    with Trace(folder / "script.pijit") as trace:
        return output, [each.name for each in trace.functions.values()]


LONG = HOT + "print(np.tanh(relax(np.ones(100), 400_000)).tobytes().hex())\n"


@pytest.mark.slow
def test_trace_compiles_what_python_m_pijit_does_unless_the_script_uses_pijit(tmp_path):
    output, functions = traced(tmp_path, LONG)
    assert functions == ["relax, loop at line 4"]
    assert output == run(tmp_path, "-m", "pijit", "script.py")[1]
    own = "import pijit\npijit.jit(abs)(1)\n"
    assert "relax, loop at line 6" not in traced(tmp_path, own + LONG)[1]
    assert "relax, loop at line 6" in traced(tmp_path, own + LONG, "--auto")[1]


def test_a_short_script_has_its_array_functions_captured_and_its_files_closed(tmp_path):
    script = """\
import numpy as np
class Layer:
    def __init__(self):
        self.weights, self.log = np.ones((3, 3)), open("log", "w")
    def forward(self, x):
        return np.tanh(x @ self.weights)
def label(name):
    return name.upper()
def main():
    layer = Layer()
    layer.log.write(label("kept"))
    layer.forward(np.ones(3))
main()
x = np.ones(3)
for i in range(20):
    x = x * 2
print(open("log").read())
"""
    output, functions = traced(tmp_path, script)
    assert output == "KEPT\n"
    assert {"Layer.forward", "<module>, loop at line 15"} <= set(functions)
    assert "label" not in functions
    graphs = run(tmp_path, "-m", "pijit_inspector", "dump", "script.pijit", "--stage", "captured")
    assert "tanh" in graphs[1]


ROWS = """\
import sys
import numpy as np
table, total = np.ones((150_000, 4)) * np.arange(150_000)[:, None], 0
for row in table:
    half = row[:2]
    last = half[0] * 2
    total += (half * row[2:]).sum() + (row - 1).max()
"""


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["print(total, last)", "print(globals()['HALF'.lower()])"])
def test_a_scripts_loop_may_hold_views_that_nothing_reads_later(ending, tmp_path):
    output, functions = traced(tmp_path, f"{ROWS}{ending}\n")
    assert output == run(tmp_path, "script.py")[1]
    with Trace(tmp_path / "script.pijit") as trace:
        assert any(each.stop for each in trace.compiles.values()) == ("globals" in ending)
        assert trace.compiles[0].call == 1
    assert functions == ["<module>, loop at line 4"]
