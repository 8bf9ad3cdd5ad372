"""The kinds of file that the inspector writes, and how each is known again by its contents."""

import os
import re
from typing import NamedTuple

from pijit.utils.text import decode_text

SAVED_MARK = "# Saved by pijit-inspect."
"""The last line of a pane that was saved as text. To the SSA parser it is a comment."""
SAVED_KEY = {"saved_by": "pijit-inspect"}
"""The first key of a pane that was saved as JSON."""
OUTPUTS_MARK = "Outputs of pijit-inspect run."
"""The last words of an archive's comment, with which a zip file ends."""
ARRAYS_MARK = "Values saved by pijit-inspect."
ARRAY_MARK = " " * 320
"""An ``.npy`` file has no place for words, but its header may end with any number of spaces."""
_BYTES_READ = 8192


class OutputKind(NamedTuple):
    """A kind of output. ``start`` is a pattern for its first text, and ``end`` its last bytes."""

    name: str
    start: str = ""
    end: bytes = b""


REPORT = OutputKind(
    "an HTML report",
    r'<!DOCTYPE html>\n<html lang="en"><head>(?s:.*)\n</style>\n<title>pijit: ',
)
PERFETTO = OutputKind(
    "a Perfetto export",
    r'\{"displayTimeUnit": "ns", "otherData": \{"note": "(?:from|simulated) ',
)
DOT = OutputKind("a DOT export", r"digraph pijit \{\n  node \[shape=box, fontname=monospace\];\n")
TEXT_DUMP = OutputKind("a text dump", r"# (?:graph \d+|no graph): .*, .*, stage .+\n")
JSON_DUMP = OutputKind(
    "a JSON dump",
    r'\{\n  "stage": ".*",\n(?:  "\w+": .*,\n)*  "graphs": \[\n    \{\n'
    r'      "graph": \w+,\n      "name": ".*",\n      "data": ',
)
STAGE_DIFF = OutputKind(
    "a diff of two stages", r'# graph \d+: .*, .+ against .+\n|\{\n  "diff_of": '
)
OUTPUTS = OutputKind("an .npz of outputs", end=OUTPUTS_MARK.encode())
ARRAY = OutputKind("a saved array", rf".NUMPY(?s:.*?)\}}{ARRAY_MARK} *\n")
ARRAYS = OutputKind("an .npz of values", end=ARRAYS_MARK.encode())
TEXT_PANE = OutputKind("a text pane", end=SAVED_MARK.encode())
JSON_PANE = OutputKind("a JSON pane", r'\{\n  "saved_by": "pijit-inspect",\n')
_KINDS = (
    *(REPORT, PERFETTO, DOT, TEXT_PANE, TEXT_DUMP, JSON_DUMP, STAGE_DIFF, JSON_PANE),
    *(OUTPUTS, ARRAY, ARRAYS),
)


def output_kind_of(path: str) -> OutputKind | None:
    """Tell which kind a regular file is. None if the inspector did not write it."""
    with open(path, "rb") as file:
        start = decode_text(file.read(_BYTES_READ))
        file.seek(max(file.seek(0, os.SEEK_END) - _BYTES_READ, 0))
        end = file.read(_BYTES_READ).rstrip()
    for kind in _KINDS:
        if re.match(kind.start, start) and end.endswith(kind.end):
            return kind
    return None
