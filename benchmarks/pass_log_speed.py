"""How fast, and in how much memory, the inspector opens an LLVM pass log of 200 MB and of 2 GB.

Usage: python benchmarks/pass_log_speed.py LOG [MEGABYTES...]

LOG is what `clang -g -O2 -mllvm -print-after-all` wrote. It is repeated, as the log of a build with
many files would be, with other names for its module and its functions each time. Each time is that
of the whole command with an empty cache, and the median of three runs.
"""

import os
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pexpect

from reader_speed import COMMAND, SPLITTING, run

_NAMED = re.compile(r"(?m)^define [^@\n]*@([\w.$]+)\(|^; ModuleID = '(.*)'")


def grow(log: Path, grown: Path, size: int) -> None:
    text = log.read_text()
    text = text[: text.rindex("\n", 0, text.rindex("*** IR Dump")) + 1]  # It may be cut off.
    names = {function or module for function, module in _NAMED.findall(text)}
    pieces = re.sub(r"(?<=[@ ('])[\w.$]+", lambda x: x[0] + "\0" * (x[0] in names), text)
    with open(grown, "w") as file:
        for copy in range(size):
            whole = pieces.replace("\0", f"_{copy}" if copy else "")
            if len(whole) >= (room := size - file.tell()):
                file.write(whole[: whole.rindex("\n", 0, whole.index("*** IR Dump", room)) + 1])
                return
            file.write(whole)


def first_screen(log: Path, cache: Path) -> float:
    settings = os.environ | {"PIJIT_CACHE_DIR": str(cache), "TERM": "xterm-256color"}
    began = time.perf_counter()
    child = pexpect.spawn(COMMAND[0], [*COMMAND[1:], str(log)], env=settings, dimensions=(40, 140))
    child.expect("define", timeout=600)
    seconds = time.perf_counter() - began
    child.close(force=True)
    return seconds


def measure(log: Path, megabytes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        grown = Path(folder, "passes.log")
        with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts at its parent's.
            pool.submit(grow, log, grown, megabytes * 1_000_000).result()
        caches = (Path(folder, f"cache {number}") for number in range(9))
        reads = [run([*COMMAND, "summary", str(grown)], next(caches)) for _ in range(3)]
        screen = statistics.median(first_screen(grown, next(caches)) for _ in range(3))
        lines = statistics.median(run([*SPLITTING, str(grown)], next(caches))[0] for _ in range(3))
        seconds, size = statistics.median(x for x, _ in reads), grown.stat().st_size / 1e6
    memory = max(each for _, each in reads)
    cells = f"{screen:.1f} s", f"{size / seconds:.0f} MB/s", f"{seconds / lines:.1f}x"
    print(f"| {size:,.0f} MB | {' | '.join(cells)} | {memory:.0f} MB |", flush=True)


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    print("| Log | First screen | Indexed | Against counting its lines | Most memory |")
    print("|---|--:|--:|--:|--:|")
    for megabytes in map(int, sys.argv[2:] or (200, 2000)):
        measure(Path(sys.argv[1]), megabytes)


if __name__ == "__main__":
    main()
