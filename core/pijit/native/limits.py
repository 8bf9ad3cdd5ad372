"""Measures the most that one core of this machine can do, to compare a kernel's speed with.

Each figure is the best of a few short tries, and is measured once in a process.
"""

import ctypes
import time
from collections.abc import Callable
from functools import cache

from pijit.native.llvm import registers
from pijit.native.llvm.compiler import Library
from pijit.native.llvm.linking import address, aligned_bytes

SMALLEST_BYTES, LARGEST_BYTES = 16 << 10, 64 << 20
"""The first fits the nearest cache, and the second none."""
CHAINS = 12
"""Independent sums, enough to fill two pipes of latency five and still fit 16 registers."""
_REGISTERS_A_TRIP = 4
_BYTES_A_TRY, _TRIPS_A_TRY = 4 << 20, 100_000
_FEWEST_TRIES, _SECONDS = 2, 0.002
"""A core takes about so long to come up to speed."""
_Loop = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
"""It keeps the GIL, since a wait to get that back would be timed too."""


def _function(name: str, before: list[str], body: list[str], after: list[str]) -> str:
    """Return a function that runs ``body`` ``%trips`` times, at offsets that wrap at ``%size``."""
    lines = [
        f"define void @{name}(ptr %memory, i64 %size, i64 %trips) nounwind {{\nentry:",
        "%mask = sub i64 %size, 1",
        *before,
        "br label %loop\nloop:\n%done = phi i64 [0, %entry], [%next, %loop]",
        *body,
        "%next = add i64 %done, 1\n%more = icmp ne i64 %next, %trips",
        "br i1 %more, label %loop, label %end\nend:",
        *after,
        "ret void\n}",
    ]
    return "\n".join(lines)


@cache
def _library() -> Library:
    size, chains = registers.host().size, range(CHAINS)
    type, wide = f"<{size // 4} x float>", f"<{size * _REGISTERS_A_TRIP // 8} x i64>"
    fuse = f"{type} @llvm.fmuladd.v{size // 4}f32"
    starts = [f"%start{n} = load volatile {type}, ptr %memory" for n in range(CHAINS + 1)]
    x = f"{type} %start{CHAINS}"
    sums = [
        *(f"%old{n} = phi {type} [%start{n}, %entry], [%new{n}, %loop]" for n in chains),
        *(f"%new{n} = call {fuse}({x}, {x}, {type} %old{n})" for n in chains),
    ]
    ends = [f"store volatile {type} %new{n}, ptr %memory" for n in chains]
    load = [
        f"%far = mul i64 %done, {size * _REGISTERS_A_TRIP}\n%offset = and i64 %far, %mask",
        "%at = getelementptr i8, ptr %memory, i64 %offset",
        f"%value = load volatile {wide}, ptr %at, align {size}",
    ]
    functions = [
        f"declare {fuse}({type}, {type}, {type})",
        _function("spin", starts, sums, ends),
        _function("read", [], load, []),
        _function(
            "update", [], [*load, f"store volatile {wide} %value, ptr %at, align {size}"], []
        ),
    ]
    return Library("\n".join(functions), ["spin", "read", "update"])


def _best_seconds(name: str, size: int, trips: int) -> float:
    loop: Callable[..., None] = _Loop(_library().address(name))
    memory, times = aligned_bytes(size), list[float]()
    memory[:] = 0  # Untouched pages would all be one page.
    first = address(memory)
    while len(times) < _FEWEST_TRIES or sum(times) < _SECONDS:
        start = time.perf_counter()
        loop(first, size, trips)
        times.append(time.perf_counter() - start)
    return min(times)


@cache
def operand_bytes_per_second() -> float:
    """Return the rate of multiply-adds on full registers, times the bytes of one number."""
    seconds = _best_seconds("spin", SMALLEST_BYTES, _TRIPS_A_TRY)
    return _TRIPS_A_TRY * CHAINS * registers.host().size / seconds


def tested_size(size: int) -> int:
    """Return the size at which the speed of memory is measured for data of this size."""
    return 1 << min(max(size, SMALLEST_BYTES), LARGEST_BYTES).bit_length() - 1


@cache
def bytes_per_second(size: int, writes: bool) -> float:
    """Return the bytes read, plus any written, by a loop over a ``tested_size`` of memory."""
    passed = max(size, _BYTES_A_TRY)
    trips = passed // (registers.host().size * _REGISTERS_A_TRIP)
    return (1 + writes) * passed / _best_seconds("update" if writes else "read", size, trips)
