"""Where values are defined and used, in any listing that spells them ``%name``."""

import re
from collections import defaultdict
from collections.abc import Sequence

from pijit.trace.events import Line
from pijit_inspector.queries import rewrites
from pijit_inspector.queries.trace import Trace, remembered

_QUOTED = re.compile(r"'[^']*'|(?:^|\s)[#;]\s.*")
_NAME = re.compile(r"%[\w.]+")


class Uses:
    """Lines go by their place. A tile's name holds in its kernel, and LLVM's in a function."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._defined: dict[int, tuple[int, str]] = {}
        self._named: list[list[tuple[int, str]]] = []
        self._definitions: dict[tuple[int, str], int] = {}
        self._users: dict[tuple[int, str], list[int]] = defaultdict(list)
        has_tiles, scope = any("TILE_" in line.text for line in lines), 0
        for index, line in enumerate(lines):
            text = _QUOTED.sub("", line.text).strip()
            scope += text.startswith("define ") or (has_tiles and text.startswith("kernel "))
            left, _, right = text.rpartition(" = ")
            for name in _NAME.findall(left)[:1]:
                self._defined[index] = scope, name
                self._definitions.setdefault((scope, name), index)
            self._named.append([(scope, name) for name in dict.fromkeys(_NAME.findall(right))])
            for value in self._named[-1]:
                self._users[value].append(index)

    def definitions(self, index: int) -> list[int]:
        """Of the line's operands."""
        return [self._definitions[each] for each in self._named[index] if each in self._definitions]

    def users(self, index: int) -> list[int]:
        return self._users.get(self._defined[index], []) if index in self._defined else []


class NodeUses:
    """The same for another compiler's lines, which name their operands' nodes."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines, self._rows = lines, defaultdict[int | None, list[int]](list)
        for index, line in enumerate(lines):
            self._rows[line.node].append(index)

    def definitions(self, index: int) -> list[int]:
        return [row for node in self._lines[index].inputs for row in self._rows[node][-1:]]

    def users(self, index: int) -> list[int]:
        node = self._lines[index].node
        return [row for row, line in enumerate(self._lines) if node in line.inputs]


@remembered
def of_changes(
    trace: Trace, compile: int, stage: str, rewrite: int | None, as_diff: bool
) -> Uses | NodeUses:
    lines = [each.line for each in rewrites.shown(trace, compile, stage, rewrite, as_diff)]
    return NodeUses(lines) if trace.is_foreign else Uses(lines)
