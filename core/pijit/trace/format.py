"""The SQLite layout that the writer and the reader share."""

import os

VERSION = 1
APPLICATION_ID = int.from_bytes(b"PJIT")
CHUNK_SIZE = 1024
NO_OWNER = -1
MAX_LENGTH = 1 << 40
LONG_LIST = 4096
"""A longer list is stored with its index. The reader indexes a shorter one itself."""
PAGE_SIZE = 2048
"""The numbers of an index's column that one row holds."""
DEFAULT_BUDGET = 64 << 20
"""The bytes that all of a trace's values may take, unless the user sets that."""

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE records (kind TEXT, id INTEGER, body BLOB NOT NULL, PRIMARY KEY (kind, id));
CREATE TABLE chunks (
    kind TEXT, owner INTEGER, first INTEGER, count INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (kind, owner, first)
);
CREATE TABLE blobs (hash TEXT PRIMARY KEY, body BLOB NOT NULL);
"""


def is_trace(path: str | os.PathLike[str]) -> bool:
    """Test a file's header for SQLite's magic string, and our application id at byte 68."""
    with open(path, "rb") as file:
        header = file.read(72)
    return header[:16] == b"SQLite format 3\0" and header[68:] == APPLICATION_ID.to_bytes(4)
