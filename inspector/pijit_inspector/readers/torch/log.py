"""Splits a log into records, piece by piece. A record is a header and its tab-indented payload."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from pijit_inspector.readers.files import InputFile, Unreadable

MAX_RECORD_CHARACTERS = 1 << 28
_RECORD_END = re.compile(r"\n(?!\t)")
_PREFIX = re.compile(r"\S{0,30}[A-Z]\d{4} [\d:.]{8,20} +\d+ .{1,400}?:\d+\] (?=\{)")
_TIMING, _CHECKSUM_COLUMNS = '] {"chromium_event"', 34
_ENVELOPE = frozenset(
    ["frame_id", "frame_compile_id", "attempt", "compiled_autograd_id", "rank", "has_payload"]
)


class Record(NamedTuple):
    kind: str
    header: dict[str, Any]
    payload: str


def decoded(text: str) -> Any:
    """Python writes NaN and lone surrogates, which only its own slower parser takes."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)


def _texts(file: InputFile) -> Iterator[str]:
    """The last is what follows the last newline that ends a record."""
    held: list[str] = []
    size, newline = 0, ""
    for block in file.blocks():
        block = newline + block
        block, newline = (block[:-1], "\n") if block.endswith("\n") else (block, "")
        *ended, rest = _RECORD_END.split(block)
        if ended:
            yield "".join([*held, ended[0]])
            yield from ended[1:]
            held, size = [], 0
        held.append(rest)
        if (size := size + len(rest)) > MAX_RECORD_CHARACTERS:
            raise Unreadable(f"a record is past the limit of {MAX_RECORD_CHARACTERS >> 20} MiB")
    yield "".join(held)


class Log:
    def __init__(self, file: InputFile, unknown: Counter[str]) -> None:
        self._file, self._unknown = file, unknown
        self.altered = 0
        """How many payloads do not match their checksums."""
        self.is_cut = False
        self._timing: tuple[str, dict[str, Any]] = ("", {})

    def _header(self, line: str) -> tuple[str | None, dict[str, Any]]:
        try:
            header = decoded(line[prefix.end() :]) if (prefix := _PREFIX.match(line)) else {}
        except (ValueError, RecursionError):
            header = {}
        return next((key for key in header if key not in _ENVELOPE), None), header

    def _parse(self, text: str) -> tuple[Record | None, bool]:
        """Also says whether it is as it was written."""
        line, _, indented = text.partition("\n\t")
        if (start := line.find(_TIMING, 0, 500)) > 0 and indented.endswith("\n\t}"):
            # Most records are timings, whose headers repeat and whose JSON shows any damage.
            if (key := line[start:-_CHECKSUM_COLUMNS]) != self._timing[0]:
                self._timing = key, self._header(line)[1]
            if "chromium_event" in self._timing[1]:
                return Record("chromium_event", self._timing[1], indented), True
        kind, header = self._header(line)
        if kind is None:
            return None, False
        payload, stated = indented.replace("\n\t", "\n"), header.get("has_payload")
        found = stated and hashlib.md5(payload.encode(), usedforsecurity=False).hexdigest()
        return Record(kind, header, payload), found == stated

    def __iter__(self) -> Iterator[Record]:
        """A last record that is not whole was cut off, unless the whole log has been edited."""
        doubtful: tuple[Record | None] | None = None
        for text in _texts(self._file):
            if not text or text.isspace():
                continue
            if doubtful:
                yield from self._accept(*doubtful)
            record, is_whole = self._parse(text)
            doubtful = None if is_whole else (record,)
            if record and is_whole:
                yield record
        if doubtful and doubtful[0] and self.altered:
            yield from self._accept(*doubtful)
        elif doubtful:
            self.is_cut = True

    def _accept(self, record: Record | None) -> Iterator[Record]:
        if record:
            self.altered += 1
            yield record
        else:
            self._unknown["line that is no record"] += 1
