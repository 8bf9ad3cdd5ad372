"""Where the user is in the inspector, as a value that outlives the app and its trace.

It names lines, functions, stages and visits, and not a trace's own numbers. So it still fits after
the script has been edited and recorded again. What no longer fits gives way to the nearest thing.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

import msgspec
from msgspec import Struct

from pijit.errors import TraceError
from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.model import capture, stages
from pijit_inspector.queries.model.anchors import LineAnchor, anchor_of, located
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.locations import locations_of
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breakpoints import Breakpoint
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.run.presence import has_run
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.queries.store.wording import counted
from pijit_inspector.readers.opening import finish_deferred
from pijit_inspector.ui.view import View, ViewHost
from pijit_inspector.ui.widgets import theme

if TYPE_CHECKING:
    from pijit_inspector.queries.run.stops import Stop
    from pijit_inspector.ui.tabs.run.view import RunView


class Chosen(Struct, frozen=True):
    """The selection. Its node, task, tile op and rewrite count only if they fit its line."""

    function: str
    compile: int
    """Its place among the compiles of that function."""
    line: LineAnchor | None
    step: int
    """Its place among the steps on that line."""
    is_whole_line: bool
    node: int | None
    task: int | None
    tile_op: tuple[int, int] | None
    """A kernel, and a place in its program."""
    stage: str | None
    rewrite: int | None


class RunStop(Struct, frozen=True):
    """A breakpoint on the run. One on an event, such as a NaN, has no line."""

    kind: str
    line: LineAnchor | None
    number: int
    expression: str


class InRun(Struct, frozen=True):
    """The Run view's visit, frame, breakpoints and pinned expressions."""

    line: LineAnchor
    visit: int
    depth: int
    stops: tuple[RunStop, ...]
    pins: tuple[str, ...]


class Place(Struct, frozen=True):
    view: str
    """An address, such as ``ir:tiled``."""
    chosen: Chosen | None = None
    breakpoints: tuple[tuple[Breakpoint, LineAnchor | None], ...] = ()
    run: InRun | None = None
    compared_with: str | None = None
    """The path of the trace in the Diff view."""
    is_light: bool = False

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @staticmethod
    def from_json(text: str) -> "Place":
        return msgspec.json.decode(text, type=Place)


class PlaceHost(ViewHost, Protocol):
    """The app, as this module sees it."""

    heading_for: Place | None
    """The place that is being restored, until that is done or the user has pressed a key."""

    @property
    def titles(self) -> list[str]: ...

    @property
    def views(self) -> dict[str, View]:
        """Those that have been made so far."""

    @property
    def current(self) -> View: ...

    def run_view(self) -> "RunView": ...

    def visit(self, chosen: Selection | None, address: str | None) -> None: ...

    def compare(self, other: Trace, is_earlier: bool = False) -> None: ...

    def compare_with(self, path: str) -> None: ...


def _compiles_of(trace: Trace, function: str) -> list[int]:
    return [x.id for x in trace.compiles.values() if trace.codes[x.code].name == function]


def _describe(trace: Trace, chosen: Selection) -> Chosen:
    function = trace.codes[trace.compiles[chosen.compile].code].name
    span = capture.span_at(trace, chosen.at)
    on_line = locations_of(trace, chosen.compile).on((span.file, span.line)) if span else []
    has_op = chosen.op is not None and chosen.kernels
    return Chosen(
        function,
        _compiles_of(trace, function).index(chosen.compile),
        anchor_of(trace, span.file, span.line) if span else None,
        on_line.index(chosen.at.step) if chosen.at.step in on_line else 0,
        len(chosen.steps) > 1 and chosen.steps.issuperset(on_line),
        chosen.node,
        chosen.task,
        (min(chosen.kernels), chosen.op or 0) if has_op else None,
        chosen.stage,
        chosen.rewrite,
    )


def _in_run(app: PlaceHost) -> InRun | None:
    if "run" not in app.views or not (state := app.run_view().state).is_ready:
        return None
    trace, visit = state.trace, state.cursor.visit
    stops = tuple(
        RunStop(x.kind, None if x.file < 0 else anchor_of(trace, *x[1:3]), x.number, x.expression)
        for x in state.stops
    )
    pins = tuple(each.text for each in state.pinned)
    return InRun(anchor_of(trace, visit.file, visit.line), visit.number, state.depth, stops, pins)


def _anchor_of_breakpoint(trace: Trace, stop: Breakpoint) -> LineAnchor | None:
    files = (each.id for each in trace.files.values() if stop.is_on(each.path, stop.number))
    return next((anchor_of(trace, file, stop.number) for file in files), None)


