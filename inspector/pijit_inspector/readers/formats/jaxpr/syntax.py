"""How JAX writes a jaxpr."""

import re

from pijit.trace.events import FUNCTION, RESULTS
from pijit_inspector.readers.io.pasted import as_printed
from pijit_inspector.readers.ssa.parsing import SsaNotation
from pijit_inspector.readers.ssa.syntax import Printed, Statement, Syntax

_BINDER = r"(?:[a-z]+|_):[\w<>]+(?:\[[^\]\n]*\])?(?:\{[^\n]*?\})?"
_ONE_LINE = re.compile(r"^( *)(.*\. let) (\S+:.* = .*) (in \(.*)", re.MULTILINE)


class JaxprSyntax(Syntax):
    name = "jaxpr"
    VALUE = re.compile(r"\w+=\w*|[\w.]+[\[(<]|\b([a-z]+)\b")
    INCIDENTAL = re.compile(".")
    NOISE = re.compile(r"(?<!\s)\s+# .*")
    REFERENCE = re.compile(r"# ([^#\n]{1,1000}?:[0-9]{1,9})(?::[0-9]+)?(?: \(.*)?$", re.MULTILINE)
    _EQUATION = re.compile(rf" *+((?:{_BINDER} ?)*)= ([\w-]+)(.*)")
    _EFFECT = re.compile(r" ++([a-z_]\w+)(\[(?:\w+=.*|\s*(?:#.*)?))$")
    _NAME = re.compile(r"\b([a-z]+|_):(?=[A-Za-z])")
    _COUNTED = re.compile(r"^.*?[^\s=] = (?!\{)|^ +[a-z_]\w+\[(?:\w+=| *$| +#)", re.MULTILINE)

    def statement(self, row: str) -> Statement | None:
        if match := self._EQUATION.match(row):
            binders = match[1] or ""
            type = self._NAME.sub("", binders).strip()
            body = f"{match[2]}[ {type} {match[3]}"  # The bracket tells it from a variable.
            return Statement(match[2], self._NAME.findall(binders), body, type)
        if match := self._EFFECT.match(row):
            return Statement(match[1], [], row)
        if "{ lambda" in row:
            return Statement("lambda", [], row, kind=FUNCTION)
        if row.lstrip().startswith("in ("):
            return Statement("in", [], row.replace("in (", "in(  ", 1), kind=RESULTS)
        return None

    def parameters(self, row: str) -> list[str]:
        row = self.NOISE.sub("", row)
        if "{ lambda" in row or " = " not in row:
            return self._NAME.findall(row.rpartition("{ lambda")[2])
        return []

    def split(self, text: str) -> Printed:
        text = as_printed(text).strip("\n")
        text = _ONE_LINE.sub(r"\1\2\n\1    \3\n\1  \4", text)
        return Printed({"jaxpr": text}, is_cut=text.count("{ lambda") > text.count(" in ("))


NOTATION = SsaNotation(JaxprSyntax())
