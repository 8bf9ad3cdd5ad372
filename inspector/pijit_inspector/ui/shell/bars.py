"""The lines above and below the views. Each leaves out what does not fit its width."""

from collections.abc import Callable, Sequence
from functools import partial

from pijit_inspector.queries.diagnostics.summary import headline
from pijit_inspector.queries.model import capture
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breadcrumb import Crumb
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.wording import clipped
from pijit_inspector.ui.view import WIDE, View, ViewHost
from pijit_inspector.ui.widgets.bar import BarItem, justified, width_of
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.text import StyledRun, plain
from pijit_inspector.ui.widgets.theme import QUIET

_ROOM_FOR_GAPS = 110
_RANKS = {"D": 3.5, "/": 6.5, ":": 6.5}
"""Where these come among a view's hints, when there is no room for all. The rest come first."""


def _on_click(run: Callable[[], object]) -> Callable[[float], object]:
    return lambda _: run()


def title(host: ViewHost, name: str, state: StyledRun, width: int, view: View) -> list[BarItem]:
    """Draw the top line: the trace's name, state and totals, and a slider for the step."""
    trace, chosen, has_slider = view.trace, view.selection, view.name != "run"
    named = BarItem(plain(" ", (name, "bold"), (f" · {state[0]}" if state[0] else "", state[1])))
    left = [
        named,
        BarItem(plain((f" · {headline(trace, 'compiles', 'breaks', 'recompiles')}", QUIET))),
    ]
    if chosen is None or not (has_slider and trace.holds(Part.BYTECODE)):
        return left
    step, last = chosen.at.step, capture.last_step(trace, chosen.compile)
    more = "+" if trace.compiles[chosen.compile].steps_cut else ""
    call = f"call {host.navigator.turn_of(chosen.compile).call} · "
    is_cramped = host.debugger is not None and width < WIDE  # The tabs leave no room for the call.
    place = BarItem(plain((call if is_cramped else "", "bold"), f"step {step}/{last}{more} "))

    def slide(share: float) -> None:
        host.seek(selection.of_step(trace, Moment(chosen.compile, round(share * last))))

    def slider(length: int) -> list[BarItem]:
        done = round(step / max(last, 1) * (length - 1))
        rail = plain((f"{'━' * done}●", "blue"), ("─" * (length - 1 - done), "faint"))
        return [place, BarItem(rail, slide), BarItem(plain(" "))]

    if width_of([*left, place]) >= width:
        left = [named]
    return justified(left, [slider(40), slider(20), slider(10), [place]], width)


def _short_names(titles: Sequence[str], current: str, width: int) -> dict[str, str]:
    """Cut as few titles as it takes for the tabs to fit, the longest and the latest first."""
    names = {title: title for title in titles}
    for title in sorted(titles, key=len)[::-1]:
        if title != current and sum(len(each) + 3 for each in names.values()) >= width:
            names[title] = clipped(title, 4)
    return names


def tabs(
    host: ViewHost, titles: Sequence[tuple[str, str]], current: View, width: int
) -> list[BarItem]:
    """Draw the tabs, each a key and a title, and at the right the selected compile."""
    trace, chosen, left = current.trace, current.selection, []
    unpadded = sum(len(each) + 3 for _, each in titles)
    padding = " " if unpadded + len(titles) < width else ""
    names = _short_names([title for _, title in titles], current.TITLE, width)
    for digit, title in titles:
        key_style, name_style = "bold blue", ""
        if title == current.TITLE:
            key_style = name_style = "bold page on_blue"
        text = plain((f" {digit}", key_style), (f" {names[title]}{padding}", name_style))
        left.append(BarItem(text, _on_click(partial(host.jump, None, title.lower()))))
    if chosen is None or (not trace.holds(Part.COMPILES) and len(trace.compiles) == 1):
        return left
    number, compile = f"{chosen.compile + 1}/{len(trace.compiles)} ", chosen.compile
    call, place = f"call {host.navigator.turn_of(compile).call}", (f" · compile {number}", QUIET)
    call = trace.compiles[compile].label or call
    rights = [plain(f"{trace.title(compile)}, {call}", place), plain(call, place)]
    rights.append(plain((f"compile {number}", QUIET)))
    rights += [plain((each, QUIET)) for each in (number, number.rstrip())]
    return justified(left, [[BarItem(each)] for each in rights], width)


def breadcrumb(host: ViewHost, crumbs: Sequence[Crumb], width: int) -> list[BarItem]:
    """Draw the selection's path through the stages. An ellipsis stands for crumbs left out."""
    shown = list(crumbs)
    while len(shown) > 3 and len(" › ".join(each.text for each in shown)) >= width:
        del shown[1 if len(shown) == len(crumbs) else -2]
    pieces: list[BarItem] = []
    separator = " "
    for crumb in crumbs:
        if crumb in shown:
            pieces.append(BarItem(plain((separator, QUIET))))
            jump = _on_click(partial(host.jump, None, crumb.view))
            pieces.append(BarItem(plain((crumb.text, "cyan")), jump))
            separator = " › "
        else:
            separator = " … "
    return pieces


def _hint(command: Command, press: Callable[[str], None], gap: str) -> list[BarItem]:
    def clicking(way: Command) -> Callable[[float], object]:
        return lambda _: press(way.keys.partition(" ")[0])

    keys = [BarItem(plain((f" {way.key}", "bold blue")), clicking(way)) for way in command.in_order]
    return [*keys, BarItem(plain(f" {command.hint}{gap}"), clicking(command))]


def keys(
    own: Sequence[Command], always: Sequence[Command], press: Callable[[str], None], width: int
) -> list[BarItem]:
    """Draw the view's hints at the left, with an ellipsis if some do not fit, and then the others.

    A click on a hint presses its key, and one on the ellipsis opens the help.
    """
    own, always = [x for x in own if x.hint], [x for x in always if x.hint]
    gap = " " if width >= _ROOM_FOR_GAPS else ""
    hints = {each.key: _hint(each, press, gap) for each in (*always, *own)}
    more = BarItem(plain((" …", "bold blue")), lambda _: press("?"))
    ranks = {each.key: _RANKS.get(each.key, -1) for each in always}
    ranks |= {each.key: place for place, each in enumerate(own)}
    ranked = sorted([*always, *own], key=lambda each: ranks[each.key])
    is_cut = sum(width_of(hints[each.key]) for each in ranked) >= width
    room = width - (more.text.width if is_cut else 0)
    shown: list[Command] = []
    for each in ranked:
        is_next = each in always or all(x in shown for x in own[: own.index(each)])
        if is_next and width_of(hints[each.key]) < room:
            room -= width_of(hints[each.key])
            shown.append(each)
    left = [item for each in own if each in shown for item in hints[each.key]]
    right = [item for each in always if each in shown for item in hints[each.key]]
    return justified([*left, more] if is_cut else left, [right], width)
