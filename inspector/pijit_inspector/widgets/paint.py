"""Turns a trace's text into styled text. None of it is ever parsed as markup.

Styles use the sixteen terminal colours, which the app maps to suit its theme.
"""

import re
from functools import lru_cache

from pygments.lexers.python import PythonLexer
from pygments.token import Token
from rich.text import Text

from pijit_inspector.queries.wording import printable

QUIET, GOOD, WARNING, BAD, NAME = "bright_black", "green", "yellow", "red", "bold"
SPAN = "bold underline bright_yellow"
NEW = Text.assemble(("+", f"bold {GOOD}"))
CHANGED = Text.assemble(("*", f"bold {WARNING}"))
MAX_HIGHLIGHTED_CHARACTERS = 200_000

_PYTHON = {
    Token.Comment: f"italic {QUIET}",
    Token.Keyword: "magenta",
    Token.Operator.Word: "magenta",
    Token.Name.Function: "bold blue",
    Token.Name.Class: "bold blue",
    Token.Name.Decorator: "blue",
    Token.Name.Builtin: "cyan",
    Token.String: "green",
    Token.Number: "yellow",
}
_LISTING = re.compile(
    r"""(?P<comment>(?:^|(?<=\s))[#;]\s.*)
    |(?P<string>'[^']*')
    |(?P<value>%[\w.]+)
    |(?P<origin>@\d+|^[0-9a-f]{6}(?=\s\s)|\b\w+=(?!=))
    |(?P<type><[\dx]*\w+\d>|\b(?:[fiuc]\d+|py\.\w+|bool|none)\b(?:\[[^]]*\])?)
    |(?P<keyword>\b(?:graph|kernel|task|return|define|(?<!=\s)(?:for|while|if|else|swap|reserve))\b)
    |(?P<op>\b[A-Z][A-Z_0-9]+\b|(?<=\s=\s)[a-z_]+\b)
    |(?P<number>(?<![\w.])-?\d[\d.]*(?:e[-+]?\d+)?\b)""",
    re.VERBOSE,
)
_LISTING_STYLES = {
    "comment": f"italic {QUIET}",
    "string": "green",
    "value": "cyan",
    "origin": QUIET,
    "type": "green",
    "keyword": "magenta",
    "op": "bold blue",
    "number": "yellow",
}


def plain(*parts: str | tuple[str, str] | Text) -> Text:
    """Join pieces of one line, each with an optional style."""
    text = Text()
    for part in parts:
        if isinstance(part, Text):
            text.append_text(part)
        else:
            words, style = (part, "") if isinstance(part, str) else part
            text.append(printable(words), style or None)
    return text


@lru_cache(1024)
def code(line: str) -> Text:
    """A line of any stage's listing, or the description of a value. Do not change the result."""
    text = plain(line)
    for match in _LISTING.finditer(text.plain[:2000]):
        text.stylize(_LISTING_STYLES[match.lastgroup or ""], *match.span())
    return text


@lru_cache(16)
def python(source: str) -> list[Text]:
    """One text for each line, with one character for each of the source's. Do not change them."""
    lines = source.removesuffix("\n").split("\n") if source else []
    safe = "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)
    texts = [Text(line) for line in safe.split("\n")] if lines else []
    row = column = 0
    for _, kind, token in PythonLexer().get_tokens_unprocessed(safe[:MAX_HIGHLIGHTED_CHARACTERS]):
        style = next(filter(None, map(_PYTHON.get, reversed(kind.split()))), None)
        for index, piece in enumerate(token.split("\n")):
            if index:
                row, column = row + 1, 0
            if style and piece:
                texts[row].stylize(style, column, column + len(piece))
            column += len(piece)
    return texts


def untabbed(text: Text) -> Text:
    if "\t" not in text.plain:
        return text
    copy = text.copy()
    copy.expand_tabs(4)
    return copy


def bar(fraction: float, width: int) -> str:
    full, part = divmod(round(max(0, min(fraction, 1)) * width * 8), 8)
    return ("█" * full + " ▏▎▍▌▋▊▉"[part].strip()).ljust(width)
