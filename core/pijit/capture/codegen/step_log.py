"""Notes the frame before each instruction, for a recording.

A step changes little of a frame, so a value's description is kept until the tracer reports a change
to something that it shows.
"""

from collections import defaultdict
from types import CodeType

from msgspec import Struct

from pijit.capture.bytecode.decoder import decode
from pijit.capture.bytecode.instructions import NULL, Decoded, Position
from pijit.capture.model.breaks import Site
from pijit.capture.model.describe import Describer, describe_real
from pijit.capture.model.values import UNBOUND, AbstractFrame, Const, LazyValue, Value
from pijit.capture.tracer import Tracer

MAX_RECORDED_STEPS = 200_000
_KEPT_TEXTS = 1024
_SMALL = 1 << 30
_IN_A_SLOT = {"NULL": ""}.get
"""Called as ``(text, text)``, it blanks an unbound variable's text, at the speed of C."""


class FrameVisit(Struct, eq=False):
    """A run of steps in one frame."""

    code: CodeType
    callers: tuple[tuple[CodeType, int], ...]
    """The code and offset of each frame around it, outermost first."""


StepRow = tuple[FrameVisit, int, tuple[str, ...], tuple[str, ...], int]
"""A step's frame, offset, stack, slots and count of nodes. A tuple is the quickest to make."""


class _Texts(dict[Value, str]):
    """The description of each value that has been seen lately."""

    __slots__ = ("describer", "shown_in")

    def __init__(self, describer: Describer) -> None:
        self.describer = describer
        self.shown_in: defaultdict[object, list[Value]] = defaultdict(list)

    def __missing__(self, value: Value) -> str:
        if type(value) is Const:
            real = value.value
            if type(real) is int and -_SMALL < real < _SMALL:  # By far the commonest.
                self[value] = text = repr(real)
            else:
                self[value] = text = "NULL" if value is UNBOUND else describe_real(real)
            return text
        if type(value) is LazyValue and value.real is NULL:
            return "NULL"
        self[value] = text = self.describer.describe(value)
        while shown := self.describer.shown:
            self.shown_in[shown.pop()].append(value)
        return text

    def trim(self) -> None:
        if len(self) > _KEPT_TEXTS:
            self.clear()
            self.shown_in.clear()


class StepLog:
    """The observer that keeps a row for each step of an attempt."""

    def __init__(self, has_values: bool = False) -> None:
        self.rows: list[StepRow] = []
        self.is_cut = False
        self._texts = _Texts(Describer(has_values))
        self._text_of = self._texts.__getitem__
        self._frame: AbstractFrame | None = None
        self._slots: list[Value] | None = None

    def site(self, step: int) -> Site | None:
        if not self.rows:
            return None
        at, offset = self.rows[max(0, min(step, len(self.rows) - 1))][:2]
        position = decode(at.code).analysis(_positions)[offset]
        return Site(at.code.co_filename, at.code.co_qualname, position)

    def forget_after(self, step: int) -> None:
        del self.rows[step + 1 :]

    def note_change(self, changed: object) -> None:
        for value in self._texts.shown_in.pop(changed, ()):
            self._texts.pop(value, None)
            self._slots = None

    def before_step(self, tracer: Tracer, frame: AbstractFrame, offset: int) -> None:
        if tracer.step >= MAX_RECORDED_STEPS:
            self.is_cut = True
            return
        if frame is not self._frame:
            outer = (each for each in tracer.frames[:-1] if not each.is_library)
            callers = tuple([(f.decoded.code, f.current.offset) for f in outer if f.current])
            self._frame, self._visit = frame, FrameVisit(frame.decoded.code, callers)
        if frame.slots != self._slots:
            self._texts.trim()
            texts = [*map(self._text_of, frame.slots)]
            self._slots, self._slot_texts = frame.slots[:], (*map(_IN_A_SLOT, texts, texts),)
        stack = (*map(self._text_of, frame.stack),)
        self.rows.append((self._visit, offset, stack, self._slot_texts, tracer.emitter.node_count))


def _positions(decoded: Decoded) -> dict[int, Position]:
    return {each.offset: each.position for each in reversed(decoded.instructions)}
