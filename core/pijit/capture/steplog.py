"""Notes the frame before each instruction, for a recording."""

from types import CodeType
from typing import NamedTuple

from pijit.capture.breaks import Site
from pijit.capture.decoder import decode
from pijit.capture.describe import describe
from pijit.capture.instructions import NULL
from pijit.capture.tracer import Tracer
from pijit.capture.values import UNBOUND, Const, Unread, Value

MAX_RECORDED_STEPS = 200_000


class LoggedStep(NamedTuple):
    frames: tuple[tuple[CodeType, int], ...]
    """The code and offset of each frame, outermost first."""
    stack: tuple[str, ...]
    slots: tuple[str, ...]
    nodes: int


class StepLog:
    def __init__(self) -> None:
        self.steps: list[LoggedStep] = []
        self.is_cut = False
        self._constants: dict[Value, str] = {UNBOUND: ""}

    def _describe(self, value: Value) -> str:
        if type(value) is Unread and value.real is NULL:
            return ""
        if type(value) is not Const:
            return describe(value)
        if value not in self._constants:
            self._constants[value] = describe(value)
        return self._constants[value]

    def site(self, step: int) -> Site | None:
        if not self.steps:
            return None
        code, offset = self.steps[max(0, min(step, len(self.steps) - 1))].frames[-1]
        position = next(x.position for x in decode(code).instructions if x.offset == offset)
        return Site(code.co_filename, code.co_qualname, position)

    def forget_after(self, step: int) -> None:
        del self.steps[step + 1 :]

    def before_step(self, tracer: Tracer) -> None:
        if len(self.steps) == MAX_RECORDED_STEPS:
            self.is_cut = True
            return
        frame = tracer.frames[-1]
        shown = (f for f in tracer.frames if not f.is_library)
        self.steps.append(
            LoggedStep(
                tuple([(f.decoded.code, f.current.offset) for f in shown if f.current]),
                tuple([self._describe(value) or "NULL" for value in frame.stack]),
                tuple([self._describe(value) for value in frame.slots]),
                tracer.emitter.node_count,
            )
        )
