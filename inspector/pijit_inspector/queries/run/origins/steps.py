"""Gives the origin of a number one op at a time."""

import ast
import contextlib
import operator
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pijit.checkpoints.scopes import COMPREHENSIONS
from pijit.trace.checkpoints import Visit
from pijit.utils.muting import muted
from pijit_inspector.queries.arrays.text import type_text
from pijit_inspector.queries.run import describing
from pijit_inspector.queries.run.cursor import Cursor, scope_of
from pijit_inspector.queries.run.evaluating import Expression
from pijit_inspector.queries.run.origins import naming
from pijit_inspector.queries.run.origins.following import Place, Trail, Untraceable
from pijit_inspector.queries.run.origins.memory import unravelled
from pijit_inspector.queries.run.origins.notes import innermost
from pijit_inspector.queries.run.origins.records import NUMBERS, Element, Index, Kind, Moment, Seen
from pijit_inspector.queries.run.origins.reels import Question, Reel, Reels, Stretch
from pijit_inspector.queries.run.origins.rules.explaining import explained
from pijit_inspector.queries.run.origins.rules.ops import Made, Moved, Op
from pijit_inspector.queries.run.recalling import is_left_out
from pijit_inspector.queries.run.timeline import Timeline
from pijit_inspector.queries.store.trace import QueryError

_NANS_TRIED = 64
_ASSUMED = "it has had this value at each checkpoint since, and not every visit was looked at"


class Link(NamedTuple):
    """Finds an element again, and keeps no tape alive."""

    stretch: Stretch
    key: Hashable
    at: Index
    clock: int


class Operand(NamedTuple):
    """A number that an op used. ``Origins.step`` says where it came from."""

    text: str
    """Its expression, or the name of its variable."""
    at: Index
    value: Any
    is_named: bool
    is_constant: bool
    is_inline: bool
    """Whether the same statement computed it."""
    through: tuple[str, ...]
    """The moves between its variable and the op."""
    link: Link

    @property
    def label(self) -> str:
        return naming.indexed(self.text, self.at)


class Step(NamedTuple):
    """The op that made a number."""

    op: str
    kind: Kind
    value: Any
    at: Index = ()
    moment: Moment | None = None
    """None if it is not known, or if the op is part of the question."""
    text: str = ""
    place: Place | None = None
    operands: tuple[Operand, ...] = ()
    """The likely cause comes first."""
    others: int = 0
    through: tuple[str, ...] = ()
    note: str = ""
    is_update: bool = False
    """Whether its text is a whole statement, such as ``u += v``."""

    @property
    def visit(self) -> Visit | None:
        return self.moment.visit if self.moment else None

    @property
    def cause(self) -> Operand | None:
        """The operand that is likely to be why the number is what it is, if any is."""
        first = next((each for each in self.operands if not each.is_constant), None)
        if first is None or self.kind is Kind.OP:
            return first
        return first if first.value != first.value and self.value != self.value else None


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), muted():
        yield


def _is_computed(seen: Seen) -> bool:
    return seen.kind is Kind.OP and seen.origin is None


def _operand(reel: Reel, element: Element) -> Operand:
    """Describe an operand by its variable, if the statement has only moved it from one."""
    notes, through = reel.notes, list[str]()
    value, link = notes.value_of(element), Link(reel.stretch, element.seen.key, *element[1:])
    while True:
        if isinstance(element.seen.node, ast.List | ast.Tuple | ast.ListComp | ast.GeneratorExp):
            element = innermost(element)
        seen, index, _ = element = naming.in_whole_array(element)
        is_choice = isinstance(seen.node, ast.IfExp | ast.BoolOp) or seen.origin in seen.operands
        if is_choice and isinstance(seen.origin, Seen):
            element = element._replace(seen=seen.origin)
            continue
        is_written = seen.clock < element.clock and isinstance(seen.node, ast.AugAssign)
        if not _is_computed(seen) or is_written:
            break
        if not isinstance(how := explained(Op(notes, seen, index, value)), Moved):
            break
        element, through = how.element, [*through, how.by]
    name, is_constant = naming.name_of(seen), seen.kind is Kind.CONSTANT
    text = name or naming.text_of(seen.node) or "an item"
    is_inline = _is_computed(seen) and not name
    moves = tuple(filter(None, through))
    return Operand(text, index, value, bool(name), is_constant, is_inline, moves, link)


