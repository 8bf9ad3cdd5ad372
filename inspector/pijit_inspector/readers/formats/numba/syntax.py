"""How numba writes its IR. Where that is not in SSA form, a use goes to the last definition."""

import re
from collections.abc import Iterable

from pijit.trace.events import BLOCK
from pijit_inspector.queries.store.notations import Resolver, SourceTexts
from pijit_inspector.readers.formats.numba import lines
from pijit_inspector.readers.ssa.logs import lines_in
from pijit_inspector.readers.ssa.parsing import SsaNotation
from pijit_inspector.readers.ssa.syntax import Printed, Statement, Syntax

_VARIABLES = re.compile(r" +\[(?:'[^']*'(?:, )?)*\]$", re.MULTILINE)
_PARFOR = r"-+(?:begin|end) parfor|(?:index_var|params|races) = |LoopNest\(|init block:"
_END = re.compile(rf"\n(?!label \d+:|    |\n|{_PARFOR})")


class NumbaSyntax(Syntax):
    name = "numba"
    VALUE = re.compile(r"<[^<>]*>|(?:const|global|freevar|arg)\(.*|attr=\w+|\w+[=(]|([$\w.]+)")
    INCIDENTAL = re.compile(r"\$|\.\d")
    NOISE = re.compile(rf"{_VARIABLES.pattern}|0x[0-9a-f]{{8,}}|, func=.*")
    REFERENCE = re.compile(rf"^ +(?!del )[^$\n]*({lines.TEMPORARY})", re.MULTILINE)
    _STATEMENT = re.compile(r" +(?:([$\w.]+) = |([$\w.(]+[\[.)].*?) = )?(.*)")
    _OP = re.compile(r"(call|jump|branch|return|del|raise|yield) |(\w+)\(|\S+ (\S+(?: not)?) \S")

    def statement(self, row: str) -> Statement | None:
        if row.startswith("label "):
            return Statement("block", [row[6:].rstrip(": ")], "", kind=BLOCK)
        if (match := self._STATEMENT.match(_VARIABLES.sub("", row))) is None:
            return None
        if match[2]:
            return Statement("setitem" if "[" in match[2] else "setattr", [], match[0])
        op = self._OP.match(match[3])
        name = op[1] or op[2] or op[3] if op else "copy" if match[1] else match[3].split(" ")[0]
        return Statement(name or "statement", [match[1]] if match[1] else [], match[3])

    def indent(self, row: str) -> int | None:
        return super().indent(row) if row.startswith(("label ", " ")) else None

    def jumps(self, op: str) -> bool:
        return op in ("jump", "branch")

    def resolver(self, table: str, sources: SourceTexts) -> Resolver:
        return lines.resolver(table, sources)

    def paths(self, text: str) -> Iterable[str]:
        return ()

    def paths_in_table(self, table: str) -> Iterable[str]:
        return table.split("\n", 1)[:1]

    def split(self, text: str) -> Printed:
        if not text.startswith("label "):  # Before its first pass, a function has no IR.
            return Printed({}, other_lines=lines_in(text.replace("func_ir is None", "")))
        end = match.start() if (match := _END.search(text)) else len(text)
        own = text[:end].strip("\n")
        is_cut = not own.endswith("]") and end >= len(text) - 1
        return Printed({"": own}, other_lines=lines_in(text[end:]), is_cut=is_cut)

    def count(self, text: str) -> int:
        return text.count("\n    ")


NUMBA = NumbaSyntax()
NOTATION = SsaNotation(NUMBA)
