"""Sets, lists and clears the run's breakpoints."""

from collections.abc import Iterator
from functools import partial

from pijit_inspector.queries.diagnostics.why import position
from pijit_inspector.queries.run import stops
from pijit_inspector.queries.run.stops import Stop
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.ui.tabs.run.state import RunState
from pijit_inspector.ui.widgets.listing import BREAKPOINT
from pijit_inspector.ui.widgets.picker import PickerItem, filtering
from pijit_inspector.ui.widgets.text import plain
from pijit_inspector.ui.widgets.theme import WARNING


def toggle(state: RunState, stop: Stop) -> None:
    text = stop.text(state.timeline)
    if stop in state.stops:
        state.stops.remove(stop)
        message = f"Cleared {text}."
    else:
        state.stops.append(stop)
        message = f"Set {text}. Press c to run to it, or C backwards."
    if state.host.debugger:
        state.host.debugger.reconsider()
    state.host.redraw()
    state.host.show_message(message)


def toggle_line(state: RunState, file: int, line: int) -> None:
    """Clear a breakpoint on a line, whatever its condition, or else set one."""
    own = (x for x in state.stops if (x.kind, x.file, x.line) == ("line", file, line))
    toggle(state, next(own, Stop("line", file, line)))


def parsed(state: RunState, text: str, file: int) -> Stop:
    """Read a breakpoint, in which a line with no path is in ``file``. Raise ``QueryError``."""

    def place(where: str) -> tuple[int, int]:
        return (file, int(where)) if where.isdigit() else position(state.trace, where)

    return stops.parse(text, state.cursor, place, state.depth)


def edit(state: RunState, file: int) -> None:
    """Offer the breakpoint that is typed, those that are set, and those on events."""

    def choice(stop: Stop) -> PickerItem:
        text, run = plain(stop.text(state.timeline)), partial(toggle, state, stop)
        if stop in state.stops:
            return PickerItem(text, run, "enter clears it", BREAKPOINT)
        return PickerItem(text, run, "set it")

    known = dict.fromkeys([*state.stops, *map(Stop, stops.EVENTS)])
    listed = filtering(list(map(choice, known)))

    def offer(typed: str) -> Iterator[PickerItem]:
        found = list(listed(typed))
        try:
            own = choice(parsed(state, typed, file))
        except QueryError as error:
            refusal = partial(state.host.show_message, str(error))
            yield from found or [PickerItem(plain((str(error), WARNING)), refusal)]
        else:
            yield from (own, *(each for each in found if each.text != own.text))

    state.host.open_picker("Breakpoints on the run", stops.FORMS, offer, "")
