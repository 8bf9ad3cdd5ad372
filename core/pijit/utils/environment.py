"""Reads pijit's switches from the environment."""

import os

from pijit.errors import DeviceError


def is_set(variable: str) -> bool:
    """Return whether a variable is set to anything but a word for "no"."""
    return os.environ.get(variable, "").lower() not in ("", "0", "false", "no")


def thread_count() -> int:
    """Return ``PIJIT_NUM_THREADS``, or the number of CPUs that this process may use."""
    setting = os.environ.get("PIJIT_NUM_THREADS")
    if not setting:
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if not setting.isdecimal() or not 0 < int(setting) <= 1024:
        raise DeviceError(f"PIJIT_NUM_THREADS must be a number from 1 to 1024, not {setting!r}")
    return int(setting)
