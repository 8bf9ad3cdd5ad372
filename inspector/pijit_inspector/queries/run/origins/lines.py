"""Joins the steps of one statement, so that the way back leads from variable to variable."""

from collections.abc import Iterator
from typing import NamedTuple

from pijit_inspector.queries.arrays.text import short_text
from pijit_inspector.queries.run.origins.naming import text_of
from pijit_inspector.queries.run.origins.records import Kind
from pijit_inspector.queries.run.origins.steps import Operand, Origins, Step
from pijit_inspector.queries.store.wording import counted

_MOST_OPS = 60
"""Past this many in one statement, a part of an expression is an input of its own."""


class Line(NamedTuple):
    """How one statement made a number."""

    operand: Operand
    """The number, as the statement that used it had it."""
    steps: list[Step]
    """Its ops along the likely cause, the last to run first."""
    inputs: list[Operand]
    """The variables' elements that went into it, the likely cause first."""
    has_cause: bool
    others: int
    """How many terms of its reductions are not among the inputs."""

    @property
    def step(self) -> Step:
        return self.steps[0]

    @property
    def doubts(self) -> list[str]:
        """Why its steps end where they do, or may be in doubt."""
        return [each.note for each in self.steps if each.note]

    @property
    def remarks(self) -> list[str]:
        """What is to be said of it, besides its source."""
        step, way = self.step, list[str]()
        if step.is_update and step.place and step.place.label != self.operand.label:
            way.append(f"as {step.place.label}")
        if through := dict.fromkeys(reversed([*self.operand.through, *step.through])):
            way.append(f"then through {', '.join(through)}")
        terms = [f"and {counted(self.others, 'smaller term')}"] if self.others else []
        inner = step.cause if step.cause and step.cause.is_inline else None
        parts = [f"in which {equation(inner)}"] if inner and len(self.steps) > 1 else []
        return [*parts, *[", ".join(way)] * bool(way), *terms, *self.doubts]


def equation(operand: Operand, digits: int = 6) -> str:
    return f"{operand.label} = {short_text(operand.value, digits)}"


def source_of(step: Step) -> str:
    """Write what a step ran, as an assignment if the same statement stored its result."""
    place = step.place
    if step.kind is Kind.LOOP:
        return f"for {place.name if place else '…'} in {step.text}"
    if place is None or place.moment is not step.moment or step.is_update:
        return step.text
    return f"{place.label} = {text_of(place.given) or step.text}"


def line_of(origins: Origins, operand: Operand) -> Line:
    """Return the statement that made a number."""
    steps, inputs, count, others = list[Step](), dict[str, Operand](), 0, 0
    has_cause = False

    def add(step: Step, is_cause: bool) -> None:
        nonlocal count, others, has_cause
        count, others = count + 1, others + step.others
        if is_cause:
            steps.append(step)
        for each in (x for x in step.operands if not x.is_constant):
            leads_on = is_cause and each is step.cause
            inner = origins.step(each) if each.is_inline and count < _MOST_OPS else None
            if inner and inner.kind is Kind.OP and inner.cause:
                add(inner, leads_on)
            elif not inner or inner.kind not in (Kind.OP, Kind.CONSTANT) or leads_on:
                inputs.setdefault(equation(each, 17), each)
                has_cause |= leads_on

    add(origins.step(operand), True)
    return Line(operand, steps, list(inputs.values()), has_cause, others)


def lines_back(origins: Origins, operand: Operand) -> Iterator[Line]:
    """Yield the statements from a number back along the likely cause."""
    yield (line := line_of(origins, operand))
    while line.has_cause:
        yield (line := line_of(origins, line.inputs[0]))
