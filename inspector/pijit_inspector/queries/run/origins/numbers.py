"""Follows single numbers: by their identity, and by the variables and items that hold them."""

import collections
from collections.abc import Hashable
from typing import Any

from pijit.interpreter.frames import Frame
from pijit.interpreter.objects import Module
from pijit_inspector.queries.run.origins.paths import Inventory
from pijit_inspector.queries.run.origins.records import Kind, Old, Seen, is_shared

Slot = tuple[Any, Hashable]
"""A holder, and the key of one of its parts, as in ``paths.parts_of``."""
_SEQUENCES = (list, tuple, collections.deque)


def slot_of_variable(frame: Frame, name: str) -> Slot:
    if name in frame.cells:
        return frame.cells[name], ""
    return frame.variables if name in frame.scope.locals else frame.globals, name


def slot_of_attribute(owner: Any, name: str) -> Slot:
    if isinstance(owner, tuple) and name in (fields := getattr(type(owner), "_fields", ())):
        return owner, fields.index(name)
    return (owner.globals, name) if isinstance(owner, Module) else (owner, f".{name}")


def slot_of_item(owner: Any, key: Any) -> Slot | None:
    if isinstance(owner, _SEQUENCES):
        is_place = hasattr(type(key), "__index__") and getattr(key, "ndim", 0) == 0
        return (owner, int(key) % len(owner)) if is_place and len(owner) else None
    return (owner, key) if isinstance(owner, dict) and isinstance(key, Hashable) else None


class Numbers:
    """A number cannot change, so it is the one that an op made for as long as it is that object.

    That fails for those which Python shares, such as small ints, so slots are asked first.
    """

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._makers: dict[int, Seen] = {}
        self._constants: dict[int, Seen | None] = {}
        """A literal is one object at all its visits. It has None here once it has had two."""
        self._slots: dict[int, tuple[Any, dict[Hashable, Seen]]] = {}

    def knows(self, value: Any) -> bool:
        """Tell whether a number or a container was there before the op that has just given it."""
        is_known = id(value) in self._makers or id(value) in self._slots
        is_own = not is_shared(value) and id(value) not in self._constants
        return is_own and (is_known or value in self._inventory)

    def made(self, seen: Seen) -> None:
        value = seen.value
        if is_shared(value):
            return
        if seen.kind is Kind.CONSTANT:
            is_first = id(value) not in self._constants and value not in self._inventory
            self._constants[id(value)] = seen if is_first else None
        elif id(value) not in self._constants:
            self._makers.setdefault(id(value), seen)

    def put(self, slot: Slot, seen: Seen) -> None:
        self._slots.setdefault(id(slot[0]), (slot[0], {}))[1][slot[1]] = seen

    def forget(self, holder: Any) -> None:
        """Note that a container's items may have changed places."""
        self._slots[id(holder)] = holder, {}
        self._inventory.forget(holder)

    def origin(self, value: Any, slot: Slot | None = None) -> Seen | Old | None:
        """Return what a number that was read is the same as, if that is known by now."""
        if slot is not None:
            held = self._slots.get(id(slot[0]))
            if held and (stored := held[1].get(slot[1])):
                if stored.value is value:
                    return stored
            elif path := self._inventory.path_in(*slot, value):
                return Old(path)
        maker = self._makers.get(id(value)) or self._constants.get(id(value))
        return None if value in self._inventory else maker

    def last_resort(self, value: Any) -> Old | None:
        """Search all that was there when the tape began for a number that has no ``origin``."""
        path = None if is_shared(value) else self._inventory.path_of(value)
        return None if path is None else Old(path)
