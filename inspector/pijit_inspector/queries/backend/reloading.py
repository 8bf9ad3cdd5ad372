"""What a ``fused`` or ``tiled`` listing needs beside it, so that its file can be loaded again.

Those listings leave out much, such as how loops carry their values. So a file of one ends with a
comment that holds the graph which it was made from, and the device.
"""

import base64
import re
import zlib
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from pijit.trace.events import Replay
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.stage_shapes import stored_data
from pijit_inspector.queries.store.trace import Trace

DERIVED_STAGES = ("fused", "tiled")
MARK = "# To load this again: "
MAX_BYTES = 256 << 20
NODE = re.compile(r"\s*(%(\d{1,10}) = .*?)(?:  (?:->|<-|#) .*)?")
"""A node's line in ``fused``. Its first group is as a graph has it."""


class Basis(Struct):
    graph: Any
    replay: Replay | None
    checksums: list[int]
    """Of each line that is neither blank nor a comment, by which an edit is noticed."""


def checksum(line: str) -> int:
    return zlib.crc32(" ".join(line.partition("  #")[0].split()).encode(errors="replace")) & 0xFFFF


def is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def comment_for(trace: Trace, compile: int, stage: str) -> Iterable[str]:
    """Return the line to put after a listing, if that stage needs one."""
    fused, graph = stages.stored_stage(trace, compile, "fused"), trace.graph_of(compile)
    if not (stage in DERIVED_STAGES and trace.holds(Part.IR) and fused and graph):
        return ()
    replay = trace.reader.blob(graph.replay, Replay) if graph.replay else None
    lines = (each.text for each in stages.listing(trace, compile, stage))
    sums = [checksum(each) for each in lines if is_code(each)]
    basis = Basis(stored_data(trace, fused)["graph"], replay, sums)
    return [MARK + base64.b64encode(zlib.compress(msgspec.json.encode(basis), 9)).decode()]


def basis_of(comment: str) -> Basis:
    """Read such a line, or raise ``ValueError``."""
    try:
        stream = zlib.decompressobj()
        data = stream.decompress(base64.b64decode(comment.strip().removeprefix(MARK)), MAX_BYTES)
        return msgspec.json.decode(data, type=Basis)
    except (ValueError, zlib.error, RecursionError):
        raise ValueError("this comment, which holds the graph, is damaged") from None
