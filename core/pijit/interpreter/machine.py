"""One replay's state, and how it starts, pauses, imports and hears from outside."""

import ast
import bisect
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pijit.auto.probing import key_of
from pijit.checkpoints.arrays import Array
from pijit.checkpoints.heap import generator_state
from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import Source
from pijit.interpreter import objects
from pijit.interpreter.expressions import Observer, load
from pijit.interpreter.frames import Execute, Frame
from pijit.interpreter.library import Library, set_generator_state
from pijit.interpreter.objects import Module
from pijit.interpreter.placeholders import Lost, Outside, Placeholder, library_object, unknown_after
from pijit.interpreter.program import Program
from pijit.interpreter.recorded import RecordedRun
from pijit.interpreter.restoring import Decoder
from pijit.trace.checkpoints import GLOBAL_GENERATORS, Event, State, Visit


class Snapshot(NamedTuple):
    """All that a machine needs to start: from a checkpoint, or from another machine."""

    state: State
    load: Callable[[Any], Array]
    counts: list[int]
    events: tuple[int, int]
    """The place of the next event's chunk, and its own in that."""


class Machine:
    """Runs the program. From the time ``limit`` on, each visit first calls ``on_limit``."""

    def __init__(self, program: Program, recorded: RecordedRun, observer: Observer | None) -> None:
        self.program, self._recorded, self.observer = program, recorded, observer
        self.library, self.source = Library(), program.source
        self.modules: dict[int, Module] = {}
        self.frames: list[Frame] = []
        self.counts: list[int] = []
        self.time, self.limit = 0, math.inf
        self.on_limit: Callable[[], None] = lambda: None
        self.index = 0
        """During a pause, the place among ``counts`` of the line that is about to be visited."""
        self.stride = 1
        """A test of a replay may set this, to be asked again only after so many visits."""
        self.events = (0, 0)
        self.float_errors: list[tuple[int, str]] = []
        """The time of the latest visit that had a floating-point error, with each of its errors."""

    def body_of(self, source: Source, scope: Scope) -> Execute:
        return self.program.body_of(source, scope, self.observer is not None)

    def pause(self, index: int) -> None:
        self.index = index
        self.on_limit()

    @property
    def visit(self) -> Visit:
        """During a pause, the visit that is about to begin."""
        return Visit(*self.program.lines[self.index], self.counts[self.index] + 1)

    def detached(self, work: Callable[[], Any]) -> Any:
        """Do something that may call the program's functions, and count none of their visits."""
        saved = self.time, self.limit, self.counts, self.events, self.frames, self.observer
        self.limit, self.counts, self.frames = math.inf, self.counts[:], self.frames[:]
        try:
            return work()
        finally:
            self.time, self.limit, self.counts, self.events, self.frames, self.observer = saved

    # Starting

    def restore(self, snapshot: Snapshot) -> Callable[[], Any]:
        """Make a snapshot's objects, and return what runs the program on from there."""
        state, self.counts, self.events = snapshot.state, snapshot.counts[:], snapshot.events
        self.time, decoder = sum(self.counts), Decoder(self, state.heap, snapshot.load)

        def make_frames() -> list[Frame]:
            for file, variables in state.modules:
                self.module_of(file).globals.update(decoder.get_named(variables))
            return list(map(decoder.frame, state.frames))

        frames = self.detached(make_frames)
        for generator, saved in zip(
            self.library.generators, decoder.get(state.generators), strict=True
        ):
            if saved is not None:
                set_generator_state(generator, saved)
        modes: Any = dict.fromkeys(("divide", "over", "invalid"), "call") | {"under": "ignore"}
        np.seterrcall(self._note_float_error)
        np.seterr(**modes | dict.fromkeys(state.raising, "raise"))
        return lambda: frames and self._resume(frames)

    def _note_float_error(self, words: str, flags: int) -> None:
        same = [each for each in self.float_errors if each[0] == self.time - 1]
        self.float_errors = [*same[:8], (self.time - 1, words)]

    def _resume(self, frames: list[Frame]) -> Any:
        frame, inner = frames[0], frames[1:]
        if frame.phase == "lost":
            self.frames.append(frame)
            self._resume(inner)
            raise Lost(f"line {frame.statement.lineno} was under way at the checkpoint")
        if inner:
            inner[0].entry = frame.phase
        if frame.phase == "callback":
            frame.pending = partial(self._finish_library_call, frame, frame.call, inner)
        elif frame.phase in ("call", "result"):
            result = frame.result
            frame.pending = (lambda: self._resume(inner)) if inner else lambda: result
        return frame.result if frame.run() else None

    def _finish_library_call(self, frame: Frame, call: ast.AST, inner: list[Frame]) -> Any:
        self._resume(inner)
        return self.from_outside(frame, call, Outside(library_object("a library's call")), False)

    # Modules

    def module_of(self, file: int) -> Module:
        if file not in self.modules:
            self.modules[file] = Module(self.program.files[file].module, file)
        return self.modules[file]

    def import_module(self, name: str) -> Any:
        """Return a module. The first import of one of the user's runs its statements."""
        parent, _, last = name.rpartition(".")
        if (file := self.program.modules.get(name)) is None:
            found = self.library.get(name)
            return library_object(f"module {name}") if type(found) is Placeholder else found
        package = self.import_module(parent) if parent else None
        if file not in self.modules:
            module, is_package = self.module_of(file), name in self.program.packages
            module.globals["__package__"] = name if is_package else parent
            if self.program.files[file].lines:
                source = self.source(file)
                Frame(self, source, source.module, module.globals).run()
            if type(package) is Module:
                package.globals[last] = module
        return self.modules[file]

    # Events

    def _visits_since(self, visit: Visit) -> int:
        """Return how many visits of its line have begun since one. It is negative before that."""
        index = self.program.index.get((visit.file, visit.line))
        return 0 if index is None else self.counts[index] - visit.number

    def _take_event(self, frame: Frame, line: int, key: Any) -> Event | None:
        """Return the next event of an expression in this visit of a line, if there is one."""
        if (index := self.program.index.get((frame.source.file, line))) is None:
            return None
        chunks, (place, offset) = self._recorded.index.events, self.events
        wanted = frame.source.file, line, self.counts[index], key
        while place < len(chunks) and self._visits_since(chunks[place].after) >= 0:
            if chunks[place].is_kept:
                events, places = self._recorded.events(chunks[place].id)
                own = places.get(wanted, [])
                if (at := bisect.bisect_left(own, offset)) < len(own):
                    self.events = place, own[at] + 1
                    return events[own[at]]
            if any(self._visits_since(each.after) > 0 for each in chunks[place + 1 : place + 2]):
                self.events = max(self.events, (place, 0))  # Nothing before it is wanted any more.
            elif not chunks[place].is_kept:
                raise Lost(f"what line {line} got from outside did not fit the budget")
            place, offset = place + 1, 0
        return None

    def raise_if_recorded(self, frame: Frame) -> None:
        """Raise the exception that came from outside in this visit, if one did."""
        if event := self._take_event(frame, frame.statement.lineno, None):
            self._apply(frame, event)

    def from_outside(self, frame: Frame, node: ast.AST, cause: Outside, is_needed: bool) -> Any:
        """Return the recorded value of an expression or a loop's item, which the replay lacks."""
        line, why = frame.source.statement_of(node).lineno, cause.placeholder
        if self.observer is not None:
            self.observer.receiving(frame, node, why)
        while (event := self._take_event(frame, line, key_of(node))) and event.kind == "call":
            callback = self._apply(frame, event)
            callback.entry = "callback" if frame is self.frames[-1] else ""
            frame.call = node
            callback.run()
        event = event or self._take_event(frame, line, None)
        if event is not None:
            return self._apply(frame, event, node)
        if is_needed:
            raise Outside(why)
        return unknown_after(why)

    def _apply(self, frame: Frame, event: Event, node: ast.AST | None = None) -> Any:
        decoder = Decoder(self, event.heap, self._recorded.load)
        value = self.detached(lambda: decoder.get(event.value))
        if event.kind == "gap":
            raise Lost(f"line {event.visit.line} {value}")
        if event.kind == "end":
            raise StopIteration
        if event.kind == "raise":
            error, error.library_classes = value
            raise error
        for path, ref in event.changes if node else ():
            self._change(frame, frame.source.owners[node], path, decoder.get(ref))  # type: ignore[index]
        return value

    def _change(self, frame: Frame, scope: Scope, path: str, new: Any) -> None:
        """Do to an array or a generator what a library's function did."""
        if path in GLOBAL_GENERATORS:
            set_generator_state(self.library.generators[GLOBAL_GENERATORS.index(path)], new)
            return
        first, *attributes = path.split(".")
        old = load(scope, first)(frame)
        for name in attributes:
            old = objects.read_attribute(old, name)
        if isinstance(old, np.ndarray):
            if self.observer is not None:
                self.observer.overwriting(frame, old)
            np.copyto(old, new)
        elif generator_state(old) is not None:
            set_generator_state(old, new)
