"""``pijit-inspect``: runs one command, and reports what went wrong."""

import io
import os
import pkgutil
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence

from pijit.errors import TraceError
from pijit_inspector.cli import arguments
from pijit_inspector.cli.output import (
    INTERRUPTED,
    OWN_BUG,
    WRONG_CALL,
    NextCommand,
    UsageError,
    as_text,
    cause,
    tell,
)


def _run(options: Namespace) -> int:
    """Load and run the command. Nothing reads a trace before this, so that --help is quick."""
    try:
        status: int = pkgutil.resolve_name(f"{__package__}.{options.handler}")(options)
    except Exception as error:
        from pijit_inspector.exports.destination import WriteError
        from pijit_inspector.queries.store.trace import QueryError

        if isinstance(error, QueryError | WriteError):
            raise UsageError(error) from None
        raise
    return status


def _report_bug(error: Exception) -> None:
    """Print an error as pijit's own, since bad input is refused where it is read."""
    lines = "".join(traceback.format_exception(error)).splitlines()
    print(as_text(lines), end="", file=sys.stderr)
    tell("this is a bug in pijit. Please report it, with the traceback above.")


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.pop("PIJIT_TRACE", None)  # Or `run` would record over the trace that it reads.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows gives a file or a pipe a code page, in which a dump would not open again.
        encoding = "utf-8" if sys.platform == "win32" else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        return _run(arguments.parse(list(sys.argv[1:] if argv is None else argv)))
    except NextCommand as chosen:
        return main(chosen.words)
    except (TraceError, UsageError) as error:
        tell(error)
        return WRONG_CALL
    except KeyboardInterrupt:
        return INTERRUPTED
    except MemoryError:
        tell("there is not enough memory")
        return WRONG_CALL
    except OSError as error:
        tell(f"{error.filename}: {cause(error)}" if error.filename else cause(error))
        return WRONG_CALL
    except Exception as error:
        _report_bug(error)
        return OWN_BUG
