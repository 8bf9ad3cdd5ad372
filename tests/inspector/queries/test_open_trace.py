"""``open_trace``, and the passes and histories of pijit's own traces."""

import json

import networkx
import numpy as np
import pytest

import made_ir
import pijit
from pijit_inspector import open_trace
from pijit_inspector.cli.main import main
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.passes import history
from pijit_inspector.readers.opening import opened


def twice(x):
    first = np.exp(x)
    second = np.exp(x)
    return first * second


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "twice.pijit"
    with pijit.record(path, values=True):
        pijit.jit(twice, backend="sim")(np.arange(4.0))
    return path


def test_the_summary_is_the_commands_and_lists_the_passes(recorded, capsys):
    assert main(["summary", str(recorded), "--json"]) == 0
    summary = open_trace(recorded).summary
    assert summary == json.loads(capsys.readouterr().out)
    changed = [each for each in summary["passes"] if each["changed"]]
    assert [each["function"] for each in changed] == ["twice"] and len(summary["passes"]) > 1


def test_a_graph_has_ops_types_and_lines(recorded):
    with open_trace(recorded) as trace:
        before, after = trace.graph(0, stage="captured"), trace.graph(0)
    assert [op for _, op in before.nodes(data="op")] == ["input", "exp", "exp", "mul"]
    path = [after.nodes[each] for each in networkx.dag_longest_path(after)]
    assert [(x["op"], x["type"]) for x in path[1:]] == [("exp", "f64[4]"), ("mul", "f64[4]")]
    assert __file__.endswith(path[1]["file"])
    assert path[1]["line"] == twice.__code__.co_firstlineno + 1
    with pytest.raises(ValueError, match="closed"):
        trace.graph(0)


def test_a_dump_is_a_graph_too_and_mistakes_are_named(tmp_path):
    (path := tmp_path / "net.hlo").write_text(made_ir.hlo())
    graph = open_trace(path).graph()
    assert [(graph.nodes[b]["op"], graph.nodes[b]["line"]) for _, b in graph.edges] == [
        ("negate", 4),
        ("exponential", 3),
    ]
    assert open_trace(path).summary["passes"] == []
    with pytest.raises(ValueError, match="no graph 7"):
        open_trace(path).graph(7)
    with pytest.raises(ValueError, match="no such file"):
        open_trace(tmp_path / "absent")


def test_a_nodes_history_comes_from_the_recorded_rewrites(recorded):
    with opened(recorded) as trace:
        second = [x for x in stages.listing(trace, 0, "captured") if " = exp" in x.text][1]
        events = history.of_line(trace, 0, "captured", second)
    assert [each.verb for each in events][:3] == [history.MADE, history.REPLACED, history.FUSED]
    assert not any(each.is_inferred for each in events)


def test_values_are_copies_at_any_visit(tmp_path):
    script = "import numpy as np\np = np.zeros(3)\nfor step in range(5):\n    p += step\n"
    (path := tmp_path / "flow.py").write_text(script)
    assert main(["trace", str(path), "--values", "--no-ui", "-o", str(tmp_path / "t.pijit")]) == 0
    trace = open_trace(tmp_path / "t.pijit")
    third, last = trace.value("flow.py:4", "p", visit=3), trace.value("flow.py:4")
    assert (third.tolist(), last["p"].tolist(), last["step"]) == ([1] * 3, [6] * 3, 4)
    with pytest.raises(ValueError, match="5"):
        trace.value("flow.py:4", "p", visit=9)
