"""Opening a snapshot, which takes its graph through the NPU's stages, and summing it up."""

from fuzzing import Target, as_file
from pijit_inspector.recompiling.opening import opened
from stored_stages import mutate_json, snapshots

import pijit_inspector.recompiling.snapshots  # noqa: F401 (so that it is instrumented)
from pijit.errors import TraceError
from pijit_inspector.queries import summary
from pijit_inspector.queries.trace import QueryError


def read(data):
    with opened(as_file(data, "snapshot.json")) as trace:
        summary.summary_json(trace)


TARGET = Target(
    read,
    (TraceError, QueryError),
    lambda: snapshots("captured", "tiled", "schedule"),
    mutate=mutate_json,
)
