"""Looks up ``!dbg`` numbers in a module's metadata, which may be far too long to parse whole."""

import re
from functools import cache

from pijit_inspector.queries.store.notations import Located, Place, Resolver
from pijit_inspector.readers.ssa.syntax import located

MAX_CHAIN = 500
"""Of scopes or of inlined calls. A damaged table may have a circle."""
FILE_NAME = re.compile(r'!DIFile\(filename: "([^"\n]*)"')
_ENTRY = re.compile(r"\n!([0-9]{1,12}) = (.*)")
_FIELD = re.compile(r"\b(line|scope|inlinedAt|file): !?([0-9]{1,9})")
_ESCAPES = re.compile(r"(?:\\[0-9A-F]{2})+|\\\\")


def unescaped(path: str) -> str:
    """Undo LLVM's escapes, which spell each byte that is not plain ASCII as in ``\\C3``."""

    def decoded(match: re.Match[str]) -> str:
        return bytes.fromhex(match[0].replace("\\", "") or "5c").decode(errors="replace")

    return _ESCAPES.sub(decoded, path)


def _entry(table: str, number: int) -> str:
    """Find an entry by bisection, since LLVM prints them in order. A hand may not have."""
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) // 2
        match = _ENTRY.search(table, middle)
        if match and int(match[1]) == number:
            return match[2]
        low, high = (match.end(), high) if match and int(match[1]) < number else (low, middle)
    match = _ENTRY.match(table, max(table.find(f"\n!{number} = "), 0))
    return match[2] if match and int(match[1]) == number else ""


def resolver(table: str) -> Resolver:
    table = f"\n{table}"

    @cache
    def fields(number: int) -> dict[str, int]:
        return {name: int(value) for name, value in _FIELD.findall(_entry(table, number))}

    @cache
    def path_of(scope: int) -> str:
        for _ in range(MAX_CHAIN):
            if "file" in (own := fields(scope)):
                name = FILE_NAME.search(_entry(table, own["file"]))
                return unescaped(name[1]) if name else ""
            if "scope" not in own:
                break
            scope = own["scope"]
        return ""

    @cache
    def resolve(reference: str) -> Located | None:
        number: int | None = int(reference)
        frames: list[Place] = []
        while number is not None and len(frames) < MAX_CHAIN and (own := fields(number)):
            scope = number if "file" in own else own.get("scope", number)
            frames.append((path_of(scope), own.get("line", 0)))
            number = own.get("inlinedAt")
        return located(frames) if frames else None

    return resolve
