"""Observes a replay, and notes each value with the op and the operands that made it."""

import ast
import copy
import operator
from collections.abc import Hashable
from types import MethodType
from typing import Any

import numpy as np

from pijit.checkpoints.scopes import COMPREHENSIONS
from pijit.interpreter.expressions import BINARY, COMPARISONS
from pijit.interpreter.frames import Frame, Function
from pijit.interpreter.library import LibraryModule
from pijit.interpreter.machine import Machine
from pijit.interpreter.placeholders import Placeholder
from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.run.origins import binding, calls, numbers, paths
from pijit_inspector.queries.run.origins.notes import Notes, is_returned
from pijit_inspector.queries.run.origins.records import NUMBERS, SEQUENCES, Kind, Moment, Seen

_OPERATORS: dict[type, Any] = BINARY | COMPARISONS
_OPERATORS |= {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_OPERATORS |= {ast.Not: operator.not_}
_ONLY_LOOK = (len, isinstance, iter, enumerate, zip, reversed)
"""These take no time over a long list, and nor should noting them."""


class Tape:
    """An ``Observer``. What it notes before it is begun, at a pause, is dropped."""

    def __init__(self) -> None:
        self.notes, self.first = Notes({}), -1
        self._moments: dict[Frame, Moment] = {}
        self._latest: dict[Frame, dict[ast.AST, Seen]] = {}
        """The values of each frame's statement so far."""
        self._begun: dict[tuple[Frame, ast.AST], Seen] = {}
        self._yields: dict[ast.AST, list[Seen]] = {}
        self._last: Seen | None = None
        self._call: Seen | None = None
        """A call of the user's whose frame is yet to be seen."""
        self._item: Seen | None = None

    def roots(self, machine: Machine) -> dict[Hashable, Any]:
        """Return what paths start from, with the values of the statements that are under way."""
        roots = paths.roots_of(machine)
        for depth, frame in enumerate(machine.frames[:-1]):
            latest = self._latest.get(frame, {})
            roots[paths.PENDING, depth] = {node: each.value for node, each in latest.items()}
        return roots

    def begin(self, machine: Machine) -> None:
        """Drop all that has been noted, and start from here."""
        roots, frames = self.roots(machine), machine.frames
        notes = self.notes = Notes(roots)
        self._moments = {x: self._moments.get(x) or _under_way(machine, x) for x in frames}
        self._latest, self._begun, self._yields = {}, {}, {}
        self.first, self._last, self._call = machine.time, None, None
        for depth, frame in enumerate(frames[:-1]):
            latest, pending = self._latest.setdefault(frame, {}), roots[paths.PENDING, depth]
            for node, value in pending.items():
                at = self._moments[frame]
                latest[node] = notes.add(Kind.READ, value, node, frame.source, at, (depth, node))
                latest[node].origin = notes.numbers.origin(value, (pending, node))

    def visiting(self, machine: Machine) -> None:
        """See that a visit is about to begin."""
        frame = machine.frames[-1]
        if (before := self._moments.get(frame)) and before.time != machine.time:
            before.after = machine.time
        self._moments[frame] = Moment(machine.visit, len(machine.frames) - 1, machine.time)
        self._enter(frame).clear()

    def _enter(self, frame: Frame) -> dict[ast.AST, Seen]:
        if (latest := self._latest.get(frame)) is None:
            latest = self._latest[frame] = {}
            call, self._call = self._call, None
            if call is not None and frame.function is not None:
                binding.bind_arguments(self.notes, frame, call)
        return latest

    def _new(self, kind: Kind, frame: Frame, node: Any, value: Any) -> Seen:
        running = frame.machine.frames[-1]
        self.notes.statements.add(running.statement)
        at = self._moments.get(running)
        if at is None or at.visit.line != running.statement.lineno:
            at = self._moments[running] = _under_way(frame.machine, running)
        return self.notes.add(kind, value, node, frame.source, at)

    def value_of(self, frame: Frame, node: ast.AST) -> Seen:
        """Return the latest value of an expression in a frame's statement."""
        return self._enter(frame).get(node) or self._new(Kind.UNKNOWN, frame, node, None)

    def _op(self, frame: Frame, node: ast.AST, function: Any, *operands: Seen) -> Seen:
        seen = self._new(Kind.OP, frame, node, None)
        seen.function, seen.operands = function, list(operands)
        return seen

    # What the replay tells

    def evaluated(self, frame: Frame, node: ast.AST, value: Any) -> None:
        latest, parent = self._enter(frame), frame.source.parents.get(node)
        last, begun = self._last, self._begun.pop((frame, node), None)
        is_choice = isinstance(node, ast.IfExp | ast.BoolOp | ast.NamedExpr)
        is_access = not isinstance(node, ast.Name | ast.Constant)
        if last and last.value is value and (is_choice or (is_access and is_returned(last))):
            seen = self._new(Kind.READ, frame, node, value)
            seen.origin = last
        else:
            seen = begun or self._noted(frame, node, value)
            seen.value = value
            if seen.kind is not Kind.READ:
                self.notes.result(seen)
            elif begun:
                binding.bind_fields(self.notes, seen)
        latest[node] = self._last = seen
        self._call = None
        if isinstance(parent, ast.AugAssign) and node is parent.value:
            self._updating(frame, parent, seen)
        elif isinstance(parent, COMPREHENSIONS) and node is getattr(parent, "elt", None):
            self._yields.setdefault(parent, []).append(seen)
        elif isinstance(parent, ast.comprehension):
            whole: Any = frame.source.parents[parent]
            if node is whole.generators[0].iter:
                self._yields[whole] = []
        elif isinstance(getattr(parent, "ctx", None), ast.Del):
            self.notes.numbers.forget(value)

    def _noted(self, frame: Frame, node: ast.AST, value: Any) -> Seen:
        match node:
            case ast.Name(name):
                slot = numbers.slot_of_variable(frame, frame.scope.mangled(name))
                return self._read(frame, node, value, slot)
            case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
                return self._new(Kind.CONSTANT, frame, node, value)
            case ast.Attribute() | ast.Subscript():
                return self._part(frame, node, value)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                operands = [self.value_of(frame, left), self.value_of(frame, right)]
                for each in operands if not isinstance(op, ast.In | ast.NotIn) else ():
                    self.notes.freeze(each)
                return self._op(frame, node, _OPERATORS[type(op)], *operands)
            case ast.UnaryOp(op, operand):
                return self._op(frame, node, _OPERATORS[type(op)], self.value_of(frame, operand))
            case ast.Tuple(items) | ast.List(items):
                return self._display(frame, node, value, self._spread(frame, items))
            case ast.ListComp() | ast.GeneratorExp():
                return self._display(frame, node, value, self._yields.get(node, []))
            case ast.Dict(keys, values):
                for key, item in zip(keys, values, strict=True):
                    if key is not None and isinstance(value, dict):
                        slot = value, self.value_of(frame, key).value
                        self.notes.numbers.put(slot, self.value_of(frame, item))
            case ast.Compare():
                return self._op(frame, node, all)
        return self._read(frame, node, value, None)

    def _read(self, frame: Frame, node: ast.AST, value: Any, slot: numbers.Slot | None) -> Seen:
        seen = self._new(Kind.READ, frame, node, value)
        if isinstance(value, NUMBERS):
            seen.origin = self.notes.numbers.origin(value, slot)
        return seen

    def _part(self, frame: Frame, node: ast.Attribute | ast.Subscript, value: Any) -> Seen:
        owner, slot = self.value_of(frame, node.value), None
        if type(owner.value) is LibraryModule:
            return self._new(Kind.CONSTANT, frame, node, value)
        if isinstance(node, ast.Subscript):
            operands = [owner, self.value_of(frame, node.slice)]
            slot, function = numbers.slot_of_item(owner.value, operands[1].value), operator.getitem
            if slot is None and not isinstance(owner.value, dict):
                for each in operands:
                    self.notes.freeze(each)
                return self._op(frame, node, function, *operands)
        elif isinstance(owner.value, (np.ndarray, np.finfo, np.iinfo, *NUMBERS)):
            return self._op(frame, node, operator.attrgetter(node.attr), owner)
        else:
            operands = [owner]
            slot = numbers.slot_of_attribute(owner.value, frame.scope.mangled(node.attr))
        seen = self._read(frame, node, value, slot)
        seen.operands = operands
        return seen

    def _spread(self, frame: Frame, nodes: list[ast.expr]) -> list[Seen]:
        found: list[Seen] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += binding.unpacked(self.notes, self.value_of(frame, node.value))
            else:
                found.append(self.value_of(frame, node))
        return found

    def _display(self, frame: Frame, node: ast.AST, value: Any, items: list[Seen]) -> Seen:
        seen = self._new(Kind.READ, frame, node, value)
        if isinstance(node, ast.GeneratorExp):
            seen.items = items  # It fills as the generator runs.
        elif isinstance(value, SEQUENCES) and [id(x.value) for x in items] == [*map(id, value)]:
            seen.items = items
            for place, item in enumerate(items):
                self.notes.numbers.put((value, place), item)
        return seen

    def _updating(self, frame: Frame, node: ast.AugAssign, operand: Seen) -> None:
        old = self.value_of(frame, node.target)
        self.notes.freeze(operand)
        seen = self._op(frame, node, _OPERATORS[type(node.op)], old, operand)
        seen.target, self._begun[frame, node] = node.target, seen
        if isinstance(old.value, np.ndarray):
            self.notes.memory.writing(old.value, ..., seen)

    def calling(self, frame: Frame, node: ast.Call, callee: Any) -> None:
        operands, owner = self._spread(frame, node.args), calls.owner_of(callee)
        if calls.is_method_of_array(callee):
            is_direct = isinstance(node.func, ast.Attribute)
            found = self.value_of(frame, getattr(node.func, "value", node))
            operands.insert(0, found if is_direct else self.notes.read(owner, None, found))
        seen = self._begun[frame, node] = self._op(frame, node, callee, *operands)
        for each in node.keywords:
            given = self.value_of(frame, each.value)
            seen.keywords |= {each.arg: given} if each.arg else binding.named(self.notes, given)
        is_users = type(callee.__func__ if type(callee) is MethodType else callee) is Function
        if is_users or binding.is_users_class(callee):
            seen.kind, self._call = Kind.READ, seen
        elif type(callee) is not Placeholder:
            self._calling_library(seen, callee, owner)

    def _calling_library(self, seen: Seen, callee: Any, owner: Any) -> None:
        notes, args = self.notes, [each.value for each in seen.operands]
        keywords = {name: each.value for name, each in seen.keywords.items()}
        if isinstance(owner, calls.GENERATORS):
            seen.kind = Kind.DRAW
        if type(owner) is list and calls.name_of(callee) == "append" and args:
            notes.numbers.put((owner, len(owner)), seen.operands[0])
        elif not any(callee is each for each in _ONLY_LOOK):
            for each in (*seen.operands, *seen.keywords.values()):
                notes.freeze(each)
        for container in calls.reordered(callee, args):
            notes.numbers.forget(container)
        outputs = calls.outputs(callee, args, keywords)
        for place, array in enumerate(outputs):
            by = notes.part(seen, place, array) if len(outputs) > 1 else seen
            notes.memory.writing(array, ..., by)
        for array in calls.changed(callee, args, keywords):
            notes.memory.writing(array, ..., seen)

    def receiving(self, frame: Frame, node: ast.AST, cause: Placeholder) -> None:
        call = self._begun.get((frame, node))
        seen = self._item = self._begun[frame, node] = self._new(Kind.OUTSIDE, frame, node, None)
        seen.note = cause.why
        if call is not None:
            seen.operands, seen.keywords = call.operands, call.keywords

    def overwriting(self, frame: Frame, array: Any) -> None:
        if self._item is not None:
            self.notes.memory.writing(array, ..., self._item)

    def iterated(self, frame: Frame, loop: Any, items: Any, item: Any) -> None:
        seen = self._begun.pop((frame, loop), None) or self._new(Kind.LOOP, frame, loop, item)
        seen.value, seen.node = item, loop.iter
        self._enter(frame)[loop] = binding.taken(self.notes, seen, items)

    def storing(self, frame: Frame, target: ast.expr, owner: Any, key: Any, value: Any) -> None:
        notes, stored = self.notes, self._stored(frame, target, value)
        if isinstance(target, ast.Name):
            notes.numbers.put(numbers.slot_of_variable(frame, key), stored)
        elif isinstance(owner, np.ndarray | np.flatiter):
            self._storing_in_array(frame, target, owner, key, stored)
        elif isinstance(target, ast.Attribute):
            notes.numbers.put(numbers.slot_of_attribute(owner, key), stored)
        elif slot := numbers.slot_of_item(owner, key):
            notes.numbers.put(slot, stored)
        else:
            notes.numbers.forget(owner)

    def _stored(self, frame: Frame, target: ast.expr, value: Any) -> Seen:
        """Return what gave the value that a target gets."""
        parent: Any = frame.source.parents[target]
        if isinstance(parent, ast.Tuple | ast.List):
            whole = self._stored(frame, parent, paths.MISSING)
            seen = binding.item_for(self.notes, whole, parent.elts, target, value)
        else:
            is_own = isinstance(parent, ast.AugAssign | ast.For | ast.comprehension)
            seen = self.value_of(frame, parent if is_own else getattr(parent, "value", parent))
        if seen.value is not value and value is not paths.MISSING:
            seen = self.notes.read(value, None, seen)
        if not isinstance(target, ast.Tuple | ast.List):
            seen.target = seen.target or target
        return seen

    def _storing_in_array(self, frame: Frame, target: Any, owner: Any, key: Any, new: Seen) -> None:
        notes, is_item = self.notes, isinstance(target, ast.Subscript)
        if not is_item and key == "shape":  # Earlier values keep the shape that they had.
            for each in notes.seen.values():
                each.value = owner.view() if each.value is owner else each.value
            return
        notes.freeze(new)
        seen = self._op(frame, target, operator.setitem, self.value_of(frame, target.value), new)
        if isinstance(owner, np.flatiter):
            along = np.unravel_index(np.arange(len(owner))[key], owner.base.shape)
            notes.memory.writing(owner.base, along, seen)
        elif is_item:
            notes.memory.writing(owner, copy.deepcopy(key), seen)
        else:
            seen.kind = Kind.UNKNOWN
            notes.memory.writing(owner, ..., seen)


def _under_way(machine: Any, frame: Frame) -> Moment:
    """Return the visit that a frame is in, whose start was not seen."""
    file, line = frame.source.file, frame.statement.lineno
    place = machine.program.index.get((file, line))
    number = 0 if place is None else machine.counts[place]
    return Moment(Visit(file, line, number), machine.frames.index(frame))