def take(app: PlaceHost) -> Place:
    """Return where the user is. The app may have closed, but its trace must still be open."""
    if app.heading_for:
        return app.heading_for
    trace, chosen = app.navigator.trace, app.navigator.selection
    return Place(
        "run" if app.current.name == "run" else app.current.address,
        _describe(trace, chosen) if chosen else None,
        tuple((each, _anchor_of_breakpoint(trace, each)) for each in app.navigator.breakpoints),
        _in_run(app),
        app.traces[1].path if app.traces[1:] and app.traces[1].path != trace.path else None,
        app.palette is theme.LIGHT,
    )


def _on_its_line(trace: Trace, wanted: Chosen) -> Selection | None:
    """Select the same step of the same line, in the most alike compile that reached the line."""
    if not trace.compiles:
        return None
    compiles = _compiles_of(trace, wanted.function) or [0]
    near = selection.of_compile(trace, compiles[min(wanted.compile, len(compiles) - 1)])
    line = located(trace, wanted.line) if wanted.line else None
    whole = selection.of_source_line(trace, near.at, *line) if line else None
    if line is None or whole is None:
        return near
    steps = locations_of(trace, whole.compile).on(line)
    at = Moment(whole.compile, steps[min(wanted.step, len(steps) - 1)])
    return selection.of_steps(
        trace, at.compile, whole.steps if wanted.is_whole_line else [at.step], at.step
    )


def _find(trace: Trace, wanted: Chosen) -> Selection | None:
    if (found := _on_its_line(trace, wanted)) is None:
        return None
    at, graph = found.at, trace.graph_of(found.compile)
    if graph is None:
        return found
    if wanted.node is not None and wanted.node != found.node:
        of_node = selection.of_node(trace, at, wanted.node)
        found = of_node if of_node and of_node.at == at else found
    if wanted.task is not None and wanted.task in schedule_of(trace, graph.id).order:
        of_task = selection.of_task(trace, at, wanted.task)
        found = of_task if of_task.at == at else found
    if wanted.tile_op and wanted.tile_op in stages.tile_op_lines(trace, at.compile):
        of_op = selection.of_tile_op(trace, found, *wanted.tile_op)
        found = of_op if of_op.at == at else found
    stage = stages.stored_stage(trace, at.compile, wanted.stage) if wanted.stage else None
    if stage is None:
        return found
    is_there = wanted.rewrite is not None and wanted.rewrite < len(stage.rewrites or ())
    return replace(found, stage=stage.name, rewrite=wanted.rewrite if is_there else None)


def _stops(trace: Trace, wanted: InRun) -> Iterator["Stop"]:
    """Yield the run's breakpoints whose lines and functions are still there."""
    from pijit_inspector.queries.run import stops
    from pijit_inspector.queries.run.timeline import timeline_of

    for each in wanted.stops:
        if each.line is None:
            yield stops.Stop(each.kind)
        elif line := located(trace, each.line):
            with contextlib.suppress(QueryError):
                moved = stops.Stop(each.kind, *line, each.number, each.expression)
                yield stops.fitted(timeline_of(trace), moved)


def _needs_later_stages(trace: Trace, place: Place) -> bool:
    """Tell whether the place is in a stage that the recording may have left for later."""
    name, _, detail = place.view.partition(":")
    has_task = place.chosen is not None and place.chosen.task is not None
    return (
        has_task or name == "encoding" or bool(detail and detail not in stages.stage_names(trace))
    )


def restore(app: PlaceHost, place: Place) -> None:
    """Go to a place in an app that is running, and set its breakpoints.

    A replay may be needed, so this can end later. Keys wait for it.
    """
    trace, navigator, run = app.navigator.trace, app.navigator, place.run
    app.heading_for = place
    if app.palette.colours:
        app.palette = theme.LIGHT if place.is_light else theme.DARK
    if trace.deferred and _needs_later_stages(trace, place):
        finish_deferred(trace)
    for each, anchor in place.breakpoints:
        line = located(trace, anchor) if anchor else None
        if (moved := each._replace(number=line[1]) if line else each) not in navigator.breakpoints:
            navigator.breakpoints.append(moved)
    if place.compared_with and not app.traces[1:]:
        with contextlib.suppress(TraceError):
            app.compare_with(place.compared_with)
    kept = list(_stops(trace, run)) if run and has_run(trace) else []

    def arrive() -> None:
        app.heading_for, name = None, place.view.partition(":")[0]
        if name == "run" and run and has_run(trace):
            app.visit(None, app.run_view().address)
        else:
            is_there = name in map(str.lower, app.titles)
            chosen = _find(trace, place.chosen) if place.chosen else None
            app.visit(chosen, place.view if is_there else None)
        if run and (lost := len(run.stops) - len(kept)):
            app.show_message(
                f"Dropped {counted(lost, 'breakpoint')} that this run has no place for."
            )

    if run and has_run(trace):
        line = located(trace, run.line)
        visit = Visit(*line, run.visit) if line else None
        app.run_view().resume(visit, run.depth, kept, run.pins, arrive)
    else:
        arrive()
