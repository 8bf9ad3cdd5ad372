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
    """What has been committed survives a crash. Callers take turns."""

    def __init__(self, path: str | os.PathLike[str], meta: dict[str, str]) -> None:
        self.path = Path(path)
        self._ids: Counter[type] = Counter()
        self._lengths: Counter[tuple[type, int]] = Counter()
        try:
            self._create(meta)
            self._db = sqlite3.connect(self.path, check_same_thread=False)
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise TraceError(f"{path}: cannot write a trace there: {cause}") from None

    def _create(self, meta: dict[str, str]) -> None:
        """The earlier trace stays until the new one is ready to take its place."""
        path = self.path
        if path.exists() and not (
            path.is_file() and (not path.stat().st_size or format.is_trace(path))
        ):
            raise TraceError(f"{path}: it exists and is not a trace, so it was left alone")
        fresh = path.with_name(f".{path.name}.{os.getpid()}")
        fresh.write_bytes(b"")
        try:
            with contextlib.closing(sqlite3.connect(fresh)) as db:
                db.executescript(f"PRAGMA synchronous = OFF; {format.SCHEMA}")
                db.executemany("INSERT INTO meta VALUES (?, ?)", meta.items())
                db.commit()
            for sidecar in ("-wal", "-shm"):
                path.with_name(path.name + sidecar).unlink(missing_ok=True)
            fresh.replace(path)
        finally:
            fresh.unlink(missing_ok=True)

    def new_id(self, kind: type[Record]) -> int:
        self._ids[kind] += 1
        return self._ids[kind] - 1

    def add(self, record: Record) -> int:
        row = (type(record).__name__, record.id, _json(record))
        self._db.execute("INSERT INTO records VALUES (?, ?, ?)", row)
        return record.id

    def extend(self, owner: int, items: Sequence[msgspec.Struct]) -> None:
        """Append to one of the long lists: calls, a compile's steps, or a graph's tasks."""
        for start in range(0, len(items), format.CHUNK_SIZE):
            chunk, kind = items[start : start + format.CHUNK_SIZE], type(items[0])
            body = zlib.compress(_json(chunk), 1)
            row = (kind.__name__, owner, self._lengths[kind, owner], len(chunk), body)
            self._db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", row)
            self._lengths[kind, owner] += len(chunk)

    def blob(self, value: Any) -> str:
        """Store a value once, and give its name."""
        body = _json(value)
        name = hashlib.blake2b(body, digest_size=12).hexdigest()
        self._db.execute(
            "INSERT OR IGNORE INTO blobs VALUES (?, ?)", (name, zlib.compress(body, 1))
        )
        return name

    def commit(self) -> None:
        self._db.commit()

    def close(self, complete: bool) -> None:
        with contextlib.closing(self._db):
            if complete:
                self._db.execute("INSERT INTO meta VALUES ('complete', 'yes')")
                self._db.commit()
            else:
                self._db.rollback()
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            # Leaving WAL mode makes it one file again, but an attached reader prevents that.
            with contextlib.suppress(sqlite3.OperationalError):
                self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE;")
