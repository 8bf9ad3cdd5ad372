"""One measurement that needs a process of its own, printed as JSON for ``speed/fresh.py``.

Usage: python benchmarks/probe_process.py time PROGRAM | memory PROGRAM {NumPy,pijit}
"""

import copy
import ctypes
import gc
import json
import re
import sys
import time
from pathlib import Path

import numpy as np

from hosted import CHAINS
from kernels import WORKLOADS, Array
from loops import PROGRAMS
from speed import contenders


def first_call(name: str) -> dict[str, float]:
    plain, make_args = (WORKLOADS | PROGRAMS)[name]
    args = make_args("large", np.random.default_rng(0))
    given = copy.deepcopy(args)
    start = time.perf_counter()
    from pijit import jit

    imported = time.perf_counter()
    jitted = jit(plain, fullgraph=True)
    jitted(*given)
    called = time.perf_counter()
    if not contenders.agree(*(contenders.outcome(each, args) for each in (jitted, plain))):
        sys.exit(f"{name} gave a wrong result")
    return {"import": imported - start, "call": called - imported}


def _megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) / 1024


def _settled_megabytes() -> float:
    """Returns freed memory to the system, where a later call cannot reuse it unseen."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return _megabytes("VmRSS")


def _any_loop(x: Array) -> float:
    """Pages in LLVM's passes, which a small size that is unrolled would not."""
    total = 0.0
    for item in x:
        total += item
    return total


def peak_memory(name: str, contender: str) -> dict[str, float]:
    """Measure a large call, after a small one has paid for imports, LLVM and threads."""
    function, make_args = (WORKLOADS | PROGRAMS | CHAINS)[name]
    small, large = (make_args(size, np.random.default_rng(0)) for size in ("small", "large"))
    start = _settled_megabytes()
    if contender == contenders.PIJIT:
        from pijit import jit

        function = jit(function, fullgraph=True, dynamic=False)
        jit(_any_loop, fullgraph=True)(np.ones(100))
    function(*small)
    ready = _settled_megabytes()
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's high-water mark.
    function(*large)
    return {"fixed": ready - start, "peak": _megabytes("VmHWM") - ready}


if __name__ == "__main__":
    print(json.dumps({"time": first_call, "memory": peak_memory}[sys.argv[1]](*sys.argv[2:])))
