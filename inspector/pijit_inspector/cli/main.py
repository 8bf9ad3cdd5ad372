"""``pijit-inspect``: runs one command, and reports what went wrong."""

import io
import os
import pkgutil
import sys
from argparse import Namespace
from collections.abc import Sequence

from pijit.errors import TraceError
from pijit_inspector.cli import arguments
from pijit_inspector.cli.output import INTERRUPTED, WRONG_CALL, UsageError, tell


def _run(options: Namespace) -> int:
    """Nothing that reads a trace is loaded until now, so that --help is quick."""
    from pijit_inspector.queries.trace import QueryError

    try:
        status: int = pkgutil.resolve_name(f"{__package__}.{options.handler}")(options)
    except QueryError as error:
        raise UsageError(error) from None
    return status


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.pop("PIJIT_TRACE", None)  # Or `run` would record over the trace that it reads.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(arguments.parse(list(sys.argv[1:] if argv is None else argv)))
    except (TraceError, UsageError) as error:
        tell(error)
        return WRONG_CALL
    except KeyboardInterrupt:
        return INTERRUPTED
