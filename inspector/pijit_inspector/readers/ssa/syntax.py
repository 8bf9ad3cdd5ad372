"""How a compiler writes its IR. The defaults make what sense they can of any ``name = op ...``."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pijit.trace.events import BLOCK
from pijit_inspector.queries.store.notations import Located, Place, Resolver, SourceTexts
from pijit_inspector.readers.sources import is_library

MODULE = "(module)"
"""The name under which all that lies outside a module's functions is kept."""
STRING = r'"[^"\n]*"'


class Statement(NamedTuple):
    """A row that is an op, a block's label, or the head of a function."""

    op: str
    defined: Sequence[str]
    body: str
    """The rest of the row, which has its operands."""
    type: str = ""
    kind: str = ""


class Printed(NamedTuple):
    """What a compiler printed at one time."""

    functions: dict[str, str]
    """The text of each, by its name."""
    table: str = ""
    """What their references to the source are looked up in."""
    is_whole: bool = False
    """Whether it is all of a module, so that any other function is gone."""
    is_part: bool = False
    """Whether it is less than a function."""
    other_lines: int = 0
    """Lines of output that were no IR."""
    is_cut: bool = False
    """Whether it ends in the middle."""


def located(frames: Sequence[Place], is_inferred: bool = False) -> Located:
    """Make the innermost frame that is the user's an op's own line, and the others its callers."""
    frames = list(dict.fromkeys(each for each in frames if each[1] > 0))
    own = next((each for each in frames if not is_library(each[0])), frames[0] if frames else None)
    others = tuple(each for each in frames if each != own)
    return Located((own,) if own else (), others, is_inferred)


class Syntax:
    """The patterns and rules of one IR. A row that fits none is kept as text."""

    name = "text"
    VALUE = re.compile(rf"{STRING}|([%$^]?[\w.]+)")
    """Its group is a name that may be a value's or a block's. A match without one is skipped."""
    INCIDENTAL = re.compile(r"[%$^]|\d")
    """It finds something in each name that a compiler may change for no reason."""
    has_only_local_names = False
    """Whether a name is incidental even where the text does not have its definition."""
    is_covered_by_tables = False
    """Whether an earlier stage's table, if there is one, has all the files that it may name."""
    NOISE = re.compile(r"0x[0-9a-f]{8,}|[ \t](?:#|//|;) .*")
    """What a diff ignores."""
    REFERENCE = re.compile(r"(?<![\w./\\-])([\w./\\-]{1,300}\.[A-Za-z]\w{0,4}:\d{1,9})\b")
    """Its group is a reference to the source."""
    COMMENTS: tuple[str, ...] = ("#", "//", ";")
    _ASSIGNMENT = re.compile(r"\s*([%$]?[\w.]+(?:, [%$]?[\w.]+)*)(?: ?: [^=]{1,200}?)? :?= (.*)")
    _LABEL = re.compile(r"\s*(?:<bb (\d+)>[^:]*|([\^.]?[\w.]+)(?:\(.*\))?):\s*$")
    _OP = re.compile(r"\S+ ([-+*/%<>=!&|^@]+) |\W*([A-Za-z_][\w.]*)[ (<\[]")
    _COUNTED = re.compile(r"^[ \t]*[%$]?[\w.]+(?:, [%$]?[\w.]+)*(?: ?: [^=\n]{1,200}?)? :?= ", re.M)

    def statement(self, row: str) -> Statement | None:
        if match := self._ASSIGNMENT.match(row):
            op = self._OP.match(match[2])
            return Statement(op[1] or op[2] if op else "copy", match[1].split(", "), match[2])
        if match := self._LABEL.match(row):
            return Statement("block", [match[1] or match[2]], "", kind=BLOCK)
        return None

    def indent(self, row: str) -> int | None:
        """Return how far a row is indented, or None if that says nothing about its region."""
        bare = row.lstrip()
        return None if not bare or bare.startswith(self.COMMENTS) else len(row) - len(bare)

    def parameters(self, row: str) -> list[str]:
        """List the names that a row defines for the region which it opens."""
        return []

    def reference(self, row: str) -> str:
        found = self.REFERENCE.findall(row)
        return found[-1] if found else ""

    def essence(self, text: str, resolve: Resolver) -> str:
        """Strip from a row, or its body, what is not to count in a diff."""
        return self.NOISE.sub("", text)

    def jumps(self, op: str) -> bool:
        """Tell whether the blocks that an op names are where control goes next."""
        return op.lower() != "phi"

    def references(self, text: str) -> Iterable[str]:
        return self.REFERENCE.findall(text)

    def resolver(self, table: str, sources: SourceTexts) -> Resolver:
        def resolve(reference: str) -> Located:
            path, _, line = reference.rpartition(":")
            return located([(path, int(line))])

        return resolve

    def paths(self, text: str) -> Iterable[str]:
        """List the source files that a function's text names."""
        return {each.rpartition(":")[0] for each in self.references(text)}

    def paths_in_table(self, table: str) -> Iterable[str]:
        return ()

    def split(self, text: str) -> Printed:
        """Divide a print into its functions and its table."""
        return Printed({"program": text.strip("\n")})

    def count(self, text: str) -> int:
        """Count a text's operations, much faster than parsing it would."""
        return len(self._COUNTED.findall(text))

    def is_same(self, old: str, old_table: str, new: str, new_table: str) -> bool:
        """Tell whether two prints of a function differ only in how they were printed."""
        return old == new
