"""Reads a trace file. Nothing in it is evaluated, and it is never changed."""

import contextlib
import math
import os
import zlib
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from pijit.errors import TraceError
from pijit.trace import format
from pijit.trace.database import Database
from pijit.trace.events import Record

R = TypeVar("R", bound=Record)
T = TypeVar("T")
MAX_BODY_SIZE = 1 << 29
ANY_BODY_SIZE = 1 << 26
MAX_EXPANSION = 64
"""A body may grow to ``ANY_BODY_SIZE``, and past that only to this many times its stored size."""
MAX_META_ROWS = 10_000
_ITEMS_IN_A_BYTE = 64
"""More than the fullest chunks could hold, so nothing need be sized by a length that lies."""
_RECORDS_AT_ONCE = 64
_CHUNK = "SELECT first, count, body FROM chunks WHERE kind = ? AND owner = ?"


class TraceReader:
    """Reads records, lists and blobs. It raises ``TraceError`` for whatever it cannot read."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.database = Database(path)
        self.version = self.database.version
        self.bytes_decoded = 0
        self.revision: object = None
        """It changes when ``news`` finds some."""
        self.supplements: list[TraceReader] = []
        """Files with rows that were made later, or kept apart. They are closed with this one."""
        try:
            self.meta = self._meta()
        except TraceError:
            self.close()
            raise

    @property
    def path(self) -> str:
        """The name that messages give the trace."""
        return self.database.name

    @path.setter
    def path(self, name: str) -> None:
        self.database.name = name

    def damaged(self, cause: object) -> TraceError:
        return self.database.damaged(cause)

    def _meta(self) -> dict[str, str]:
        rows = self.database.query("SELECT key, value FROM meta LIMIT ?", MAX_META_ROWS)
        if not all(isinstance(each, str) for row in rows for each in row):
            raise self.damaged("its description is not text")
        return dict(rows)

    def expanded(self, body: Any, most: int | None = None) -> bytes:
        """Decompress a body, refusing one that grows beyond ``most`` bytes or the default limit."""
        try:
            most = most or min(max(ANY_BODY_SIZE, MAX_EXPANSION * len(body)), MAX_BODY_SIZE)
            stream = zlib.decompressobj()
            data = stream.decompress(body, most + 1)
        except (zlib.error, TypeError) as error:
            raise self.damaged(error) from None
        if len(data) > most:
            raise self.damaged(f"{len(body):,} of its bytes expand to more than {most:,}")
        if not stream.eof:
            raise self.damaged("a compressed part is cut short")
        return data

    def decoded(self, text: Any, type: Any) -> Any:
        try:
            self.bytes_decoded += len(text)
            return msgspec.json.decode(text, type=type)
        except (msgspec.MsgspecError, TypeError, ValueError, RecursionError) as error:
            raise self.damaged(error) from None

    @contextlib.contextmanager
    def news(self) -> Iterator[bool]:
        """Yield whether a writer has committed since the last time, and hold that state still."""
        growing = [each.database for each in self.supplements if "complete" not in each.meta]
        for each in growing:  # These first, since they name this one's records.
            each.keep_up()
        if "complete" not in self.meta:
            self.database.keep_up()
        self.database.query("BEGIN")
        try:
            self.meta = self._meta()
            seen, self.revision = self.revision, [x.revision() for x in (self.database, *growing)]
            yield seen != self.revision
        finally:
            self.database.connection.rollback()

    def records(self, kind: type[R], first: int = 0) -> dict[int, R]:
        sql = "SELECT id, body FROM records WHERE kind = ? AND id >= ? ORDER BY id LIMIT ?"
        found = {}
        while rows := self.database.query(sql, kind.__name__, first, _RECORDS_AT_ONCE):
            for id, body in rows:
                record = self.decoded(body, kind)
                if id != record.id or not first <= id < format.MAX_LENGTH:
                    raise self.damaged(f"{kind.__name__.lower()} {record.id} is out of place")
                found[record.id], first = record, record.id + 1
        return found

    def _look_up(self, sql: str, *parameters: Any) -> list[Any]:
        found = (each.database.query(sql, *parameters) for each in (self, *self.supplements))
        return next(filter(None, found), [])

    def row(self, name: str, owner: int, index: int) -> tuple[int, int, Any] | None:
        """Return the first place, count and body of the last chunk that starts by ``index``."""
        sql = f"{_CHUNK} AND first <= ? ORDER BY first DESC LIMIT 1"
        for first, count, body in self._look_up(sql, name, owner, index):
            if not all(isinstance(n, int) and 0 <= n < format.MAX_LENGTH for n in (first, count)):
                raise self.damaged(f"a chunk of {name} is out of place")
            return first, count, body
        return None

    def length(self, kind: type, owner: int = format.NO_OWNER) -> int:
        first, count, _ = self.row(kind.__name__, owner, format.MAX_LENGTH) or (0, 0, None)
        if (
            first + count > format.LONG_LIST
            and first + count > self._file_size() * _ITEMS_IN_A_BYTE
        ):
            raise self.damaged(f"it is too small for {first + count:,} of {kind.__name__}")
        return first + count

    def _file_size(self) -> int:
        own = math.prod(self.database.query(f"PRAGMA page_{x}")[0][0] for x in ("count", "size"))
        return own + sum(each._file_size() for each in self.supplements)

    def chunk(self, kind: Any, owner: int, index: int) -> tuple[int, list[Any]]:
        """Return the chunk that holds an item: the place of its first item, and all its items."""
        first, count, body = self.row(kind.__name__, owner, index) or (0, 0, None)
        if not first <= index < first + count:
            raise self.damaged(f"{kind.__name__.lower()} {index} is missing")
        items = self.decoded(self.expanded(body), list[kind])
        if len(items) != count:
            raise self.damaged(f"a chunk has {len(items):,} items in place of {count:,}")
        return first, items

    def item(self, kind: type[T], owner: int, index: int) -> T:
        first, items = self.chunk(kind, owner, index)
        found: T = items[index - first]
        return found

    def items(self, kind: type[T], owner: int = format.NO_OWNER, first: int = 0) -> list[T]:
        """Return all the items of a list from ``first`` on."""
        found, length = list[T](), self.length(kind, owner)
        while (place := first + len(found)) < length:
            start, items = self.chunk(kind, owner, place)
            found += items[place - start :]
        return found

    def blob(self, name: str, type: Any = Any) -> Any:
        rows = self._look_up("SELECT body FROM blobs WHERE hash = ? LIMIT 1", name)
        if not rows:
            raise self.damaged("a snapshot is missing")
        return self.decoded(self.expanded(rows[0][0]), type)

    def close(self) -> None:
        for each in (self, *self.supplements):
            each.database.close()
