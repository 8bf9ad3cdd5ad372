"""How LLVM writes its IR, and its machine IR."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pijit.trace.events import BLOCK, FUNCTION
from pijit_inspector.queries.store.notations import Located, Resolver, SourceTexts
from pijit_inspector.readers.formats.llvm import metadata
from pijit_inspector.readers.ssa.logs import lines_in
from pijit_inspector.readers.ssa.parsing import SsaNotation
from pijit_inspector.readers.ssa.syntax import MODULE, Printed, Statement, Syntax, located

MACHINE_HEAD, MACHINE_END = "# Machine code for function ", "# End machine code for function"
_NAME = r'(?:[\w.$-]+|"[^"\n]*")'
_FUNCTION_NAME = re.compile(rf"@({_NAME})\(")
_ATTRIBUTES = "; Function Attrs: "
_TYPE = re.compile(
    r"(?<![\w%@.])(?:ptr(?: addrspace\(\d+\))?|void|i\d+|half|bfloat|float|double|x86_fp80|fp128"
    r"|<(?:vscale x )?\d+ x [^<>]+>|\{[^{}]*\}|\[\d+ x [^\[\]]+\])\**(?![\w(])"
)
_METADATA_NUMBER, _ATTRIBUTE_NUMBER = re.compile(r"![0-9]+"), re.compile(r"#[0-9]+")
_DIGITS = b"0123456789"
_MODULE_LINE = re.compile(r"\n(?:[!@$%]|attributes #|declare |\}|target |source_filename).*")


def _result_type(op: str, body: str) -> str:
    """Return an instruction's type, where its text gives that."""
    if op in ("alloca", "getelementptr"):
        return "ptr"
    if op in ("extractvalue", "extractelement", "shufflevector", "cmpxchg", "va_arg"):
        return ""
    types = _TYPE.findall(body.partition("(")[0] if op in ("call", "invoke") else body)
    if op in ("icmp", "fcmp"):
        return re.sub(r"[^ ]+>$", "i1>", types[0]) if types and types[0][0] == "<" else "i1"
    if " to " in body and op not in ("call", "invoke"):
        types = _TYPE.findall(body.rpartition(" to ")[2])
    return next(iter(types[op in ("select", "atomicrmw") :]), "")


def _without_digits(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, _DIGITS)


@lru_cache(16)
def _digest(function: str) -> str:
    """Strip the numbers that differ between the prints of a module, a function and a call graph."""
    return _ATTRIBUTE_NUMBER.sub("", _METADATA_NUMBER.sub("", function))


def _definitions(text: str) -> tuple[dict[str, str], list[str], bool]:
    """Return the functions of a text, the pieces between them, and whether the last is cut off."""
    functions, others, position = {}, [], 0
    while (start := text.find("\ndefine ", position)) >= 0:
        name = _FUNCTION_NAME.search(text, start, start + 20_000)
        above = text.rfind("\n", position, start)
        start = above if above >= 0 and text.startswith(_ATTRIBUTES, above + 1) else start
        others.append(text[position:start])
        end = text.find("\n}", start)
        position = len(text) if end < 0 else end + 2
        functions[name[1].strip('"') if name else "function"] = text[start + 1 : position]
        if end < 0:
            return functions, others, True
    return functions, [*others, text[position:]], False


class LlvmSyntax(Syntax):
    name = "llvm"
    VALUE = re.compile(rf'%"?(?:struct|class|union)\.{_NAME}|(%{_NAME})|"[^"\n]*"')
    has_only_local_names = True
    NOISE = re.compile(r",? !dbg !\d+|(?<=!)\d+| #\d+|[ \t]; .*")
    REFERENCE = re.compile(r"!dbg !([0-9]{1,12})")
    COMMENTS = (";",)
    _INSTRUCTION = re.compile(
        rf"\s+(?:(%{_NAME}) = )?((?:(?:must|no)?tail )?"
        r"(?!(?:to|i\d+|cleanup|catch|filter)\b)([a-z]\w*)(?:\s.*|,.*|$))"
    )
    _BLOCK = re.compile(rf"({_NAME}):|; <label>:(\d+)")

    def statement(self, row: str) -> Statement | None:
        if match := self._INSTRUCTION.match(row):
            if " @llvm.dbg." in row:
                return None
            if match[1]:
                return Statement(match[3], [match[1]], match[2], _result_type(match[3], match[2]))
            return Statement(match[3], [], match[2])
        if row.startswith("define "):
            name = _FUNCTION_NAME.search(row)
            return Statement("define", [f"@{name[1]}"] if name else [], row, kind=FUNCTION)
        if match := self._BLOCK.match(row):
            return Statement("block", [f"%{match[1] or match[2]}"], "", kind=BLOCK)
        return None

    def indent(self, row: str) -> int | None:
        if row.lstrip().startswith("#dbg_") or " @llvm.dbg." in row:
            return None  # It describes a variable, and is no use of a value.
        return 0 if row.startswith("; <label>:") else super().indent(row)

    def parameters(self, row: str) -> list[str]:
        return list(filter(None, self.VALUE.findall(row))) if row.startswith("define ") else []

    def resolver(self, table: str, sources: SourceTexts) -> Resolver:
        return metadata.resolver(table)

    def paths(self, text: str) -> Iterable[str]:
        return ()

    def paths_in_table(self, table: str) -> Iterable[str]:
        return set(map(metadata.unescaped, metadata.FILE_NAME.findall(table)))

    def split(self, text: str) -> Printed:
        functions, others, is_cut = _definitions(f"\n{text}")
        if "; ModuleID" not in others[0] and not any(map(_MODULE_LINE.search, others)):
            return Printed(functions, other_lines=sum(map(lines_in, others)), is_cut=is_cut)
        tail, noise = others.pop(), 0
        ends = (tail.rfind(f"\n{start}") for start in ("!", "attributes #", "declare ", "@"))
        if (end := tail.find("\n", max(ends) + 1)) > 0:
            tail, noise = tail[:end], lines_in(tail[end:])
        tail, mark, table = tail.partition("\n!")
        rest = "\n\n".join(filter(None, (each.strip("\n") for each in (*others, tail))))
        functions[MODULE] = rest
        return Printed(functions, mark[1:] + table, True, other_lines=noise, is_cut=is_cut)

    def count(self, text: str) -> int:
        others = text.count("\n    ") + text.count("\n  ]")
        if "@llvm.dbg." in text:  # Before LLVM 19, calls describe the variables.
            others += text.count("call void @llvm.dbg.")
        return text.count("\n  ") - others

    def is_same(self, old: str, old_table: str, new: str, new_table: str) -> bool:
        if old == new or _without_digits(old) != _without_digits(new):
            return old == new
        return _digest(old) == _digest(new)


