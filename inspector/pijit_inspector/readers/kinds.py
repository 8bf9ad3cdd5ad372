"""How a format declares itself and the kinds of file that it reads."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pijit_inspector.readers.io.files import InputFile


class FileKind(NamedTuple):
    """A kind of file, which is recognised by its content and never by its name."""

    name: str
    in_json: str = ""
    """A pattern that tells it from other JSON, as ``in_text`` does from other text."""
    in_text: str = ""
    unless: "FileKind | None" = None
    """A kind that can hold anything, and so may match this one's pattern by chance."""
    mark: str = ""
    """For a log, text that it holds somewhere. Much other output may come before that."""
    notation: str = ""
    """For a file that is one stage, how it is written."""

    def matches(self, text: str, is_json: bool) -> bool:
        pattern = self.in_json if is_json else self.in_text
        if not (pattern and re.search(pattern, text, re.MULTILINE)):
            return False
        return not (self.unless and self.unless.matches(text, is_json))


Found = dict[FileKind | None, list[InputFile]]


def _nothing(found: Found) -> list[InputFile]:
    return []


class DumpFormat(NamedTuple):
    """A package's ``FORMAT``. Its module ``reader`` has ``read(dump, files_by_kind)``."""

    tool: str
    noun: str
    kinds: tuple[FileKind, ...]
    rank: int = 0
    """The lowest is tried first, and of a folder with several formats is the one that is read."""
    file_names: str = ""
    """A pattern for the tool's own names. They tell a file that a crash has left all but empty."""
    notations: Mapping[str, str] = {}
    """The ``Notation`` of each stage that it stores as text, as ``module:name`` in its package."""
    companions: Callable[[Found], list[InputFile]] = _nothing
    """Chooses the files of other kinds, or of none, that it reads along with its own."""


TRACE, ARCHIVE = FileKind("pijit trace"), FileKind("archive")
SNAPSHOT = FileKind("pijit snapshot", r'\A\s*\{\s*"stage"\s*:', r"""\A\s*(?:# graph |graph ['"])""")
PRINTED = FileKind(
    "stage that dump printed of another tool's files",
    r'\A\s*\{\s*"stage"\s*:\s*"[^"]*",\s*"source"\s*:',
)
