"""``--web``: serves the inspector on loopback. textual-serve starts one for each open page.

The routes and the page are pijit's own. Those of textual-serve fetch a font from the internet, and
would let any web site or local user reach an inspector that reads and writes this user's files.
"""

import asyncio
import html
import os
import secrets
import shlex
import signal
import socket
import sys
from pathlib import Path
from string import Template

from aiohttp import web
from textual_serve.server import Server

from pijit_inspector.cli.output import UsageError, tell, write_lines
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import printable

LOOPBACK = "127.0.0.1"
CLOSING_SECONDS = 5
_PAGE = Path(__file__).with_name("web.html")
_POLICY = (
    "default-src 'self'; script-src 'self' 'nonce-{}'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'"
)


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        why = os.strerror(error.errno or 0).lower()  # Its own message adds the address as a tuple.
        raise UsageError(f"--port {port}: {why}; leave it out for any free port") from None


class _WebServer:
    def __init__(self, path: str, source: str | None = None) -> None:
        self.path, self.secret = path, secrets.token_urlsafe(16)
        options = [] if source is None else [f"--source={source}"]
        command = shlex.join([sys.executable, "-P", "-m", "pijit_inspector", *options, "--", path])
        self._server = Server(f"exec {command}")  # A shell reads this, and then makes way.
        self._sessions: set[asyncio.Task[web.WebSocketResponse]] = set()

    def application(self) -> web.Application:
        application = web.Application()
        application.router.add_get(f"/{self.secret}/", self._page)
        application.router.add_get(f"/{self.secret}/ws", self._session)
        application.router.add_static(f"/{self.secret}/static", self._server.statics_path)
        application.router.add_get("/{other:.*}", self._refuse)
        return application

    async def _refuse(self, _: web.Request) -> web.Response:
        raise web.HTTPForbidden(text="Open the whole address that pijit-inspect printed.")

    async def _page(self, request: web.Request) -> web.Response:
        if not os.path.exists(self.path):  # textual-serve would leave the page waiting.
            raise web.HTTPNotFound(text=f"{printable(self.path)} is no longer there.")
        title, host = html.escape(printable(Path(self.path).name)), html.escape(request.host)
        page = Template(_PAGE.read_text("utf-8"))
        return web.Response(
            text=page.substitute(title=title, host=host, secret=self.secret),
            content_type="text/html",
            headers={"Content-Security-Policy": _POLICY.format(self.secret)},
        )

    async def _session(self, request: web.Request) -> web.WebSocketResponse:
        self._sessions.add(task := asyncio.create_task(self._server.handle_websocket(request)))
        task.add_done_callback(self._sessions.discard)
        return await task

    async def close_sessions(self) -> None:
        """Cancel the sessions, and wait while textual-serve asks their inspectors to quit."""
        for task in self._sessions:
            task.cancel()
        if self._sessions:
            await asyncio.wait(self._sessions, timeout=CLOSING_SECONDS)


async def _serve(listener: socket.socket, site: _WebServer) -> None:
    ended = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, ended.set)
    runner = web.AppRunner(site.application(), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        tell(f"serving {site.path} until Ctrl-C. Open this address in a browser:")
        write_lines([f"http://{LOOPBACK}:{listener.getsockname()[1]}/{site.secret}/"])
        await ended.wait()
        await site.close_sessions()
    finally:
        await runner.cleanup()


def serve(listener: socket.socket, trace: Trace) -> None:
    with listener:
        is_input = trace.path == "-" or trace.path.startswith(("/dev/stdin", "/dev/fd/"))
        if is_input or Path(trace.path).is_fifo():
            raise UsageError(f"{trace.path}: --web reads it again for each page, so give a file")
        asyncio.run(_serve(listener, _WebServer(trace.path, trace.source_folder)))
