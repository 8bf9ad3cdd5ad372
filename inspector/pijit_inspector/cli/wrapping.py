"""Wraps the functions that ``-f`` names as they are defined, leaving the files as they are."""

import ast
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType

from pijit_inspector.cli import targets
from pijit_inspector.cli.targets import FunctionSpec

AddCounters = Callable[[bytes, CodeType, ast.Module], CodeType]
_DECORATOR = "__import__('pijit').jit"
"""It changes no module's namespace, and works in a function that is sent to another process."""


def _decorate(node: targets.FunctionNode) -> None:
    """Add ``pijit.jit`` as the innermost decorator, without changing any line number."""
    decorator = ast.parse(_DECORATOR, mode="eval").body
    for part in ast.walk(decorator):
        if isinstance(part, ast.expr):
            part.lineno = part.end_lineno = node.lineno
            part.col_offset = part.end_col_offset = node.col_offset
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        node.decorator_list.append(decorator)
    elif node.value is not None:
        node.value = ast.copy_location(ast.Call(decorator, [node.value], []), node.value)


class JitImportHook:
    """Compiles the script, and the modules that define or pass on a name, with it jitted."""

    def __init__(self, add_counters: AddCounters = lambda source, code, tree: code) -> None:
        self.add_counters = add_counters
        self.found: set[str] = set()
        self.seen: list[str] = []
        """The functions of the modules that were searched."""
        self._wanted: dict[str, set[tuple[str, str]]] = defaultdict(set)
        sys.meta_path.insert(0, self)

    def want(self, request: str, target: FunctionSpec) -> None:
        self._wanted[target.module].add((request, target.name))

    def wanted(self) -> list[tuple[str, FunctionSpec]]:
        pairs = self._wanted.items()
        return [
            (request, FunctionSpec(module, name)) for module, own in pairs for request, name in own
        ]

    def compile(self, tree: ast.Module, path: str, module: str, package: str | None) -> CodeType:
        chosen: set[targets.FunctionNode] = set()
        for request, name in list(self._wanted[module]):
            if matches := targets.matching(tree, name):
                self.found.add(request)
                chosen.update(each.node for each in matches)
            else:
                for target in targets.imported(tree, name, package):
                    self.want(request, target)
        if module != "__main__":
            self.seen += [f"{module}:{each.name}" for each in targets.definitions(tree)]
        # A function inside a jitted one is captured with it, which a decorator would prevent.
        inner = {each.node for node in chosen for each in targets.definitions(node)}
        for node in chosen - inner:
            _decorate(node)
        return compile(tree, path, "exec", dont_inherit=True)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._wanted:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self, spec.parent)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, wrapper: JitImportHook, package: str | None) -> None:
        super().__init__(name, path)
        self._wrapper, self._package = wrapper, package

    def get_code(self, fullname: str) -> CodeType:
        """Compile the module. No cached bytecode is used, since this code is not the file's."""
        source = self.get_data(self.path)
        tree = parse(source, self.path)
        code = self._wrapper.compile(tree, self.path, fullname, self._package)
        return self._wrapper.add_counters(source, code, tree)


def parse(source: bytes, path: str) -> ast.Module:
    """Parse source as ``ast.parse`` does, but add no frame to a syntax error."""
    tree = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    assert isinstance(tree, ast.Module)
    return tree
