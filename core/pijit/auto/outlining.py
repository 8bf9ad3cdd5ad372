"""Makes a function of one loop of a running frame, so that dispatch can run the rest of the loop.

The function has the name, the file and the positions of the one that it is cut from. Variables that
matter after the loop are its free variables, or at module level its globals. The rest are locals.
"""

import ast
import contextlib
import copy
import ctypes
import sys
from collections.abc import Iterable, Mapping
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

from pijit.auto import visits
from pijit.auto.estimates import variables_of
from pijit.auto.instrument import Scope
from pijit.auto.liveness import names_in, read_later, set_before_use, trip_of
from pijit.auto.regions import Cells, LoopEnd, Region
from pijit.utils.codes import nested_codes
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


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    constants = [_renamed(x, old, new) if type(x) is CodeType else x for x in code.co_consts]
    return code.replace(co_consts=tuple(constants), co_qualname=code.co_qualname.replace(old, new))


class Outline:
    """A loop as a function. ``keeps_all`` says that any variable may be read, by name or not."""

    def __init__(self, region: Region, cells: Cells, keeps_all: bool) -> None:
        loop, home = region.node, region.code
        assert not isinstance(loop, ast.FunctionDef)
        parts = trip_of(loop)
        used = {name.id for name in names_in(parts)}
        if any(isinstance(each, _UNMOVABLE) for part in parts for each in ast.walk(part)):
            raise CannotOutline("it holds a yield, an import, a class, a del or a declaration")
        if name := min(used & _NEEDS_ITS_FRAME, default=None):
            raise CannotOutline(f"it uses {name}, which needs the real frame")
        if region.class_name and any(x.startswith("__") and not x.endswith("__") for x in used):
            raise CannotOutline("it uses a private name of its class")
        alone = self._compile(region, [], [])
        own = {*alone.co_varnames, *alone.co_cellvars}  # What the loop itself binds.
        unread = set() if keeps_all else own - read_later(region.scope or region.module, home, loop)
        temporaries = unread & set_before_use(loop) - set(home.co_freevars)
        if region.scope is not None:  # It may declare some of them global.
            temporaries &= {*home.co_varnames, *home.co_cellvars}
        self._cells = cells.__code__.co_freevars if cells else ()
        shared = [name for name in self._cells if name not in temporaries]
        variables = set(home.co_varnames) - set(self._cells) if region.scope else set()
        self.kept = sorted(variables if keeps_all else variables & own - unread)
        """The variables that the real frame needs back, and that are not cells there."""
        globals = sorted(own - variables - temporaries - set(shared))
        given = sorted(variables.intersection(used).difference(self.kept))
        self.code = self._compile(region, globals, [*shared, *self.kept], given)
        self._dropped = own.intersection(self.code.co_varnames + self.code.co_cellvars)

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
        real = dict(zip(self._cells, cells.__closure__ or (), strict=True)) if cells else {}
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

    def note_stale(self, frame: FrameType) -> None:
        """Tell a recording of the variables that the function has set and the frame has not got."""
        if file := visits.files.get(self.code.co_filename):
            variables = variables_of(frame)
            for name in self._dropped:
                file.stale[self.code.co_name, name] = id(variables.get(name))


def end_of(result: Any) -> LoopEnd | None:
    """Return how the loop ended, given what its function gave."""
    if type(result) is tuple:
        return LoopEnd(True, result[0])
    return LoopEnd(False) if result == _BROKE else None
