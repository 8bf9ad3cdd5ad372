"""One served inspector: its process, and the packets between it and the page that shows it.

A packet is Textual's: ``D`` for terminal data or ``M`` for JSON, four bytes of length, and a body.
"""

import asyncio
import contextlib
import json
import os
import sys
from asyncio.subprocess import PIPE, STDOUT, Process
from collections.abc import Sequence
from typing import Any

import msgspec
from aiohttp import WSMsgType, web
from textual_serve.app_service import AppService

from pijit_inspector.cli import served
from pijit_inspector.cli.output import as_text

CLOSING_SECONDS = 5
_LONGEST_MESSAGE = 20_000
_TO_PAGE, _TO_INSPECTOR = ("copy", "download"), ("resize", "copied")


class WebSession:
    """Runs ``pijit-inspect`` with some words. ``ended`` is done once the process has gone."""

    def __init__(self, words: Sequence[str], downloads: str, place: str | None) -> None:
        self._words, self._downloads = words, downloads
        self.place = place
        """Where the user was when the inspector closed."""
        self.is_live = False
        """Whether it holds a paused program, and so must outlive its page."""
        self._page: web.WebSocketResponse | None = None
        self._process: Process | None = None
        self._size = 80, 24
        self._started = asyncio.Event()
        self.ended: asyncio.Task[int] | None = None

    async def _run(self) -> int:
        """Run the inspector to its end, and then tell the page and the terminal what it printed."""
        own, theirs = os.pipe()
        setup = served.PageSetup(theirs, self._downloads, self._size, self.place)
        try:
            self._process = process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "pijit_inspector", *self._words),
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                pass_fds=[theirs],
                env={**os.environ, served.VARIABLE: msgspec.json.encode(setup).decode()},
            )
        finally:
            os.close(theirs)
            self._started.set()
        assert process.stdout is not None
        _, printed = await asyncio.gather(self._relay(own), process.stdout.read())
        status = await process.wait()
        text = as_text(printed[-_LONGEST_MESSAGE:].decode(errors="replace").splitlines())
        print(text, end="", file=sys.stderr)
        await self._dismiss(text)
        return status

    async def _relay(self, descriptor: int) -> None:
        packets, loop = asyncio.StreamReader(), asyncio.get_running_loop()
        with open(descriptor, "rb") as pipe, contextlib.suppress(asyncio.IncompleteReadError):
            await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(packets), pipe)
            while True:
                if (kind := await packets.readexactly(1)) == b"_":  # An app begins with a line.
                    await packets.readline()
                    self._resize()
                    continue
                body = await packets.readexactly(int.from_bytes(await packets.readexactly(4)))
                await (self._show(body) if kind == b"D" else self._hear(json.loads(body)))

    async def _hear(self, note: dict[str, Any]) -> None:
        if note["type"] == "place":
            self.place = note["place"]
        elif note["type"] == "live":
            self.is_live = True
        elif note["type"] in _TO_PAGE:
            await self._show(json.dumps([note["type"], note]))

    async def _show(self, message: str | bytes) -> None:
        if self._page is not None:
            with contextlib.suppress(ConnectionError):
                is_text = isinstance(message, str)
                data = message.encode() if isinstance(message, str) else message
                await self._page.send_frame(data, WSMsgType.TEXT if is_text else WSMsgType.BINARY)

    async def _dismiss(self, why: str) -> None:
        if (page := self._page) is not None:
            await self._show(json.dumps(["ended", {"text": why}]))
            self._page = None
            await page.close()

    def _write(self, packet: bytes) -> None:
        if self._process and (stdin := self._process.stdin) and not stdin.is_closing():
            stdin.write(packet)

    def _tell(self, kind: str, **fields: object) -> None:
        self._write(AppService.encode_packet(b"M", json.dumps({**fields, "type": kind}).encode()))

    def _resize(self) -> None:
        self._tell("resize", width=self._size[0], height=self._size[1])

    async def show_in(self, page: web.WebSocketResponse, size: tuple[int, int]) -> None:
        """Serve a page until it closes. It takes the place of any other."""
        await self._dismiss("It is now shown in another page.")
        self._page, self._size = page, size
        if self.ended is None:
            self.ended = asyncio.create_task(self._run())
        else:
            self._resize()
            self._tell("attach")
        await self._started.wait()
        async for message in page:
            if message.type is not WSMsgType.TEXT:
                continue
            kind, *rest = message.json()
            if kind == "stdin":
                self._write(AppService.encode_packet(b"D", rest[0].encode(errors="replace")))
            elif kind in _TO_INSPECTOR:
                self._tell(kind, **rest[0])
            if kind == "resize":
                self._size = rest[0]["width"], rest[0]["height"]
        if self._page is page:
            self._page = None

    async def close(self) -> None:
        """Ask the inspector to quit, and kill it if it does not."""
        if self.ended is None:
            return
        await self._started.wait()
        self._tell("quit")
        if not (await asyncio.wait([self.ended], timeout=CLOSING_SECONDS))[0] and self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await asyncio.wait([self.ended], timeout=CLOSING_SECONDS)
