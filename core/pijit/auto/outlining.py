"""Makes a function of one loop of a running frame, so that dispatch can run the rest of the loop.

The function has the name, the file and the positions of the one that it is cut from. Variables that
matter after the loop are its free variables, or at module level its globals.
"""

import ast
import contextlib
import copy
import ctypes
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

from pijit.auto.instrument import Scope, nested_codes
from pijit.auto.regions import Cells, LoopEnd, Region
from pijit.utils.muting import muted

_UNMOVABLE = (
    *(ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith, ast.ClassDef),
    *(ast.AsyncFunctionDef, ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal, ast.Delete),
)
_NEEDS_ITS_FRAME = {"super", "locals", "vars", "dir", "eval", "exec", "breakpoint", "_getframe"}
_RAN_OUT, _BROKE = 0, 1
"""What the function gives, unless the loop returns. Then it gives a tuple of the value."""


class CannotOutline(Exception):
    """The loop cannot run anywhere but in its own frame. The message says why."""


class _WrapReturns(ast.NodeTransformer):
    def visit_Return(self, node: ast.Return) -> ast.Return:
        value = ast.Tuple([node.value or ast.Constant(None)], ast.Load())
        return ast.copy_location(ast.Return(value), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        return node


def _names(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    return (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))


def _set_before_use(loop: ast.For | ast.While) -> set[str]:
    """Return the variables that each trip assigns before it can read them."""
    is_for = isinstance(loop, ast.For)
    fresh, seen = set[str](), set[str]()
    for statement in [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]:
        names = list(_names([statement]))
        if isinstance(statement, ast.Assign) or (is_for and isinstance(statement, ast.expr)):
            seen.update(name.id for name in names if isinstance(name.ctx, ast.Load))
            fresh.update(name.id for name in names if name.id not in seen)
        seen.update(name.id for name in names)
    return fresh


def _read_later(region: Region, loop: ast.For | ast.While) -> set[str]:
    """Return the variables whose values at the loop's end may be read."""
    assert region.scope is not None
    loops = (x for x in ast.walk(region.scope) if isinstance(x, ast.For | ast.AsyncFor | ast.While))
    around = [x for x in loops if x.lineno < loop.lineno <= (x.end_lineno or x.lineno)]
    start = min((each.lineno for each in around), default=loop.lineno)
    inside = set(_names(loop.body))
    later = {x.id for x in _names([region.scope]) if x.lineno >= start and x not in inside}
    if around:
        later |= {name.id for name in inside} - _set_before_use(loop)
    texts = (x for code in nested_codes(region.code) for x in code.co_consts if type(x) is str)
    return later.union(re.findall(r"\w+", " ".join(texts)))  # A query may name one.


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    constants = [_renamed(x, old, new) if type(x) is CodeType else x for x in code.co_consts]
    return code.replace(co_consts=tuple(constants), co_qualname=code.co_qualname.replace(old, new))


class Outline:
    """A loop as a function. ``keeps_all`` says that a callee may read any variable of the frame."""

    def __init__(self, region: Region, cells: Cells, keeps_all: bool) -> None:
        loop, home = region.node, region.code
        assert not isinstance(loop, ast.FunctionDef)
        parts = [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]
        used = {name.id for name in _names(parts)}
        if any(isinstance(each, _UNMOVABLE) for part in parts for each in ast.walk(part)):
            raise CannotOutline("it holds a yield, an import, a class, a del or a declaration")
        if name := min(used & _NEEDS_ITS_FRAME, default=None):
            raise CannotOutline(f"it uses {name}, which needs the real frame")
        if region.class_name and any(x.startswith("__") and not x.endswith("__") for x in used):
            raise CannotOutline("it uses a private name of its class")
        alone = self._compile(region, [], [])
        own = {*alone.co_varnames, *alone.co_cellvars}  # What the loop itself binds.
        self.shared = cells.__code__.co_freevars if cells else ()
        """The variables that are cells in the real frame too."""
        variables = set(home.co_varnames) - set(self.shared) if region.scope else set()
        self.kept: list[str] = []
        """The other variables that the real frame needs back."""
        if region.scope is not None:
            later = variables if keeps_all else own & _read_later(region, loop)
            self.kept = sorted(later & variables)
        globals = sorted(own - variables - set(self.shared))
        given = sorted(variables.intersection(used).difference(self.kept))
        self.code = self._compile(region, globals, [*self.shared, *self.kept], given)

    def _compile(
        self, region: Region, globals: list[str], free: list[str], given: Iterable[str] = ()
    ) -> CodeType:
        loop: Any = _WrapReturns().visit(copy.deepcopy(region.node))
        header = loop.iter if isinstance(loop, ast.For) else loop.test
        if isinstance(loop, ast.For):  # It is entered at its head, with an iterator in place.
            loop.iter = ast.copy_location(ast.Tuple([], ast.Load()), loop.iter)
        loop.orelse = [ast.copy_location(ast.Return(ast.Constant(_RAN_OUT)), header)]
        lines = [
            f"def outer({', '.join(free)}):",
            f" def outlined({', '.join(given)}):",
            f"  global {', '.join(globals)}" if globals else "  pass",
            f"  nonlocal {', '.join(free)}" if free else "  pass",
        ]
        tree = ast.parse("\n".join(lines))
        outer: Any = tree.body[0]
        inner: Scope = outer.body[0]
        inner.body = [each for each in inner.body if not isinstance(each, ast.Pass)]
        for each in ast.walk(tree):
            ast.copy_location(each, header)
        inner.body += [loop, ast.copy_location(ast.Return(ast.Constant(_BROKE)), header)]
        if region.class_name:  # Private attributes are spelt with the class's name.
            holder: Any = ast.parse(f"class {region.class_name}: pass").body[0]
            holder.body, tree.body = [outer], [holder]
        home = region.code
        try:
            with muted():
                module = compile(ast.fix_missing_locations(tree), home.co_filename, "exec")
        except SyntaxError as error:
            raise CannotOutline(f"it cannot stand in a function: {error.msg}") from None
        code = next(each for each in nested_codes(module) if each.co_name == "outlined")
        prefix = f"{home.co_qualname}.<locals>." if region.scope else ""
        code = _renamed(code, f"{code.co_qualname}.<locals>.", prefix)
        return code.replace(co_name=home.co_name, co_qualname=home.co_qualname)

    def bind(
        self, variables: Mapping[str, Any], globals: dict[str, Any], cells: Cells
    ) -> FunctionType:
        """Return the function, with cells that hold the frame's variables."""
        real = dict(zip(self.shared, cells.__closure__ or (), strict=True)) if cells else {}
        for name in self.kept:
            real[name] = CellType(variables[name]) if name in variables else CellType()
        closure = tuple(real[name] for name in self.code.co_freevars)
        return FunctionType(self.code, globals, None, None, closure)

    def write_back(self, function: FunctionType, frame: FrameType) -> None:
        """Give the real frame the variables that the function has set."""
        if not self.kept:
            return
        own, cells = frame.f_locals, function.__closure__ or ()
        for name, cell in zip(self.code.co_freevars, cells, strict=True):
            if name in self.kept:
                with contextlib.suppress(ValueError):  # It may still be unbound.
                    own[name] = cell.cell_contents
        if sys.version_info < (3, 13):
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
            own.clear()


def end_of(result: Any) -> LoopEnd | None:
    """Return how the loop ended, given what its function gave."""
    if type(result) is tuple:
        return LoopEnd(True, result[0])
    return LoopEnd(False) if result == _BROKE else None
