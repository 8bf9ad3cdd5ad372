"""Finds the words in which two versions of a line differ."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher

from pijit.trace.events import Line
from pijit_inspector.queries.store.pairing import Pairing

Columns = tuple[tuple[int, int], ...]
"""The start and the end of each stretch of a line."""
MOST_ALIGNED = 300
"""Words of each line, between those that the two share at their ends."""
_WORD = re.compile(r"0x[0-9a-f]{8,}|(?:[%$^!#]|(?<![\w.]))[\w.$-]*\w|\w+|\S")
_INCIDENTAL = re.compile(r"!\d+|#(?:loc)?\d+|0x[0-9a-f]{8,}")
_SIGILLED = re.compile(r"[%^][\w.$-]+")
_LOST = "\0"


def renames(pairing: Pairing, old: Line, new: Line) -> dict[str, str]:
    """Map each name in a line to the name of the same value in the new listing."""
    found: dict[str, str] = {}
    for node in (*old.inputs, *old.targets):
        before, after = pairing.old_line(node), pairing.successor(node)
        if before and after:  # A function or a block defines its arguments too.
            names = (_SIGILLED.findall(each.text) if each.kind else [] for each in (before, after))
            found |= dict(zip(*names, strict=False)) | {before.name: after.name}
        elif before:
            found[before.name] = _LOST
    return found | {old.name: new.name} if old.name and new.name else found


def _words(text: str, renamed: Mapping[str, str]) -> tuple[list[str], list[tuple[int, int]]]:
    def meaning(word: str) -> str:
        if word[0] == "%" and word[1:] in renamed:  # HLO's names may be spelled either way.
            return f"%{renamed[word[1:]]}"
        return "" if _INCIDENTAL.fullmatch(word) else renamed.get(word) or word

    matches = list(_WORD.finditer(text))
    return [meaning(each[0]) for each in matches], [each.span() for each in matches]


def changed_words(old: str, new: str, renamed: Mapping[str, str]) -> tuple[Columns, Columns]:
    """Return the stretches of each line that the other lacks."""
    (first, left), (second, right) = _words(old, renamed), _words(new, {})
    start, end, shorter = 0, 0, min(len(first), len(second))
    while start < shorter and first[start] == second[start]:
        start += 1
    while end < shorter - start and first[-1 - end] == second[-1 - end]:
        end += 1
    first, second = first[start : len(first) - end], second[start : len(second) - end]
    runs = [(0, len(first), 0, len(second))]
    if max(len(first), len(second)) <= MOST_ALIGNED:
        steps = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
        runs = [(a, b, c, d) for tag, a, b, c, d in steps if tag != "equal"]
    return (
        tuple((left[start + a][0], left[start + b - 1][1]) for a, b, _, _ in runs if b > a),
        tuple((right[start + c][0], right[start + d - 1][1]) for _, _, c, d in runs if d > c),
    )
