"""What the commands write. No control character from a trace or a file name gets through."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pijit.trace.format import is_trace
from pijit_inspector.queries.wording import printable

WRONG_CALL = 2
INTERRUPTED = 130


class UsageError(Exception):
    """The command cannot do what it was asked. The message names the cause."""


def cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def tell(message: object) -> None:
    print(f"pijit-inspect: {printable(str(message))}", file=sys.stderr)


def _write_out(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError as error:
        # Python flushes once more as it exits, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise UsageError(f"cannot write the output: {cause(error)}") from None


def check_writable(path: str) -> None:
    if os.path.isfile(path) and os.access(path, os.R_OK) and is_trace(path):
        raise UsageError(f"{path}: it is a trace, so it was not overwritten")


def write_lines(lines: Iterable[str], path: str | None = None) -> None:
    text = "".join(f"{printable(line)}\n" for line in lines)
    if path is None or path == "-":
        _write_out(text)
        return
    try:
        check_writable(path)
        Path(path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{path}: cannot write there: {cause(error)}") from None


def write_json(document: Any, path: str | None = None) -> None:
    write_lines(json.dumps(document, indent=2).split("\n"), path)
