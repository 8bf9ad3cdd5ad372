"""JSON that may have been cut off. Python's own parser is used, since writers leave NaN in it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pijit_inspector.readers.files import Unreadable

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)
_TOO_DEEP = "its JSON is nested too deeply"


class Broken(Exception):
    """Nothing more can be read. The message says where."""


def _where(text: str, position: int) -> str:
    return f"its JSON breaks off at line {text.count(chr(10), 0, position) + 1:,}"


def _closed(text: str, depth: int) -> str:
    """Up to the last container that ended within ``depth`` others, and with those others closed."""
    stack: list[str] = []
    end, closing = 0, ""
    for match in _STRING_OR_BRACKET.finditer(text):
        if match[0] in "[{":
            stack.append("]" if match[0] == "[" else "}")
        elif match[0] in "]}" and stack:
            stack.pop()
            if len(stack) <= depth:
                end, closing = match.end(), "".join(reversed(stack))
    return text[:end] + closing


def document(text: str, depth: int) -> tuple[Any, str]:
    """The value, and why it is not whole. What lies deeper than ``depth`` is whole or left out."""
    try:
        try:
            return _DECODER.decode(text), ""
        except json.JSONDecodeError as error:
            why = _where(text, error.pos)
            if not (closed := _closed(text[: error.pos], depth)):
                raise Unreadable(f"{why}, before any whole record") from None
            return _DECODER.decode(closed), why
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    except ValueError as error:
        raise Unreadable(f"its JSON is malformed: {error}") from None


def items(text: str, position: int) -> Iterator[tuple[Any, int]]:
    """Of the array whose ``[`` ends at ``position``, each with where it ends."""
    while True:
        position = _BETWEEN_ITEMS.match(text, position).end()  # type: ignore[union-attr]
        if text.startswith("]", position):
            return
        try:
            item, position = _DECODER.raw_decode(text, position)
        except RecursionError:
            raise Broken(_TOO_DEEP) from None
        except ValueError:
            raise Broken(_where(text, position)) from None
        yield item, position
