"""Puts an open trace before the user: in the terminal, in a browser, or as its summary."""

import contextlib
import gc
import importlib.util
import os
import select
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from pijit_inspector.cli.output import NextCommand, UsageError, write_lines
from pijit_inspector.queries.diagnostics.summary import summary_lines
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import search_suspects

if TYPE_CHECKING:
    from pijit_inspector.live.program import Debuggee

Viewer = Callable[[Trace], None]


def has_terminal() -> bool:
    streams = (sys.stdin, sys.stdout, sys.stderr)  # Textual draws on standard error.
    return all(each and each.isatty() for each in streams) and os.environ.get("TERM") != "dumb"


def _take_keyboard() -> None:
    """Read keys from the terminal, now that the pipe on standard input has been read."""
    with contextlib.suppress(OSError), open("/dev/tty", "rb") as terminal:
        os.dup2(terminal.fileno(), 0)


def _is_served() -> bool:
    """Return whether textual-serve started this process, to draw in a browser."""
    return os.environ.get("TEXTUAL_DRIVER", "").endswith(":WebDriver")


def _end_with_server() -> None:
    """Wait until the server has gone, and then stop the app, which would go on for ever."""
    hang_up = select.poll()
    hang_up.register(sys.stdin, select.POLLHUP)
    hang_up.poll()
    os.kill(os.getpid(), signal.SIGINT)


def show(
    trace: Trace, program: "Debuggee | None" = None, name: str = "", other: Trace | None = None
) -> None:
    """Run the inspector on the trace, or print its summary if there is no terminal."""
    if trace.path in ("-", "/dev/stdin") and sys.stdout.isatty():
        _take_keyboard()
    if _is_served():
        threading.Thread(target=_end_with_server, daemon=True).start()
    elif not has_terminal():
        search_suspects(trace)
        write_lines(summary_lines(trace))
        return
    os.environ.setdefault("TEXTUAL_FPS", "250")  # At 60, a key waits up to 17 ms for its frame.
    sys.setswitchinterval(0.0002)  # Drawing gives up the GIL often, and must not wait for a thread.
    gc.disable()
    from pijit_inspector.ui.shell.app import InspectorApp

    app = InspectorApp(trace, program, name, other)
    gc.freeze()  # Drawing makes many short-lived objects, and each collection would scan these.
    gc.enable()
    app.run()

    if app.failure:
        raise app.failure
    if app.return_code:
        raise SystemExit(app.return_code)
    if app.next_command:
        raise NextCommand(app.next_command)


def viewer(options: Namespace) -> Viewer:
    """Choose how to show a trace, and refuse what cannot work before any long work starts."""
    if not options.web:
        return show
    if os.name != "posix":
        raise UsageError("--web needs a POSIX system")
    if importlib.util.find_spec("textual_serve") is None:
        raise UsageError("--web needs the extra `web` of pijit, or: pip install textual-serve")
    from pijit_inspector.cli import web

    return partial(web.serve, web.listen(options.port or 0))
