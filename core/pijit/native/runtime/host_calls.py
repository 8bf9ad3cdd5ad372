"""Makes a frame's host ops in Python. A loop may ask in every trip, so the usual case is short."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from pijit.ir import draws, host
from pijit.ir.listening import Listener, WarningCollector, current_modes
from pijit.ir.symbolic import name_of, symbols_in
from pijit.ir.types import Array
from pijit.native.runtime.requests import NOTHING, SlotMemory, Symbols, resolver, viewer
from pijit.program import control
from pijit.program.buffers import Buffer, Role
from pijit.program.control import Argument, HostCall, Operand, Step
from pijit.program.module import Module

WORTH_FREEING = 1 << 16
"""Bytes."""


class Frame(SlotMemory, Protocol):
    """What a host op needs of a call's frame."""

    buffers: tuple[Buffer, ...]
    warnings: WarningCollector

    def symbols(self) -> Symbols: ...
    def define(self, name: str, value: int) -> None: ...


class _Place:
    """Where an operand or a result is in one frame."""

    def __init__(self, argument: Argument, frame: Frame, defined: Sequence[str]) -> None:
        type, operand, buffer = (
            argument.type,
            argument.operand,
            frame.buffers[argument.operand.slot],
        )
        self.slot, self.is_late = operand.slot, buffer.late
        self._cls, self._dtype, self._shape = type.cls, type.dtype, resolver(type.shape)
        self._is_c_contiguous = type.is_c_contiguous
        names = enumerate(map(name_of, type.shape))
        self._defined = [(axis, name) for axis, name in names if name and name in defined]
        self._rank, self.view = type.rank, viewer(type, operand)
        self.is_symbolic = bool(symbols_in((type.shape, type.strides, operand.offset)))
        moves = self.is_symbolic or buffer.late or buffer.role in (Role.INPUT, Role.OUTPUT)
        self.kept = None if moves else self.view(frame, {})
        """The array, if it is the same in every call."""

    def takes(self, result: Any, operands: Sequence[Array], symbols: Symbols) -> bool:
        """Return whether a result is plainly of this type and new, and set the sizes it defines."""
        cls: Any = self._cls
        if type(result) is not cls:
            return False
        if cls is not np.ndarray:
            return not self.is_late and cls is not int  # An int may be too large.
        if result.base is not None or result.dtype != self._dtype or result.ndim != self._rank:
            return False
        for each in operands:
            if result is each or result is each.base:
                return False
        if self.kept is not None:
            return bool(result.shape == self.kept.shape)
        if self.is_late and not (self._is_c_contiguous and result.flags.carray):
            return False
        for axis, name in self._defined:
            symbols[name] = result.shape[axis]
        return bool(result.shape == self._shape(symbols))


class HostServer:
    """One host op of one frame. ``spent`` has the slots whose values it is the last to read."""

    def __init__(
        self, step: HostCall, frame: Frame, listener: Listener | None, spent: Sequence[int]
    ) -> None:
        self._step, self._listener, self._spent = step, listener, spent
        self._operands = [_Place(each, frame, ()) for each in step.arguments]
        self._results = [_Place(each, frame, step.symbols) for each in step.results]
        self._types = [each.type for each in step.results]
        self._brought = [each.slot for each in self._results if each.is_late]
        self._is_symbolic = any(each.is_symbolic for each in self._operands + self._results)
        self._call = None if draws.is_draw(step.call) else host.parse_call(step.call)
        kept = [each.kept for each in self._operands if each.kept is not None]
        self._kept = kept if len(kept) == len(self._operands) else None
        are_arrays = not any(each.type.scalar for each in step.arguments)
        self._arguments = (
            self._call.arguments(kept) if self._call and self._kept and are_arrays else None
        )

    def serve(self, frame: Frame) -> None:
        """Make the call, store its results, and define the symbols for their sizes."""
        step, call, listener, places = self._step, self._call, self._listener, self._results
        symbols = frame.symbols() if self._is_symbolic else {}
        operands = self._kept or self._views(frame, symbols)
        if self._brought:  # What they held would otherwise add to the peak.
            _free(frame, self._brought)
        results: Sequence[Any]
        if call is None or listener is None:
            results = host.run(step.node, step.call, operands, self._types, step.symbols, symbols)
        else:
            args, kwargs = self._arguments or call.arguments(operands)
            try:
                result, messages = frame.warnings.call(call.function, args, kwargs)
            except Exception as error:
                raise host.failure(step.node, step.call, error) from error
            for message in messages:
                listener.hear_host_op(step.node, message, current_modes())
            if len(places) == 1 and places[0].takes(result, operands, symbols):
                if (home := places[0].kept) is not None and not self._spent:
                    home[...] = result
                    return
                results = (result,)
            else:
                results = self._confirmed(result, operands, symbols)
        self._store(frame, results, symbols)

    def _views(self, frame: Frame, symbols: Symbols) -> list[Array]:
        return [x.view(frame, symbols) if x.kept is None else x.kept for x in self._operands]

    def _confirmed(self, result: Any, operands: list[Array], symbols: Symbols) -> Sequence[Any]:
        step, places = self._step, self._results
        # With new symbols, two results might each give one a value of their own.
        is_plain = isinstance(result, tuple) and len(result) == len(places) and not step.symbols
        if is_plain and all(x.takes(result[n], operands, symbols) for n, x in enumerate(places)):
            return tuple(result)
        types = self._types
        return host.confirmed(step.node, step.call, result, operands, types, step.symbols, symbols)

    def _store(self, frame: Frame, results: Sequence[Any], symbols: Symbols) -> None:
        for number, place in enumerate(self._results):
            if place.is_late:
                frame.hold(place.slot, results[number])
            else:
                home = place.view(frame, symbols) if place.kept is None else place.kept
                home[...] = results[number]
        for name in self._step.symbols:
            frame.define(name, symbols[name])
        _free(frame, self._spent)


def _free(frame: Frame, slots: Sequence[int]) -> None:
    for slot in slots:
        if frame.held_by(slot).nbytes > WORTH_FREEING:
            frame.hold(slot, NOTHING)


def _operands_of(module: Module, step: Step) -> Iterator[Operand]:
    """Yield what a step reads or writes, with the steps inside it."""
    for each in (*control.walk([step]), *control.exits_in([step])):
        if isinstance(each, control.Run):
            yield from (x for op in module.functions[each.function].operations for x in op.operands)
        elif isinstance(each, HostCall | control.Exit):
            yield from (argument.operand for argument in each.arguments)
        elif source := getattr(each, "source", None):
            yield source


def spent_slots(module: Module) -> dict[int, list[int]]:
    """Return, by host op, the workspaces that hold an earlier one's result which it uses last.

    That is for ops outside loops and branches, and slots that no swap moves.
    """
    swaps = (step for step in control.walk(module.steps) if isinstance(step, control.Swap))
    swapped = {slot for step in swaps for slot in (step.first, step.second)}
    last_users: dict[tuple[int, int], Step] = {}
    for step in module.steps:
        for operand in _operands_of(module, step):
            if (operand.slot, operand.group) in last_users:
                last_users[operand.slot, operand.group] = step
        for result in step.results if isinstance(step, HostCall) else ():
            last_users[result.operand.slot, result.operand.group] = step
    spent: dict[int, list[int]] = {}
    for (slot, _), step in last_users.items():
        is_own = module.buffers[slot].role is Role.WORKSPACE and slot not in swapped
        if isinstance(step, HostCall) and is_own and module.buffers[slot].late:
            spent.setdefault(step.node, []).append(slot)
    return spent
