"""The thread pool, and jobs in the form that ``scheduler.ll`` reads."""

import ctypes
import os
import sys
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pijit.encoding.instance import HUB, Instance
from pijit.errors import DeviceError
from pijit.ir.types import Array
from pijit.native.llvm import Library

PYTHON_API = (
    *("PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals"),
    *("PyObject_CallOneArg", "PyLong_FromLongLong", "Py_DecRef"),
)
"""What ``host.ll`` calls."""


def address(array: Array) -> int:
    return int(array.ctypes.data)


def _words(*values: int) -> Array:
    return np.array(values, np.uint64)


def _address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _immortal(value: Any) -> Any:
    """Workers stay in native code while Python exits, so what they use is never freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def thread_count() -> int:
    setting = os.environ.get("PIJIT_NUM_THREADS")
    if not setting:
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if not setting.isdecimal() or not 0 < int(setting) <= 1024:
        raise DeviceError(f"PIJIT_NUM_THREADS must be a number from 1 to 1024, not {setting!r}")
    return int(setting)


class Pool:
    def __init__(self) -> None:
        self.threads = thread_count()
        source = Path(__file__).with_name("scheduler.ll").read_text("utf-8")
        library = Library(source, ["run_graph", "run_grid", "serve"])
        pointer = ctypes.c_void_p
        self.imports = {name: library.address(name) for name in ("run_graph", "run_grid")}
        self.imports |= {name: _address_of(getattr(ctypes.pythonapi, name)) for name in PYTHON_API}
        self._serve = ctypes.CFUNCTYPE(None, pointer, ctypes.c_int64)(library.address("serve"))
        self._library = library
        self._workers = np.zeros((self.threads, 2), np.uint64)
        system = ctypes.CDLL("kernel32" if sys.platform == "win32" else None)
        self._words = _words(
            *(0, 0, 0, address(self._workers)),
            _address_of(ctypes.pythonapi.PyThread_acquire_lock),
            _address_of(ctypes.pythonapi.PyThread_release_lock),
            _address_of(system.SwitchToThread if sys.platform == "win32" else system.sched_yield),
            self.threads - 1,
        )
        self.address = address(self._words)
        self.started = False
        self._starting = threading.Lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    def start_workers(self) -> None:
        with self._starting:
            if self.started:
                return
            self.started = True
            allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(
                ("PyThread_allocate_lock", ctypes.pythonapi)
            )
            for number in range(self.threads - 1):
                self._workers[number, 0] = lock = allocate_lock()
                ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
                arguments, name = (self.address, number), f"pijit-worker-{number}"
                threading.Thread(target=self._serve, args=arguments, name=name, daemon=True).start()

    def _forget_workers(self) -> None:
        self._words[:3] = self._workers[:] = 0
        self.started = False
        self._starting = threading.Lock()


@cache
def shared_pool() -> Pool:
    pool: Pool = _immortal(Pool())
    return pool


class TaskTable:
    """The fixed parts of a job. ``calls`` gives each operation's kernel and first argument."""

    def __init__(self, instance: Instance, calls: Sequence[tuple[int, int]]) -> None:
        self.count = len(instance.operation)
        assert HUB == -1  # So a hub picks the last row, whose kernel is null.
        targets = np.array([*calls, (0, 0)], np.int64)
        starts = instance.successor_starts
        columns = [targets[instance.operation], instance.index, starts[:-1], starts[1:]]
        self.tasks = np.ascontiguousarray(np.column_stack(columns), np.int64)
        self.successors = np.ascontiguousarray(instance.successors, np.int64)
        roots = np.flatnonzero(instance.predecessor_counts == 0)
        self.roots = len(roots)
        self.initial = np.zeros(2 * self.count, np.int64)
        self.initial[: self.count] = instance.predecessor_counts
        self.initial[self.count : self.count + self.roots] = roots + 1


class Job:
    """The memory for one run at a time of a task table, or with none, of any plain grid."""

    def __init__(self, table: TaskTable | None, arguments: int, scratch: Array) -> None:
        graph = [0] * 6
        if table is not None:
            self._state = np.empty_like(table.initial)
            arrays = (table.tasks, table.successors, table.initial, self._state)
            graph = [table.count, table.roots, *map(address, arrays)]
        self._words = _words(*graph, arguments, address(scratch), scratch.strides[0], 0, 0, 0)
        self.address = address(self._words)
