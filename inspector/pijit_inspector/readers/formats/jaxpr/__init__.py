"""A jaxpr, as JAX prints it. ``syntax.py`` describes the text."""

from pijit_inspector.readers.kinds import DumpFormat, FileKind
from pijit_inspector.readers.naming import stage_files

JAXPR = FileKind("jaxpr", in_text=r"^(?:let \w+ = )?\{ lambda\b", notation="jaxpr")
FORMAT = DumpFormat(
    "JAX",
    JAXPR.name,
    (JAXPR,),
    rank=9,
    file_names=r".*\.jaxpr",
    notations={"jaxpr": "syntax:NOTATION"},
    companions=stage_files,
)
