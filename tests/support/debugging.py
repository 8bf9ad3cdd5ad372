"""Drives a script under the live debugger with no interface."""

import contextlib
import io
import os
import select

import numpy as np

from pijit_inspector.cli.launch import ScriptJob
from pijit_inspector.live.debugger import Debugger
from pijit_inspector.live.goals import Aim
from pijit_inspector.live.messages import AtVisit, Notice
from pijit_inspector.live.program import Debuggee
from pijit_inspector.queries.navigation.navigator import Navigator
from pijit_inspector.queries.run import stops
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.timeline import timeline_of
from pijit_inspector.queries.store.trace import Trace

PATIENCE = 60


class Session:
    def __init__(self, program, trace):
        self.program, self.trace, self.notices = program, trace, []
        self.debugger = Debugger(program, Navigator(trace))
        self.pause = self.wait()

    def wait(self):
        """Return the next thing that the user would be shown, or None at the script's end."""
        program = self.program
        while True:
            ready = select.select([program.channel, program.terminal], [], [], PATIENCE)[0]
            assert ready, self.output
            program.read_output()
            if program.channel not in ready:
                continue
            if (report := program.read_report()) is None:
                while not program.has_ended():
                    program.read_output()
                self.trace.catch_up()
                return None
            if isinstance(shown := self.debugger.hear(report), Notice):
                self.notices.append(shown.text)
            elif shown is not None:
                if isinstance(shown, AtVisit):
                    self.pause = shown
                return shown

    @property
    def output(self):
        return "\n".join(line.rstrip("\r") for line in self.program.output)

    @property
    def place(self):
        return self.pause.visit.line, self.pause.visit.number

    def cursor(self, visit=None):
        cursor = Cursor(timeline_of(self.trace))
        cursor.seek_visit(visit or self.pause.visit)
        return cursor

    def set(self, *texts):
        """Replace the breakpoints."""
        cursor = self.cursor()
        place = lambda line: (cursor.visit.file, int(line))  # noqa: E731
        self.debugger.stops[:] = [stops.parse(text, cursor, place) for text in texts]

    def run_to(self, *texts):
        self.set(*texts)
        self.debugger.go_on(Aim())
        return self.wait()

    def count_plain_visits(self, line):
        """Return a function that gives how often plain Python has since visited a line."""
        self.value(f"from pijit.auto.visits import line_at; heard{line} = []")
        self.value(f"line_at(__file__, {line}).watch(lambda *_: heard{line}.append(1))")
        return lambda: int(self.value(f"len(heard{line})"))

    def move(self, goal):
        self.debugger.go_on(goal(self.cursor()))
        assert self.wait(), self.output
        return self.place

    def ask(self, text, depth=-1):
        self.debugger.evaluate(text, depth)
        return self.wait()

    def value(self, text, depth=-1):
        """Return an array, or else the text of the answer."""
        answer = self.ask(text, depth)
        assert not answer.is_error, answer.lines
        return np.load(io.BytesIO(answer.array)) if answer.array else "\n".join(answer.lines)


@contextlib.contextmanager
def debugged(script, *arguments, backend=None, first_stop=None, **options):
    job = ScriptJob(str(script), list(arguments), f"{script}.pijit", [], backend, False)
    job = job._replace(**options)
    with Debuggee(job.command, dict(os.environ)) as program:
        program.first_stop = first_stop
        assert program.wait_for_trace(), program.output
        with Trace(job.out, values_apart=job.values_apart) as trace:
            yield Session(program, trace)
