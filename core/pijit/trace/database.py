"""Opens a trace's SQLite file so that nothing in it runs, and nothing in its folder changes."""

import contextlib
import os
import sqlite3
import stat
from pathlib import Path
from typing import Any

from pijit.errors import TraceError
from pijit.trace import format
from pijit.trace.mirror import Mirror
from pijit.utils import locks

MAX_ROW_SIZE = 1 << 29
MAX_COPY_ATTEMPTS = 20
MAX_SCHEMA_ROWS = 1000
_OPEN_FILES_STAY = os.name == "nt"
"""Whether an open file cannot be replaced. A private copy is then read, so that a trace can be
recorded again meanwhile. That also spares SQLite the URI of a network share, which it refuses."""
_READABLE = ("meta", "records", "chunks", "blobs", "sqlite_master")
_HARMLESS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_PRAGMA)
_SETTINGS = ("trusted_schema = OFF", "cell_size_check = ON", "temp_store = MEMORY")


def _only_our_tables(action: int, name: str | None, *within: str | None) -> int:
    """Authorize plain reads only: no function, no recursion, no view and no trigger."""
    is_allowed = action in _HARMLESS or (action == sqlite3.SQLITE_READ and name in _READABLE)
    return sqlite3.SQLITE_OK if is_allowed and within[-1] is None else sqlite3.SQLITE_DENY


def _without_spaces(sql: object) -> str:
    return "".join(str(sql).split())


def _regular_file_size(path: str) -> int | None:
    """Return a file's size, or None for a link, pipe or device, which could lead anywhere."""
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_size if stat.S_ISREG(found.st_mode) else None


class Database:
    """A read-only connection that can follow a growing trace. Messages call it ``name``."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self._resources = contextlib.ExitStack()
        self._connected = contextlib.ExitStack()
        self._lock = locks.new_lock()
        """Keeps one thread from closing the connection under another's query."""
        self._mirror: Mirror | None = None
        with contextlib.ExitStack() as failure:
            failure.callback(self.close)
            try:
                self._check_kind(Path(path))
                self._path = os.path.realpath(path)
                self._connect_at_first()
            except OSError as error:
                raise TraceError(f"{self.name}: {(error.strerror or str(error)).lower()}") from None
            failure.pop_all()

    def _check_kind(self, path: Path) -> None:
        if path.is_dir():
            raise TraceError(f"{self.name}: it is a folder, not a trace")
        if not stat.S_ISREG(path.stat().st_mode):
            raise TraceError(f"{self.name}: it is a pipe or a device, and a trace must be a file")
        if not path.stat().st_size:
            raise TraceError(f"{self.name}: the file is empty")
        if not format.is_trace(path):
            raise TraceError(f"{self.name}: it is not a pijit trace")

    def damaged(self, cause: object) -> TraceError:
        return TraceError(f"{self.name}: the trace is damaged ({str(cause)[:200]})")

    def _state(self) -> tuple[int, int, bool]:
        found, has_log = os.stat(self._path), bool(_regular_file_size(f"{self._path}-wal"))
        return found.st_size, found.st_mtime_ns, has_log

    def _is_replaced(self) -> bool:
        return not os.path.samestat(self._original, os.stat(self._path))

    def _connect_at_first(self) -> None:
        for _ in range(MAX_COPY_ATTEMPTS):
            if _OPEN_FILES_STAY:  # NTFS does not use a file's number again.
                self._original = os.stat(self._path)
            else:  # While it is held open, no later trace at this path can get its inode's number.
                self._resources.callback(os.close, held := os.open(self._path, os.O_RDONLY))
                self._original = os.fstat(held)
            if self._connect():
                return
            self.close()
        raise TraceError(f"{self.name}: it is being written faster than it can be copied")

    def _connect(self) -> bool:
        """Open the file as it is now. If its writer gets in the way, keep the old connection.

        Opened in the usual way, even to read, SQLite would make or change files beside it.
        """
        state = self._state()
        has_log = state[-1]
        if not (has_log or _OPEN_FILES_STAY):
            self._open(self._path, "immutable=1")
        else:
            if self._mirror is None:
                self._mirror = Mirror(self._path)
                self._resources.callback(self._mirror.close)
            if not self._mirror.fetch(has_log) or self._is_replaced():
                return False
            self._connected.close()
            self._mirror.adopt(has_log)
            self._open(self._mirror.path, "" if has_log else "immutable=1")
        self._opened_in = state
        return True

    def _open(self, path: str, option: str) -> None:
        self._connected.close()
        try:
            uri = f"{Path(path).as_uri()}?mode=ro&{option}"
            self.connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise self.damaged(error) from None
        self._connected.callback(self.connection.close)
        self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_ROW_SIZE)
        self.connection.set_authorizer(_only_our_tables)
        self._check_layout()

    def _check_layout(self) -> None:
        """Refuse a newer format, and a file whose tables are not ours."""
        self.version: int = self.query("PRAGMA user_version")[0][0]
        if self.version > format.VERSION:
            message = f"it has format {self.version} and this pijit reads up to {format.VERSION}"
            raise TraceError(f"{self.name}: {message}, so upgrade pijit")
        if self.version < 1:
            raise self.damaged(f"there is no format {self.version}")
        for setting in _SETTINGS:
            self.query(f"PRAGMA {setting}")
        rows = self.query("SELECT sql FROM sqlite_master LIMIT ?", MAX_SCHEMA_ROWS)
        found = {_without_spaces(sql) for (sql,) in rows}
        for statement in format.SCHEMA.split(";"):
            if "CREATE TABLE" in statement and _without_spaces(statement) not in found:
                raise self.damaged(f"its table {statement.split()[2]} is missing or has changed")

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        """Return a statement's rows. Give it a LIMIT: a damaged file may repeat rows forever."""
        try:
            with self._lock:
                return self.connection.execute(sql, parameters).fetchall()
        except (sqlite3.Error, UnicodeError, OverflowError, MemoryError) as error:
            raise self.damaged(error) from None

    def revision(self) -> object:
        """Return a token that changes when ``keep_up`` finds that something has been written."""
        return self.connection

    def _is_current(self) -> bool:
        has_log = self._opened_in[-1]
        if has_log and self._mirror:
            return self._state()[-1] and self._mirror.is_current()
        return self._state() == self._opened_in

    def keep_up(self) -> None:
        """Move on to what has been committed since. A new trace at the path is not followed."""
        with self._lock, contextlib.suppress(OSError):
            for _ in range(MAX_COPY_ATTEMPTS):
                if self._is_replaced() or self._is_current() or self._connect():
                    return

    def close(self) -> None:
        with self._lock:
            self._connected.close()
            self._resources.close()
            self._mirror = None
