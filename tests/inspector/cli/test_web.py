"""``--web``: real servers on loopback, and a real browser."""

import asyncio
import contextlib
import json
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


async def copies_and_pastes(page):
    await page.press("4")
    await page.draws("Stages")
    await page.press("ctrl+c")
    await page.draws("Copied ")
    await page.press("8")
    await page.draws("Compare with")
    await page.press("ctrl+v")
    await page.draws("{   %0 = input")  # Two lines are joined.
    await page.press("ctrl+c")
    await page.evaluate("navigator.clipboard.writeText = () => Promise.reject(Error('no'))")
    await page.press("y")
    await page.draws("Not copied: the browser refused")
    assert "Copied" not in await page.evaluate("drawn")


async def downloads(page):
    await page.press("7 e")
    await page.draws("Download schedule.txt")
    await page.press("a . j s o n Enter")
    await page.draws("Sent a.json to the browser's downloads")
    assert json.loads((await page.downloaded("a.json")).read_text())["stage"] == "schedule"


async def keeps_its_keys_and_its_place(page):
    corner = [await page.evaluate(f"inner{each} - 1") for each in ("Width", "Height")]
    await page.click(*corner)
    await page.press("2 ] B b r e a k Enter 3")
    await page.draws("Calls")
    await page.press("alt+ArrowLeft")
    await page.draws("Bytecode")
    await page.reload()
    for words in ("Bytecode", "2/4"):
        await page.draws(words)
    await page.press("B")
    await page.draws("enter clears it")
    await page.press("ctrl+c")


@pytest.mark.parametrize("launch", browser.BOTH)
@pytest.mark.slow
def test_a_browser_drives_the_inspector_and_asks_no_other_host(tmp_path, launch):
    shutil.copy(SAMPLES["attention"], tmp_path / ODD_NAME)

    async def journey(server, address):
        async with launch(address, tmp_path / "profile") as page:
            await page.draws(ODD_NAME)
            assert await page.evaluate("document.title") == f"{ODD_NAME} · pijit-inspect"
            assert await page.evaluate("document.querySelectorAll('i').length") == 0
            await page.press("7")
            await page.draws("cycles come from a model")
            for part in (copies_and_pastes, downloads, keeps_its_keys_and_its_place):
                await part(page)
                assert await page.evaluate("errors.join()") == ""
            names = "performance.getEntriesByType('resource').map(x => x.name).join(' ')"
            asked = (await page.evaluate(names)).split()
            assert len(asked) >= 3 and all(each.startswith(address) for each in asked)
            logged = [each["entry"] for each in page.events("Log.entryAdded")]
            assert [each for each in logged if each["level"] == "error"] == []

            (inspector,) = psutil.Process(server.pid).children(recursive=True)
            await page.press("q")
            await page.holds("document.body.innerText", "Open it again")
            await ends(inspector)
            (tmp_path / ODD_NAME).write_bytes(SAMPLES["attention"].read_bytes()[:9000])
            await page.reload()
            await page.holds("document.body.innerText", f"{ODD_NAME}: ")
            text = await page.evaluate("document.body.innerText")
            assert "damaged" in text and "Opening" not in text and server.poll() is None

    with serving(tmp_path, "--web", "--", ODD_NAME) as served:
        asyncio.run(journey(*served))
    assert sorted(os.listdir(tmp_path)) == [ODD_NAME, "profile"]


@browser.needs_chromium
@pytest.mark.slow
def test_a_debugged_program_outlives_a_reload_and_gives_its_status(tmp_path):
    script = """
        import os
        import numpy as np
        squares = np.arange(4) ** 2
        print("inherited", sorted(x for x in os.environ if "TEXTUAL" in x or "PAGE" in x[-4:]))
        open("runs", "a").write("x")
        raise SystemExit(3)
    """
    write(tmp_path / "script.py", script)

    async def journey(server, address):
        async with browser.chromium(address, tmp_path / "profile") as page:
            await page.draws("i64[4]")
            await page.reload()
            for words in ("paused", "inherited []", "i64[4]"):
                await page.draws(words)
            await page.press("c")
            await page.draws("ended with status 3")
            await page.press("q")
            await page.holds("document.body.innerText", "has closed")

    with serving(tmp_path, "debug", "script.py", "--web", "--to", "6") as (server, address):
        asyncio.run(journey(server, address))
        assert server.wait(browser.PATIENCE) == 3
    assert (tmp_path / "runs").read_text() == "x"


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
