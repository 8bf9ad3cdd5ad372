"""Copies a trace that has a write-ahead log, so that it can be read without shared memory.

SQLite's readers and its writer share the log's index through memory, which two hosts cannot do. So
the writer keeps the file to itself, and a reader works on a private copy and takes no lock.

A checkpoint changes only pages that are in the log, and the log gets a new header before any of
them is overwritten. So the file, and the log as it is afterwards, make a committed state if the
header has stayed the same. SQLite drops a torn end of the log by its checksums, as after a crash.
"""

import contextlib
import os
import shutil
import tempfile
import zlib
from pathlib import Path

_HEADER_BYTES = 32
_BLOCK_BYTES = 1 << 20


def _header(log: str) -> bytes:
    with open(log, "rb") as file:
        return file.read(_HEADER_BYTES)


def _checksum(log: str) -> int:
    total = 0
    with open(log, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            total = zlib.crc32(block, total)
    return total


class Mirror:
    """A copy of one trace and its log, in a folder that only its owner can enter."""

    def __init__(self, trace: str) -> None:
        self._trace, self._log = trace, f"{trace}-wal"
        self._folder = tempfile.TemporaryDirectory(prefix="pijit-")
        self.path = os.path.join(self._folder.name, "copy")
        self._draft = os.path.join(self._folder.name, "draft")
        self._header: bytes | None = None
        self._checksum: int | None = None

    def is_current(self) -> bool:
        """Compare the log by content: it is overwritten in place, and file times are coarse."""
        try:
            return _checksum(self._log) == self._checksum
        except FileNotFoundError:
            return False

    def fetch(self, has_log: bool) -> bool:
        """Copy any changes to a draft. Return False if the log restarted or ended meanwhile."""
        Path(self._draft).unlink(missing_ok=True)
        try:
            if not has_log:
                shutil.copyfile(self._trace, self._draft)
                return True
            header = _header(self._log)
            if header != self._header:
                shutil.copyfile(self._trace, self._draft)
            shutil.copyfile(self._log, f"{self._draft}-wal")
            return header == _header(self._log)
        except FileNotFoundError:
            return False

    def adopt(self, has_log: bool) -> None:
        """Put the draft in the copy's place. No connection to the copy may be open."""
        with contextlib.suppress(FileNotFoundError):
            os.replace(self._draft, self.path)
        Path(f"{self.path}-shm").unlink(missing_ok=True)
        if has_log:
            os.replace(f"{self._draft}-wal", log := f"{self.path}-wal")
            self._header, self._checksum = _header(log), _checksum(log)
        else:
            self._header = self._checksum = None

    def close(self) -> None:
        self._folder.cleanup()
