"""What diff and why say of dumps."""

import json

from made_dumps import (
    chrome_events,
    mindspore_graph,
    pypto_run,
    pypto_text,
    pypto_topology,
    torch_log,
    write_files,
)
from pijit_inspector.cli.main import main
from pijit_inspector.queries.diagnostics import why
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.navigation import selection
from pijit_inspector.readers.opening import opened


def diff(tmp_path, capsys, first, second):
    paths = [write_files(tmp_path / name, x) for name, x in (("a", first), ("b", second))]
    status = main(["diff", *map(str, paths), "--json"])
    found = json.loads(capsys.readouterr().out)
    assert status == bool(found["differences"])
    return [tuple(each.values()) for each in found["differences"]], found.get("not_compared")


def answers(tmp_path, files, position):
    with opened(write_files(tmp_path, files)) as trace:
        return {x.question: x.lines for x in why.of_line(trace, *why.position(trace, position))}


def test_attributes_count_but_not_their_order_or_ids(tmp_path, capsys):
    def graph(attributes, id):
        groups = f'primitive_attrs: {{{attributes}}} cnode_primal_attrs: {{unique_id: "{id}"}}'
        return {"g.ir": mindspore_graph(["Exp"]).replace("cnode_attrs: {kept: Bool(1)}", groups, 1)}

    first = graph("pad: (1, 2), mode: same", 5)
    assert not diff(tmp_path, capsys, first, graph("mode: same, pad: (1, 2)", 6))[0]
    (found,), _ = diff(tmp_path, capsys, first, graph("pad: (1, 3), mode: same", 5))
    assert "pad: (1, 2)" in found[2] and "pad: (1, 3)" in found[3]


def test_the_first_pass_that_differs_is_shown_and_later_ones_named(tmp_path, capsys):
    other = {name: text.replace("TILE_VIEW", "TILE_COPY") for name, text in pypto_run().items()}
    del other["dyn_topo.txt"]
    (first, later, *_), unseen = diff(tmp_path, capsys, pypto_run(), other)
    assert first[:2] == ("passes", "demo, first in ExpandFunction")
    assert "VIEW" in first[2] and "COPY" in first[3] and later[3] == "also differ: DynAttrToStatic"
    assert unseen[0] == "stages that only one has (task_graph)"


def test_durations_are_compared_by_name(tmp_path, capsys):
    slower = [x | {"dur": 25} if x["name"] == "kernel" else x for x in chrome_events()]
    sides = ({"t": json.dumps(each)} for each in (chrome_events(), slower))
    assert diff(tmp_path, capsys, *sides) == (
        [("times", "slices", "kernel: 30 µs", "kernel: 25 µs (-16.7%)")],
        ["each slice's start and arguments"],
    )
    assert main(["diff", str(tmp_path / "a"), str(tmp_path / "a")]) == 0
    assert "Not compared: each slice's start" in capsys.readouterr().err


def test_a_function_is_compared_under_another_name(tmp_path, capsys):
    renamed = mindspore_graph(("Exp", "Sin")).replace("1_cell_", "1_other_")
    found, _ = diff(tmp_path, capsys, {"g.ir": mindspore_graph()}, {"g.ir": renamed})
    assert found[0] == ("calls", "name", "cell", "other")
    assert any(x[0] == "graphs" and "Neg" in x[2] and "Sin" in x[3] for x in found)


def test_a_task_list_alone_claims_no_count_of_timed_tasks(tmp_path, capsys):
    longer = pypto_topology() + "0,5,0,1,10000,1,2,0,7,\n"
    found, _ = diff(tmp_path, capsys, {"t": pypto_topology()}, {"t": longer})
    assert [x for x in found if x[0] == "kernels"] == [("kernels", "program", None, "leaf 7")]


def test_why_at_a_def_and_at_a_break(tmp_path):
    assert answers(tmp_path / "a", pypto_run(), "demo.py:5")["What became of demo?"][0].startswith(
        "run: graph 0 · 5 operations"
    )
    log = torch_log().replace("net.py:14", "net.py:11").replace("line 14", "line 11")
    found = list(answers(tmp_path / "b", {"log": log}, "net.py:11"))
    assert "break" in found[0] and found[-1] == "What became of it?"


def test_a_body_and_its_leaves_are_counted_apart(tmp_path):
    ops = [(n, "TILE_EXP", [1], 2 + n, 7) for n in range(3)]
    text = pypto_text("f_1", 1, "TILE_GRAPH", ops) + pypto_text("f_2", 2, "BLOCK_GRAPH", ops[:2])
    assert answers(tmp_path, {"g": text}, "demo.py:7")["What became of it?"] == [
        "g, in the body: EXP ×3",
        "g, in the leaves: EXP ×2",
    ]


def test_why_of_a_slice(tmp_path):
    with opened(write_files(tmp_path, {"t": json.dumps(chrome_events())})) as trace:
        child, parent = (
            why.of_selection(trace, selection.of_task(trace, Moment(0, 0), n))[0].lines[1:]
            for n in (0, 1)
        )
    assert parent[0] == "it encloses 2 slices, and 60 µs is its own"
    assert child == [
        "within parent (task 1)",
        "the 2 of this name take 40 µs in all, and 20 µs on average",
        "it flows to kernel (task 3)",
    ]
