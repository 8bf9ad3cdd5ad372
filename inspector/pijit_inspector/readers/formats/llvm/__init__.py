"""LLVM's IR and machine IR, as files and as pass logs.

``reader.py`` follows the banners, ``syntax.py`` describes the text, ``metadata.py`` looks up source
lines, and ``loops.py`` judges the passes that print only one loop.
"""

from pijit_inspector.readers.kinds import DumpFormat, FileKind
from pijit_inspector.readers.naming import stage_files

LOG = FileKind("LLVM pass log", in_text=r"\*\*\* IR Dump (?:After|Before|At) ", mark="*** IR Dump ")
MODULE = FileKind(
    "LLVM module",
    in_text=r'^; ModuleID = |^target (?:triple|datalayout) = "|^define [^@\n]{1,400}@[^\s(]+\(',
    notation="llvm",
)
FORMAT = DumpFormat(
    "LLVM",
    "LLVM dump",
    (LOG, MODULE),
    rank=8,
    file_names=r".*\.ll",
    notations={"llvm": "syntax:IR_NOTATION", "mir": "syntax:MACHINE_NOTATION"},
    companions=stage_files,
)
