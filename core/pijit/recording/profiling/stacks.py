"""Says what a sampled stack was doing, and on which of the user's lines."""

from __future__ import annotations

import inspect
import linecache
import os
import re
import sys
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from pijit.dispatch import cells
from pijit.recording.profiling.layout import CODE_START
from pijit.recording.profiling.sampler import RawFrame
from pijit.trace import events
from pijit.utils.codes import nested_codes

_PIJIT = str(Path(__file__).parents[2]) + os.sep
_STANDARD_LIBRARY = os.path.dirname(inspect.__file__) + os.sep
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.*)|.*/(pijit_inspector/.*)")
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
IMPORT = "import"


class Role(Enum):
    """What a frame's code is."""

    USER = auto()
    NEUTRAL = auto()
    """It counts as its caller does, like the Python around NumPy's array functions."""
    LIBRARY = auto()
    IMPORT = auto()
    DISPATCH = auto()
    PRELUDE = auto()
    EXECUTOR = auto()
    COMPILER = auto()
    RECORDER = auto()
    DEBUGGER = auto()
    """The program is paused, so the time is no part of its run."""


_OWN_FILES = {
    ("recording/", "trace/", "checkpoints/"): Role.RECORDER,
    ("capture/codegen/step_log.py", "dispatch/exploring.py"): Role.RECORDER,
    ("native/", "simulator/", "ir/evaluator.py"): Role.EXECUTOR,
    ("auto/planner.py", "auto/estimates.py", "auto/outlining.py"): Role.COMPILER,
}
_ADDED_CALLS = tuple(
    _PIJIT + x for x in ("auto/", "dispatch/regions/promoting.py", "dispatch/exploring.py")
)
"""What ``python -m pijit`` has the user's code call. It may run that code in its caller's place."""
_OWN_FUNCTIONS = {
    **dict.fromkeys(("compile", "capture", "assembled", "import_whole"), Role.COMPILER),
    "wait_for_debugger": Role.DEBUGGER,
}


class Scope(NamedTuple):
    """A function, class body or module. Code that pijit derives from it has the same one."""

    file: str
    name: str
    line: int


Line = tuple[Scope, int]
Stack = tuple[Line, ...]
"""The user's frames, outermost first."""


@lru_cache(4096)
def _role_of_file(file: str) -> tuple[Role, str]:
    """Return the role of a file's code, and for a library its name."""
    if file.startswith(_PIJIT):
        own = file.removeprefix(_PIJIT)
        return next((x for at, x in _OWN_FILES.items() if own.startswith(at)), Role.DISPATCH), ""
    if file.startswith("<frozen importlib"):
        return Role.IMPORT, IMPORT
    if installed := _INSTALLED.match(file):
        inside = installed[1] or installed[2]
    elif file.startswith((_STANDARD_LIBRARY, "<frozen ")):
        inside = file.removeprefix(_STANDARD_LIBRARY).removeprefix("<frozen ").rstrip(">")
    else:
        return (Role.DISPATCH if file == "<pijit>" else Role.USER), ""
    if inside.startswith(("numpy/_core/", "numpy/lib/")):
        return Role.NEUTRAL, ""
    return Role.LIBRARY, re.split(r"[./]", inside)[0]


def _command() -> list[CodeType]:
    """Return the code of ``python -c`` with all that it defines, if that is what is running."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_back:
        frame = frame.f_back
    is_command = frame is not None and frame.f_code.co_filename == "<string>"
    return list(nested_codes(frame.f_code)) if frame and is_command else []


_COMMAND = _command()


def _is_of_command(code: CodeType) -> bool:
    """Tell the command's code from that of ``exec``, whose file is ``<string>`` too."""
    if code.co_name == "<module>":
        return any(code is each for each in _COMMAND)
    place = code.co_qualname, code.co_firstlineno  # A copy with counters keeps these.
    return any(place == (each.co_qualname, each.co_firstlineno) for each in _COMMAND)


def _is_generated(code: CodeType) -> bool:
    """Return whether code has no source, as the methods that ``dataclass`` writes have none."""
    file = code.co_filename
    if os.sep in file or file.endswith(".py"):
        return False
    main = getattr(sys.modules.get("__main__"), "__dict__", {})
    if file == "<string>":
        return "__file__" in main or not _is_of_command(code)
    is_typed = file == "<stdin>" and "__file__" not in main
    return not (is_typed or file in linecache.cache or cells.cell(file, code))


class CodeFacts:
    """What a profile needs of a code object, which it does not keep alive."""

    def __init__(self, code: CodeType) -> None:
        self.code, self.file_address = weakref.ref(code), id(code.co_filename)
        self.scope = Scope(code.co_filename, code.co_qualname, code.co_firstlineno)
        self.is_added_call = code.co_filename.startswith(_ADDED_CALLS)
        self.can_suspend = bool(code.co_flags & _SUSPENDS)
        self.role, self.library = _role_of_file(code.co_filename)
        if code.co_filename.startswith(_PIJIT):
            self.role = _OWN_FUNCTIONS.get(code.co_name, self.role)
        elif self.role is Role.USER and _is_generated(code):
            self.role = Role.NEUTRAL
        self._starts: list[int] = []
        self._lines: list[int] = []

    def line_at(self, offset: int) -> Line:
        """Return an instruction's line. One that has none counts with those before it."""
        if not self._starts and (code := self.code()):
            table = [(start, line) for start, _, line in code.co_lines() if line]
            self._lines = [line for _, line in table]
            self._starts = [start for start, _ in table]
        place = bisect_right(self._starts, offset)
        return self.scope, self._lines[place - 1] if place else self.scope.line

    @property
    def last_line(self) -> int:
        self.line_at(0)
        return max(self._lines, default=self.scope.line)


