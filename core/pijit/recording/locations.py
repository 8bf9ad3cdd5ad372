"""Puts source files and code objects in a trace, each once, and turns positions into spans."""

import dis
import linecache
import os
import weakref
from functools import partial
from pathlib import Path
from types import CodeType

from pijit.capture.bytecode import cfg, decoder
from pijit.capture.bytecode.instructions import Position
from pijit.capture.model.breaks import Site
from pijit.capture.model.describe import describe_real
from pijit.dispatch import cells
from pijit.recording.destinations import absolute
from pijit.trace import events
from pijit.trace.writer import TraceWriter
from pijit.utils import redaction


def _argument(instruction: dis.Instruction, code: CodeType) -> str:
    if instruction.opname == "KW_NAMES" and instruction.arg is not None:
        return describe_real(code.co_consts[instruction.arg])
    if instruction.opcode in dis.hasconst:
        return describe_real(instruction.argval)
    if instruction.opcode in dis.hasjrel:
        return f"to {instruction.argval}"
    return instruction.argrepr or ("" if instruction.arg is None else str(instruction.arg))


def _disassembled(code: CodeType) -> list[tuple[dis.Instruction, str]]:
    """Return each instruction with the text of its argument. The code's own strings are shown."""
    with redaction.using(redaction.Vocabulary(code)):
        return [(each, _argument(each, code)) for each in dis.get_instructions(code)]


def instruction_start(code: CodeType, offset: int) -> int:
    """Return the offset of the instruction at ``offset``, which may be in its inline caches."""
    return max(each.offset for each in dis.get_instructions(code) if each.offset <= max(offset, 0))


class Locations:
    def __init__(self, writer: TraceWriter) -> None:
        self.writer = writer
        self._folder = absolute(".")
        self._files: dict[str, tuple[int, list[str]]] = {}
        self._codes: dict[int, tuple[int, weakref.ref[CodeType]]] = {}

    def _file(self, name: str, code: CodeType | None = None) -> tuple[int, list[str]]:
        """Return a file's id and lines. A path under the working folder is stored relative."""
        if name not in self._files:
            linecache.checkcache(name)
            lines, path = linecache.getlines(name), Path(name)
            shown = (
                path.relative_to(self._folder).as_posix()
                if path.is_relative_to(self._folder)
                else name
            )
            if cell := cells.cell(name, code):
                shown, lines = cell
            record = events.SourceFile(
                self.writer.new_id(events.SourceFile), os.path.normpath(shown), "".join(lines)
            )
            self._files[name] = (self.writer.add(record), lines)
        return self._files[name]

    def span(self, file: str, position: Position) -> events.Span:
        number, lines = self._file(file)

        def characters(line: int, byte_count: int | None) -> int | None:
            if byte_count is None or not 0 < line <= len(lines) or lines[line - 1].isascii():
                return byte_count
            return len(
                lines[line - 1].encode(errors="replace")[:byte_count].decode(errors="ignore")
            )

        line, end_line, column, end_column = position
        return events.Span(
            number, line, end_line, characters(line, column), characters(end_line, end_column)
        )

    def lines(self, file: str, code: CodeType | None, first: int, last: int) -> events.Span:
        """Return the span of whole lines. ``code`` is from them, and finds a prompt's text."""
        return events.Span(self._file(file, code)[0], first, last)

    def id_of(self, file: str) -> int | None:
        """Return a file's id, if it is in the trace."""
        return self._files[file][0] if file in self._files else None

    def site(self, site: Site) -> events.Span:
        return self.span(site.file, site.position)

    @staticmethod
    def generated(text: str) -> list[events.Instruction]:
        """List the bytecode of a generated function, from the line after its last guard."""
        lines = enumerate(text.split("\n"), 1)
        first = max((n for n, line in lines if line.strip() == "return MISS"), default=0) + 1
        code = next(c for c in compile(text, "", "exec").co_consts if isinstance(c, CodeType))
        return [
            events.Instruction(each.offset, each.opname, argument, None, False)
            for each, argument in _disassembled(code)
            if each.positions and (each.positions.lineno or 0) >= first
        ]

    def listing(self, code: CodeType, block_starts: set[int]) -> list[events.Instruction]:
        result = []
        for each, argument in _disassembled(code):
            at, span = each.positions, None
            if at is not None and at.lineno:
                position = Position(at.lineno, at.end_lineno or at.lineno, *at[2:])
                span = self.span(code.co_filename, position)
            starts = each.offset in block_starts or each.is_jump_target
            result.append(events.Instruction(each.offset, each.opname, argument, span, starts))
        return result

    def code(self, code: CodeType) -> int:
        if id(code) not in self._codes:
            self._file(code.co_filename, code)
            decoded = decoder.decode(code) if decoder.SUPPORTED else None
            instructions = decoded.instructions if decoded else []
            starts = {
                instructions[block.start].resume_offset or 0 for block in cfg.blocks(instructions)
            }
            first = Position(code.co_firstlineno, code.co_firstlineno, None, None)
            record = events.Code(
                self.writer.new_id(events.Code),
                code.co_qualname,
                self.span(code.co_filename, first),
                list(decoded.slots if decoded else ()),
                self.listing(code, starts),
            )
            watcher = weakref.ref(code, partial(self._codes.pop, id(code)))
            self._codes[id(code)] = (self.writer.add(record), watcher)
        return self._codes[id(code)][0]
