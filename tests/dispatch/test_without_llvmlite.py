"""Where llvmlite has no wheel, or only an old one, all but machine code still works."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from pijit.utils.llvm import LEAST_LLVMLITE

JITTED = """
import numpy as np, pijit
def double(x):
    return x * 2
first, second, simulated = pijit.jit(double), pijit.jit(double), pijit.jit(double, backend="sim")
print(*(int(f(np.arange(3.0)).sum()) for f in (first, second, simulated)))
print(first.stats.compiles, simulated.stats.compiles)
checked = pijit.verify(double, np.ones(4))
print(checked.ok, "sim" in checked.stages, list(checked.skipped))
"""
PLAIN = """
import numpy as np
u = np.ones(16)
for step in range(200_000):
    u = np.sqrt(u * u + 1) - 1 + u * 0.5
print(step)
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "site").mkdir()

    def run(*words, llvmlite="raise ImportError", status=0):
        (tmp_path / "site/llvmlite.py").write_text(llvmlite)
        path = os.pathsep.join([str(tmp_path / "site"), *sys.path])
        how = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}, "text": True}
        done = subprocess.run([sys.executable, *words], capture_output=True, **how)
        assert done.returncode == status, done.stderr
        return done

    (tmp_path / "jitted.py").write_text(JITTED)
    (tmp_path / "plain.py").write_text(PLAIN)
    return run


def test_a_jitted_function_runs_plain_and_says_so_once(python):
    done = python("jitted.py", llvmlite="__version__ = '0.45.1'")
    assert done.stdout.splitlines() == ["6 6 6", "0 1", "True True ['native']"]
    assert done.stderr.count("needs llvmlite 0.50 or later, and this is 0.45.1") == 1


@pytest.mark.slow
def test_a_script_runs_plain_and_says_so_once(python):
    done = python("-W", "error", "-m", "pijit", "plain.py")
    assert done.stdout == "199999\n"
    assert done.stderr.count("\n") == 1 and "which is not installed" in done.stderr


@pytest.mark.slow
def test_recording_and_the_commands_work(python):
    def inspect(*words, status=0):
        return python("-m", "pijit_inspector", *words, status=status)

    inspect("trace", "plain.py", "--no-ui", "--values")
    assert inspect("value", "plain.pijit", "5", "step", "--visit", "8").stdout == "7\n"
    assert "llvmlite" in inspect("profile", "plain.pijit", status=2).stderr
    inspect("trace", "jitted.py", "--no-ui")
    assert json.loads(inspect("simulate", "jitted.pijit", "--json").stdout)["verdict"]["cycles"]
    inspect("dump", "jitted.pijit", "--stage", "optimized", "--graph", "0", "-o", "graph.ssa")
    assert "sim" in inspect("run", "graph.ssa").stdout
    assert "llvmlite" in inspect("run", "graph.ssa", "--backend", "native", status=2).stderr


@pytest.mark.parametrize(
    ("system", "machine", "version", "has_wheel"),
    [
        ("linux", "x86_64", "3.11", True),
        ("linux", "aarch64", "3.15", True),
        ("linux", "ppc64le", "3.12", False),
        ("darwin", "arm64", "3.12", True),
        ("darwin", "x86_64", "3.12", False),
        ("win32", "AMD64", "3.11", True),
        ("win32", "ARM64", "3.13", True),
        ("win32", "ARM64", "3.11", False),
    ],
)
def test_it_is_required_only_where_it_has_a_wheel(system, machine, version, has_wheel):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    (needed,) = (Requirement(x) for x in project["project"]["dependencies"] if "llvmlite" in x)
    where = {"sys_platform": system, "platform_machine": machine, "python_version": version}
    assert needed.marker.evaluate(where) == has_wheel
    assert str(needed.specifier) == ">={}.{}".format(*LEAST_LLVMLITE)
