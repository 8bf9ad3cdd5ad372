"""Makes a compile of each jaxpr, or one of a numbered series of them."""

from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.kinds import Found
from pijit_inspector.readers.ssa import folders


def read(dump: Dump, found: Found) -> None:
    folders.read_files(dump, found)
    if not any(dump.paths):
        dump.notes.append("It has no source lines: print it with pretty_print(source_info=True).")
