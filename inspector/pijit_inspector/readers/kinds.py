"""Tells what a file is from its content."""

import re
from enum import Enum

from pijit.trace.format import APPLICATION_ID
from pijit_inspector.readers.archives import is_archive
from pijit_inspector.readers.files import InputFile


class Kind(Enum):
    TRACE = "pijit trace"
    SNAPSHOT = "pijit snapshot"
    PRINTED = "stage that dump printed of another tool's files"
    ARCHIVE = "archive"
    TORCH = "TORCH_TRACE log"
    MINDSPORE = "MindSpore graph"
    CHROME = "Chrome trace"
    PYPTO_SWIMLANE = "PyPTO swimlane"
    PYPTO_GRAPH = "PyPTO graph"
    PYPTO_TEXT = "PyPTO text graph"
    PYPTO_CORES = "PyPTO per-core list"
    PYPTO_TOPOLOGY = "PyPTO task list"


_IN_JSON = {
    Kind.PRINTED: r'\A\s*\{\s*"stage"\s*:\s*"[^"]*",\s*"source"\s*:',
    Kind.SNAPSHOT: r'\A\s*\{\s*"stage"\s*:',
    Kind.PYPTO_SWIMLANE: r'"event-hint"|"Machine View"|"fanout-hint"',
    Kind.CHROME: r'"traceEvents"\s*:|"ph"\s*:\s*"\w"',
    Kind.PYPTO_GRAPH: r'"(?:curr_funcmagic|entryhash|funcmagic|func_magicname)"\s*:',
    Kind.PYPTO_CORES: r'"blockIdx"\s*:',
}
_IN_TEXT = {
    Kind.TORCH: r'^\S{0,30}[A-Z]\d{4} [\d:.]{8,20} +\d+ .{1,400}?:\d+\] \{"',
    Kind.MINDSPORE: r"^# ?IR entry *:|^subgraph @",
    Kind.PYPTO_TEXT: r"^Function \S{1,2000}\[\d+\] \d+ \w+ \w+ \{",
    Kind.PYPTO_TOPOLOGY: r'^"?seqNo"?[,;\t] ?"?taskId',
    Kind.SNAPSHOT: r"""\A\s*(?:# graph |graph ['"])""",
}
_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*[\[{\]])')


def _first(patterns: dict[Kind, str], text: str) -> Kind | None:
    found = (kind for kind, pattern in patterns.items() if re.search(pattern, text, re.MULTILINE))
    return next(found, None)


def kind_of(file: InputFile, thorough: bool = False) -> Kind | None:
    """JSON may have its telling key anywhere, so ``thorough`` looks past the start."""
    start = file.start
    if start[:16] == b"SQLite format 3\0" and start[68:72] == APPLICATION_ID.to_bytes(4):
        return Kind.TRACE
    if is_archive(start):
        return Kind.ARCHIVE
    head = file.head()
    if not _JSON_START.match(head):
        return _first(_IN_TEXT, head)
    found, before = _first(_IN_JSON, head), ""
    for block in file.blocks() if thorough and not found else ():
        if found := _first(_IN_JSON, before[-100:] + block):
            break
        before = block
    return found
