"""The thread pool, and tables of tasks in the form that ``scheduler.ll`` reads."""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pijit.encoding.instance import HUB, FunctionInstance
from pijit.native.llvm.compiler import Library
from pijit.native.llvm.linking import (
    address,
    address_of,
    function_table,
    immortal,
    python_imports,
    source_of,
    words,
)
from pijit.native.runtime.timing import POSTS
from pijit.program.cores import WORK_WORTH_SHARING
from pijit.utils.environment import thread_count

WORK_WORTH_RELEASING = 1 << 16
"""Below this a kernel keeps the GIL, which another thread might take long to give back."""
SERVICES = {
    "run_graph": "i1 @run_graph(ptr, i64, i64, i64)",
    "run_grid": "i1 @run_grid(ptr, ptr, i64, i64, i64)",
    "look_for_signals": "i1 @look_for_signals(ptr) cold",
    "look_at_end": "i1 @look_at_end(ptr)",
    "request": "i1 @request(ptr, i64) cold",
    "mark": "void @mark(ptr, i64) cold",
    "begin_post": "noalias ptr @begin_post(ptr)",
    "end_post": "void @end_post(ptr, ptr, i64)",
    "hold_gil": "void @hold_gil(ptr)",
    "take_lease": "i1 @take_lease(ptr, ptr) cold",
    "draw_quickly": "i1 @draw_quickly(ptr, i64) cold",
    "open_journal": "ptr @open_journal(ptr, ptr, i64, ptr, i64)",
    "save_pages": "i1 @save_pages(ptr, i64, i64) cold",
    "close_journal": "void @close_journal(ptr, i64)",
    "take_flags": "i32 @take_flags()",
    "is_undone": "i1 @is_undone(i64)",
    "clear_memory_error": "i1 @clear_memory_error() cold",
}
"""What a control program may call."""
SOURCES = (
    *("host.ll", "flags.ll", "scheduler.ll", "workers.ll"),
    *("journal.ll", "generators.ll", "posts.ll"),
)
_STARTED = 3
_GET_FLAGS = 28
"""A place in NumPy's table of C functions for ufuncs, which only ever grows."""

# The clock of ``time.perf_counter_ns``, in the forms that need no GIL.
_CLOCK = """
declare i32 @PyTime_PerfCounterRaw(ptr)
define internal i64 @now() nounwind {
  %time.at = alloca i64
  call i32 @PyTime_PerfCounterRaw(ptr %time.at)
  %time = load i64, ptr %time.at
  ret i64 %time
}"""
_CLOCK_BEFORE_3_13 = """
declare i64 @_PyTime_GetPerfCounter()
define internal i64 @now() nounwind {
  %time = call i64 @_PyTime_GetPerfCounter()
  ret i64 %time
}"""


def flag_taker() -> int:
    """Return the address of ``PyUFunc_getfperr``, which reads and clears this thread's flags."""
    capsule = np._core._multiarray_umath._UFUNC_API  # type: ignore[attr-defined]
    return int(function_table(capsule)[_GET_FLAGS])


@cache
def _source() -> str:
    clock = _CLOCK if hasattr(ctypes.pythonapi, "PyTime_PerfCounterRaw") else _CLOCK_BEFORE_3_13
    return source_of(*SOURCES) + clock


@cache
def runtime_library() -> Library:
    """Begin to compile the runtime, which the pool then links."""
    own = [name for name in SERVICES if name != "take_flags"]
    return Library(_source(), [*own, "serve"], level=0)


class Pool:
    """The compiled runtime, and the worker threads that wait in it."""

    def __init__(self) -> None:
        self.threads = thread_count()
        self._main_thread = np.zeros(1, np.uint32)
        self._note_main_thread(threading.main_thread().ident or 0)
        system = ctypes.CDLL("kernel32" if sys.platform == "win32" else None)
        give_way = system.SwitchToThread if sys.platform == "win32" else system.sched_yield
        imports = python_imports(_source()) | {"yield_core": address_of(give_way)}
        imports["main_thread"] = address(self._main_thread)
        imports["posts"] = address(POSTS)
        imports["take_flags"] = flag_taker()
        library = runtime_library()
        library.link(imports)
        self.imports = {name: imports.get(name) or library.address(name) for name in SERVICES}
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
        self._serve = prototype(library.address("serve"))
        self._workers = np.zeros((self.threads, 2), np.uint64)
        self._words = words(
            *(0, 0, 0, 0, address(self._workers), self.threads - 1, id(self)),
            *(WORK_WORTH_SHARING, WORK_WORTH_RELEASING),
        )
        self.address = address(self._words)
        self._unstarted = [True]
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    def start_workers(self, count: int) -> None:
        """Start the threads, for the first job worth sharing. Jobs end however few start."""
        try:
            self._unstarted.pop()
        except IndexError:
            return
        self._words[_STARTED] = 1
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p)
        allocate_lock = prototype(("PyThread_allocate_lock", ctypes.pythonapi))
        with contextlib.suppress(RuntimeError):  # The system has no more threads, or Python exits.
            for number in range(count):
                self._workers[number, 0] = lock = allocate_lock()
                ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
                arguments, name = (self.address, number), f"pijit-worker-{number}"
                threading.Thread(target=self._serve, args=arguments, name=name, daemon=True).start()

    def _note_main_thread(self, identifier: int) -> None:
        self._main_thread[0] = identifier & 0xFFFF_FFFF

    def _forget_workers(self) -> None:
        self._note_main_thread(threading.get_ident())
        self._words[: _STARTED + 1] = self._workers[:] = 0
        self._unstarted = [True]


@cache
def shared_pool() -> Pool:
    """Return the one pool. It is never freed, as workers stay in it while Python exits."""
    return immortal(Pool())


class KernelCall(NamedTuple):
    """How a table runs the tasks of one operation."""

    kernel: int
    first_argument: int
    label: int


class TaskTable:
    """A task graph as the arrays that ``scheduler.ll`` reads.

    Tasks are renumbered by how far through their grids they are. So a run of numbers has the same
    part of each kernel, and mostly the same part of each array.
    """

    def __init__(self, instance: FunctionInstance, calls: Sequence[KernelCall]) -> None:
        assert HUB == -1  # So a hub picks the last row, whose kernel is null.
        targets = np.array([*calls, (0, 0, 0)], np.int64)
        operation, starts = instance.operation, instance.successor_starts
        sizes = np.bincount(operation - HUB)[operation - HUB]
        order = np.argsort((instance.index + 0.5) / sizes, kind="stable")
        columns = [targets[operation], instance.index, starts[:-1], starts[1:]]
        counts = instance.predecessor_counts[order]
        roots = np.flatnonzero(counts == 0)
        arrays = (
            np.column_stack(columns)[order],
            np.argsort(order)[instance.successors],
            counts,
            roots,
        )
        self._arrays = [np.ascontiguousarray(each, np.int64) for each in arrays]
        self.count = len(order)
        self.words = (self.count, len(roots), *map(address, self._arrays))
