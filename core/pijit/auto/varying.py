"""Notes which numbers and shapes differ between runs of a region, which spares it a recompile."""

from collections.abc import Iterable, Mapping
from typing import Any

from pijit.auto.peeking import as_numbers

_LONGEST_LIST = 64
Layout = tuple[int | None, ...]
"""An array's shape and then its strides, with None for each that has changed."""


class Variation:
    """What has been seen of a region's inputs, by the labels that capture gives them."""

    def __init__(self) -> None:
        self.scalars: set[str] = set()
        self.layouts: dict[str, Layout] = {}
        self._last: dict[str, Any] = {}

    def look(self, names: Iterable[str], *spaces: Mapping[str, Any]) -> None:
        for name in names:
            value = next((space[name] for space in spaces if name in space), None)
            if type(value) is int or type(value) is float:
                if self._last.setdefault(name, value) != value:
                    self.scalars.add(name)
            elif type(value) is list and len(value) <= _LONGEST_LIST:
                items = [each for each in value if type(each) is int or type(each) is float]
                if self._last.setdefault(name, items) != items:
                    self.scalars.update(f"{name}[{index}]" for index in range(len(value)))
            elif (numbers := as_numbers(value)) and numbers.shape:
                now = (*value.shape, *value.strides)  # type: ignore[union-attr]
                before = self.layouts.get(name, now)
                pairs = zip(before if len(before) == len(now) else now, now, strict=True)
                self.layouts[name] = tuple(new if new == old else None for old, new in pairs)
