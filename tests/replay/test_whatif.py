"""Compiling a recorded graph again."""

from contextlib import closing

import numpy as np
import pytest

import pijit
from pijit.errors import DeviceError
from pijit.replay.whatif import RecordedGraph
from pijit.trace import events
from pijit.trace.reader import TraceReader


def test_a_graph_is_scheduled_again_from_its_replay_record_alone(tmp_path):
    with pijit.record(tmp_path / "t.pijit"):
        pijit.jit(lambda x: np.tanh(x) + 1, backend="numpy")(np.ones((8, 8)))
    with closing(TraceReader(tmp_path / "t.pijit")) as reader:
        (graph,) = reader.records(events.Graph).values()
        (stage,) = (each for each in graph.stages if each.name == "optimized")
        optimized, replay = reader.blob(stage.data), reader.blob(graph.replay, events.Replay)
    recorded = RecordedGraph(optimized, replay)
    assert recorded.schedule(recorded.target)[0].makespan == graph.makespan > 0
    with pytest.raises(DeviceError, match="record it again"):
        RecordedGraph(optimized, None)
