"""The protocol's framing: a ``Content-Length`` header, a blank line, and so many bytes of JSON."""

import contextlib
import itertools
import json
import threading
from collections.abc import Iterator
from typing import IO, Any

import msgspec
from msgspec import Struct

MOST_BYTES = 16 << 20
_LONGEST_HEADER = 1024
Json = dict[str, Any]


class WireError(Exception):
    """The client has sent something after which no further message can be found."""


class Request(Struct):
    seq: int
    type: str
    command: str = ""
    arguments: Any = None


def _length(source: IO[bytes]) -> int | None:
    """Read a message's headers. Return None at the end of the input."""
    length = None
    while (line := source.readline(_LONGEST_HEADER)) and (line.strip() or length is None):
        name, colon, value = line.partition(b":")
        if line.strip() and not (colon and name.replace(b"-", b"").isalpha()):
            raise WireError(f"a message must start with Content-Length, and not {line[:40]!r}")
        if name.lower() != b"content-length":
            continue
        if not value.strip().isdigit() or (length := int(value)) > MOST_BYTES:
            raise WireError(f"Content-Length must be a number of at most {MOST_BYTES:,}")
    return length if line else None


def requests(source: IO[bytes]) -> Iterator[Request]:
    while (length := _length(source)) is not None:
        try:
            message = msgspec.json.decode(source.read(length), type=Request)
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise WireError(f"a message cannot be read: {error}") from None
        if message.type == "request":
            yield message


class Sender:
    """Numbers and writes messages, from any thread."""

    def __init__(self, sink: IO[bytes]) -> None:
        self._sink, self._numbers, self._lock = sink, itertools.count(1), threading.Lock()

    def _send(self, message: Json) -> None:
        # If the client has gone, the end of its requests ends the adapter.
        with self._lock, contextlib.suppress(BrokenPipeError):
            body = json.dumps({"seq": next(self._numbers), **message}).encode()
            self._sink.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self._sink.flush()

    def event(self, name: str, **body: Any) -> None:
        self._send({"type": "event", "event": name, "body": body})

    def _respond(self, request: Request, **rest: Any) -> None:
        self._send(
            {"type": "response", "request_seq": request.seq, "command": request.command, **rest}
        )

    def answer(self, request: Request, body: Json) -> None:
        self._respond(request, success=True, body=body)

    def refuse(self, request: Request, why: str) -> None:
        # A client fills in a format's braces, so the text goes in as a variable.
        error = {"id": 1, "format": "{_why}", "variables": {"_why": why}}
        error["showUser"] = request.command == "launch"
        self._respond(request, success=False, message=why, body={"error": error})
