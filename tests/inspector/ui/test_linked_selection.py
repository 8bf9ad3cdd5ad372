"""On every workload, tasks lead to source lines, and lines lead to their tasks or to a pass."""

import re

import numpy as np
import pytest

import kernels
import loops
import pijit
from pijit_inspector.queries.backend import programs, windows
from pijit_inspector.queries.backend.encoding import encoding_of
from pijit_inspector.queries.model import capture, stages
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.navigation import rewrites, selection
from pijit_inspector.queries.navigation.breadcrumb import breadcrumb
from pijit_inspector.queries.navigation.breakpoints import op_name
from pijit_inspector.readers.opening import opened

WORKLOADS = kernels.WORKLOADS | loops.PROGRAMS
START = Moment(0, 0)
NO_WORK = (
    "input",
    "empty",
    "const",
    "slice",
    "reshape",
    "transpose",
    "broadcast",
    "conform",
    "assume",
)


@pytest.fixture(scope="module", params=WORKLOADS)
def trace(request, tmp_path_factory):
    function, make_args = WORKLOADS[request.param]
    path = tmp_path_factory.mktemp("links") / "run.pijit"
    with pijit.record(path):
        pijit.jit(function, backend="numpy", fullgraph=True)(
            *make_args("small", np.random.default_rng(0))
        )
    with opened(path) as whole:
        yield whole


def check_tasks(trace):
    schedule = schedule_of(trace, 0)
    assert len(schedule.order) == trace.graphs[0].tasks > 0
    lines = {}
    for task in schedule.order:
        span = capture.span_at(trace, selection.of_task(trace, START, task).at)
        if span.line not in lines:
            lines[span.line] = selection.of_source_line(trace, START, span.file, span.line)
        assert schedule.kernel_of(task) in lines[span.line].kernels


def check_lines(trace):
    nodes = (
        x for x in stages.listing(trace, 0, "captured") if op_name(x.text) not in (None, *NO_WORK)
    )
    spans = (capture.span_at(trace, Moment(0, step)) for node in nodes for step in node.steps)
    working = {(span.file, span.line) for span in spans}
    passes = "|".join(each.name for each in rewrites.passes(trace, 0) if each.rewrites)
    assert working
    for file, line in working:
        end = breadcrumb(trace, selection.of_source_line(trace, START, file, line))[-1].text
        if end == "needs no task":  # The allocator gives zeros, and the controller runs loops.
            assert re.search(r"np\.zeros|^ +for ", trace.files[file].text.split("\n")[line - 1])
        else:
            assert re.fullmatch(rf"[\d,]+ tasks? on .*|(removed by|%\d+ after) ({passes})", end), (
                line
            )


def check_tile_ops(trace):
    """The listing, the JSON and the bytes agree on which op is which."""
    lines, block = stages.listing(trace, 0, "tiled"), encoding_of(trace, 0)
    for program in programs.tiled(trace, 0).operations:
        run = programs.run_of(
            trace, selection.of_kernel(trace, START, program.kernel), program.kernel
        )
        for place, op in enumerate(program.ops):
            line = lines[stages.tile_op_lines(trace, 0)[program.kernel, place]]
            assert op.result is None or f"TILE_{op.opcode.upper()} " in line.text
            assert (
                block.records[block.tile_ops[program.kernel, place]].fields["opcode"] == op.opcode
            )
            if (tensor := windows.tensor_of(run, place)) and (at := windows.window_of(run, tensor)):
                assert all(
                    a + n <= size or not n
                    for a, n, size in zip(at.offset, at.valid, at.raw, strict=True)
                )


def check_rewrites(trace):
    """Stepping starts from the graph before a pass, and ends at the graph after it."""
    for stage in rewrites.passes(trace, 0):
        before = stages.listing(trace, 0, rewrites.previous_stage(trace, 0, stage.name))
        changes = rewrites.diff(trace, 0, stage.name)
        assert [x.line for x in changes if x.sign != "-"] == stages.listing(trace, 0, stage.name)
        assert [x.line.node for x in changes if x.sign != "+"] == [x.node for x in before]
        for number, (old, _) in enumerate(stage.rewrites):
            during = rewrites.during(trace, 0, stage.name, number)
            assert any(x.sign != " " for x in during) or all(x.node != old for x in before)
        if stage.rewrites:
            assert stage.rule
            assert [x.line for x in during if x.sign != "-"] == stages.listing(trace, 0, stage.name)


def test_links(trace):
    for check in (check_tasks, check_lines, check_tile_ops, check_rewrites):
        check(trace)
