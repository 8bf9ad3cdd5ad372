"""Keeps the C allocator from giving memory back to the system between the trips of a hot loop."""

from functools import cache

_BLOCK = 16 << 20


@cache
def keep_freed_memory() -> None:
    """Have blocks up to 16 MB reused once they are freed, which spares a page fault for each 4 kB.

    glibc maps and unmaps each block that is larger than any that it has freed so far, and trims its
    heap at twice that size. So one untouched block does it, as in any program with a large array.
    """
    bytes(_BLOCK)
