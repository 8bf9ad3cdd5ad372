"""Random programs leave the same behind when their loops are handed over in mid-run."""

import textwrap

import pytest

from monitored import check_monitored, compiled_regions, make_compiling_free
from random_control import Generator

START = "a, b, n = np.arange(6.0) - 2, np.ones(6), 9\n"


def scripts(seed):
    """Yield a program as a function that is called once, and with its body at module level."""
    function = Generator(seed).program()
    yield f"{START}{function}\nresult = f(a, b, n)"
    body = textwrap.dedent(function.partition("\n")[2])
    if body.count("return") == 1:
        yield START + body.replace("return", "result =")


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 6])
def test_random_scripts(first, monkeypatch):
    make_compiling_free(monkeypatch)
    watchers = [check_monitored(each) for seed in range(first, first + 6) for each in scripts(seed)]
    assert any(map(compiled_regions, watchers))
