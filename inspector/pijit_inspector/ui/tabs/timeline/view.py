"""The simulated schedule of one call beside a real one: which core runs which task, and when."""

from collections.abc import Callable, Iterable
from functools import partial

from pijit_inspector.queries.backend import programs
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.schedule import Schedule, instant, schedule_of
from pijit_inspector.queries.model.timetable import MOST_NEIGHBOURS
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breadcrumb import Crumb
from pijit_inspector.queries.navigation.breakpoints import Breakpoint
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.wording import MODEL_NOTE, abridged, counted
from pijit_inspector.ui.charts.swimlanes import Swimlanes
from pijit_inspector.ui.panes import tiles, visits
from pijit_inspector.ui.tabs.timeline import task_notes
from pijit_inspector.ui.tabs.timeline.playback import Playback
from pijit_inspector.ui.tabs.timeline.real_run import RealRun
from pijit_inspector.ui.tabs.timeline.verdict import VerdictPane
from pijit_inspector.ui.tabs.timeline.what_if import WhatIfPanes
from pijit_inspector.ui.view import WIDE, Content, View, ViewHost
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.listing import Listing, ListRow
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import plain
from pijit_inspector.ui.widgets.theme import QUIET, kernel_colour

Finder = Callable[[Schedule, int], int | None]
"""Gives another task, from the chosen one."""


def _mark_neighbours(lanes: Swimlanes) -> None:
    """Mark the tasks that the chosen one needs, and those that need it."""
    lanes.linked = {}
    if lanes.schedule is None or lanes.chosen is None:
        return
    for way, mark in ((-1, task_notes.NEEDED), (1, task_notes.NEEDING)):
        side = lanes.schedule.neighbours(lanes.schedule.whole(lanes.chosen), way)
        if len(side) <= MOST_NEIGHBOURS:
            lanes.linked |= dict.fromkeys(side, mark)


