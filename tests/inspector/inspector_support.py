"""Ways to run the command and to drive the app, as a user would."""

import asyncio
import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

from pijit_inspector.queries.trace import Trace
from pijit_inspector.views.app import InspectorApp

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = {path.stem: path for path in sorted((ROOT / "sample_traces").glob("*.pijit"))}
COMMAND = [sys.executable, "-P", "-c", "from pijit_inspector.cli.main import main; exit(main())"]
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
        await self.pilot.press(*keys.split())
        await self.pilot.pause(0)

    def sees(self, selector=None):
        """The text that is on the screen, in one pane or in all."""
        screen = self.app.screen
        strips = screen._compositor.render_strips()
        if selector is not None:
            area = (self.app.current.query(selector) or screen.query(selector)).first().region
            strips = [strip.crop(area.x, area.right) for strip in strips[area.y : area.bottom]]
        return "\n".join(strip.text for strip in strips)

    def cursor(self, selector):
        (row,) = [line for line in self.sees(selector).split("\n") if "▶" in line]
        return row


def drive(path, size, journey):
    async def run():
        with Trace(path) as trace:
            app = InspectorApp(trace)
            async with app.run_test(size=size) as pilot:
                await pilot.pause()
                await journey(User(app, pilot))
            return app

    return asyncio.run(run())
