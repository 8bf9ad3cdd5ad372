"""Parses an FX graph, and the code that Inductor generates from it.

A large log is mostly these, so its trace keeps them as text until one is asked for.
"""

import re

from pijit.trace.events import Line
from pijit.trace.regions import nested_by_indent
from pijit_inspector.queries.store.notations import Notation, TextListing

GRAPH, CODE = "fx", "inductor"
SOURCE_COMMENT = re.compile(r"# File: (.+?):(\d{1,9})(?: in [^,\n]*)?(?:, code: (.*))?")
MAX_COLUMNS = 4_000
_STATEMENT = re.compile(
    r"""\ +(?:(?P<name>\w+)(?::\ "(?P<type>[^"]*)"|:\ [\w.]+)?(?:\ =\ (?P<value>.*)|(?P<comma>,).*)
    |(?P<comment>\#\ (?:File:|No\ stacktrace).*)
    |def\ \w+\((?P<parameters>.*)
    |return\b(?P<results>.*))$""",
    re.VERBOSE,
)
_NAME = re.compile(r"""'[^']*'|"[^"]*"|\.\w+|\w+ ?=(?!=)|(\w+)""")
_CALLEE = re.compile(r"(?:torch\.ops\.|torch__dynamo_utils_)?([\w.]+)\(|\S+ ([-+*/%@<>=!&|^]+) ")
_PARAMETER = re.compile(r""""[^"]*"|: [\w.]+|(\w+)""")
_WORD = re.compile(r"\w+")


def _op(value: str, names: dict[str, int]) -> str:
    """Name the operation on the right side of an assignment."""
    if match := _CALLEE.match(value):
        receiver, _, method = (match[1] or "").partition(".")
        return method if method and receiver in names else match[1] or match[2]
    if value in names:
        return "alias"
    if value.endswith("]"):
        return "getitem"
    return "attribute" if "." in value else "value"


def graph_lines(listing: TextListing) -> list[Line]:
    """Parse an FX graph. A statement comes from the source line in the last comment above it."""
    lines: list[Line] = []
    names: dict[str, int] = {}
    locations: tuple[int, ...] = ()
    for node, row in enumerate(listing.text.split("\n"), listing.first_node):
        match = _STATEMENT.match(row, 0, MAX_COLUMNS)
        if match is None:
            lines.append(Line(row))
            continue
        name, shape = match["name"], "".join((match["type"] or "").partition("]")[:2])
        value = match["results"] if match["value"] is None else match["value"]
        if value is not None:
            value = value.partition(";  ")[0]
            inputs = tuple(dict.fromkeys(names[x] for x in _NAME.findall(value) if x in names))
            if name:
                op = _op(value, names)
                lines.append(Line(row, locations, node, None, op, name, shape, inputs))
                names[name] = node
            else:
                lines.append(Line(row, node=node, op="output", inputs=inputs))
        elif match["comma"] and name != "self":
            names[name] = node
            lines.append(Line(row, node=node, op="input", name=name, type=shape))
        elif match["parameters"] is not None:
            parameters = _PARAMETER.findall(match["parameters"])
            names = {each: node for each in parameters if each not in ("", "self")}
            lines.append(Line(row, node=node, op="inputs") if names else Line(row))
            locations = ()
        elif match["comment"]:
            source = SOURCE_COMMENT.match(match["comment"])
            location = listing.locations.get((source[1], int(source[2]))) if source else None
            locations = (location,) if location else ()
            lines.append(Line(row, locations))
        else:
            lines.append(Line(row))
    return nested_by_indent(lines)


def code_lines(listing: TextListing) -> list[Line]:
    """Link each kernel of Inductor's code, and each call of it, to its source lines."""
    lines: list[Line] = []
    enclosing: tuple[int, ...] = ()
    for row in listing.text.split("\n"):
        first_word = _WORD.match(row.lstrip())
        locations = listing.kernels.get(first_word[0], ()) if first_word else ()
        lines.append(Line(row, locations or enclosing))
        if "'''" in row:  # A kernel's source is one string.
            enclosing = locations if row.count("'''") == 1 else ()
    return lines


class _Graph(Notation):
    lines = staticmethod(graph_lines)


class _Code(Notation):
    lines = staticmethod(code_lines)


GRAPHS, GENERATED_CODE = _Graph(), _Code()
