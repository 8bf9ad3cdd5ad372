"""The state of one call, which the compiled control program and Python both work on."""

import contextlib
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from msgspec import Struct, field

from pijit.encoding import memory
from pijit.ir import draws, exits
from pijit.ir.listening import Listener, WarningCollector
from pijit.ir.symbolic import static
from pijit.ir.types import Array
from pijit.native.llvm.linking import CACHE_LINE, address, aligned_bytes, words
from pijit.native.runtime import calls
from pijit.native.runtime.host_calls import HostServer, spent_slots
from pijit.native.runtime.pool import Pool, TaskTable
from pijit.native.runtime.quick_draws import answerer
from pijit.native.runtime.requests import NOTHING, Request, Server, server
from pijit.native.runtime.safepoints import ExitServer
from pijit.native.runtime.timing import Label
from pijit.program import control
from pijit.program.buffers import Role
from pijit.program.module import Module
from pijit.utils.interrupts import is_interrupt

# The first words of a frame.
POOL, SCRATCH, SCRATCH_SIZE, ARGUMENTS = range(4)
TABLES, STATE = 4, 5
"""The task tables, and the counters and queues of the one that is running."""
THREAD, DUE = 6, 7
"""Python's state for the thread while the GIL is released, and when to look for signals next."""
LOG = 8
"""Null unless the call is being timed."""
OWNER, BLOCKS, IS_KEPT, SHARES = range(9, 13)
MAKE_OUTPUT, DTYPES = 13, 14
"""``make_output`` of ``calls.ll``, or null if Python must do that, and each slot's dtype for it."""
STOP_AT, PASSED = 15, 16
"""Python is asked at a safepoint once ``STOP_AT`` have been reached, and sets it to -1 to leave."""
DEFERS, RERUNS = 17, 18
"""Whether signal handlers wait for a safepoint, and the address of ``exits.RERUNS``."""
LEASES = 19
"""The first of the leases on random generators that the call holds. See ``generators.ll``."""
POST, COUNTS = 20, 21
"""The thread's post while a call runs, and the function's ``FrameLayout.counts``."""
SLOTS = 22

POINTER, ROOM, BLOCK = range(3)
"""The words of a slot. Its room is one more than its bytes, or 0 while it has no memory."""
KEPT_BYTES = 64 << 20
"""The most workspace that all the frames of a process keep between calls."""
_NEGLIGIBLE_BYTES = 16 << 10


class FrameLayout(Struct, dict=True):
    """The layout of a frame's words: the header, slots, symbols, then kernels' arguments."""

    module: Module
    symbols: list[str]
    listener: Listener | None = None
    arguments: int = 0
    scratch_size: int = 0
    requests: list[Request | control.HostCall | control.Exit] = field(default_factory=list)
    servers: dict[int, Server] = field(default_factory=dict)
    """For the requests that have been made."""
    exit_servers: dict[int, ExitServer] = field(default_factory=dict)
    labels: dict[Label, int] = field(default_factory=dict)
    counted_loops: dict[int, int] = field(default_factory=dict)
    """By its node, the place in ``counts`` of each loop whose trips are counted."""

    def __post_init__(self) -> None:
        buffers = self.module.buffers
        self.first_symbol = self.slot_word(len(buffers), POINTER)
        self.first_argument = self.first_symbol + len(self.symbols)
        per_call = [s for s, each in enumerate(buffers) if each.role in (Role.INPUT, Role.OUTPUT)]
        self.passed = [slot for slot in per_call if not buffers[slot].late]
        """The slots that have their arrays when a call starts: the inputs, then outputs."""
        self.late_outputs = [slot for slot in per_call if buffers[slot].late]
        self.input_count = sum(each.role is Role.INPUT for each in buffers)
        steps = self.module.steps
        self.has_exits = any(control.exits_in(steps))
        self.defers = self.has_exits and control.is_always_stoppable(steps)
        self.loop_count = sum(isinstance(step, control.Loop) for step in control.walk(steps))
        self.counts = np.zeros(1 + self.loop_count, np.int64)
        """The calls that have ended, and then the trips that they made of loops."""

    @cached_property
    def spent_slots(self) -> dict[int, list[int]]:
        return spent_slots(self.module)

    @staticmethod
    def slot_word(slot: int, part: int) -> int:
        return SLOTS + 3 * slot + part

    def symbol_word(self, name: str) -> int:
        return self.first_symbol + self.symbols.index(name)

    def label(self, label: Label) -> int:
        return self.labels.setdefault(label, len(self.labels))


