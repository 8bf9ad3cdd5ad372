"""How MLIR writes any dialect, in the custom form or the generic one."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from pijit.trace.events import BLOCK, FUNCTION
from pijit_inspector.queries.store.notations import Located, Resolver, SourceTexts
from pijit_inspector.readers.formats.mlir import locations
from pijit_inspector.readers.ssa.logs import lines_in
from pijit_inspector.readers.ssa.parsing import SsaNotation
from pijit_inspector.readers.ssa.syntax import MODULE, STRING, Printed, Statement, Syntax

MAX_EXPANDED = 2_000
"""The longest text that an alias is replaced by in a comparison."""
_VALUE = r"%[\w.$-]+"
_OP = r'"?([A-Za-z_][\w$]*(?:\.[\w$]+)+)"?(?![\w<]| =)|([a-z_]+)(?= [%@]| loc\(| *$| \{$)'
_RESULTS = rf"{_VALUE}(?::\d+)?(?:, {_VALUE}(?::\d+)?)*"
_SYMBOL = re.compile(r'@([\w.$-]+|"[^"\n]*")|sym_name = "([^"\n]*)"')
_HEAD = re.compile(
    r'\n( *)(?:[\w.]+ (?:[\w<>]+ ){0,4}@(?:[\w.$-]+|"[^"\n]*")[(<].*\{|"[\w.]*func"\(\) .*\(\{'
    r"|[\w.]*func (?:\w+ ){0,4}@[\w.$-]+\(.*[(,])(?=\n)"
)
_CONTAINER = re.compile(r'^"?(?:builtin\.)?module\b', re.MULTILINE)
_ALIAS_LINE = re.compile(r"\n[#!][\w.$-]+ = .*")
_ALIAS_NAME = re.compile(r"[#!][\w.$-]+")
_LOCATION = re.compile(r" loc\(")
_BRACKETS = re.compile(rf"{STRING}|[()]")
_OUTSIDE = re.compile(r"(?:[ \t}#!]|\{-#|\"?[a-z]\w*\.\w|\"?module\b|//|$)")
_REGION_NAMES = ("cond", "do", "else", "then", "default", "combiner", "init")


def _without_locations(text: str) -> str:
    pieces, position = [], 0
    while start := _LOCATION.search(text, position):
        pieces.append(text[position : start.start()])
        depth, position = 0, len(text)
        for each in _BRACKETS.finditer(text, start.end() - 1):
            if not (depth := depth + (each[0] == "(") - (each[0] == ")")):
                position = each.end()
                break
    return "".join([*pieces, text[position:]])


@lru_cache(4)
def _expansions(table: str) -> dict[str, str]:
    """Map each alias of a type or an attribute to what it stands for."""
    found: dict[str, str] = {}
    for name, text in locations.aliases(table).items():
        if not text.startswith("loc("):
            found[name] = _expanded(text, found)[:MAX_EXPANDED]
    return found


def _expanded(text: str, expansions: dict[str, str]) -> str:
    return _ALIAS_NAME.sub(lambda x: expansions.get(x[0], x[0]), text) if expansions else text


def _result_type(op: str, body: str) -> str:
    """Return the type that ends an op, which for most ops is their result's."""
    text = _without_locations(body).removesuffix("{").strip()
    start = max(text.rfind(each) + len(each) if each in text else 0 for each in (" -> ", " : "))
    type = text[start:].rpartition(" to ")[2].rpartition(" into ")[2]
    is_operands = start and text[start - 2] == ":" and re.search("cmp|load|extract|dim$", op)
    return type if start and not is_operands and "%" not in type and len(type) < 200 else ""


def _functions(text: str) -> Iterator[tuple[int, int, str, bool]]:
    """Yield where each function starts and ends, its indent, and whether it has an end."""
    position = 0
    while head := _HEAD.search(text, position):
        end = text.find(f"\n{head[1]}}}", head.end())
        position = len(text) if end < 0 else text.find("\n", end + 1) % (len(text) + 1)
        yield head.start(), position, head[1], end >= 0


def _name(function: str) -> str:
    head, last = function.partition("\n")[0], function.rpartition("\n")[2]
    symbols = [*_SYMBOL.finditer(head), *_SYMBOL.finditer(last)]
    names = [x[2] for x in symbols if x[2]] or [x[1].strip('"') for x in symbols if x[1]]
    return next(iter(names), head.partition(" ")[0].strip('"'))


class _Aliased:
    """A resolver that also has its table's other aliases, which a diff must see through."""

    def __init__(self, table: str) -> None:
        self._resolve, self.expansions = locations.resolver(table), _expansions(table)

    def __call__(self, reference: str) -> Located | None:
        return self._resolve(reference)


