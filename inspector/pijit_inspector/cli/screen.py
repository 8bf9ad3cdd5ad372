"""Puts an open trace before the user: in the terminal, in a browser, or as its summary."""

import contextlib
import gc
import importlib.util
import os
import socket
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from pijit_inspector.cli import served
from pijit_inspector.cli.output import NextCommand, UsageError, write_lines
from pijit_inspector.queries.diagnostics.summary import summary_lines
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import search_suspects

if TYPE_CHECKING:
    from pijit_inspector.live.program import Debuggee
    from pijit_inspector.live.recordings import Rerun

Viewer = Callable[[Trace], None]


def has_terminal() -> bool:
    streams = (sys.stdin, sys.stdout, sys.stderr)  # Textual draws on standard error.
    return all(each and each.isatty() for each in streams) and os.environ.get("TERM") != "dumb"


def has_screen() -> bool:
    """Return whether there is a terminal or a browser's page to draw in."""
    return served.setup() is not None or has_terminal()


def _take_keyboard() -> None:
    """Read keys from the terminal, now that the pipe on standard input has been read."""
    with contextlib.suppress(OSError), open("/dev/tty", "rb") as terminal:
        os.dup2(terminal.fileno(), 0)


def show(
    trace: Trace,
    program: "Debuggee | None" = None,
    name: str = "",
    other: Trace | None = None,
    rerun: "Rerun | None" = None,
) -> None:
    """Run the inspector on the trace, or print its summary if there is no terminal."""
    if trace.path in ("-", "/dev/stdin") and sys.stdout.isatty():
        _take_keyboard()
    if not has_screen():
        search_suspects(trace)
        write_lines(summary_lines(trace))
        return
    os.environ.setdefault("TEXTUAL_FPS", "250")  # At 60, a key waits up to 17 ms for its frame.
    sys.setswitchinterval(0.0002)  # Drawing gives up the GIL often, and must not wait for a thread.
    if setup := served.setup():
        os.environ.update(TEXTUAL_FPS="60", TEXTUAL_COLOR_SYSTEM="truecolor")
    gc.disable()
    from pijit_inspector.ui.shell import place
    from pijit_inspector.ui.shell.app import InspectorApp

    page = start = None
    if setup:
        from pijit_inspector.ui.shell.page import Page

        page = Page(served.packets(setup.descriptor), setup.downloads)
        start, setup.place = place.Place.from_json(setup.place) if setup.place else None, None
    app = InspectorApp(trace, program, name, other, start, page, rerun)
    gc.freeze()  # Drawing makes many short-lived objects, and each collection would scan these.
    gc.enable()
    app.run(size=setup.size if setup else None)

    if app.failure:
        raise app.failure
    if page and not program:
        with contextlib.suppress(BrokenPipeError):  # The server has gone.
            page.send("place", place=place.take(app).to_json())
    if app.return_code:
        raise SystemExit(app.return_code)
    if app.next_command:
        raise NextCommand(app.next_command)


def web_listener(options: Namespace) -> socket.socket | None:
    """Take the port for ``--web``, or refuse. An inspector that is being served needs none."""
    if not options.web or served.setup():
        return None
    if os.name != "posix":
        raise UsageError("--web needs a POSIX system")
    if importlib.util.find_spec("textual_serve") is None:
        raise UsageError("--web needs the extra `web` of pijit, or: pip install textual-serve")
    from pijit_inspector.cli import web

    return web.listen(options.port or 0)


def viewer(options: Namespace) -> Viewer:
    """Choose how to show a trace, and refuse what cannot work before any long work starts."""
    if (listener := web_listener(options)) is None:
        return show
    from pijit_inspector.cli import web

    return partial(web.serve, listener)
