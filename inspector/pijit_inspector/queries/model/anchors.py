"""Names a source line so that it can be found again after its file has been edited."""

import zlib
from collections.abc import Sequence

from msgspec import Struct

from pijit_inspector.queries.store.trace import Trace, source_lines

_REACH = 3
"""How many lines on each side help to recognise a line."""
_OWN_WEIGHT = _REACH + 1
"""A line's own text counts for more than all the lines on one side of it."""


class LineAnchor(Struct, frozen=True):
    """A line, with a checksum of it and of each of its neighbours. A blank line's is 0."""

    path: str
    line: int
    around: tuple[int, ...] = ()


def _checksums(lines: Sequence[str]) -> list[int]:
    """Return a checksum for each line, with blank ones added at both ends."""
    sums = [zlib.crc32(each.strip().encode(errors="replace")) for each in lines]
    return [*[0] * _REACH, *sums, *[0] * _REACH]


def anchor_of(trace: Trace, file: int, line: int) -> LineAnchor:
    lines = source_lines(trace, file)
    around = _checksums(lines)[line - 1 : line + 2 * _REACH] if 0 < line <= len(lines) else []
    return LineAnchor(trace.files[file].path, line, tuple(around))


def best_line(lines: Sequence[str], anchor: LineAnchor) -> int:
    """Return the line that fits an anchor best, and of equals the nearest to where it was."""
    if not (anchor.around and lines):
        return anchor.line
    sums = _checksums(lines)

    def fit(line: int) -> tuple[int, int]:
        pairs = enumerate(zip(anchor.around, sums[line - 1 : line + 2 * _REACH], strict=False))
        same = [place for place, (old, new) in pairs if old and old == new]
        score = sum(_OWN_WEIGHT if place == _REACH else 1 for place in same)
        return score, -abs(line - anchor.line)

    return max(range(1, len(lines) + 1), key=fit)


def located(trace: Trace, anchor: LineAnchor) -> tuple[int, int] | None:
    """Return the file and the line that fit an anchor best, or None if the file is not there."""
    file = next((each.id for each in trace.files.values() if each.path == anchor.path), None)
    if file is None:
        return None
    return file, best_line(source_lines(trace, file), anchor)
