"""Finds the instructions at which the user's lines are visited, in code that has no counters.

An instruction belongs to the innermost statement around its position. CPython may copy a statement,
as it does a ``finally`` block or the test of a ``while``, so one may begin at several instructions.
"""

import dis
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pijit.auto import visits
from pijit.auto.visits import Line, Statement
from pijit.capture.bytecode.instructions import Decoded

Ticks = list[tuple[Line, int]]
"""Lines, each with what to add to its visits."""
_BEFORE_ANY_STATEMENT = ("RESUME", "COPY_FREE_VARS", "MAKE_CELL", "EXTENDED_ARG", "NOT_TAKEN")
_NO_FALL_THROUGH = ("RETURN_", "RAISE_", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")


class Starts(NamedTuple):
    """Where the statements of one code object begin."""

    ticks: dict[int, Ticks]
    """By the index of the instruction that is about to run."""
    lost: set[Line]
    """The lines that have no such instruction, as the ``pass`` in ``if done: pass``."""

    def note_use(self) -> None:
        """Note that the code is about to run by these ticks, which miss the lost lines."""
        for line in self.lost:
            line.is_exact = False


class _Run(NamedTuple):
    """The first of some instructions in a row that belong to one statement."""

    real: dis.Instruction
    at: int | None
    """The decoded instruction that runs exactly when it does, if there is one."""
    op: str


def _runs(decoded: Decoded, file: visits.CountedFile) -> Iterator[tuple[Statement, _Run]]:
    real = list(dis.get_instructions(decoded.code))
    targets = sorted(each.argval for each in real if each.opcode in dis.hasjrel)
    offsets = [each.offset for each in decoded.instructions]
    previous: Statement | None = None
    for each in (x for x in real if x.opname not in _BEFORE_ANY_STATEMENT):
        owner, span = None, each.positions
        if span and None not in span:
            line, end_line, column, end_column = (int(x or 0) for x in span)
            owner = file.statement_around((line, column), (end_line, end_column))
        if owner is not None and owner is not previous and owner.scope == decoded.code.co_name:
            at = bisect_left(offsets, each.offset)
            if at < len(offsets) and offsets[at] == each.offset:
                yield owner, _Run(each, at, decoded.instructions[at].op)
            else:  # A ``NOP`` is not decoded, so the next instruction stands for it if it can.
                following = offsets[min(at, len(offsets) - 1)]
                joins = bisect_left(targets, following + 1) - bisect_left(targets, each.offset + 1)
                yield owner, _Run(each, None if joins else at, each.opname)
        previous = None if each.opname.startswith(_NO_FALL_THROUGH) else owner


def _heads_of(decoded: Decoded, loop: Statement) -> Iterator[int]:
    """Yield each ``for_iter`` of a ``for``, which its target tells from a comprehension's."""
    assert loop.target is not None
    start, end = loop.target
    for at, each in enumerate(decoded.instructions):
        if each.op == "for_iter":
            line, _, column, _ = decoded.instructions[at + 1].position
            if start <= (line, column or 0) < end:
                yield at


def starts(decoded: Decoded) -> Starts:
    """Return where a code object's statements begin. There are none if its file is not counted."""
    found = Starts({}, set())
    if (file := visits.files.get(decoded.code.co_filename)) is None:
        return found
    runs: dict[int, list[_Run]] = defaultdict(list)
    for owner, run in _runs(decoded, file):
        runs[id(owner)].append(run)
    lines = {line for _, _, line in decoded.code.co_lines()}
    for statement in (x for x in file.statements if x.scope == decoded.code.co_name):
        own = runs.get(id(statement), [])
        copies = [x for x in own if (x.real.positions, x.op) == (own[0].real.positions, own[0].op)]
        places = [x.at for x in copies if x.at is not None]
        has_start = bool(own) and (not statement.kind.startswith("Try") or own[0].op == "NOP")
        if not has_start or len(places) < len(copies):
            found.lost.update(statement.begins if own or statement.start[0] in lines else ())
            continue
        heads = list(_heads_of(decoded, statement)) if statement.target else []
        if heads:  # What an outlined loop runs after its end has the position of its start.
            places = [at for at in places if at < heads[-1]]
        for at in places if statement.begins else ():
            found.ticks.setdefault(at, []).extend((line, 1) for line in statement.begins)
        # A frame can be entered at the head, so that ticks by itself, in place of the start.
        for at in heads:
            found.ticks.setdefault(at - 1, []).append((statement.line, -1))
            found.ticks.setdefault(at, []).append((statement.line, 1))
    return found
