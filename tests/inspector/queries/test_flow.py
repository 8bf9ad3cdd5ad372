"""Blocks, loops, dominators, slices and drawings of one stage, and ``why --op``."""

import json

from inspector_support import ROOT, SAMPLES, write
from pijit_inspector.cli.main import main
from pijit_inspector.queries.backend import drawings
from pijit_inspector.queries.flow import blocks, slices
from pijit_inspector.queries.model import stages
from pijit_inspector.readers.opening import opened
from pijit_inspector.ui.charts.layout import lay_out

LOG = str(ROOT / "docs/samples/total.log")
TANGLED = """
define void @tangled(i1 %c, i32 %k) {
  br label %outer
outer:
  br label %inner
inner:
  br i1 %c, label %inner, label %latch
latch:
  switch i32 %k, label %outer [
    i32 0, label %left
    i32 1, label %right
  ]
left:
  br label %right
right:
  br i1 %c, label %left, label %done
lost:
  br label %latch
done:
  ret void
}
"""
REGIONS = """
func.func @sum(%n: index, %a: f32, %b: f32) -> f32 {
  %lo = arith.constant 0 : index
  %scale = arith.mulf %a, %a : f32
  %other = arith.negf %b : f32
  %r = scf.for %i = %lo to %n step %n iter_args(%s = %a) -> (f32) {
    %t = arith.addf %s, %scale : f32
    scf.yield %t : f32
  }
  %out = math.exp %r : f32
  return %out : f32
}
"""
FUSED = """
HloModule small

%body (p: f32[2]) -> f32[2] {
  %p = f32[2]{0} parameter(0)
  ROOT %e = f32[2]{0} exponential(%p)
}

ENTRY %main (x: f32[2]) -> f32[2] {
  %x = f32[2]{0} parameter(0)
  %spare = f32[2]{0} negate(%x)
  ROOT %f = f32[2]{0} fusion(%x), kind=kLoop, calls=%body
}
"""


def sliced(trace, words, is_forward):
    lines = stages.listing(trace, 0, "captured")
    row = next(n for n, each in enumerate(lines) if words in each.text)
    found = (lines[n] for n in slices.of_row(trace, 0, "captured", row, is_forward))
    return [each.name or each.op or each.node for each in found if not each.kind]


def test_nested_loops_are_found_and_a_cycle_with_two_entries_is_none(tmp_path):
    with opened(write(tmp_path / "tangled.ll", TANGLED)) as trace:
        flow = blocks.at_row(trace, 0, "captured", 1)
    row = {flow.name(each): each for each in flow.blocks}
    loops = [sorted(map(flow.name, each.blocks)) for each in flow.loops_around(row["%inner"])]
    assert loops == [["%inner"], ["%inner", "%latch", "%outer"]] and len(flow.loops) == 2
    above = list(map(flow.name, flow.dominators(row["%done"])))
    assert above == ["%right", "%latch", "%inner", "%outer", "entry"]
    assert set(flow.blocks) - flow.reached == {row["%lost"]}
    boxes, edges, _ = flow.drawing(row["entry"])
    drawn = {(x.target, x.source) if x.is_backward else x[:2] for x in edges}
    keys = [box.items[0].key for box in boxes]
    assert {(keys[a], keys[b]) for a, b in drawn} == {x for x in flow.graph.edges if x[0] != x[1]}
    glyphs = [each.glyph for each in lay_out([(12, 1)] * len(boxes), edges).strokes.values()]
    assert glyphs.count("▲") == sum(each.is_backward for each in edges) == 3


def test_a_slice_goes_through_what_a_region_yields(tmp_path):
    with opened(write(tmp_path / "sum.mlir", REGIONS)) as trace:
        assert sliced(trace, "%out =", False) == ["%lo", "%scale", "%r", "%t", "scf.yield", "%out"]
        assert "%out" in sliced(trace, "%scale =", True)
        assert sliced(trace, "%other =", True) == ["%other"]
        assert blocks.at_row(trace, 0, "captured", 2) is None


def test_a_slice_enters_a_fusion_and_a_drawing_has_one_function(tmp_path):
    with opened(write(tmp_path / "small.hlo", FUSED)) as trace:
        assert sliced(trace, "%f =", False) == ["p", "e", "x", "f"]
        nodes = {each.name: each.node for each in stages.listing(trace, 0, "captured")}
        head = drawings.function_of(trace, 0, "captured", nodes["e"])
        assert drawings.node_order(trace, 0, "captured", head) == [nodes["p"], nodes["e"]]


def why(capsys, *words):
    status = main(["why", *map(str, words)])
    return status, "".join(capsys.readouterr())


def test_why_gives_an_ops_history_and_slices(capsys):
    status, said = why(capsys, LOG, "--op", "quarter")
    assert status == 0 and "LICMPass: moved (inferred)" in said
    (op,) = json.loads(why(capsys, LOG, "--op", "%unused", "--json")[1])["ops"]
    events = [(x["stage"], x["event"], x["inferred"]) for x in op["history"]]
    assert events[1:] == [("EarlyCSEPass", "removed", True)] and op["line"] == 6
    words = "--stage", "optimized", "--op", "icmp", "--slice", "forward", "--json"
    (op,) = json.loads(why(capsys, LOG, *words)[1])["ops"]
    assert [each["text"].split()[0] for each in op["slice"]] == ["%again", "br"]
    status, said = why(capsys, SAMPLES["attention"], "--op", "exp", "--graph", 0)
    assert status == 0 and "captured: made\n" in said and "fused, into kernel" in said
    status, said = why(capsys, LOG, "--op", "%absent")
    assert status == 2 and "has no op '%absent'" in said
    status, said = why(capsys, LOG, "--slice", "forward")
    assert status == 2 and "go with --op" in said
