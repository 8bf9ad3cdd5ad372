"""Sources, which fetch an outside value again on a later call, and guards, which check it."""

import builtins
import enum
import math
import re
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field

from pijit.capture.bytecode.instructions import Marker
from pijit.capture.model.breaks import Site
from pijit.utils import redaction
from pijit.utils.interrupts import raise_if_interrupt

ABSENT = Marker("absent")
MAX_LABEL = 80
OWN_GLOBALS = "function.__globals__"
ORIGINAL_BUILTINS = dict(vars(builtins))
"""As they were at import. Generated code uses these, whatever the program rebinds."""


class Reachability(enum.Flag):
    """Where an object can be reached from. Changes to a purely local one need no replay."""

    LOCAL = 0
    PARAMETER = enum.auto()
    FREE = enum.auto()
    GLOBAL = enum.auto()
    RESUMED = enum.auto()


class Source(Struct, eq=False):
    """A Python expression, free of side effects, that fetches a value on a later call.

    ``template`` has a ``{}`` for each parent. Generated code keeps the value in ``variable``.
    """

    variable: str
    template: str
    parents: tuple["Source", ...]
    label: str
    """The same thing in the user's own names."""
    reachability: Reachability
    is_constant: bool = False
    has_children: bool = False
    readers: list[Any] = field(default_factory=list)
    """While tracing, the abstract values that hold what was fetched, as ``real``."""

    @property
    def expression(self) -> str:
        return self.template.format(*(parent.variable for parent in self.parents))


class GuardTest(NamedTuple):
    """A kind of comparison. ``test`` is its code, and ``word`` is how it is shown."""

    test: str
    word: str
    protects: bool
    """Whether sources derived from this one are unsafe to evaluate when it fails."""


IS = GuardTest("{} is {}", "is", True)
IS_NOT = GuardTest("{} is not {}", "is not", True)
EQUALS = GuardTest("{} == {}", "==", True)
SAME_CODE = GuardTest("({0} is {1} or {0} == {1})", "is", True)
SAME_DATA = GuardTest("same_data({}, {})", "==", False)
SAME_SCALAR = GuardTest("{} == {}", "==", False)


class SourceGuard(Struct, eq=False):
    """A test of one source, which a later call must pass to reuse the compiled code."""

    source: Source
    check: GuardTest
    expected: Source
    subject: Source
    """The value that this guard is about, of which ``source`` may be the type or the length."""
    site: Site
    step: int
    excludes_marker: bool = False
    """Whether it says only that the value is not None, absent or unbound."""

    @property
    def test(self) -> str:
        return self.check.test.format(self.source.variable, self.expected.variable)

    def __str__(self) -> str:
        if self.check is IS and self.expected.variable in ("True", "False"):
            label = self.source.label
            return label if self.expected.variable == "True" else f"not {label}"
        return f"{self.source.label} {self.check.word} {self.expected.label}"


def same_data(left: Any, right: Any) -> bool:
    """Compare with plain data (``right``), telling 1 from 1.0 and True, and 0.0 from -0.0."""
    if left is right:
        return True
    kind = type(right)
    if type(left) is not kind:
        return False
    if kind in (tuple, list):
        return len(left) == len(right) and all(map(same_data, left, right))
    if kind is frozenset:
        return same_data(list(left), list(right))
    if kind in (slice, range):
        return same_data((left.start, left.stop, left.step), (right.start, right.stop, right.step))
    if kind in (float, complex):
        bits = (struct.pack("dd", value.real, value.imag) for value in (left, right))
        return next(bits) == next(bits)
    if isinstance(right, np.generic):
        return bool(left.dtype == right.dtype and left.tobytes() == right.tobytes())
    if issubclass(kind, np.dtype):
        return bool(left == right and left.metadata == right.metadata)
    return kind in (int, str, bytes) and bool(left == right)


def value_check(value: Any) -> GuardTest:
    """Return the cheapest exact test for a value whose type is guarded already."""
    plain_float = type(value) is float and value != 0 and not math.isnan(value)
    return SAME_SCALAR if plain_float or type(value) in (int, bool, str, bytes) else SAME_DATA


_WORD = re.compile(r"[A-Za-z]\w*", re.ASCII)


@lru_cache(4096)
def _stem(label: str) -> str:
    """Return the last words of a label, which make a generated variable's name readable."""
    return "_".join(_WORD.findall(label)[-2:])


