"""The pane that judges the whole simulated run, with its roofline."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from pijit_inspector.queries.store.wording import counted
from pijit_inspector.ui.view import View
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import QUIET

if TYPE_CHECKING:
    from pijit_inspector.recompiling.verdict import Verdict


def _picture(verdict: "Verdict", width: int, height: int) -> Iterator[Styled]:
    return (plain(row) for row in verdict.roofline.plot(width)) if verdict.roofline else iter(())


class VerdictPane(Notes):
    """It is filled when it is first asked for, since that compiles the graphs again."""

    def __init__(self, view: View) -> None:
        super().__init__("verdict")
        self._view, self.is_shown = view, False
        self._verdict: Verdict | None = None
        self.data = lambda: self._verdict and self._verdict.as_json()

    def toggle(self) -> None:
        from pijit_inspector.recompiling import verdict

        host, trace = self._view.host, self._view.trace
        if self.is_shown or self._verdict:
            self.is_shown = not self.is_shown
            host.redraw()
        elif trace.deferred:
            host.show_message("The NPU is still being simulated. Try again when that is done.")
        else:
            host.runner.start(partial(verdict.of_trace, trace), self._fill)

    def _fill(self, verdict: "Verdict | None") -> None:
        if verdict is None:
            self._view.host.show_message("No graph here has been simulated.")
            return
        self._verdict, self.is_shown = verdict, True
        parts = [plain((verdict.sentence, "bold")), plain((str(verdict.roofline or ""), QUIET))]
        title = f"The whole run · {counted(verdict.load.cycles, 'cycle')} in all calls"
        self.show(title, [*parts, partial(_picture, verdict)], note="v closes")
        self._view.host.redraw()
