"""Undoes what a terminal or a page adds to a compiler's text that was copied from it."""

import re

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


def as_printed(text: str, trims: bool = True) -> str:
    """Drop colours and no-break spaces, and if it ``trims`` the spaces that end a line."""
    text = (_COLOURS.sub("", text) if "\x1b" in text else text).replace("\xa0", " ")
    if trims and " \n" in text:
        *lines, unended = text.split("\n")
        return "\n".join([*map(str.rstrip, lines), unended])
    return text
