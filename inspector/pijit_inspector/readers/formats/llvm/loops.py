"""Tells whether a pass changed a function, where only one loop of it was printed.

A loop's print is some of the function's blocks. Once one loop has changed, the values in all the
others may have new numbers, so blocks are then compared without those.
"""

import re

from pijit_inspector.readers.ssa.pipeline import Verdict

_OUTSIDE_BLOCKS = re.compile(r"^(?:; |define |\}).*\n?|[ \t]+; preds = .*|[!#][0-9]+", re.MULTILINE)
_NUMBERS = re.compile(r"%[0-9]+|^[0-9]+:", re.MULTILINE)


def is_loop(body: str) -> bool:
    return body.lstrip("\n").startswith(("; Preheader:", "; Loop:"))


def _blocks(text: str) -> set[str]:
    return {each.strip("\n") for each in _OUTSIDE_BLOCKS.sub("", text).split("\n\n")} - {""}


def _unnumbered(blocks: set[str]) -> set[str]:
    return {_NUMBERS.sub("%", each) for each in blocks}


class LoopPasses:
    """The loops of one function that have been printed since all of it was."""

    def __init__(self, whole: str) -> None:
        self._whole, self._text = whole, ""
        self._latest: set[str] = set()
        self._known: set[str] | None = None
        self._has_changed = False

    def _knows(self, blocks: set[str]) -> bool:
        """Tell whether all these blocks have been seen before, and remember them."""
        if self._known is None:
            self._known = _unnumbered(_blocks(self._whole))
        new = _unnumbered(blocks) - self._known
        self._known |= new
        return not new

    def of_loop(self, text: str) -> Verdict:
        if text == self._text:
            return Verdict(False)
        blocks = _blocks(text)
        is_known = self._knows(blocks)
        is_same = is_known and (self._has_changed or blocks <= _blocks(self._whole))
        if is_known and self._has_changed and len(blocks & self._latest) * 2 >= len(blocks):
            is_same = blocks <= self._latest  # It is the same loop as last time.
        self._text, self._latest = text, blocks
        self._has_changed |= not is_same
        return Verdict(not is_same if self._whole else None)

    def of_function(self, text: str) -> Verdict | None:
        """Judge the next pass that prints the whole function. None leaves that to a comparison."""
        if not self._has_changed:
            return None
        blocks = _blocks(text)
        if not self._latest <= blocks:
            return Verdict(True)
        return Verdict(False if self._knows(blocks) else None)