Frame = tuple[CodeFacts, int]
"""A frame's code, and its instruction's offset."""


class Codes:
    """The code objects that have been seen, by their addresses."""

    def __init__(self, code_at: Callable[[int], CodeType | None]) -> None:
        self._code_at = code_at
        self._known: dict[int, CodeFacts] = {}
        self.of_scope: dict[Scope, CodeFacts] = {}
        """For each scope of the user's, its code with the most lines."""

    def facts(self, code: CodeType) -> CodeFacts:
        known = self._known.get(id(code))
        if known is None or known.code() is not code:
            known = self._known[id(code)] = CodeFacts(code)
            if known.role is Role.USER:
                self.claim(known)
        return known

    def claim(self, facts: CodeFacts) -> None:
        """Count some code as the user's, wherever its file is."""
        facts.role, other = Role.USER, self.of_scope.get(facts.scope)
        if facts.last_line > (other.last_line if other else -1):
            self.of_scope[facts.scope] = facts

    def frames(self, raw: Sequence[RawFrame]) -> list[Frame]:
        """Return the frames whose code is still there. The rest count with their callers."""
        found = []
        for place, offset, file_address in raw:
            facts = self._known.get(place)
            if facts is None or facts.code() is None:
                code = self._code_at(place)
                facts = facts if code is None else self.facts(code)
            if facts is not None and facts.file_address == file_address:
                found.append((facts, offset - CODE_START))
        return found


class Doing(NamedTuple):
    """What a thread was doing. ``activity`` is empty while a debugger has it paused."""

    stack: Stack
    activity: str
    library: str = ""
    prelude: CodeFacts | None = None
    """That of the compile that was running. ``stack`` then ends at its caller."""
    is_stand_in: bool = False
    """Whether that compile runs in the place of the last frame of ``stack``."""


def _file_and_bare_name(scope: Scope) -> tuple[str, str]:
    return scope.file, scope.name.rpartition(".")[2]


def _is_comprehension_of(scope: Scope, outer: Scope) -> bool:
    around, _, name = scope.name.rpartition(".")
    return name in _COMPREHENSIONS and around in ("", outer.name, f"{outer.name}.<locals>")


def extended(stack: Stack, lines: Sequence[Line], is_stand_in: bool = False) -> Stack:
    """Return a stack with more frames. A function that calls itself has one, at its last line."""
    for scope, line in lines:
        last = stack[-1][0] if stack else None
        if last and is_stand_in and _file_and_bare_name(last) == _file_and_bare_name(scope):
            scope = last
        elif last and scope.file == last.file and _is_comprehension_of(scope, last):
            scope = last  # As from Python 3.12, where most have no frame.
        stack, is_stand_in = (*(stack[:-1] if scope == last else stack), (scope, line)), False
    return stack


def _header(at: Line) -> Line:
    """Return the loop's or the function's own line, for code that pijit has added to it."""
    scope, line = at
    is_loop = linecache.getline(scope.file, line).lstrip().startswith(("for ", "while "))
    return at if is_loop or scope.name == "<module>" else (scope, scope.line)


def doing(frames: Sequence[Frame], is_in_graph: bool) -> Doing:
    """Read a stack from the outside in. ``is_in_graph`` says that machine code has posted."""
    stack: Stack = ()
    activity, library, prelude, is_stand_in = events.PLAIN, "", None, False
    for place, (facts, offset) in enumerate(frames):
        role = facts.role
        if library == IMPORT and role is not Role.USER:  # Such stacks are many and deep.
            continue
        if facts.is_added_call and activity == events.PLAIN and stack:
            stack, is_stand_in = (*stack[:-1], _header(stack[-1])), True
        if role is Role.IMPORT and activity == events.DISPATCH:  # pijit loads its compiler.
            role = Role.COMPILER
        if role is Role.USER:
            stack = extended(stack, [facts.line_at(offset)], is_stand_in)
            activity, library, prelude, is_stand_in = events.PLAIN, "", None, False
        elif role in (Role.LIBRARY, Role.IMPORT):
            if activity == events.PLAIN or (role is Role.IMPORT and activity == events.LIBRARY):
                activity, library = events.LIBRARY, facts.library
        elif role is Role.NEUTRAL:
            continue
        elif role in (Role.COMPILER, Role.RECORDER, Role.DEBUGGER):
            rest = {each.role for each, _ in frames[place:]}
            if Role.DEBUGGER in rest:
                return Doing(stack, "")
            return Doing(stack, events.RECORDING if Role.RECORDER in rest else events.COMPILING)
        elif role is Role.EXECUTOR:
            activity, library = events.COMPILED, ""
        elif activity != events.COMPILED:
            activity, library = events.DISPATCH, ""
            prelude = facts if role is Role.PRELUDE else prelude
    if is_in_graph and activity == events.DISPATCH:
        activity = events.COMPILED
    return Doing(stack, activity, library, prelude, is_stand_in)
