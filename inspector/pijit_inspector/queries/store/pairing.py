"""Works out which line of one listing became which of another, however values were renumbered.

Lines are matched in rounds, from the strongest evidence to the weakest, and each round works in the
gaps that the earlier ones left. What is still unmatched may have moved, or been rewritten.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise

from pijit.trace.events import Line
from pijit_inspector.queries.store.aligning import Keys, aligned

MOST_COMPARED = 400
"""Pairs of lines in one gap whose words are compared."""
LEAST_LIKENESS = 0.5
_NAME = re.compile(r"[%$]?[\w.]+")
_WORDED = re.compile(r"[A-Za-z]{3}")
"""Such a name was chosen, where a number is given anew after each pass."""
_Gap = tuple[range, range]


def _shape(line: Line, by_node: dict[int | None, Line]) -> str:
    """Return what a line says, apart from the names of the values that it defines and uses."""
    text = (line.key or line.text).strip()
    if not line.op:
        return text
    names = [line.name, *(by_node[each].name if each in by_node else "" for each in line.inputs)]
    places = {name: f"%#{place}" for place, name in enumerate(names) if name and name in text}
    return _NAME.sub(lambda word: places.get(word[0], word[0]), text) if places else text


class _Side:
    """One listing, with the keys by which its lines are matched."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self.lines = lines
        self.rows = {line.node: row for row, line in enumerate(lines) if line.node is not None}
        by_node: dict[int | None, Line] = {node: lines[row] for node, row in self.rows.items()}
        self.shapes = [_shape(line, by_node) for line in lines]
        self.partners: list[int | None] = [None] * len(lines)

    def _with_operands(self, keys: Keys) -> list[int]:
        rows = self.rows
        return [
            hash((key, *(keys[rows[each]] for each in line.inputs if each in rows)))
            for key, line in zip(keys, self.lines, strict=True)
        ]

    def rounds(self, by_source: bool) -> list[Keys]:
        """Return the keys of each round: with two levels of operands, with the source, alone."""
        shapes: Keys = self.shapes
        placed = [(x, line.steps) for x, line in zip(shapes, self.lines, strict=True)]
        own = placed if by_source else shapes
        deep = self._with_operands(self._with_operands(own))
        return [deep, placed, shapes] if by_source else [deep, shapes]

    def unmatched_ops(self) -> list[int]:
        return [row for row, x in enumerate(self.lines) if x.op and self.partners[row] is None]


def _equal_rows(old: Keys, new: Keys, gap: _Gap) -> Iterator[tuple[int, int]]:
    """Yield the rows in a gap whose keys match in order. Most of a gap is its equal ends."""
    before, after = gap
    start, end, shorter = 0, 0, min(len(before), len(after))
    while start < shorter and old[before[start]] == new[after[start]]:
        start += 1
    while end < shorter - start and old[before[-1 - end]] == new[after[-1 - end]]:
        end += 1
    yield from zip(before[:start], after[:start], strict=True)
    left, right = before[start : len(before) - end], after[start : len(after) - end]
    if left and right:
        keys = old[left.start : left.stop], new[right.start : right.stop]
        for first, second, is_equal in aligned(*keys):
            if is_equal:
                yield left[first.start], right[second.start]
    yield from zip(before[len(before) - end :], after[len(after) - end :], strict=True)


def _likeness(old: Line, new: Line, first: str, second: str) -> float:
    """Rate two lines as versions of each other, from 0 to 1 or a little more."""
    if old.kind != new.kind or bool(old.op) != bool(new.op):
        return 0.0
    words = SequenceMatcher(None, first[:400].split(), second[:400].split()).ratio()
    if not old.op:
        return words
    if old.steps and new.steps and old.steps != new.steps:
        return 0.0
    is_same_line = bool(old.steps) and old.steps == new.steps
    is_same_name = old.name == new.name and _WORDED.search(old.name) is not None
    return words * 0.6 + 0.4 * (old.op == new.op) + 0.3 * (is_same_line or is_same_name)


