"""Holds the events since the last chunk was shelved: results, callbacks and exceptions."""

import ast
from collections.abc import Callable
from functools import partial
from types import CodeType, FrameType
from typing import Any

from pijit.checkpoints import pure
from pijit.checkpoints.heap import Dropped, TooLarge
from pijit.checkpoints.sources import first_statement
from pijit.recording.values.callbacks import Callback, CallbackEncoder, Reach, caller_of
from pijit.recording.values.modules import UsersModules
from pijit.recording.values.outside import OpenCall
from pijit.recording.values.shelf import Shelf
from pijit.recording.values.states import RealEncoder
from pijit.trace import format
from pijit.trace.checkpoints import Event, Visit
from pijit.utils.classes import mro

_SHARE_OF_ONE_HEAP = 0.8
_CHUNKS_IN_THE_BUDGET = 16
_NEED_MORE_THAN_A_MESSAGE = ("Unicode", "ExceptionGroup", "BaseExceptionGroup")


class Journal:
    """``on_crowded`` hears that a checkpoint would help, and whether a gap is the reason."""

    def __init__(
        self,
        modules: UsersModules,
        shelf: Shelf,
        room: Callable[[], int],
        on_crowded: Callable[[bool], None],
    ) -> None:
        self._modules, self._shelf, self._room, self._on_crowded = modules, shelf, room, on_crowded
        self._events: list[Event] = []
        self._after: Visit | None = None
        self._bytes = 0
        self.largest_refused = 0

    def _allowance(self) -> int:
        return int(_SHARE_OF_ONE_HEAP * self._room())

    def new_encoder(self) -> RealEncoder:
        return RealEncoder(self._modules, self._shelf.keep, self._allowance())

    def note_refusal(self, error: TooLarge) -> None:
        self.largest_refused = max(self.largest_refused, error.size)

    def add(
        self,
        kind: str,
        visit: Visit,
        key: Any,
        value: Any,
        changes: Any = (),
        encoder: RealEncoder | None = None,
    ) -> None:
        encoder = encoder or self.new_encoder()
        refs = encoder.add(value), [(path, encoder.add(each)) for path, each in changes]
        try:
            self._events.append(Event(kind, visit, key, *refs, encoder.finish()))
        except TooLarge as error:
            self.note_refusal(error)
            if changes or kind == "call":
                self.add("gap", visit, key, "does more than fits the budget")
            else:
                why = "it came from outside, and did not fit the budget"
                self.add(kind, visit, key, Dropped(why))
            return
        self._bytes += encoder.size
        is_large = self._bytes * _CHUNKS_IN_THE_BUDGET > self._room()
        if is_large or len(self._events) >= format.CHUNK_SIZE:
            self.shelve()
        if is_large or kind == "gap":
            self._on_crowded(kind == "gap")

    def add_callback(
        self, call: OpenCall, frame: FrameType, code: CodeType, variables: Any, counted: int
    ) -> None:
        """Add an event if the open call makes this one. ``counted`` visits of it have begun."""
        modules, listener = self._modules, call.listener
        caller = caller_of(frame, modules)
        if caller is None or id(caller) != call.caller:
            return
        time, scope = modules.time() - counted, modules.scope_of(code)
        if time == call.called_back_at or not listener.is_on_line(caller.f_lineno):
            return
        call.called_back_at, call.reach = time, call.reach or Reach(modules)
        if scope is not None and scope.is_generator:
            call.gap = call.gap or "ran your generator"
        if scope is None or scope.is_generator or isinstance(scope.node, ast.Lambda):
            return
        path_to = partial(call.reach.path_to, frame=caller)
        encoder = CallbackEncoder(modules, self._shelf.keep, self._allowance(), path_to)
        module = modules.by_path[code.co_filename]
        if not self._events and (first := first_statement(scope.node.body)):
            latest = module.visit(first.lineno)  # The caller's visit is that of all its callbacks.
            self._after = Visit(latest.file, latest.line, max(latest.number - counted, 0))
        callback = Callback(module.file, scope, variables)
        self.add("call", listener.module.visit(listener.line), listener.key, callback, (), encoder)

    def add_exception(self, error: BaseException, words: str, visit: Visit, key: Any) -> None:
        """Add one as the nearest built-in class that a replay can make, and its classes' names."""
        classes = mro(type(error))
        listed = next(
            each
            for each in classes
            if each.__module__ == "builtins"
            and pure.name_of(each)
            and not each.__name__.startswith(_NEED_MORE_THAN_A_MESSAGE)
        )
        self.add("raise", visit, key, (listed(words), [each.__name__ for each in classes]))

    def shelve(self) -> None:
        if self._events:
            self._shelf.add_events(self._events, self._after or self._events[0].visit)
        self._events, self._bytes, self._after = [], 0, None
