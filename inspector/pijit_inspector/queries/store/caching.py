"""Keeps the latest answers of queries, within a budget of memory."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from pijit.trace.reader import TraceReader

R = TypeVar("R")
Key = tuple[Hashable, ...]
LEAST_KEPT, MOST_KEPT = 32, 256
"""Answers. The least is what one view needs at once."""
KEPT_BYTES = 12 << 20
"""Of the JSON that was read for them. Its objects take about six times as much."""


def _is_lasting(key: Key) -> bool:
    """Tell whether an answer is about one compile, graph or file, and so cannot change.

    The stages that tell of a graph's latest real run are the exception.
    """
    about = key[1] if isinstance(key[1], tuple) else ()
    return bool(about) and "measured" not in about and "cpu_kernels" not in about


class Answers:
    """A cache of queries' answers that drops the least recently used."""

    def __init__(self, reader: TraceReader) -> None:
        self._reader, self._kept, self._bytes = reader, dict[Key, tuple[Any, int]](), 0

    def recall(self, key: Key, work_out: Callable[[], R]) -> R:
        """Return the kept answer for a key, or work it out and keep it."""
        kept, reader = self._kept, self._reader
        if key in kept:
            kept[key] = kept.pop(key)
            known: R = kept[key][0]
            return known
        before = reader.bytes_decoded
        answer = work_out()
        # Winding the count back keeps a query from being charged for the answers that it used.
        size, reader.bytes_decoded = max(reader.bytes_decoded - before, 0), before
        self._bytes += size - kept.get(key, (None, 0))[1]
        kept[key] = answer, size
        while len(kept) > (LEAST_KEPT if self._bytes > KEPT_BYTES else MOST_KEPT):
            self._bytes -= kept.pop(next(iter(kept)))[1]
        return answer

    def clear(self) -> None:
        self._kept, self._bytes = {}, 0

    def invalidate(self) -> None:
        """Drop the answers that may have changed now that the trace has grown."""
        self._kept = {key: each for key, each in self._kept.items() if _is_lasting(key)}
        self._bytes = sum(size for _, size in self._kept.values())
