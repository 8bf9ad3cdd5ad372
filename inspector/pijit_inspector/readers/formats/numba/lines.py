"""Infers the source lines of numba's temporaries, whose names hold their bytecode offsets.

``$132load_global.2`` is the result of the ``LOAD_GLOBAL`` at offset 132. The source is compiled,
never run, and its bytecode is believed only if every such name fits it.
"""

import dis
import re
import warnings
from collections.abc import Iterator
from types import CodeType

from pijit_inspector.queries.store.notations import Located, Resolver, SourceTexts
from pijit_inspector.readers.ssa.syntax import located

TEMPORARY = r"\$(?!phi)[A-Za-z_]*[0-9][\w.]*"
_OFFSET = re.compile(r"\$[A-Za-z_]*([0-9]{1,9})([a-z_]*)")
_ARGUMENT = re.compile(r"Var\((\$[\w.]+), ([^,()\n]+:[0-9]{1,9})\)")
_FILE = re.compile(r"Var\([^,()\n]+, ([^,()\n]+\.py):[0-9]")
_SHIFT = 2
"""numba puts an instruction of its own before the first."""


def table_of(function: str, text: str) -> str:
    """Return the function's file and name, and then each temporary with its line, if known."""
    module = function.partition(".<locals>")[0].split(".")[-2:][0]
    path = named[1] if (named := _FILE.search(text)) else f"{module}.py"
    places = dict.fromkeys(re.findall(TEMPORARY, text), "") | dict(_ARGUMENT.findall(text))
    return "\n".join([path, function, *(f"{name} {place}" for name, place in places.items())])


def _codes(source: str) -> Iterator[CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):
            pending = [compile(source, "source", "exec", dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    while pending:
        yield (code := pending.pop())
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]


def _lines_by_offset(source: str, function: str, names: list[str]) -> dict[int, int]:
    opcodes = {int(x[1]): x[2].upper() for x in map(_OFFSET.match, names) if x and x[2]}
    opcodes = {offset: name for offset, name in opcodes.items() if name in dis.opmap}
    for code in _codes(source):
        if function.endswith(f".{code.co_qualname}"):
            found = {each.offset + _SHIFT: each for each in dis.get_instructions(code)}
            if opcodes and all(n in found and found[n].opname == x for n, x in opcodes.items()):
                return {n: x.positions.lineno or 0 for n, x in found.items() if x.positions}
    return {}


def resolver(table: str, sources: SourceTexts) -> Resolver:
    path, function, *rows = table.split("\n") if "\n" in table else ("", "")
    places = {name: place for name, _, place in (row.partition(" ") for row in rows)}
    lines = _lines_by_offset(sources(path), function, list(places))

    def resolve(name: str) -> Located:
        if name in places and (match := _OFFSET.match(name)) and int(match[1]) in lines:
            return located([(path, lines[int(match[1])])], is_inferred=True)
        file, _, line = places.get(name, "").rpartition(":")
        return located([(file, int(line))] if line.isdecimal() else [], is_inferred=True)

    return resolve
