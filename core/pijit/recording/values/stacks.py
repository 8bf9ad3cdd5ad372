"""Finds the frames that a plain run would have now, among those that pijit has cut it into.

One of the user's frames may be real, or assembled, or only a state that dispatch holds. A loop that
runs compiled has two: the real one, and that of the outlined loop.
"""

import ast
import dis
import gc
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import length_hint
from types import CellType, CodeType, FrameType, MethodType
from typing import Any

from pijit.auto import probing, visits
from pijit.auto.estimates import variables_of
from pijit.auto.monitor import Monitor
from pijit.auto.regions import Region
from pijit.auto.trips import TripGate
from pijit.capture.bytecode.assembler import REST_STATE, STEP_STATE
from pijit.capture.bytecode.decoder import decode
from pijit.capture.bytecode.instructions import NULL, Position
from pijit.capture.bytecode.statements import starts
from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import Block, Source, place_of
from pijit.dispatch.regions.promoting import PromotedFunction
from pijit.dispatch.resuming import Resumer
from pijit.recording.values.slots import names_of, read_slots
from pijit.utils.origins import runs_statements

_ITERATOR_SLOTS = 2 if sys.version_info >= (3, 15) else 1
_MANAGER_SLOTS = 2 if sys.version_info >= (3, 14) else 1
RUNS_A_CALL = (PromotedFunction.enter.__code__, Monitor._enter_first.__code__)
SourceOf = Callable[[str], Source | None]


@dataclass
class UsersFrame:
    """One frame of the plain run."""

    source: Source
    scope: Scope
    statement: ast.stmt
    globals: dict[str, Any]
    variables: dict[str, Any]
    """With ``NULL`` for one that has no value here, and the cell of one that is shared."""
    read_stack: Callable[[int], list[Any]]
    position: Position
    is_whole: bool = True
    """Whether ``NULL`` means unbound. Compiled code also drops what it will not read again."""
    is_head: bool = False
    """Whether it is about to take an item for the ``for`` that is its statement."""
    is_starting: bool = False
    """Whether it is about to begin its statement."""
    is_indirect: bool = False
    """Whether a library, a lambda or a comprehension stands between it and the frame inside it."""
    own: set[str] = field(default_factory=set)
    """The variables that an outlined loop holds."""
    real: list[FrameType] = field(default_factory=list)
    """The real frames that have its variables, innermost first."""
    loop: "UsersFrame | None" = None
    """If a loop of its was outlined, the real frame, which is at that loop."""
    held: tuple[Sequence[str], list[Any]] = ((), [])
    """If dispatch holds its state, the names of the slots, and that state."""

    def can_resume(self, line: int | None) -> bool:
        """Return whether a replay can start in it. ``line`` has just counted a visit."""
        statement, (_, _, column, end_column) = self.statement, self.position
        if self.source.blocks_around(statement) is None:
            return False
        if line is None:
            return True
        # In assembled code, the start of a ``for`` cannot be told from that of a later trip.
        is_start = not isinstance(statement, ast.For) or column == end_column
        return is_start and statement.lineno == line and self.source.starts_line(statement)

    def blocks(self) -> list[Any] | None:
        """Return the iterators and the managers that it has open, outermost first."""
        blocks = self.source.blocks_around(self.statement)
        outer = self.loop.blocks() if self.loop else []
        if blocks is None or outer is None:
            return None
        if self.is_head and isinstance(self.statement, ast.For):
            blocks.append(self.statement)
        return outer + _open_blocks(blocks[len(outer) :], self.read_stack)


def _open_blocks(blocks: list[Block], read_stack: Callable[[int], list[Any]]) -> list[Any]:
    sizes = [_ITERATOR_SLOTS if isinstance(x, ast.For) else _MANAGER_SLOTS for x in blocks]
    stack, found = iter(read_stack(sum(sizes))), []
    for block, size in zip(blocks, sizes, strict=True):
        first, *rest = itertools.islice(stack, size)
        if isinstance(block, ast.withitem):
            found.append(
                rest[0] if rest and rest[0] is not NULL else getattr(first, "__self__", first)
            )
        elif rest and type(rest[0]) is int:  # It runs over a list or a tuple by an index.
            found.append(iter(first))
            found[-1].__setstate__(rest[0])
        else:
            found.append(_without_counters(first))
    return found


def _without_counters(iterator: Any) -> Any:
    """Return a loop's own iterator, given what counts its trips."""
    kind = type(iterator)
    if kind is not itertools.compress and kind is not itertools.chain:
        return iterator
    first, *rest = (each for each in gc.get_referents(iterator) if each is not kind)
    if kind is itertools.compress:
        is_counter = type(rest[0]) is itertools.repeat and gc.get_referents(rest[0])[-1] is True
        return _without_counters(first) if is_counter else iterator
    if type(first) is type(iter(())) and rest and not length_hint(first):
        return _without_counters(rest[0])
    methods = (each for each in gc.get_referents(first) if type(each) is MethodType)
    gate = next((each.__self__ for each in methods if type(each.__self__) is TripGate), None)
    return _without_counters(gate.holder[0]) if gate else iterator


@lru_cache(1024)
def _locate(source: Source, name: str, position: Position) -> tuple[Scope, ast.stmt] | None:
    """Return the innermost scope of a name that holds a position, and its statement there."""
    scopes = [each for each in source.functions.values() if each.name == name]
    for scope in sorted(scopes, key=lambda each: each.place, reverse=True):
        if statement := source.statement_at(scope, position.line, position.column or 0):
            return scope, statement
    return None


