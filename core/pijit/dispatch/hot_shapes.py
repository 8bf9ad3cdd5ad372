"""Notices when a graph of symbolic sizes keeps running on one shape, which then gets its own.

It goes by counts and sizes, so each run of a program makes the same choices.
"""

from collections import Counter
from collections.abc import Collection

from pijit.backends.protocol import Executable
from pijit.ir import exits, ops, signature, work
from pijit.ir.graph import Graph
from pijit.ir.symbolic import Dim, evaluate, magnitude, symbols_in
from pijit.ir.types import Array

MOST_HOT_SHAPES = 8
"""The limit for each resume point."""
TIMES_THE_COMPILE, LEAST_CALLS = 3, 3
"""A shape is hot once plain NumPy would have spent so many times a compile on so many calls."""
TIMES_THE_COMPILE_AT_ONCE = 40
"""One call of this size is worth a compile by itself."""
HEAVY = 200_000
"""Elements. Beside this much work, neither a look at the sizes nor a failed guard shows."""
_MOST_UNSEEN = 1022
_MOST_COUNTED = 64
_UNKNOWN_TRIPS = 16


class ShapeIsHot(Exception):
    """Raised in place of running a graph, so that dispatch first compiles for these very sizes."""


def _elements(graph: Graph, known: Collection[str]) -> Dim:
    """Return the elements that a graph's ops take, as far as the ``known`` symbols tell."""

    def is_known(size: Dim) -> bool:
        return all(name in known for name in symbols_in(size))

    times = Counter[Dim]()
    for node in graph.nodes:
        if node.op in ops.LOOPS:
            trips = work.trips_of(node, _UNKNOWN_TRIPS)
            times[_elements(node.regions[0], known)] += trips
        elif node.regions:
            times.update(_elements(arm, known) for arm in node.regions)
        elif node.op.kind in ops.COMPUTING_KINDS:
            sizes = filter(is_known, work.sizes_of(node))
            times[max(sizes, key=magnitude, default=0)] += 1
    return sum(size * count for size, count in times.items())


def has_symbolic_inputs(graph: Graph | None) -> bool:
    return graph is not None and bool(signature.input_symbols([x.type for x in graph.inputs]))


def is_heavy(graph: Graph | None) -> bool:
    """Return whether a graph's ops of constant size take at least ``HEAVY`` elements."""
    return graph is not None and evaluate(_elements(graph, ()), {}) >= HEAVY


def watching_shapes(graph: Graph, run: Executable, compile_cost: int) -> Executable:
    """Return a runner that raises ``ShapeIsHot``, once for a shape. An element counts as 1 ns."""
    origins = signature.input_symbols([x.type for x in graph.inputs])
    elements = _elements(graph, origins)
    calls: dict[tuple[int, ...], int] = {}
    """By the symbols' values. It is -1 once the shape has been reported."""
    unseen = 1  # The first call has just paid for a compile.

    def look(inputs: tuple[Array, ...]) -> None:
        nonlocal unseen
        symbols = signature.bind(origins, inputs)
        key, each = tuple(symbols.values()), evaluate(elements, symbols)
        # A light call stands for the next few too, which are not looked at.
        unseen = min(10 * HEAVY // (each + 1), _MOST_UNSEEN) & -2
        watch = exits.WATCH.get()
        if (count := calls.pop(key, 0)) < 0 or (watch and watch.stop_at != exits.NEVER):
            calls[key] = count  # A graph that is run again up to a safepoint must not give way.
            return
        if len(calls) >= _MOST_COUNTED:
            calls.clear()
        calls[key] = count + 1
        total = each * (count * (unseen + 1) + 1)
        is_often = count + 1 >= LEAST_CALLS and total >= TIMES_THE_COMPILE * compile_cost
        if is_often or each >= max(TIMES_THE_COMPILE_AT_ONCE * compile_cost, HEAVY):
            calls[key] = -1
            pairs = zip(graph.inputs, inputs, strict=False)
            shapes = [f"{x.attrs['name']} {y.shape}" for x, y in pairs if symbols_in(x.type.size)]
            raise ShapeIsHot(", ".join(shapes[:3]) + (", ..." if shapes[3:] else ""))

    def counted(*inputs: Array) -> list[Array]:
        nonlocal unseen
        if unseen > 0:
            unseen -= 1
        else:
            look(inputs)
        return run(*inputs)

    return counted
