"""Ways to run the command and to drive the app, as a user would."""

import asyncio
import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from textual import events
from textual.app import App

from pijit.errors import TraceError
from pijit_inspector.queries.diagnostics import overview
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import finish_deferred, notation_named
from pijit_inspector.ui.shell.app import InspectorApp

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = {path.stem: path for path in sorted((ROOT / "sample_traces").glob("*.pijit"))}
COMMAND = [sys.executable, "-P", "-c", "from pijit_inspector.cli.main import main; exit(main())"]
FROZEN = ROOT / "tests" / "inspector" / "frozen.pijit"
SMALL, LARGE = (80, 24), (200, 50)
HOSTILE = "\x1b]0;title\x07\x9b31m[bold]a[/b]"


def inspect(*words, cwd=None, **options):
    command = [*COMMAND, *map(str, words)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120, **options)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def line_of(trace, words):
    (number,) = [n for n, line in enumerate(trace.files[0].text.split("\n"), 1) if words in line]
    return number


def tampered(source, folder, sql):
    copy = Path(shutil.copy(source, folder / "tampered.pijit"))
    with contextlib.closing(sqlite3.connect(copy)) as db:
        db.execute(sql)
        db.commit()
    return copy


def rewritten(source, folder, kind, change):
    """A copy in which ``change`` has edited each record of one kind."""
    copy = Path(shutil.copy(source, folder / "rewritten.pijit"))
    with contextlib.closing(sqlite3.connect(copy)) as db:
        for id, body in db.execute("SELECT id, body FROM records WHERE kind=?", [kind]).fetchall():
            change(record := json.loads(body))
            sql = "UPDATE records SET body=? WHERE kind=? AND id=?"
            db.execute(sql, [json.dumps(record).encode(), kind, id])
        db.commit()
    return copy


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.trace = app, pilot, app.trace

    async def press(self, keys):
        """All at once, as type-ahead arrives."""
        for key in keys.split():
            self.app.post_message(events.Key(key, " " if key == "space" else None))
        await self.settle()

    async def type(self, text):
        await self.press(" ".join(char.replace(" ", "space") for char in text))

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    async def settle(self):
        """Once for the keys, and once for the panes that they have mounted."""
        await self.pilot.pause(0)
        while self.app.runner.state:
            await self.pilot.pause(0.01)
        await self.pilot.pause(0)

    async def wait_for(self, words, name=None):
        deadline = time.monotonic() + 40
        while words not in self.sees(name):
            assert time.monotonic() < deadline, f"{words!r} did not appear in:\n{self.sees()}"
            await self.pilot.pause(0.02)
        await self.settle()

    def pane(self, name):
        (found,) = [
            each for each in self.app.screen._compositor.visible_widgets if each.name == name
        ]
        return found

    def sees(self, name=None):
        """The text that is on the screen, in one pane or in all."""
        strips = self.app.screen._compositor.render_strips()
        if name is not None:
            area = self.pane(name).region
            strips = [strip.crop(area.x, area.right) for strip in strips[area.y : area.bottom]]
        return "\n".join(strip.text for strip in strips)

    def reads(self, name):
        """A pane's sentences, however they are wrapped."""
        return " ".join(" ".join(row[1:-1] for row in self.sees(name).split("\n")[1:-1]).split())

    def cursor(self, name):
        (row,) = [line for line in self.sees(name).split("\n") if "▶" in line]
        return row

    def place_of(self, name, words):
        rows = enumerate(self.sees(name).split("\n"))
        return next((row.index(words), y) for y, row in rows if words in row)

    async def click(self, name, words, times=1):
        await self.pilot.click(self.pane(name), offset=self.place_of(name, words), times=times)
        await self.settle()

    async def go_to_finding(self, words):
        """Findings come by the time that they cost, so a new recording has them in any order."""
        await self.press("1")
        texts = [f"{each.kind} {each.what}" for each in overview.findings_of(self.trace)]
        self.pane("findings").move_to(next(n for n, text in enumerate(texts) if words in text))
        await self.settle()

    async def go_to_line(self, words):
        self.pane("source").move_to(line_of(self.trace, words) - 1)
        await self.settle()


class _TestedApp(InspectorApp):
    def _handle_exception(self, error):
        """Let Textual fail the test at once on a bug. Damage closes the app as usual."""
        handler = InspectorApp if isinstance(error, TraceError) else App
        handler._handle_exception(self, error)


def drive_open(trace, size, journey, program=None, **more):
    async def run():
        app = _TestedApp(trace, program, **more)
        async with app.run_test(size=size) as pilot:
            user = User(app, pilot)
            await user.settle()
            await journey(user)
        return app

    return asyncio.run(run())


def drive(path, size, journey, program=None, waits_for_values=True, **more):
    with Trace(path, notation_named) as trace:
        if waits_for_values and trace.unsearched:
            finish_deferred(trace)
        return drive_open(trace, size, journey, program, **more)
