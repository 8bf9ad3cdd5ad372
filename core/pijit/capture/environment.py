"""Keeps the values of environment variables out of descriptions, and so out of traces.

A string carries no mark of where it came from, so this goes by what it holds.
"""

import os
from functools import lru_cache

LONG_VALUE = 8
"""A value this long is hidden wherever it turns up. A shorter may well be there by chance."""
LONG_PART = 12


class _Environment:
    def __init__(self) -> None:
        self._seen: object = None
        self._names: dict[str, str] = {}
        """By each long value. One that the program has since removed stays."""
        self._values: dict[str, str] = {}
        self._asked_for: dict[str, str] = {}
        """The names by their values, for the variables whose name the program has handled."""
        self._without_long_values = lru_cache(1024)(self._replace)

    def refresh(self) -> None:
        """Needed before describing values, if the program may have run since the last time."""
        # To go through the public mapping would take fifty times as long.
        if (current := getattr(os.environ, "_data", os.environ)) != self._seen:
            self._seen, self._values = dict(current), dict(os.environ)
            long = {value: name for name, value in self._values.items() if len(value) >= LONG_VALUE}
            self._names = dict(sorted((self._names | long).items(), key=lambda x: -len(x[0])))
            self._without_long_values.cache_clear()

    def _replace(self, text: str) -> str:
        is_word = text.replace("_", "").isalpha()
        for value, name in self._names.items():
            text = text.replace(value, f"${{{name}}}")
        for value, name in () if is_word or len(text) < LONG_PART else self._names.items():
            if text in value:
                return f"${{{name}}}, in part"
        return text

    def hide(self, text: str, shown: int = 10_000) -> str:
        """``text`` with ``${NAME}`` for a variable's value. It may end after ``shown`` of it."""
        if value := self._values.get(text):
            self._asked_for[value] = text
        elif name := self._asked_for.get(text):
            return f"${{{name}}}"
        if len(text) < LONG_VALUE:
            return text
        longest = len(next(iter(self._names), ""))
        return self._without_long_values(text[: (shown + 1) * (longest + 1)])


_ENVIRONMENT = _Environment()
hide, refresh = _ENVIRONMENT.hide, _ENVIRONMENT.refresh
refresh()
