"""Tells whether a pass changed a function, where only one loop of it was printed.

A loop's print is some of the function's blocks. Once one loop has changed, the values in all the
others may have new numbers, so blocks are then compared without those.
"""

import re
from functools import cached_property

from pijit_inspector.readers.ssa.pipeline import Verdict

_METADATA, _ATTRIBUTES = re.compile(r"![0-9]+"), re.compile(r"#[0-9]+")
_PREDECESSORS = re.compile(r": +; preds = .*")
_VALUES, _LABEL = re.compile(r"%[0-9]+"), re.compile(r"[0-9]+:")


def is_loop(body: str) -> bool:
    return body.lstrip("\n").startswith(("; Preheader:", "; Loop:"))


def _printed_blocks(text: str) -> list[str]:
    """Split a function or a loop into its blocks, without the lines around them."""
    blocks = []
    for block in text.removesuffix("\n}").split("\n\n"):
        while block.startswith(("; ", "define ", "\n")):
            block = block.partition("\n")[2]
        blocks.append(block)
    return list(filter(None, blocks))


def _blocks(text: str) -> set[str]:
    text = _PREDECESSORS.sub(":", _ATTRIBUTES.sub("", _METADATA.sub("", text)))
    return set(_printed_blocks(text))


def _unnumbered(blocks: set[str]) -> set[str]:
    bodies = (each.partition(":")[2] if _LABEL.match(each) else each for each in blocks)
    return {_VALUES.sub("%", each) for each in bodies}


class LoopPasses:
    """The loops of one function that have been printed since all of it was."""

    def __init__(self, whole: str) -> None:
        self._whole, self._text = whole, ""
        self._latest: set[str] = set()
        self._known: set[str] | None = None
        self._has_changed = False

    @cached_property
    def _first_blocks(self) -> set[str]:
        return _blocks(self._whole)

    def _knows(self, blocks: set[str]) -> bool:
        """Tell whether all these blocks have been seen before, and remember them."""
        if self._known is None:
            self._known = _unnumbered(self._first_blocks)
        new = _unnumbered(blocks) - self._known
        self._known |= new
        return not new

    def of_loop(self, text: str) -> Verdict:
        is_repeated, self._text = text == self._text, text
        if is_repeated:
            return Verdict(False)
        if not self._has_changed and all(each in self._whole for each in _printed_blocks(text)):
            return Verdict(False)
        blocks = _blocks(text)
        is_same = self._knows(blocks)
        if not self._has_changed:
            is_same = blocks <= self._first_blocks
        elif len(blocks & self._latest) * 2 >= len(blocks):
            is_same = blocks <= self._latest  # It is the same loop as last time.
        self._latest = blocks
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
