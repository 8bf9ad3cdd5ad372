"""Works out the command that runs a trace's script again under the debugger, up to a visit.

It reads the files that the trace names, so call it only once the user has asked. It runs nothing.
"""

import importlib.util
import os
import stat

from pijit.trace.checkpoints import Visit
from pijit.trace.format import DEFAULT_BUDGET
from pijit_inspector.queries.run.timeline import timeline_of
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.queries.store.wording import printable

_MOST_BYTES_OF_A_CHARACTER = 4


def check_unchanged(path: str, text: str) -> None:
    """Raise ``QueryError`` unless Python would read just this text from a file."""
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode):
            raise QueryError(f"{path} is not a file")
        with open(path, "rb") as file:
            data = file.read(_MOST_BYTES_OF_A_CHARACTER * (len(text) + 1))
        is_same = len(data) == found.st_size
        is_same = is_same and text in (own := importlib.util.decode_source(data), f"{own}\n")
    except OSError as error:
        advice = "" if os.path.isabs(path) else ". Open the trace from the folder of its run"
        raise QueryError(f"{path}: {error.strerror}{advice}") from None
    except (SyntaxError, ValueError, LookupError):
        is_same = False
    if not is_same:
        raise QueryError(f"{path} has changed since it was recorded")


def debug_command(trace: Trace, visit: Visit) -> list[str]:
    """Return the words that follow ``pijit-inspect``, or raise ``QueryError``."""
    run = timeline_of(trace).index
    files = [each.file for each in run.files]
    if (command := run.command) is None or not {command.script, visit.file} <= {*files}:
        raise QueryError("the trace does not say how its script was run")
    for file in files:
        check_unchanged(trace.files[file].path, trace.files[file].text)
    script = trace.files[command.script].path
    place = "" if visit.file == command.script else f"{trace.files[visit.file].path}:"
    words = ["debug", os.path.join(".", script) if script.startswith("-") else script]
    words.append(f"--to={place}{visit.line} visit {visit.number}")
    words += [f"-f={name}" for name in command.functions]
    words += [f"--backend={command.backend}"] * bool(command.backend) + ["--auto"] * command.auto
    if (budget := trace.reader.meta.get("budget", str(DEFAULT_BUDGET))) != str(DEFAULT_BUDGET):
        words.append(f"--budget={budget}")
    words += ["--", *command.arguments] * bool(command.arguments)
    if any(printable(word) != word for word in words):
        raise QueryError("its command has characters that cannot be shown")
    return words