class TimelineView(View):
    TITLE = "Timeline"
    NEEDS = Part.TASKS

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.active = self.lanes = Swimlanes("lanes", "cycle", self._picked)
        self.task, self.tile, self.real = Notes("task"), Notes("tile"), RealRun(self)
        self.what_if, self.verdict = WhatIfPanes(self), VerdictPane(self)
        self.queues = Listing("queues", self._queue_moved)
        self.kernels = Listing("kernels", self._kernel_moved)
        self.playback = Playback(self.lanes, self._draw_clock, self._paused)
        self.lanes.data = partial(self.stage_json, stages.SCHEDULE)
        self._asides: list[Pane] = [self.queues, self.tile, self.kernels]
        """A narrow screen has room for the first."""
        self._shows_real = self._keeps_time = False
        self._queued: list[int | None] = []

    def arrange(self, width: int, height: int) -> Area:
        real = self.real
        if self.verdict.is_shown:
            tall = min(self.verdict.height_at(width), height - 5)
            return down(self.lanes, (self.verdict, FixedSize(tall)))
        if self._shows_what_if:
            return self._arrange_what_if(width, height)
        if not self.trace.holds(Part.SIMULATION):
            return self._arrange_unsimulated(width, height)
        if width < WIDE and self._shows_real:
            return down((real.lanes, FixedSize(real.lanes.height_within(height // 2))), real.lines)
        if width < WIDE:
            lanes = (self.lanes, FixedSize(self.lanes.height_within(height - 8)))
            return down(lanes, across((self.task, 4), (self._asides[0], 3)))
        tall = real.lanes.height_within(height // 6 + 1) if real.record or self._shows_real else 0
        cpu = (across((real.lanes, 5), (real.lines, 3)), FixedSize(max(tall, 7))) if tall else None
        lanes = (
            self.lanes,
            FixedSize(self.lanes.height_within(height - tall - max(height * 2 // 5, 10))),
        )
        return down(
            lanes, cpu, across((self.task, 4), (self.tile, 4), (down(self.queues, self.kernels), 3))
        )

    def _arrange_unsimulated(self, width: int, height: int) -> Area:
        """Arrange another tool's tasks. Queues need dependencies, and tiles need programs."""
        schedule, tall = self.lanes.schedule, self.lanes.height_within(height - max(height // 3, 8))
        absent = {
            self.queues: not (schedule and schedule.summary.critical_path),
            self.tile: not self.trace.holds(Part.TILES),
        }
        asides = [pane for pane in self._asides if not absent.get(pane)]
        return down(
            (self.lanes, FixedSize(tall)), across(self.task, *asides[: 1 if width < WIDE else 3])
        )

    @property
    def _shows_what_if(self) -> bool:
        return self.what_if.is_about(self.lanes.schedule.graph if self.lanes.schedule else None)

    @property
    def _qualifier(self) -> str:
        """The name for this schedule while another is in sight."""
        if self.host.what_ifs.outcome:
            return "what if"
        return "simulated" if self.real.record else ""

    def _titled(self, title: str) -> str:
        return f"{title} · {self._qualifier}" if self._qualifier else title

    def crumbs(self, crumbs: list[Crumb]) -> list[Crumb]:
        if self._qualifier and crumbs and crumbs[-1].view == self.name:
            return [*crumbs[:-1], Crumb(f"{crumbs[-1].text}, {self._qualifier}", self.name)]
        return crumbs

    def _arrange_what_if(self, width: int, height: int) -> Area:
        other = self.what_if.recorded
        sweep = self.what_if.sweep if self.host.what_ifs.swept else None
        if width < WIDE:
            return down(self.lanes, sweep or other)
        room = (height - 12) // 2
        both = ((each, FixedSize(each.height_within(room))) for each in (self.lanes, other))
        return down(*both, across(self.task, sweep or self.kernels))

    def _share_the_axis(self) -> None:
        """Give both schedules one scale, so that the shorter looks shorter."""
        lanes, other = self.lanes, self.what_if.recorded
        lengths = [each.schedule.length for each in (lanes, other) if each.schedule]
        length = max(lengths if self._shows_what_if else lengths[:1], default=1)
        for each in (lanes, other):
            if each.length != length:
                each.reset_axis(length)
        lanes.linked_pane, other.linked_pane = (
            (other, lanes) if self._shows_what_if else (None, None)
        )
        lanes.time = min(lanes.time, lanes.length)

    def commands(self) -> Iterable[Command]:
        if self.active in (self.real.lanes, self.real.lines):
            yield Command("m", "Back to the simulated run", self._toggle_real, "simulated")
            if self.active is self.real.lanes:
                yield from self.real.commands()
            return
        is_in_lanes = self.active is self.lanes
        yield Command(
            "space",
            "Play or pause",
            self.playback.toggle,
            "pause" if self.playback.is_playing else "play",
        )
        yield Command("p", "Show only the critical path", self._toggle_path, "critical path")
        yield two_way(
            "s", "S", "{Next|Previous} event: a task starts or ends", self._step_event, "event"
        )
        if self.trace.holds(Part.REPLAY):
            title = "What if: another device, cores, tiles, or a pass off"
            yield Command("W", title, self.host.what_ifs.ask, "what if")
            title = "Verdict on the whole simulated run, with its roofline"
            yield Command("v", title, self.verdict.toggle, "verdict")
        yield from (each for each in self.lanes.commands() if is_in_lanes or each.key != "→")
        yield Command(
            "g", "Another side pane: queues, tile, kernels", self._next_aside, "side pane"
        )
        if self.trace.holds(Part.REAL_RUNS):
            yield Command("m", "Go to the real run on the CPU", self._toggle_real, "real run")
        yield two_way(".", ",", "Play {faster|slower}", self.playback.change_speed, "speed")
        yield two_way(
            "n",
            "N",
            "{Next|Previous} task on this core",
            partial(self._step, Schedule.along),
            "task",
        )
        yield two_way(
            "r", "R", "{Last|First} task of this kernel", partial(self._step, Schedule.outermost)
        )
        yield two_way("t", "T", "{Next|Previous} trip of a loop", self._step_trip, "trip")
        yield two_way("i", "I", "{Next|Previous} op of this task", self._step_op, "op")
        yield Command(
            "u",
            "Go to the task that held this one up",
            partial(self._go, Schedule.held_up_by),
            "held up by",
        )
        yield Command("F", "Zoom to this task", self._zoom_to_task)
        yield Command("b", "Breakpoint on this task", self._toggle_breakpoint)
        if is_in_lanes:
            yield two_way("down j", "up k", "The core {below|above}", self._step_core, "core")
            yield Command(
                "enter", "See its tile program", partial(self._picked, None, True), "program"
            )

    def content(self, pane: Pane) -> Content:
        if pane not in (self.lanes, self.real.lanes):
            return super().content(pane)
        return self.stage_content(stages.SCHEDULE if pane is self.lanes else stages.MEASURED, pane)

    def leave(self) -> None:
        self.playback.stop()

    def _draw_clock(self) -> None:
        """Draw what depends on the playhead: the lanes, their title and the queues."""
        lanes, schedule = self.lanes, self.lanes.schedule
        if schedule is None:
            return
        done, running, waiting = schedule.progress(lanes.time)
        state = "Playing" if self.playback.is_playing else "Paused"
        if self.playback.speed != 1:
            state += f" ×{self.playback.speed:g}"
        graph = schedule.graph
        lanes.title = (
            f"{task_notes.clock(schedule, lanes.time, state)}"
            f" · {done:,} done, {running} running, {waiting:,} to go"
        )
        if self._shows_what_if:
            what_if = self.host.what_ifs
            assert what_if.outcome and what_if.baseline
            lanes.title = f"What if · {what_if.outcome.against(what_if.baseline)} · {lanes.title}"
            self._draw_what_if_clock(state)
        note = graph.clock or f"simulated {graph.device}: {MODEL_NOTE}"
        if lanes.shows_path:
            note = f"critical path · {note}"
        lanes.note = f"only the first tasks · {note}" if graph.tasks_cut else note
        lanes.repaint()
        rows = task_notes.queue_rows(schedule, lanes.time, lanes.chosen)
        self._queued = [task for _, task in rows]
        cursor = self.queues.cursor if self.active is self.queues else None
        title = f"Queues at {instant(graph, lanes.time)}"
        self.queues.show_rows(title, [row for row, _ in rows], cursor, note=self._qualifier)

    def _draw_what_if_clock(self, state: str) -> None:
        """Give the recorded schedule the same window and playhead. It has an end of its own."""
        lanes, other = self.lanes, self.what_if.recorded
        other.left, other.span, other.time = lanes.left, lanes.span, lanes.time
        other.hides_future, other.shows_path = lanes.hides_future, lanes.shows_path
        other.note = "esc returns to it"
        if other.schedule and self.playback.is_playing:
            other.note, other.kernels = task_notes.clock(other.schedule, other.time, state), ()
        other.repaint()

    def _draw_kernels(self, schedule: Schedule, task: int) -> None:
        def row(kernel: int) -> ListRow:
            text = plain(
                (f"■ {schedule.name(kernel, short=True):<4}", f"bold {kernel_colour(kernel)}"),
                (f"{counted(len(schedule.by_kernel[kernel]), 'task'):>11} ", QUIET),
                abridged((op for op in schedule.graph.kernels[kernel].ops if op != "const"), 12),
            )
            return ListRow(text, kernel in self.lanes.kernels)

        cursor = (
            self.kernels.cursor if self.moving_pane is self.kernels else schedule.kernel_of(task)
        )
        self.kernels.show(
            self._titled("Kernels"),
            len(schedule.graph.kernels),
            row,
            cursor,
            note=schedule.stitching(),
        )

    def _draw_nothing(self, why: str) -> None:
        self.lanes.use(None)
        self.lanes.title, self.lanes.note, self.lanes.empty = "Timeline", "", why
        self.lanes.repaint()
        self.kernels.show_nothing("Kernels", "No kernels.")
        self.queues.show_nothing("Queues", "No tasks.")
        self.task.show("Task", (), empty="No tasks.")

    def draw(self) -> None:
        visit = visits.at_visit(self, with_task=True)
        lanes, chosen = self.lanes, self.selection
        graph = self.trace.graph_of(chosen.compile) if chosen else None
        self.real.draw(chosen, graph)
        tiles.show_tile(self, self.tile, numbers_first=True, visit=visit)
        self.tile.title = self._titled(plain(self.tile.title).text)
        self.tile.repaint()
        task = selection.shown_task(self.trace, chosen) if chosen else None
        schedule = schedule_of(self.trace, graph.id) if graph else None
        if chosen is None or schedule is None or task is None:
            self.playback.stop()
            if schedule and self.trace.holds(Part.SIMULATION):
                why = schedule.summary.why_cut or "it computes nothing"
                self._draw_nothing(f"This graph has no tasks: {why}.")
            else:
                self._draw_nothing(self.why_no_graph())
            return
        is_same = lanes.schedule is schedule and lanes.chosen == task
        lanes.use(schedule)
        if not (is_same or self._keeps_time):
            self.playback.stop()
            lanes.seek(schedule.tasks[task].start)
        lanes.chosen = task
        lanes.kernels = () if self.playback.is_playing else chosen.kernels
        if self._shows_what_if:
            self.what_if.draw(chosen)
        _mark_neighbours(lanes)
        self._draw_task(chosen)
        self._draw_kernels(schedule, task)
        self._share_the_axis()
        self._draw_clock()

    def _draw_task(self, chosen: Selection) -> None:
        schedule, task = self.lanes.schedule, self.lanes.chosen
        if schedule is None or task is None:
            self.task.show("Task", (), empty="No tasks.")
            return
        run = programs.run_of(self.trace, chosen)
        op = selection.shown_op(self.trace, chosen, run.program.kernel) if run else None
        mark = " ●" if self._breakpoint() in self.breakpoints else ""
        title, self.task.data = self._titled(f"Task {task}{mark}"), self.lanes.data
        self.task.show(title, task_notes.details(self.trace, schedule, task, run, op))

    def _of_task(self, task: int | None) -> Selection | None:
        current = self.selection
        if task is None or current is None:
            return None
        return selection.of_task(self.trace, current.at, task)

    def _seek(self, task: int | None, time: float | None = None) -> None:
        """Select a task, and put the playhead at ``time`` or else at the task's start."""
        self.playback.stop()
        lanes = self.lanes
        if task is not None and (schedule := lanes.schedule):
            self.lanes.seek(schedule.tasks[task].start if time is None else time)
        self._keeps_time = True
        self.host.seek(self._of_task(task))
        self._keeps_time = False

    def _go(self, find: Finder) -> None:
        lanes = self.lanes
        if (schedule := lanes.schedule) and (task := lanes.chosen) is not None:
            if (found := find(schedule, task)) is None:
                self.host.show_message("There is nothing further that way.")
            self._seek(found)

    def _step(self, find: Callable[[Schedule, int, int], int | None], direction: int) -> None:
        self._go(lambda schedule, task: find(schedule, task, direction))

    def _paused(self) -> None:
        """Select a task that is running at the playhead."""
        if schedule := self.lanes.schedule:
            time = self.lanes.time
            running = (schedule.task_during(n, time, time + 1) for n in range(len(schedule.lanes)))
            self._seek(next((task for task in running if task is not None), None), time)

    def _step_event(self, direction: int) -> None:
        if (schedule := self.lanes.schedule) and (
            event := schedule.next_event(self.lanes.time, direction)
        ):
            self._seek(event[1], event[0])

    def _step_trip(self, direction: int) -> None:
        if (schedule := self.lanes.schedule) and not schedule.trips:
            self.host.show_message("This graph has no loop whose trips are tasks of their own.")
        else:
            self._go(lambda schedule, _: schedule.next_trip(self.lanes.time, direction))

    def _step_core(self, direction: int) -> None:
        lanes = self.lanes
        if (schedule := lanes.schedule) and (task := lanes.chosen) is not None:
            end = len(schedule.lanes) if direction > 0 else -1
            others = range(schedule.lane_of(task) + direction, end, direction)
            nearest = (schedule.nearest(lane, self.lanes.time) for lane in others)
            lanes.picked(next((each for each in nearest if each is not None), task), False)

    def _step_op(self, direction: int) -> None:
        if (current := self.selection) and (run := programs.run_of(self.trace, current)):
            kernel = run.program.kernel
            op = (selection.shown_op(self.trace, current, kernel) or 0) + direction
            if 0 <= op < len(run.program.ops):
                current = (
                    current
                    if run.task is None
                    else selection.in_task(self.trace, current, run.task)
                )
                self.host.seek(selection.of_tile_op(self.trace, current, kernel, op))

    def _zoom_to_task(self) -> None:
        lanes = self.lanes
        if (schedule := lanes.schedule) and (task := lanes.chosen) is not None:
            lanes.frame(schedule.tasks[task].start, schedule.tasks[task].end)

    def _breakpoint(self) -> Breakpoint | None:
        schedule, task = self.lanes.schedule, self.lanes.chosen
        if schedule is None or task is None:
            return None
        return Breakpoint("task", str(schedule.graph.id), task)

    def _toggle_breakpoint(self) -> None:
        if breakpoint := self._breakpoint():
            self.host.toggle_breakpoint(breakpoint)

    def _toggle_path(self) -> None:
        if self.lanes.schedule and self.lanes.schedule.summary.critical_path:
            self.lanes.shows_path = not self.lanes.shows_path
            self._draw_clock()
        else:
            self.host.show_message("The trace holds no critical path for this graph.")

    def _toggle_real(self) -> None:
        self._shows_real = self.active not in (self.real.lanes, self.real.lines)
        self.active = self.real.lanes if self._shows_real else self.lanes
        self.playback.stop()
        self.host.redraw()

    def _next_aside(self) -> None:
        self._asides.append(self._asides.pop(0))
        if self.active in self._asides:
            self.active = self._asides[0]
        self.host.redraw()

    def _picked(self, task: int | None, activated: bool) -> None:
        found = self._of_task(self.lanes.chosen if task is None else task)
        is_same = task is None and self.selection and self.selection.task is not None
        self._follow(self.lanes, self.selection if is_same else found, activated)

    def _follow(self, pane: Pane, found: Selection | None, to_program: bool) -> None:
        lacks_program = False
        if to_program and found and not self.trace.holds(Part.SIMULATION):
            own = (programs.run_of(self.trace, found, kernel) for kernel in found.kernels)
            lacks_program = not any(own)
        self.follow(pane, found, "ir:tiled" if to_program and not lacks_program else None)
        if lacks_program:
            self.host.show_message(
                self.trace.lacks(Part.TILES) or "The dump has no program for this task."
            )

    def _queue_moved(self, index: int, activated: bool) -> None:
        self._keeps_time = not activated
        self.follow(self.queues, self._of_task(self._queued[index]))
        self._keeps_time = False

    def _kernel_moved(self, index: int, activated: bool) -> None:
        if self.selection:
            found = selection.of_kernel(self.trace, self.selection.at, index)
            self._follow(self.kernels, found, activated)
