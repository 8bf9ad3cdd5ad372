"""Lets a recording or a debugger have a compiled loop exit, to look at its variables."""

from typing import Protocol

from pijit.capture.model.exits import ExitPoint

REASON, MESSAGE = "pause", "the loop gave its variables to a checkpoint or to the debugger"


class Pauser(Protocol):
    """Asks for exits that change nothing: the loop goes on compiled, whatever that costs."""

    @property
    def asks_early(self) -> bool:
        """Whether it must be asked at a run's first safepoint, and not only every 40 ms."""

    def safepoints_to_wait(self, point: ExitPoint, passed: int) -> int:
        """Return 0 to exit at this safepoint, or else after how many more to be asked again."""

    def at_safepoint(self) -> None:
        """Hear that the frames of any exit have been rebuilt, and that the innermost goes on."""


current: Pauser | None = None
