"""Has LLVM generate machine code in other threads, while Python goes on with the next module.

llvmlite lets one thread into LLVM at a time. LLVM itself only asks that threads share no context
and no target machine, so the one long call is made here directly. Use this under ``locks.LLVM``.
"""

import _thread
import atexit
import ctypes
import itertools
from collections.abc import Callable
from typing import Any

from llvmlite.binding import ffi

from pijit.utils import locks
from pijit.utils.environment import thread_count

_POINTER = ctypes.c_void_p
_emit = ctypes.CFUNCTYPE(_POINTER, _POINTER, _POINTER, ctypes.c_int, _POINTER)(
    ("LLVMPY_TargetMachineEmitToMemory", ffi.lib)
)
_SEATS = [_thread.allocate_lock() for _ in range(4)]
"""Each is held while a thread generates code, so a fork waits for that."""
locks.FOREIGN.extend(_SEATS)


@atexit.register
def _wait_for_llvm() -> None:
    """Let work that an interrupt left running finish, before LLVM's own destructors run."""
    with locks.LLVM:
        for seat in _SEATS:
            with seat:
                pass


def _take_seat() -> int:
    """Return the number of a seat that is now held, after waiting if all are."""
    usable = _SEATS[: thread_count()]
    for number, seat in enumerate(usable):
        if seat.acquire(blocking=False):
            return number
    for number in itertools.cycle(range(len(usable))):
        if usable[number].acquire(timeout=0.001):
            break
    return number


def _address(reference: Any) -> int | None:
    return ctypes.cast(reference._as_parameter_, _POINTER).value


class Generation:
    """The generation of one module's object code, or of its assembly.

    ``machine_of`` gives a seat's own target machine. The module must live until ``result``.
    """

    def __init__(self, module: Any, machine_of: Callable[[int], Any], is_text: bool) -> None:
        self._buffer: int | None = None
        self._error = ctypes.c_char_p()
        self._running, starting = _thread.allocate_lock(), _thread.allocate_lock()
        number = _take_seat()
        try:
            machine, error = machine_of(number), ctypes.addressof(self._error)
            arguments = (_address(machine), _address(module), not is_text, error)
        except BaseException:
            _SEATS[number].release()
            raise

        def run() -> None:
            # Nothing here makes a container, which could collect the program's garbage.
            try:
                starting.release()
                self._buffer = _emit(*arguments)
            finally:
                self._running.release()
                _SEATS[number].release()

        self._running.acquire()
        starting.acquire()
        try:
            _thread.start_new_thread(run, ())
        except RuntimeError:  # The system has no more threads, or Python is exiting.
            run()
        starting.acquire()  # Otherwise it would wait 5 ms for the GIL.

    @property
    def is_done(self) -> bool:
        return not self._running.locked()

    def result(self) -> bytes:
        """Wait for what LLVM wrote, and return it. This may be called once."""
        self._running.acquire()
        if not self._buffer:
            raise RuntimeError((self._error.value or b"LLVM generated no code").decode())
        buffer = ctypes.cast(self._buffer, ffi.LLVMMemoryBufferRef)
        start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
        written = ctypes.string_at(start, size)
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
        return written
