"""Takes an element back through copies, moves and tapes, to the op that made it."""

import ast
import operator
from typing import Any, NamedTuple

import numpy as np

from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.run.origins import naming, paths
from pijit_inspector.queries.run.origins.memory import address_of, index_in
from pijit_inspector.queries.run.origins.notes import Notes, innermost
from pijit_inspector.queries.run.origins.records import (
    NUMBERS,
    Element,
    Index,
    Kind,
    Moment,
    Old,
    Seen,
    is_same,
)
from pijit_inspector.queries.run.origins.reels import Reel, Reels
from pijit_inspector.queries.run.origins.rules.explaining import explained
from pijit_inspector.queries.run.origins.rules.ops import Made, Op
from pijit_inspector.queries.run.origins.searching import Lead, Search, value_at
from pijit_inspector.queries.run.origins.watching import Point
from pijit_inspector.queries.run.recalling import is_left_out
from pijit_inspector.queries.run.timeline import Unreachable


class Untraceable(Exception):
    """The way back is not known from here. The message says why."""


class Place(NamedTuple):
    """Where the program put a number."""

    name: str
    at: Index
    moment: Moment
    given: Any = None
    """The expression that was assigned."""

    @property
    def label(self) -> str:
        return naming.indexed(self.name, self.at)


class Trail:
    """The way back from one element. ``follow`` gives its end, and the rest is seen on the way."""

    def __init__(self, reels: Reels, reel: Reel) -> None:
        self._reels, self.reel = reels, reel
        self.search = Search(reels.timeline)
        self._counts_after, self._is_shuffled = reel.counts, False
        self.through: dict[str, None] = {}
        """The moves that it has passed, latest first."""
        self.place: Place | None = None
        """The first that had the number."""

    def follow(self, element: Element) -> tuple[Op, Made]:
        """Return the op that made an element, or raise ``Untraceable``."""
        found = self.within(element)
        while isinstance(found, Lead):
            lead = found
            found = self.within(self._earlier(lead))
            if isinstance(found, Lead):
                self._compare(lead, found)
        return found

    def within(self, element: Element) -> tuple[Op, Made] | Lead:
        """Follow an element as far as the reel goes."""
        notes = self.reel.notes
        value, self._is_shuffled = notes.value_of(element), False
        while True:
            seen, index, clock = innermost(element)
            if isinstance(seen.value, np.ndarray):
                found = self._in_memory(notes, Element(seen, index, clock), value)
            elif not isinstance(seen.value, NUMBERS):
                raise Untraceable(f"the items of this {type(seen.value).__name__} are not followed")
            else:
                found = self._of_number(notes, seen)
            if isinstance(found, Lead):
                return found
            how = explained(found)
            if isinstance(how, Made):
                return found, how
            self.through |= {how.by: None} if how.by else {}
            self._is_shuffled |= how.element.at != found.index
            element, value = how.element, found.value

    def _put(self, seen: Seen, index: Index) -> None:
        target = seen.target
        if target is None or not naming.is_name(target):
            return
        is_part = isinstance(target, ast.Subscript)
        if not (is_part and self.place and self.place.moment is seen.moment):
            self.place = Place(naming.text_of(target), index, seen.moment, seen.node)

    def _of_number(self, notes: Notes, seen: Seen) -> Op | Lead:
        while True:
            self._put(seen, ())
            if seen.origin is None and seen.kind is not Kind.READ:
                return Op(notes, seen, (), seen.value)
            origin = seen.origin or notes.numbers.last_resort(seen.value)
            if origin is None:
                raise Untraceable("the number was handed on in a way that is not followed")
            if isinstance(origin, Old):
                return Lead([(origin.path, None)], seen.value)
            seen = origin

    def _in_memory(self, notes: Notes, element: Element, value: Any) -> Op | Lead:
        array, memory = element.seen.value, notes.memory
        if array.dtype.hasobject:
            raise Untraceable("arrays of objects are not followed")
        block, address = memory.block_of(array), address_of(array, element.at)

        def held(view: Any, index: Index, clock: int) -> Any:
            """Return the number at the address as another view has it, which may be wider."""
            if view.dtype == array.dtype:
                return value
            if view.itemsize < array.itemsize:
                raise Untraceable("its bytes were written in several parts")
            self.through["a view of another dtype"] = None
            return memory.contents(view, clock)[index]

        self._put(element.seen, element.at)
        for write in block.writes_before(element.clock):
            index = index_in(write.array, address)
            if index is None and write.array.itemsize < array.itemsize:
                index = index_in(write.array, address + array.itemsize - 1)
            if index is not None and (place := write.place_of(index)) is not None:
                self._written(write.by, write.array, index)
                return Op(notes, write.by, place, held(write.array, index, write.clock + 1))
            self.search.missed_by(write)
        for maker in block.makers:
            if (index := index_in(maker.value, address)) is not None:
                self._put(maker, index)
                return Op(notes, maker, index, held(maker.value, index, 0))
        anchors = sorted(block.anchors, key=lambda each: each[1].dtype != array.dtype)
        ways = [
            (path, view, at)
            for path, view in anchors
            if (at := index_in(view, address)) is not None
        ]
        if not ways:
            raise Untraceable("no variable held its array when the replay began")
        _, view, index = ways[0]
        alike = [(path, at) for path, each, at in ways if each.dtype == view.dtype]
        return Lead(list(alike), held(view, index, 0), view.shape * view.flags.c_contiguous)

    def _written(self, by: Seen, array: Any, index: Index) -> None:
        given = (*by.operands, *by.keywords.values())
        is_store = by.function is operator.setitem or isinstance(by.node, ast.AugAssign)
        for each in given[:1] if is_store else given:
            is_it = isinstance(each.value, np.ndarray) and each.value.shape == array.shape
            if is_it and address_of(each.value) == address_of(array):
                whole = naming.in_whole_array(Element(each, index, 0))
                if name := naming.name_of(whole.seen):
                    node = by.operands[1].node if by.function is operator.setitem else None
                    self.place = Place(name, whole.at, by.moment, node)

    def _compare(self, later: Lead, earlier: Lead) -> None:
        """Learn from a reel that has only handed the number on."""
        is_in_place = {at for _, at in later.ways} & {at for _, at in earlier.ways}
        if is_in_place and not self._is_shuffled:
            self.search.clear(self.reel.notes, self.reel.counts, self._counts_after)
        else:
            self.search.distrust()

    def _earlier(self, lead: Lead) -> Element:
        """Go to an earlier reel, and return the element at its end that a lead names."""
        time, counts, is_dead = self.reel.stretch.first, self.reel.counts, False
        while True:
            time, counts = self.search.earliest(lead, Point(time, counts), is_dead)
            if time <= self._reels.timeline.starts[0].time:
                raise Untraceable("it was there when the recording began")
            try:
                reel = self.reel = self._reels.before(time)
            except Unreachable as error:
                raise Untraceable(f"the trace cannot give the visits before: {error.why}") from None
            self._counts_after, is_dead = counts, False
            for path, index in lead.ways:
                holder, held = paths.holder_at(reel.roots, path)
                if is_same(value_at(held, index), lead.value):
                    return _element(reel, holder, path[-1], held, index or ())
                is_dead |= is_left_out(held)
            if not is_dead:
                raise Untraceable("a replay from the checkpoint before does not have it there")
            self.search.clear(reel.notes, reel.counts, counts)
            time, counts = reel.stretch.first, reel.counts


def _element(reel: Reel, holder: Any, key: Any, held: Any, index: Index) -> Element:
    notes, nowhere = reel.notes, Moment(Visit(0, 0, 0), 0)
    seen = Seen(None, Kind.READ, held, None, None, nowhere, notes.memory.clock)  # type: ignore[arg-type]
    if isinstance(held, NUMBERS):
        seen.origin = notes.numbers.origin(held, (holder, key))
    return Element(seen, index, seen.clock)
