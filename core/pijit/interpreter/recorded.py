"""Reads the values that a trace holds: its checkpoints, their states, and the events between."""

import bisect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from pijit.checkpoints.arrays import Array
from pijit.trace import checkpoints as rows
from pijit.trace.checkpoints import Checkpoint, Event, Run, State
from pijit.trace.format import NO_OWNER
from pijit.trace.reader import MAX_EXPANSION, TraceReader

_KEPT_CHUNKS = 8
EventIndex = dict[tuple[Any, ...], list[int]]
"""By the file, line, visit and key of each event of a chunk, its places in the chunk."""


def index_of(reader: TraceReader) -> Run | None:
    """Return the index of a trace's checkpoints, or None if it has none."""
    found = reader.row(rows.INDEX, NO_OWNER, 0)
    return found and reader.decoded(reader.expanded(found[2]), Run)


class RecordedRun:
    """The rows of one trace. Any method may raise ``TraceError``."""

    def __init__(self, reader: TraceReader, index: Run) -> None:
        self.reader, self.index = reader, index
        self.checkpoints: list[Checkpoint] = [
            self._read(rows.CHECKPOINT, number, Checkpoint) for number in index.checkpoints
        ]
        self.events: Callable[[int], tuple[list[Event], EventIndex]]
        self.events = lru_cache(_KEPT_CHUNKS)(self._events)

    def _row(self, kind: str, number: int) -> tuple[int, Any]:
        found = self.reader.row(kind, number, 0) if type(number) is int else None
        if found is None or type(found[2]) is not bytes:
            raise self.reader.damaged(f"{kind.lower()} {number} is missing")
        return found[1], found[2]

    def _read(self, kind: str, number: int, type: Any) -> Any:
        return self.reader.decoded(self.reader.expanded(self._row(kind, number)[1]), type)

    def state(self, checkpoint: int) -> State:
        state: State = self._read(rows.STATE, checkpoint, State)
        return state

    def _events(self, chunk: int) -> tuple[list[Event], EventIndex]:
        events: list[Event] = self._read(rows.EVENTS, chunk, list[Event])
        index: EventIndex = {}
        for place, event in enumerate(events):
            at = event.visit
            index.setdefault((at.file, at.line, at.number, event.key), []).append(place)
        return events, index

    def first_chunk(self, checkpoint: Checkpoint) -> int:
        """Return the place, among the index's chunks, of the one that follows a checkpoint."""
        chunks = self.index.events
        place = bisect.bisect_left(chunks, checkpoint.events, key=lambda each: each.id)
        is_exact = place < len(chunks) and chunks[place].id == checkpoint.events
        return place - 1 if place and not is_exact and not chunks[place - 1].is_kept else place

    def load(self, data: Any) -> Array:
        """Return new memory with the bytes that a node names."""
        if type(data) is str:
            return np.frombuffer(bytearray.fromhex(data), np.uint8)
        if len(data) > MAX_EXPANSION * 4096:
            raise self.reader.damaged(f"an array has {len(data):,} pieces")
        pieces = {number: self._piece(number) for number in set(data)}
        return np.concatenate([pieces[number] for number in data])

    def _piece(self, number: int) -> Array:
        size, body = self._row(rows.PIECE, number)
        whole = body if len(body) == size else self.reader.expanded(body, rows.PIECE_BYTES)
        return np.frombuffer(whole, np.uint8)
