"""Runs the process's one sampler, and hands its rows to the profiles that are open.

A thread that needs the GIL gets its turn only at a call or a backward jump, so it would charge a
line's arithmetic to a later line. A signal has the same fault, and interrupts system calls too. So
``sampler.ll`` reads the stacks from a native thread, and a second one passes them to Python.
"""

import atexit
import ctypes
import os
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import numpy as np

from pijit.native.llvm.linking import (
    address,
    address_of,
    function_table,
    immortal,
    python_imports,
    words,
)
from pijit.native.runtime.timing import POSTS
from pijit.recording.profiling import layout
from pijit.utils import collector, locks

SHORTEST_PERIOD, LONGEST_PERIOD = 500, 5000
"""Microseconds between samples. The period grows with the run, as each sample matters less."""
SAMPLES_IN_A_RUN, DRAINS_IN_A_RUN = 400, 4
MOST_OVERHEAD = 0.01
"""The period grows further if reading the rows would take more than this share of the time."""
SHORTEST_DRAIN, LONGEST_DRAIN = 100_000, 500_000
_RING_WORDS, _SPARE_WORDS, _HEADER_WORDS = 1 << 18, 2048, 6
_SAMPLING, _DRAINING = 0, 1
_DEFAULT_HANDLER = 306
"""The place of ``PyDataMem_DefaultHandler`` in NumPy's table of C functions."""
_MALLOC_OFFSET = 136
"""In a ``PyDataMem_Handler``, where ``calloc`` follows it."""
_FIRST_BYTE_STEPS = dict.fromkeys(("bytes.step", "bytes.left", "bytes.owed"), 1 << 16)
"""The steps grow in a busy recording, and what it left owing is not the next one's."""
_EXPORTS = ("start", "stop", "counting_malloc", "counting_calloc", "object_at")


class Row(NamedTuple):
    """One thread's stack at one time."""

    time: int
    """As ``time.monotonic_ns`` gives it."""
    thread: int
    amount: int
    """The processor time that the thread has had, or the bytes that it allocated."""
    graph: int
    """The address of the counts of the machine code that it was running, or 0."""
    label: int
    frames: bytes
    """What ``frames_of`` unpacks. Equal stacks have equal bytes."""


RawFrame = tuple[int, int, int]
"""A code object's address, the instruction's offset from it, and the address of its file's name."""
Subscriber = Callable[[list[Row], list[Row]], None]
"""Takes the samples of time and of allocations that are new."""


def frames_of(row: Row) -> list[RawFrame]:
    """Return a row's frames, outermost first."""
    values = memoryview(row.frames).cast("q").tolist()
    names = len(values) // 3 * 2
    return [*zip(values[0:names:2], values[1:names:2], values[names:], strict=True)][::-1]


class _Ring:
    def __init__(self) -> None:
        self._words = np.zeros(_RING_WORDS + _SPARE_WORDS, np.int64)
        self.head = words(0, 0, address(self._words))

    def take(self) -> Iterator[Row]:
        """Yield the rows that have been written since the last time."""
        view, (written, read, _) = self._words.data, self.head.tolist()
        while read < written:
            start = read % _RING_WORDS + _HEADER_WORDS
            depth, now, thread, amount, graph, label = view[start - _HEADER_WORDS : start].tolist()
            yield Row(now, thread, amount, graph, label, view[start : start + 3 * depth].tobytes())
            read += _HEADER_WORDS + 3 * depth
        self.head[1] = read


def _numpy_allocators() -> int:
    """Return the address of the ``malloc`` and ``calloc`` in NumPy's default memory handler.

    Setting a handler of our own would reach one context only, and the program could see it.
    """
    table = function_table(np._core._multiarray_umath._ARRAY_API)  # type: ignore[attr-defined]
    capsule = ctypes.py_object.from_address(table[_DEFAULT_HANDLER]).value
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    handler = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"mem_handler")
    return int(handler) + _MALLOC_OFFSET


