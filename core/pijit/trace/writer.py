"""Writes a trace file."""

import contextlib
import hashlib
import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from pijit.errors import TraceError
from pijit.trace import format
from pijit.trace.events import Record
from pijit.trace.indexing import Indexer
from pijit.trace.replacing import NO_SHARED_MEMORY, begin_trace
from pijit.utils.interrupts import raise_if_interrupt

_LEAST_LOG_PAGES = 1000


def _json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # A lone surrogate, from a file name or a string of the program's.
        return msgspec.json.encode(_without_surrogates(msgspec.to_builtins(value)))


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _without_surrogates(item) for key, item in value.items()}
    return [*map(_without_surrogates, value)] if isinstance(value, list | tuple) else value


class TraceWriter:
    """Appends to a trace. What has been committed survives a crash. It is not thread-safe."""

    def __init__(self, path: str | os.PathLike[str], meta: dict[str, str]) -> None:
        self.path = Path(path)
        self.is_in_mid_record = False
        """Whether an id has been taken, or a list extended, since the last commit."""
        self._ids: Counter[type] = Counter()
        self._lengths: Counter[tuple[type, int]] = Counter()
        self._indexer, self._blob_compression = Indexer(), 1
        try:
            begin_trace(real := Path(os.path.realpath(path)), meta)
            self._db = sqlite3.connect(real, check_same_thread=False, isolation_level=None)
            try:
                self._db.execute(NO_SHARED_MEMORY)
                # Holding the lock throughout tells another recording that this file is in use.
                self._db.executescript("PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE;")
            except BaseException:
                self.abandon()
                raise
        except TraceError as error:
            raise TraceError(f"{path}: {error}") from None
        except (OSError, ValueError, sqlite3.Error) as error:
            raise_if_interrupt(error)
            cause = getattr(error, "strerror", None) or error
            raise TraceError(f"{path}: cannot write a trace there: {cause}") from None

    def hurry(self) -> None:
        """Write faster, for a trace that can be remade: no crash safety, no blob compression."""
        self._blob_compression = 0
        self._db.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE;"
        )

    def set_meta(self, key: str, value: str) -> None:
        row = _without_surrogates([key, value])
        self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", row)

    def new_id(self, kind: type[Record]) -> int:
        self.is_in_mid_record = True
        self._ids[kind] += 1
        return self._ids[kind] - 1

    def add(self, record: Record) -> int:
        row = (type(record).__name__, record.id, _json(record))
        self._db.execute("INSERT INTO records VALUES (?, ?, ?)", row)
        self._indexer.note(record)
        return record.id

    def amend(self, record: Record) -> None:
        """Write a record over the one with its id. A reader who is following does not see that."""
        row = (_json(record), type(record).__name__, record.id)
        self._db.execute("UPDATE records SET body = ? WHERE kind = ? AND id = ?", row)

    def extend(self, owner: int, items: Sequence[msgspec.Struct]) -> None:
        """Append to one of the long lists: calls, a compile's steps, or a graph's tasks."""
        for start in range(0, len(items), format.CHUNK_SIZE):
            chunk, kind = items[start : start + format.CHUNK_SIZE], type(items[0])
            self.is_in_mid_record = True
            body = self.packed(chunk)
            row = (kind.__name__, owner, self._lengths[kind, owner], len(chunk), body)
            self._db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", row)
            self._lengths[kind, owner] += len(chunk)
            self._indexer.extend(kind, owner, chunk)

    @staticmethod
    def packed(value: Any) -> bytes:
        return zlib.compress(_json(value), 1)

    def put_row(self, kind: str, owner: int, count: int, body: bytes) -> None:
        """Store a row that stands by itself among the chunks, in place of any earlier one."""
        self.is_in_mid_record = True
        sql = "INSERT OR REPLACE INTO chunks VALUES (?, ?, 0, ?, ?)"
        self._db.execute(sql, (kind, owner, count, body))

    def delete_row(self, kind: str, owner: int) -> None:
        self.is_in_mid_record = True
        self._db.execute("DELETE FROM chunks WHERE kind = ? AND owner = ?", (kind, owner))

    def blob(self, value: Any) -> str:
        """Store a value once, and give its name."""
        return self._store(_json(value), zlib.Z_DEFAULT_STRATEGY)

    def numbers(self, cells: bytes) -> str:
        """Store an array's bytes as a blob. A search for repeats is slow and gains little."""
        return self._store(_json(cells), zlib.Z_HUFFMAN_ONLY)

    def _store(self, body: bytes, strategy: int) -> str:
        name = hashlib.blake2b(body, digest_size=12).hexdigest()
        if not self._db.execute("SELECT 1 FROM blobs WHERE hash = ?", (name,)).fetchone():
            packer = zlib.compressobj(self._blob_compression, strategy=strategy)
            row = name, packer.compress(body) + packer.flush()
            self._db.execute("INSERT INTO blobs VALUES (?, ?)", row)
        return name

    def commit(self) -> None:
        indexes = self._indexer.rows()
        self._db.executemany("INSERT OR REPLACE INTO chunks VALUES (?, ?, ?, ?, ?)", indexes)
        self._db.commit()
        self.is_in_mid_record = False
        self._db.execute("BEGIN IMMEDIATE")
        # A reader must copy the whole file between two checkpoints, so they thin out as it grows.
        (pages,) = self._db.execute("PRAGMA page_count").fetchone()
        if pages // 4 > _LEAST_LOG_PAGES:
            self._db.execute(f"PRAGMA wal_autocheckpoint = {pages // 4}")

    def abandon(self) -> None:
        """Unlock the file at once, with what has been committed. It may be closed already."""
        self._db.close()

    def close(self, complete: bool) -> None:
        """Finish the file. Unless it is ``complete``, drop what has not been committed."""
        with contextlib.closing(self._db):
            if complete:
                self.set_meta("complete", "yes")
                self.commit()
            self._db.rollback()
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            # Leaving WAL mode makes it one file again.
            # With a journal on disk, a kill just then would leave a file that no reader can open.
            with contextlib.suppress(sqlite3.OperationalError):
                self._db.executescript("PRAGMA journal_mode = MEMORY")
