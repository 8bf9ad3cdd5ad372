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
from pijit.trace.checkpoints import Checkpoint, Event, EventChunk, State, Visit
from pijit.trace.writer import TraceWriter

MOST_CHECKPOINTS = 1000
_INLINE_BYTES, _SAMPLE_BYTES, _BYTES_OF_A_ROW = 256, 1024, 64
_SPARED_SECONDS, _MOST_SPARED = 0.1, 5
"""The checkpoints for this much of a replay stay, before the first NaN and before the end."""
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
        self._pause: tuple[_Entry, State] | None = None
        self._edits: list[_Entry] = []
        """The checkpoints after a change at a debugger's prompt, which no replay can make."""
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

    def add_checkpoint(
        self, head: Checkpoint, state: State, clock: float, is_pause: bool = False
    ) -> None:
        """Keep one. That of a debugger's pause is not dropped before there is another."""
        own = ((rows.CHECKPOINT, head), (rows.STATE, state))
        made = [self._new_row(kind, head.id, TraceWriter.packed(value)) for kind, value in own]
        entry, self._taken = _Entry(head, [*made, *self._taken], clock), []
        if is_pause and self._pause is not None and self._pause[0].head.visits == head.visits:
            last, last_state = self._pause
            if last_state == state:
                self._release(entry)
                return
            if last in self._edits:  # Only the first at a visit checks the replay up to it.
                self._edits.remove(last)
                self._checkpoints.remove(last)
                self._release(last)
            self._edits.append(entry)
        self._pause = (entry, state) if is_pause else None
        self._checkpoints.append(entry)
        self._thin()

    def add_events(self, events: list[Event], after: Visit) -> None:
        row = self._new_row(rows.EVENTS, self.next_chunk, TraceWriter.packed(events))
        self._chunks.append(_Entry(EventChunk(row.id, after, True), [row, *self._taken]))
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

    def _stretch_up_to(self, end: int) -> list[_Entry]:
        """Return the last checkpoints before a place, back to one that some work has followed."""
        all = self._checkpoints[:end]
        earlier = sum(each.clock <= all[-1].clock - _SPARED_SECONDS for each in all)
        return all[max(earlier - 2, len(all) - _MOST_SPARED, 0) :]

    def _worth(self, checkpoint: Checkpoint, lost: Callable[[int], bool]) -> float:
        """Return by how much to multiply the stretch that would be left without a checkpoint."""
        if lost(checkpoint.events):
            return 1 / _WEIGHT_AFTER_A_GAP
        return _WEIGHT_AFTER_A_GAP if checkpoint.follows_gap or lost(checkpoint.events - 1) else 1

    def _drop_checkpoint(self, spared: Collection[_Entry]) -> bool:
        """Drop the checkpoint that leaves the shortest stretch, and return if there was one."""
        all, kept = self._checkpoints, {each.head.id for each in self._chunks if each.rows}
        choices = []
        spared = [*spared, *(self._pause[:1] if self._pause else ())]
        for place in (n for n in range(1, len(all)) if all[n] not in spared):
            gap = all[min(place + 1, len(all) - 1)].clock - all[place - 1].clock
            worth = self._worth(
                all[place].head, lambda n: 0 <= n < self.next_chunk and n not in kept
            )
            choices.append((gap * worth, place, gap if worth == 1 else 0))
        if choices:
            _, place, gap = min(choices)
            self.least_gap = max(self.least_gap, gap / 2)
            self._release(all.pop(place))
        return bool(choices)

    def _drop_events(self, ends: list[int]) -> bool:
        """Drop the chunk that is furthest before all of some ends, and return if there was one."""

        def distance(chunk: _Entry) -> int:
            return min(end - int(chunk.head.id) for end in ends if end > chunk.head.id)

        furthest = max((each for each in self._chunks if each.rows), key=distance, default=None)
        if furthest is not None:
            self._release(furthest)
            furthest.head = EventChunk(furthest.head.id, furthest.head.after, False)
            pairs = itertools.pairwise([None, *self._chunks])  # One lost chunk marks a run of them.
            self._chunks = [
                own for last, own in pairs if own and (own.rows or not last or last.rows)
            ]
        return furthest is not None

    def _thin(self) -> None:
        """Drop rows until the rest fit.

        Events have half of the room. Without them a visit is lost, and without a checkpoint it only
        takes longer to reach.
        """
        while self.size > self.room() or len(self._checkpoints) > MOST_CHECKPOINTS:
            all = self._checkpoints
            before = sum(self._precedes_nan(each.head) for each in all)
            lead_up, tail = self._stretch_up_to(before), self._stretch_up_to(len(all))
            after_nan = all[before : before + 1] if before else []
            ends = [self.next_chunk, *(each.head.events for each in after_nan)]
            are_many = 2 * sum(each.size for each in self._chunks) > self.room()
            has_dropped = (
                (are_many and self._drop_events(ends))
                or self._drop_checkpoint([*lead_up, *after_nan, *tail, *self._edits])
                or self._drop_checkpoint([*lead_up[:1], *tail[:1], *self._edits])
                or self._drop_checkpoint([*lead_up[:1], *self._edits])
                or self._drop_checkpoint([])
                or self._drop_events(ends)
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