class MachineSyntax(Syntax):
    """A physical register, such as ``$eax``, is no value here: it has many definitions."""

    name = "mir"
    is_covered_by_tables = True
    VALUE = re.compile(r"%(?:ir|ir-block)\.[\w.$-]+|(%bb\.\d+|%\d+)")
    has_only_local_names = True
    NOISE = re.compile(r"^\d+B\t|,? debug-location !\d+|(?<=!)\d+|; .*|(?<=%ir\.)\d+|\(%ir-block.*")
    REFERENCE = re.compile(r"debug-location ![0-9]+[^;\n]*; (.+)")
    _FRAME = re.compile(r"\s*(.+?):([0-9]{1,9})(?::[0-9]+)?(?: |$)")
    _SLOT = r"(?:\d+B)?\t?"
    _INSTRUCTION = re.compile(
        rf"{_SLOT} {{2,}}(?:([^;=]{{1,400}}?) = )?"
        r"((?:[a-z-]+ )*((?!DBG_)[A-Z]\w*|[a-z]\w*[A-Z]\w*)(?:\s.*|$))"
    )
    _BLOCK = re.compile(rf"{_SLOT}(bb\.\d+)(.*)")
    _REGISTER = re.compile(r"%\d+|\$\w+")
    _COUNTED = re.compile(r"\n(?:[0-9]*B?\t)?  +(?!DBG_|successors:|liveins:|cp#|fi#|%jump)[\w%$]")

    def statement(self, row: str) -> Statement | None:
        if match := self._INSTRUCTION.match(row):
            registers = self._REGISTER.findall(match[1] or "")
            type = (match[1] or "").partition(":")[2].partition(",")[0]
            body = " ".join([*(x for x in registers if x[0] == "$"), match[2]])
            return Statement(match[3], [x for x in registers if x[0] == "%"], body, type)
        if match := self._BLOCK.match(row):
            return Statement("block", [f"%{match[1]}"], "", kind=BLOCK)
        if row.startswith(MACHINE_HEAD):
            return Statement("function", [], row, kind=FUNCTION)
        return None

    def indent(self, row: str) -> int | None:
        row = row.partition("\t")[2] if "\t" in row[:12] else row
        bare = row.lstrip()
        if not bare or bare.startswith((";", "DBG_")):
            return None
        return len(row) - len(bare)

    def jumps(self, op: str) -> bool:
        return op not in ("PHI", "G_PHI", "function")

    def references(self, text: str) -> Iterable[str]:
        return (each for each in self.REFERENCE.findall(text) if " line no:" not in each)

    def resolver(self, table: str, sources: SourceTexts) -> Resolver:
        def resolve(reference: str) -> Located:
            frames = filter(None, map(self._FRAME.match, reference.split(" @[")))
            return located([(each[1], int(each[2])) for each in frames])

        return resolve

    def paths(self, text: str) -> Iterable[str]:
        resolve = self.resolver("", str)
        found = filter(None, map(resolve, set(self.references(text))))
        return {path for each in found for path, _ in (*each.own, *each.callers)}

    def split(self, text: str) -> Printed:
        functions: dict[str, str] = {}
        noise = position = 0
        while (start := text.find(MACHINE_HEAD, position)) >= 0:
            noise += lines_in(text[position:start])
            name = text[start + len(MACHINE_HEAD) : text.find("\n", start)].rpartition(":")[0]
            if (end := text.find(MACHINE_END, start)) < 0:
                return Printed(functions | {name: text[start:]}, is_cut=True)
            position = text.find("\n", end) % (len(text) + 1)
            functions[name] = text[start:position]
        return Printed(functions, other_lines=noise + lines_in(text[position:]))

    def count(self, text: str) -> int:
        return len(self._COUNTED.findall(text))


IR, MACHINE = LlvmSyntax(), MachineSyntax()
IR_NOTATION, MACHINE_NOTATION = SsaNotation(IR), SsaNotation(MACHINE)
