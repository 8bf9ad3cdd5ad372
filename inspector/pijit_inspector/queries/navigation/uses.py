"""Where values are defined and used, in any listing that spells them ``%name``."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from pijit.trace.events import Line
from pijit_inspector.queries.navigation import rewrites
from pijit_inspector.queries.navigation.rewrites import ChangedLine
from pijit_inspector.queries.store.pairing import Pairing
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered

MOST_OPERANDS = 300
_QUOTED = re.compile(r"'[^']*'|(?:^|\s)[#;]\s.*")
_LABEL = re.compile(r"^([\w.]+):")
_NAME = re.compile(r"%[\w.]+")


class Uses:
    """Definitions and uses by row. A tile's name holds in its kernel, LLVM's in a function."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._texts = texts = [_LABEL.sub(r"%\1 = label", line.text) for line in lines]
        heads = ("define ", "kernel ") if any("TILE_" in text for text in texts) else "define "
        starts = (row for row, text in enumerate(texts) if text.lstrip().startswith(heads))
        self._scopes = [0, *starts, len(texts)]

    def _sides(self, row: int) -> tuple[list[str], list[str]]:
        """Return what a line defines, if anything, and what it uses."""
        left, _, right = _QUOTED.sub("", self._texts[row]).strip().rpartition(" = ")
        return _NAME.findall(left)[:1], list(dict.fromkeys(_NAME.findall(right)))

    def _rows_with(self, name: str, side: int, near: int) -> Iterator[int]:
        """Find the rows in scope with a name on one side, parsing only those that spell it."""
        scope, texts = bisect_right(self._scopes, near), self._texts
        having = [row for row in range(*self._scopes[scope - 1 : scope + 1]) if name in texts[row]]
        whole = re.compile(re.escape(name) + r"(?![\w.])").search
        return (row for row in having if whole(texts[row]) and name in self._sides(row)[side])

    def definitions(self, index: int) -> list[int]:
        """Return the rows that define a line's operands."""
        named = self._sides(index)[1][:MOST_OPERANDS]
        return [row for name in named for row in islice(self._rows_with(name, 0, index), 1)]

    def users(self, index: int) -> list[int]:
        return [row for name in self._sides(index)[0] for row in self._rows_with(name, 1, index)]


class NodeUses:
    """Definitions and uses for lines that list their operands' nodes, and the blocks they go to.

    In a diff, a removed line names the old stage's nodes. ``pairing`` leads from those to the new.
    """

    def __init__(self, rows: Sequence[ChangedLine], pairing: Pairing | None) -> None:
        old, new = dict[int | None, int](), dict[int | None, int]()
        for row, (sign, line, _) in enumerate(rows):
            (old if sign == rewrites.GONE else new)[line.node] = row

        def old_row(node: int) -> int | None:
            if node in old:
                return old[node]
            kept = pairing and pairing.successor(node)
            return new.get(kept.node) if kept else None

        self._definitions: list[list[int]] = []
        self._users: dict[int, list[int]] = defaultdict(list)
        for row, (sign, line, _) in enumerate(rows):
            nodes = dict.fromkeys((*line.inputs, *line.targets))
            found = (old_row(x) if sign == rewrites.GONE else new.get(x) for x in nodes)
            self._definitions.append([each for each in found if each is not None])
            for each in self._definitions[-1]:
                self._users[each].append(row)
        self._rows = rows

    def definitions(self, index: int) -> list[int]:
        return self._definitions[index]

    def users(self, index: int) -> list[int]:
        """Return the rows that use a line's value. A line's old version has the new one's too."""
        rows = (index, index + 1) if rewrites.is_rewritten(self._rows, index) else (index,)
        return sorted({user for row in rows for user in self._users.get(row, ())})


@remembered
def of_changes(
    trace: Trace, compile: int, stage: str, rewrite: int | None, against: str
) -> Uses | NodeUses:
    """Return the definitions and uses among the rows that ``rewrites.shown`` gives."""
    rows = rewrites.shown(trace, compile, stage, rewrite, against)
    if trace.holds(Part.IR):
        return Uses([each.line for each in rows])
    return NodeUses(rows, rewrites.paired(trace, compile, against, stage) if against else None)
