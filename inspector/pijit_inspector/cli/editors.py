"""The command that an editor starts as its debugger."""

import os
import signal
import sys
from argparse import Namespace

from pijit_inspector.cli.output import UsageError, holds_trace
from pijit_inspector.dap.adapter import Adapter
from pijit_inspector.dap.wire import WireError


def dap(_: Namespace) -> int:
    if sys.stdin.isatty():
        raise UsageError("dap is for an editor to start, and speaks its protocol on standard input")
    # Nothing that is evaluated may read the editor's messages, or print among ours.
    source, sink = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        Adapter(sink, lambda path: path.endswith(".pijit") or holds_trace(path)).serve(source)
    except WireError as error:
        raise UsageError(error) from None
    return 0
