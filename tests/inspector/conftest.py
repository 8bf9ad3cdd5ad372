import pytest

from inspector_support import HOSTILE, ROOT, inspect, write
from pijit_inspector.cli.main import main

ODD_SCRIPT = f"""
import numpy as np
import pijit

@pijit.jit(backend="numpy")
def no_arrays(n):
\treturn n + 1

@pijit.jit(backend="numpy")
def counting(x):
    yield x

@pijit.jit(backend="numpy")
def labelled(x, label):
    if label == "":  # {HOSTILE}
        return x
    print(end="")
    unused = np.exp(x) + 2
    return x * 2

no_arrays(1)
list(counting(1))
labelled(np.ones(3), "")
labelled(np.ones(3), {HOSTILE!r})
"""


def _record(script, folder, cwd, *options):
    out = folder / f"{script.stem}.pijit"
    done = inspect("trace", script, "-o", out, "--no-ui", *options, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return out


@pytest.fixture(scope="session")
def attention(tmp_path_factory):
    """Recorded now, so that these tests also hold the recorder to what the inspector expects."""
    return _record(ROOT / "examples/attention.py", tmp_path_factory.mktemp("attention"), ROOT)


@pytest.fixture(scope="session")
def odd(tmp_path_factory):
    """A compile with no graph, a fallback, dead code, and hostile text."""
    folder = tmp_path_factory.mktemp("odd")
    return _record(write(folder / "odd.py", ODD_SCRIPT), folder, folder)


@pytest.fixture(scope="session")
def settle(tmp_path_factory):
    """Stitched trips, a loop that data ends, a serial task, a wrap and a host op."""
    return _record(
        ROOT / "examples/tile_machine.py", tmp_path_factory.mktemp("settle"), ROOT, "--values"
    )


@pytest.fixture(scope="session")
def nothing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nothing")
    return _record(write(folder / "nothing.py", "pass\n"), folder, folder)


@pytest.fixture
def run(capsys):
    """Runs a command here, and gives its output, or with status 2 its message."""

    def run(*words, status=0):
        assert main(list(map(str, words))) == status
        return capsys.readouterr()[status == 2]

    return run


@pytest.fixture(autouse=True)
def default_colours(monkeypatch):
    for name in ("NO_COLOR", "PIJIT_THEME", "COLORFGBG"):
        monkeypatch.delenv(name, raising=False)
