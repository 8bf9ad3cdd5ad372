import pytest

from inspector_support import SAMPLES, line_of, rewritten
from pijit.trace.events import Graph, Kernel, Line, Task
from pijit_inspector.queries.model import capture, findings, stages
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.schedule import Schedule, schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breadcrumb import breadcrumb
from pijit_inspector.queries.navigation.breakpoints import Breakpoint, ever_hits
from pijit_inspector.queries.navigation.navigator import Navigator
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import printable, ranges
from pijit_inspector.readers import opening

START = Moment(0, 0)


@pytest.fixture
def trace(attention):
    with Trace(attention) as trace:
        yield trace


def on_line(trace, words):
    return selection.of_source_line(trace, START, 0, line_of(trace, words))


def walk(trace, move):
    navigator, visited = Navigator(trace), [START]
    for direction in (1, -1):
        while arrival := move(navigator, direction):
            navigator.selection = navigator.stand = arrival.selection
            visited.append(arrival.selection.at)
    return visited


def test_stepping_visits_every_step_of_every_compile_both_ways(trace):
    moments = [Moment(c.id, step) for c in trace.compiles.values() for step in range(c.steps)]
    assert (
        walk(trace, lambda navigator, way: navigator.moved("s", way)) == moments + moments[-2::-1]
    )


def test_next_passes_over_an_inlined_call_and_comes_back_the_same_way(trace):
    visited = walk(trace, lambda navigator, way: navigator.moved("n", way))
    assert visited == visited[::-1]
    lines = [capture.span_at(trace, at).line for at in visited[2:4]]
    assert lines == [line_of(trace, "weights = softmax"), line_of(trace, "print(")]


def test_return_leaves_an_inlined_call_on_either_side(trace):
    inside = on_line(trace, "e = np.exp").at
    assert [name for name, _ in capture.frame_at(trace, inside).calls] == ["softmax", "attention"]
    before, after = (capture.step_out(trace, inside, way) for way in (-1, 1))
    assert breadcrumb(trace, selection.of_step(trace, before))[1].text.startswith("CALL")
    frame = capture.frame_at(trace, after)
    assert len(frame.calls) == 1 and frame.stack[0].changed and "div" in frame.stack[0].value
    assert not any(slot.changed for slot in frame.locals)


def test_continue_stops_at_the_break_and_then_at_the_return(trace):
    _, stop, end, *_ = visited = walk(trace, lambda navigator, way: navigator.continued(way, []))
    assert capture.break_at(trace, stop).callee == "print"
    assert capture.break_at(trace, capture.step(trace, stop, -1)) is None
    assert end == Moment(1, trace.compiles[1].steps - 1) and visited == visited[::-1]


def test_reading_a_local_does_not_change_it_but_writing_to_it_does(trace, settle):
    assert not any(ever_hits(trace, Breakpoint("watch", name)) for name in ("x", "wq"))
    assert ever_hits(trace, Breakpoint("watch", "q"))
    with Trace(settle) as other:
        assert ever_hits(other, Breakpoint("watch", "u"))
        assert not ever_hits(other, Breakpoint("watch", "weights"))
        reasons = [
            Navigator(other)
            .continued(1, [Breakpoint("line", "tile_machine.py", line_of(other, words))])
            .reason
            for words in ("u *= 0.7", "moment +=")
        ]
        assert ["may not take" in each for each in reasons] == [True, False]


def test_a_line_owns_the_work_inlined_in_it(trace):
    kernels = trace.graphs[0].kernels
    ops = {op for n in on_line(trace, "weights = softmax").kernels for op in kernels[n].ops}
    assert {"matmul", "exp"} <= ops
    assert on_line(trace, "scale = q.shape").kernels == frozenset()
    assert on_line(trace, "centred = x").compile == 1
    assert on_line(trace, "import numpy") is None


@pytest.mark.parametrize("name", SAMPLES)
def test_each_task_leads_to_a_line_that_leads_back_to_it(name):
    with opening.opened(SAMPLES[name]) as trace:
        for graph in trace.graphs.values():
            schedule, near = schedule_of(trace, graph.id), Moment(graph.compile, 0)
            assert len(schedule.order) == graph.tasks > 0
            for task in schedule.order:
                span = capture.span_at(trace, selection.of_task(trace, near, task).at)
                line = selection.of_source_line(trace, near, span.file, span.line)
                assert schedule.kernel_of(task) in line.kernels


def test_a_removed_node_names_its_pass(odd):
    with Trace(odd) as trace:
        crumbs = [each.text for each in breadcrumb(trace, on_line(trace, "unused ="))]
        assert crumbs[-2].endswith(" exp") and crumbs[-1] == "removed by remove_dead_code"


def test_the_graph_grows_to_the_captured_one(trace):
    sizes = [len(stages.built_by(trace, Moment(0, n))) for n in range(trace.compiles[0].steps)]
    assert sizes == sorted(sizes) and sizes[0] == 0
    assert sizes[-1] == trace.graphs[0].operations + 4  # The inputs.


def test_links_past_the_recorded_steps_stay_in_range(trace):
    chosen = selection.of_line(trace, START, Line("", (10**6,)))
    assert chosen.at == Moment(0, trace.compiles[0].steps - 1)


def test_a_break_that_is_not_counted_is_no_finding(attention, tmp_path):
    path = rewritten(
        attention, tmp_path, "Compile", lambda c: (c["stop"] or {}).update(counted=False)
    )
    with Trace(path) as trace:
        assert findings.break_sites(trace) == []
        assert "hands over" in findings.ending(trace, trace.compiles[0])


def test_a_schedule_by_time_and_through_hubs():
    tasks = [
        Task(0, 0, 0, 0, 0, 10, [2]),
        Task(0, 1, 1, 0, 0, 20, [2]),
        Task(None, 0, None, 20, 20, 20, [3]),
        Task(0, 2, 0, 20, 25, 40, []),
    ]
    kernel = Kernel("A", [], [], [3])
    schedule = Schedule(
        Graph(0, 0, "g", 1, 0, {}, [], "d", ["A 0", "A 1"], [kernel], 3, False, 40), tasks
    )
    assert (schedule.neighbours(3, -1), schedule.neighbours(0, 1)) == ([0, 1], [3])
    assert [schedule.progress(t) for t in (0, 10, 22, 40)] == [
        (0, 2, 1),
        (1, 1, 1),
        (2, 0, 1),
        (3, 0, 0),
    ]
    assert [schedule.next_event(t, 1) for t in (0, 10, 20, 40)] == [(10, 0), (20, 1), (25, 3), None]
    assert [schedule.next_event(t, -1) for t in (0, 10, 40)] == [None, (0, 0), (25, 3)]
    assert [schedule.task_during(0, t, t + 5) for t in (9, 10, 21)] == [0, None, 3]
    assert [schedule.nearest(0, t) for t in (12, 23, 99)] == [0, 3, 3]
    assert schedule.cores([0, 1]) == "A 0-1"


def test_wording():
    assert ranges([7, 1, 0, 2, 2]) == "0-2, 7"
    assert printable("é\x1b\n\x9b\u202e中") == "é␛␊\ufffd\ufffd中"
