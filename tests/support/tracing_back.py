"""Asks where the numbers of a recorded program came from."""

import contextlib

from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.origins import lines
from pijit_inspector.queries.run.origins.steps import Origins
from pijit_inspector.queries.run.timeline import timeline_of
from pijit_inspector.queries.store.trace import Trace
from travelling import record, write


class Asker:
    def __init__(self, trace, source):
        self.timeline, self.source = timeline_of(trace), source.split("\n")
        self.cursor, self.origins = Cursor(self.timeline), Origins(self.timeline)
        self.file = self.timeline.index.files[0].file

    def number_of(self, text):
        (found,) = (n for n, line in enumerate(self.source, 1) if line.strip() == text)
        return found

    def go(self, text, visit=None):
        line = self.number_of(text)
        visit = visit or self.timeline.visits_of(self.file, line)
        self.cursor.seek_visit(Visit(self.file, line, visit))

    def element(self, text):
        return self.origins.element(self.cursor, text)

    def step(self, text):
        return self.origins.step(self.element(text))

    def line(self, text):
        return lines.line_of(self.origins, self.element(text))

    def where(self, step):
        """Return a step's line of source, and its visit."""
        return self.source[step.visit.line - 1].strip(), step.visit.number


@contextlib.contextmanager
def asking(folder, source, every=7):
    """Record a program, and stand at its last line."""
    path = write(folder, source.rstrip() + "\n")
    path.write_text(f"{path.read_text()}finished = True\n")
    with Trace(record(path, every)[0]) as trace:
        asker = Asker(trace, path.read_text())
        asker.go("finished = True")
        yield asker
