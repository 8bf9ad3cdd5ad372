"""Decodes a block of bytes into a module, checking each offset and index on the way."""

import struct
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from pijit.encoding import schema
from pijit.encoding.schema import TABLES, Field, ListOf, OneOf, Ref, Scalar
from pijit.encoding.verifier import verify
from pijit.errors import EncodingError
from pijit.ir import symbolic
from pijit.ir.symbolic import Dim
from pijit.ir.types import DTYPES
from pijit.program.module import Module
from pijit.utils.environment import is_set

MAX_DEPTH = 120
LEAST_ROOM, ROOM_FOR_A_BYTE = 5_000_000, 4
"""The limit on a block's records, each use of a shared one counted: a floor, and so many a byte."""


class EncodedBlock:
    """A reader of the tables of one encoded module."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.version, self.directory = _read_header(data)
        self.tables = schema.LAYOUTS[self.version]
        self._records: dict[tuple[str, int], Any] = {}
        self._strings: dict[int, bytes] = {}
        self._lists: dict[tuple[_Reader, int], tuple[tuple[Any, ...], int]] = {}
        self._unfolded, self._most = 0, max(LEAST_ROOM, ROOM_FOR_A_BYTE * len(data))
        self._depth = 0
        self.expressions: list[Dim] = []
        for index in range(self.directory["expressions"][1]):
            self.expressions.append(self._expression(*self.words("expressions", index)))

    def address(self, table: str, index: int, count: int = 1) -> int:
        """Return the byte offset of a row, after checking that ``count`` rows from it exist."""
        offset, rows = self.directory[table]
        if index < 0 or count < 0 or index + count > rows:
            raise EncodingError(f"row {index} is outside {table}, which has {rows}")
        return offset + index * self.tables[table].row_size

    def words(self, table: str, index: int, count: int = 1) -> tuple[int, ...]:
        address = self.address(table, index, count)
        return _unpacker(len(self.tables[table].fields) * count)(self.data, address)

    def record(self, table: str, index: int) -> Any:
        """Return a row as an object of its table's class."""
        if not self._depth:
            self._unfolded = 0
        if known := self._records.get((table, index)):
            self._count(known[1])
            return known[0]
        before, self._depth = self._unfolded, self._depth + 1
        if self._depth > MAX_DEPTH:
            raise EncodingError(f"records hold one another more than {MAX_DEPTH} deep")
        words, fields = self.words(table, index), {}
        for name, at, read in _readers(self.version, table):
            fields[name] = words[at] if read is _as_it_is else read(self, words[at])
        made = TABLES[table].record(**fields)
        self._depth -= 1
        self._count(1)
        self._records[table, index] = made, self._unfolded - before
        return made

    def _count(self, items: int) -> None:
        """Count decoded items against the limit. Sharing lets a small block stand for many."""
        self._unfolded += items
        if self._unfolded > self._most:
            raise EncodingError(f"the block unfolds into more than {self._most:,} items")

    def field(self, kind: Field, word: int) -> Any:
        """Return the value that one word stands for."""
        return _reader(kind)(self, word)

    def _dim(self, word: int) -> Dim:
        if word & 1:
            dim: Dim = _pick(self.expressions, word >> 1, "expression")
            return dim
        return word >> 1

    def _bytes(self, word: int) -> bytes:
        if word not in self._strings:
            start, length = self.words("spans", word)
            address = self.address("data", start, length)
            self._strings[word] = self.data[address : address + length]
        self._count(len(self._strings[word]) // 64)
        return self._strings[word]

    def _text(self, word: int) -> str:
        return self._bytes(word).decode("utf-8", "surrogatepass")

    def _list(self, read: "_Reader", word: int) -> tuple[Any, ...]:
        if known := self._lists.get((read, word)):
            self._count(known[1])
            return known[0]
        before, words = self._unfolded, self.words("lists", *self.words("spans", word))
        self._count(len(words) // 4)
        items = tuple([read(self, each) for each in words])
        if self._depth:  # Otherwise each record in it has restarted the count.
            self._lists[read, word] = items, self._unfolded - before
        return items

    def _expression(self, name: int, left_word: int, right_word: int) -> Dim:
        function, left, right = self._text(name), self._dim(left_word), self._dim(right_word)
        if function in symbolic.FUNCTIONS or function in ("+", "*"):
            return symbolic.combine(function, left, right)
        return symbolic.symbol(function)


@lru_cache(256)
def _unpacker(words: int) -> Callable[[bytes, int], tuple[int, ...]]:
    return struct.Struct(f"<{words}q").unpack_from


def _as_it_is(block: EncodedBlock, word: int) -> int:
    return word


_Reader = Callable[[EncodedBlock, int], Any]
"""Returns the value that a word stands for."""
_SCALAR_READERS: dict[Field, _Reader] = {
    Scalar.INT: _as_it_is,
    Scalar.BOOL: lambda _, word: bool(word),
    Scalar.DIM: EncodedBlock._dim,
    Scalar.TEXT: EncodedBlock._text,
    Scalar.DTYPE: lambda block, word: DTYPES[block._text(word)],
    Scalar.BYTES: EncodedBlock._bytes,
}


@cache
def _reader(kind: Field) -> _Reader:
    match kind:
        case Scalar():
            return _SCALAR_READERS[kind]
        case Ref(table, optional=True):
            return lambda block, word: None if word == schema.ABSENT else block.record(table, word)
        case Ref(table):
            return lambda block, word: block.record(table, word)
        case OneOf():
            return lambda block, word: block.record(*kind.split(word))
        case ListOf(item):
            read = _reader(item)
            return lambda block, word: block._list(read, word)
    members = list(kind)
    return lambda _, word: _pick(members, word, kind.__name__)


@cache
def _readers(version: int, table: str) -> list[tuple[str, int, _Reader]]:
    """Return the name, the place in a row and the reader of each field that records still have."""
    stored = enumerate(schema.LAYOUTS[version][table].fields.items())
    return [
        (name, at, _reader(kind)) for at, (name, kind) in stored if name in TABLES[table].fields
    ]


def _pick(items: list[Any], index: int, what: str) -> Any:
    if not 0 <= index < len(items):
        raise EncodingError(f"there is no {what} {index}")
    return items[index]


def _read_header(data: bytes) -> tuple[int, dict[str, tuple[int, int]]]:
    """Return the version, and each table's offset and number of rows."""
    if len(data) < schema.HEADER.size or not data.startswith(schema.MAGIC):
        raise EncodingError("not an encoded function")
    _, version, size = schema.HEADER.unpack_from(data)
    if version not in schema.LAYOUTS:
        raise EncodingError(f"the encoding has version {version}, not {schema.VERSION}")
    if size != len(data):
        raise EncodingError(f"the header says {size} bytes, but there are {len(data)}")
    tables = schema.LAYOUTS[version]
    end = schema.HEADER.size + schema.DIRECTORY_ENTRY.size * len(tables)
    if size < end:
        raise EncodingError("not an encoded function")
    entries = schema.DIRECTORY_ENTRY.iter_unpack(data[schema.HEADER.size : end])
    directory = dict(zip(tables, entries, strict=True))
    for name, (offset, rows) in directory.items():
        if offset < end or rows < 0 or offset + rows * tables[name].row_size > size:
            raise EncodingError(f"the table {name} lies outside the block")
    return version, directory


def decode(data: bytes, is_fresh: bool = False) -> Module:
    """Return the verified module in a block, or raise ``EncodingError``.

    One that ``is_fresh`` from the encoder is verified only in strict mode.
    """
    try:
        module: Module = EncodedBlock(data).record("module", 0)
        if not is_fresh or is_set("PIJIT_STRICT"):
            verify(module)
    except EncodingError:
        raise
    except (LookupError, ValueError, ArithmeticError, RecursionError) as error:
        raise EncodingError(f"a record is malformed: {error!r:.200}") from None
    return module
