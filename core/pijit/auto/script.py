"""Runs a script or a module as ``python`` does: as ``__main__``, and with the same tracebacks."""

import builtins
import importlib
import os
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from itertools import groupby
from types import CodeType, ModuleType, TracebackType
from typing import Any, TypeVar

from pijit.auto import report
from pijit.auto.importing import CountingImports
from pijit.auto.monitor import Monitor
from pijit.utils.environment import is_set

T = TypeVar("T")
USAGE = """\
usage: python -m pijit SCRIPT [ARGS ...]
       python -m pijit -m MODULE [ARGS ...]

Runs a program as python does, and compiles the functions and loops that pay.
To see where its time goes, run: pijit-inspect trace SCRIPT"""


def start_monitor(compiles: bool = True) -> CountingImports:
    """Have the modules that are imported from now on counted, and with ``compiles`` compiled."""
    monitor = Monitor(compiles and not is_set("PIJIT_DISABLE"))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=monitor.stop)
    report.add(monitor)
    imports = CountingImports(monitor)
    sys.meta_path.insert(0, imports)
    return imports


def become_main(path: str | None) -> ModuleType:
    """Replace ``__main__`` by a new module, for the script at an absolute path."""
    module = ModuleType("__main__")
    vars(module).update(__annotations__={}, __builtins__=builtins)
    if sys.version_info >= (3, 14):
        del vars(module)["__annotations__"]
    if path is not None:
        vars(module).update(__file__=path, __loader__=SourceFileLoader("__main__", path))
        vars(module).update({"__cached__": None} if sys.version_info < (3, 15) else {})
    sys.modules["__main__"] = module
    return module


def _module_of(traceback: TracebackType) -> str:
    return str(traceback.tb_frame.f_globals.get("__name__"))


def _is_own(traceback: TracebackType) -> bool:
    name = _module_of(traceback)
    passes_on = "__tracebackhide__" in traceback.tb_frame.f_code.co_varnames
    is_internal = name.startswith(("pijit.auto.", "pijit_inspector."))
    return is_internal or (passes_on and name.startswith("pijit."))


def _may_go(traceback: TracebackType) -> bool:
    return _is_own(traceback) or _module_of(traceback).startswith("importlib._bootstrap")


def _programs_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Leave out pijit's frames, and those of an import that Python would otherwise hide."""
    entries, kept = [], []
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    for _, group in groupby(entries, _may_go):
        if not any(map(_is_own, run := list(group))):
            kept += run
    for each in reversed(kept):
        traceback = TracebackType(traceback, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return traceback


def run_to_end(program: Callable[[], T]) -> T:
    """Run a program. If an error ends it, Python reports that with the program's frames alone."""
    try:
        return program()
    except SystemExit:
        raise
    except BaseException as raised:
        error = raised
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        if (each := pending.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            each.__traceback__ = _programs_frames(each.__traceback__)
            pending += [each.__cause__, each.__context__]
    hook, traceback = sys.excepthook, error.__traceback__

    def report_error(kind: type[BaseException], raised: BaseException, _: Any) -> None:
        sys.excepthook, sys.last_traceback = hook, traceback
        hook(kind, raised.with_traceback(traceback), traceback)

    sys.excepthook = report_error
    raise error


def _calls_left() -> int:
    try:
        return _calls_left() + 1
    except RecursionError:
        return 1


def run_as_main(code: CodeType, module: ModuleType) -> None:
    """Run a script's code, with as many calls left before the recursion limit as under Python."""
    limit, left = sys.getrecursionlimit(), eval("_calls_left()")
    sys.setrecursionlimit(2 * limit - left - 1)
    exec(code, vars(module))


def _set_first_path(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _file_runner(script: str, imports: CountingImports) -> Callable[[], Any]:
    path = os.path.abspath(script)
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        cause = f"[Errno {error.errno}] {error.strerror}"
        print(f"{sys.executable}: can't open file {path!r}: {cause}", file=sys.stderr)
        sys.exit(2)
    _set_first_path(os.path.dirname(os.path.realpath(path)))
    module = become_main(path)
    code = imports.instrument(source, compile(source, path, "exec", dont_inherit=True))
    return lambda: run_as_main(code, module)


def _runner(arguments: list[str], imports: CountingImports) -> Callable[[], Any]:
    run_module: Any = vars(runpy)["_run_module_as_main"]  # It is what the interpreter calls.
    first = arguments[0]
    if first.startswith("-m"):
        name, *rest = [first[2:], *arguments[1:]] if first[2:] else arguments[1:]
        sys.argv[:] = ["-m", *rest]
        become_main(None)
        return lambda: run_module(name)
    sys.argv[:] = arguments
    if os.path.isdir(first) or first.endswith((".zip", ".pyz")):
        sys.path[: not sys.flags.safe_path] = [os.path.abspath(first)]
        become_main(None)
        return lambda: run_module("__main__", False)
    return _file_runner(first, imports)


def main(arguments: list[str]) -> None:
    """Do what ``python -m pijit`` does."""
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    first = arguments[0] if arguments else "-"
    if arguments == ["-m"] or (first.startswith("-") and not first.startswith("-m")):
        problem = f"unknown option {first!r}" if first not in ("-", "-m") else "nothing to run"
        print(f"python -m pijit: {problem}\n{USAGE}", file=sys.stderr)
        sys.exit(2)
    imports = start_monitor()
    if os.environ.get("PIJIT_TRACE"):
        importlib.import_module("pijit.dispatch.observer").start_from_environment()
        importlib.import_module("pijit.dispatch.exploring").explore_until_exit(imports.monitor)
    run_to_end(lambda: _runner(arguments, imports)())
