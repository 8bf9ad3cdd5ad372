"""Holds a run's checkpoints and events within the budget, and writes those that are still wanted.

Arrays are cut into pieces, and a piece that two of them have in common is stored once.
"""

import hashlib
import itertools
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from pijit.checkpoints.arrays import Array
from pijit.trace import checkpoints as rows
from pijit.trace.checkpoints import Checkpoint, Event, EventChunk, State
from pijit.trace.writer import TraceWriter

MOST_CHECKPOINTS = 1000
_INLINE_BYTES, _SAMPLE_BYTES, _BYTES_OF_A_ROW = 256, 1024, 64
_LAST_SECONDS, _MOST_IN_THE_TAIL = 0.1, 4
"""The checkpoints for this much of a replay, at the end of the run, stay if there is room."""
_WEIGHT_AFTER_A_GAP = 16


@dataclass(eq=False, slots=True)
class _Row:
    """A row of the trace. Its body is None once it has been written."""

    kind: str
    id: int
    body: bytes | None
    count: int
    size: int
    users: int = 0
    digest: bytes = b""


@dataclass(eq=False)
class _Entry:
    """A checkpoint or a chunk of events, with all the rows that it needs."""

    head: Any
    rows: list[_Row]
    clock: float = 0
    """For a checkpoint, the estimated seconds of a replay from the start of the run."""
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = sum(row.size for row in self.rows)


