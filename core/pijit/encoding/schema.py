"""The binary format, declared once for the encoder, the decoder and the disassembler.

A block is a header, a directory and tables. Everything is a little-endian 64-bit integer, except
the bytes of the ``data`` table. Records name each other by index and the directory holds offsets
from the block's start, so a block works at any address.
"""

import struct
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from pijit.fusion.kernels import Buffer, Core, Role
from pijit.ir.types import TensorType
from pijit.tiling.program import (
    Edge,
    Hazard,
    LogicalTensor,
    Memory,
    Operand,
    Operation,
    RawTensor,
    TiledFunction,
    TileOp,
    TileProgram,
)

MAGIC = b"PIJITFN\0"
VERSION = 1
HEADER = struct.Struct("<8sqq")
"""The magic, the version and the block's size."""
DIRECTORY_ENTRY = struct.Struct("<qq")
"""A table's offset and its number of rows."""
WORD = 8
ABSENT = -1


class Scalar(Enum):
    INT = "int"
    BOOL = "bool"
    DIM = "dim"
    """Twice a constant, or twice the index of an expression plus one."""
    TEXT = "text"
    """A row of ``spans``, as are the two below."""
    DTYPE = "dtype"
    BYTES = "bytes"


@dataclass(frozen=True)
class Ref:
    table: str
    optional: bool = False


@dataclass(frozen=True)
class ListOf:
    """A row of ``spans`` that covers words of ``lists``."""

    item: "Field"


Field = Scalar | Ref | ListOf | type[Enum]
"""An enum is stored as its member's position."""


class Table(NamedTuple):
    name: str
    record: Any
    fields: dict[str, Field]

    @property
    def row_size(self) -> int:
        return WORD * len(self.fields) or 1


def _table(name: str, record: Any, /, **fields: Field) -> Table:
    return Table(name, record, fields)


INT, DIM, DIMS = Scalar.INT, Scalar.DIM, ListOf(Scalar.DIM)

TABLES = {
    table.name: table
    for table in (
        _table(
            "function",
            TiledFunction,
            name=Scalar.TEXT,
            buffers=ListOf(Ref("buffers")),
            outputs=ListOf(INT),
            operations=ListOf(Ref("operations")),
            edges=ListOf(Ref("edges")),
        ),
        _table(
            "buffers",
            Buffer,
            role=Role,
            index=INT,
            size=INT,
            type=Ref("types", optional=True),
            data=Scalar.BYTES,
        ),
        _table(
            "types", TensorType, dtype=Scalar.DTYPE, shape=DIMS, strides=DIMS, scalar=Scalar.BOOL
        ),
        _table(
            "operations",
            Operation,
            kernel=INT,
            program=Ref("callees"),
            operands=ListOf(Ref("operands")),
        ),
        _table("operands", Operand, buffer=INT, offset=DIM),
        _table(
            "edges",
            Edge,
            producer=INT,
            producer_operand=INT,
            consumer=INT,
            consumer_operand=INT,
            hazard=Hazard,
        ),
        _table("callees", TileProgram, core=Core, grid=DIMS, ops=ListOf(Ref("instructions"))),
        _table(
            "instructions",
            TileOp,
            opcode=Scalar.TEXT,
            result=Ref("tensors", optional=True),
            operands=ListOf(Ref("tensors")),
            axis=INT,
            scalar=DIM,
            value=Scalar.BYTES,
        ),
        _table(
            "tensors",
            LogicalTensor,
            magic=INT,
            raw=Ref("raw_tensors"),
            offset=DIMS,
            shape=ListOf(INT),
            valid=DIMS,
        ),
        _table(
            "raw_tensors",
            RawTensor,
            magic=INT,
            dtype=Scalar.DTYPE,
            shape=DIMS,
            strides=DIMS,
            memory=Memory,
            address=INT,
        ),
        # A symbol is its own name in ``function``. Operands come before the rows that use them.
        _table("expressions", None, function=Scalar.TEXT, left=DIM, right=DIM),
        _table("spans", None, start=INT, length=INT),
        _table("lists", None, word=INT),
        _table("data", None),
    )
}
