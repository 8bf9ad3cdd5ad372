"""Finds, for a recording, the first NaN or overflow of a graph that the program would not notice.

Plain Python runs any that the program would notice, and the recording sees it there. For the others
a raised flag undoes the run. A *search* then runs the graph on copies, with a test of each op and
an exit at the first that fails. Then the run is made again by the same code, so its bits stay.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar, copy_context
from typing import NamedTuple

import numpy as np

from pijit.auto import visits
from pijit.backends.protocol import Backend, CompiledGraph, Executable
from pijit.backends.transaction import NO_NODE, Abandoned, CompilerError
from pijit.capture.model.numpy_calls import NumPyCall
from pijit.dispatch import observer, stack
from pijit.dispatch.floats.audience import Risk, Verdicts
from pijit.dispatch.floats.messages import messages_of
from pijit.dispatch.observer import FirstError
from pijit.dispatch.visit_counts import VisitCounts
from pijit.errors import CheckFailed, Exited
from pijit.ir import exits, float_errors, ops
from pijit.ir.arrays import copy_inputs
from pijit.ir.float_errors import INVALID, OVERFLOW
from pijit.ir.graph import Graph, Node
from pijit.ir.listening import Message
from pijit.ir.types import Array
from pijit.passes.first_exits import FirstExits, exit_at_first_failure
from pijit.passes.float_tests import MAX_TESTS, NO_ERROR, ValueTest, add_value_tests
from pijit.utils import locks
from pijit.utils.collector import rare_collections
from pijit.utils.environment import is_set
from pijit.utils.interrupts import raise_if_interrupt
from pijit.utils.muting import muted

SOUGHT = (INVALID, OVERFLOW)
_UNUSED = "in results that are never used, which compiled code leaves out"
_SEARCHED: ContextVar[int] = ContextVar("searched_errors", default=0)
"""The errors that this run has already been searched for."""


class Flagged(CheckFailed):
    """A run may have had the first of these errors. ``hosts`` are calls that reported one."""

    def __init__(self, errors: int, hosts: Sequence[NumPyCall] = ()) -> None:
        super().__init__(NO_ERROR, NO_NODE)
        self.errors, self.hosts = errors, tuple(hosts)


class _Search(NamedTuple):
    made: FirstExits
    compiled: CompiledGraph
    calls: dict[int, NumPyCall]
    """By the step of each op that is tested."""


def is_birth(error: int, operation: str) -> bool:
    """Return whether an error makes a NaN or is an overflow. An invalid cast makes an integer."""
    return error == OVERFLOW or (error == INVALID and operation != "cast")


def _wanted() -> int:
    watching = observer.current
    return watching.wanted_errors & ~_SEARCHED.get() if watching else 0


class FirstSearch:
    """The searches of one captured graph."""

    def __init__(
        self, graph: Graph, calls: Mapping[int, NumPyCall], counts: VisitCounts | None
    ) -> None:
        self._graph, self._calls, self._counts = graph, calls, counts
        self._searches: dict[object, _Search | None] = {}
        self.errors = sum({x.error for _, x in self._risks()}) & _wanted() if _wanted() else 0
        """Those whose flags must be watched for the recording that is under way."""

    def _risks(self) -> Iterator[tuple[Node, Risk]]:
        for node in self._graph.walk():
            if node.op is not ops.HOST and (call := self._calls.get(node.id)):
                errors, name = float_errors.of_node(node) & ~call.hushed, node.op.name
                for error in (x for x in SOUGHT if x & errors and is_birth(x, name)):
                    yield node, Risk(call, float_errors.operation_of(node), error)

    def _unnoticed(self, verdicts: Verdicts) -> int:
        """Return the errors that some op could have with no warning or exception from NumPy."""
        if "unnoticed" not in verdicts.memo:
            risks = (risk for _, risk in self._risks() if not verdicts.of(risk))
            verdicts.memo["unnoticed"] = sum({x.error for x in risks if _is_reported(x, verdicts)})
        errors: int = verdicts.memo["unnoticed"]
        return errors

    def note_dropped(self, steps: Collection[int]) -> None:
        """Tell the recording if passes have removed ops of these steps that could have an error."""
        if steps and observer.current and any(x.origin in steps for x, _ in self._risks()):
            observer.current.errors_missed(_UNUSED)

    def hear_flags(self, errors: int, verdicts: Verdicts) -> None:
        if (errors := errors & _wanted()) and (errors := errors & self._unnoticed(verdicts)):
            self._verdicts = verdicts
            raise Flagged(errors)

    def hear_host_op(
        self, calls: Sequence[NumPyCall], message: Message, verdicts: Verdicts
    ) -> None:
        """Hear a warning of a host op that the program would not notice."""
        error, calls = message.error, [x for x in calls if not x.hushed & message.error]
        if calls and error & _wanted() and is_birth(error, message.text.rpartition(" ")[2]):
            self._verdicts = verdicts
            raise Flagged(error, calls)

    def searching(self, run: Executable, backend: Backend) -> Executable:
        """Wrap a transaction of the graph, so that a search comes before a run that is flagged."""

        def run_or_search(*inputs: Array) -> list[Array]:
            try:
                return run(*inputs)
            except Abandoned as abandoned:
                if not isinstance(flagged := abandoned.failure, Flagged):
                    raise
            own, context = inputs[: len(self._graph.inputs)], copy_context()
            for error in (each for each in SOUGHT if each & flagged.errors):
                search = copy_context().run
                stack.with_recursion_headroom(
                    search, self._look, error, flagged.hosts, own, backend
                )
            context.run(_SEARCHED.set, _SEARCHED.get() | flagged.errors)
            return context.run(run_or_search, *inputs)

        return run_or_search

    def _tests(self, error: int, hosts: Sequence[NumPyCall]) -> dict[Node, NumPyCall]:
        risks = ((node, risk) for node, risk in self._risks() if risk.error == error)
        tested = {node: x.call for node, x in risks if _is_reported(x, self._verdicts)}
        for host, results in self._graph.results().items():
            if self._calls.get(host.id) in hosts and [x.type.dtype.kind for x in results] == ["f"]:
                tested[results[0]] = self._calls[host.id]
        return {node: tested[node] for node in self._graph.walk() if node in tested}

    def _compile(self, error: int, hosts: Sequence[NumPyCall], backend: Backend) -> _Search | None:
        if len(calls := self._tests(error, hosts)) > MAX_TESTS:
            return None
        tests, group, previous = {}, 0, None
        for node, call in calls.items():  # Ops share a test while they are in one visit.
            place = call.users_site.file, call.users_site.position.line
            visit = place, self._counts and self._counts.ticks_until(node.origin)
            group, previous = group + (visit != previous), visit
            tests[node.id] = [ValueTest(error, 0, group)]
        with locks.COMPILER, rare_collections():
            made = exit_at_first_failure(add_value_tests(self._graph, tests, 1))
            graph = self._counts.with_counters(made.graph) if self._counts else made.graph
            by_step = {node.origin: call for node, call in calls.items()}
            return _Search(made, backend.compile(graph), by_step)

    def _look(
        self, error: int, hosts: Sequence[NumPyCall], inputs: Sequence[Array], backend: Backend
    ) -> None:
        """Search one run, and tell the recording what that has found."""
        if (watching := observer.current) is None:
            return
        try:
            if (error, hosts) not in self._searches:
                self._searches[error, hosts] = None
                self._searches[error, hosts] = self._compile(error, hosts, backend)
            search = self._searches[error, hosts]
            found = search and self._first(search, error, inputs)
        except MemoryError:
            search = found = None
        except Exception as fault:
            raise_if_interrupt(fault)
            if is_set("PIJIT_STRICT"):
                raise CompilerError(fault) from None
            search = found = None
        if found or hosts:
            watching.first_error(found or FirstError(error, hosts[0].users_site, None, True))
        elif search is None:
            watching.errors_missed(f"in {self._graph.name}: its ops could not all be tested")

    def _first(self, search: _Search, error: int, inputs: Sequence[Array]) -> FirstError | None:
        exits.WATCH.set(exits.Watch.beside(exits.WATCH.get()))
        with muted(), contextlib.suppress(CheckFailed):
            try:
                search.compiled.run(*copy_inputs(inputs), np.ones(1, bool))
            except Exited as exited:
                if exited.number == search.made.number:
                    step, branch = search.made.tests[int(exited.values[0])]
                    site, visit = search.calls[step].users_site, None
                    place = site.file, site.position.line
                    if self._counts and (visit := visits.count(*place)) is not None:
                        graph, line = search.made.graph, visits.line_at(*place)
                        visit += self._counts.visits_until(graph, branch, step, inputs, exited)[
                            line
                        ]
                    return FirstError(error, site, visit, True)
        return None


def _is_reported(risk: Risk, verdicts: Verdicts) -> bool:
    """Return whether NumPy's own call can have an error that one of the ops for it can."""
    return bool(messages_of(risk.operation, risk.error, verdicts.possible(risk.call)))
