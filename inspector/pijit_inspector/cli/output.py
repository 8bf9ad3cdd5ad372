"""What the commands write. No control character from a trace or a file name gets through."""

import json
import os
import sys
from collections.abc import Iterable
from typing import Any

from pijit.trace.format import is_trace
from pijit_inspector.queries.store.wording import printable

FOUND_FAULT = 1
WRONG_CALL = 2
OWN_BUG = 70
INTERRUPTED = 130


class NextCommand(Exception):
    """Ends a command, for the one that the user has chosen in the interface."""

    def __init__(self, words: list[str]) -> None:
        self.words = words


class UsageError(Exception):
    """The command cannot do what it was asked. The message names the cause."""


def cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def tell(message: object) -> None:
    """Print a message on standard error, after the program's name."""
    print(f"pijit-inspect: {printable(str(message))}", file=sys.stderr)


def _write_out(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError as error:
        # Python flushes once more as it exits, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise UsageError(f"cannot write the output: {cause(error)}") from None


def holds_trace(path: str) -> bool:
    try:
        return os.path.isfile(path) and is_trace(path)
    except OSError:
        return False


def as_text(lines: Iterable[str]) -> str:
    return "".join(f"{printable(line)}\n" for line in lines)


def json_lines(document: Any) -> list[str]:
    return json.dumps(document, indent=2).split("\n")


def write_lines(lines: Iterable[str]) -> None:
    _write_out(as_text(lines))


def write_json(document: Any) -> None:
    write_lines(json_lines(document))
