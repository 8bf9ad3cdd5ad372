"""How XLA writes HLO, and how an instruction leads through the frame tables to its source."""

import re
from collections.abc import Iterable
from functools import cache

from pijit.trace.events import FUNCTION
from pijit_inspector.queries.store.notations import Located, Place, Resolver, SourceTexts
from pijit_inspector.readers.ssa.parsing import SsaNotation
from pijit_inspector.readers.ssa.syntax import STRING, Printed, Statement, Syntax, located

_TABLE = re.compile(
    r"^(?:FileNames|FunctionNames|FileLocations|StackFrames)\n(?:[0-9]+ .*\n)*\n*", re.MULTILINE
)
_FILE_NAMES = re.compile(r"^FileNames\n(?:[0-9]+ .*\n)*", re.MULTILINE)
_FILE_NAME = re.compile(r'^([0-9]+) "(.*)"$', re.MULTILINE)
_LOCATION = re.compile(r"^([0-9]+) \{file_name_id=([0-9]+) .*?\bline=([0-9]{1,9})", re.MULTILINE)
_FRAME = re.compile(
    r"^([0-9]{1,9}) \{file_location_id=([0-9]+)(?: parent_frame_id=([0-9]{1,9}))?", re.MULTILINE
)
_SOURCE_FILE = re.compile(r'source_file="([^"\n]*)"(?: source_line=([0-9]{1,9}))?')
_MODULE_NAME = re.compile(r"^HloModule ([^\s,]+)", re.MULTILINE)
_LAYOUT = re.compile(r"\{[^{}]*\}|/\*index=\d+\*/")


def _file_names(table: str) -> dict[str, str]:
    return dict(_FILE_NAME.findall(match[0])) if (match := _FILE_NAMES.search(table)) else {}


class HloSyntax(Syntax):
    name = "hlo"
    VALUE = re.compile(rf"{STRING}|[\w.-]+[=(\[]|%?([A-Za-z_][\w.-]*)")
    INCIDENTAL = re.compile(".")
    NOISE = re.compile(rf",? metadata=\{{(?:{STRING}|[^\"}}])*\}}|/\*index=\d+\*/|[\w.-]+: ")
    REFERENCE = re.compile(r'(stack_frame_id=[0-9]{1,9}|source_file="[^"\n]*" source_line=[0-9]+)')
    _INSTRUCTION = re.compile(r"\s+(ROOT )?%?([\w.-]+) = ((.*?) ?(?<![\w:}])([a-z][\w-]*)\(.*)")
    _COMPUTATION = re.compile(r"(ENTRY )?%?([\w.-]+)( .*)?\{$")
    _COUNTED = re.compile(r"\n +(?:ROOT )?%?[\w.-]+ = ")

    def statement(self, row: str) -> Statement | None:
        if match := self._INSTRUCTION.match(row):
            body = (match[1] or "") + match[3]
            return Statement(match[5], [match[2]], body, _LAYOUT.sub("", match[4]))
        if not row.startswith("HloModule") and (match := self._COMPUTATION.match(row)):
            body = (match[1] or "") + (match[3] or "")
            return Statement("computation", [match[2]], body, kind=FUNCTION)
        return None

    def resolver(self, table: str, sources: SourceTexts) -> Resolver:
        files = _file_names(table)
        places = {n: (files.get(file, ""), int(line)) for n, file, line in _LOCATION.findall(table)}
        frames = {int(n): (place, int(parent or 0)) for n, place, parent in _FRAME.findall(table)}
        # The first frame has no parent. Some releases print every parent's number one too high.
        excess = frames[1][1] if 1 in frames else 0

        @cache
        def resolve(reference: str) -> Located:
            if match := _SOURCE_FILE.match(reference):
                return located([(match[1], int(match[2] or 0))])
            chain: list[Place] = []
            number = int(reference.partition("=")[2])
            while number in frames:
                place, parent = frames[number]
                chain.append(places.get(place, ("", 0)))
                number = parent - excess if parent - excess < number else 0
            return located(chain)

        return resolve

    def paths(self, text: str) -> Iterable[str]:
        return {path for path, _ in _SOURCE_FILE.findall(text)}

    def paths_in_table(self, table: str) -> Iterable[str]:
        return _file_names(table).values()

    def split(self, text: str) -> Printed:
        name = _MODULE_NAME.search(text)
        text = text[name.start() :] if name else text
        program = _TABLE.sub("", text).strip("\n")
        is_cut = (
            not re.search(r"^ENTRY (?s:.*)^\}", program, re.MULTILINE) and "\n}" not in program[-2:]
        )
        is_cut |= program.count("{\n") > program.count("\n}")
        functions = {name[1] if name else "module": program}
        return Printed(functions, "".join(_TABLE.findall(text)), is_cut=is_cut)


HLO = HloSyntax()
NOTATION = SsaNotation(HLO)
