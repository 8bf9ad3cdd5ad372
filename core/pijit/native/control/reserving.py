"""Gets a call's memory before it first writes to an input, wherever the sizes are known by then.

If memory then runs out, nothing has to be undone, and Python can repeat the call.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial, reduce

from msgspec.structs import replace

from pijit.encoding.memory import input_origins
from pijit.ir.symbolic import Dim, call, symbols_in
from pijit.program import control
from pijit.program.buffers import Role
from pijit.program.control import Step
from pijit.program.module import Module


def swap_groups(module: Module) -> list[frozenset[int]]:
    """Return, for each slot, all the slots that swaps may move its block to."""
    groups = [frozenset([slot]) for slot in range(len(module.buffers))]
    for step in control.walk(module.steps):
        if isinstance(step, control.Swap):
            joined = groups[step.first] | groups[step.second]
            for slot in joined:
                groups[slot] = joined
    return groups


def runs_in(steps: Sequence[Step]) -> Iterator[int]:
    """Yield the functions that the steps run, at any depth."""
    return (step.function for step in control.walk(steps) if isinstance(step, control.Run))


def inputs_written(module: Module) -> list[set[int]]:
    """Return, for each function, the inputs whose memory it may write."""
    groups = swap_groups(module)
    inputs = {slot for slot, buffer in enumerate(module.buffers) if buffer.role is Role.INPUT}
    return [
        {slot for write in function.outcasts for slot in groups[write.slot] & inputs}
        for function in module.functions
    ]


def _is_known(step: control.Reserve, module: Module, symbols: set[str]) -> bool:
    """Return whether a ``Reserve`` can be made once ``symbols`` are defined."""
    buffer = module.buffers[step.slot]
    shape = buffer.type.shape if buffer.type else ()
    return symbols_in((step.size, shape)) <= symbols


def _merged(module: Module, steps: Sequence[control.Reserve]) -> list[control.Reserve]:
    """Return a ``Reserve`` of the largest size for each slot whose block the steps may find."""
    groups = swap_groups(module)
    wanted: dict[int, list[control.Reserve]] = {}
    for step in steps:
        for slot in sorted(groups[step.slot]):
            if module.buffers[slot].late and not module.buffers[slot].is_zeroed:
                wanted.setdefault(slot, []).append(step)
    merged = []
    for slot, own in wanted.items():
        sizes: list[Dim] = [0, *dict.fromkeys(step.size for step in own)]
        merged.append(control.Reserve(own[0].node, slot, reduce(partial(call, "max"), sizes)))
    return merged


def reserve_early(module: Module, unbounded: Collection[int]) -> tuple[Module, set[int]]:
    """Return the module with its memory reserved early, and the inputs that are still at risk.

    Those are written before one of the ``unbounded`` nodes gets memory of a size that comes late.
    """
    writes, steps = inputs_written(module), module.steps
    writers = (n for n, step in enumerate(steps) if any(writes[f] for f in runs_in([step])))
    first = next(writers, len(steps))
    symbols = set(input_origins(module)).union(*map(control.symbols_defined, steps[:first]))
    early: list[control.Reserve] = []
    moved: list[control.Reserve] = []
    written: set[int] = set()
    at_risk: set[int] = set()
    for step in control.walk(steps[first:]):
        if isinstance(step, control.Run | control.Loop):  # A trip follows all of the one before.
            written.update(*(writes[function] for function in runs_in([step])))
        elif isinstance(step, control.Reserve):
            is_known = _is_known(step, module, symbols)
            is_zeroed = module.buffers[step.slot].is_zeroed
            if is_known and not is_zeroed:
                early.append(step)
            elif is_known and step in steps:  # Zeros are made anew each time, so the step moves.
                moved.append(step)
            elif is_zeroed or step.node in unbounded:
                at_risk |= written
    rest = [step for step in steps[first:] if step not in moved]
    return replace(module, steps=(*steps[:first], *moved, *_merged(module, early), *rest)), at_risk
