"""Takes an editor's requests in order, and tells it where the run has stopped."""

import contextlib
import inspect
import os
import queue
import re
import signal
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import msgspec

from pijit.errors import TraceError
from pijit.trace import checkpoints as rows
from pijit_inspector.dap import arguments, wire
from pijit_inspector.dap.breakpoints import FILTERS, Breakpoints
from pijit_inspector.dap.launching import Recording
from pijit_inspector.dap.stopped import Stopped
from pijit_inspector.dap.travelling import Halt, Move, Traveller
from pijit_inspector.dap.wire import Json, Request
from pijit_inspector.live import recordings
from pijit_inspector.queries.run import moves
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.readers.opening import opened

THREAD = 1
_SUPPORTED = (
    *("ConfigurationDoneRequest", "StepBack", "EvaluateForHovers", "CompletionsRequest"),
    *("ConditionalBreakpoints", "HitConditionalBreakpoints", "DataBreakpoints"),
    *("ExceptionInfoRequest", "DisassembleRequest"),
)
_MOVES: dict[str, tuple[Move | None, int]] = {
    "continue": (None, 1),
    "reverseContinue": (None, -1),
    "next": (moves.next_line, 1),
    "stepBack": (moves.next_line, -1),
    "stepIn": (moves.step, 1),
    "stepOut": (moves.to_caller, 1),
}
_OF_THE_SESSION = (
    *("initialize", "launch", "configurationDone", "threads", "pause", "disconnect"),
    *("setBreakpoints", "setExceptionBreakpoints", "setDataBreakpoints", "exceptionInfo"),
)
_OF_A_STOP = (
    *("stackTrace", "scopes", "variables", "evaluate", "completions", "source", "disassemble"),
    "dataBreakpointInfo",
)
_INTERRUPTING = ("pause", "disconnect")
_SECONDS_TO_LEAVE = 1


class _Interrupted(BaseException):
    """It is raised inside long work, which the cursor survives."""


def _call(owner: object, request: Request) -> Json:
    """Call the method that a request names, with the arguments that its signature asks for."""
    method = getattr(owner, re.sub("[A-Z]", lambda x: f"_{x[0].lower()}", request.command))
    kinds = [each.annotation for each in inspect.signature(method).parameters.values()]
    answer: Json | None = method(*(msgspec.convert(request.arguments or {}, x) for x in kinds))
    return answer or {}


