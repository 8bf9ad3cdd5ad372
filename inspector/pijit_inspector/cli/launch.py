"""Starts a script in a process of its own, so that nothing it does can reach the inspector."""

import ast
import json
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pijit.trace.format import DEFAULT_BUDGET
from pijit_inspector.cli.output import UsageError, cause
from pijit_inspector.cli.targets import check_names

_START = (
    "import gc; gc.disable(); from pijit_inspector.cli.script import main; "
    "gc.freeze(); gc.enable(); main()"
)
"""Collections would scan the compiler's modules again and again, and find nothing."""


def _syntax(script: str) -> ast.Module | None:
    """Parse the script. Return None for a syntax error, which Python reports in its own words."""
    try:
        source = Path(script).read_bytes()
    except OSError as error:
        raise UsageError(f"{script}: {cause(error)}") from None
    if not source:
        raise UsageError(f"{script}: the file is empty")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, script)
    except (SyntaxError, ValueError):
        if b"\0" in source or Path(script).suffix not in (".py", ".pyw", ""):
            raise UsageError(f"{script}: it is neither a Python script nor a pijit trace") from None
        return None


def _identity(path: str) -> tuple[int, int] | None:
    """Return what tells this file from a later one at the same path, or None if there is none."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns


def _wait(child: "subprocess.Popen[bytes]", meanwhile: Callable[[], object]) -> int:
    """Wait for the script's status. It gets Ctrl-C from the terminal, and SIGTERM from here."""
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    terminate = signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    try:
        meanwhile()
        status = child.wait()
    finally:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)
    return status if status >= 0 else 128 - status


class ScriptJob(NamedTuple):
    """A script to record, with the options of ``trace`` or ``debug``."""

    script: str
    arguments: list[str]
    out: str
    functions: list[str]
    backend: str | None
    values: bool
    auto: bool = False
    budget: int = DEFAULT_BUDGET
    values_apart: str | None = None
    """A file for the debugger's checkpoints, if the trace is to hold no values."""

    def check(self) -> None:
        if (tree := _syntax(self.script)) is not None:
            check_names(self.functions, self.script, tree)

    def command(self, channel: int | None = None) -> list[str]:
        """Build the command line. ``channel`` is the descriptor on which a debugger listens."""
        values = self.values or (channel is not None and self.values_apart is None)
        job = json.dumps(self._asdict() | {"arguments": None, "channel": channel, "values": values})
        # -P keeps the working folder off sys.path, as it is for `python script.py`.
        return [sys.executable, "-P", "-c", _START, job, self.script, *self.arguments]


def record_script(job: ScriptJob, meanwhile: Callable[[], object]) -> tuple[int, bool]:
    """Run the script, and ``meanwhile`` too. Return its status, and if it wrote a trace."""
    job.check()
    before = _identity(job.out)
    status = _wait(subprocess.Popen(job.command(), close_fds=False), meanwhile)
    return status, _identity(job.out) not in (None, before)
