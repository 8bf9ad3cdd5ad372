"""Reads ahead what the next keys will need, in pieces short enough to run between them."""

from collections.abc import Iterator

from pijit_inspector.queries import capture, encoding, programs, stages
from pijit_inspector.queries.schedule import schedule_of
from pijit_inspector.queries.trace import Trace

MAX_STEPS = MAX_TASKS = 20_000
MAX_OPERATIONS = 500


def read_ahead(trace: Trace, compile: int) -> Iterator[object]:
    graph = trace.graph_of(compile)
    if trace.compiles[compile].steps <= MAX_STEPS:
        yield capture.steps_by_line(trace, compile)
    if graph and graph.operations <= MAX_OPERATIONS:
        yield stages.tile_op_lines(trace, compile)
        yield programs.tiled(trace, compile)
        yield stages.listing(trace, compile, "encoded")
        yield encoding.encoding_of(trace, compile)
    if graph and graph.tasks <= MAX_TASKS:
        yield (schedule := schedule_of(trace, graph.id))
        yield schedule.predecessors
        yield schedule.events
        yield schedule.by_readiness, schedule.ranks, schedule.trips