def position_of(code: CodeType, offset: int) -> Position:
    line, end_line, *columns = next(
        itertools.islice(code.co_positions(), max(offset, 0) // 2, None)
    )
    return Position(line or 0, end_line or 0, *columns)


def _loop_after_trip(
    source: Source, name: str, line: int | None, found: tuple[Scope, ast.stmt] | None
) -> tuple[Scope, ast.stmt] | None:
    """Return the loop on a line, if its visit is counted after a trip, by code with no position."""
    if found and (found[1].lineno == line or isinstance(found[1], ast.Continue)):
        return None
    for scope in (each for each in source.functions.values() if each.name == name):
        if isinstance(loop := source.starts.get((line or 0, scope)), ast.For | ast.While):
            return scope, loop
    return None


def _is_before_item(frame: FrameType) -> bool:
    """Return whether the instruction after the running one has a ``for`` take an item."""
    following = (dis.opname[each] for each in frame.f_code.co_code[frame.f_lasti + 2 :: 2])
    return next((x for x in following if x not in ("CACHE", "EXTENDED_ARG")), "") == "FOR_ITER"


def real_frame(source: Source, frame: FrameType, line: int | None = None) -> UsersFrame | None:
    """Return a real frame, or None if it is at no statement. ``line`` has just counted a visit."""
    code, names = frame.f_code, names_of(frame.f_code)
    position = position_of(code, frame.f_lasti)
    found = _locate(source, code.co_name, position)
    loop = _loop_after_trip(source, code.co_name, line, found) if line else None
    if line and found and isinstance(found[1], ast.For) and _is_before_item(frame):
        loop = found
    if loop:
        found, position = loop, Position(loop[1].lineno, loop[1].lineno, 0, 0)
    if found is None:
        return None
    variables = dict(zip(names, read_slots(frame, 0, len(names)), strict=True))
    below = len(names) + (len(names) - 1 if STEP_STATE in names else 0)  # A step keeps copies.
    made = UsersFrame(
        source, *found, frame.f_globals, variables, partial(read_slots, frame, below), position
    )
    made.is_whole, made.real = names[-1:] not in ((STEP_STATE,), (REST_STATE,)), [frame]
    made.is_head = bool(loop) and isinstance(made.statement, ast.For)
    return made


def is_starting(frame: FrameType, first: ast.stmt) -> bool:
    """Return whether a frame that has just visited its first line is not coming round a loop."""
    if not isinstance(first, ast.For | ast.While):
        return True
    line, _, column, end_column = position_of(frame.f_code, frame.f_lasti)
    return column == end_column and (line, column) == place_of(first)


def _held_frame(source_of: SourceOf, taking: FrameType, is_innermost: bool) -> UsersFrame | None:
    """Return the frame that a ``Resumer`` holds after an exit."""
    held = variables_of(taking)
    function, at, state = held["self"].function, held["at"], held["state"]
    decoded = decode(function.__code__)
    if (source := source_of(decoded.code.co_filename)) is None or at < 0:
        return None
    instr = decoded.instructions[at if is_innermost else at - 1]
    if (found := _locate(source, decoded.code.co_name, instr.position)) is None:
        return None
    if is_innermost:
        lines = visits.files[decoded.code.co_filename].lines
        begun = [line for line, amount in decoded.analysis(starts).ticks.get(at, ()) if amount > 0]
        numbers = (n for line in begun for n, own in lines.items() if own is line and n > 0)
        if (statement := source.starts.get((next(numbers, 0), found[0]))) is None:
            return None
        found = found[0], statement
    variables, stack = dict(zip(decoded.slots, state, strict=False)), state[len(decoded.slots) :]
    made = UsersFrame(
        source, *found, function.__globals__, variables, lambda n: stack[:n], instr.position
    )
    made.is_whole, made.is_head = False, is_innermost and instr.op == "for_iter"
    made.held = decoded.slots, state
    return made


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _with_outlined_loop(outer: UsersFrame, inner: UsersFrame) -> UsersFrame:
    inner.own, inner.loop = set(inner.variables), outer
    for name, cell in inner.variables.items():
        if name not in outer.scope.cells | outer.scope.free and type(cell) is CellType:
            inner.variables[name] = NULL if cell == CellType() else cell.cell_contents
    inner.variables, inner.real = outer.variables | inner.variables, inner.real + outer.real
    return inner


def users_frames(
    innermost: FrameType, source_of: SourceOf, line: int | None = None
) -> list[UsersFrame] | None:
    """Return the user's frames, outermost first, or None if the innermost cannot be described.

    ``line`` is the one whose visit the innermost has just counted, if it has.
    """
    found: list[UsersFrame] = []
    is_indirect, callee = False, None
    for frame in outwards(innermost):
        code, made = frame.f_code, None
        if code is Resumer.take.__code__:
            if found and callee is not None and callee.co_name != "finish_callee":
                continue  # Plain Python is running that frame, which has been seen.
            made = _held_frame(source_of, frame, not found)
        elif (source := source_of(code.co_filename)) and runs_statements(code):
            made = real_frame(source, frame, line if frame is innermost else None)
        elif str(frame.f_globals.get("__name__")).startswith(("pijit.", "pijit_inspector.")):
            callee = code
            continue
        if made is None and not found:
            return None
        if made is None:
            is_indirect = True
        elif found and callee is Region.finish.__code__:
            found[-1] = _with_outlined_loop(made, found[-1])
        elif not (found and callee in RUNS_A_CALL):  # That one only passes the call on.
            made.is_indirect, is_indirect = is_indirect, False
            found.append(made)
        callee = code
    return found[::-1]


def pending_call(frame: UsersFrame) -> ast.Call | None:
    """Return the call that a frame is in the middle of."""
    key = probing.postfix_key(frame.position.end_line, frame.position.end_column or 0)
    node = frame.source.probed.get(key)
    return node if isinstance(node, ast.Call) else None
