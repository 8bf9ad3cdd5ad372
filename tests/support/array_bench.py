"""A view that holds the panes for arrays, so that they can be driven in the real app."""

from pijit_inspector.ui.charts.history_plot import HistoryPlot
from pijit_inspector.ui.panes.arrays.browser import ArrayBrowser
from pijit_inspector.ui.view import View
from pijit_inspector.ui.widgets.board import FixedSize, across, down
from pijit_inspector.ui.widgets.scrubber import Scrubber


class Bench(View):
    """``chosen`` collects what the panes report. ``size`` is the browser's."""

    TITLE = "Bench"

    def __init__(self, app, size):
        super().__init__(app)
        self.size, self.chosen = size, []
        self.active = self.browser = ArrayBrowser("browser", app, self.chosen.append)
        self.plot = HistoryPlot("plot", self.chosen.append)
        self.scrubber = Scrubber("scrubber", self.chosen.append)
        app.views[self.name] = self

    def arrange(self, width, height):
        wide, tall = map(FixedSize, self.size)
        if height - tall > 4:
            panes = down((across((self.browser, wide)), tall), self.plot)
        else:
            panes = down((across((self.browser, wide), self.plot), tall))
        return down((self.scrubber, FixedSize(1)), panes)

    def draw(self):
        pass
