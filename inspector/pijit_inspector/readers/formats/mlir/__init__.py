"""MLIR in any dialect, as files, pass logs and their folder trees.

``reader.py`` follows the banners, ``syntax.py`` describes the text, and ``locations.py`` looks up
source lines.
"""

from pijit_inspector.readers.kinds import DumpFormat, FileKind
from pijit_inspector.readers.naming import stage_files

LOG = FileKind(
    "MLIR pass log", in_text=r"// (?:-----//|\*\*\*) IR Dump (?:After|Before) ", mark=" IR Dump "
)
MODULE = FileKind(
    "MLIR module",
    in_text=r'^ {0,8}(?:(?:\w+\.)?module\b[^\n=]{0,200}(?:\{$|attributes \{)|"\w+\.[\w.]+"\(\) [<(]'
    r'|\w+\.[\w.]+ (?:\w+ ){0,3}@[\w"$.-]{1,400}[( ].*\{$|#\w+ = (?:loc\(|affine_map<|#\w+\.))',
    notation="mlir",
)
FORMAT = DumpFormat(
    "MLIR",
    "MLIR dump",
    (LOG, MODULE),
    rank=7,
    file_names=r".*\.(?:mlir|ttir|ttgir)",
    notations={"mlir": "syntax:NOTATION"},
    companions=stage_files,
)
