"""Finds which names of a module are local, shared through cells, or global in each scope."""

import ast
from collections.abc import Iterable
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
CLASS_CELL = "__class__"


class Scope:
    """A module, a class body, a function or a comprehension."""

    def __init__(self, node: Any, parent: "Scope | None") -> None:
        self.node, self.parent = node, parent
        self.name: str = getattr(node, "name", "<lambda>" if parent else "<module>")
        self.is_class = isinstance(node, ast.ClassDef)
        self.class_name: str = self.name if self.is_class else parent.class_name if parent else ""
        self.locals: dict[str, list[int]] = {}
        """Each name that it binds, with the lines of the statements that do."""
        self.cells: set[str] = set()
        """Its own names that inner scopes use."""
        self.free: set[str] = set()
        self.globals: set[str] = set()
        """The names that it declares global."""
        self.used: set[str] = set()
        self.is_generator = False

    @property
    def place(self) -> tuple[int, int]:
        return (self.node.lineno, self.node.col_offset) if self.parent else (0, 0)

    @property
    def qualname(self) -> str:
        if self.parent is None or self.parent.parent is None:
            return self.name
        return f"{self.parent.qualname}{'.' if self.parent.is_class else '.<locals>.'}{self.name}"

    @property
    def parameters(self) -> list[str]:
        if not isinstance(self.node, FUNCTIONS):
            return []
        given = self.node.args
        every = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
        return [each.arg for each in every if each]

    def mangled(self, name: str) -> str:
        """Return a name as Python spells it inside this scope's class."""
        is_private = name.startswith("__") and not name.endswith("__")
        owner = self.class_name.lstrip("_")
        return f"_{owner}{name}" if is_private and owner else name


class ScopeFinder:
    """Reads a module. ``scopes`` has one for each node that makes one."""

    def __init__(self, tree: ast.Module) -> None:
        self.module = Scope(tree, None)
        self.scopes: dict[ast.AST, Scope] = {tree: self.module}
        self.owners: dict[ast.AST, Scope] = {}
        """The scope in which each node runs."""
        self.rebound: set[str] = set()
        """The names that some scope declares global or nonlocal."""
        self._nonlocals: dict[Scope, set[str]] = {}
        self._line = 0
        self._visit_all(tree.body, self.module)
        for scope in self.scopes.values():
            for name in scope.globals:
                self.module.locals.setdefault(name, []).extend(scope.locals.pop(name, ()))
        for scope, names in self._nonlocals.items():
            scope.locals = {name: at for name, at in scope.locals.items() if name not in names}
        for scope in self.scopes.values():
            for name in scope.used - scope.locals.keys() - scope.globals:
                self._resolve(scope, name)

    def _resolve(self, user: Scope, name: str) -> None:
        between, outer = [user], user.parent
        while outer is not None and outer.parent is not None and name not in outer.globals:
            if name == CLASS_CELL if outer.is_class else name in outer.locals:
                outer.cells.add(name)
                for each in between:
                    each.free.add(name)
                return
            between.append(outer)
            outer = outer.parent

    def _bind(self, scope: Scope, name: str) -> None:
        scope.used.add(scope.mangled(name))
        scope.locals.setdefault(scope.mangled(name), []).append(self._line)

    def _visit_all(self, nodes: Iterable[ast.AST | None], scope: Scope) -> None:
        for each in filter(None, nodes):
            self._visit(each, scope)

    def _inner(self, node: ast.AST, scope: Scope) -> Scope:
        inner = self.scopes[node] = Scope(node, scope)
        inner.locals = {inner.mangled(name): [] for name in inner.parameters}
        return inner

    def _visit(self, node: ast.AST, scope: Scope) -> None:
        self.owners[node] = scope
        self._line = node.lineno if isinstance(node, ast.stmt) else self._line
        match node:
            case ast.Name(name, ast.Load()):
                scope.used.update([scope.mangled(name), *[CLASS_CELL] * (name == "super")])
            case ast.Name(name) | ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                self._bind(scope, name)
            case ast.MatchStar(str(name)) | ast.MatchMapping(rest=str(name)):
                self._bind(scope, name)
            case ast.alias(name, asname) if name != "*":
                self._bind(scope, asname or name.partition(".")[0])
            case ast.Global(names) if scope.parent:
                scope.globals.update(names)
                self.rebound.update(names)
            case ast.Nonlocal(names):
                self._nonlocals.setdefault(scope, set()).update(names)
                self.rebound.update(names)
            case ast.Yield() | ast.YieldFrom():
                scope.is_generator = True
            case ast.NamedExpr():
                return self._visit_walrus(node, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() | ast.ClassDef():
                return self._visit_definition(node, scope)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._visit_comprehension(node, scope)
        return self._visit_all(ast.iter_child_nodes(node), scope)

    def _visit_walrus(self, node: ast.NamedExpr, scope: Scope) -> None:
        home = self.owners[node.target] = scope
        while isinstance(home.node, COMPREHENSIONS) and home.parent:
            home = home.parent
        self._bind(home, node.target.id)
        scope.used.add(node.target.id)
        self._visit(node.value, scope)

    def _visit_definition(self, node: Any, scope: Scope) -> None:
        if not isinstance(node, ast.Lambda):
            self._bind(scope, node.name)
            self._visit_all(node.decorator_list, scope)
        if isinstance(node, ast.ClassDef):
            self._visit_all([*node.bases, *node.keywords], scope)
        else:
            self._visit_all([*node.args.defaults, *node.args.kw_defaults], scope)
        body = [node.body] if isinstance(node, ast.Lambda) else node.body
        self._visit_all(body, self._inner(node, scope))

    def _visit_comprehension(self, node: Any, scope: Scope) -> None:
        inner = self._inner(node, scope)
        for each in node.generators:
            self.owners[each] = inner
            self._visit(each.iter, scope if each is node.generators[0] else inner)
            self._visit_all([each.target, *each.ifs], inner)
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        self._visit_all(results, inner)
