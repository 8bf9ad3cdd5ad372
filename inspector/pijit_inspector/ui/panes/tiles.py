"""One tile op of one task: its tensor, the window on the raw tensor, and its numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from pijit_inspector.queries.backend import programs, windows
from pijit_inspector.queries.backend.programs import Numbers, Size, StoredTensor, TaskProgram
from pijit_inspector.queries.model import calls
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.wording import abridged
from pijit_inspector.ui.charts import pictures
from pijit_inspector.ui.panes.explanations import fact
from pijit_inspector.ui.panes.visits import AtVisit
from pijit_inspector.ui.view import View
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.notes import Notes, Picture, Unbroken
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import ASIDE, QUIET, WARNING

if TYPE_CHECKING:
    from pijit_inspector.recompiling.visits.tiles import TaskTiles

_OTHER_TRIP = "The simulated task is of another trip, and does the same part of the kernel."


def _shape_text(sizes: Iterable[Size]) -> str:
    return "×".join(map(str, sizes)) or "scalar"


def _place(run: TaskProgram, tensor: StoredTensor) -> str:
    """Say which memory or buffer holds a tensor, and where in it."""
    if tensor.mem_range:
        return f"{tensor.memory} bytes {tensor.mem_range[0]:,} to {tensor.mem_range[1]:,}"
    if tensor.buffer is None:
        return tensor.memory
    compile = run.trace.graphs[run.graph].compile
    name = programs.tiled(run.trace, compile).buffers[tensor.buffer].name
    known = run.sizes([tensor.byte_offset])
    offset = known[0] if known else tensor.byte_offset
    return name if offset == 0 else f"{name} from byte {offset}"


def _task_window(run: TaskProgram) -> list[Styled | Picture]:
    """Draw where the task's results go, for a tile that fills its own raw tensor."""
    if not run.trace.holds(Part.SIMULATION):
        return []
    stored = (windows.tensor_of(run, op) for op in reversed(range(len(run.program.ops))))
    tensor = next((each for each in stored if each and each.memory == windows.GLOBAL), None)
    if tensor is None or (window := windows.window_of(run, tensor)) is None:
        return []
    caption = fact("the task's part of", f"{_place(run, tensor)}, {_shape_text(window.raw)}")
    return [caption, pictures.WindowPicture(window, windows.neighbours(run, window))]


def _window_parts(
    run: TaskProgram, tensor: StoredTensor
) -> tuple[list[Styled], list[Styled | Picture]]:
    """Return the lines that describe a tensor, and the picture of its window."""
    raw, window = tensor.rawtensor, windows.window_of(run, tensor)
    shape, valid = (
        (window.shape, window.valid) if window else (tensor.validshape, tensor.dynvalidshape)
    )
    offset = ", ".join(map(str, window.offset if window else tensor.dynoffset))
    lines = [
        plain(
            (f"{run.program.name(tensor.magic)} ", "cyan"),
            (f"{raw.dtype} {_shape_text(shape)}", "green"),
            fact(", valid", (_shape_text(valid), "yellow")) if list(valid) != list(shape) else "",
            fact(" at", f"({offset})") if tensor.memory == windows.GLOBAL and offset else "",
            fact(
                " of raw", f"@{raw.rawmagic} {_shape_text(window.raw if window else raw.rawshape)}"
            ),
            "" if raw.format == "ND" else f" {raw.format}",
            fact(" in", _place(run, tensor)),
        )
    ]
    if sharing := windows.sharing_bytes(run, tensor):
        names = (run.program.name(each.magic) for each in sharing)
        lines.append(fact("shares bytes with", abridged(names, 8)))
    if window is None:
        return [
            *lines,
            plain(("Its window depends on a symbol that has no one value here.", ASIDE)),
        ], []
    if window.valid == window.shape == window.raw and tensor.memory != windows.GLOBAL:
        return lines, _task_window(run)
    others = windows.neighbours(run, window)
    if overlaps := [
        run.program.name(other.tensor.magic) for other in others if other.meets(window)
    ]:
        lines.append(fact("overlaps", (abridged(overlaps, 8), "magenta")))
    return lines, [pictures.WindowPicture(window, others)]


def _why_no_numbers(run: TaskProgram) -> str:
    if not run.trace.holds(Part.SIMULATION):
        return "Offsets are the leaf's own, not those that a call gives it. There are no numbers."
    if not schedule_of(run.trace, run.graph).summary.has_values:
        return "Record with --values to see this tile's numbers."
    if run.record and run.record.values:
        return "This tile held nothing."
    return "This task, or the call's inputs, are past the budget for values."


def _occasion(run: TaskProgram, numbers: Numbers, which: str) -> str:
    """Say which call and trip the numbers are from."""
    compile = run.trace.graphs[run.graph].compile
    parts = [calls.run_name(run.trace, compile, run.trace.compiles[compile].call)]
    if trip := numbers.trip or (run.record.trip if run.record else ()):
        parts.append(calls.trip_name(trip))
    if numbers.times > 1:
        parts.append(f"the {which} of the op's {numbers.times:,} runs in this task")
    elif not numbers.times:
        parts.append("the op's last run in this task")
    return ", ".join(parts)


