"""The binary format, declared once for the encoder, the decoder and the disassembler.

A block is a header, a directory and tables. Everything is a little-endian 64-bit integer, except
the bytes of the ``data`` table. Records name each other by index and the directory holds offsets
from the block's start, so a block works at any address.
"""

import struct
from enum import Enum
from typing import Any, NamedTuple

from msgspec import Struct

from pijit.ir.types import TensorType
from pijit.program import control, functions, module, operations, tiles
from pijit.program.buffers import Buffer, Role
from pijit.program.cores import CoreKind
from pijit.program.tensors import LogicalTensor, MemorySpace, RawTensor, TileFormat

MAGIC = b"PIJITFN\0"
VERSION = 3
HEADER = struct.Struct("<8sqq")
"""The magic, the version and the block's size."""
DIRECTORY_ENTRY = struct.Struct("<qq")
"""A table's offset and its number of rows."""
WORD = 8
ABSENT = -1


class Scalar(Enum):
    """The kinds of field that refer to no record."""

    INT = "int"
    BOOL = "bool"
    DIM = "dim"
    """Twice a constant, or twice the index of an expression plus one."""
    TEXT = "text"
    """A row of ``spans``, as are the two below."""
    DTYPE = "dtype"
    BYTES = "bytes"


class Ref(Struct, frozen=True):
    """A field that holds a row number of another table, or ``ABSENT`` if it is optional."""

    table: str
    optional: bool = False


class OneOf(Struct, frozen=True):
    """A row of one of several tables: the row times their number, plus the table's position."""

    tables: tuple[str, ...]

    def split(self, word: int) -> tuple[str, int]:
        return self.tables[word % len(self.tables)], word // len(self.tables)


class ListOf(Struct, frozen=True):
    """A row of ``spans`` that covers words of ``lists``."""

    item: "Field"


Field = Scalar | Ref | OneOf | ListOf | type[Enum]
"""An enum is stored as its member's position."""


class Table(NamedTuple):
    """The layout of one table: the class of its records, and a word for each field."""

    name: str
    record: Any
    fields: dict[str, Field]

    @property
    def row_size(self) -> int:
        return WORD * len(self.fields) or 1


def _table(name: str, record: Any, /, **fields: Field) -> Table:
    return Table(name, record, fields)


INT, BOOL, DIM, TEXT = Scalar.INT, Scalar.BOOL, Scalar.DIM, Scalar.TEXT
INTS, DIMS, OPERAND = ListOf(INT), ListOf(DIM), Ref("operands")
_STEP_NAMES = ("runs", "reserves", "swaps", "extracts", "checks", "assumes", "branches", "loops")
STEP = OneOf((*_STEP_NAMES, "host_calls", "exits"))
STEPS, ARGUMENTS = ListOf(STEP), ListOf(Ref("arguments"))

