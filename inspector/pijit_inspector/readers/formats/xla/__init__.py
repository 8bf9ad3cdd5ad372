"""XLA's HLO, as one file or a folder from ``--xla_dump_to``. Start with ``reader.py``."""

import re

from pijit_inspector.readers.io.files import InputFile
from pijit_inspector.readers.kinds import DumpFormat, FileKind, Found

HLO = FileKind("HLO module", in_text=r"^HloModule \S", notation="hlo")
MODULE_NAME = re.compile(r"(?:\d+\.)?module_\d{4,9}")


def _beside_modules(found: Found) -> list[InputFile]:
    """Choose each module's input, its kernels and its reports."""
    return [
        file
        for files in found.values()
        for file in files
        if any(map(MODULE_NAME.match, file.name.parts[-2:]))
        and file.name.name.removesuffix(".gz").endswith((".ll", ".mlir", ".txt", ".ptx"))
    ]


FORMAT = DumpFormat(
    "XLA",
    "XLA dump",
    (HLO,),
    rank=5,
    file_names=r"module_\d+\..*(?:optimizations|\.after_.*)\.txt",
    notations={"hlo": "syntax:NOTATION"},
    companions=_beside_modules,
)
