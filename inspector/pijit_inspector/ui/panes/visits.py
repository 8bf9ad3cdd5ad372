"""Brings the Run view's visit to the compiler's views. It does nothing until that view has one."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.navigation.navigator import Navigator, RunPlace
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.ui.view import View

if TYPE_CHECKING:
    from pijit.trace.checkpoints import Visit
    from pijit_inspector.recompiling.visits.nodes import NodeValues
    from pijit_inspector.recompiling.visits.visit import CompileAtVisit

T = TypeVar("T")
_WAITING = "they are being worked out"
_CANCELLED = "that was cancelled. Move in the Run view to try again"
_KEPT_ANSWERS = 3
"""Besides the compile's own. Each may hold the values of a whole stage."""


class _Answers:
    """What has been worked out for one place in the run. A string says why there is nothing."""

    def __init__(self, place: RunPlace, first: Moment) -> None:
        self.place, self.compile = place, -1
        self.values: CompileAtVisit | str = _CANCELLED
        self.others: dict[Hashable, Any] = {}
        self.has_arrived = False
        """Whether the selection has been moved to the steps of the visit itself."""
        self.first = first
        """The step that was selected before the user chose any."""


_answers: weakref.WeakKeyDictionary[Navigator, _Answers] = weakref.WeakKeyDictionary()


def _start(view: View, work: Callable[[], T], store: Callable[[T | str], object]) -> None:
    """Do work as a job, store its result or why it has none, and draw again."""

    def attempt() -> T | str:
        try:
            return work()
        except QueryError as error:
            return str(error)

    def finish(outcome: T | str) -> None:
        store(outcome)
        view.host.redraw()

    view.host.runner.start(attempt, finish)


class AtVisit(NamedTuple):
    """The selected compile at the Run view's visit."""

    view: View
    answers: _Answers
    values: CompileAtVisit | str

    def name(self, visit: Visit | None = None) -> str:
        """Name a visit, by default the one that the selected step stands for."""
        chosen, values = self.view.selection, self.values
        begun = values.begun(chosen.at.step) if chosen and not isinstance(values, str) else None
        own = visit or (begun.visit if begun else self.answers.place.visit)
        file = PurePath(self.view.trace.files[own.file].path).name
        return f"visit {own.number:,} of {file}:{own.line}"

    def label(self, visit: Visit | None = None) -> str:
        """Name a visit, and say how far its values can be trusted."""
        is_doubtful = not isinstance(self.values, str) and self.values.may_be_wrong
        return f"{self.name(visit)}, recomputed{' and may be wrong' * is_doubtful}"

    def why_none(self, why: str) -> str:
        return f"No values of {self.name()}: {why}."

    def ask(self, key: Hashable, work: Callable[[CompileAtVisit], T]) -> T | str:
        """Return what some work gives, or why there is nothing yet or at all."""
        values, known, runner = self.values, self.answers.others, self.view.host.runner
        if isinstance(values, str):
            return values
        if key not in known and not runner.state:
            for old in list(known)[: 1 - _KEPT_ANSWERS]:
                del known[old]
            known[key] = _CANCELLED
            _start(self.view, lambda: work(values), lambda found: known.update({key: found}))
        answer: T | str = known.get(key, _CANCELLED)
        return _WAITING if answer is _CANCELLED and runner.state else answer

    def nodes(self, stage: str) -> NodeValues | str | None:
        """Return the values of a stage's nodes, or None if it has no graph."""
        stored = stages.stored_stage(self.view.trace, self.answers.compile, stage)
        return self.ask(stored.data, lambda values: values.nodes(stage)) if stored else None


def _find(view: View, answers: _Answers, compile: int) -> None:
    navigator, place = view.host.navigator, answers.place
    is_arriving = not answers.has_arrived and place.is_linked_to(navigator.selection)
    answers.compile, answers.values, answers.others = compile, _CANCELLED, {}

    def work() -> CompileAtVisit:
        from pijit_inspector.recompiling.visits import visit

        find = visit.in_best_compile if is_arriving else visit.CompileAtVisit
        return find(view.trace, compile, place.time, place.depth)

    def store(found: CompileAtVisit | str) -> None:
        answers.values, answers.has_arrived = found, True
        if is_arriving and not isinstance(found, str) and (own := found.own_selection()):
            answers.compile, answers.first = found.compile, own.at
            navigator.selection = navigator.stand = own

    _start(view, work, store)


def at_visit(view: View, with_task: bool = False) -> AtVisit | None:
    """Return the visit's values, and start to work them out if need be.

    It may refine the selection, so a view calls it before it draws anything.
    """
    navigator = view.host.navigator
    if (place := navigator.run_place) is None or navigator.selection is None:
        return None
    if (answers := _answers.get(navigator)) is None or answers.place is not place:
        answers = _answers[navigator] = _Answers(place, navigator.selection.at)
    if answers.compile != navigator.selection.compile and not view.host.runner.state:
        _find(view, answers, navigator.selection.compile)
    is_known = answers.compile == navigator.selection.compile and answers.values is not _CANCELLED
    values = answers.values if is_known or not view.host.runner.state else _WAITING
    if with_task and not isinstance(values, str):
        navigator.selection = values.with_task(navigator.selection)
    return AtVisit(view, answers, values)


def time_of_selection(navigator: Navigator) -> int | None:
    """Return the time of the visit whose values the selected step shows, if it is another one."""
    answers, chosen = _answers.get(navigator), navigator.selection
    if not (answers and chosen and answers.place is navigator.run_place):
        return None
    if chosen.at == answers.first or navigator.noted_line:
        return None
    if isinstance(answers.values, str) or answers.compile != chosen.compile:
        return None
    begun = answers.values.begun(chosen.at.step)
    return begun.time if begun and begun.visit != answers.place.visit else None
