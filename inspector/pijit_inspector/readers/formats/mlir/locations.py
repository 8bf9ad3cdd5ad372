"""Reads MLIR's locations, through their aliases, names, call sites and fusions."""

import re
from functools import cache

from pijit_inspector.queries.store.notations import Located, Place, Resolver
from pijit_inspector.readers.ssa.syntax import located

PATH = re.compile(r'"([^"\n]*)":[0-9]')
PRETTY = re.compile(r"(?<!\S)([^\s\"(]+\.\w+):([0-9]{1,9}):[0-9]+")
"""A place as ``--mlir-pretty-debuginfo`` writes it."""
_ALIAS = re.compile(r"^([#!][\w.$-]+) = (.*)", re.MULTILINE)
_TOKEN = re.compile(r'"([^"\n]*)"(?::([0-9]{1,9}))?|(#[\w.$-]+)|( at )')


def aliases(table: str) -> dict[str, str]:
    return dict(_ALIAS.findall(table))


def resolver(table: str) -> Resolver:
    known = aliases(table)

    @cache
    def resolve(reference: str) -> Located | None:
        """Read the places in order. Those before the first ``at`` are the op's own."""
        own: list[Place] = [(path, int(line)) for path, line in PRETTY.findall(reference)[:1]]
        callers: list[Place] = []
        places, seen, pending = own, set[str](), [_TOKEN.finditer(reference)]
        while pending:
            if (token := next(pending[-1], None)) is None:
                pending.pop()
            elif token[2]:
                places.append((token[1], int(token[2])))
            elif token[4]:
                places = callers
            elif token[3] not in seen and known.get(token[3], "").startswith("loc("):
                seen.add(token[3])
                pending.append(_TOKEN.finditer(known[token[3]]))
        fused = tuple(dict.fromkeys(each for each in own if each[1]))
        return Located(fused, tuple(callers)) if len(fused) > 1 else located([*own, *callers])

    return resolve
