"""What the server of ``--web`` tells an inspector that it starts, through the environment."""

import functools
import os
import select
import signal
import sys
import threading
from typing import BinaryIO

import msgspec
from msgspec import Struct

VARIABLE = "PIJIT_PAGE"


class PageSetup(Struct):
    descriptor: int
    """Of the pipe that takes the inspector's packets. Those for it come on standard input."""
    downloads: str
    size: tuple[int, int]
    place: str | None
    """Where the user was before the page was loaded again."""


def _end_with_server() -> None:
    """Wait until the server has gone, and then stop the app, which would go on for ever."""
    hang_up = select.poll()
    hang_up.register(sys.stdin, select.POLLHUP)
    hang_up.poll()
    os.kill(os.getpid(), signal.SIGINT)


@functools.cache
def setup() -> PageSetup | None:
    """Return the setup if a server started this process. No script that it runs inherits any."""
    if (text := os.environ.pop(VARIABLE, None)) is None:
        return None
    found = msgspec.json.decode(text, type=PageSetup)
    os.set_inheritable(found.descriptor, False)
    threading.Thread(target=_end_with_server, daemon=True).start()
    return found


@functools.cache
def packets(descriptor: int) -> BinaryIO:
    """Return the pipe to the server. It stays open from one app to the next."""
    return open(descriptor, "wb")