class MlirSyntax(Syntax):
    name = "mlir"
    VALUE = re.compile(rf"{STRING}|([%^][\w.$-]+)")
    has_only_local_names = True
    NOISE = re.compile(r"[ \t]+// .*| [^\s\"(]+\.\w+:\d+:\d+| \[unknown\]")
    REFERENCE = re.compile(r" (loc\(.*\)|[^\s\"(]+\.\w+:\d+:\d+)$", re.MULTILINE)
    COMMENTS = ("//",)
    _STATEMENT = re.compile(rf"\s*(?:({_RESULTS}) = (?=\"?([\w.$]+))|(?={_OP}))(.*)")
    _BLOCK = re.compile(r"\s*(\^[\w.$-]+)(.*)")
    _PARAMETER = re.compile(rf"({_VALUE})(?=: | = |[\w%, .$-]*\) (?:=|in) \()")
    _COUNTED = re.compile(rf'\n *(?:{_RESULTS} = |(?!"?(?:builtin\.)?module|cond \{{)(?:{_OP}))')

    def statement(self, row: str) -> Statement | None:
        if match := self._STATEMENT.match(row):
            op, body = match[2] or match[3] or match[4], match[5]
            if op in _REGION_NAMES and not match[1]:
                return None
            if op in ("return", "call", "call_indirect"):  # A function's own dialect is left out.
                op, body = f"func.{op}", f"func.{body}"
            if match[1]:
                names = [each.partition(":")[0] for each in match[1].split(", ")]
                return Statement(op, names, body, _result_type(op, body))
            if op.endswith("module") or _HEAD.match(f"\n{row}\n"):
                symbol = [f"@{_name(row)}"] if _SYMBOL.search(row) else []
                return Statement(op, symbol, body, kind=FUNCTION)
            return Statement(op, [], body)
        if match := self._BLOCK.match(row):
            names = self._PARAMETER.findall(match[2])
            body = re.sub(rf"{_VALUE}: ", "", match[2])
            return Statement("block", [match[1], *names], body, kind=BLOCK)
        return None

    def parameters(self, row: str) -> list[str]:
        right = row.partition(" = ")[2] if re.match(rf"\s*{_RESULTS} = ", row) else row
        opens = row.endswith(("{", ",")) or "while(" in row or re.match(rf"\s*{_VALUE}: ", row)
        return self._PARAMETER.findall(right) if opens and not self._BLOCK.match(row) else []

    def reference(self, row: str) -> str:
        if " loc(" in row:  # Earlier ones are those of arguments.
            row = row[row.rfind(" loc(") :]
            return row[1:] if not _without_locations(row).strip() else ""
        return match[1] if (match := self.REFERENCE.search(row)) else ""

    def essence(self, text: str, resolve: Resolver) -> str:
        expansions = resolve.expansions if isinstance(resolve, _Aliased) else {}
        return _expanded(self.NOISE.sub("", _without_locations(text)), expansions)

    def references(self, text: str) -> Iterable[str]:
        return (
            f"loc({x.rpartition(' loc(')[2]}" if " loc(" in x else x
            for x in super().references(text)
        )

    def resolver(self, table: str, sources: SourceTexts) -> Resolver:
        return _Aliased(table)

    def paths(self, text: str) -> Iterable[str]:
        if "loc(" in text:
            return set(locations.PATH.findall(text))
        last = text.rpartition("\n")[2]
        return {x for x, _ in locations.PRETTY.findall(text)} if ":" in last else ()

    def paths_in_table(self, table: str) -> Iterable[str]:
        return set(locations.PATH.findall(table))

    def split(self, text: str) -> Printed:
        text = f"\n{text}"
        functions: dict[str, str] = {}
        others, position, is_cut = [], 0, False
        for start, end, indent, has_end in _functions(text):
            others.append(text[position:start])
            own, position, is_cut = (
                text[start:end].replace(f"\n{indent}", "\n")[1:],
                end,
                not has_end,
            )
            name = _name(own)
            functions[f"{name} {len(functions)}" if name in functions else name] = own
        rest = "".join([*others, text[position:]])
        table = "".join(_ALIAS_LINE.findall(rest))
        rows = [x for x in rest.split("\n") if not (x.startswith("#loc") and " = loc(" in x)]
        kept = "\n".join(filter(_OUTSIDE.match, rows)).strip("\n")
        noise = lines_in("\n".join(rows)) - lines_in(kept)
        is_whole = _CONTAINER.search(kept) is not None
        if is_whole:
            functions[MODULE] = kept
            is_cut |= "\n}" not in kept
        elif not functions and (op := _ALIAS_LINE.sub("", f"\n{kept}").strip("\n")):
            functions[_name(op)] = op
        return Printed(functions, table, is_whole, other_lines=noise, is_cut=is_cut)

    def count(self, text: str) -> int:
        # StableHLO shortens a reduction's body, an op and its return, to "applies".
        return len(self._COUNTED.findall(f"\n{text}")) + 2 * text.count(") applies ")

    def _canonical(self, text: str, table: str) -> str:
        numbers: dict[str, int] = {}
        text = _expanded(_without_locations(_ALIAS_LINE.sub("", f"\n{text}")), _expansions(table))
        text = re.sub(_VALUE, lambda x: f"%{numbers.setdefault(x[0], len(numbers))}", text)
        return "\n".join(filter(None, text.split("\n")))

    def is_same(self, old: str, old_table: str, new: str, new_table: str) -> bool:
        return self._canonical(old, old_table) == self._canonical(new, new_table)


MLIR = MlirSyntax()
NOTATION = SsaNotation(MLIR)
