"""The files that a path names, as text however they were saved."""

import gzip
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from pijit.utils.text import decode_blocks, decode_text

MAX_FILES = 200_000
MAX_STREAMED_BYTES = 16 << 30
"""Of a file that is read piece by piece, once it is decompressed."""
MAX_WHOLE_CHARACTERS = 1 << 30
BLOCK_BYTES, HEAD_BYTES = 1 << 18, 1 << 16
_CARRIAGE_RETURNS = re.compile(r"\r\r?\n")


class Unreadable(Exception):
    """A file cannot be read. The message names the cause, and its catcher names the file."""


@dataclass
class InputFile:
    name: PurePosixPath
    """Within the folder or the archive."""
    path: Path
    progress: Callable[[int], None] = lambda _: None
    """Hears of each further number of stored bytes that have been read."""
    damage: str = ""
    """Why its bytes ended early, once they have been read."""

    def raw_blocks(self, size: int = BLOCK_BYTES, is_counted: bool = True) -> Iterator[bytes]:
        """Yield the bytes, decompressed if need be. ``is_counted`` reports them as progress."""
        with open(self.path, "rb") as stored:
            is_zipped, total, told = stored.peek(2)[:2] == b"\x1f\x8b", 0, 0
            stream = gzip.GzipFile(fileobj=stored) if is_zipped else stored
            try:
                while block := stream.read1(size):
                    if (total := total + len(block)) > MAX_STREAMED_BYTES:
                        raise Unreadable(
                            f"it expands past the limit of {MAX_STREAMED_BYTES >> 30} GiB"
                        )
                    if is_counted:
                        self.progress(stored.tell() - told)
                        told = stored.tell()
                    yield block
            except EOFError:
                self.damage = "its gzip stream is cut off"
            except (zlib.error, gzip.BadGzipFile):
                self.damage = "its gzip stream is damaged"

    @cached_property
    def start(self) -> bytes:
        found = b""
        for block in self.raw_blocks(HEAD_BYTES, is_counted=False):
            if len(found := found + block) >= HEAD_BYTES:
                break
        return found

    def head(self) -> str:
        start = self.start
        del self.start  # A folder may hold very many files.
        return decode_text(start)

    def blocks(self, is_counted: bool = True) -> Iterator[str]:
        """Yield the text with plain newlines. A byte that fits no character becomes U+FFFD."""
        held, has_newlines = "", False
        for block in decode_blocks(self.raw_blocks(is_counted=is_counted)):
            text, held = held + block, ""
            has_newlines = has_newlines or "\n" in text
            if "\r" in text.rstrip("\r") and not has_newlines:
                text = text.replace("\r", "\n")
            elif "\r" in text:
                kept = max(len(text.rstrip("\r")), len(text) - 2)
                text, held = _CARRIAGE_RETURNS.sub("\n", text[:kept]), text[kept:]
            yield text

    def text(self, is_counted: bool = True) -> str:
        parts, total = [], 0
        for block in self.blocks(is_counted):
            parts.append(block)
            if (total := total + len(block)) > MAX_WHOLE_CHARACTERS:
                limit = f"{MAX_WHOLE_CHARACTERS >> 20:,} MiB"
                raise Unreadable(f"it is larger than the limit of {limit} for this kind of file")
        return "".join(parts)


@dataclass
class Contents:
    """The files of a folder or an archive, and what was passed over."""

    files: list[InputFile] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    damage: str = ""


def contents_of(folder: Path) -> Contents:
    """List a folder's files, without linked folders and hidden files such as macOS's twins."""
    found = Contents()

    def refused(_: OSError) -> None:
        found.passed_over["folder that cannot be read"] += 1

    for parent, folders, names in os.walk(folder, onerror=refused):
        folders[:] = sorted(each for each in folders if not is_hidden(each))
        links = (each for each in folders if Path(parent, each).is_symlink())
        found.passed_over.update("linked folder (open it by itself)" for _ in links)
        for path in (Path(parent, name) for name in sorted(names) if not is_hidden(name)):
            if os.path.isfile(path):
                name = PurePosixPath(path.relative_to(folder).as_posix())
                found.files.append(InputFile(name, path))
            else:
                found.passed_over["broken link or special file"] += 1
        if len(found.files) > MAX_FILES:
            raise Unreadable(f"it holds more than the limit of {MAX_FILES:,} files")
    return found


def is_hidden(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or name == "__MACOSX"
