"""``--web``: serves the inspector on loopback, in the terminal that textual-serve's script draws.

The routes and the page are pijit's own. Those of textual-serve fetch a font from the internet, and
would let any web site or local user reach an inspector that reads and writes this user's files.
"""

import asyncio
import html
import os
import secrets
import signal
import socket
import tempfile
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

from aiohttp import web
from textual_serve.server import to_int

from pijit_inspector.cli.output import UsageError, tell, write_lines
from pijit_inspector.cli.web_session import WebSession
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import printable

LOOPBACK = "127.0.0.1"
_PAGE, _SCRIPT = Path(__file__).with_name("web.html"), Path(__file__).with_name("web.js")
_POLICY = (
    "default-src 'self'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'"
)


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        why = os.strerror(error.errno or 0).lower()  # Its own message adds the address as a tuple.
        raise UsageError(f"--port {port}: {why}; leave it out for any free port") from None


class _WebServer:
    """Gives each page an inspector of its own, or if ``is_shared`` all of them the same one."""

    def __init__(self, path: str, words: Sequence[str], downloads: str, is_shared: bool) -> None:
        self.path, self.secret = path, secrets.token_urlsafe(16)
        self._words, self._downloads = words, downloads
        self._shared = WebSession(words, downloads, None) if is_shared else None
        self._sessions: dict[str, WebSession] = {}
        """By the name of the latest page that showed each."""
        self.ended = asyncio.Event()
        self.status = 0

    def application(self) -> web.Application:
        application, root = web.Application(), f"/{self.secret}"
        routes = application.router
        routes.add_get(f"{root}/", self._page)
        routes.add_get(f"{root}/web.js", self._script)
        routes.add_get(f"{root}/ws", self._connect)
        routes.add_get(f"{root}/download/{{token:[0-9a-f]+}}", self._download, allow_head=False)
        routes.add_static(f"{root}/static", str(files("textual_serve") / "static"))
        routes.add_get("/{other:.*}", self._refuse)
        return application

    async def _refuse(self, _: web.Request) -> web.Response:
        raise web.HTTPForbidden(text="Open the whole address that pijit-inspect printed.")

    async def _page(self, request: web.Request) -> web.Response:
        if not (self._shared or os.path.exists(self.path)):
            raise web.HTTPNotFound(text=f"{printable(self.path)} is no longer there.")
        title, host = html.escape(printable(Path(self.path).name)), html.escape(request.host)
        page = Template(_PAGE.read_text("utf-8"))
        return web.Response(
            text=page.substitute(title=title, host=host, secret=self.secret),
            content_type="text/html",
            headers={"Content-Security-Policy": _POLICY},
        )

    async def _script(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(_SCRIPT)

    async def _download(self, request: web.Request) -> web.Response:
        """Serve a saved file once, and leave no copy of it."""
        path = Path(self._downloads, request.match_info["token"])
        if not path.is_file():
            raise web.HTTPNotFound(text="It has been downloaded already. Save it again.")
        file = path.open("rb")  # The response closes it.
        path.unlink()
        headers = {"Content-Disposition": "attachment", "Cache-Control": "no-store"}
        return web.Response(body=file, content_type="application/octet-stream", headers=headers)

    async def _session_after(self, earlier: WebSession | None) -> WebSession:
        """Return the session for a page, which may have been loaded in place of another."""
        if earlier is None:
            return WebSession(self._words, self._downloads, None)
        if earlier.is_live and earlier.ended and not earlier.ended.done():
            return earlier
        await earlier.close()
        return WebSession(self._words, self._downloads, earlier.place)

    async def _connect(self, request: web.Request) -> web.WebSocketResponse:
        page, asked = web.WebSocketResponse(heartbeat=15), request.query
        await page.prepare(request)
        earlier = self._sessions.get(asked.get("after", ""))
        session = self._shared or await self._session_after(earlier)
        self._sessions[asked.get("page") or secrets.token_hex(8)] = session
        size = to_int(asked.get("width", ""), 80), to_int(asked.get("height", ""), 24)
        showing = asyncio.create_task(session.show_in(page, size))
        if self._shared:
            await asyncio.sleep(0)  # Now it has been started.
            assert session.ended is not None
            session.ended.add_done_callback(self._end_with)
        try:
            await showing
        finally:
            if not (self._shared or session.is_live):
                await session.close()
        return page

    def _end_with(self, inspector: asyncio.Task[int]) -> None:
        if not self.ended.is_set():
            self.status = status if (status := inspector.result()) >= 0 else 128 - status
            self.ended.set()

    async def close_sessions(self) -> None:
        await asyncio.gather(*(each.close() for each in set(self._sessions.values())))


async def _serve(listener: socket.socket, site: _WebServer) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, site.ended.set)
    runner = web.AppRunner(site.application(), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        tell(f"serving {site.path} until Ctrl-C. Open this address in a browser:")
        write_lines([f"http://{LOOPBACK}:{listener.getsockname()[1]}/{site.secret}/"])
        await site.ended.wait()
        await site.close_sessions()
    finally:
        await runner.cleanup()
    return site.status


def serve_command(listener: socket.socket, path: str, words: Sequence[str], is_shared: bool) -> int:
    """Serve ``pijit-inspect`` with these words. A shared one ends it, and gives its status."""
    with listener, tempfile.TemporaryDirectory(prefix="pijit-") as downloads:
        return asyncio.run(_serve(listener, _WebServer(path, words, downloads, is_shared)))


def serve(listener: socket.socket, trace: Trace) -> None:
    is_input = trace.path == "-" or trace.path.startswith(("/dev/stdin", "/dev/fd/"))
    if is_input or Path(trace.path).is_fifo():
        listener.close()
        raise UsageError(f"{trace.path}: --web reads it again for each page, so give a file")
    source = [] if trace.source_folder is None else [f"--source={trace.source_folder}"]
    serve_command(listener, trace.path, [*source, "--", trace.path], is_shared=False)