class Shelf:
    """``room`` gives the bytes that it may take. ``precedes_nan`` is asked of checkpoints."""

    def __init__(self, room: Callable[[], int], precedes_nan: Callable[[Checkpoint], bool]) -> None:
        self.room, self._precedes_nan = room, precedes_nan
        self.size = 0
        self.least_gap = 0.0
        """In estimated seconds. A checkpoint that is nearer to the last would only be dropped."""
        self._checkpoints: list[_Entry] = []
        self._chunks: list[_Entry] = []
        self._pieces: dict[bytes, _Row] = {}
        self._taken: list[_Row] = []
        self._unwritten: dict[_Row, None] = {}
        self._unwanted: list[_Row] = []
        self._numbers, self.next_chunk = itertools.count(), 0

    def keep(self, data: Array) -> str | list[int]:
        """Store some bytes for the next entry, and return what names them."""
        if len(data) <= _INLINE_BYTES:
            return data.tobytes().hex()
        first = len(self._taken)
        for start in range(0, len(data), rows.PIECE_BYTES):
            piece = data[start : start + rows.PIECE_BYTES].data
            digest = hashlib.sha256(piece).digest()
            if digest not in self._pieces:
                row = self._pieces[digest] = self._new_row(
                    rows.PIECE, next(self._numbers), bytes(piece)
                )
                row.digest = digest
            self._pieces[digest].users += 1
            self._taken.append(self._pieces[digest])
        return [row.id for row in self._taken[first:]]

    def _new_row(self, kind: str, number: int, body: bytes) -> _Row:
        row = _Row(kind, number, body, len(body), len(body) + _BYTES_OF_A_ROW)
        row.users, self._unwritten[row] = int(kind != rows.PIECE), None
        self.size += row.size
        return row

    def add_checkpoint(self, head: Checkpoint, state: State, clock: float) -> None:
        own = ((rows.CHECKPOINT, head), (rows.STATE, state))
        made = [self._new_row(kind, head.id, TraceWriter.packed(value)) for kind, value in own]
        self._checkpoints.append(_Entry(head, [*made, *self._taken], clock))
        self._taken = []
        self._thin()

    def add_events(self, events: list[Event]) -> None:
        row = self._new_row(rows.EVENTS, self.next_chunk, TraceWriter.packed(events))
        self._chunks.append(_Entry(EventChunk(row.id, events[0].visit, True), [row, *self._taken]))
        self._taken, self.next_chunk = [], self.next_chunk + 1
        self._thin()

    # Thinning

    def _release(self, entry: _Entry) -> None:
        for row in entry.rows:
            row.users -= 1
            if not row.users:
                self.size -= row.size
                self._pieces.pop(row.digest, None)
                if self._unwritten.pop(row, self) is self:
                    self._unwanted.append(row)
        entry.rows, entry.size = [], 0

    def _lead_up(self) -> list[_Entry]:
        """Return the last two checkpoints before the first NaN, and the one after it."""
        before = sum(self._precedes_nan(each.head) for each in self._checkpoints)
        return self._checkpoints[max(before - 2, 0) : before + 1] if before else []

    def _drop_checkpoint(self, spared: Collection[_Entry]) -> bool:
        """Drop the checkpoint that leaves the shortest stretch, and return if there was one."""
        all, best = self._checkpoints, None
        for place in (n for n in range(1, len(all)) if all[n] not in spared):
            gap = all[min(place + 1, len(all) - 1)].clock - all[place - 1].clock
            score = gap * (_WEIGHT_AFTER_A_GAP if all[place].head.follows_gap else 1)
            best = min(best or (score, place, gap), (score, place, gap))
        if best is not None:
            self.least_gap = (
                max(self.least_gap, best[2] / 2)
                if not all[best[1]].head.follows_gap
                else self.least_gap
            )
            self._release(all.pop(best[1]))
        return best is not None

    def _drop_events(self, spared: Collection[range]) -> bool:
        """Drop the oldest events, and return if there were any. A lost chunk marks their place."""
        for place, entry in enumerate(self._chunks):
            if entry.rows and not any(entry.head.id in each for each in spared):
                self._release(entry)
                entry.head = EventChunk(entry.head.id, entry.head.first, False)
                if place and not self._chunks[place - 1].head.is_kept:
                    del self._chunks[place]
                return True
        return False

    def _tail(self) -> list[_Entry]:
        """Return the last checkpoint that some work has followed, and those after it."""
        all = self._checkpoints
        earlier = sum(each.clock <= all[-1].clock - _LAST_SECONDS for each in all)
        return all[max(earlier - 1, len(all) - _MOST_IN_THE_TAIL, 0) :]

    def _thin(self) -> None:
        """Drop rows until the rest fit.

        Events have half of the room. Without them a visit is lost, and without a checkpoint it only
        takes longer to reach.
        """
        while self.size > self.room() or len(self._checkpoints) > MOST_CHECKPOINTS:
            lead_up, tail = self._lead_up(), self._tail()
            is_past = bool(lead_up) and not self._precedes_nan(lead_up[-1].head)
            end = lead_up[-1].head.events if is_past else self.next_chunk
            to_nan = range(lead_up[0].head.events if lead_up else end, end)
            to_end = range(tail[0].head.events if tail else 0, self.next_chunk)
            are_many = 2 * sum(each.size for each in self._chunks) > self.room()
            before_nan = [each for each in lead_up if self._precedes_nan(each.head)][-1:]
            has_dropped = (
                (are_many and self._drop_events([to_nan, to_end]))
                or self._drop_checkpoint([*lead_up, *tail])
                or self._drop_checkpoint([*before_nan, *tail[:1]])
                or (are_many and self._drop_events([to_nan]))
                or self._drop_checkpoint(before_nan)
                or self._drop_checkpoint([])
                or self._drop_events([])
            )
            if not has_dropped:
                return

    # Writing

    def write(self, writer: TraceWriter) -> tuple[list[int], list[EventChunk]]:
        """Bring the trace up to date, and return its checkpoints and its chunks of events."""
        self._thin()
        for row in self._unwanted:
            writer.delete_row(row.kind, row.id)
        for row in self._unwritten:
            assert row.body is not None
            body = _compressed(row.body) if row.kind == rows.PIECE else row.body
            writer.put_row(row.kind, row.id, row.count, body)
            saved, row.body = row.count - len(body), None
            self.size, row.size = self.size - saved, row.size - saved
        self._unwanted, self._unwritten = [], {}
        return [each.head.id for each in self._checkpoints], [each.head for each in self._chunks]


def _compressed(piece: bytes) -> bytes:
    """Return a piece compressed, if a sample shows that to be worth the time."""
    step = max(len(piece) // 4, _SAMPLE_BYTES)
    sample = b"".join(piece[at : at + _SAMPLE_BYTES // 4] for at in range(0, len(piece), step))
    if 4 * len(zlib.compress(sample, 1)) > len(sample):
        return piece
    return min(piece, zlib.compress(piece, 1), key=len)
