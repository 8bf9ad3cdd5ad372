"""What numba prints under ``NUMBA_DEBUG_PRINT_AFTER``. Start with ``reader.py``."""

from pijit_inspector.readers.kinds import DumpFormat, FileKind

LOG = FileKind(
    "numba pass log", in_text=r"^-*\S{1,2000}: \w+: (?:AFTER|BEFORE) [\w ]+-*$", mark=": AFTER "
)
FORMAT = DumpFormat("numba", LOG.name, (LOG,), rank=6, notations={"numba": "syntax:NOTATION"})
