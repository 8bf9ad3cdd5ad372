"""Spaces checkpoints so that a replay from one to the next is short, and they cost little."""

from time import perf_counter

from pijit.ir.exits import NEVER

REPLAY_SECONDS = 0.25
"""What a replay from one checkpoint to the next should take."""
_SECONDS_OF_A_VISIT = 2e-6
_GAIN_OF_COMPILING = 5
"""About how many times as long NumPy takes over the arrays of a compiled loop."""
_RUN_PER_COST, _RUN_PER_WRITE = 12, 20
"""The program runs this many times as long as a checkpoint took, and as writing did."""
_EXIT_SECONDS, _POLL_SECONDS = 3e-4, 0.04
_FREE_SECONDS, _SHARE_FOR_GAPS = 0.3, 0.2
_PATIENCE, _LEAST_BETWEEN_WRITES = 0.5, 2.0
_LEAST_BETWEEN_LOOKS = 0.005


class Pace:
    """``due`` is the time of the next checkpoint."""

    def __init__(self) -> None:
        self.due, self.has_begun = 0.0, False
        self.is_racing = False
        """Whether compiled loops visit lines so fast that checkpoints must come between polls."""
        self._began = self._last = self._wanted = perf_counter()
        self._next_write = self._began + _LEAST_BETWEEN_WRITES / 4
        self._clock = self._cost = self._spent = 0.0
        self._is_unsure = False
        self._visits, self._rate = 0, 1.0
        """``_rate`` is the seconds of a replay for each second of the run."""

    def is_worth_a_look(self) -> bool:
        """Return whether a line that seldom runs, such as one after a loop, gets a checkpoint."""
        return perf_counter() - self._last > max(_RUN_PER_COST * self._cost, _LEAST_BETWEEN_LOOKS)

    def can_afford_more(self) -> bool:
        return self._spent < _FREE_SECONDS + _SHARE_FOR_GAPS * (perf_counter() - self._began)

    def is_overdue(self) -> bool:
        """Return whether to make do with a place from which a replay cannot go all the way."""
        return perf_counter() > self._wanted + _PATIENCE

    def try_later(self, start: float, was_compiled: bool) -> None:
        now = perf_counter()
        self._spent += now - start
        self.due = now + (_PATIENCE if was_compiled else _RUN_PER_COST * (now - start))

    def safepoints_to_wait(self, passed: int, is_outermost: bool) -> int:
        """Return 0 to exit here. One from an inner loop needs more compiles, so it is put off."""
        now = perf_counter()
        if now >= self.due:
            return 0 if is_outermost or self.is_overdue() else 1
        if not self.is_racing:
            return NEVER
        at_this_rate = passed * (self.due - now) / max(now - self._last, 1e-6)
        return int(min(at_this_rate, 8 * passed)) + 1

    def advance(self, now: float, visits: int, is_compiled: bool) -> float:
        """Return the estimated seconds of a replay from the start of the run to here."""
        seconds = max(now - self._last, 1e-6)
        replay = seconds * (_GAIN_OF_COMPILING if is_compiled else 1)
        replay += (visits - self._visits) * _SECONDS_OF_A_VISIT
        self._clock, self._visits, self._rate = self._clock + replay, visits, replay / seconds
        return self._clock

    def plan_next(self, start: float, least_gap: float) -> None:
        """Set ``due``, after a checkpoint that began at ``start``."""
        now = self._last = perf_counter()
        self._cost, self._spent = now - start, self._spent + now - start
        wait = 0 if self._is_unsure else max(REPLAY_SECONDS, least_gap) / self._rate
        self._is_unsure = False
        wait = max(wait, _RUN_PER_COST * (self._cost + _EXIT_SECONDS))
        self.due = self._wanted = now + wait
        self.has_begun, self.is_racing = True, wait < _POLL_SECONDS

    def note_compile(self) -> None:
        """Have a checkpoint come soon, as the program may now go much faster than it has."""
        soon = perf_counter() + _RUN_PER_COST * (self._cost + _EXIT_SECONDS)
        self.due = self._wanted = min(max(self.due, perf_counter()), soon)
        self._is_unsure = True

    def is_time_to_write(self) -> bool:
        return perf_counter() >= self._next_write

    def wrote(self, start: float) -> None:
        now = perf_counter()
        self._next_write = now + max(_LEAST_BETWEEN_WRITES, _RUN_PER_WRITE * (now - start))
        self.skip(now - start)

    def skip(self, seconds: float) -> None:
        """Note that the program has stood still for some time."""
        self._last, self.due, self._wanted = (
            x + seconds for x in (self._last, self.due, self._wanted)
        )
