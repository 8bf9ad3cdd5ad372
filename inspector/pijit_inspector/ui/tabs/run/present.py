"""The Run view's side of a live program: moves past the present, its pauses, and its prompt."""

import io
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from pijit_inspector.live.goals import Aim
from pijit_inspector.live.messages import Answer, AtVisit
from pijit_inspector.queries.run.cursor import Hit, nearest_time
from pijit_inspector.queries.run.timeline import why_absent
from pijit_inspector.ui.tabs.run.state import Find, RunState

Answered = Callable[[Answer, Any], None]
"""Is given an answer, and its value if that is an array."""


class Present:
    """``tell`` adds a line to the answers. With no live program, nothing here applies."""

    def __init__(self, state: RunState, tell: Callable[[str], None]) -> None:
        self._state, self._host, self.tell = state, state.host, tell
        self._debugger = state.host.debugger
        self._waiting: deque[Answered] = deque()
        self.arrival: Find = lambda _: None
        """Finds the place to show for the latest pause."""

    @property
    def can_go_on(self) -> bool:
        return self._debugger is not None and self._debugger.program.status is None

    def go_on(self, aim: Aim) -> None:
        """Let the program run to an aim or a breakpoint."""
        assert self._debugger is not None
        self._debugger.go_on(aim)
        self._state.reason = ""
        self._host.redraw()
        self._host.show_message("Running. Press ctrl+c to pause.")

    def show(self, pause: AtVisit) -> None:
        visit = pause.shown or pause.visit
        self._host.show_message("")
        self.arrival = lambda at: Hit(at.timeline.find(visit).machine.time, pause.reason)
        self._host.jump(None, "run:pause")

    def show_end(self, words: str) -> None:
        if not why_absent(self._state.trace):
            self._state.go(lambda at: Hit(nearest_time(at.timeline, at.timeline.end - 1), words))

    def evaluate(self, text: str, answered: Answered) -> bool:
        """Have the program run a text, if it waits at the visit on show. Return whether it does."""
        state, debugger = self._state, self._debugger
        if debugger is None or not state.is_present:
            return False
        self._waiting.append(answered)
        debugger.evaluate(text, state.depth - len(state.cursor.frames))
        return True

    def hear(self, answer: Answer) -> None:
        state, answered = self._state, self._waiting.popleft()
        array = np.load(io.BytesIO(answer.array)) if answer.array else None
        # The text may have changed a variable, and then the trace has a new checkpoint here.
        here = Hit(state.cursor.time, state.reason)
        state.go(lambda _: here, depth=state.depth, then=lambda: answered(answer, array))