class Sampler:
    """The two threads, and the hook in NumPy's allocator. They run while there is a subscriber."""

    def __init__(self) -> None:
        from pijit.native.llvm.compiler import Library  # A recording may have no LLVM.

        self._lock = locks.new_lock()
        self._subscribers: tuple[Subscriber, ...] = ()
        self._ticks, self._allocations = _Ring(), _Ring()
        self._allocators, self._began = _numpy_allocators(), 0.0
        self._callback = ctypes.CFUNCTYPE(None)(self._drain_apart)
        self._originals = layout.read_words(self._allocators, 2)
        values = layout.offsets() | layout.lasting_memory()
        values |= {"numpy.malloc": self._originals[0], "numpy.calloc": self._originals[1]}
        values |= {"interpreter": layout.pointer_from("PyInterpreterState_Get"), "process": 0}
        values |= {"period": 0, "drain.period": 0, **_FIRST_BYTE_STEPS}
        self._shared = {name: ctypes.c_int64(value) for name, value in values.items()}
        source = Path(__file__).with_suffix(".ll").read_text("utf-8")
        imports = {name: ctypes.addressof(word) for name, word in self._shared.items()}
        imports |= {"ticks": address(self._ticks.head), "posts": address(POSTS)}
        imports |= {"allocations": address(self._allocations.head)}
        imports |= {"drain": address_of(self._callback), **python_imports(source)}
        library = self._library = Library(source, _EXPORTS, imports, level=0)
        self._start = ctypes.PYFUNCTYPE(None, ctypes.c_int64)(library.address("start"))
        self._stop = ctypes.CFUNCTYPE(None, ctypes.c_int64)(library.address("stop"))
        found, number = ctypes.py_object, ctypes.c_int64
        prototype = ctypes.PYFUNCTYPE(found, number, number, number, found)
        self._object_at = prototype(library.address("object_at"))
        code = frames_of.__code__
        parts = (code.co_consts, code.co_filename, code.co_qualname, code.co_linetable)
        pairs = ((layout.offset_of(code, part), id(type(part))) for part in parts)
        self._code_parts = words(*(word for pair in pairs for word in pair), 0)
        self._code_parts_at = address(self._code_parts)
        os.register_at_fork(
            before=self._before_fork,
            after_in_parent=self._after_fork,
            after_in_child=self._after_fork_in_child,
        )
        # The recording of a daemon thread may never end, and no thread of ours may outlive Python.
        atexit.register(self._pause)

    def code_at(self, place: int) -> CodeType | None:
        """Return the code object at an address, or None if it has been freed."""
        code: CodeType | None = self._object_at(place, id(CodeType), self._code_parts_at, None)
        # The interpreter keeps some code in constant memory, where a weak reference would crash.
        type_at = place + object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)
        return code if code and layout.write_words(type_at, id(CodeType)) else None

    def subscribe(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._pause()
            self._drain()
            self._subscribers, self._began = (*self._subscribers, subscriber), time.monotonic()
            settings = {"process": os.getpid(), "period": SHORTEST_PERIOD}
            settings |= {"drain.period": SHORTEST_DRAIN, **_FIRST_BYTE_STEPS}
            for name, value in (settings | layout.lasting_memory()).items():
                self._shared[name].value = value
            self._resume()

    def unsubscribe(self, subscriber: Subscriber) -> None:
        """Give a subscriber its last rows, and no more. It may have had them already."""
        with self._lock:
            if subscriber in self._subscribers:
                try:
                    self._pause()
                    self._drain()
                finally:
                    self._subscribers = tuple(x for x in self._subscribers if x != subscriber)
                    self._resume()

    def _resume(self) -> None:
        if self._subscribers:
            hooks = map(self._library.address, ("counting_malloc", "counting_calloc"))
            layout.write_words(self._allocators, *hooks)
            self._start(_SAMPLING)
            self._start(_DRAINING)

    def _pause(self) -> None:
        with self._lock:
            self._stop(_SAMPLING)
            self._stop(_DRAINING)
            layout.write_words(self._allocators, *self._originals)

    def _before_fork(self) -> None:
        """End the threads, or Python would warn the program that it forks while it has some."""
        self._lock.acquire()
        self._pause()

    def _after_fork(self) -> None:
        try:
            self._resume()
        finally:
            self._lock.release()

    def _after_fork_in_child(self) -> None:
        self._subscribers, self._lock = (), locks.new_lock()

    def _drain(self) -> None:
        began = time.thread_time()
        ticks, allocations = list(self._ticks.take()), list(self._allocations.take())
        for subscriber in self._subscribers:
            subscriber(ticks, allocations)
        if ticks:
            elapsed = (time.monotonic() - self._began) * 1e6
            usual = min(max(elapsed / SAMPLES_IN_A_RUN, SHORTEST_PERIOD), LONGEST_PERIOD)
            rows = len(ticks) + len(allocations)
            each_row = (time.thread_time() - began) * 1e6 / rows
            threads = len(ticks) / len({row.time for row in ticks})
            affordable = min(each_row * threads / MOST_OVERHEAD, SHORTEST_DRAIN / 4)
            self._shared["period"].value = round(max(usual, affordable))
            between_drains = min(max(elapsed / DRAINS_IN_A_RUN, SHORTEST_DRAIN), LONGEST_DRAIN)
            self._shared["drain.period"].value = round(between_drains)

    def _drain_apart(self) -> None:
        """Drain, and collect no garbage meanwhile: Tk, for one, aborts if it is freed here."""
        collector.without_collections(self._drain)


@cache
def shared_sampler() -> Sampler:
    """Return the one sampler, or raise ``layout.Unsupported``."""
    layout.offsets()
    return immortal(Sampler())
