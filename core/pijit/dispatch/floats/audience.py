"""Says whether the program would notice a floating-point error, given its errstate and filters."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from enum import IntEnum
from typing import Any, NamedTuple

from pijit.capture.model.numpy_calls import NumPyCall
from pijit.dispatch.floats.messages import is_silent, messages_of, possible_messages
from pijit.ir.float_errors import UNDERFLOW
from pijit.ir.listening import Message, Modes
from pijit.utils.muting import current_filters, filters_version


class Outcome(IntEnum):
    """What an error leads to."""

    NOTHING = 0
    WARNING = 1
    EXCEPTION = 2
    """Or a call of the program's own handler, which may raise one."""


class Risk(NamedTuple):
    """One error that one op of a call can have."""

    call: NumPyCall
    operation: str
    error: int

    def mode(self, modes: Modes) -> str:
        return self.call.modes.get(self.error) or modes[self.error]


class _Shown(NamedTuple):
    """A registry's note that a warning has been shown."""

    namespace: Any
    key: tuple[str, type[Warning], int]

    def holds(self, version: object) -> bool:
        registry = (self.namespace() or {}).get("__warningregistry__") or {}
        return registry.get("version") == version and bool(registry.get(self.key))


def _matches(pattern: Any, text: str | None) -> bool | None:
    """Return whether a filter's pattern matches a text, or None if the text is not known."""
    if pattern is None:
        return True
    if text is None:
        return None
    return pattern == text if isinstance(pattern, str) else bool(pattern.match(text))


def _filtered(text: str | None, category: type[Warning], module: str | None, line: int) -> Outcome:
    """Return the most that the filters may do with a warning, of which parts may be unknown."""
    worst = Outcome.NOTHING
    for action, own_text, own_category, own_module, own_line in current_filters():
        on_line = True if not own_line else (own_line == line if line else None)
        answers = _matches(own_text, text), _matches(own_module, module), on_line
        if issubclass(category, own_category) and False not in answers:
            worst = max(worst, _OUTCOMES.get(action, Outcome.WARNING))
            if None not in answers:
                return worst
    return max(worst, _OUTCOMES.get(vars(warnings)["defaultaction"], Outcome.WARNING))


_OUTCOMES = {"ignore": Outcome.NOTHING, "error": Outcome.EXCEPTION}


class Verdicts:
    """The outcome of each risk under one state of ``np.errstate`` and the warnings filters."""

    def __init__(self, modes: Modes, possible: dict[NumPyCall, set[Message]]) -> None:
        self.modes, self._possible = modes, possible
        self._version, self._filters = filters_version(), list(current_filters())
        self._shown: set[_Shown] = set()
        self._outcomes: dict[Risk, Outcome] = {}
        self.memo: dict[object, Any] = {}
        """For what others derive from the verdicts."""

    def are_current(self, modes: Modes) -> bool:
        if (modes is not self.modes and modes != self.modes) or current_filters() != self._filters:
            return False
        if not self._shown:
            return True
        return filters_version() == self._version and all(
            each.holds(self._version) for each in tuple(self._shown)
        )

    def of(self, risk: Risk) -> Outcome:
        if risk not in self._outcomes:
            self._outcomes[risk] = self._decide(risk)
        return self._outcomes[risk]

    def possible(self, call: NumPyCall) -> set[Message]:
        """Return the floating-point warnings that a call can give."""
        if call not in self._possible:
            self._possible[call] = copy_context().run(possible_messages, call)
        return self._possible[call]

    def _decide(self, risk: Risk) -> Outcome:
        if (mode := risk.mode(self.modes)) != "warn":
            return Outcome.NOTHING if mode == "ignore" else Outcome.EXCEPTION
        at_most = _filtered(None, RuntimeWarning, None, 0)
        if not at_most or risk.error == UNDERFLOW:  # Any underflow is left to NumPy.
            return at_most
        if is_silent(risk.call, self.possible(risk.call)):
            return Outcome.NOTHING
        messages = messages_of(risk.operation, risk.error, self.possible(risk.call))
        return max((self.of_message(risk.call, each) for each in messages), default=at_most)

    def may_raise(self, risks: Sequence[Risk]) -> bool:
        """Return whether any of the risks may lead to an exception, without trying any call."""
        modes = {risk.mode(self.modes) for risk in risks} - {"ignore"}
        is_error = _filtered(None, RuntimeWarning, None, 0) is Outcome.EXCEPTION
        return bool(modes - {"warn"}) or (bool(modes) and is_error)

    def of_message(self, call: NumPyCall, message: Message) -> Outcome:
        """Return what becomes of one warning of a call."""
        text, category, error, module, line = message
        if error and (mode := Risk(call, "", error).mode(self.modes)) != "warn":
            return Outcome.NOTHING if mode == "ignore" else Outcome.EXCEPTION
        namespace: Any = call.namespace if module is None else _ModuleGlobals(module)
        if module is None:
            module, line = call.module, call.site.position.line
        if (shown := _Shown(namespace, (text, category, line))).holds(self._version):
            self._shown.add(shown)
            return Outcome.NOTHING
        return _filtered(text, category, module, line)


class _ModuleGlobals(NamedTuple):
    name: str

    def __call__(self) -> Mapping[str, Any] | None:
        return getattr(sys.modules.get(self.name), "__dict__", None)


class Audience:
    """Keeps the verdicts on one graph's risks for as long as they hold."""

    def __init__(self) -> None:
        self._possible: dict[NumPyCall, set[Message]] = {}
        self._verdicts: Verdicts | None = None

    def verdicts(self, modes: Modes) -> Verdicts:
        verdicts = self._verdicts
        if verdicts is None or not verdicts.are_current(modes):
            verdicts = self._verdicts = Verdicts(modes, self._possible)
        return verdicts

    def forget(self) -> None:
        """Drop the verdicts, since Python is about to warn and may then stay silent."""
        self._verdicts = None
