"""Writes a tiled module as bytes. Equal records are stored once, so equal kernels share code."""

import struct
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

from pijit.encoding import schema
from pijit.encoding.schema import TABLES, Field, ListOf, OneOf, Ref, Scalar
from pijit.ir.symbolic import Dim, Factor
from pijit.ir.types import DTYPE_NAMES
from pijit.program.module import Module

_LARGE = 1 << 62
"""A constant this large has no bit to spare for its tag, so it is stored as an expression."""


class _Encoder:
    """The tables of a block as they are filled."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[tuple[int, ...], int]] = {name: {} for name in TABLES}
        self.lists: list[int] = []
        self.data = bytearray()
        self.spans: dict[bytes | tuple[int, ...], int] = {}
        self.shapes: dict[tuple[Dim, ...], int] = {}
        self.seen: dict[int, int] = {}

    def row(self, table: str, *words: int) -> int:
        """Add a row unless an equal one exists, and return its number."""
        return self.rows[table].setdefault(words, len(self.rows[table]))

    def record(self, table: str, value: Any) -> int:
        """Add a record and all that it holds, and return its row."""
        row = self.seen.get(id(value))
        if row is None:
            words = [write(self, getattr(value, name)) for name, write in _writers(table)]
            row = self.seen[id(value)] = self.row(table, *words)
        return row

    def span(self, items: bytes | tuple[int, ...]) -> int:
        """Add a run to its pool unless it is there, and return its row of ``spans``."""
        if items not in self.spans:
            pool: Any = self.data if isinstance(items, bytes) else self.lists
            self.spans[items] = self.row("spans", len(pool), len(items))
            pool.extend(items)
        return self.spans[items]

    def text(self, value: str) -> int:
        return self.span(value.encode("utf-8", "surrogatepass"))

    def expression(self, function: str, left: int = 0, right: int = 0) -> int:
        return 2 * self.row("expressions", self.text(function), left, right) + 1

    def dim(self, value: Dim) -> int:
        """Return the word for a size: even for a constant, and odd for an expression."""
        if isinstance(value, int):
            if -_LARGE <= value < _LARGE:
                return 2 * value
            high = self.expression("*", self.dim(value // _LARGE), self.dim(_LARGE // 2))
            return self.expression("+", self.expression("+", high, high), 2 * (value % _LARGE))
        terms = []
        for factors, coefficient in value.terms:
            parts = [self.dim(coefficient)] if coefficient != 1 or not factors else []
            parts += map(self.factor, factors)
            terms.append(reduce(lambda a, b: self.expression("*", a, b), parts))
        return reduce(lambda a, b: self.expression("+", a, b), terms)

    def dims(self, values: Sequence[Dim]) -> int:
        """Return the span of a shape or the like. The same few come again and again."""
        if (values := tuple(values)) not in self.shapes:
            self.shapes[values] = self.span(tuple(map(self.dim, values)))
        return self.shapes[values]

    def factor(self, factor: Factor) -> int:
        if isinstance(factor, str):
            return self.expression(factor)
        return self.expression(factor.function, self.dim(factor.left), self.dim(factor.right))

    def contents(self, table: str) -> bytes:
        if table == "data":
            return bytes(self.data)
        words = self.lists if table == "lists" else [w for row in self.rows[table] for w in row]
        return struct.pack(f"<{len(words)}q", *words)


_Writer = Callable[[_Encoder, Any], int]
"""Returns the word that stands for a value."""
_SCALAR_WRITERS: dict[Field, _Writer] = {
    Scalar.INT: lambda _, value: int(value),
    Scalar.BOOL: lambda _, value: int(value),
    Scalar.DIM: _Encoder.dim,
    Scalar.TEXT: _Encoder.text,
    Scalar.DTYPE: lambda encoder, value: encoder.text(DTYPE_NAMES[value]),
    Scalar.BYTES: _Encoder.span,
}


def _writer(kind: Field) -> _Writer:
    match kind:
        case Scalar():
            return _SCALAR_WRITERS[kind]
        case Ref(table):
            return lambda encoder, x: schema.ABSENT if x is None else encoder.record(table, x)
        case OneOf(tables):
            return partial(_write_one_of, tables)
        case ListOf(Scalar.DIM):
            return _Encoder.dims
        case ListOf(item):
            write = _writer(item)
            return lambda encoder, items: encoder.span(tuple([write(encoder, x) for x in items]))
    members = list(kind)
    return lambda _, member: members.index(member)


def _write_one_of(tables: tuple[str, ...], encoder: _Encoder, value: Any) -> int:
    table = schema.TABLE_OF[type(value)]
    return encoder.record(table, value) * len(tables) + tables.index(table)


@cache
def _writers(table: str) -> list[tuple[str, _Writer]]:
    """Return each field's name and writer, which are chosen once and not for each word."""
    return [(name, _writer(kind)) for name, kind in TABLES[table].fields.items()]


def encode(module: Module) -> bytes:
    """Return a module's bytes, in the current version of the format."""
    encoder = _Encoder()
    encoder.record("module", module)
    offset = schema.HEADER.size + schema.DIRECTORY_ENTRY.size * len(TABLES)
    directory, tables = [], []
    for table in TABLES.values():
        tables.append(encoder.contents(table.name))
        directory.append(schema.DIRECTORY_ENTRY.pack(offset, len(tables[-1]) // table.row_size))
        offset += len(tables[-1])
    return b"".join([schema.HEADER.pack(schema.MAGIC, schema.VERSION, offset), *directory, *tables])
