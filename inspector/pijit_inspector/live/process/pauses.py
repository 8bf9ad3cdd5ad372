"""Holds the program until the inspector lets it go on, and answers the inspector meanwhile.

Only the main thread pauses at lines. Capture runs none of the program's code, so to wait between a
capture and its first effect is the same as to have stopped at any of its steps.
"""

import _thread
import fcntl
import os
import pickle
import signal
import termios
import threading
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from time import perf_counter
from traceback import walk_tb
from types import FrameType
from typing import Any

import msgspec

from pijit.auto import visits
from pijit.auto.visits import Line
from pijit.capture.model import traps
from pijit.capture.model.exits import ExitPoint
from pijit.dispatch import pauses, stack
from pijit.recording.recorder import Recorder
from pijit.recording.values.keeper import Keeper
from pijit.recording.values.stacks import users_frames
from pijit.trace.checkpoints import Visit
from pijit.trace.events import Argument
from pijit.utils.origins import runs_statements
from pijit_inspector.live import messages
from pijit_inspector.live.messages import STARTED, Answer, AtVisit, Order, Place, Report, Request
from pijit_inspector.live.process.frames import Prompt, RealFrames, failure
from pijit_inspector.live.process.stopping import Arrival, Stopper, sentence
from pijit_inspector.queries.store.wording import byte_size, printable


