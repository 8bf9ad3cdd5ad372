"""Reads ahead what the next keys will need, in pieces short enough to run between them."""

from collections.abc import Iterator

from pijit_inspector.queries import encoding, programs, stages
from pijit_inspector.queries.schedule import schedule_of
from pijit_inspector.queries.trace import Trace

MAX_OPERATIONS = 500


def read_ahead(trace: Trace, compile: int) -> Iterator[object]:
    graph = trace.graph_of(compile)
    if graph and graph.operations <= MAX_OPERATIONS:
        yield stages.tile_op_lines(trace, compile)
        yield programs.tiled(trace, compile)
        yield stages.listing(trace, compile, "encoded")
        yield encoding.encoding_of(trace, compile)
    if graph:
        yield (schedule := schedule_of(trace, graph.id))
        yield schedule.predecessors
        yield schedule.lanes
        yield schedule.by_readiness, schedule.progress(0), schedule.queues(0, 0)
