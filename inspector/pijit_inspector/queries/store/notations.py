"""Listings that a reader stored as text, to be parsed only when one is shown.

Parsing every graph of a large log would make opening it slow. So a reader may store a stage as one
string with the name of its notation, and ``Trace`` is given a function that finds the notation.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from pijit.trace.events import Line

Place = tuple[str, int]
"""A source file's path as the dump spells it, and a line."""


class Located(NamedTuple):
    """Where an op comes from."""

    own: tuple[Place, ...]
    callers: tuple[Place, ...] = ()
    """The other frames of the calls that were inlined."""
    is_inferred: bool = False


Resolver = Callable[[str], Located | None]
"""Looks up a reference, such as LLVM's ``!dbg !34``. It gives None if its table lacks that."""
SourceTexts = Callable[[str], str]
"""Gives the text of a source file that was found, by the dump's path for it, or else ""."""


def unresolved(reference: str) -> None:
    """The resolver of a notation that has no references."""


class TextListing(NamedTuple):
    """A stage's text, with what a parser needs to link its lines."""

    text: str
    first_node: int = 0
    """The parser numbers its nodes from here, so that no two stages share a number."""
    locations: Mapping[Place, int] = {}
    """The number of each of the compile's locations."""
    kernels: Mapping[str, tuple[int, ...]] = {}
    """The locations of each generated kernel, by its name."""
    resolve: Resolver = unresolved


class Notation:
    """A compiler's way of writing a stage. This one knows nothing, and gives plain lines."""

    has_references = False
    """Whether its source lines are found when they are needed, and not listed by its reader."""

    def lines(self, listing: TextListing) -> list[Line]:
        return [Line(text) for text in listing.text.split("\n")]

    def references(self, text: str) -> Iterable[str]:
        """Find all of a text's references to the source, much faster than ``lines`` can."""
        return ()

    def resolver(self, table: str, sources: SourceTexts) -> Resolver:
        return unresolved


def plain_notation(name: str) -> Notation:
    return Notation()