class Adapter:
    """All its work is done in ``serve``. Other threads only put it in a queue."""

    def __init__(self, sink: IO[bytes], is_trace: Callable[[str], bool]) -> None:
        self._send, self._is_trace = wire.Sender(sink), is_trace
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._afterwards: Callable[[], None] | None = None
        """What must follow the present response."""
        self._is_over, self._interruption = False, threading.Event()
        self._has_left, self._kept = threading.Event(), contextlib.ExitStack()
        self._client, self._breakpoints = arguments.Initialize(), Breakpoints(1)
        self._launch: arguments.Launch | None = None
        self._recording: Recording | None = None
        self._run: tuple[Traveller, Stopped] | None = None
        self._is_configured = self._was_paused = False
        self._status: int | None = None

    def serve(self, source: IO[bytes]) -> None:
        threading.Thread(target=self._read, args=(source,), daemon=True).start()
        with self._kept, progress.reported_to(self._heed_interruption):
            while not self._is_over:
                self._work.get()()
            self._has_left.set()

    def _read(self, source: IO[bytes]) -> None:
        def fail(error: Exception) -> None:
            raise error

        try:
            for request in wire.requests(source):
                if request.command in _INTERRUPTING:
                    self._interruption.set()
                self._work.put(partial(self._take, request))
                if request.command == "disconnect":
                    break
        except (wire.WireError, OSError) as error:
            self._work.put(partial(fail, error))
        self._interruption.set()
        self._work.put(self.disconnect)
        if not self._has_left.wait(_SECONDS_TO_LEAVE):  # An expression may never end.
            os.kill(os.getpid(), signal.SIGTERM)

    def _heed_interruption(self, *_: object) -> None:
        if self._interruption.is_set():
            raise _Interrupted

    def _take(self, request: Request) -> None:
        self._afterwards = None
        try:
            self._send.answer(request, self._answer(request))
        except (QueryError, TraceError, msgspec.ValidationError) as error:
            self._send.refuse(request, str(error))
        except _Interrupted:
            self._send.refuse(request, "cancelled")
        else:
            if self._afterwards:
                self._afterwards()

    def _answer(self, request: Request) -> Json:
        if request.command in _OF_THE_SESSION:
            return _call(self, request)
        if request.command in _OF_A_STOP:
            return _call(self._stopped()[1], request)
        if request.command not in _MOVES:
            raise QueryError(f"pijit's adapter has no request {request.command!r}")
        self._afterwards = partial(
            self._move, partial(self._stopped()[0].go, *_MOVES[request.command])
        )
        return {"allThreadsContinued": True} if request.command == "continue" else {}

    def _stopped(self) -> tuple[Traveller, Stopped]:
        if self._run is None:
            raise QueryError("the script has not been recorded yet")
        return self._run

    def _tell(self, text: str) -> None:
        self._send.event("output", category="console", output=f"{text}\n")

    def _move(self, go: Callable[[], Halt | None]) -> None:
        try:
            halt = go()
        except _Interrupted:
            halt = Halt("pause", "The search was given up, so this is where it began")
        except (QueryError, TraceError) as error:
            halt = Halt("pause", f"It cannot move: {error}")
        if halt is None:
            self._end()
            return
        self._stopped()[1].moved()
        more: dict[str, Any] = {"description": halt.text, "text": halt.text} if halt.text else {}
        if halt.breakpoint is not None:
            more["hitBreakpointIds"] = [halt.breakpoint]
        if halt.text and (halt.reason != "breakpoint" or not halt.text.startswith("Breakpoint")):
            self._tell(halt.text)
        self._send.event(
            "stopped", reason=halt.reason, threadId=THREAD, allThreadsStopped=True, **more
        )

    def _end(self) -> None:
        if self._status is not None:
            self._send.event("exited", exitCode=self._status)
        self._send.event("terminated")

    def _open(self, path: str) -> None:
        trace = self._kept.enter_context(opened(path, simulates=False))
        traveller = Traveller(trace, self._breakpoints)
        self._run = traveller, (stopped := Stopped(trace, traveller.cursor, self._client))
        for each in self._breakpoints.place_all(traveller.cursor.timeline, stopped.sources):
            self._send.event("breakpoint", reason="changed", breakpoint=each)

    def _record(self, launch: arguments.Launch) -> None:
        folder = self._kept.enter_context(tempfile.TemporaryDirectory(prefix="pijit-"))
        out = launch.out or os.path.join(folder, "run.pijit")
        before = recordings.stamps([out])

        def printed(stream: str, text: str) -> None:
            self._send.event("output", category=stream, output=text)

        def recorded(status: int) -> None:
            self._recording, self._status = None, status
            if launch.no_debug or recordings.stamps([out]) == before:
                self._end()
                return
            try:
                with progress.reported_to(lambda *_: None):
                    self._open(out)
            except (QueryError, TraceError) as error:
                self._tell(str(error))
                self._end()
            else:
                self._first_stop(launch)

        self._recording = Recording(
            launch, out, printed, lambda status: self._work.put(partial(recorded, status))
        )
        self._kept.callback(self._recording.kill)

    def _begin_if_ready(self) -> None:
        """Begin once both ``launch`` and ``configurationDone`` have come, in either order."""
        if self._launch and self._is_configured:
            (self._first_stop if self._run else self._record)(self._launch)

    def _first_stop(self, launch: arguments.Launch) -> None:
        traveller, _ = self._stopped()
        start = partial(traveller.start, launch.stop_on_entry)
        self._move(traveller.to_interruption if self._was_paused else start)

    # The requests that need no stop

    def initialize(self, client: arguments.Initialize) -> Json:
        self._client, self._breakpoints = client, Breakpoints(int(client.lines_start_at1))
        self._afterwards = partial(self._send.event, "initialized")
        supported = {f"supports{name}": True for name in _SUPPORTED}
        return supported | {"exceptionBreakpointFilters": FILTERS}

    def launch(self, launch: arguments.Launch) -> None:
        if self._launch:
            raise QueryError("this adapter has a program already")
        words = [launch.program, launch.cwd or "", launch.out or "", launch.backend or ""]
        words += [
            launch.budget or "",
            *launch.args,
            *launch.functions,
            *launch.env,
            *launch.env.values(),
        ]
        if any("\0" in word for word in words) or any("=" in name for name in launch.env):
            raise QueryError("the configuration has a NUL character, or = in a variable's name")
        try:
            os.chdir(launch.cwd or ".")
            os.stat(launch.program)
        except OSError as error:
            raise QueryError(f"{error.filename}: {error.strerror}") from None
        if self._is_trace(launch.program):
            self._open(launch.program)
        self._launch, self._afterwards = launch, self._begin_if_ready

    def configuration_done(self) -> None:
        if not self._is_configured:
            self._is_configured, self._afterwards = True, self._begin_if_ready

    def threads(self) -> Json:
        return {"threads": [{"id": THREAD, "name": "main thread"}]}

    def pause(self) -> None:
        """End a recording. A search has already been given up by the time that this is taken."""
        self._interruption.clear()
        if self._recording:
            self._was_paused = True
            self._recording.interrupt()

    def disconnect(self) -> None:
        self._is_over = True

    def set_breakpoints(self, asked: arguments.SetBreakpoints) -> Json:
        return {"breakpoints": self._breakpoints.set_in(asked.source, asked.breakpoints)}

    def set_exception_breakpoints(self, asked: arguments.SetExceptionBreakpoints) -> Json:
        known = {each["filter"] for each in FILTERS}
        self._breakpoints.filters = {each for each in asked.filters if each in known}
        return {"breakpoints": [{"verified": each in known} for each in asked.filters]}

    def set_data_breakpoints(self, asked: arguments.SetDataBreakpoints) -> Json:
        offered = self._run[1].offered_watches if self._run else {}
        ids = [each.data_id for each in asked.breakpoints]
        self._breakpoints.watches = [offered[id] for id in ids if id in offered]
        return {"breakpoints": [{"verified": id in offered} for id in ids]}

    def exception_info(self) -> Json:
        traveller, _ = self._stopped()
        if (mark := traveller.trouble) is None:
            raise QueryError("nothing was raised at this visit")
        name = mark.text.partition(":")[0] if mark.kind != rows.NAN else "NaN"
        mode = "unhandled" if traveller.is_fatal else "always"
        return {"exceptionId": name, "description": mark.text, "breakMode": mode}
