"""Makes a compile of each function in numba's log. A callee is printed amid its caller's passes."""

import re
from dataclasses import dataclass

from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.formats.numba import LOG, lines
from pijit_inspector.readers.formats.numba.syntax import NUMBA
from pijit_inspector.readers.io.files import InputFile
from pijit_inspector.readers.kinds import Found
from pijit_inspector.readers.ssa import logs
from pijit_inspector.readers.ssa.pipeline import PassRun, Pipeline

_BANNER = re.compile(r"^-*([^-\s]\S*): \w+: (AFTER|BEFORE) ([\w ]*\w)-*$")
_INFERRED = (
    "numba prints no source lines. They are inferred from the bytecode offsets in its names, if "
    "the source file is found and this Python is the one that ran it. Otherwise only calls' "
    "arguments have lines."
)


@dataclass
class _Compile:
    pipeline: Pipeline
    first: tuple[str, str]
    """Its first banner. When that comes again, the function is compiled for other types."""
    table: str = ""


def _read_log(dump: Dump, file: InputFile) -> None:
    compiles: list[_Compile] = []
    latest: dict[str, _Compile] = {}
    splitter = logs.Splitter(dump)
    with dump.reading(file):
        for section in logs.sections(dump, file, ": ", _BANNER):
            function, when, name = section.banner.groups()
            if function not in latest or latest[function].first == (when, name):
                latest[function] = _Compile(Pipeline(dump, file.name.name), (when, name))
                compiles.append(latest[function])
            own, printed = latest[function], splitter.split(NUMBA, section, file, name)
            run = PassRun(name, name, function)
            if not printed.functions:
                continue
            (text,) = printed.functions.values()
            own.table = own.table or lines.table_of(function, text)
            printed = printed._replace(functions={function: text}, table=own.table)
            (own.pipeline.before if when == "BEFORE" else own.pipeline.after)(run, NUMBA, printed)
    for each in compiles:
        each.pipeline.finish()


def read(dump: Dump, found: Found) -> None:
    for file in found[LOG]:
        _read_log(dump, file)
    dump.notes.append(_INFERRED)
