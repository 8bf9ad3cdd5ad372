"""Adds counters, and a way into compiled code, to the functions and the loops of a module.

``R`` stands for the ``Region``, which is a constant, so the program's namespaces gain no name.

    def f(a, b):                          for x in (R.watch(XS) if R.is_counting else XS):
        if R.enter:                           BODY
            try:                          else:
                if R.enter((a, b)):           if R.handed_over:
                    return R.results.pop()        try:
            except R.mend(): pass                     if R.finish(): return R.results.pop()
        BODY                                      except R.mend(): pass
        if R.is_counting:                     if it did not break:
            R.counter.tick() or R.check()         ELSE
        return ...

A ``while`` ticks before its test. ``mend`` matches no exception, and only corrects the traceback.
A function counts as it returns, because its variables then show the sizes that it works on.
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from types import CodeType
from typing import Any

from pijit.auto import originals, probing, ticking, visits
from pijit.auto.edits import TreeEditor
from pijit.auto.regions import Checkpoints, Region, RegionNode
from pijit.utils.codes import SUSPENDS, extent_of, nested_codes, parameter_count
from pijit.utils.muting import muted

_MARK = "\0pijit region "
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
SEES_ITS_FRAME = frozenset(
    """
    breakpoint currentframe dir eval exec extract_stack f_back f_locals format_stack getrefcount
    locals print_stack set_trace settrace tb_frame vars _getframe
    """.split()  # noqa: SIM905
)
_COMPILING_DECORATORS = ("jit", "vectorize", "compile")
Scope = ast.FunctionDef | ast.AsyncFunctionDef
Key = tuple[str, int]
"""A function's name and first line."""


def blocks_of(node: ast.AST) -> Iterator[list[Any]]:
    """Yield the lists of statements, handlers or cases directly inside a statement."""
    return (getattr(node, name) for name in _BLOCKS if name in node._fields)


def _has_return(statements: list[Any]) -> bool:
    inner = (each for each in statements if not isinstance(each, Scope))
    return any(type(x) is ast.Return or any(map(_has_return, blocks_of(x))) for x in inner)


def _is_compiled_already(node: Scope) -> bool:
    """Return whether a decorator hands the function to a compiler, pijit or another."""
    names = (ast.unparse(getattr(each, "func", each)) for each in node.decorator_list)
    return any(word in name.rpartition(".")[2] for name in names for word in _COMPILING_DECORATORS)


class _Writer:
    """Builds the code that is added for one region, at the position of some node."""

    def __init__(self, number: int, at: ast.AST | None, cells: tuple[str, ...] = ()) -> None:
        self._mark, self._cells = f"{_MARK}{number}", cells
        self._at: Any = {name: getattr(at, name) for name in ast.stmt._attributes}

    def get(self, path: str) -> ast.expr:
        value: ast.expr = ast.Constant(self._mark, **self._at)
        for name in path.split("."):
            value = ast.Attribute(value, name, ast.Load(), **self._at)
        return value

    def call(self, path: str, *args: ast.expr) -> ast.expr:
        return ast.Call(self.get(path), list(args), [], **self._at)

    def variables(self, names: tuple[str, ...]) -> ast.expr:
        loads: list[ast.expr] = [ast.Name(name, ast.Load(), **self._at) for name in names]
        return ast.Tuple(loads, ast.Load(), **self._at)

    def cells(self) -> ast.expr:
        if not self._cells:
            return ast.Constant(None, **self._at)
        nothing = ast.arguments([], [], None, [], [], None, [])
        return ast.Lambda(nothing, self.variables(self._cells), **self._at)

    def when(self, test: ast.expr, body: list[ast.stmt]) -> ast.stmt:
        return ast.If(test, body, [], **self._at)

    def negated(self, value: ast.expr) -> ast.expr:
        return ast.UnaryOp(ast.Not(), value, **self._at)

    def ticks(self) -> ast.expr:
        """Return an expression that counts, and is true if plain Python goes on."""
        idle, tick = self.negated(self.get("is_counting")), self.call("counter.tick")
        return ast.BoolOp(ast.Or(), [idle, tick, self.call("check", self.cells())], **self._at)

    def count(self) -> ast.stmt:
        return self.when(self.ticks(), [ast.Pass(**self._at)])

    def watched(self, iterable: ast.expr) -> ast.expr:
        watch = self.call("watch", iterable, self.cells())
        return ast.IfExp(self.get("is_counting"), watch, iterable, **self._at)

    def counted(self, test: ast.expr) -> ast.expr:
        return ast.BoolOp(ast.And(), [self.ticks(), test], **self._at)

    def has_not_broken(self) -> ast.expr:
        took = [self.get("counter.breaks"), self.call("counter.breaks.pop")]
        return self.negated(ast.BoolOp(ast.And(), took, **self._at))

    def hand_over(self, flag: str, run: ast.expr, may_return: bool) -> ast.stmt:
        nothing: ast.stmt = ast.Pass(**self._at)
        result = ast.Return(self.call("results.pop"), **self._at) if may_return else nothing
        handler = ast.ExceptHandler(self.call("mend"), None, [nothing], **self._at)
        attempt = ast.Try([self.when(run, [result])], [handler], [], [], **self._at)
        return self.when(self.get(flag), [attempt])


