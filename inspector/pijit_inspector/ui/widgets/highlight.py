"""Colours for source files, and for the listings of every stage."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING

from pijit_inspector.queries.store.lazy import Lazy
from pijit_inspector.queries.store.wording import printable
from pijit_inspector.ui.widgets.text import Styled, StyledRun, of_cells, plain
from pijit_inspector.ui.widgets.theme import ASIDE, QUIET

if TYPE_CHECKING:
    from pygments.lexer import Lexer

MAX_HIGHLIGHTED_CHARACTERS = 20_000
MAX_HIGHLIGHTED_COLUMNS = 2_000

_SOURCE_STYLES = {
    "Token.Comment": ASIDE,
    "Token.Keyword": "magenta",
    "Token.Operator.Word": "magenta",
    "Token.Name.Function": "bold blue",
    "Token.Name.Class": "bold blue",
    "Token.Name.Decorator": "blue",
    "Token.Name.Builtin": "cyan",
    "Token.Literal.String": "green",
    "Token.Literal.Number": "yellow",
}
_IR_STYLES = {
    "Token.Comment": ASIDE,
    "Token.Keyword.Type": "green",
    "Token.Keyword": "magenta",
    "Token.Name.Attribute": QUIET,
    "Token.Name.Variable.Global": "blue",
    "Token.Name.Function": "blue",
    "Token.Name.Variable": "cyan",
    "Token.Name.Label": "bold",
    "Token.Literal.String": "green",
    "Token.Literal.Number": "yellow",
}
_C_STRING_OR_COMMENT = re.compile(r'//.*|"(?:[^"\\\n]|\\.)*"|/\*[\s\S]*?(?:\*/|\Z)')
_STRING_OR_COMMENT = re.compile(
    r"#.*|(\"\"\"|''')(?:[^\\]|\\[\s\S])*?(?:\1|\Z)|([\"'])(?:[^\\\n]|\\[\s\S])*?(?:\2|$)",
    re.MULTILINE,
)
_LISTING = re.compile(
    r"""(?P<comment>(?:^|(?<=\s))[#;]\s.*)
    |(?P<string>'[^']*')
    |(?P<value>%[\w.]+)
    |(?P<origin>@\d+|^[0-9a-f]{6}(?=\s\s)|\b\w+=(?!=))
    |(?P<type><[\dx]*\w+\d>|\b(?:[fiuc](?:8|16|32|64|128)|py\.\w+|bool|none)\b(?:\[[^]]*\])?)
    |(?P<keyword>\b(?:graph|kernel|task|return|define|(?<!=\s)(?:for|while|if|else|swap|reserve))\b)
    |(?P<op>\b[A-Z][A-Z_0-9]+\b|(?<=\s=\s)[a-z_]+\b)
    |(?P<number>(?<![\w.])-?\d[\d.]*(?:e[-+]?\d+)?\b)""",
    re.VERBOSE,
)
_LISTING_STYLES = {
    "comment": ASIDE,
    "string": "green",
    "value": "cyan",
    "origin": QUIET,
    "type": "green",
    "keyword": "magenta",
    "op": "bold blue",
    "number": "yellow",
}


@lru_cache(2048)
def code(line: str) -> Styled:
    """Highlight a line of any stage's listing, or the description of a value."""
    line, done = line.expandtabs(4), 0
    runs: list[StyledRun] = []
    for match in _LISTING.finditer(line, endpos=MAX_HIGHLIGHTED_COLUMNS):
        runs += [
            (line[done : match.start()], ""),
            (match[0], _LISTING_STYLES[str(match.lastgroup)]),
        ]
        done = match.end()
    return plain(*runs, line[done:])


def assembly(line: str) -> Styled:
    """Highlight a label, or an instruction, whose operands start in one column."""
    if line.endswith(":"):
        return plain((line, QUIET if line.startswith((".", "L")) else "bold"))
    name, _, operands = line.strip().partition(" ")
    return plain("  ", (f"{name:<12} ", "strong"), operands.strip())


@lru_cache(256)
def _style(kind: str, is_ir: bool = False) -> str:
    styles = _IR_STYLES if is_ir else _SOURCE_STYLES
    return next((style for prefix, style in styles.items() if kind.startswith(prefix)), "")


@lru_cache(16)
def _ir_lexer(notation: str) -> "Lexer | None":
    from pijit_inspector.ui.widgets import lexers  # Slow to load, and not in every first frame.

    return lexers.of_notation(notation)


@lru_cache(2048)
def ir(line: str, notation: str, op: str = "") -> Styled:
    """Highlight a line of a stage in some notation, such as ``llvm``, and pick out its op."""
    if not notation or (lexer := _ir_lexer(notation)) is None:
        return code(line)
    line = printable(line.expandtabs(4))
    start, rest = line[:MAX_HIGHLIGHTED_COLUMNS], line[MAX_HIGHLIGHTED_COLUMNS:]
    tokens = lexer.get_tokens_unprocessed(f"{start}\n")
    runs = ((text.removesuffix("\n"), _style(str(kind), True)) for _, kind, text in tokens)
    styled = Styled([*of_cells(runs), (rest, "")])
    names = "|".join(map(re.escape, (op, op.removeprefix("func."))))
    if op and (match := re.search(rf"(?<![\w%$@.-])(?:{names})(?![\w.-]| = )", start)):
        return styled.over("bold blue", *match.span())
    return styled


def _is_python(path: str) -> bool:
    """Tell whether a file is Python. So is one with no suffix, such as a notebook's cell."""
    return PurePath(path).suffix in ("", ".py", ".pyw", ".pyi", ".ipynb") or path.endswith(">")


@lru_cache(16)
def _lexer(path: str) -> "Lexer":
    from pygments.lexers.python import PythonLexer

    from pijit_inspector.ui.widgets import lexers

    return lexers.of_file(PurePath(path).name) if path else PythonLexer()


@lru_cache(1024)
def _lexed(source: str, path: str) -> list[Styled]:
    pieces = re.split("([\t\n])", source)
    safe = "".join(piece if piece in "\t\n" else printable(piece) for piece in pieces)
    most = MAX_HIGHLIGHTED_COLUMNS if path else MAX_HIGHLIGHTED_CHARACTERS
    safe += "\n"  # Some lexers know a comment only by the end of its line.
    tokens = _lexer(path).get_tokens_unprocessed(safe[:most])
    runs = [(token, _style(str(kind))) for _, kind, token in tokens]
    lines: list[list[StyledRun]] = [[]]
    for token, style in [*runs, (safe[most:], "")]:
        for index, piece in enumerate(token.split("\n")):
            if index:
                lines.append([])
            if lines[-1] and lines[-1][-1][1] == style:
                piece = lines[-1].pop()[0] + piece
            lines[-1].append((piece, style))
    return list(map(Styled, lines))


@lru_cache(16)
def source_file(source: str, path: str = "") -> Sequence[Styled]:
    """Highlight a file by lines, keeping every character, tabs too. With no path it is Python.

    A line is lexed when it is asked for, with those that a string or a comment joins it to.
    """
    path = "" if _is_python(path) else path
    lines = source.removesuffix("\n").split("\n") if source else []
    joined: dict[int, range] = {}
    row = done = 0
    for match in (_C_STRING_OR_COMMENT if path else _STRING_OR_COMMENT).finditer(source):
        if inside := match[0].count("\n"):
            row, done = row + source.count("\n", done, match.start()), match.start()
            rows = range(joined.get(row, range(row, 0)).start, row + inside + 1)
            joined.update(dict.fromkeys(rows[row - rows.start :], rows))

    def line(index: int) -> Styled:
        rows = joined.get(index, range(index, index + 1))
        return _lexed("\n".join(lines[rows.start : rows.stop]), path)[index - rows.start]

    return Lazy(len(lines), line)
