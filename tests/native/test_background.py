"""LLVM generates code in other threads, and nothing is lost if nobody waits for it."""

import _thread
import ctypes
import os

import pytest

from pijit.native.llvm import compiler


def library_of(number):
    """Return a library that takes LLVM some milliseconds, and whose function adds a number."""
    steps = "\n".join(f" %x{n + 1} = xor i64 %x{n}, {n // 2}" for n in range(2000))
    text = f"define i64 @f(i64 %x0) {{\n{steps}\n %y = add i64 %x2000, {number}\n ret i64 %y\n}}"
    return compiler.Library(text, ["f"])


def call(library):
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library.address("f"))(100)


@pytest.fixture(autouse=True)
def no_disk_cache(monkeypatch):
    monkeypatch.setenv("PIJIT_CACHE_DIR", os.devnull)


def test_more_libraries_than_threads_can_be_under_way():
    libraries = [library_of(number) for number in range(9)]
    assert [call(each) for each in reversed(libraries)] == list(range(108, 99, -1))


def test_a_module_that_nobody_links_is_closed_by_a_later_compile():
    code = library_of(1)._code
    assert code in compiler._unfinished
    with code._generation._running:
        pass
    assert call(library_of(2)) == 102
    assert code not in compiler._unfinished


def test_code_is_generated_where_no_thread_can_start(monkeypatch):
    def refuse(*args):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(_thread, "start_new_thread", refuse)
    assert call(library_of(3)) == 103


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_links_what_was_under_way_at_the_fork():
    library = library_of(4)
    if (child := os.fork()) == 0:
        try:
            os._exit(call(library) + call(library_of(5)))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 209
    assert call(library) == 104
