"""``pijit-inspect trace`` on scripts that never import pijit."""

import subprocess
import sys

import pytest

from inspector_support import inspect, write
from pijit_inspector.queries.store.trace import Trace


def compiled(path):
    """The functions that were called, each of which must have made a graph."""
    with Trace(path) as trace:
        with_graphs = {each.function for each in trace.compiles.values() if each.graph is not None}
        assert with_graphs == set(trace.functions) and not trace.fallbacks
        return sorted(function.name for function in trace.functions.values())


def record(folder, *words):
    return inspect("trace", "--no-ui", "--backend", "numpy", *words, cwd=folder)


@pytest.mark.slow
def test_a_script_sees_what_python_would_show_it(tmp_path):
    write(tmp_path / "src/beside.py", "NAME = 'beside'\n")
    write(
        tmp_path / "src/show.py",
        '''
        """Its docstring."""
        import atexit, os, sys, numpy as np, beside, __main__

        def double(x):
            return x * 2

        print(__name__, __doc__, __file__, __spec__, sys.argv, sys.path, sorted(globals()))
        print(beside.NAME, __main__.double is double, double.__code__.co_firstlineno, input())
        os.chdir("src")
        atexit.register(lambda: print(double(np.arange(3))))
        sys.exit(7)
        ''',
    )
    arguments = ["-f", "two words", "--", "--help"]
    command = [sys.executable, "src/show.py", *arguments]
    plain = subprocess.run(command, cwd=tmp_path, input="typed", capture_output=True, text=True)
    words = ["src/show.py", "-f", "double", "--no-ui", "--values", "--", *arguments]
    done = inspect("trace", *words, cwd=tmp_path, input="typed")
    assert (done.returncode, done.stdout) == (plain.returncode, plain.stdout)
    assert done.returncode == 7
    assert compiled(tmp_path / "show.pijit") == ["double"]


@pytest.mark.slow
def test_an_exception_keeps_its_traceback_and_the_trace(tmp_path):
    write(
        tmp_path / "fails.py",
        """
        import numpy as np

        def add(a, b):
            return a + b

        add(np.ones(2), np.ones(2))
        add(np.ones(2), np.ones(3))
        """,
    )
    plain = subprocess.run(
        [sys.executable, "fails.py"], cwd=tmp_path, capture_output=True, text=True
    )
    done = record(tmp_path, "fails.py", "-f", "add")
    assert done.returncode == 1
    assert done.stderr.startswith(plain.stderr) and "ValueError" in plain.stderr
    with Trace(tmp_path / "fails.pijit") as trace:
        assert not trace.is_complete and len(trace.calls) == 2 and trace.graphs
        assert trace.reader.meta["ended_by"] == "ValueError"


