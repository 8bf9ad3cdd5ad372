"""Renames a graph's symbols: those that stand for one size, and those that tiling needs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msgspec import structs

from pijit.ir import ops, signature
from pijit.ir.graph import Graph, Node
from pijit.ir.symbolic import Dim, Sym, name_of, substitute, symbol
from pijit.passes.driver import Rewrite, Rewriter, apply_rule
from pijit.program.tiles import is_tiling_symbol


def _with_symbols(graph: Graph, names: Mapping[str, Dim]) -> Graph:
    current: dict[Node, Node] = {}

    def renamed(value: Any, is_name: bool = False) -> Any:
        if isinstance(value, tuple):
            return tuple(renamed(item, is_name) for item in value)
        if is_name:
            return str(names.get(value, value))
        return substitute(value, names) if isinstance(value, Sym) else value

    def region(old: Graph) -> Graph:
        for node in old.inputs + old.nodes:
            shape, strides = renamed((node.type.shape, node.type.strides))
            current[node] = replace(
                node,
                inputs=tuple(current[operand] for operand in node.inputs),
                attrs={k: renamed(v, k in ("symbol", "symbols")) for k, v in node.attrs.items()},
                type=structs.replace(node.type, shape=shape, strides=strides),
                regions=tuple(map(region, node.regions)),
            )
        parts = (old.inputs, old.nodes, old.outputs)
        return Graph(old.name, *(tuple(current[node] for node in part) for part in parts))

    return region(graph)


def free_tiling_symbols(graph: Graph) -> Graph:
    """Rename the graph's symbols that clash with tile programs' own: k, t0, t1 and so on."""
    names = {name for node in graph.walk() for name in (*node.symbols_used, *node.symbols_defined)}
    clashing = {name: symbol(f"{name}_") for name in names if is_tiling_symbol(name.rstrip("_"))}
    return _with_symbols(graph, clashing) if clashing else graph


def _equal_sizes(graph: Graph) -> dict[str, Dim]:
    """Map each input's size that guards hold equal to an earlier one to that one.

    A ``conform`` rests on a guard, unless the graph tests the sizes itself with an ``assume``.
    """
    given = list(signature.input_symbols([x.type for x in graph.inputs]))
    if len(given) < 2:
        return {}
    tested = {name for x in graph.walk() if x.op is ops.ASSUME for name in x.symbols_used}
    first = {name: name for name in given if name not in tested}
    for node in (node for node in graph.walk() if node.op is ops.CONFORM):
        for pair in zip(node.type.shape, node.inputs[0].type.shape, strict=True):
            names = [first.get(name_of(size) or "", "") for size in pair]
            if all(names) and names[0] != names[1]:
                kept, dropped = sorted(names, key=given.index)
                first = {name: kept if own == dropped else own for name, own in first.items()}
    return {name: symbol(own) for name, own in first.items() if own != name}


def unify_sizes(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Give one symbol to the inputs' sizes that are known to be equal, so that their ops fuse."""
    if not (equal := _equal_sizes(graph)):
        return graph, []
    sizes = {size for node in graph.walk() for size in node.type.shape if isinstance(size, Sym)}
    if any(isinstance(substitute(size, equal), int) for size in sizes):
        return graph, []  # A length of 1 would change what broadcasts.

    def drop(node: Node, _: Rewriter) -> Node | None:
        is_idle = node.op is ops.CONFORM and node.type == node.inputs[0].type
        return node.inputs[0] if is_idle else None

    return apply_rule(_with_symbols(graph, equal), drop)
