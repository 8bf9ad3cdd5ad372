"""Opens a trace's SQLite file so that nothing in it runs, and nothing in its folder changes."""

import contextlib
import os
import sqlite3
import stat
from pathlib import Path
from typing import Any

from pijit.errors import TraceError
from pijit.trace import format

MAX_ROW_SIZE = 1 << 29
MAX_SCHEMA_ROWS = 1000
_READABLE = ("meta", "records", "chunks", "blobs", "sqlite_master")
_HARMLESS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_PRAGMA)
_SETTINGS = ("trusted_schema = OFF", "cell_size_check = ON", "temp_store = MEMORY")


def _only_our_tables(action: int, name: str | None, *within: str | None) -> int:
    """No function, no recursion and nothing on behalf of a view or a trigger."""
    is_allowed = action in _HARMLESS or (action == sqlite3.SQLITE_READ and name in _READABLE)
    return sqlite3.SQLITE_OK if is_allowed and within[-1] is None else sqlite3.SQLITE_DENY


def _words(sql: object) -> str:
    return "".join(str(sql).split())


def _plain_size(path: str) -> int | None:
    """None for a link, a pipe or a device, which would lead elsewhere or never end."""
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_size if stat.S_ISREG(found.st_mode) else None


class Database:
    """``name`` is what messages call it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self._resources = contextlib.ExitStack()
        try:
            self._check_kind(Path(path))
            self._path = os.path.realpath(path)
            self._connect()
        except OSError as error:
            raise TraceError(f"{self.name}: {(error.strerror or str(error)).lower()}") from None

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

    def _state(self) -> tuple[int, int, int, bool]:
        found, has_log = os.stat(self._path), bool(_plain_size(f"{self._path}-wal"))
        return found.st_ino, found.st_size, found.st_mtime_ns, has_log

    def _connect(self) -> None:
        """Opened in the usual way, even to read, SQLite would make or change files beside it."""
        self._opened_in = self._state()
        self._has_log = self._opened_in[-1]
        if not self._has_log:
            self._open(self._path, "immutable=1")
            return
        if _plain_size(f"{self._path}-shm") and not os.path.lexists(f"{self._path}-journal"):
            with contextlib.suppress(TraceError):
                self._open(self._path, "readonly_shm=1")
                return
        if self._state() == self._opened_in:
            self._open(self._private_copy(), "")
        else:  # Its writer has just ended.
            self._has_log = False
            self._open(self._path, "immutable=1")

    def _private_copy(self) -> str:
        """SQLite cannot read a log without its ``-shm`` file, which it makes beside the copy."""
        import shutil
        import tempfile

        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="pijit-"))
        for suffix in ("", "-wal"):
            shutil.copyfile(self._path + suffix, os.path.join(folder, f"copy{suffix}"))
        return os.path.join(folder, "copy")

    def _open(self, path: str, option: str) -> None:
        try:
            uri = f"{Path(path).as_uri()}?mode=ro&{option}"
            self.connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise self.damaged(error) from None
        self._resources.callback(self.connection.close)
        self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_ROW_SIZE)
        self.connection.set_authorizer(_only_our_tables)
        try:
            self._check_layout()
        except TraceError:
            self.close()
            raise

    def _check_layout(self) -> None:
        self.version: int = self.query("PRAGMA user_version")[0][0]
        if self.version > format.VERSION:
            message = f"it has format {self.version} and this pijit reads up to {format.VERSION}"
            raise TraceError(f"{self.name}: {message}, so upgrade pijit")
        if self.version < 1:
            raise self.damaged(f"there is no format {self.version}")
        for setting in _SETTINGS:
            self.query(f"PRAGMA {setting}")
        rows = self.query("SELECT sql FROM sqlite_master LIMIT ?", MAX_SCHEMA_ROWS)
        found = {_words(sql) for (sql,) in rows}
        for statement in format.SCHEMA.split(";"):
            if "CREATE TABLE" in statement and _words(statement) not in found:
                raise self.damaged(f"its table {statement.split()[2]} is missing or has changed")

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        """Give it a limit: in a damaged file, the same rows may come round without end."""
        try:
            return self.connection.execute(sql, parameters).fetchall()
        except (sqlite3.Error, UnicodeError, OverflowError, MemoryError) as error:
            raise self.damaged(error) from None

    def revision(self) -> object:
        """It changes when a writer commits."""
        return self.connection, self.query("PRAGMA data_version")

    def keep_up(self) -> None:
        """A file with no log was taken to be at rest, but its writer may have just begun."""
        with contextlib.suppress(OSError):
            now = self._state()
            if not self._has_log and now != self._opened_in and now[0] == self._opened_in[0]:
                self.close()
                self._connect()

    def close(self) -> None:
        self._resources.close()
