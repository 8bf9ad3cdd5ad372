"""Follows each instruction from the op that it serves, through LLVM, into the assembly.

An instruction of the IR may end in a comment that names its *place*. Only for a listing are those
made into LLVM's line and column numbers, which come out as ``.loc`` directives and change no code.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FUNCTION = re.compile(r"^(define [^\n]*) \{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_COMMENT = re.compile(r" ; at (\d+):(\d+)$")
_LOC = re.compile(r"\t\.loc\t\d+ (\d+) (\d+)")
_DIRECTIVE = re.compile(r"^\t\.(?:loc\t|file\t\d|cfi_).*\n", re.MULTILINE)
_DEBUG_LABEL = re.compile(r"\.?L(?:tmp|func_begin)\d+:")
_UNIT, _FILE, _TYPE, _VERSION, _FIRST = range(100_000, 100_005)
"""Numbers of metadata, clear of any that the IR has."""
_METADATA = f"""
!llvm.dbg.cu = !{{!{_UNIT}}}
!llvm.module.flags = !{{!{_VERSION}}}
!{_UNIT} = distinct !DICompileUnit(language: 2, file: !{_FILE}, emissionKind: DebugDirectivesOnly)
!{_FILE} = !DIFile(filename: "places", directory: "")
!{_TYPE} = !DISubroutineType(types: !{{}})
!{_VERSION} = !{{i32 2, !"Debug Info Version", i32 3}}
"""


class NodePlace(NamedTuple):
    """A step of the control program, by the id of its node."""

    node: int

    def __str__(self) -> str:
        return f" ; at {self.node + 1}:1"


class TilePlace(NamedTuple):
    """A tile op, by the magic of its result."""

    kernel: int
    """It means something only in the control program, since kernels may share a function."""
    magic: int

    def __str__(self) -> str:
        return f" ; at {self.kernel + 1}:{self.magic + 2}"


Place = NodePlace | TilePlace


def _place(match: re.Match[str]) -> Place | None:
    """Return the place of a line and a column. LLVM gives 0 to what serves several, or none."""
    line, column = int(match[1]), int(match[2])
    if not line or not column:
        return None
    return NodePlace(line - 1) if column == 1 else TilePlace(line - 1, column - 2)


def with_locations(text: str) -> str:
    """Return IR in which each place is a debug location."""
    metadata: list[str] = []

    def add(node: str) -> str:
        metadata.append(f"!{_FIRST + len(metadata)} = {node}")
        return f"!{_FIRST + len(metadata) - 1}"

    def located(function: re.Match[str]) -> str:
        if " ; at " not in function[2]:
            return function[0]
        fields = f"file: !{_FILE}, type: !{_TYPE}, spFlags: DISPFlagDefinition, unit: !{_UNIT}"
        scope, known = add(f'distinct !DISubprogram(name: "f", {fields})'), dict[str, str]()
        lines = [f"{function[1]} !dbg {scope} {{"]
        for line in function[2].splitlines():
            instruction, _, place = line.partition(" ; at ")
            if line.startswith("  ") and not line.startswith("  ;"):
                if place not in known:
                    row, _, column = (place or "0:0").partition(":")
                    known[place] = add(
                        f"!DILocation(line: {row}, column: {column}, scope: {scope})"
                    )
                instruction += f", !dbg {known[place]}"
            lines.append(instruction)
        return "\n".join([*lines, "}"])

    text = _FUNCTION.sub(located, text)
    return "\n".join([text, _METADATA, *metadata]) if metadata else text


def without_locations(assembly: str) -> str:
    return _DIRECTIVE.sub("", assembly)


def lines_of_ir(text: str) -> Iterator[tuple[str, Place | None]]:
    """Yield each line of some IR without its comment, and its place."""
    for line in text.splitlines():
        match = _COMMENT.search(line)
        yield (line[: match.start()], _place(match)) if match else (line, None)


def is_instruction(line: str) -> bool:
    return line[:1] == "\t" and line[1:2].isalpha()


def lines_of_assembly(text: str) -> Iterator[tuple[str, Place | None]]:
    """Yield each line of some assembly, and an instruction's place. Locations are left out."""
    place = None
    for line in text.splitlines():
        if match := _LOC.match(line):
            place = _place(match)
        elif is_instruction(line):
            yield line, place
        elif not _DIRECTIVE.match(f"{line}\n") and not _DEBUG_LABEL.match(line):
            if line.endswith(":") and not line.startswith((".L", "L")):  # Another function.
                place = None
            yield line, None
