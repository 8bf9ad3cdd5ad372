"""The browser page that a served inspector draws in, and copies and saves to.

It talks to ``cli/web_session.py`` in the packets of Textual's web driver.
"""

import os
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

from textual.app import App
from textual.drivers.web_driver import WebDriver

from pijit_inspector.ui.widgets.outbox import Outbox
from pijit_inspector.ui.widgets.text import Styled, plain

_TAKES_THE_SCREEN = "\x1b[?1049h\x1b[?25l"


class _PageDriver(WebDriver):
    """Writes to a pipe of its own, so that nothing printed can be mistaken for a packet."""

    def __init__(self, page: "Page", app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._page, page.driver = page, self
        self._write = partial(self._send, page.packets)

    @staticmethod
    def _send(packets: BinaryIO, packet: bytes) -> int:
        try:
            return packets.write(packet)
        finally:
            packets.flush()

    def on_meta(self, packet_type: str, payload: dict[str, object]) -> None:
        if packet_type == "copied":
            self._app.call_later(self._page.report_copy, payload)
        elif packet_type == "attach":
            self._app.call_later(self._set_up_again)
        else:
            super().on_meta(packet_type, payload)

    def _set_up_again(self) -> None:
        """Prepare a new page's terminal, and draw all of it."""
        self.write(_TAKES_THE_SCREEN)
        self._enable_mouse_support()
        self._enable_bracketed_paste()
        self._app.screen.refresh()


class Page(Outbox):
    """``packets`` leads to the server, which serves the files in ``downloads`` once each."""

    def __init__(self, packets: BinaryIO, downloads: str) -> None:
        self.packets, self._downloads = packets, downloads
        self.driver: _PageDriver | None = None

    def driver_for(self, tell: Callable[[str], None]) -> Any:
        """Return what Textual takes for a driver's class. ``tell`` shows a message."""
        self._tell = tell
        return partial(_PageDriver, self)

    def send(self, kind: str, **fields: object) -> None:
        assert self.driver is not None
        self.driver.write_meta({"type": kind, **fields})

    def copy(self, text: str, what: str) -> None:
        self.send("copy", text=text, what=what)

    def report_copy(self, answer: dict[str, object]) -> None:
        if answer["done"]:
            self._tell(f"Copied {answer['what']}.")
        else:
            self._tell("Not copied: the browser refused the clipboard. Press e to download it.")

    def exists(self, name: str) -> bool:
        return False

    def offer(self, name: str) -> Styled:
        return plain("Download ", os.path.basename(name))

    def save(self, name: str, what: str, write: Callable[[str], object]) -> str:
        name = os.path.basename(name)
        token = secrets.token_hex(16)
        # A writer may choose its format by the suffix.
        draft = os.path.join(self._downloads, f"{token}.{name.rpartition('.')[2][:8]}")
        write(draft)
        os.rename(draft, os.path.join(self._downloads, token))
        self.send("download", token=token, name=name)
        return f"Sent {name} to the browser's downloads: {what}."
