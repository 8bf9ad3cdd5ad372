"""The command that opens the user's editor at a line."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import PurePath

_DEFAULT = "notepad" if os.name == "nt" else "vi"
_PLACES = {
    **dict.fromkeys(("vim", "nvim"), ("+call cursor({line}, {column})", "{path}")),
    **dict.fromkeys(("emacs", "emacsclient", "micro", "kak"), ("+{line}:{column}", "{path}")),
    **dict.fromkeys(("code", "codium", "cursor"), ("--goto", "{path}:{line}:{column}")),
    **dict.fromkeys(("subl", "zed", "hx"), ("{path}:{line}:{column}",)),
    "nano": ("+{line},{column}", "{path}"),
    "notepad": ("{path}",),
}
_WINDOWED = ("code", "codium", "cursor", "subl", "zed")


def command(path: str, line: int, column: int = 1, waits: bool = False) -> list[str]:
    """Build it from ``VISUAL`` or ``EDITOR``. With ``waits``, it lasts until the file closes."""
    chosen = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ""
    try:
        words = shlex.split(chosen, posix=os.name != "nt") or [_DEFAULT]
    except ValueError:  # An apostrophe in its path, say.
        words = [chosen]
    name = PurePath(words[0]).stem
    if waits and name in _WINDOWED and not {"-w", "--wait"} & {*words}:
        words.append("--wait")
    path = os.path.abspath(path)  # So it cannot look like an option.
    place = _PLACES.get(name, ("+{line}", "{path}"))
    return [*words, *(each.format(path=path, line=line, column=column) for each in place)]


def run(words: Sequence[str]) -> str:
    """Run it until it ends. Return what went wrong, or ""."""
    try:
        status = subprocess.call(words)
    except OSError as error:
        return f"{words[0]}: {(error.strerror or str(error)).lower()}. Set EDITOR to your editor."
    return f"{words[0]} ended with status {status}." if status else ""