class Pairing:
    """The partners of the lines of two listings.

    ``by_source`` says that the two number their source lines alike. ``is_part`` says that the new
    one is only some blocks of its function, so that the rest of the old one is ``unseen``.
    """

    def __init__(
        self,
        old: Sequence[Line],
        new: Sequence[Line],
        by_source: bool = True,
        is_part: bool = False,
    ) -> None:
        self.old, self.new = old, new
        self._old, self._new = _Side(old), _Side(new)
        self.new_rows, self.old_rows = self._old.partners, self._new.partners
        """For each row of one side, its partner's row in the other."""
        self.moved: set[int] = set()
        """The new rows whose partners are out of order."""
        by_source = by_source and all(any(line.steps for line in side) for side in (old, new))
        rounds = list(zip(self._old.rounds(by_source), self._new.rounds(by_source), strict=True))
        for keys in rounds:
            for gap in self._gaps():
                for pair in _equal_rows(*keys, gap):
                    self._join(*pair)
        gaps = self._gaps()
        self._find_moved(rounds[0])
        if by_source:
            self._find_moved(rounds[1], needs_source=True)
        for gap in gaps:
            self._find_rewritten(gap)
        self.is_part = is_part
        self.unseen = self._unseen() if is_part else frozenset[int]()

    def _join(self, old: int, new: int) -> None:
        self.new_rows[old], self.old_rows[new] = new, old

    def _gaps(self) -> list[_Gap]:
        matched = [(old, new) for old, new in enumerate(self.new_rows) if new is not None]
        ends = pairwise([(-1, -1), *matched, (len(self.old), len(self.new))])
        gaps = ((range(a + 1, c), range(b + 1, d)) for (a, b), (c, d) in ends)
        return [gap for gap in gaps if all(gap)]

    def _find_moved(self, keys: tuple[Keys, Keys], needs_source: bool = False) -> None:
        waiting: dict[Hashable, list[int]] = defaultdict(list)
        for row in reversed(self._old.unmatched_ops()):
            if not self.old[row].kind and (self.old[row].steps or not needs_source):
                waiting[keys[0][row]].append(row)
        for row in self._new.unmatched_ops():
            if rows := waiting.get(keys[1][row]):
                self._join(rows.pop(), row)
                self.moved.add(row)

    def _find_rewritten(self, gap: _Gap) -> None:
        """Pair the most alike lines of a gap first, as long as they stay in order."""
        before = [row for row in gap[0] if self.new_rows[row] is None]
        after = [row for row in gap[1] if self.old_rows[row] is None]
        if len(before) * len(after) > MOST_COMPARED:
            keys = (
                [(lines[row].op or side.shapes[row][:12], lines[row].steps) for row in rows]
                for lines, side, rows in (
                    (self.old, self._old, before),
                    (self.new, self._new, after),
                )
            )
            for first, second, is_equal in aligned(*keys):
                if is_equal:
                    self._join(before[first.start], after[second.start])
            return
        rated = (
            (-_likeness(self.old[a], self.new[b], self._old.shapes[a], self._new.shapes[b]), a, b)
            for a in before
            for b in after
        )
        joined: list[tuple[int, int]] = []
        for rating, a, b in sorted(rated):
            if -rating >= LEAST_LIKENESS and all((a - x) * (b - y) > 0 for x, y in joined):
                joined.append((a, b))
                self._join(a, b)

    def _unseen(self) -> frozenset[int]:
        """Return the old rows of the blocks in which fewer than half of the ops have partners."""
        starts = [row for row, line in enumerate(self.old) if line.kind]
        unseen: set[int] = set()
        for start, end in pairwise([0, *starts, len(self.old)]):
            ops = [row for row in range(start, end) if self.old[row].op and not self.old[row].kind]
            if 2 * sum(self.new_rows[row] is not None for row in ops) <= len(ops):
                unseen.update(row for row in range(start, end) if self.new_rows[row] is None)
        return frozenset(unseen)

    def old_line(self, node: int) -> Line | None:
        return self.old[self._old.rows[node]] if node in self._old.rows else None

    def new_line(self, node: int) -> Line | None:
        return self.new[self._new.rows[node]] if node in self._new.rows else None

    def successor(self, node: int) -> Line | None:
        """Return the new line of an old node."""
        row = self._old.rows.get(node)
        partner = None if row is None else self.new_rows[row]
        return None if partner is None else self.new[partner]

    def predecessor(self, node: int) -> Line | None:
        """Return the old line of a new node."""
        row = self._new.rows.get(node)
        partner = None if row is None else self.old_rows[row]
        return None if partner is None else self.old[partner]

    def _is_rewired(self, old: tuple[int, ...], new: tuple[int, ...]) -> bool:
        followed = [line and line.node for line in map(self.successor, old)]
        if len(old) == len(new):
            return followed != list(new)
        # A part of a function cannot say where its other operands are from.
        return not (set(followed) <= set(new) or set(new) <= set(followed))

    @cached_property
    def changed(self) -> frozenset[int]:
        """The new rows that say something else than their partners, or have other operands."""
        return frozenset(
            new
            for new, old in enumerate(self.old_rows)
            if old is not None
            and (
                self._old.shapes[old] != self._new.shapes[new]
                or self._is_rewired(self.old[old].inputs, self.new[new].inputs)
                or self._is_rewired(self.old[old].targets, self.new[new].targets)
            )
        )

    def in_order(self) -> Iterator[tuple[int | None, int | None]]:
        """Yield the rows as a diff lists them. A moved line is listed only in its new place."""
        steady = [
            (old, new)
            for new, old in enumerate(self.old_rows)
            if old is not None and new not in self.moved
        ]
        for (a, b), (c, d) in pairwise([(-1, -1), *steady, (len(self.old), len(self.new))]):
            gone = (row for row in range(a + 1, c) if self.new_rows[row] is None)
            yield from ((row, None) for row in gone if row not in self.unseen)
            yield from ((self.old_rows[row], row) for row in range(b + 1, d))
            if d < len(self.new):
                yield c, d