class Pauses:
    """The script's end of the channel. It is the ``DebugListener``, and the loops' ``Pauser``."""

    def __init__(self, descriptor: int) -> None:
        # With the pane as its terminal, the script is hung up on even if the inspector is killed.
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        os.set_inheritable(descriptor, False)
        self._channel, self._requests = Connection(descriptor), SimpleQueue[Request]()
        self._recalled = SimpleQueue[bytes]()
        self._order, self._prompt = Order(is_step=True), Prompt()
        self._followed = self._order
        """The order that the stopper has. A newer one is taken up at the next visit."""
        self._lock, self._sending = threading.RLock(), threading.Lock()
        """While one thread is paused, others stop at their next pause."""
        self._thread: int | None = threading.get_ident()
        """It is None once the program is to pause no more, as in a forked child."""
        self._is_busy = self._is_interrupted = self._has_started = False
        self._places: dict[Line, Place] = {}
        self._latest: tuple[Line, int] | None = None

    def start(self, recorder: Recorder, keeper: Keeper) -> None:
        """Pause at the first line of the next module that is loaded."""
        self._recorder, self._keeper = recorder, keeper
        self._stopper = Stopper(keeper, self._at_visit, self._tell)
        self._add_to_keeper, visits.on_probed = visits.on_probed, self._add_module
        pauses.current, self._has_started = self, True
        self._stopper.arm()
        os.register_at_fork(after_in_child=self._leave)
        self._channel.send_bytes(STARTED)
        _thread.start_new_thread(self._listen, ())  # The program's `threading` does not list it.

    def _leave(self) -> None:
        self._thread = traps.armed = None

    def _add_module(self, path: str, text: bytes) -> None:
        assert self._add_to_keeper is not None
        self._add_to_keeper(path, text)
        if self._thread is not None and (module := self._keeper.modules.by_path.get(path)):
            self._places |= {x: (module.file, n) for n, x in module.counted.lines.items()}
            if self._order.at_modules:
                self._stopper.next_reason = ""
            self._stopper.arm()
            self._catch_up()

    def _catch_up(self) -> None:
        """Have the next visit heard, if something has come in that must be dealt with there."""
        if self._thread is not None and self._has_news():
            self._stopper.look_everywhere()

    def _has_news(self) -> bool:
        is_new = self._order.at_lines != self._followed.at_lines
        return is_new or self._is_interrupted or self._stopper.mark is not None

    # The channel

    def _send(self, report: Report) -> None:
        with self._sending:
            self._channel.send_bytes(msgspec.json.encode(report))

    def _tell(self, text: str) -> None:
        self._send(messages.Notice(printable(text)))

    def _listen(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            try:
                request = msgspec.json.decode(self._channel.recv_bytes(), type=Request)
            except (EOFError, OSError):
                os.killpg(0, signal.SIGKILL)
                raise
            if isinstance(request, messages.Interrupt) and self._prompt.is_running:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            elif isinstance(request, messages.Interrupt):
                self._is_interrupted = True
            elif isinstance(request, Order) and not request.releases:
                self._order = request
                self._recorder.log.settled.clear()
            elif isinstance(request, messages.Recalled):
                self._recalled.put(request.values)
            else:
                self._requests.put(request)
            self._catch_up()

    def _recall(self, visit: Visit, depth: int, names: list[str]) -> dict[str, Any]:
        self._send(messages.Wanted(visit, depth, names))
        values: dict[str, Any] = pickle.loads(self._recalled.get())
        return values

    def _recall_at(self, at: Arrival, depth: int, names: list[str]) -> dict[str, Any]:
        self._keeper.write_now()
        return self._recall(at.visit, depth, names)

    def _wait(self, report: Report, frames: RealFrames | None, at: Arrival | None = None) -> None:
        """Tell the inspector of a pause, and serve it until it lets the script go on."""

        def serve() -> None:
            self._send(report)
            while not isinstance(request := self._requests.get(), Order):
                if isinstance(request, messages.Evaluate):
                    self._send(self._evaluate(request, frames, at))
            if request.skipped is not None and self._order.skipped is None:
                self._recorder.log.settled.clear()
            self._order = request

        start = perf_counter()
        with self._lock:
            self._recorder.wait_for_debugger(serve)
        self._keeper.pace.skip(perf_counter() - start)

    def _evaluate(
        self, request: messages.Evaluate, frames: RealFrames | None, at: Arrival | None
    ) -> Answer:
        if frames is None or not -len(frames.frames) <= request.depth < 0:
            return Answer(["The program no longer has that frame."], is_error=True)
        armed, traps.armed = traps.armed, traps.Traps(plain=None)
        with self._keeper.set_aside():
            answer = self._prompt.run(request.text, frames, request.depth)
        traps.armed = armed
        has_changed = self._prompt.may_have_changed
        is_put_off = at and has_changed and not self._checkpoint(at, follows_gap=True)
        if is_put_off and self._prompt.has_statements:
            self._tell("No checkpoint can be at this line, so Variables shows a change only later.")
        return answer

    # Pauses at lines

    def _checkpoint(self, at: Arrival, follows_gap: bool = False) -> bool:
        budget = self._recorder.budget
        is_taken = self._keeper.checkpoint_now(at.frame, at.line, follows_gap)
        if (grown := self._recorder.budget) != budget:
            self._tell(f"The budget has grown to {byte_size(grown)}, to hold the variables here.")
        return is_taken

    def _at_visit(self, line: Line, frame: FrameType) -> None:
        if threading.get_ident() == self._thread and not self._is_busy:
            self._is_busy = True
            try:
                stack.with_recursion_headroom(self._look, line, frame)
            finally:
                self._is_busy = False

    def _follow(self, at: Arrival | None) -> None:
        """Take up the latest order. One that is as before goes on, unless a visit has ended it."""
        old, self._followed = self._followed, self._order
        if at is not None or old.at_lines != self._followed.at_lines:
            self._stopper.follow(self._followed, at)

    def _look(self, line: Line, frame: FrameType) -> None:
        visits.settle_all()
        if self._latest == (line, line.visits):  # The start of a ``for`` may be counted twice.
            return
        self._latest, stopper = (line, line.visits), self._stopper
        at = Arrival(self._keeper, line, frame, self._places[line], self._recall_at)
        self._follow(None)
        reason = stopper.reason(at)
        if reason is None and self._is_interrupted and at.visit.line > 0:
            reason = "Paused"
        if reason is not None:
            self._checkpoint(at)
            mark, stopper.mark = stopper.mark, None
            report = AtVisit(at.visit, reason, mark.visit if mark else None, bool(at.real.frames))
            self._wait(report, at.real, at)
            self._is_interrupted = False
            self._follow(at)
        elif stopper.is_everywhere:
            stopper.arm()
        self._catch_up()
        vars(at).clear()  # Its cycle would keep the frame's objects alive.

    def finish(self, error: BaseException | None) -> None:
        """Pause where an exception has ended the script, or for an event in its last line."""
        if threading.get_ident() != self._thread or not self._has_started:
            return
        self._is_busy, modules, mark = True, self._keeper.modules, self._stopper.mark
        entries = list(walk_tb(error.__traceback__)) if error else []
        own = [x for x in entries if modules.place_of(x[0].f_code.co_filename, x[1])]
        if error is not None and own:
            self._keeper.finish(error)
            frame, number = next(x for x in reversed(own) if runs_statements(x[0].f_code))
            place = modules.place_of(frame.f_code.co_filename, number)
            assert place is not None
            visit, frames = place[0].visit(place[1]), users_frames(frame, modules.source_of) or []
            real = RealFrames(frames, modules, partial(self._recall, visit))
            self._wait(AtVisit(visit, f"Uncaught {failure(error)}", None, bool(frames)), real)
        elif mark is not None:
            self._keeper.write_now()
            self._wait(AtVisit(mark.visit, sentence(mark), has_frames=False), None)
        else:
            self._is_busy = False
            return
        self._leave()

    # What compiled loops ask

    @property
    def asks_early(self) -> bool:
        return self._keeper.asks_early

    def safepoints_to_wait(self, point: ExitPoint, passed: int) -> int:
        if threading.get_ident() == self._thread and self._has_news():
            return 0
        return self._keeper.safepoints_to_wait(point, passed)

    def at_safepoint(self) -> None:
        self._keeper.at_safepoint()

    # Pauses at compiles

    @property
    def is_listening(self) -> bool:
        is_own = self._is_busy and threading.get_ident() == self._thread
        return self._order.skipped is not None and self._thread is not None and not is_own

    def wants(self, compile: int) -> bool:
        """Return whether the inspector wants a pause before this compile runs."""
        return self.is_listening and compile not in (self._order.skipped or ())

    def reached(self, compile: int, call: int, is_new: bool, values: list[Argument]) -> None:
        shown = [
            Argument(printable(x.name), printable(x.summary), [*map(printable, x.contents)])
            for x in values
        ]
        self._keeper.write_now()
        self._wait(messages.AtCompile(compile, call, is_new, shown), None)
        if threading.get_ident() == self._thread:
            self._follow(None)
        self._catch_up()
