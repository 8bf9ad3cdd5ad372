"""Any visit of a recording has the variables that a plain run has there."""

import textwrap

import pytest

from monitored import make_compiling_free
from random_control import Generator
from travelling import check_program

START = "import numpy as np\nimport pijit\na, b, n = np.arange(6.0) - 2, np.ones(6), 9\n"


def random_programs(seed):
    """Yield one program jitted, as a function that is left to the monitor, and as a module."""
    function, plain = Generator(seed).program(), START.replace("import pijit\n", "")
    calls = "\nfor k in range(2):\n    result = f(a, b, n + k)\n"
    yield f"{START}@pijit.jit\n{function}{calls}"
    yield f"{plain}{function}{calls}"
    body = textwrap.dedent(function.partition("\n")[2])
    if body.count("return") == 1:
        yield plain + body.replace("return", "result =")


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 4))]
)
def test_random_programs(seed, tmp_path, monkeypatch):
    make_compiling_free(monkeypatch)
    for source in random_programs(seed):
        timeline, _ = check_program(tmp_path, source, every=3)
        assert len(timeline.starts) > 2


def test_a_dropped_array_is_recalled_with_what_was_written_to_it_after_its_assignment(tmp_path):
    source = """
    import numpy as np
    def run():
        total = 0
        for trip in range(4):
            field = np.zeros(4096)
            for n in range(5):
                field[n] = n + 1
            total = field.sum()
        return total
    total = run()
    """
    timeline, _ = check_program(tmp_path, source, count=60, every=1)
    assert len(timeline.starts) > 5
