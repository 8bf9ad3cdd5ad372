"""Reads a model's bytes without its weights, which are nearly all of them.

The onnx package can leave out only weights that are in other files. So this walks protobuf's wire
format as far as each tensor, and passes over the fields that hold its numbers.
"""

import gzip
import zlib
from typing import IO

from pijit_inspector.readers.io.files import InputFile, Unreadable

MAX_KEPT_BYTES = 256 << 20
MAX_DEPTH = 90
SMALL_BYTES = 64
"""A tensor with no more than this, such as a shape, keeps its numbers."""
_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5
_INNER = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
"""By the numbers in ``onnx.proto``, the fields of each message that may lead to a tensor."""
_NUMBERS = (4, 5, 6, 7, 9, 10, 11)


def _encoded(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(each | 0x80 for each in groups[:-1]), groups[-1]])


class _Stripper:
    def __init__(self, stream: IO[bytes] | gzip.GzipFile) -> None:
        self._stream, self._kept, self.is_cut = stream, 0, False

    def _take(self, count: int) -> bytes:
        if (kept := self._kept + count) > MAX_KEPT_BYTES:
            limit = f"{MAX_KEPT_BYTES >> 20} MiB"
            raise Unreadable(f"without its weights it is still larger than the limit of {limit}")
        self._kept = kept
        if len(data := self._stream.read(count)) < count:
            raise EOFError
        return data

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self._take(1)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise Unreadable("it starts like an ONNX model, but is none, or is damaged")

    def _field(self, message: str, depth: int) -> bytes:
        tag = self._varint()
        number, kind = tag >> 3, tag & 7
        if kind == _VARINT:
            return _encoded(tag) + _encoded(self._varint())
        if kind in (_FIXED_32, _FIXED_64):
            return _encoded(tag) + self._take(4 if kind == _FIXED_32 else 8)
        if kind != _DELIMITED or (size := self._varint()) >> 40:
            raise Unreadable("it starts like an ONNX model, but is none, or is damaged")
        if size > SMALL_BYTES and message == "tensor" and number in _NUMBERS:
            self._stream.seek(size - 1, 1)
            self._take(1)
            return b""
        if size > SMALL_BYTES and (inner := _INNER[message].get(number)):
            body = self.message(inner, self._stream.tell() + size, depth + 1)
        else:
            body = self._take(size)
        return _encoded(tag) + _encoded(len(body)) + body

    def message(self, name: str, end: int | None, depth: int = 0) -> bytes:
        """Return the fields up to ``end``, or up to the file's end. A cut leaves the whole ones."""
        if depth > MAX_DEPTH:
            raise Unreadable(f"its graphs are nested past the limit of {MAX_DEPTH // 3}")
        fields = []
        while not self.is_cut and (end is None or self._stream.tell() < end):
            start = self._stream.tell()
            try:
                fields.append(self._field(name, depth))
            except (EOFError, zlib.error, gzip.BadGzipFile):
                self.is_cut = end is not None or self._stream.tell() > start
                break
        return b"".join(fields)


def without_weights(file: InputFile) -> tuple[bytes, bool]:
    """Return the model's bytes, and whether its file is cut off."""
    with open(file.path, "rb") as stored:
        is_zipped = stored.peek(2)[:2] == b"\x1f\x8b"
        stripper = _Stripper(gzip.GzipFile(fileobj=stored) if is_zipped else stored)
        return stripper.message("model", None), stripper.is_cut
