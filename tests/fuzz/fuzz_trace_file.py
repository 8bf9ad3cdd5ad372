"""A trace's bytes. An input is a list of changes to a frozen trace, five bytes for each."""

import struct

from fuzzing import Target, as_file

from pijit.errors import TraceError
from pijit_inspector.queries.trace import QueryError
from trace_tour import INDEXED, tour

WHOLE = INDEXED.read_bytes()
PAGE = 4096
_CHANGE = struct.Struct("<BBHB")


def changed(data):
    """Most changes go to the start or end of a page, where SQLite keeps its own structures."""
    file = bytearray(WHOLE)
    for kind, page, place, value in _CHANGE.iter_unpack(data[: len(data) // 5 * 5][:200]):
        start = page % (len(WHOLE) // PAGE) * PAGE
        if kind == 255:
            del file[start + place % PAGE :]
        elif kind > 240:
            other = value % (len(WHOLE) // PAGE) * PAGE
            file[start : start + PAGE] = WHOLE[other : other + PAGE]
        else:
            at = start + (place % PAGE, place % 128, PAGE - 1 - place % 700)[kind % 3]
            file[at : at + 1] = bytes([value])
    return bytes(file)


def read(data):
    return tour(as_file(changed(data)), walks=["2 n 3 4 5 6 7 s"])


def seeds():
    yield b""
    yield _CHANGE.pack(1, 0, 99, 1) * 4  # The version of SQLite that wrote it.


TARGET = Target(read, (TraceError, QueryError), seeds)
