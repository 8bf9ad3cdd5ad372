"""Names every byte of an encoded function."""

from collections.abc import Iterator
from enum import Enum
from typing import Any, NamedTuple

from pijit.encoding import schema
from pijit.encoding.decoder import Block
from pijit.encoding.schema import TABLES, Field, ListOf, OneOf, Ref, Scalar
from pijit.ir.types import DTYPE_NAMES

POOLS = ("spans", "lists", "data")


class Row(NamedTuple):
    start: int
    end: int
    table: str
    number: int | None
    """None for the header, and for a pool, which is shown as a whole."""
    fields: dict[str, Any]


def _shown(block: Block, kind: Field, word: int) -> Any:
    match kind:
        case Ref(table):
            return None if word == schema.ABSENT else f"{table}[{word}]"
        case OneOf():
            return "{}[{}]".format(*kind.split(word))
        case ListOf(item):
            words = block.words("lists", *block.words("spans", word))
            return [_shown(block, item, each) for each in words]
        case Scalar.DTYPE:
            return DTYPE_NAMES[block.field(kind, word)]
        case Scalar.BYTES:
            return block.field(kind, word).hex()
        case Scalar.DIM if word & 1:
            return str(block.field(kind, word))
    value = block.field(kind, word)
    return value.value if isinstance(value, Enum) else value


def disassemble(data: bytes) -> Iterator[Row]:
    """Rows that cover the block from its first byte to its last."""
    block = Block(data)
    yield Row(0, schema.HEADER.size, "header", None, {"version": schema.VERSION, "size": len(data)})
    start = schema.HEADER.size
    for number, (name, (offset, count)) in enumerate(block.directory.items()):
        end = start + schema.DIRECTORY_ENTRY.size
        yield Row(start, end, "directory", number, {"table": name, "offset": offset, "rows": count})
        start = end
    for name, (offset, count) in block.directory.items():
        table = TABLES[name]
        if name in POOLS:
            yield Row(offset, offset + count * table.row_size, name, None, {"rows": count})
            continue
        for number in range(count):
            pairs = zip(table.fields.items(), block.words(name, number), strict=True)
            fields = {field: _shown(block, kind, word) for (field, kind), word in pairs}
            start = block.address(name, number)
            yield Row(start, start + table.row_size, name, number, fields)
