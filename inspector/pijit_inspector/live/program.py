"""In the inspector's process: the script, its output, and the orders that it waits for."""

import codecs
import contextlib
import os
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Mapping
from multiprocessing import Pipe
from multiprocessing.connection import wait
from typing import Self

import msgspec

from pijit_inspector.live.messages import STARTED, AtCompile, AtVisit, Order, Report, Request

MAX_OUTPUT_LINES = 5_000
MAX_LINE_LENGTH = 2_000
SECONDS_TO_END = 1.0


class Debuggee:
    """The script's process. It has its own session and pseudo-terminal, apart from the user's."""

    def __init__(self, command: Callable[[int], list[str]], environment: Mapping[str, str]) -> None:
        self.channel, theirs = Pipe()
        self.terminal, inner = os.openpty()
        try:
            self._process = subprocess.Popen(
                command(theirs.fileno()),
                env={**environment, "TERM": "dumb", "NO_COLOR": "1"},
                stdin=inner,
                stdout=inner,
                stderr=inner,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        finally:
            os.close(inner)
            theirs.close()
        os.set_blocking(self.terminal, False)
        self.output: deque[str] = deque([""], MAX_OUTPUT_LINES)
        self.pause: AtCompile | AtVisit | None = None
        self.first_stop: str | None = None
        """A breakpoint to run to, before any pause is shown."""
        self.status: int | None = None
        self.was_killed = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """End the script and all that it started, except what made a session of its own."""
        if self.status is None:
            self._signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(SECONDS_TO_END)
            self._signal(signal.SIGKILL)
            self._process.wait()
        self.channel.close()
        os.close(self.terminal)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def wait_for_trace(self) -> bool:
        """Wait until the script begins to record. Return False if it ends before that."""
        while self.channel not in wait([self.channel, self.terminal]) and self.read_output():
            pass
        with contextlib.suppress(EOFError, OSError):
            return self.channel.recv_bytes() == STARTED
        self._process.wait()
        return not self.has_ended()

    def read_output(self) -> bool:
        """Add what the script has printed to ``output``. Return False once no more can come."""
        try:
            data = os.read(self.terminal, 1 << 16)
        except BlockingIOError:
            return self.status is None
        except OSError:
            return False
        for line in (self.output.pop() + self._decoder.decode(data)).split("\n"):
            latest = line.rstrip("\r").rpartition("\r")[2]  # A progress bar draws over itself.
            ending = "\r" if line.endswith("\r") else ""
            self.output.append(latest[:MAX_LINE_LENGTH] + ending)
        return bool(data)

    def type(self, text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(self.terminal, f"{text}\n".encode(errors="replace"))

    def read_report(self) -> Report | None:
        """Wait for what the script says next. Return None once no more can come."""
        try:
            report: Report = msgspec.json.decode(self.channel.recv_bytes(), type=Report)
        except (EOFError, OSError):
            return None
        if isinstance(report, AtCompile | AtVisit):
            self.pause = report
        return report

    def send(self, request: Request) -> None:
        with contextlib.suppress(OSError):
            self.channel.send_bytes(msgspec.json.encode(request))
        if isinstance(request, Order) and request.releases:
            self.pause = None

    def has_ended(self) -> bool:
        if self.status is None and (status := self._process.poll()) is not None:
            self._signal(signal.SIGKILL)
            self.status = status if status >= 0 else 128 - status
            self.pause = None
            self.was_killed = status < 0
            while self.read_output():
                pass
        return self.status is not None
