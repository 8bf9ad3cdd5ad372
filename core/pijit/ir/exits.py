"""What an executor and its caller agree on, so that a graph can stop part of the way through.

At an ``exit`` op the graph hands its operands to Python and stops. A ``safepoint`` does so only if
the call's ``Watch`` asks for it. Either way the executor raises ``Exited``, and its writes stay.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from time import monotonic

import numpy as np

from pijit.errors import Exited
from pijit.ir.types import Array
from pijit.utils.interrupts import DeferredInterrupt

NEVER = sys.maxsize
POLL_SECONDS = 0.03
RERUNS = np.zeros(1, np.int64)
"""How many runs in this process must be asked at their first safepoint. Native code reads it."""
_POLL_SHARE = 20
"""The loop runs at least this many times as long as the test of the guards."""


class Watch(DeferredInterrupt):
    """Decides, for one run of a graph, whether it leaves at a safepoint.

    ``has_changed`` says whether something that the graph took to be constant has changed.
    ``is_throwable`` says whether an interrupt is to be raised at the safepoint of some number.
    """

    stop_at = NEVER
    """The run leaves once it has reached this many safepoints."""
    passed = 0
    """After a failure, how many safepoints the run had reached."""
    exited: Exited | None = None
    """What native code is about to raise."""
    inputs: Sequence[Array] = ()
    packing = (0, 0)
    """How many items of lists were packed for this run, and how many the whole run makes up for."""
    safepoints_to_wait: Callable[[int, int], int] | None = None
    """For a pause: given a safepoint's number and ``passed``, how many more may pass."""
    is_pausing = False
    _pause_at = NEVER
    _due = 0.0
    _has_waited = False

    def __init__(
        self,
        has_changed: Callable[["Watch"], bool],
        is_throwable: Callable[[int], bool],
        defers: bool,
    ) -> None:
        self._has_changed, self._is_throwable, self._defers = has_changed, is_throwable, defers

    @staticmethod
    def beside(own: "Watch | None") -> "Watch":
        """Return the watch of a run on copies, which leaves whenever the real run would have to."""

        def must_stop(_: Watch) -> bool:
            return own is not None and (own.interrupt is not None or own._has_changed(own))

        return Watch(must_stop, lambda _: True, defers=False)

    def hold_signals(self) -> None:
        if self._defers:
            super().hold_signals()

    def take_exit(self) -> Exited:
        exited, self.exited = self.exited, None
        assert exited is not None
        return exited

    @property
    def next_question(self) -> int:
        """How many safepoints the run may reach before it must call ``should_exit``."""
        if self.stop_at != NEVER:
            return self.stop_at
        return 0 if self.interrupt is not None else self._pause_at

    def is_due(self) -> bool:
        """Return whether ``should_exit`` has something to look at."""
        if not self._due:
            self._due = monotonic() + POLL_SECONDS
        return self.interrupt is not None or monotonic() >= self._due

    def should_exit(self, number: int, passed: int) -> bool:
        """Return whether to leave at the safepoint of this number, the run's ``passed``th."""
        if self.stop_at != NEVER:
            return passed >= self.stop_at
        if self.interrupt is not None:
            has_waited, self._has_waited = self._has_waited, True
            return has_waited or self._is_throwable(number)
        if self.safepoints_to_wait:
            wait = self.safepoints_to_wait(number, passed)
            self._pause_at, self.is_pausing = min(passed + wait, NEVER), not wait
            if self.is_pausing:
                return True
        if (start := monotonic()) < self._due:
            return False
        has_changed = self._has_changed(self)
        self._due = start + max(POLL_SECONDS, _POLL_SHARE * (monotonic() - start))
        return has_changed


WATCH: ContextVar[Watch | None] = ContextVar("watch", default=None)
"""Set around each call of a graph that has safepoints. With none, they do nothing."""


class SafepointCounter:
    """Counts the safepoints of a run, for an executor that is written in Python."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._passed = watch, 0
        watch.hold_signals()

    @staticmethod
    def for_call() -> "SafepointCounter | None":
        watch = WATCH.get()
        return None if watch is None else SafepointCounter(watch)

    def should_exit(self, number: int) -> bool:
        watch = self._watch
        watch.passed = self._passed = self._passed + 1
        is_first = self._passed == 1 and RERUNS[0] > 0
        is_asked = is_first or self._passed >= watch.next_question or watch.is_due()
        return is_asked and watch.should_exit(number, self._passed)


def handed_over(values: Iterable[tuple[Array, Array]], inputs: Sequence[Array]) -> list[Array]:
    """Return the arrays that leave at an exit, given the block and the view of each operand.

    An input is itself. The executor will use the other blocks again, so those are copied.
    """
    given = set(map(id, inputs))
    return [block if id(block) in given else view.copy("K") for block, view in values]
