"""The simulated schedule of one call: which core runs which task, and when."""

import math
from collections.abc import Iterator
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.timer import Timer

from pijit_inspector.queries import capture, selection
from pijit_inspector.queries.capture import Moment
from pijit_inspector.queries.schedule import Schedule, schedule_of
from pijit_inspector.queries.wording import MODEL_NOTE, abridged, counted, ranges
from pijit_inspector.views.base import View
from pijit_inspector.views.explanations import quoted
from pijit_inspector.widgets.listing import Listing, Row
from pijit_inspector.widgets.notes import Notes
from pijit_inspector.widgets.paint import QUIET, plain
from pijit_inspector.widgets.swimlanes import Swimlanes, kernel_colour

FRAMES_PER_SECOND = 15
SECONDS_PER_WINDOW = 8


def _tasks(numbers: list[int]) -> str:
    listed = abridged(ranges(numbers).split(", "), 3) if len(numbers) < 50 else ""
    if not listed or "more" in listed:
        return counted(len(numbers), "task") if numbers else "nothing"
    return f"task{'s' * (len(numbers) > 1)} {listed}"


class TimelineView(View):
    TITLE = "Timeline"
    KEYS = (
        ("space", "play"),
        ("s S", "event"),
        ("+ -", "zoom"),
        ("←→", "pan"),
        ("↑↓", "core"),
        ("f", "fit"),
        ("n N", "task"),
        ("t T", "trip"),
        ("p", "critical path"),
        ("u", "what held it up"),
        ("enter", "see its program"),
        ("[ ]", "compile"),
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        ("space", "play"),
        ("s", "event(1)"),
        ("S", "event(-1)"),
        ("n", "task(1)"),
        ("N", "task(-1)"),
        ("t", "trip(1)"),
        ("T", "trip(-1)"),
        ("p", "path"),
        ("u", "upstream"),
        ("plus,equals_sign", "zoom(2)"),
        ("minus", "zoom(0.5)"),
        ("f", "fit"),
        ("left", "pan(-1)"),
        ("right", "pan(1)"),
        ("up,k", "core(-1)"),
        ("down,j", "core(1)"),
        ("enter", "program"),
    ]

    _player: Timer | None = None

    def compose(self) -> ComposeResult:
        yield Swimlanes("lanes")
        with Horizontal():
            yield Notes("task")
            yield Listing("kernels")

    def first_pane(self) -> str:
        return "lanes"

    @property
    def lanes(self) -> Swimlanes:
        return self.query_one(Swimlanes)

    def _kernel_row(self, schedule: Schedule, kernel: int) -> Row:
        tasks = counted(len(schedule.by_kernel[kernel]), "task")
        text = plain(
            (f" ■ {schedule.name(kernel, short=True):<4}", f"bold {kernel_colour(kernel)}"),
            (f"{tasks:>11} ", QUIET),
            abridged((op for op in schedule.graph.kernels[kernel].ops if op != "const"), 12),
        )
        return Row(text, kernel in self.lanes.kernels)

    def _details(self, schedule: Schedule, number: int) -> Iterator[Text]:
        task, kernel, graph = schedule.tasks[number], schedule.kernel_of(number), schedule.graph
        is_whole_grid = graph.kernels[kernel].node is None and not task.trip
        yield plain(
            (schedule.name(kernel), f"bold {kernel_colour(kernel)}"),
            f", part {task.index + 1:,}" * (graph.kernels[kernel].node is None),
            f" of {math.prod(graph.kernels[kernel].grid):,}" * is_whole_grid,
            f", on {schedule.cores([number])}",
        )
        traits = "".join(f" · {trait}" for trait in schedule.traits(number))
        yield plain(f"cycles {task.start:,} to {task.end:,}", (traits, QUIET))
        if waits := schedule.waits(number):
            yield plain(("waited ", QUIET), ", then ".join(waits))
        before, after = (_tasks(schedule.neighbours(number, way)) for way in (-1, 1))
        yield plain(("needs ", QUIET), before, (" · needed by ", QUIET), after)
        moments = (Moment(graph.compile, step) for step in graph.kernels[kernel].steps)
        spans = filter(None, (capture.span_at(self.trace, at) for at in moments))
        for span in {(span.file, span.line): span for span in spans}.values():
            yield quoted(self.trace, span)

    def _draw_clock(self, schedule: Schedule) -> None:
        lanes = self.lanes
        done, running, waiting = schedule.progress(lanes.time)
        lanes.border_title = plain(
            f"{'Playing' if self._player else 'Paused'} at cycle {int(lanes.time):,} of "
            f"{schedule.graph.makespan:,} · {done:,} done, {running} running, {waiting:,} to go"
        )
        cut = "only the first tasks were recorded · " * schedule.graph.tasks_cut
        cut += "critical path · " * lanes.shows_path
        lanes.border_subtitle = plain(f"{cut}simulated {schedule.graph.device}: {MODEL_NOTE}")

    def _draw_nothing(self, why: str) -> None:
        lanes, kernels = self.lanes, self.query_one(Listing)
        self.leave()
        lanes.schedule, lanes.chosen, lanes.empty = None, None, why
        lanes.border_title, lanes.border_subtitle = "Timeline", None
        lanes.refresh()
        kernels.show("Kernels", 0, kernels.row, empty="No kernels.")
        self.query_one(Notes).show("Task", [plain(("No tasks.", f"italic {QUIET}"))])

    def draw(self, keep_time: bool = False) -> None:
        lanes, chosen = self.lanes, self.selection
        graph = self.trace.graph_of(chosen.compile) if chosen else None
        if chosen is None or graph is None:
            return self._draw_nothing(self.why_no_graph())
        schedule = schedule_of(self.trace, graph.id)
        if not schedule.order:
            why = schedule.summary.why_cut or "it computes nothing"
            return self._draw_nothing(f"This graph has no tasks: {why}.")
        if lanes.schedule is None or lanes.schedule.graph.id != graph.id:
            lanes.schedule = schedule
            lanes.refresh(layout=True)
            self.action_fit()
        firsts = [
            task for kernel in sorted(chosen.kernels) for task in schedule.by_kernel[kernel][:1]
        ]
        task = chosen.task if chosen.task is not None else (firsts or schedule.order)[0]
        lanes.chosen, lanes.kernels = task, chosen.kernels
        lanes.seek(lanes.time if keep_time else schedule.tasks[task].start)
        self.query_one(Notes).show(f"Task {task}", self._details(schedule, task))
        self.query_one(Listing).show(
            "Kernels",
            len(graph.kernels),
            lambda kernel: self._kernel_row(schedule, kernel),
            schedule.kernel_of(task),
            note=schedule.stitching(),
        )
        return self._draw_clock(schedule)

    def _choose(self, task: int | None, time: float | None = None, view: str | None = None) -> None:
        if task is not None and self.selection:
            self.announce(selection.of_task(self.trace, self.selection.at, task), view)
            if time is not None:
                self.lanes.time = time
            self.draw(keep_time=time is not None)

    def leave(self) -> None:
        """Pause."""
        if self._player:
            self._player.stop()
        self._player, self.lanes.hides_future = None, False
        self.lanes.refresh()
        if self.lanes.schedule:
            self._draw_clock(self.lanes.schedule)

    def _pause(self, schedule: Schedule) -> None:
        """The selection catches up with the playhead."""
        self.leave()
        time = self.lanes.time
        running = (
            schedule.task_during(lane, time, time + 1) for lane in range(len(schedule.lanes))
        )
        self._choose(next((task for task in running if task is not None), None), time)

    def action_play(self) -> None:
        lanes, schedule = self.lanes, self.lanes.schedule
        if schedule is None:
            return
        if self._player:
            self._pause(schedule)
            return
        lanes.hides_future, lanes.kernels = True, frozenset()
        lanes.seek(lanes.time if lanes.time < schedule.length else 0)
        self._player = self.set_interval(1 / FRAMES_PER_SECOND, self.advance)
        self._draw_clock(schedule)

    def advance(self) -> None:
        """One frame of playing. Zooming in slows it down."""
        lanes, schedule = self.lanes, self.lanes.schedule
        if schedule and self._player:
            cycles = lanes.span / (FRAMES_PER_SECOND * SECONDS_PER_WINDOW)
            lanes.seek(min(lanes.time + cycles, schedule.length))
            self._draw_clock(schedule)
            if lanes.time >= schedule.length:
                self._pause(schedule)

    def action_event(self, direction: int) -> None:
        self.leave()
        if (schedule := self.lanes.schedule) and (
            event := schedule.next_event(self.lanes.time, direction)
        ):
            self._choose(event[1], event[0])

    def action_task(self, direction: int) -> None:
        if (schedule := self.lanes.schedule) and (task := self.lanes.chosen) is not None:
            lane = schedule.lanes[schedule.lane_of(task)]
            self._choose(lane[max(0, min(lane.index(task) + direction, len(lane) - 1))])

    def action_trip(self, direction: int) -> None:
        if schedule := self.lanes.schedule:
            ahead = (
                n
                for n in schedule.trips[::direction]
                if (schedule.tasks[n].start - self.lanes.time) * direction > 0
            )
            self._choose(next(ahead, None))

    def action_path(self) -> None:
        if self.lanes.schedule and self.lanes.schedule.critical:  # An older trace has none.
            self.lanes.shows_path = not self.lanes.shows_path
            self.draw(keep_time=True)

    def action_upstream(self) -> None:
        if (schedule := self.lanes.schedule) and (task := self.lanes.chosen) is not None:
            self._choose(schedule.held_up_by(task))

    def action_core(self, direction: int) -> None:
        if (schedule := self.lanes.schedule) and (task := self.lanes.chosen) is not None:
            end = len(schedule.lanes) if direction > 0 else -1
            others = range(schedule.lane_of(task) + direction, end, direction)
            nearest = (schedule.nearest(lane, self.lanes.time) for lane in others)
            self._choose(next((each for each in nearest if each is not None), None))

    def action_zoom(self, factor: float) -> None:
        self.lanes.zoom(factor)

    def action_fit(self) -> None:
        self.lanes.set_window(0, float("inf"))

    def action_pan(self, direction: int) -> None:
        self.lanes.set_window(self.lanes.left + direction * self.lanes.span / 4, self.lanes.span)

    def action_program(self) -> None:
        self._choose(self.lanes.chosen, view="ir:tiled")

    def on_swimlanes_picked(self, event: Swimlanes.Picked) -> None:
        self._choose(event.task)

    @on(Listing.Moved)
    def _kernel_moved(self, event: Listing.Moved) -> None:
        if self.selection and self.lanes.schedule and event.index == event.listing.cursor:
            found = selection.of_kernel(self.trace, self.selection.at, event.index)
            self.select(found, "ir:tiled" if event.chosen else None)
