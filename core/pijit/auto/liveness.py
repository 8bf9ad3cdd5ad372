"""Finds a loop's *temporaries*: the variables whose values nothing reads once a trip has ended.

A graph need not store those, and they may be views, which a graph cannot give back to Python.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from types import CodeType

from pijit.auto.instrument import SEES_ITS_FRAME
from pijit.utils.codes import nested_codes

Loop = ast.For | ast.While
_RUNS_LATER = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)
_SEES_GLOBALS = SEES_ITS_FRAME | {"globals", "modules", "f_globals", "__globals__", "__main__"}


def names_in(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    return (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))


def trip_of(loop: Loop) -> list[ast.AST]:
    """Return the parts of a loop that each trip runs."""
    return [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]


def set_before_use(loop: Loop) -> set[str]:
    """Return the variables that each trip assigns before it can read them."""
    fresh, seen = set[str](), set[str]()
    for part in trip_of(loop):
        names = list(names_in([part]))
        if isinstance(part, ast.Assign) or (isinstance(loop, ast.For) and part is loop.target):
            seen.update(name.id for name in names if isinstance(name.ctx, ast.Load))
            stored = names_in(part.targets if isinstance(part, ast.Assign) else [part])
            fresh.update(name.id for name in stored if name.id not in seen)
        seen.update(name.id for name in names)
    return fresh


def _reads(node: ast.AST, around: list[ast.AST]) -> Iterator[ast.Name]:
    """Yield each use of a variable, except where a loop that is not ``around`` has just set it."""
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield node.target
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
        yield node
    fresh, trip = set[str](), list[ast.AST]()
    if isinstance(node, Loop) and node not in around:
        fresh, trip = set_before_use(node), trip_of(node)
    for child in ast.iter_child_nodes(node):
        yield from (x for x in _reads(child, around) if x.id not in fresh or child not in trip)


def may_see_globals(module: CodeType) -> bool:
    """Return whether a module's code may reach its globals other than by their names."""
    return any(not _SEES_GLOBALS.isdisjoint(code.co_names) for code in nested_codes(module))


def read_later(scope: ast.AST, code: CodeType, loop: Loop) -> set[str]:
    """Return the variables of a function or a module that may be read after a run of its loop."""
    loops = (each for each in ast.walk(scope) if isinstance(each, Loop | ast.AsyncFor))
    around: list[ast.AST] = [x for x in loops if x is not loop and loop in ast.walk(x)]
    start = min(getattr(each, "lineno", 0) for each in (loop, *around))
    inside = set() if around else set(names_in(trip_of(loop)))
    later = {x.id for x in _reads(scope, around) if x.lineno >= start and x not in inside}
    closures = (x for x in ast.walk(scope) if isinstance(x, _RUNS_LATER) and x is not scope)
    later.update(name.id for name in names_in(closures))
    texts = (x for each in nested_codes(code) for x in each.co_consts if type(x) is str)
    return later.union(re.findall(r"\w+", " ".join(texts)))  # A query may name one.
