"""Unpacks a tar or zip archive. Members get numbers for names, so none can choose where it goes."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from pijit_inspector.readers.files import BLOCK_BYTES, MAX_FILES, InputFile, Unreadable, is_hidden

MAX_UNPACKED_BYTES = 4 << 30
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError)
_Member = tuple[str, int, IO[bytes] | None]
"""Its name, its stated size, and its bytes if it is a plain file."""


def is_archive(start: bytes) -> bool:
    return start[257:262] == b"ustar" or start.startswith((b"PK\3\4", b"BZh", b"\xfd7zXZ"))


def _tar_members(stored: IO[bytes]) -> Iterator[_Member]:
    with tarfile.open(fileobj=stored, mode="r|*") as archive:
        for each in archive:
            if not each.isdir():
                yield each.name, each.size, archive.extractfile(each) if each.isreg() else None
        # tarfile stops in silence at a header that is cut, where a whole archive has zeros.
        if archive.fileobj is None or archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise EOFError


def _zip_members(stored: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(stored) as archive:
        for each in archive.infolist():
            if not each.is_dir():
                yield each.filename.replace("\\", "/"), each.file_size, archive.open(each)


class Unpacked:
    def __init__(self, archive: Path, folder: Path, progress: Callable[[int], None]) -> None:
        self.files: list[InputFile] = []
        self.links, self.damage = 0, ""
        self._folder, self._total, self._count = folder, 0, 0
        with open(archive, "rb") as stored:
            members, told = _zip_members if stored.peek(2)[:2] == b"PK" else _tar_members, 0
            try:
                for member in members(stored):
                    self._add(*member)
                    progress(max(stored.tell() - told, 0))
                    told = max(stored.tell(), told)
            except _DAMAGE:
                self.damage = "the archive is cut off or damaged"
            except (RuntimeError, ValueError) as error:
                raise Unreadable(f"the archive cannot be unpacked: {error}") from None
        self.files.sort(key=lambda each: each.name)

    def _add(self, name: str, size: int, content: IO[bytes] | None) -> None:
        self._total, self._count = self._total + size, self._count + 1
        if self._total > MAX_UNPACKED_BYTES or self._count > MAX_FILES:
            limit = f"{MAX_UNPACKED_BYTES >> 30} GiB in {MAX_FILES:,} files"
            raise Unreadable(f"the archive is past the limit of {limit}; unpack the part you need")
        if content is None:
            self.links += 1
        elif not any(map(is_hidden, PurePosixPath(name).parts)):
            self.files.append(InputFile(PurePosixPath(name), self._folder / str(self._count)))
            with open(self.files[-1].path, "wb") as out:
                while block := content.read(BLOCK_BYTES // 16):
                    out.write(block)
