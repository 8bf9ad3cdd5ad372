"""Real dumps with counted facts, which are not in the project. PIJIT_SAMPLES names their folder."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from dump_support import summary_of
from pijit_inspector.queries.diagnostics import summary, why
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.readers.opening import opened

SAMPLES = Path(os.environ.get("PIJIT_SAMPLES") or Path(__file__).parents[4] / "shared" / "samples")
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the real dumps are not here")


def facts_of(source):
    return json.loads((SAMPLES / source / "facts.json").read_text())


def test_torch():
    for facts in facts_of("torch")["logs"]:
        with opened(SAMPLES / "torch" / facts["file"]) as trace:
            found, compiles = summary.summary_json(trace), trace.compiles.values()
            assert found["complete"] and set(found["unknown"]) <= {"instant event"}
            assert [x.label.split()[1] for x in compiles] == facts["compile_ids"]
            attempts = [
                int(note.split()[0]) for x in compiles for note in x.notes if "attempts" in note
            ]
            assert len(compiles) + sum(attempts) - len(attempts) == len(facts["attempts"])
            assert [x.name for x in trace.functions.values()] == list(facts["frames"].values())
            for each in compiles:
                graph = trace.graph_of(each.id)
                assert graph.operations == (facts["graph_op_count"][each.label.split()[1]] or 0)
        counts = [found["counts"][name] for name in ("compiles", "recompiles", "graphs", "breaks")]
        sites = facts["graph_break_sites"]
        assert counts == [
            len(facts["compile_ids"]),
            len(facts["recompiles"]),
            facts["dynamo_output_graphs"],
            len(sites),
        ]
        assert {f"{Path(x['file']).name}:{x['line']}": x["count"] for x in found["breaks"]} == sites
        assert [len(x["failed"]) for x in found["recompiles"]] == [
            len({y.partition(": ")[2] for y in x["reasons"]}) for x in facts["recompiles"]
        ]
        assert [x["message"] for x in found["fallbacks"]] == [
            x["reason"] for x in facts["failures"]
        ]


def test_mindspore():
    table = (SAMPLES / "mindspore" / "README.md").read_text()
    rows = re.findall(r"^\| `(\S+\.ir)` \| (\d+) \| (\d+) ", table, re.MULTILINE)
    assert len(rows) == len(list(SAMPLES.glob("mindspore/*/*.ir")))
    for name, graphs, assignments in rows:
        found = summary_of(SAMPLES / "mindspore" / name)
        assert (found["counts"]["graphs"], found["counts"]["operations"]) == (
            int(graphs),
            int(assignments),
        )
        assert found["complete"] and not found["unknown"]
    for name, compiles in {"softmax": 1, "branch_break": 2, "newton_loop": 1}.items():
        assert summary_of(SAMPLES / "mindspore" / name)["counts"]["compiles"] == compiles


def _operations(trace, stage):
    """Of each function."""
    counts, function = Counter(), None
    for line in stages.listing(trace, 0, stage):
        function = line.text.split()[1] if line.text.startswith("function ") else function
        counts[function] += bool(line.op)
    return counts


def test_pypto():
    for name, facts in facts_of("pypto").items():
        if not name.endswith(".tar.gz"):
            continue
        with opened(SAMPLES / "pypto" / name) as trace:
            counts, schedule = summary.counts(trace), schedule_of(trace, 0)
            program, lanes, rows = facts["program"], facts["merged_swimlane"], facts["dyn_topo"]
            assert [counts[key] for key in ("functions", "operations", "tasks")] == [
                program["functions"],
                program["operations"],
                lanes["slices"],
            ]
            assert (
                Counter(x.op for x in stages.listing(trace, 0, "program") if x.op)
                == program["opcodes"]
            )
            assert schedule.graph.makespan == pytest.approx(lanes["makespan_us"] * 1000, abs=1)
            assert len(schedule.graph.lanes) == lanes["lanes_declared"]
            assert sum(len(x.successors) for x in schedule.tasks) == rows["edges"]
            assert (schedule.summary.instances, schedule.summary.stitches) == (
                rows["root_instances"],
                rows["stitched_edges"],
            )
            assert sum(x.node is None or x.profile is None for x in schedule.tasks) == rows["hubs"]
            passes = [x.name for x in schedule.graph.stages if x.previous]
            assert (len(passes), passes[0], passes[-1]) == (
                facts["pass_dirs"],
                "LoopUnroll",
                "DynAttrToStatic",
            )
            for body, after in facts["body_operations_after_pass"].items():
                assert {x: _operations(trace, x[8:])[body] for x in after} == after
            assert trace.is_complete and not any("line" in kind for kind in trace.origin.unknown)


@pytest.mark.parametrize(
    "facts", sorted(SAMPLES.glob("ir/*/facts.json")), ids=lambda x: x.parent.name
)
def test_ir(facts):
    path, facts = facts.parent, json.loads(facts.read_text())
    with opened(path / facts["dump"][0]) as trace:
        found, wanted = summary.summary_json(trace), facts["op_with_source"]
        answers = why.of_line(trace, *why.position(trace, f"{wanted['file']}:{wanted['line']}"))
    assert found["complete"]
    ops = {op.op for each in answers for seen in each.fate.sightings for op in seen.ops}
    assert ops & {wanted.get("opcode"), wanted["op"], "sdiv", "/"}
    changed = [each["title"] for each in found["passes"][:252] if each["changed"]]
    if found["source"] == "llvm" and "omitted_because_no_change" not in facts:
        assert changed == (facts.get("changed_by_comparing_text") or facts["optimizer_changed"])
    elif found["source"] in ("llvm", "xla"):
        assert len(changed) == facts["changed_count"]
    if found["source"] in ("llvm", "mlir", "xla") and "last" in facts:
        assert found["passes"][-1]["ops"] == facts["last"]["ops"]
    elif "ops" in facts:
        assert found["counts"]["operations"] == facts["ops"]
