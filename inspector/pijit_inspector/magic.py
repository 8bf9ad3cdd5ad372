"""The ``%%pijit`` magic: compiles what pays in a cell, as in a script, and shows its profile."""

import ast
import os
import sys
import tempfile
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import output_can_be_silenced
from IPython.display import display

from pijit.auto import report
from pijit.auto.adopting import Adoption, reachable_functions
from pijit.auto.importing import CountingImports
from pijit.auto.monitor import Monitor, restore
from pijit.recording.sessions import record
from pijit.utils.environment import is_set
from pijit_inspector.exports.profile import render

_USAGE = "%%pijit takes only -o FILE, to keep the trace"


def _run(statements: CodeType, last: CodeType | None, namespace: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    exec(statements, namespace)
    return eval(last, namespace) if last else None


def _run_counted(shell: Any, cell: str, monitor: Monitor, trace: str) -> Any:
    """Run a cell, and the functions that earlier cells have defined for it, with counters."""
    __tracebackhide__ = True
    text = shell.transform_cell(cell)
    source = f"\n{text}"  # The magic's own line keeps its place.
    name = shell.compile.cache(source, shell.displayhook.prompt_count, raw_code=f"%%pijit\n{cell}")
    tree, namespace = ast.parse(source, name), shell.user_global_ns
    whole = FunctionType(shell.compile(tree, name, "exec"), namespace)
    last = None
    if tree.body and isinstance(final := tree.body[-1], ast.Expr):
        last = shell.compile(ast.Expression(final.value), name, "eval")
        del tree.body[-1]
    imports = CountingImports(monitor)
    earlier = Adoption(monitor, reachable_functions(whole, ())[1:])
    statements = imports.instrument(source.encode(), shell.compile(tree, name, "exec"), tree)
    sys.meta_path.insert(0, imports)
    try:
        with record(trace):
            return earlier.call(_run, statements, last, namespace)
    finally:
        sys.meta_path.remove(imports)
        monitor.stop()
        for region in monitor.functions.values():
            restore(region, namespace)


def _magic(shell: Any, line: str, cell: str) -> Any:
    """Run the cell, compile the functions and loops that pay, and show where its time went.

    ``%%pijit -o FILE`` also keeps the trace, for ``pijit-inspect FILE``.
    """
    __tracebackhide__ = True
    option, _, kept = line.strip().partition(" ")
    if (option, bool(kept)) not in (("", False), ("-o", True)):
        raise UsageError(_USAGE)
    monitor = Monitor(compiles=not is_set("PIJIT_DISABLE"))
    monitor.counts_all_calls = True
    report.add(monitor)
    with tempfile.TemporaryDirectory(prefix="pijit-") as folder:
        trace = kept.strip().strip("\"'") or os.path.join(folder, "cell.pijit")
        try:
            result = _run_counted(shell, cell, monitor, trace)
        finally:
            report.remove(monitor)
        text, html = render(trace)
    display({"text/plain": text, "text/html": html}, raw=True)  # type: ignore[no-untyped-call]
    return result


def register(shell: Any) -> None:
    magic = output_can_be_silenced(partial(_magic, shell))
    magic.__doc__ = _magic.__doc__
    shell.register_magic_function(magic, "cell", "pijit")
