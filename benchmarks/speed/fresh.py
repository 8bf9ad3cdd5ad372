"""What only a fresh process can show: the first call's time, and peak memory."""

import atexit
import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pijit
from hosted import CHAINS
from kernels import WORKLOADS
from loops import PROGRAMS
from speed import limits, tables
from speed.contenders import NUMPY, PIJIT
from speed.tables import Choices

PROBE = Path(__file__).parent.parent / "probe_process.py"


@functools.cache
def _environment() -> dict[str, str]:
    """Return an environment with pijit's bytecode compiled, as in an installed package."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
    compile_all = [sys.executable, "-m", "compileall", "-q", str(Path(pijit.__file__).parent)]
    for command in (compile_all, [sys.executable, str(PROBE), "time", "crc32"]):
        subprocess.check_output(command, env=environment | {"PIJIT_CACHE_DIR": folder})
    return environment


def _probe(cache: str, *arguments: str) -> dict[str, float]:
    environment = _environment() | {"PIJIT_CACHE_DIR": cache}
    output = subprocess.check_output([sys.executable, PROBE, *arguments], env=environment)
    return dict(json.loads(output))


def first_call(choices: Choices) -> None:
    columns = ("program", "`import pijit`, s", "cold cache, s", "warm cache, s")
    tables.header("The first call", *columns)
    for name in choices.among(WORKLOADS | PROGRAMS if choices.programs else WORKLOADS):
        runs, warm = [], {}
        for _ in range(choices.runs):
            with tempfile.TemporaryDirectory() as cache:
                runs.append(_probe(cache, "time", name))
                warm = warm or _probe(cache, "time", name)
        loading, cold = (statistics.median(r[k] for r in runs) for k in ("import", "call"))
        tables.row(name, *(f"{each:.2f}" for each in (loading, cold, warm["call"])))


def _peaks(name: str) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory() as cache:
        return [_probe(cache, "memory", name, each) for each in (NUMPY, PIJIT)]


def peak_memory(choices: Choices) -> None:
    if sys.platform != "linux":
        print("\nPeak memory is measured on Linux only.")
        return
    tables.header("Peak memory", "program", "NumPy, MB", "pijit, MB", "pijit's fixed cost, MB")
    _environment()  # Before the threads, so that it is made once.
    names = choices.among(WORKLOADS | PROGRAMS | CHAINS)
    with ThreadPoolExecutor(limits.threads()) as pool:  # Sharing the machine changes no size.
        for name, (theirs, ours) in zip(names, pool.map(_peaks, names), strict=True):
            fixed = ours["fixed"] - theirs["fixed"]
            tables.row(name, f"{theirs['peak']:.1f}", f"{ours['peak']:.1f}", f"{fixed:.0f}")