class GuardSet:
    """The sources and guards of one compile, in the order in which they are safe to evaluate."""

    def __init__(
        self,
        describe: Callable[[Any], str],
        vocabulary: redaction.Vocabulary,
        root_globals: int,
        is_copy: bool,
    ) -> None:
        """``root_globals`` is the id of the frame's globals. A copy has new ones on each call."""
        self.describe, self.root_globals, self._is_copy = describe, root_globals, is_copy
        self.vocabulary = vocabulary
        self.guards: list[SourceGuard] = []
        self.namespace: dict[str, Any] = {
            "same_data": same_data,
            "raise_if_interrupt": raise_if_interrupt,
            "ABSENT": ABSENT,
            "__builtins__": ORIGINAL_BUILTINS,
        }
        self.proxies: dict[int, Any] = {}
        """One view of each class's namespace, so that it has one source."""
        self.owners: dict[int, Any] = {}
        """The class that each of those views belongs to, by the view's id."""
        self._sources: dict[Any, Source] = {}
        self._names: dict[int, str] = {}
        self._seen: set[tuple[Source, GuardTest, Source | None]] = set()

    def constant(
        self, value: Any, label: str | None = None, reachability: Reachability = Reachability.LOCAL
    ) -> Source:
        """Return the source of a constant. A short scalar is spelled out, for readable code."""
        is_spelled = type(value) in (int, str, bool, type(None))
        key = (type(value), value) if is_spelled else id(value)
        if key not in self._sources:
            text = self.describe(value)
            is_spelled = is_spelled and len(text) < 30 and text[0] not in "-<"
            name = text if is_spelled else self.name_of(value, label or text)
            self._sources[key] = Source(name, "", (), label or text, reachability, is_constant=True)
        return self._sources[key]

    def name_of(self, value: Any, label: str) -> str:
        """Return the name of a variable that holds this very object."""
        if self._is_copy and id(value) == self.root_globals:
            return OWN_GLOBALS
        name = self._names.setdefault(id(value), f"{_stem(label)}_c{len(self._names)}")
        self.namespace[name] = value
        return name

    def derive(
        self,
        template: str,
        *parents: Source,
        label: str | None = None,
        reachability: Reachability | None = None,
    ) -> Source:
        """Return the source that fills ``template`` with ``parents``. Equal sources are shared."""
        key = (template, parents)
        if key not in self._sources:
            for parent in parents:
                parent.has_children = True
            if reachability is None:
                reachability = parents[0].reachability if parents else Reachability.LOCAL
                for parent in parents:
                    if parent.reachability not in (reachability, Reachability.LOCAL):
                        reachability |= parent.reachability
            label = label or template.format(*(parent.label for parent in parents))
            if len(label) > MAX_LABEL:  # The end tells it from its neighbours.
                label = f"{label[: MAX_LABEL // 2 - 3]}...{label[-MAX_LABEL // 2 :]}"
            variable = f"{_stem(label)}_{len(self._sources)}"
            self._sources[key] = Source(variable, template, parents, label, reachability)
        return self._sources[key]

    def call(self, function: Any, *args: Any, label: str | None = None) -> Source:
        """Return the source of ``function(*args)``. An argument is a source or a constant."""
        parents = [x if type(x) is Source else self.constant(x) for x in (function, *args)]
        return self.derive(f"{{}}({', '.join(['{}'] * len(args))})", *parents, label=label)

    def drop_implied(self) -> None:
        """Drop each guard against None or a marker that a guard on the exact value implies."""
        settled = {guard.subject for guard in self.guards if guard.check in (IS, SAME_DATA)}
        self.guards = [g for g in self.guards if not (g.excludes_marker and g.source in settled)]

    def release(self) -> None:
        """Let go of the program's objects now, and not when the tracer's cycles are collected."""
        for source in self._sources.values():
            while source.readers:
                source.readers.pop().real = None
        self.proxies.clear()
        self.owners.clear()

    def add(self, guard: SourceGuard) -> None:
        if not guard.source.is_constant and (key := _key_of(guard)) not in self._seen:
            self._seen.add(key)
            self.guards.append(guard)

    def forget_after(self, count: int) -> None:
        """Drop all guards but the first ``count``."""
        self._seen.difference_update(map(_key_of, self.guards[count:]))
        del self.guards[count:]


def _key_of(guard: SourceGuard) -> tuple[Source, GuardTest, Source | None]:
    # A source has one value, though each attempt may bring its own copy of that.
    is_unique = guard.expected.is_constant and guard.check is not IS_NOT
    return guard.source, guard.check, None if is_unique else guard.expected


class GuardFailure(NamedTuple):
    """A guard that a call has failed, and a description of what it found."""

    guard: SourceGuard
    actual: str


def failed_guards(
    guards: GuardSet, constants: dict[str, Any], function: Any, state: list[Any]
) -> list[GuardFailure]:
    """Return every guard that fails and can be evaluated without running the user's code."""
    known = constants | {"function": function, "state": state}
    unsafe: set[Source] = set()
    failures = []
    for guard in guards.guards:
        pending, order = [guard.source, guard.expected], []
        while pending:
            if not (source := pending.pop()).is_constant and source not in order:
                order.append(source)
                if source.variable not in known:
                    pending += source.parents
        reached = {*order, *(parent for source in order for parent in source.parents)}
        if reached & unsafe:
            unsafe.add(guard.subject)
            continue
        try:
            for source in sorted(order, key=lambda source: int(source.variable.rpartition("_")[2])):
                if source.variable not in known:
                    known[source.variable] = eval(source.expression, known)
            if eval(guard.test, known):
                continue
            is_absent = known.get(guard.subject.variable) is ABSENT
            with redaction.using(guards.vocabulary):
                actual = guards.describe(ABSENT if is_absent else known[guard.source.variable])
        except Exception as error:
            raise_if_interrupt(error)
            actual = f"raises {type(error).__name__}"
        failures.append(GuardFailure(guard, actual))
        if guard.check.protects:
            unsafe.add(guard.subject)
    known.clear()
    return failures