def _number_parts(view: View, numbers: Numbers, occasion: str) -> list[Styled | Picture]:
    return [
        fact("numbers of", occasion),
        pictures.HeatMap(numbers, bool(view.host.palette.colours)),
        plain((f"{numbers.dtype} {_shape_text(numbers.shape)}", QUIET)),
        *map(Unbroken, pictures.number_rows(numbers)),
    ]


def _recorded_numbers(view: View, run: TaskProgram, op: int) -> list[Styled | Picture]:
    """Show an op's numbers in the call that was simulated, if the trace has them."""
    if (numbers := run.numbers(op)) is None:
        return []
    compile = run.trace.compiles[run.trace.graphs[run.graph].compile]
    shown = _number_parts(view, numbers, _occasion(run, numbers, "first"))
    if (call := view.host.navigator.turn_of(compile.id).call) != compile.call:
        shown.insert(1, plain((f"Those of call {call} were not kept.", WARNING)))
    if numbers.times > 1 and (last := run.numbers(op, is_last=True)):
        shown += _number_parts(view, last, _occasion(run, last, "last"))
    return shown


def _numbers_at_visit(visit: AtVisit, tiles: "TaskTiles", op: int) -> list[Styled | Picture]:
    label, shown = visit.label(), list[Styled | Picture]()
    if tiles.is_first_trip:
        label += ", in the first rolled trip of the kernel's loop"
    for numbers, which in zip(tiles.numbers(op), ("first", "last"), strict=False):
        runs = f", the {which} of the op's {numbers.times:,} runs" if numbers.times > 1 else ""
        shown += _number_parts(visit.view, numbers, label + runs)
    return shown or [plain((f"This tile held nothing at {visit.name()}.", ASIDE))]


def _numbers(
    view: View, run: TaskProgram, op: int, visit: AtVisit | None
) -> tuple[TaskProgram, list[Styled | Picture]]:
    """Show an op's numbers at the visit or else as recorded, and give the task that they fit."""
    if visit is None:
        return run, _recorded_numbers(view, run, op)
    task = run.program.kernel, run.record.index if run.record else 0
    tiles = visit.ask(task, lambda values: values.tiles(*task))
    if isinstance(tiles, str) or op in tiles.why_not:
        why = visit.why_none(tiles if isinstance(tiles, str) else tiles.why_not[op])
        return run, [plain((why, WARNING)), *_recorded_numbers(view, run, op)]
    shown = _numbers_at_visit(visit, tiles, op)
    if run.instance is not None and not isinstance(visit.values, str):
        instance = programs.instances(run.trace, run.graph)[run.instance]
        shown += [] if visit.values.is_own_trip(instance) else [plain((_OTHER_TRIP, ASIDE))]
    return replace(run, given=tiles.symbols), shown


def show_tile(view: View, pane: Notes, numbers_first: bool, visit: AtVisit | None) -> None:
    """Fill the pane with the selected tile op: its tensor, its window and its numbers."""
    chosen = view.selection
    run = programs.run_of(view.trace, chosen) if chosen else None
    if chosen is None or run is None:
        pane.show("Tile", (), empty="The selection has no tile program.")
        return
    op = selection.shown_op(view.trace, chosen, run.program.kernel) or 0
    title = f"TILE_{run.program.opcode(op).upper()}"
    if run.task is not None and view.trace.holds(Part.SIMULATION):
        title += f" in task {run.task}"
    note = f"op {op + 1} of {len(run.program.ops)}"
    if (tensor := windows.tensor_of(run, op)) is None:
        pane.show(title, (), empty="This op only steers the task's loop.", note=note)
        return
    run, shown = _numbers(view, run, op, visit)
    lines, window = _window_parts(run, tensor)
    parts: list[Styled | Picture] = [*lines, *window, plain((_why_no_numbers(run), ASIDE))]
    if shown:
        parts = (
            [lines[0], *shown, *lines[1:], *window] if numbers_first else [*lines, *window, *shown]
        )
    pane.show(title, parts, note=note)


def task_commands(view: View) -> Iterator[Command]:
    """Yield the keys that step by task and by instance, for the views that show tiles."""

    def go(direction: int, by_instance: bool) -> None:
        if (chosen := view.selection) is None:
            return
        if (task := programs.next_task(view.trace, chosen, direction, by_instance)) is None:
            which = "later" if direction > 0 else "earlier"
            view.host.show_message(
                f"This kernel has no {which} {'instance' if by_instance else 'task'}."
            )
        else:
            view.host.seek(selection.in_task(view.trace, chosen, task))

    yield two_way(
        "s", "S", "{Next|Previous} task of this kernel", lambda way: go(way, False), "task"
    )
    yield two_way("n", "N", "{Next|Previous} instance", lambda way: go(way, True), "instance")