class _Instrumenter(TreeEditor):
    """Changes a tree in place, and can undo that: its regions keep the nodes as they were."""

    def __init__(
        self, monitor: Checkpoints, original: CodeType, has_functions: bool, jitted: Key | None
    ) -> None:
        self._jitted, self.module = jitted, ast.Module([], [])
        self.regions: list[Region] = []
        self.codes = _by_key(original)
        self._monitor, self._has_functions = monitor, has_functions
        super().__init__()
        self._code: CodeType | None = original
        """That of the function or module being read, or None where nothing is counted."""
        self._scope: Scope | None = None
        self._class: str | None = None
        self._function: int | None = None
        """The number of the function's own region."""

    def _add_region(self, node: RegionNode, parent: Region | None) -> int:
        assert self._code is not None
        region = Region(self._monitor, node, parent, self._scope, self._code, self._class)
        region.module = self.module
        self.regions.append(region)
        if parent is not None:
            parent.loops.append(region)
        return len(self.regions) - 1

    def visit_blocks(self, node: ast.AST, parent: Region | None, *fields: str) -> None:
        for field in fields or (name for name in _BLOCKS if name in node._fields):
            statements = []
            for each in getattr(node, field):
                if type(each) is ast.Return and self._function is not None:
                    statements.append(_Writer(self._function, each).count())
                self._visit(each, parent)
                statements.append(each)
            if len(statements) != len(getattr(node, field)):
                self._set(node, field, statements)

    def _visit(self, node: ast.AST, parent: Region | None) -> None:
        if isinstance(node, Scope | ast.ClassDef):
            outer = self._code, self._scope, self._class, self._function
            self._code = self._function = None
            if isinstance(node, ast.ClassDef):
                self._class = node.name
                self.visit_blocks(node, None)
            else:
                self._visit_function(node)
            self._code, self._scope, self._class, self._function = outer
        elif isinstance(node, ast.For | ast.While) and self._code is not None:
            self._visit_loop(node, parent, self._code)
        else:
            self.visit_blocks(node, parent)

    def _visit_function(self, node: Scope) -> None:
        first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        code = self.codes.get((node.name, first_line))
        if code is None or not self._has_functions:
            return
        if _is_compiled_already(node) and (node.name, first_line) != self._jitted:
            return
        self._scope = node
        if SEES_ITS_FRAME.isdisjoint(code.co_names):
            self._code = code
        if self._code is None or code.co_flags & SUSPENDS:
            self.visit_blocks(node, None)
            return
        assert isinstance(node, ast.FunctionDef)
        number = self._function = self._add_region(node, None)
        self.visit_blocks(node, self.regions[number])
        start = 0 if ast.get_docstring(node, clean=False) is None else 1
        writer = _Writer(number, node.body[min(start, len(node.body) - 1)], code.co_freevars)
        total = parameter_count(code)
        run = writer.call("enter", writer.variables(code.co_varnames[:total]), writer.cells())
        prologue, end = writer.hand_over("enter", run, True), _Writer(number, node.body[-1]).count()
        self._set(node, "body", [*node.body[:start], prologue, *node.body[start:], end])

    def _visit_loop(self, node: ast.For | ast.While, parent: Region | None, code: CodeType) -> None:
        number, may_return = self._add_region(node, parent), _has_return(node.body)
        self.visit_blocks(node, self.regions[number], "body")
        self.visit_blocks(node, parent, "orelse")
        cells = code.co_cellvars + code.co_freevars if self._scope else ()
        if isinstance(node, ast.For):
            writer = _Writer(number, node.iter, cells)
            self._set(node, "iter", writer.watched(node.iter))
        else:
            writer = _Writer(number, node.test, cells)
            self._set(node, "test", writer.counted(node.test))
        ending = [writer.hand_over("handed_over", writer.call("finish"), may_return)]
        if node.orelse:
            ending.append(writer.when(writer.has_not_broken(), node.orelse))
        self._set(node, "orelse", ending)


