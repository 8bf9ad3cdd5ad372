"""Cuts a log at its banners as it streams by, so that only one print is in memory at a time."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.io.files import InputFile, Unreadable
from pijit_inspector.readers.io.pasted import as_printed
from pijit_inspector.readers.ssa.syntax import Printed, Syntax

MAX_PRINT_CHARACTERS = 256 << 20
MAX_BANNER_CHARACTERS = 20_000
OTHER_OUTPUT = "line of other output"
_LINE_ENDS = tuple("\n})].")
"""What a whole print may end with, if its last newline has been trimmed."""


class Section(NamedTuple):
    """A banner, and all up to the next. ``is_last`` is for the end of a file."""

    banner: re.Match[str]
    body: str
    is_last: bool


def _whole_lines(blocks: Iterable[str]) -> Iterator[str]:
    """Yield the text as printed, in pieces that do not end within a line short enough."""
    held, trims = "", None
    for block in blocks:
        end = block.rfind("\n") + 1
        if not end and len(held) < MAX_BANNER_CHARACTERS:
            held += block
            continue
        text, held = held + block[: end or None], block[end:] if end else ""
        if trims is None:  # Looking in every piece would slow down a long log.
            trims = " \n" in text
        yield as_printed(text, trims)
    yield as_printed(held)


def _banners(text: str, mark: str, banner: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield where each banner's line starts, and its match. Finding ``mark`` is much quicker."""
    end = 0
    while (found := text.find(mark, end)) >= 0:
        start, end = text.rfind("\n", 0, found) + 1, text.find("\n", found)
        end = len(text) if end < 0 else end
        if end - start < MAX_BANNER_CHARACTERS and (match := banner.search(text[start:end])):
            yield start, match


def sections(dump: Dump, file: InputFile, mark: str, banner: re.Pattern[str]) -> Iterator[Section]:
    """Yield a log's sections. Every line that matches ``banner`` must hold ``mark``."""
    latest: re.Match[str] | None = None
    pieces: list[str] = []
    size = 0
    for text in _whole_lines(file.blocks()):
        position = 0
        for start, match in _banners(text, mark, banner):
            if latest:
                yield Section(
                    latest,
                    "".join([*pieces, text[position:start]]) if pieces else text[position:start],
                    False,
                )
            else:
                dump.unknown[OTHER_OUTPUT] += lines_in(text[:start])
            latest, pieces, size, position = match, [], 0, start + len(match.string) + 1
        if latest is None:
            dump.unknown[OTHER_OUTPUT] += lines_in(text)
            continue
        pieces.append(text[position:])
        if (size := size + len(pieces[-1])) > MAX_PRINT_CHARACTERS:
            limit = f"{MAX_PRINT_CHARACTERS >> 20} MiB"
            raise Unreadable(f"what one pass printed is larger than the limit of {limit}")
    if latest:
        yield Section(latest, "".join(pieces), True)


def lines_in(text: str) -> int:
    """Count the lines that are not blank."""
    return 0 if text.isspace() else sum(1 for line in text.split("\n") if line.strip())


class Splitter:
    """Splits each section's body. Most are the same as the one before, and cost nothing."""

    def __init__(self, dump: Dump) -> None:
        self._dump, self._body, self._printed = dump, "", Printed({})
        self._had_table = False

    def repeats(self, section: Section) -> bool:
        """Tell whether a section has the body that was split last."""
        if is_same := section.body == self._body:
            self._body = section.body  # Asking again then costs nothing.
        return is_same

    def split(self, syntax: Syntax, section: Section, file: InputFile, name: str) -> Printed:
        if section.body is not self._body and not self.repeats(section):
            self._body, self._printed = section.body, syntax.split(section.body)
        printed = self._printed
        if printed.other_lines:
            self._dump.unknown[OTHER_OUTPUT] += printed.other_lines
        ends_early = not printed.functions or not section.body.endswith(_LINE_ENDS)
        ends_early |= printed.is_whole and self._had_table and not printed.table
        self._had_table |= printed.is_whole and bool(printed.table)
        if printed.is_cut or (section.is_last and (ends_early or file.damage)):
            self._dump.cut(file, f"it is cut off in what {name} printed")
            return printed._replace(is_whole=False, is_part=True, is_cut=True, table="")
        return printed
