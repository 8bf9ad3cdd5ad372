"""The lines above and below the views. Each leaves out what does not fit its width."""

from collections.abc import Sequence
from pathlib import Path

from rich.style import Style
from rich.text import Text

from pijit_inspector.queries import capture
from pijit_inspector.queries.selection import Selection
from pijit_inspector.queries.summary import headline
from pijit_inspector.queries.trace import Trace
from pijit_inspector.views.base import Keys, View
from pijit_inspector.widgets.paint import QUIET, WARNING, plain


def _spread(left: Text, rights: Sequence[Text], width: int) -> Text:
    """With the first of ``rights`` that fits, at the right edge."""
    right = next((each for each in rights if left.cell_len + each.cell_len < width), Text())
    return plain(left, " " * (width - left.cell_len - right.cell_len), right)


def title(trace: Trace, selection: Selection | None, width: int) -> Text:
    totals = headline(trace, "compiles", "breaks", "recompiles")
    name = (Path(trace.path).name, "bold")
    cut = ("" if trace.is_complete else " · unfinished", WARNING)
    left = plain(" ", name, (f" · {totals}", QUIET), cut)
    if selection is None:
        return left
    step, last = selection.at.step, capture.last_step(trace, selection.compile)
    place = f"step {step}/{last}" + "+" * trace.compiles[selection.compile].steps_cut

    def slider(length: int) -> Text:
        done = round(step / max(last, 1) * (length - 1))
        return plain(place, (f" {'━' * done}●", "blue"), (f"{'─' * (length - 1 - done)} ", QUIET))

    rights = [slider(40), slider(20), slider(10), plain(f"{place} ")]
    if left.cell_len + len(place) + 2 > width:
        left = plain(" ", name, cut)
    return _spread(left, rights, width)


def tabs(views: Sequence[View], current: View, width: int) -> Text:
    line, trace, selection = Text(), current.trace, current.selection
    for digit, view in enumerate(views, 1):
        styles = ("bold reverse blue",) * 2 if view is current else ("bold blue", "")
        tab = plain((f" {digit}", styles[0]), (f" {view.TITLE} ", styles[1]))
        tab.stylize(Style(meta={"@click": f"app.view({view.id!r})"}))
        line.append_text(tab)
    if selection is None:
        return line
    number, compile = f"{selection.compile + 1}/{len(trace.compiles)} ", selection.compile
    about = f"{trace.title(compile)}, call {trace.compiles[compile].call}"
    rights = [plain(about, (f" · compile {number}", QUIET)), plain((f"compile {number}", QUIET))]
    return _spread(line, [*rights, plain((number, QUIET))], width)


def breadcrumb(crumbs: Sequence[str], width: int) -> Text:
    shown = list(crumbs)
    while len(shown) > 3 and len(" › ".join(shown)) >= width:
        del shown[1 if len(shown) == len(crumbs) else -2]
    return plain(" ", plain((" › ", QUIET)).join(plain((crumb, "cyan")) for crumb in shown))


def keys(own: Keys, width: int) -> Text:
    def hints(pairs: Keys) -> Text:
        return plain(*(plain((f" {key}", "bold blue"), f" {does} ") for key, does in pairs))

    always = hints((("?", "help"), ("q", "quit")))
    while own and hints(own).cell_len + always.cell_len >= width:
        own = own[:-1]
    return _spread(hints(own), [always], width)