def _key_of(code: CodeType) -> Key:
    """Return a code object's key. That of a lambda has its place, as a line may hold several."""
    name = f"{code.co_name}{extent_of(code)}" if code.co_name == "<lambda>" else code.co_name
    return name, code.co_firstlineno


def _by_key(code: CodeType) -> dict[Key, CodeType]:
    return {_key_of(each): each for each in nested_codes(code)}


def _with_objects(
    code: CodeType,
    marked: Mapping[str, Any],
    originals_by_key: dict[Key, CodeType],
    without_regions: dict[Key, CodeType],
) -> CodeType:
    """Return the code with each mark replaced by the object of its number."""
    constants = []
    for constant in code.co_consts:
        if type(constant) is CodeType:
            constant = _with_objects(constant, marked, originals_by_key, without_regions)
        elif type(constant) is str and constant.startswith("\0"):
            mark, space, number = constant.rpartition(" ")
            constant = marked[mark + space][int(number)] if mark + space in marked else constant
        constants.append(constant)
    if all(new is old for new, old in zip(constants, code.co_consts, strict=True)):
        return code
    code, key = code.replace(co_consts=tuple(constants)), _key_of(code)
    is_function = code.co_name == "<lambda>" or not code.co_name.startswith("<")
    if is_function and key in originals_by_key:
        originals.add(code, originals_by_key[key], without_regions.get(key))
    return code


def _compiled(tree: ast.Module, original: CodeType, marked: Mapping[str, Any]) -> CodeType:
    with muted():  # Python has already given the source's warnings.
        code = compile(tree, original.co_filename, "exec", _futures(original), True)
    return _with_objects(code, marked, _by_key(original), {}) if marked else code


def instrument(
    monitor: Checkpoints,
    tree: ast.Module,
    original: CodeType,
    has_functions: bool,
    jitted: Key | None,
) -> tuple[CodeType, list[Region]]:
    """Return a module's code with counters, and its regions. ``original`` is the tree's code.

    Of the functions that have a compiler's decorator, only ``jitted`` gets a region. If the file's
    visits are counted, each line gets a tick too, and if values are recorded, probes.
    """
    made, plain = _Instrumenter(monitor, original, has_functions, jitted), original
    made.module = tree
    file, marked = visits.files.get(original.co_filename), dict[str, Any]()
    undo: list[Callable[[], None]] = []
    try:
        if file is not None:
            undo.append((ticks := ticking.Ticks(tree, file)).undo)
            marked[ticking.MARK] = ticks.lines
            if visits.on_probed:
                probes = probing.Probes(tree, file.probes, file.has_functions)
                undo.append(probes.undo)
                marked[probing.MARK] = probes.made
            plain = _compiled(tree, original, marked)
        made.visit_blocks(tree, None)
        if not made.regions:
            return plain, []
        code = _compiled(tree, original, marked)
    except (SyntaxError, RecursionError):  # The blocks may now be nested too deeply.
        if plain is original:
            visits.files.pop(original.co_filename, None)
        return plain, []
    finally:
        made.undo()
        for each in reversed(undo):
            each()
    return _with_objects(code, {_MARK: made.regions}, made.codes, _by_key(plain)), made.regions


def _futures(code: CodeType) -> int:
    """Return the flags of ``from __future__`` and of top-level ``await`` that a cell inherits."""
    annotations, is_coroutine = code.co_flags & 0x1000000, code.co_flags & 0x80
    return annotations | (ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if is_coroutine else 0)
