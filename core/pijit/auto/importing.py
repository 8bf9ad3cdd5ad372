"""Gives the program's own modules their counters as they are imported."""

import ast
import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType

from pijit.auto import ticking, visits
from pijit.auto.monitor import Monitor, restore
from pijit.auto.regions import without_own_frames
from pijit.utils.muting import muted
from pijit.utils.origins import is_users_file

_READS_BYTECODE = ("numba", "torch._dynamo")
"""These compilers must be given a function's own code."""
_NAMES_A_READER = (b"numba", b"torch.compile")


def _hides_a_library(name: str, file: str) -> bool:
    """Return whether a file beside the script has the name of a module that the compiler needs."""
    is_needed = name in sys.stdlib_module_names or name in ("bytecode", "llvmlite", "msgspec")
    return is_needed and file.startswith(sys.path[0])


def _imports_pijit(tree: ast.Module) -> bool:
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom(str() as name, _, 0):
                names.append(name)
            case ast.Call(ast.Name("__import__"), [ast.Constant(str() as name)]):
                names.append(name)
    return any(name.partition(".")[0] == "pijit" for name in names)


class CountingImports:
    """A finder for ``sys.meta_path``, which lets the others find and only replaces the loader."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.yields_to_pijit = False
        """Whether a program that imports pijit is left to say what is compiled."""
        self._has_functions = True
        self._imported: set[str] = set()

    def instrument(self, source: bytes, code: CodeType, tree: ast.Module | None = None) -> CodeType:
        """Return a module's code with counters, given its source and what Python made of that."""
        with muted():
            tree = tree or ast.parse(source)
        if self.yields_to_pijit and b"pijit" in source and _imports_pijit(tree):
            self.monitor.compiles = False
        names_a_reader = any(name in source for name in _NAMES_A_READER)
        has_functions = self._has_functions and not names_a_reader
        if visits.is_on:
            visits.files.setdefault(code.co_filename, visits.CountedFile(has_functions))
        counting = self.monitor.instrument(tree, code, has_functions)
        if visits.on_probed and code.co_filename in visits.files:
            visits.on_probed(code.co_filename, source)
        return counting

    def instrument_imported(self, source: bytes, code: CodeType) -> CodeType:
        """Add counters, and keep the syntax that regions hold from bringing on a full collection.

        That is done once for a file, or a program that keeps importing it would never have one.
        """
        is_first = code.co_filename not in self._imported
        self._imported.add(code.co_filename)
        if not (is_first and gc.isenabled() and gc.get_threshold()[0]) or gc.get_freeze_count():
            return self.instrument(source, code)
        gc.collect(1)  # The program's young garbage should not be kept with it.
        counting = self.instrument(source, code)
        gc.freeze()
        gc.unfreeze()  # All is now in the oldest generation, and does not count as its growth.
        return counting

    def _leave_functions_alone(self) -> None:
        self._has_functions = False
        spaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
        by_file = {space.get("__file__"): space for space in spaces if type(space) is dict}
        for region in self.monitor.functions.values():
            restore(region, by_file.get(region.code.co_filename, {}))
        ticking.withdraw_from_functions()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = (each for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec and name in _READS_BYTECODE and self._has_functions:
            self._leave_functions_alone()
        if spec and type(spec.loader) is SourceFileLoader and is_users_file(spec.loader.path):
            if self.monitor.is_compiling and _hides_a_library(name, spec.loader.path):
                raise ImportError(f"the program's {name} hides the library of that name")
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, imports: CountingImports) -> None:
        super().__init__(name, path)
        self._imports = imports

    def get_code(self, fullname: str) -> CodeType | None:
        try:
            code = super().get_code(fullname)
        except BaseException as error:
            error.__traceback__ = without_own_frames(error.__traceback__)
            raise
        return code and self._imports.instrument_imported(self.get_data(self.path), code)

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return SourceFileLoader, (self.name, self.path)
