"""What ``pijit.verify`` finds while a trace is recorded has a place in the inspector."""

import json

import numpy as np
import pytest

import pijit
from inspector_support import LARGE, drive
from pijit.backends import pipeline
from pijit.ir import ops
from pijit.passes.driver import Pass
from pijit_inspector.cli.main import main


def lowered(x):
    doubled = x * 2
    return doubled - 3


@pytest.mark.parametrize("values", [False, True])
def test_a_divergence_is_the_first_finding(tmp_path, monkeypatch, capsys, values):
    def sub_to_add(node, rewriter):
        return rewriter.emit(ops.ADD, *node.inputs) if node.op is ops.OPS["sub"] else None

    monkeypatch.setattr(pipeline, "PASSES", (*pipeline.PASSES, Pass.of_rule("planted", sub_to_add)))
    with pijit.record(path := tmp_path / "run.pijit", values=values):
        report = json.loads(json.dumps(pijit.verify(lowered, np.ones(4)).as_json()))
    assert [report[key] for key in ("ok", "stage", "op", "element")] == [
        False,
        "planted",
        "sub",
        [0],
    ]

    assert main(["why", str(path), "--json"]) == 0
    first = json.loads(capsys.readouterr().out)["findings"][0]
    assert (first["kind"], first["line"]) == ("diverges", report["line"])
    assert ("expected -1.0, got 5.0" in first["answer"]) == values

    async def journey(user):
        await user.press("1")
        assert "diverges from NumPy at planted" in user.cursor("findings")
        await user.press("enter")
        assert "planted against" in user.sees("lines") and "= sub" in user.cursor("lines")

    drive(path, LARGE, journey)