class Origins:
    """Answers questions about one run. Any method may raise ``QueryError``."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self._reels = timeline, Reels(timeline)

    def element(self, cursor: Cursor, text: str, depth: int = -1) -> Operand:
        """Return the number that an expression gives at a cursor."""
        expression = Expression(text)
        tree = ast.parse(expression.text, mode="eval").body
        if any(isinstance(x, (*COMPREHENSIONS, ast.Lambda, ast.NamedExpr)) for x in ast.walk(tree)):
            raise QueryError(f"{expression.text}: an element has no lambda, comprehension or :=")
        _require_number(expression.text, cursor.evaluate(expression, depth))
        depth %= len(cursor.frames)
        held = scope_of(cursor.machine.frames[depth])
        names = [name for name in expression.names if is_left_out(held.get(name))]
        recalled = {name: cursor.evaluate(Expression(name), depth) for name in names}
        with _quietly():
            reel = self._reels.asking(cursor.time, Question(expression.text, tree, depth, recalled))
            assert reel.answer is not None
            _require_number(expression.text, reel.answer.value)
            index = (0,) * np.ndim(reel.answer.value)
            return _operand(reel, Element(reel.answer, index, reel.notes.memory.clock))

    def step(self, operand: Operand) -> Step:
        """Return the op that made a number."""
        link = operand.link
        with _quietly():
            trail = Trail(self._reels, reel := self._reels.of(link.stretch))
            try:
                op, made = trail.follow(Element(reel.notes.seen[link.key], link.at, link.clock))
            except Untraceable as why:
                through, note = tuple(trail.through), f"not known: {why}"
                return Step("unknown", Kind.UNKNOWN, operand.value, through=through, note=note)
            return _step(trail, op, made)

    def first_nan(self, time: int) -> Operand | None:
        """Return the first NaN that a visit's statement makes of other numbers, if it makes one."""
        replay = self.timeline.replay_at(time)
        depth = len(replay.machine.frames)
        is_paused = replay.advance(self.timeline.end, lambda at: len(at.frames) <= depth)
        with _quietly():
            reel = self._reels.around(time, replay.machine.time if is_paused else self.timeline.end)
            own = (x for x in list(reel.notes.seen.values()) if x.moment.time == time)
            for seen in (each for each in own if each.kind not in (Kind.READ, Kind.UNKNOWN)):
                if found := _new_nan(reel, seen):
                    text = naming.text_of(seen.node)
                    link = Link(reel.stretch, seen.key, *found[1:])
                    value = reel.notes.value_of(found)
                    return Operand(text, found.at, value, False, False, True, (), link)
        return None

    def chain(self, operand: Operand) -> Iterator[Step]:
        """Yield the steps from a number back along the likely cause."""
        following: Operand | None = operand
        while following is not None:
            yield (step := self.step(following))
            following = step.cause


def _new_nan(reel: Reel, seen: Seen) -> Element | None:
    notes, value = reel.notes, seen.value
    if not isinstance(value, (*NUMBERS, np.ndarray)) or np.asarray(value).dtype.kind not in "fc":
        return None
    writes = notes.memory.block_of(value).writes if isinstance(value, np.ndarray) else []
    clock = next((each.clock + 1 for each in writes if each.by is seen), seen.clock)
    is_nan = np.isnan(notes.contents(seen, clock))
    for given in (notes.contents(each, seen.clock) for each in seen.operands):
        is_alike = isinstance(given, np.ndarray) and given.shape == is_nan.shape
        if is_alike and given.dtype.kind in "fc" and seen.function is not operator.matmul:
            is_nan = is_nan & ~np.isnan(given)
    for place in np.flatnonzero(is_nan)[:_NANS_TRIED]:
        element = Element(seen, unravelled(place, is_nan.shape), clock)
        how = explained(Op(notes, seen, element.at, notes.value_of(element)))
        if isinstance(how, Made) and all(x == x for x in map(notes.value_of, how.terms)):
            return element
    return None


def _require_number(text: str, value: Any) -> None:
    if isinstance(value, np.ndarray) and value.size != 1:
        example = f", as in {naming.indexed(text, (0,) * value.ndim)}" if value.size else ""
        raise QueryError(f"{text} is {type_text(value)}: name one element{example}")
    if not isinstance(value.flat[0] if isinstance(value, np.ndarray) else value, NUMBERS):
        raise QueryError(f"{text} is {describing.brief(value)}, which is not a number")


def _step(trail: Trail, op: Op, made: Made) -> Step:
    reel, seen = trail.reel, op.seen
    note = "; ".join(filter(None, [made.note, _ASSUMED * trail.search.has_assumed]))
    return Step(
        op=made.op,
        kind=made.kind,
        value=op.value,
        at=op.index,
        moment=None if reel.stretch.question else seen.moment,
        text=naming.text_of(seen.node),
        place=trail.place,
        operands=tuple(_operand(reel, each) for each in made.terms),
        others=made.others,
        through=tuple(trail.through),
        note=note,
        is_update=isinstance(seen.node, ast.AugAssign),
    )
