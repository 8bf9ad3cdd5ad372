"""Headless Chromium and Firefox, driven over their own protocols, for pages that tests serve."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import shutil
import signal

import aiohttp
import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium")
needs_firefox = pytest.mark.skipif(FIREFOX is None, reason="needs firefox")
PATIENCE = 60
# The terminal is drawn on a canvas, so its text is taken from the socket.
_WATCHING = r"""() => {
  Object.assign(window, { drawn: "", errors: [] });
  addEventListener("error", (event) => errors.push(event.message));
  addEventListener("unhandledrejection", (event) => errors.push(String(event.reason)));
  addEventListener("securitypolicyviolation", (event) => errors.push(event.violatedDirective));
  window.WebSocket = class extends WebSocket {
    constructor(address) {
      super(address);
      this.addEventListener("message", ({ data }) => {
        if (typeof data === "string") return;
        drawn += new TextDecoder().decode(data).replace(/\x1b\[[\d;?$]*[a-zA-Z]/g, "");
      });
    }
  };
}"""
# Each key's number in Chromium's protocol, and its character in WebDriver's.
_KEYS = {"Enter": (13, "\ue006"), "Escape": (27, "\ue00c"), "ArrowLeft": (37, "\ue012")}
_MODIFIERS = {"alt": (1, "\ue00a"), "ctrl": (2, "\ue009")}


def command(profile):
    off = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{each}" for each in off)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    return [CHROMIUM, *flags, f"--user-data-dir={profile}"]


class Page:
    """One tab. What it downloads goes to the folder ``downloads``."""

    def __init__(self, socket, downloads):
        self.socket, self.numbers, self.received = socket, itertools.count(), []
        self.downloads = downloads

    async def ask(self, method, **params):
        number = next(self.numbers)
        await self.socket.send_json({"id": number, "method": method, "params": params})
        while (answer := await self.socket.receive_json(timeout=PATIENCE)).get("id") != number:
            self.received.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def events(self, method):
        return [each["params"] for each in self.received if each.get("method") == method]

    async def holds(self, expression, words):
        async with asyncio.timeout(PATIENCE + 5) as limit:
            while words not in (text := await self.evaluate(expression) or ""):
                assert asyncio.get_running_loop().time() < limit.when() - 5, (
                    f"{words} is not in {text[-900:]}"
                )
                await asyncio.sleep(0.05)

    async def draws(self, words):
        """Wait until some words have been drawn since the last keys."""
        await self.holds("window.drawn", words)

    async def press(self, keys):
        await self.evaluate("drawn = ''")
        for each in keys.split():
            modifier, _, key = each.rpartition("+")
            await self._press(modifier, key)

    async def downloaded(self, name):
        """Both browsers write under another name first, beside an empty file or none."""
        path = self.downloads / name
        async with asyncio.timeout(PATIENCE):
            while not (path.exists() and path.stat().st_size):
                await asyncio.sleep(0.05)
        return path


class ChromiumPage(Page):
    async def open(self, address):
        for domain in ("Network", "Log", "Runtime", "Page"):
            await self.ask(f"{domain}.enable")
        await self.ask("Page.addScriptToEvaluateOnNewDocument", source=f"({_WATCHING})()")
        folder = str(self.downloads)
        await self.ask("Browser.setDownloadBehavior", behavior="allow", downloadPath=folder)
        await self.ask("Page.navigate", url=address)

    async def evaluate(self, expression):
        answer = await self.ask("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer["result"].get("value")

    async def _press(self, modifier, key):
        code = _KEYS[key][0] if key in _KEYS else ord(key.upper()) if key.isalnum() else 0
        event = {"key": key, "windowsVirtualKeyCode": code}
        if modifier:
            event["modifiers"] = _MODIFIERS[modifier][0]
        elif key not in _KEYS:
            event["text"] = key
        for kind in ("keyDown", "keyUp"):
            await self.ask("Input.dispatchKeyEvent", type=kind, **event)

    async def click(self, x, y):
        for kind in ("mousePressed", "mouseReleased"):
            await self.ask(
                "Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1
            )

    async def reload(self):
        loads = len(self.events("Page.loadEventFired"))
        await self.ask("Page.reload")
        async with asyncio.timeout(PATIENCE):
            while len(self.events("Page.loadEventFired")) == loads:
                self.received.append(await self.socket.receive_json())


class FirefoxPage(Page):
    async def open(self, address):
        await self.ask("session.new", capabilities={})
        await self.ask("script.addPreloadScript", functionDeclaration=_WATCHING)
        self.context = (await self.ask("browsingContext.create", type="tab"))["context"]
        await self.ask(
            "browsingContext.navigate", context=self.context, url=address, wait="complete"
        )

    async def evaluate(self, expression):
        target = {"context": self.context}
        answer = await self.ask(
            "script.evaluate", expression=expression, target=target, awaitPromise=False
        )
        return answer.get("result", {}).get("value")

    async def _act(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        await self.ask("input.performActions", context=self.context, actions=[source])

    async def _press(self, modifier, key):
        values = [_MODIFIERS[modifier][1]] if modifier else []
        values.append(_KEYS[key][1] if key in _KEYS else key)
        down = [{"type": "keyDown", "value": each} for each in values]
        await self._act("key", down + [{"type": "keyUp", "value": x} for x in reversed(values)])

    async def click(self, x, y):
        buttons = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        await self._act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *buttons])

    async def reload(self):
        await self.ask("browsingContext.reload", context=self.context, wait="complete")


@contextlib.asynccontextmanager
async def _running(words, announcement):
    """Start a browser, and give a client and the host and port at which the browser listens."""
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    browser = await asyncio.create_subprocess_exec(
        *words, stdout=nowhere, stderr=pipe, start_new_session=True
    )
    try:
        async with asyncio.timeout(PATIENCE):
            await browser.stderr.readuntil(announcement)
            host = re.match(r"ws://([^/\s]+)", (await browser.stderr.readline()).decode())[1]
        async with aiohttp.ClientSession() as client:
            yield client, host
    finally:
        os.killpg(browser.pid, signal.SIGKILL)
        await browser.communicate()


@contextlib.asynccontextmanager
async def chromium(address, profile):
    flags = ["--remote-debugging-port=0", "--window-size=1000,800", "about:blank"]
    async with _running([*command(profile), *flags], b"DevTools listening on ") as (client, host):
        tab = await (await client.put(f"http://{host}/json/new")).json()
        async with client.ws_connect(tab["webSocketDebuggerUrl"], max_msg_size=0) as socket:
            page = ChromiumPage(socket, profile / "downloads")
            await page.open(address)
            yield page


@contextlib.asynccontextmanager
async def firefox(address, profile):
    (downloads := profile / "downloads").mkdir(parents=True)
    settings = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,  # It then reaches no host that has a name.
    }
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items())
    (profile / "user.js").write_text("".join(lines))
    words = [FIREFOX, "--headless", "--no-remote", "--profile", profile]
    words += ["--window-size", "1000,800", "--remote-debugging-port", "0", "about:blank"]
    async with (
        _running(words, b"WebDriver BiDi listening on ") as (client, host),
        client.ws_connect(f"ws://{host}/session", max_msg_size=0) as socket,
    ):
        page = FirefoxPage(socket, downloads)
        await page.open(address)
        yield page


BOTH = [pytest.param(chromium, marks=needs_chromium), pytest.param(firefox, marks=needs_firefox)]
