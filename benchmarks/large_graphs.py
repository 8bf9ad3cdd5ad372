"""Compile time for graphs of about 2,000 and 20,000 ops, which should grow as they do.

Usage: python benchmarks/large_graphs.py [--ops N ...] [--only SHAPE ...] [--ways WAY ...]
"""

import argparse
import gc
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import pijit
from pijit.ir.graph import Graph
from pijit.ir.parser import parse_graph
from pijit.ir.printer import format_graph
from pijit.ir.serialize import graph_from_json, graph_to_json

SHAPES: dict[str, tuple[int, str, str, str]] = {
    "chain": (5, "", "x = np.abs(x * 0.5 - {k})", "x"),
    "kernels": (5, "", "x = (x - x.sum(axis={k} % 2, keepdims=True) * 0.01).T", "x"),
    "wide": (2, "parts = []", "parts.append(x * {k})", "parts"),
    "fan-in": (3, "total = x + 0", "total = total + x * {k}", "total"),
    "writes": (7, "", "out[{k}] = x[{k} % 8] * {k}", "out"),
    "updates": (6, "", "out[{k} + 1] += out[{k}]", "out"),
    # Views are array work only once they are used, and capture gives up after a long idle run.
    "views": (1, "", "out = out[1:]; {k} % 1000 or out.sum()", "out + 1"),
    "branches": (11, "", "if x[0, 0] > {k} % 3: x = x - 1\n    else: x = x + 2", "x"),
    "loops": (12, "x = x + 0", "for i in range(1, 8): x[i] = x[i - 1] * 0.5 + {k}", "x"),
    "loop body": (10, "for i in range(8):", "    out[{k}] = out[{k} - 1] * 0.5 + x[i]", "out"),
    "held": (6, "s = []", "s.append((x * {k}).T.cumsum(0))", "sum(s[::-1]) + sum(s)"),
    "host ops": (5, "", "x = np.sort(x.T) + 1", "x"),
    "checks": (12, "at = x.astype(int) % 8", "x = x[at[{k} % 8] * ({k} > 0) + {k} - {k}]", "x"),
    "columns": (5, "out = out.T.copy()", "out[:, {k}] = out[:, {k} - 1] + 1", "out"),
}
"""The ops of a statement, and a function's first line, repeated statement and result."""
WAYS = (
    *("numpy", "sim", "native", "native+warm"),
    *("numpy+record", "sim+record", "native+record", "text+json"),
)


def program(shape: str, ops: int) -> tuple[Callable[..., Any], Callable[[], tuple[Any, ...]]]:
    """Written out, since capture would roll a loop."""
    each, first, statement, result = SHAPES[shape]
    count = ops // each
    lines = [first, *(statement.format(k=k + 2) for k in range(count)), f"return {result}"]
    exec("def large(x, out):\n" + "".join(f"    {x}\n" for x in lines), scope := {"np": np})
    return scope["large"], lambda: (np.arange(64.0).reshape(8, 8), np.ones((count + 4, 8)))


def _captured(jitted: Any) -> Graph:
    (entry,) = jitted._dispatcher.compiler.entries
    graph: Graph = entry.graph.captured
    return graph


def _round_trips(graph: Graph) -> None:
    text = format_graph(graph)
    assert format_graph(graph_from_json(graph_to_json(parse_graph(text)))) == text


def measure(shape: str, ops: int, way: str) -> tuple[int, float]:
    """Return the number of ops that were captured, and the seconds of the first call."""
    function, make_args = program(shape, ops)
    backend, _, extra = way.partition("+")
    jitted = pijit.jit(function, fullgraph=True, backend="numpy" if extra == "json" else backend)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PIJIT_CACHE_DIR"] = folder
        if extra == "warm":
            pijit.jit(function, fullgraph=True)(*make_args())
        gc.collect()  # Otherwise an earlier compile's kernels would serve.
        start = time.perf_counter()
        if extra == "record":
            with pijit.record(f"{folder}/run.pijit"):
                result = jitted(*make_args())
        else:
            result = jitted(*make_args())
        if extra == "json":
            start = time.perf_counter()
            _round_trips(_captured(jitted))
        seconds = time.perf_counter() - start
    np.testing.assert_allclose(result, function(*make_args()), rtol=1e-9)
    assert not jitted.stats.fallbacks
    return sum(1 for _ in _captured(jitted).walk()), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", nargs="+", type=int, default=[2_000, 20_000])
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    options = parser.parse_args()
    os.environ["PIJIT_STRICT"] = "1"
    for way in options.ways:  # Imports and LLVM's start are not to be counted.
        measure("chain", 50, way)
    print("Milliseconds for an op at each size, and their growth\n")
    print(f"| shape | ops | {' | '.join(options.ways)} |\n{'|---' * (len(options.ways) + 2)}|")
    for shape in options.only:
        cells = []
        for way in options.ways:
            sizes, times = zip(*(measure(shape, ops, way) for ops in options.ops), strict=True)
            growth = times[-1] / times[0] * sizes[0] / sizes[-1]
            each = (
                f"{1e3 * seconds / size:.2f}" for size, seconds in zip(sizes, times, strict=True)
            )
            cells.append(f"{', '.join(each)} (×{growth:.1f})")
        print(f"| {shape} | {', '.join(map(str, sizes))} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
