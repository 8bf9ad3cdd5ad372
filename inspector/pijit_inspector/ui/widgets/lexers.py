"""Pygments lexers for the IRs that it has none for. Each takes one line at a time."""

from typing import Any

from pygments.lexer import Lexer, RegexLexer, inherit, words
from pygments.token import Comment, Keyword, Name, Number, String, Text

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_LOCATION = rf"\bloc\((?:{_STRING}|[^()\"]|\((?:{_STRING}|[^()\"])*\))*\)"
_ARRAY = r"\b(?:[a-z]+\d+|pred|bool)\[[^\]\n]*\](?:\{[\d,]*\})?"
_Rule = tuple[object, object]


def _states(*rules: Any) -> dict[str, list[Any]]:
    return {"root": list(rules)}


def _rules(*own: _Rule) -> dict[str, list[Any]]:
    """Put a language's own rules before those that all share."""
    shared = [
        (_STRING, String),
        (r"[%$][\w.$/-]+", Name.Variable),
        (r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?\b|0x[0-9a-fA-F]+", Number),
        (r"[\w-]+(?==[^=])", Name.Attribute),
        (r"[\w.]+|\s+|.", Text),
    ]
    return _states(*own, *shared)


def _keywords(listed: str) -> _Rule:
    return words(listed.split(), suffix=r"(?![\w.])"), Keyword


class MlirLexer(RegexLexer):
    tokens = _rules(
        (rf"//.*|{_LOCATION}", Comment),
        (r"\^[\w.$-]+", Name.Label),
        (r"@[\w.$-]+", Name.Function),
        (r"#[\w.$-]+", Name.Attribute),
        (r"(?:tensor|memref|vector|complex)<(?:[^<>]|<[^<>]*>)*>|![\w.]+", Keyword.Type),
        (r"(?:[su]?i\d+|b?f\d+|index)\b", Keyword.Type),
        _keywords("module private public attributes to step iter_args ins outs else dense"),
    )


class MachineLexer(RegexLexer):
    """Pygments' own is for ``.mir`` files, and splits the words of what a pass log prints."""

    tokens = _rules(
        (r"[;#].*|debug-location !\d+|^\d+B", Comment),
        (r"%?bb\.\d+", Name.Label),
        (r"(?<=\d):\w+", Keyword.Type),
        (r"(?:implicit(?:-def)?|tied-def|frame-\w+|early-clobber)\b", Name.Attribute),
        (words(["killed", "dead", "undef", "renamable", "nofpexcept"], "", r"\b"), Name.Attribute),
        _keywords("successors liveins load store"),
    )


class HloLexer(RegexLexer):
    tokens = _rules(
        (rf'metadata=\{{(?:{_STRING}|[^"}}])*\}}|/\*.*?\*/', Comment),
        (_ARRAY, Keyword.Type),
        _keywords("HloModule ENTRY ROOT"),
    )


class JaxprLexer(RegexLexer):
    tokens = _rules(
        (r"#.*", Comment),
        (_ARRAY, Keyword.Type),
        (r"[a-z_]+(?=:[A-Za-z])", Name.Variable),
        _keywords("lambda let in"),
    )


class NumbaLexer(RegexLexer):
    tokens = _rules(
        (r"\[(?:'[^']*'(?:, )?)*\]$", Comment),
        (r"label \d+:", Name.Label),
        (r"<[^<>]*>", String),
    )


class OnnxLexer(RegexLexer):
    tokens = _rules(
        (r"(?<!\S)# .*", Comment),
        (r"%[\w./:$-]+", Name.Variable),
        (r"\b(?:float|double|bool|b?float16|u?int\d+)\b(?:\[[^\]\n]*\])?", Keyword.Type),
        _keywords("graph named of"),
    )


def _llvm_lexer() -> Lexer:
    from pygments.lexers.asm import LlvmLexer  # It loads the lexers of C and D too.

    class QuietMetadataLexer(LlvmLexer):
        tokens = _states((r"#dbg_\w+.*", Comment), (r"![\w.]+", Name.Attribute), inherit)

    return QuietMetadataLexer()


def of_notation(name: str) -> Lexer | None:
    """Return a lexer for the stages in that notation, if there is one."""
    if name == "llvm":
        return _llvm_lexer()
    own = {
        "mlir": MlirLexer,
        "mir": MachineLexer,
        "hlo": HloLexer,
        "jaxpr": JaxprLexer,
        "numba": NumbaLexer,
        "onnx": OnnxLexer,
    }
    return own[name]() if name in own else None


def of_file(name: str) -> Lexer:
    """Return a lexer for a source file by its name. An unknown language is left plain."""
    from pygments.lexers import TextLexer, find_lexer_class_for_filename

    if name.endswith((".mlir", ".ttir", ".ttgir")):
        return MlirLexer()
    return (find_lexer_class_for_filename(name) or TextLexer)()
