"""Records a script again in the background, and notices when its files are saved."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from pijit.trace import folders
from pijit.trace.format import DEFAULT_BUDGET
from pijit.utils.text import decode_text
from pijit_inspector.live import processes
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.queries.store.wording import printable

WATCH_SECONDS = 0.3
_TAIL_BYTES = 8192


class Invocation(Struct, frozen=True):
    """How ``trace`` ran a script. A trace's ``meta`` has it under ``command``."""

    script: str
    arguments: list[str] | None
    """None if it had some, and the trace is to hold none of the user's data."""
    functions: list[str] = []
    backend: str | None = None
    auto: bool = False
    values: bool = False
    budget: int = DEFAULT_BUDGET

    def words(self, out: str) -> list[str]:
        """Return what follows ``pijit-inspect`` to record it again."""
        script = os.path.join(".", self.script) if self.script.startswith("-") else self.script
        words = ["trace", script, f"-o={out}", "--no-ui", *(f"-f={x}" for x in self.functions)]
        words += [f"--backend={self.backend}"] * bool(self.backend) + ["--auto"] * self.auto
        words += ["--values"] * self.values
        words += [f"--budget={self.budget}"] * (self.budget != DEFAULT_BUDGET)
        return [*words, "--", *self.arguments] if self.arguments else words


class Rerun(NamedTuple):
    """A recording that can be made again."""

    invocation: Invocation
    out: str
    is_users: bool = False
    """Whether the user has typed this command. One that a trace names needs a typed yes."""
    watches: bool = False

    @property
    def words(self) -> list[str]:
        return self.invocation.words(self.out)

    def to_open(self) -> str:
        """Return the path of its trace, or of its workers' folder if it had any."""
        folder = folders.workers_folder(self.out)
        return str(folder) if any(folder.glob(f"*{folders.SUFFIX}")) else self.out


def named_by(trace: Trace) -> Rerun:
    """Return the command that a trace says it was recorded by, or raise ``QueryError``."""
    try:
        invocation = msgspec.json.decode(trace.reader.meta.get("command", ""), type=Invocation)
    except msgspec.MsgspecError:
        raise QueryError("it was not recorded by pijit-inspect trace") from None
    if invocation.arguments is None:
        raise QueryError(
            "without --values it keeps no arguments, so start from pijit-inspect trace"
        )
    if not os.path.isfile(invocation.script):
        raise QueryError(
            f"there is no {invocation.script} here; open it from the folder of its run"
        )
    rerun = Rerun(invocation, trace.path)
    if any(printable(word) != word for word in rerun.words):
        raise QueryError("its command has characters that cannot be shown")
    return rerun


def stamps(paths: Iterable[str]) -> dict[str, tuple[int, int, int]]:
    """Return what changes when each file is saved. One that is absent is left out."""
    found = {}
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(path)
            found[path] = status.st_ino, status.st_size, status.st_mtime_ns
    return found


def places_of(trace: Trace, file: int) -> list[str]:
    """Return where a trace's source file may be: under the working folder, or beside the trace."""
    path = trace.files[file].path
    return [] if "\0" in path else [path, os.path.join(os.path.dirname(trace.path), path)]


def sources_of(trace: Trace, script: str) -> list[str]:
    return list({script, *(each.path for each in trace.files.values() if each.text)})


class Background:
    """A command of ``pijit-inspect`` in a process of its own, with no input."""

    def __init__(self, words: Sequence[str]) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pijit_inspector", *words],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def wait(self) -> tuple[int, list[str]]:
        """Wait for its status, and the last lines that it printed."""
        with self._output as output:
            status = self._process.wait()
            output.seek(max(output.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            return status, decode_text(output.read()).splitlines()

    def stop(self) -> None:
        """End it, with whatever it has started."""
        processes.kill(self._process)
