"""A dump's lines lead to the source through listed locations, and its listings have regions."""

from pathlib import Path

import pytest

from made_dumps import mindspore_run, pypto_run, single_files, torch_log, write_files
from pijit.trace.events import Step
from pijit_inspector.queries.backend import dumps
from pijit_inspector.queries.diagnostics import summary, why
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.capture import Moment, span_at
from pijit_inspector.queries.navigation import breakpoints, regions, selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.readers.opening import opened

DUMPS = {
    "torch": {"log": torch_log()},
    "pypto": pypto_run(),
    "mindspore": mindspore_run(),
    "chrome": {"t.json": single_files()["chrome object"][1]},
}
WITH_GRAPHS = ["torch", "pypto", "mindspore"]


@pytest.mark.parametrize("source", DUMPS)
def test_a_dump_has_no_steps_and_no_instructions(tmp_path, source):
    with opened(write_files(tmp_path, DUMPS[source])) as trace:
        assert trace.source == source and trace.holds(Part.STAGES) == (source != "chrome")
        assert not trace.holds(Part.BYTECODE) and "no bytecode" in trace.lacks(Part.BYTECODE)
        assert {len(code.instructions) for code in trace.codes.values()} == {0}
        assert {trace.reader.length(Step, compile) for compile in trace.compiles} == {0}


@pytest.mark.parametrize("source", WITH_GRAPHS)
def test_a_node_leads_to_its_line_and_the_line_back_to_it(tmp_path, source):
    with opened(write_files(tmp_path, DUMPS[source])) as trace:
        linked = [x for x in stages.listing(trace, 0, "captured") if x.op and x.steps]
        assert linked
        for line in linked:
            chosen = selection.of_line(trace, Moment(0, 0), line)
            span = span_at(trace, chosen.at)
            assert (span.file, span.line) in selection.lines_of(trace, chosen)
            assert selection.of_source_line(trace, Moment(0, 0), span.file, span.line).lights(line)
            wanted = breakpoints.Breakpoint("line", trace.files[span.file].path, span.line)
            hit = breakpoints.hit_within(trace, 0, (breakpoints.Phase.CAPTURE, 0), [wanted])
            assert hit.place == (breakpoints.Phase.CAPTURE, chosen.at.step)


@pytest.mark.parametrize(
    "source, header", [("torch", "def forward"), ("pypto", "function "), ("mindspore", "subgraph ")]
)
def test_a_node_is_in_the_region_of_its_function(tmp_path, source, header):
    with opened(write_files(tmp_path, DUMPS[source])) as trace:
        lines = stages.listing(trace, 0, "captured")
        row = max(n for n, line in enumerate(lines) if line.op and line.steps)
        region = regions.of_changes(trace, 0, "captured", None, "").around(row)
        assert row in region.body and lines[region.header].text.lstrip().startswith(header)


def _answers(trace):
    yield summary.summary_json(trace)
    for stage in stages.stage_names(trace):
        yield dumps.dump_json(trace, stage, None)
    for file in (each for each in trace.files.values() if each.path):
        for line in range(1, 30):
            yield from why.line_lines(trace, file.id, line)


@pytest.mark.parametrize("source", ["torch", "pypto"])
def test_a_conversion_by_the_first_release_answers_as_a_new_one_does(tmp_path, source):
    """That release wrote these from the same files, with a step for each line. Never redo them."""
    frozen = Path(__file__).with_name(f"first_release_{source}.pijit")
    with opened(frozen) as old, opened(write_files(tmp_path, DUMPS[source])) as new:
        assert old.reader.length(Step, 0) == len(new.compiles[0].locations) > 1
        assert list(map(old.holds, Part)) == list(map(new.holds, Part))
        assert list(_answers(old)) == list(_answers(new))
