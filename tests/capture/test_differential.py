import numpy as np
import pytest

import pijit
from pijit.dispatch import compiler
from programs import BREAKING, WHOLE
from support import check


def arguments():
    return np.arange(1.0, 7.0).reshape(2, 3), []


@pytest.mark.parametrize("name", WHOLE)
def test_captured_with_no_break(name):
    stats = check(WHOLE[name], make=arguments, fullgraph=True)
    assert (stats.breaks, stats.fallbacks, stats.recompiles) == (0, 0, 0)
    assert stats.graphs >= 1


@pytest.mark.parametrize("name", BREAKING)
def test_breaks_are_reported_once_and_cost_only_themselves(name):
    function, reasons = BREAKING[name]
    stats = check(function, make=arguments)
    assert stats.graphs >= 1
    assert (stats.breaks, stats.fallbacks) == (len(reasons), 0)
    for _ in range(2):
        with pytest.raises(pijit.GraphBreakError, match="|".join(reasons)):
            pijit.jit(function, fullgraph=True)(*arguments())


@pytest.mark.parametrize("name", BREAKING)
@pytest.mark.parametrize("compiles", [1, 2, 3, 5])
def test_plain_python_can_take_over_at_any_resume_point(name, compiles, monkeypatch):
    original = compiler.Compiler.compile

    def stop_compiling(self, *args):
        return original(self, *args) if self.stats.compiles < compiles else None

    monkeypatch.setattr(compiler.Compiler, "compile", stop_compiling)
    stats = check(BREAKING[name][0], make=arguments)
    assert stats.fallbacks > 0 or stats.compiles <= compiles
    assert stats.compiles <= compiles
