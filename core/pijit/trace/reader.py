"""Reads a trace file. Nothing in it is evaluated, and it is never changed."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pijit.errors import TraceError
from pijit.trace import format
from pijit.trace.events import Record

R = TypeVar("R", bound=Record)
T = TypeVar("T")
MAX_BODY_SIZE = 1 << 29


class TraceReader:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._check_kind(Path(path))
        try:
            uri = f"{Path(path).resolve().as_uri()}?mode=ro"
            self._db = sqlite3.connect(uri, uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise self.damaged(error) from None
        self._query("PRAGMA trusted_schema = OFF")
        self.version: int = self._query("PRAGMA user_version")[0][0]
        if self.version > format.VERSION:
            message = f"it has format {self.version} and this pijit reads up to {format.VERSION}"
            raise TraceError(f"{self.path}: {message}, so upgrade pijit")
        self.meta: dict[str, str] = dict(self._query("SELECT key, value FROM meta"))
        self._seen: int | None = None
        self._chunk: Callable[..., list[Any]] = lru_cache(32)(self._load_chunk)

    def _check_kind(self, path: Path) -> None:
        try:
            if path.is_dir():
                raise TraceError(f"{self.path}: it is a folder, not a trace")
            if not path.stat().st_size:
                raise TraceError(f"{self.path}: the file is empty")
            if not format.is_trace(path):
                raise TraceError(f"{self.path}: it is not a pijit trace")
        except OSError as error:
            raise TraceError(f"{self.path}: {(error.strerror or str(error)).lower()}") from None

    def damaged(self, cause: object) -> TraceError:
        return TraceError(f"{self.path}: the trace is damaged ({cause})")

    def _query(self, sql: str, *parameters: Any) -> list[Any]:
        try:
            return self._db.execute(sql, parameters).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self.damaged(error) from None

    def _decode(self, body: Any, type: Any, compressed: bool = True) -> Any:
        try:
            if compressed:
                body = zlib.decompressobj().decompress(body, MAX_BODY_SIZE)
            return msgspec.json.decode(body, type=type)
        except (zlib.error, msgspec.MsgspecError, TypeError, ValueError, RecursionError) as error:
            raise self.damaged(error) from None

    @contextlib.contextmanager
    def news(self) -> Iterator[bool]:
        """Says whether a writer has committed since the last time, and holds that state still."""
        self._query("BEGIN")
        try:
            self.meta = dict(self._query("SELECT key, value FROM meta"))
            seen, self._seen = self._seen, self._query("PRAGMA data_version")[0][0]
            yield seen != self._seen
        finally:
            self._db.rollback()

    def records(self, kind: type[R], first: int = 0) -> dict[int, R]:
        sql = "SELECT body FROM records WHERE kind = ? AND id >= ? ORDER BY id"
        rows = self._query(sql, kind.__name__, first)
        return {(record := self._decode(body, kind, False)).id: record for (body,) in rows}

    def length(self, kind: type, owner: int = format.NO_OWNER) -> int:
        sql = "SELECT total(count) FROM chunks WHERE kind = ? AND owner = ?"
        return int(self._query(sql, kind.__name__, owner)[0][0])

    def _load_chunk(self, kind: Any, owner: int, first: int) -> list[Any]:
        sql = "SELECT body FROM chunks WHERE kind = ? AND owner = ? AND first = ?"
        ((body,),) = self._query(sql, kind.__name__, owner, first)
        items: list[Any] = self._decode(body, list[kind])
        return items

    def item(self, kind: type[T], owner: int, index: int) -> T:
        sql = "SELECT max(first) FROM chunks WHERE kind = ? AND owner = ? AND first <= ?"
        ((first,),) = self._query(sql, kind.__name__, owner, index)
        chunk = self._chunk(kind, owner, first) if isinstance(first, int) else []
        if not chunk or index - first >= len(chunk):
            raise self.damaged(f"{kind.__name__.lower()} {index} is missing")
        found: T = chunk[index - first]
        return found

    def items(self, kind: type[T], owner: int = format.NO_OWNER, first: int = 0) -> list[T]:
        """From the chunk that starts at ``first``."""
        sql = "SELECT body FROM chunks WHERE kind = ? AND owner = ? AND first >= ? ORDER BY first"
        listed: Any = list.__class_getitem__(kind)
        rows = self._query(sql, kind.__name__, owner, first)
        return [item for (body,) in rows for item in self._decode(body, listed)]

    def blob(self, name: str, type: Any = Any) -> Any:
        rows = self._query("SELECT body FROM blobs WHERE hash = ?", name)
        if not rows:
            raise self.damaged("a snapshot is missing")
        return self._decode(rows[0][0], type)

    def close(self) -> None:
        self._db.close()
