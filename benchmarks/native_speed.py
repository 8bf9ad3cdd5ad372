"""The native backend beside NumPy and whichever of numba, jax and torch are installed.

Prints the tables of docs/performance.md.
"""

import argparse
import importlib.metadata
import os
import platform
from collections.abc import Callable, Mapping
from functools import partial

from everyday import EVERYDAY
from hosted import CHAINS, HOSTED
from indexed import INDEXED
from kernels import WORKLOADS
from loops import PROGRAMS
from sampling import SAMPLING
from speed import calls, contenders, fresh, limits, products, programs, shapes
from speed.tables import Choices

SECTIONS: dict[str, tuple[Callable[[Choices], None], Mapping[str, object]]] = {
    "workloads": (programs.workloads, WORKLOADS),
    "loops": (programs.loops, PROGRAMS),
    "sampling": (programs.sampling, SAMPLING),
    "indexed": (partial(programs.beside_numpy, "Indexed programs", INDEXED), INDEXED),
    "everyday": (partial(programs.beside_numpy, "Everyday programs", EVERYDAY), EVERYDAY),
    "hosted": (partial(programs.beside_numpy, "Host ops and complex numbers", HOSTED), HOSTED),
    "matmul": (products.matmul, products.PRODUCTS),
    "shapes": (shapes.second_shape, WORKLOADS),
    "call": (calls.cached_call, {}),
    "cold": (fresh.first_call, WORKLOADS | PROGRAMS),
    "memory": (fresh.peak_memory, WORKLOADS | PROGRAMS | CHAINS),
}
ON_REQUEST = ("indexed", "everyday", "hosted")
"""These sections are long, so they run only when they are named."""


def _parse() -> tuple[list[str], Choices]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help="only these rows")
    for name in SECTIONS:
        usual = "only if asked for" if name in ON_REQUEST else "also if none is chosen"
        parser.add_argument(f"--{name}", action="store_true", help=f"this section, run {usual}")
    parser.add_argument("--peers", help="with commas between them, or none (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="to take the median of (default: 3)")
    options = parser.parse_args()
    installed = contenders.installed_peers()
    peers = installed if options.peers is None else options.peers.split(",")
    peers = [] if peers == ["none"] else peers
    if missing := [name for name in peers if name not in installed]:
        parser.error(f"no peer {missing[0]!r} here: choose from {', '.join([*installed, 'none'])}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    sections = [name for name in SECTIONS if getattr(options, name)]
    homes = {row: name for name in reversed(sections or SECTIONS) for row in SECTIONS[name][1]}
    if unknown := [name for name in options.programs if name not in homes]:
        parser.error(f"unknown program {unknown[0]!r}: choose from {', '.join(sorted(homes))}")
    if options.programs:
        rows, first_homes = set(options.programs), {homes[name] for name in options.programs}
        sections = [s for s in sections if rows & set(SECTIONS[s][1]) or not SECTIONS[s][1]]
        sections = sections or [name for name in SECTIONS if name in first_homes]
    return sections or [s for s in SECTIONS if s not in ON_REQUEST], Choices(
        options.programs, peers, options.runs
    )


def _describe_machine(peers: list[str]) -> str:
    packages = (
        f"{each} {importlib.metadata.version(each)}" for each in ("numpy", "llvmlite", *peers)
    )
    return (
        f"Python {platform.python_version()}, {', '.join(packages)}.\n"
        f"Limits with {limits.threads()} threads: {limits.bytes_per_second() / 1e9:.0f} GB/s of "
        f"memory traffic, {limits.float32_flops() / 1e9:.0f} GFLOP/s in float32."
    )


def main() -> None:
    sections, choices = _parse()
    os.environ["PIJIT_STRICT"] = "1"  # Plain Python must not be timed in place of pijit.
    os.environ["NUMBA_NUM_THREADS"] = str(limits.threads())
    print(_describe_machine(choices.peers))
    for name in sections:
        SECTIONS[name][0](choices)


if __name__ == "__main__":
    main()
