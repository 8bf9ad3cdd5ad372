"""Runs a machine forwards a little at a time. It has a thread, so it can pause anywhere."""

import math
import queue
import threading
import weakref
from collections.abc import Callable

from pijit.errors import TraceError
from pijit.interpreter.frames import needs
from pijit.interpreter.machine import Machine, Snapshot
from pijit.interpreter.placeholders import Control, Lost, Outside
from pijit.utils.allocator import keep_freed_memory
from pijit.utils.muting import muted
from pijit.utils.recursion import add_recursion_headroom

Test = Callable[[Machine], bool | None]
"""Looks at a paused machine, on the replay's thread, and says whether to stop there."""
_SECONDS_BETWEEN_REPORTS = 0.01
_STACK_BYTES, _HEADROOM = 255 << 20, 10_000
"""Each of the program's calls takes about six of Python's, and one through C. On Windows, Python
refuses a stack of 256 MiB."""
_DAMAGE = (TypeError, ValueError, LookupError, AttributeError, OverflowError)
_stack_size_lock = threading.Lock()


def _start_with_deep_stack(thread: threading.Thread) -> None:
    with _stack_size_lock:  # The size is the whole process's, and replays start on several threads.
        usual = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)


class _Closed(Control):
    pass


class _Turns:
    """What a replay's thread shares with its owner. The thread does not keep the owner alive."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.until = machine, -1.0
        self.test: Test | None = None
        self.go, self.paused = queue.SimpleQueue[None](), threading.Lock()
        self.paused.acquire()
        self.is_closed = False
        self.ending: BaseException | None = None
        self._first_to_end = threading.Lock()

    def at_limit(self) -> None:
        machine = self.machine
        if not self.is_closed and (
            machine.time >= self.until or (self.test and self.test(machine))
        ):
            self.paused.release()
            self.go.get()
        if self.is_closed:
            raise _Closed
        machine.limit = min(self.until, machine.time + machine.stride) if self.test else self.until

    def _end_half(self) -> None:
        """Give back the headroom once it has been closed and its thread has ended, in any order."""
        if not self._first_to_end.acquire(blocking=False):
            add_recursion_headroom(-_HEADROOM)

    def close(self) -> None:
        # CPython aborts if a thread that is far past the recursion limit raises an exception.
        add_recursion_headroom(_HEADROOM)
        self._end_half()
        self.is_closed, self.machine.limit = True, 0
        self.go.put(None)

    def run(self, start: Callable[[], Snapshot], damaged: Callable[[object], TraceError]) -> None:
        machine = self.machine
        try:
            self.go.get()
            with muted():
                try:
                    resume = machine.restore(start())
                except _DAMAGE as error:
                    raise damaged(f"a checkpoint: {type(error).__name__}: {error}") from None
                machine.limit, machine.on_limit = 0, self.at_limit
                resume()
            self.ending = Lost("the program had ended")
        except Outside as outside:
            self.ending = Lost(needs(outside, machine.frames[-1].statement.lineno))
        except (Lost, TraceError) as error:
            self.ending = error.with_traceback(None)
        except BaseException as error:
            self.ending = Lost(f"the program had ended with {type(error).__name__}: {error}")
        finally:
            machine.frames, self.test = [], None
            self._end_half()
            if self.paused.locked():
                self.paused.release()


class Replay:
    """A machine that is paused before a visit, or that has ended.

    ``waiting`` is called now and then while it runs. If that raises, the replay is closed.
    """

    def __init__(
        self,
        machine: Machine,
        start: Callable[[], Snapshot],
        damaged: Callable[[object], TraceError],
        waiting: Callable[[Machine], None],
    ) -> None:
        keep_freed_memory()
        self.machine, self._waiting = machine, waiting
        self._turns = turns = _Turns(machine)
        self.close = weakref.finalize(self, turns.close)
        self.close.atexit = False
        _start_with_deep_stack(
            threading.Thread(target=turns.run, args=(start, damaged), daemon=True)
        )
        self._take_turn()

    @property
    def why_ended(self) -> str:
        """Why it cannot go on, or an empty string if it is paused."""
        return "it was closed" if self._turns.is_closed else str(self._turns.ending or "")

    def _take_turn(self) -> None:
        add_recursion_headroom(_HEADROOM)
        try:
            self._turns.go.put(None)
            while not self._turns.paused.acquire(timeout=_SECONDS_BETWEEN_REPORTS):
                self._waiting(self.machine)
        except BaseException:
            self.close()
            raise
        finally:
            add_recursion_headroom(-_HEADROOM)
        if isinstance(self._turns.ending, TraceError):
            raise self._turns.ending

    def advance(self, until: float = math.inf, test: Test | None = None) -> bool:
        """Run on to a time, or until a test of each later visit holds. Return if paused."""
        if not self.why_ended and until > self.machine.time:
            self._turns.until, self._turns.test, self.machine.stride = until, test, 1
            self._take_turn()
        return not self.why_ended
