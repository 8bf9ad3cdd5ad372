"""Turns the patterns of a ``match`` into closures, which bind names and say whether they fit."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pijit.interpreter.expressions import COMPARISONS, ExpressionCompiler
from pijit.interpreter.frames import Frame
from pijit.interpreter.objects import read_attribute
from pijit.interpreter.placeholders import Outside, Placeholder

Matcher = Callable[[Frame, Any], bool]


def _binding(name: str | None, inner: Matcher | None) -> Matcher:
    def bind(frame: Frame, value: Any) -> bool:
        if inner and not inner(frame, value):
            return False
        if name:
            frame.set(name, value)
        return True

    return bind


def _all_fit(frame: Frame, matchers: list[Matcher], values: list[Any]) -> bool:
    pairs = zip(matchers, values, strict=False)
    return len(matchers) == len(values) and all(fits(frame, value) for fits, value in pairs)


def _sequence(compiler: ExpressionCompiler, nodes: list[ast.pattern]) -> Matcher:
    parts = [compile(compiler, each) for each in nodes]
    star = next((n for n, x in enumerate(nodes) if isinstance(x, ast.MatchStar)), None)

    def fits(frame: Frame, value: Any) -> bool:
        if not isinstance(value, Sequence) or isinstance(value, str | bytes | bytearray):
            return False
        items = list(value)
        if star is not None and len(items) >= len(parts) - 1:
            end = len(items) - (len(parts) - star - 1)
            items[star:end] = [items[star:end]]
        return _all_fit(frame, parts, items)

    return fits


def _mapping(compiler: ExpressionCompiler, node: ast.MatchMapping) -> Matcher:
    keys, rest = compiler.items(node.keys), _binding(node.rest, None)
    parts = [compile(compiler, each) for each in node.patterns]

    def fits(frame: Frame, value: Any) -> bool:
        wanted = keys(frame)
        if not isinstance(value, Mapping) or not all(key in value for key in wanted):
            return False
        others = {key: item for key, item in value.items() if key not in wanted}
        return _all_fit(frame, parts, [value[key] for key in wanted]) and rest(frame, others)

    return fits


def _instance(compiler: ExpressionCompiler, node: ast.MatchClass) -> Matcher:
    evaluate = compiler.expression(node.cls)
    parts = [compile(compiler, each) for each in (*node.patterns, *node.kwd_patterns)]

    def fits(frame: Frame, value: Any) -> bool:
        if type(cls := evaluate(frame)) is Placeholder:
            raise Outside(cls)
        if not isinstance(value, cls):
            return False
        names = getattr(cls, "__match_args__", ())[: len(node.patterns)]
        own = [value] if node.patterns and not names else []
        return _all_fit(
            frame, parts, own + [read_attribute(value, x) for x in (*names, *node.kwd_attrs)]
        )

    return fits


def _matcher(compiler: ExpressionCompiler, node: ast.pattern) -> Matcher:
    match node:
        case ast.MatchValue(expression):
            evaluate = compiler.expression(expression)
            return lambda frame, value: bool(value == evaluate(frame))
        case ast.MatchSingleton(constant):
            return lambda frame, value: bool(COMPARISONS[ast.Is](value, constant))
        case ast.MatchOr(choices):
            parts = [compile(compiler, each) for each in choices]
            return lambda frame, value: any(fits(frame, value) for fits in parts)
        case ast.MatchSequence(items):
            return _sequence(compiler, items)
        case ast.MatchMapping():
            return _mapping(compiler, node)
    assert isinstance(node, ast.MatchClass)
    return _instance(compiler, node)


def compile(compiler: ExpressionCompiler, node: ast.pattern) -> Matcher:
    if isinstance(node, ast.MatchAs | ast.MatchStar):
        inner = getattr(node, "pattern", None)
        return _binding(node.name, inner and compile(compiler, inner))
    fits = _matcher(compiler, node)

    def fits_if_known(frame: Frame, value: Any) -> bool:
        if type(value) is Placeholder:
            raise Outside(value)
        return fits(frame, value)

    return fits_if_known