_MODULE = (
    _table(
        "module",
        module.Module,
        name=TEXT,
        buffers=ListOf(Ref("slots")),
        outputs=INTS,
        functions=ListOf(Ref("functions")),
        steps=STEPS,
        undefined=INTS,
    ),
    _table(
        "slots",
        Buffer,
        role=Role,
        index=INT,
        size=DIM,
        type=Ref("types", optional=True),
        data=Scalar.BYTES,
        late=BOOL,
    ),
    _table(
        "types", TensorType, dtype=Scalar.DTYPE, shape=DIMS, strides=DIMS, scalar=BOOL, python=BOOL
    ),
)
_CONTROL = (
    _table("runs", control.Run, function=INT),
    _table("reserves", control.Reserve, node=INT, slot=INT, size=DIM),
    _table("swaps", control.Swap, node=INT, first=INT, second=INT),
    _table("extracts", control.Extract, node=INT, source=OPERAND, symbol=TEXT),
    _table("checks", control.Check, node=INT, source=OPERAND, that=TEXT),
    _table("assumes", control.Assume, node=INT, at_least_zero=DIM, that=TEXT),
    _table("branches", control.Branch, node=INT, source=OPERAND, then=STEPS, otherwise=STEPS),
    _table(
        "loops",
        control.Loop,
        node=INT,
        symbol=TEXT,
        start=DIM,
        stop=DIM,
        step=INT,
        source=Ref("operands", optional=True),
        body=STEPS,
        serial=BOOL,
        safepoint=Ref("exits", optional=True),
    ),
    _table(
        "exits",
        control.Exit,
        node=INT,
        number=INT,
        arguments=ARGUMENTS,
        integers=DIMS,
        is_safepoint=BOOL,
    ),
    _table(
        "host_calls",
        control.HostCall,
        node=INT,
        call=TEXT,
        arguments=ARGUMENTS,
        results=ARGUMENTS,
        symbols=ListOf(TEXT),
    ),
    _table("arguments", control.Argument, operand=OPERAND, type=Ref("types")),
)
_FUNCTIONS = (
    _table(
        "functions",
        functions.DeviceFunction,
        operations=ListOf(Ref("operations")),
        incasts=ListOf(Ref("incasts")),
        outcasts=ListOf(Ref("outcasts")),
        slots=INTS,
        symbols=ListOf(TEXT),
        most_cube_cores=DIM,
        most_vector_cores=DIM,
    ),
    _table("incasts", functions.Incast, slot=INT, operation=INT, operand=INT),
    _table(
        "outcasts", functions.Outcast, slot=INT, operation=INT, operand=INT, cover=operations.Cover
    ),
    _table(
        "operations",
        operations.Operation,
        kernel=INT,
        program=Ref("callees"),
        operands=ListOf(OPERAND),
        successors=ListOf(Ref("edges")),
    ),
    _table("operands", control.Operand, slot=INT, offset=DIM, group=INT),
    _table(
        "edges",
        operations.Edge,
        producer_operand=INT,
        consumer=INT,
        consumer_operand=INT,
        hazard=operations.Hazard,
        on_copy_out=BOOL,
    ),
)
_PROGRAMS = (
    _table("callees", tiles.TileProgram, core=CoreKind, grid=DIMS, ops=ListOf(Ref("instructions"))),
    _table(
        "instructions",
        tiles.TileOp,
        opcode=TEXT,
        result=Ref("tensors", optional=True),
        operands=ListOf(Ref("tensors")),
        axis=INT,
        scalar=DIM,
        value=Scalar.BYTES,
        combine=TEXT,
    ),
    _table(
        "tensors",
        LogicalTensor,
        magic=INT,
        raw=Ref("raw_tensors"),
        offset=DIMS,
        shape=INTS,
        valid=DIMS,
        to_be=MemorySpace,
    ),
    _table(
        "raw_tensors",
        RawTensor,
        magic=INT,
        dtype=Scalar.DTYPE,
        shape=DIMS,
        strides=DIMS,
        memory=MemorySpace,
        address=INT,
        format=TileFormat,
    ),
)
_POOLS = (
    # A symbol is its own name in ``function``. Operands come before the rows that use them.
    _table("expressions", None, function=TEXT, left=DIM, right=DIM),
    _table("spans", None, start=INT, length=INT),
    _table("lists", None, word=INT),
    _table("data", None),
)
TABLES = {table.name: table for table in _MODULE + _CONTROL + _FUNCTIONS + _PROGRAMS + _POOLS}
TABLE_OF = {table.record: table.name for table in TABLES.values()}


def _with_columns(table: Table, **columns: tuple[int, Field]) -> Table:
    """Return the table with more fields, each given with its final position."""
    fields = list(table.fields.items())
    for name, (position, kind) in columns.items():
        fields.insert(position, (name, kind))
    return table._replace(fields=dict(fields))


_STEPS_OF_VERSION_2 = ListOf(OneOf((*_STEP_NAMES, "host_calls")))
_TABLES_SINCE_VERSION_3 = {"exits"}
_FIELDS_SINCE_VERSION_3 = {("loops", "safepoint")}


def _as_in_version_2(table: Table) -> Table:
    """Return a table without the fields and the kinds of step that came later."""
    fields = {
        name: _STEPS_OF_VERSION_2 if kind == STEPS else kind
        for name, kind in table.fields.items()
        if (table.name, name) not in _FIELDS_SINCE_VERSION_3
    }
    return table._replace(fields=fields)


_TABLES_OF_VERSION_2 = {
    name: _as_in_version_2(table)
    for name, table in TABLES.items()
    if name not in _TABLES_SINCE_VERSION_3
} | {
    "functions": _with_columns(
        TABLES["functions"],
        no_predecessors=(1, INTS),
        no_successors=(2, INTS),
        first_tasks=(3, DIMS),
        workspace_bytes=(8, INT),
    ),
    "operations": _with_columns(TABLES["operations"], predecessors=(3, INT)),
}
LAYOUTS = {2: _TABLES_OF_VERSION_2, VERSION: TABLES}
"""The tables of each version that can be read, since traces and snapshots keep their bytes. The
extra fields of version 2 follow from the edges and buffers, so the decoder skips them."""
