"""Shows a recording with values the runs of a graph in which a NaN or an infinity may have arisen.

A *wary* run saves the inputs that it may write, and then shows the recording the inputs, the flags
and the outputs. A graph's first runs are wary. Any later one that raises a flag is undone, and made
again warily.
"""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar, copy_context
from functools import cached_property

import numpy as np

from pijit.backends.generator_states import state_inputs
from pijit.backends.protocol import Executable
from pijit.backends.transaction import NO_NODE, Abandoned, has_check, written_inputs
from pijit.capture.model.numpy_calls import NumPyCall
from pijit.dispatch import observer, stack
from pijit.errors import CheckFailed, Exited
from pijit.ir import exits, float_errors
from pijit.ir.arrays import copy_with_strides
from pijit.ir.graph import Graph
from pijit.ir.types import Array
from pijit.passes.float_tests import NO_ERROR

_FLAGS: ContextVar[list[int] | None] = ContextVar("flags_of_a_wary_run", default=None)


class Unwary(CheckFailed):
    """A run that saved no inputs has raised a flag."""

    def __init__(self) -> None:
        super().__init__(NO_ERROR, NO_NODE)


def keeps_values() -> bool:
    return observer.current is not None and observer.current.keeps_values


def spoiling_errors(graph: Graph, calls: Mapping[int, NumPyCall]) -> int:
    """Return the errors whose flags the recording that is under way needs to hear of."""
    errors = 0
    for node in graph.walk() if keeps_values() else ():
        if call := calls.get(node.id):
            errors |= float_errors.of_node(node) & ~call.hushed
    return errors & float_errors.ALL_WATCHED


class WaryRuns:
    """Makes the wary runs of one captured graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def _keeper(self) -> observer.RunKeeper | None:
        if (watching := observer.current) is None:
            return None
        watch = exits.WATCH.get()
        if watch is not None and watch.stop_at != exits.NEVER:  # It repeats a run that was seen.
            return None
        return watching.keepers.get(self._graph)

    @property
    def is_wary(self) -> bool:
        """Whether the next run is."""
        return (keeper := self._keeper()) is not None and keeper.is_wary

    def hear_flags(self, errors: int) -> None:
        if (flags := _FLAGS.get()) is not None:
            flags[0] |= errors
        elif errors and (keeper := self._keeper()):
            keeper.is_wary = True
            raise Unwary

    def hear_failure(self, inputs: Sequence[Array], failure: CheckFailed) -> None:
        """Hear of a run that has failed a check, and been undone."""
        if self._keeper():
            self._show(inputs, 0, failure)

    def _show(
        self, inputs: Sequence[Array], errors: int, outcome: Sequence[Array] | CheckFailed
    ) -> None:
        if watching := observer.current:
            watching.graph_ran(self._graph, inputs, errors, outcome)

    def around(self, run: Executable, is_always_wary: bool = False) -> Executable:
        """Wrap a transaction. One with no listener hears no flags, and so ``is_always_wary``."""

        def run_and_show(*inputs: Array) -> list[Array]:
            if (keeper := self._keeper()) is None:
                return run(*inputs)
            if not (keeper.is_wary or is_always_wary):
                try:
                    return run(*inputs)
                except Abandoned as abandoned:
                    if not isinstance(abandoned.failure, Unwary):
                        self.hear_failure(inputs, abandoned.failure)
                        raise
            return copy_context().run(self._run_warily, run, inputs)

        return run_and_show

    @cached_property
    def _written(self) -> list[int]:
        return [*written_inputs(self._graph, has_check)[0], *state_inputs(self._graph)]

    def _saved(self, inputs: Sequence[Array]) -> list[Array] | None:
        saved = list(inputs)
        try:
            for place in self._written:
                saved[place] = copy_with_strides(np.asarray(inputs[place]))
        except MemoryError:
            return None
        return saved

    def _run_warily(self, run: Executable, inputs: Sequence[Array]) -> list[Array]:
        _FLAGS.set(flags := [0])
        if (saved := stack.with_recursion_headroom(self._saved, inputs)) is None:
            return run(*inputs)
        try:
            outputs = run(*inputs)
        except Exited as exited:
            self._show(saved, flags[0], exited.values)
            raise
        except Abandoned as abandoned:
            self._show(saved, flags[0], abandoned.failure)
            raise
        self._show(saved, flags[0], outputs)
        return outputs
