"""Makes a compile of each series of numbered files, with a stage for each file."""

from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.kinds import Found
from pijit_inspector.readers.ssa import folders
from pijit_inspector.readers.ssa.parsing import SsaNotation
from pijit_inspector.readers.ssa.syntax import Syntax

NOTATION = SsaNotation(Syntax())


def read(dump: Dump, found: Found) -> None:
    folders.read_files(dump, found)