class IdleFrames(list["CallFrame"]):
    """A function's frames that no call is using. Unlike a plain list, it takes a weak reference."""


_holders: dict[int, "weakref.ref[CallFrame]"] = {}
"""The frames that keep workspaces, in the order in which they last grew."""


def _make_room_for(frame: "CallFrame") -> None:
    """Retire the frames that grew longest ago, until all are within ``KEPT_BYTES``.

    Each step is atomic under the GIL, so this needs no lock.
    """
    key = id(frame)
    _holders.pop(key, None)
    limit = KEPT_BYTES + 2 * frame.scratch_bytes  # Which grow with the number of threads.
    if frame.size > limit:
        frame.retire()
        return
    _holders[key] = weakref.ref(frame, partial(_holders.pop, key))
    frames = [each for ref in list(_holders.values()) if (each := ref())]
    excess = sum(each.size for each in frames) - limit
    for oldest in frames:
        if excess <= 0:
            break
        excess -= oldest.size
        _holders.pop(id(oldest), None)
        oldest.retire()


class CallFrame:
    """One call's memory. Calls take one and give it back, so no two share and workspaces last."""

    def __init__(
        self, layout: FrameLayout, tables: Sequence[TaskTable], pool: Pool, home: IdleFrames
    ) -> None:
        self.layout, self.buffers, self._home = layout, layout.module.buffers, weakref.ref(home)
        self.words = np.zeros(layout.first_argument + layout.arguments, np.int64)
        self.address = address(self.words)
        self._ints = self.words.data
        """The same words, which this reads and writes faster."""
        self.blocks: list[Array] = [NOTHING] * len(self.buffers)
        """Each slot's ``BLOCK`` word says which of these it holds now."""
        scratch_size = layout.scratch_size + -layout.scratch_size % CACHE_LINE
        most_tasks = max((table.count for table in tables), default=0)
        parts = self._parts = {
            SCRATCH: aligned_bytes(pool.threads * scratch_size),
            TABLES: words(*(word for table in tables for word in table.words)),
            STATE: aligned_bytes(8 * (2 * most_tasks + pool.threads)),
            DTYPES: words(*(id(each.type.dtype) if each.type else 0 for each in self.buffers)),
            SHARES: aligned_bytes(pool.threads * CACHE_LINE),
        }
        header = {word: address(array) for word, array in parts.items()}
        header |= {POOL: pool.address, SCRATCH_SIZE: scratch_size, IS_KEPT: 1}
        header |= {ARGUMENTS: self.address + 8 * layout.first_argument}
        header |= {OWNER: id(self), BLOCKS: id(self.blocks), MAKE_OUTPUT: calls.output_maker()}
        header |= {DEFERS: int(layout.defers), RERUNS: address(exits.RERUNS)}
        header |= {COUNTS: address(layout.counts)}
        self.words[list(header)] = list(header.values())
        self.size = self.scratch_bytes = parts[SCRATCH].nbytes
        """The bytes that it keeps between calls."""
        for slot, buffer in enumerate(self.buffers):
            self.words[layout.slot_word(slot, BLOCK)] = slot
            if buffer.role is Role.WORKSPACE and not buffer.late:
                self.hold(slot, aligned_bytes(static(buffer.size)))
            elif buffer.role in (Role.CONSTANT, Role.SCALAR) and not buffer.late:
                self.hold(slot, memory.allocate(buffer, {}))
        self._answerers: dict[int, tuple[Callable[[object], None], int]] = {}
        self._hosts: dict[int, HostServer] = {}
        self.warnings = WarningCollector()
        self._counted = 0
        self._count()

    def held_by(self, slot: int) -> Array:
        return self.blocks[self._ints[SLOTS + 3 * slot + BLOCK]]

    def first_argument(self) -> int:
        return int(self._ints[self.layout.first_argument])

    def symbols(self) -> dict[str, int]:
        """Return the symbols' values, as the control program wrote them for its last request."""
        layout = self.layout
        values = self._ints[layout.first_symbol : layout.first_argument]
        return dict(zip(layout.symbols, values, strict=True))

    def define(self, name: str, value: int) -> None:
        self._ints[self.layout.symbol_word(name)] = value

    def hold(self, slot: int, array: Array) -> None:
        """Make an array the block of a slot."""
        ints, word = self._ints, SLOTS + 3 * slot
        block = ints[word + BLOCK]
        if self.buffers[slot].role is not Role.OUTPUT:
            self.size += array.nbytes - self.blocks[block].nbytes
        self.blocks[block] = array
        ints[word + POINTER], ints[word + ROOM] = address(array), array.nbytes + 1

    def _count(self) -> None:
        if self.size > self._counted + _NEGLIGIBLE_BYTES and self._ints[IS_KEPT]:
            self._counted = self.size
            _make_room_for(self)

    def retire(self) -> None:
        """Let the frame be freed: now if it is idle, and otherwise when its call ends."""
        self.words[IS_KEPT] = 0
        if home := self._home():
            with contextlib.suppress(ValueError):
                home.remove(self)

    def borrow(self, arrays: Sequence[Array]) -> None:
        """Put a call's inputs and first outputs in their slots."""
        for slot, array in zip(self.layout.passed, arrays, strict=True):
            self.blocks[slot] = array
            self.words[self.layout.slot_word(slot, POINTER)] = address(array)

    def give_back(self) -> None:
        """Drop the call's arrays, and return the frame to the idle ones unless it is retired."""
        for slot in self.layout.passed + self.layout.late_outputs:
            self.blocks[slot] = NOTHING
        if self.words[IS_KEPT] and (home := self._home()) is not None:
            home.append(self)

    def serve(self, number: int) -> None:
        """Serve the request of this number. ``request`` in ``host.ll`` calls this by name."""
        watch = exits.WATCH.get() if self.layout.has_exits else None
        if watch is not None:
            watch.hold_signals()
        if (host := self._hosts.get(number)) is not None:
            host.serve(self)
        elif isinstance(request := self.layout.requests[number], control.Exit):
            self._serve_exit(number, request, self.symbols(), watch)
            return
        else:
            self._serve_other(number, request)
        if self.size > self._counted:
            self._count()
        if watch is not None and watch.is_due():
            self._ints[STOP_AT] = 0

    def _serve_other(self, number: int, request: Request | control.HostCall) -> None:
        layout = self.layout
        if isinstance(request, control.HostCall):
            spent = layout.spent_slots.get(request.node, ())
            host = self._hosts[number] = HostServer(request, self, layout.listener, spent)
            host.serve(self)
            return
        if number not in layout.servers:
            layout.servers[number] = server(request, self.buffers, layout.listener)
        layout.servers[number](self, self.symbols())

    def draw(self, number: int) -> None:
        """Answer the message about a request's draw. ``generators.ll`` calls this by name."""
        if self.layout.has_exits and (watch := exits.WATCH.get()) is not None:
            watch.hold_signals()
        if number not in self._answerers:
            step = self.layout.requests[number]
            assert isinstance(step, control.HostCall)
            state = step.arguments[draws.parse_call(step.call).states - 1]
            self._answerers[number] = answerer(step, self._parts[SCRATCH]), state.operand.slot
        answer, slot = self._answerers[number]
        answer(self.blocks[slot].base)

    def _serve_exit(
        self, number: int, step: control.Exit, symbols: dict[str, int], watch: exits.Watch | None
    ) -> None:
        """Have the call leave at an exit, or at a safepoint if the watch wants that."""
        layout, ints = self.layout, self._ints
        if step.is_safepoint and not (watch and watch.should_exit(step.number, ints[PASSED])):
            ints[STOP_AT] = watch.next_question if watch else exits.NEVER
            return
        if number not in layout.exit_servers:
            layout.exit_servers[number] = ExitServer(step)
        exited = layout.exit_servers[number](self, symbols, self.blocks[: layout.input_count])
        if watch is None:
            raise exited
        watch.exited, ints[STOP_AT] = exited, -1

    def recover(self, number: int, error: BaseException) -> None:
        """Keep an interrupt that cut a request short, and serve that again. Raise any other error.

        ``host.ll`` calls this by name. A ``number`` of -1 stands for its last look for signals.
        """
        if (watch := exits.WATCH.get()) is None:
            raise error
        watch.passed = self._ints[PASSED]
        if number >= 0 and not is_interrupt(error):
            try:
                raise error
            finally:
                del error  # Its traceback leads to this frame.
        watch.defer(error)
        self._ints[STOP_AT] = 0
        if number >= 0:
            self.serve(number)
