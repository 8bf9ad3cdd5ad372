"""``--web``: real servers on loopback, and a real browser."""

import asyncio
import base64
import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import aiohttp
import psutil
import pytest

import browser
from inspector_support import COMMAND, SAMPLES, write
from pijit_inspector.cli.main import main

ODD_NAME = """-a b'"$(touch made);`touch made`<i>[b]$x.pijit"""
ESCAPES = re.compile(r"\x1b\[[\d;?$]*[a-zA-Z]")


@contextlib.contextmanager
def serving(folder, *words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *words], cwd=folder, process_group=0, **pipes) as server:
        try:
            address = server.stdout.readline().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{22}/", address), (
                server.stderr.read()
            )
            yield server, address
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


async def ends(process):
    async with asyncio.timeout(browser.PATIENCE):
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                await asyncio.sleep(0.02)


async def first_screen(connection):
    drawn = b""
    while b"Overview" not in drawn:
        drawn += await connection.receive_bytes(timeout=browser.PATIENCE)


@browser.needs_chromium
@pytest.mark.slow
def test_a_browser_drives_the_inspector_and_asks_no_other_host(tmp_path):
    shutil.copy(SAMPLES["attention"], tmp_path / ODD_NAME)

    async def journey(server, address):
        async with browser.page(address, tmp_path / "profile") as page:

            def screen():
                frames = (
                    each["response"] for each in page.events("Network.webSocketFrameReceived")
                )
                drawn = b"".join(
                    base64.b64decode(x["payloadData"]) for x in frames if x["opcode"] == 2
                )
                return ESCAPES.sub("", drawn.decode(errors="replace"))

            await page.until(lambda: "7 Timeline" in screen() and ODD_NAME in screen())
            assert await page.evaluate("document.title") == f"{ODD_NAME} · pijit-inspect"
            assert await page.evaluate("document.querySelectorAll('i').length") == 0
            assert "cycles come from a model" not in screen()
            await page.press("7")
            await page.until(lambda: "cycles come from a model" in screen())

            asked = [each["request"]["url"] for each in page.events("Network.requestWillBeSent")]
            assert len(asked) >= 3 and all(each.startswith(address) for each in asked)
            logged = [each["entry"] for each in page.events("Log.entryAdded")]
            assert [each for each in logged if each["level"] == "error"] == []
            assert page.events("Runtime.exceptionThrown") == []

            (inspector,) = psutil.Process(server.pid).children(recursive=True)
            await page.press("q")
            await page.until(lambda: page.events("Network.webSocketClosed"))
            await ends(inspector)
            assert "Open it again" in await page.evaluate("document.body.innerText")
            assert server.poll() is None

    with serving(tmp_path, "--web", "--", ODD_NAME) as served:
        asyncio.run(journey(*served))
    assert sorted(os.listdir(tmp_path)) == [ODD_NAME, "profile"]


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 0), (os.kill, signal.SIGTERM, 0), (os.kill, signal.SIGKILL, -9)],
    ids=["ctrl-c", "terminated", "killed"],
)
@pytest.mark.slow
def test_no_inspector_outlives_the_server(tmp_path, send, number, status):
    async def journey(server, address):
        async with aiohttp.ClientSession() as client, client.ws_connect(f"{address}ws") as session:
            await first_screen(session)
            (inspector,) = psutil.Process(server.pid).children(recursive=True)
            send(server.pid, number)
            async for _ in session:
                pass
            await ends(inspector)

    with serving(tmp_path, "demo", "softmax", "--web") as (server, address):
        asyncio.run(journey(server, address))
        output, messages = server.communicate(timeout=browser.PATIENCE)
    assert (server.returncode, output, messages.count("\n")) == (status, "", 1), messages


@pytest.mark.slow
def test_a_traced_script_is_served_on_loopback_to_whoever_has_the_address(tmp_path):
    script = "import pijit\npijit.jit(lambda n: n + 1, backend='numpy')(1)\nraise SystemExit(3)"
    write(tmp_path / "script.py", script)

    async def statuses(*addresses):
        async with aiohttp.ClientSession() as client:
            return [(await client.get(each)).status for each in addresses]

    with serving(tmp_path, "trace", "script.py", "--web") as (server, address):
        (listener,) = psutil.Process(server.pid).net_connections()
        assert listener.laddr == ("127.0.0.1", urlsplit(address).port)
        root = f"http://{urlsplit(address).netloc}/"
        assert asyncio.run(statuses(address, root, f"{root}ws", f"{root}x/ws")) == [200, *[403] * 3]
        (tmp_path / "script.pijit").unlink()
        assert asyncio.run(statuses(address)) == [404]
        server.send_signal(signal.SIGINT)
        assert server.wait(browser.PATIENCE) == 3


def test_what_cannot_be_served_is_refused_at_once(tmp_path, monkeypatch, capsys):
    def refused(*words):
        assert main(list(map(str, words))) == 2
        output, message = capsys.readouterr()
        assert (output, message.count("\n")) == ("", 1)
        return message

    monkeypatch.chdir(tmp_path)
    script = write(tmp_path / "script.py", "open('ran', 'w')")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refused("trace", script, "--web", "--port", port)
    assert f"--port {port}: address already in use" in message
    assert "the last port is 65535" in refused("demo", "--web", "--port", 65536)
    assert "--port goes with --web" in refused("demo", "--port", port)
    assert "--no-ui" in refused("trace", script, "--web", "--no-ui")
    assert "missing.pijit: no such file" in refused("missing.pijit", "--web")
    reader, writer = os.pipe()
    os.write(writer, b'[{"ph": "X", "name": "a", "ts": 0, "dur": 1, "pid": 1, "tid": 1}]')
    os.close(writer)
    assert "give a file" in refused(f"/dev/fd/{reader}", "--web")
    os.close(reader)
    monkeypatch.setitem(sys.modules, "textual_serve", None)
    assert "pip install textual-serve" in refused("trace", script, "--web")
    assert os.listdir(tmp_path) == ["script.py"]
