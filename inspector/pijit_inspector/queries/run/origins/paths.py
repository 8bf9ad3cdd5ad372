"""Names values by the way to them, since an object's identity does not outlast its replay."""

import collections
import enum
from collections.abc import Hashable
from types import CellType, MethodType
from typing import Any

import numpy as np

from pijit.checkpoints.heap import attributes_of
from pijit.interpreter import objects
from pijit.interpreter.frames import Frame, Function, Generator
from pijit.interpreter.machine import Machine
from pijit_inspector.queries.run.origins.memory import Memory
from pijit_inspector.queries.run.origins.records import NUMBERS, Path

MISSING: Any = object()
PENDING = "pending"
"""Starts the path of a value that an unfinished statement has computed."""
VARIABLES = "variables"
ARRAY_ITERATOR = type(iter(np.zeros(1)))
_ITERATORS: tuple[type, ...] = (
    ARRAY_ITERATOR,
    type(iter([])),
    type(iter(())),
    zip,
    enumerate,
    reversed,
)
_PLAIN = (*NUMBERS, str, type(None))


def roots_of(machine: Machine) -> dict[Hashable, Any]:
    """Return what every path starts from. Those that last longest come first."""
    roots: dict[Hashable, Any] = {file: each.globals for file, each in machine.modules.items()}
    return roots | {(depth, each.scope): each for depth, each in enumerate(machine.frames)}


def parts_of(value: Any) -> dict[Any, Any]:
    """Return what a value holds now, each by its key. An attribute's key starts with a dot."""
    kind, found = type(value), dict[Any, Any]()
    if kind is Frame:
        return {VARIABLES: value.variables, "cells": value.cells, "blocks": value.blocks}
    if kind is CellType:
        return {} if value == CellType() else {"": value.cell_contents}
    if kind is Function:
        return {"cells": value.cells, "defaults": value.defaults, "more": value.keyword_defaults}
    if kind is Generator or kind is MethodType:
        return {"": value.frame if kind is Generator else value.__self__}
    if kind in _ITERATORS:
        return dict(enumerate(value.__reduce__()[1]))
    if issubclass(kind, dict):
        found = dict(dict.items(value))
    for base in (list, tuple, collections.deque):
        if issubclass(kind, base):
            found = dict(enumerate(base.__iter__(value)))
    if issubclass(kind, type) and objects.is_made(value):
        found |= {f".{name}": each for name, each in vars(value).items() if name[:2] != "__"}
    elif objects.is_made(kind) and not issubclass(kind, enum.Enum):
        found |= {f".{name}": each for name, each in attributes_of(value).items()}
    return found


def holder_at(roots: dict[Hashable, Any], path: Path) -> tuple[Any, Any]:
    """Return what a path leads to, or ``MISSING``, after the object that holds it."""
    holder, value = None, roots
    for key in path:
        holder, value = value, parts_of(value).get(key, MISSING)
    return holder, value


class Inventory:
    """All that the program could reach when a tape began. It anchors the arrays in a memory."""

    def __init__(self, roots: dict[Hashable, Any], memory: Memory) -> None:
        self._holders: dict[int, tuple[Path, dict[Any, Any], Any]] = {}
        self._ids: set[int] = set()
        waiting = collections.deque[tuple[Path, Any]]([((), roots)])
        while waiting:
            path, value = waiting.popleft()
            if isinstance(value, np.ndarray):
                anchors = memory.block_of(value).anchors
                anchors.append((path, value.view(np.ndarray)))
            elif id(value) not in self._holders and (parts := parts_of(value)):
                self._holders[id(value)] = path, parts, value
                self._ids.update(map(id, parts.values()))
                if not all(issubclass(each, _PLAIN) for each in set(map(type, parts.values()))):
                    inner = (x for x in parts.items() if not isinstance(x[1], _PLAIN))
                    waiting += (((*path, key), each) for key, each in inner)

    def __contains__(self, value: Any) -> bool:
        return id(value) in self._ids

    def path_in(self, holder: Any, key: Any, value: Any) -> Path | None:
        """Return the path of a holder's part, if that was this very value."""
        path, parts, _ = self._holders.get(id(holder), ((), {}, None))
        return (*path, key) if parts.get(key, MISSING) is value else None

    def forget(self, holder: Any) -> None:
        """Note that a holder's parts may have changed places."""
        if found := self._holders.pop(id(holder), None):
            self._holders[-id(holder)] = found

    def path_of(self, value: Any) -> Path | None:
        """Return the shortest path at which a number was, going by its identity."""
        for path, parts, _ in self._holders.values() if value in self else ():
            for key, each in parts.items():
                if each is value:
                    return (*path, key)
        return None
