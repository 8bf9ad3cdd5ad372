"""Says at which visits a live debugger may want to stop, so that compiled code leaves them alone.

A *trap* becomes a check in the graph. When that fails, plain Python runs the visit, and the hook of
its line decides for real. So a trap may fail too often, but never too seldom.
"""

from collections.abc import Hashable, Iterable, Mapping
from types import CodeType
from typing import Any, Protocol

import numpy as np
from msgspec import Struct, field

from pijit.auto import visits
from pijit.auto.visits import Line
from pijit.capture.bytecode import statements
from pijit.capture.bytecode.instructions import Decoded, Marker
from pijit.ir.types import Array

NO_STOP = "the debugger has no stop at this visit"
"""What the check of a trap says."""
CONDITION_FILE = "<condition>"
GLOBAL = Marker("global")


class Condition(Hashable, Protocol):
    """An expression of the user's, in the variables of one function or module."""

    names: frozenset[str]
    globals: dict[str, Any] | None
    """Those of its module, if it is tested in other frames than its own."""
    is_running: bool
    """Whether its function may have a frame that is no part of the graph."""

    def is_for(self, code: CodeType) -> bool:
        """Tell whether some code is its function, or a loop that was cut from that."""

    def is_local(self, name: str) -> bool: ...

    def real_value(self, name: str) -> Any:
        """Return a variable of the innermost real frame of its function, ``GLOBAL`` or ``NULL``."""

    def code(self, parameters: tuple[str, ...]) -> CodeType:
        """Return a function that gives its truth. It takes ``context()``, and then variables."""

    def context(self) -> Any:
        """Return what it compares with, or ``NULL`` if only plain Python can test it now."""

    def note_uncompiled(self, why: str) -> None:
        """Hear that the graph cannot test it, so that plain Python runs each visit."""


class Trap(Struct, frozen=True):
    """A possible stop. With neither a visit nor a condition, it is at each visit of its line."""

    line: Line | None
    """None for every line."""
    visit: int = 0
    condition: Condition | None = None
    version: object = None
    """Differs if what was compiled for the same condition no longer suits it."""

    def visits_left(self) -> Array:
        """Return how many visits of the line come up to the wanted one, with that."""
        assert self.line is not None
        visits.settle_all()
        return np.array([self.visit - self.line.visits])


def lines_of(decoded: Decoded) -> frozenset[Line]:
    """Return the lines that some code visits."""
    found = decoded.analysis(statements.starts)
    return frozenset(line for ticks in found.ticks.values() for line, _ in ticks) | found.lost


class Traps(Struct, frozen=True, eq=False):
    """All the traps of one moment. It is replaced whole."""

    traps: frozenset[Trap] = frozenset()
    plain: frozenset[Line] | None = frozenset()
    """Code that has one of these lines runs as plain Python. With None, all code does."""
    _reads: dict[int, tuple[Decoded, Mapping[int, int]]] = field(default_factory=dict)

    def on(self, lines: Iterable[Line]) -> frozenset[Trap]:
        """Return the traps that code with these lines must test."""
        own = {*lines}
        return frozenset(x for x in self.traps if (x.line in own if x.line else own))

    def misses_a_line(self, decoded: Decoded) -> bool:
        """Tell whether a trap is on a line that has no instruction, as a ``pass`` may not."""
        lost = decoded.analysis(statements.starts).lost
        return any(each.line in lost for each in self.traps)

    def keeps_plain(self, decoded: Decoded) -> bool:
        return self.plain is None or not self.plain.isdisjoint(decoded.analysis(lines_of))

    def reads(self, decoded: Decoded) -> Mapping[int, int]:
        """Return, by instruction, a bit for each slot that a condition reads before it."""
        if id(decoded) not in self._reads:
            found: dict[int, int] = {}
            for at, ticks in decoded.analysis(statements.starts).ticks.items():
                tested = (x.condition for x in self.on(line for line, _ in ticks) if x.condition)
                names = {name for x in tested if x.is_for(decoded.code) for name in x.names}
                if mask := sum(1 << n for n, name in enumerate(decoded.slots) if name in names):
                    found[at] = mask
                    if decoded.instructions[at].op == "for_iter":  # A rolled trip starts past it.
                        found[at + 1] = mask
            self._reads[id(decoded)] = decoded, found
        return self._reads[id(decoded)][1]


armed: Traps | None = None
"""It is None unless the process runs under ``pijit-inspect debug``."""