@pytest.mark.slow
def test_every_way_to_name_a_function(tmp_path):
    write(tmp_path / "lib/__init__.py", "from .inner import passed_on\n")
    write(
        tmp_path / "lib/inner.py", "def passed_on(x): return x + 1\ndef direct(x): return x + 2\n"
    )
    write(tmp_path / "helpers.py", "def original(x): return x + 3\n")
    write(tmp_path / "starred.py", "def from_star(x): return x + 4\n")
    write(tmp_path / "whole.py", "def by_attribute(x): return x + 5\n")
    write(
        tmp_path / "many.py",
        """
        import functools, numpy as np, lib.inner, whole
        from helpers import original as renamed
        from lib import passed_on

        def logged(function):
            return functools.wraps(function)(lambda x: function(x))

        class Model:
            def forward(self, x): return x * 2
            def decorated(self, x): return x * 9
            @staticmethod
            def fixed(x): return x * 3
            @classmethod
            def make(cls, x): return x * 4

        @logged
        def decorated(x): return x * 5

        def outer(x):
            def nested(y): return y * 6
            return nested(x)

        square = lambda x: x * x
        from starred import *

        m, x = Model(), np.arange(3.0)
        calls = [m.forward, m.fixed, Model.make, m.decorated, decorated, outer, square, renamed]
        calls += [passed_on, lib.inner.direct, from_star, whole.by_attribute]
        print([float(call(x)[2]) for call in calls])
        """,
    )
    names = "Model.forward Model.fixed make decorated nested square renamed passed_on"
    names += " lib.inner:direct from_star by_attribute"
    done = record(tmp_path, "many.py", *(f"-f{name}" for name in names.split()))
    assert done.returncode == 0, done.stderr
    assert done.stdout == "[4.0, 6.0, 8.0, 18.0, 10.0, 12.0, 4.0, 5.0, 3.0, 4.0, 6.0, 7.0]\n"
    expected = "<lambda> Model.fixed Model.forward Model.make by_attribute decorated direct"
    expected += " from_star original outer.<locals>.nested passed_on"
    assert compiled(tmp_path / "many.pijit") == expected.split()
    with Trace(tmp_path / "many.pijit") as trace:
        assert {function.backend for function in trace.functions.values()} == {"numpy"}
    # No decorated bytecode was cached for a later plain run to trip over.
    plain = subprocess.run(
        [sys.executable, "many.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert plain.stdout == done.stdout


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "tools.py", "def helper(x): return x\n")
    write(tmp_path / "s.py", "import tools\nclass A:\n  def run(self): pass\nprint('ran')\n")
    return tmp_path


def test_a_name_that_cannot_appear_stops_before_the_script_runs(folder):
    done = record(folder, "s.py", "-f", "walk")
    assert (done.returncode, done.stdout) == (2, "")
    assert "-f walk" in done.stderr and "A.run, tools:helper" in done.stderr
    assert not (folder / "s.pijit").exists()


@pytest.mark.slow
def test_a_name_that_its_module_lacks(folder):
    done = record(folder, "s.py", "-f", "tools:helpr")
    assert (done.returncode, done.stdout) == (2, "ran\n")
    assert "-f tools:helpr" in done.stderr and "tools:helper" in done.stderr


def test_a_script_in_which_nothing_is_compiled_is_still_recorded(folder):
    done = inspect("trace", "s.py", "--no-ui", cwd=folder)
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "wrote s.pijit" in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.py"], "absent.py: no such file"),
        (["s.py", "-o", "tools.py"], "tools.py: it exists and is not a trace"),
        (["s.py", "-o", "no/where.pijit"], "no/where.pijit: cannot write"),
        (["s.py", "--backend", "gpu"], "unknown backend 'gpu'"),
        (["s.py", "-f", "a b"], "write name, Class.method or module:name"),
        (["picture.png"], "picture.png: it is neither"),
    ],
)
def test_wrong_calls_run_nothing(folder, words, cause):
    (folder / "picture.png").write_bytes(b"\x89PNG\0")
    done = inspect("trace", *words, cwd=folder)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert "helper" in (folder / "tools.py").read_text()


def test_a_syntax_error_is_pythons_own_and_spares_the_last_trace(tmp_path, attention):
    write(tmp_path / "bad.py", "def f(:\n")
    (tmp_path / "bad.pijit").write_bytes(attention.read_bytes())
    plain = subprocess.run([sys.executable, "bad.py"], cwd=tmp_path, capture_output=True, text=True)
    done = inspect("trace", "bad.py", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", plain.stderr)
    assert (tmp_path / "bad.pijit").read_bytes() == attention.read_bytes()


def test_a_killed_script_leaves_what_was_compiled(tmp_path):
    source = "import os, numpy as np\ndef f(x): return -x\nf(np.ones(2))\nos.kill(os.getpid(), 9)\n"
    write(tmp_path / "dies.py", source)
    done = inspect("trace", "dies.py", "-f", "f", "--backend", "numpy", cwd=tmp_path)
    assert done.returncode == 128 + 9 and "has not finished" in done.stdout
    assert compiled(tmp_path / "dies.pijit") == ["f"]


@pytest.mark.slow
def test_ctrl_c_ends_the_script_and_finishes_the_trace(tmp_path):
    source = "import signal, numpy as np\ndef f(x): return -x\nf(np.ones(2))\n"
    write(tmp_path / "stops.py", source + "signal.default_int_handler(signal.SIGINT, None)\n")
    done = record(tmp_path, "stops.py", "-f", "f")
    assert done.returncode == 130 and "KeyboardInterrupt" in done.stderr
    with Trace(tmp_path / "stops.pijit") as trace:
        assert trace.reader.meta["ended_by"] == "KeyboardInterrupt" and trace.graphs
