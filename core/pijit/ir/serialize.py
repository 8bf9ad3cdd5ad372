"""The JSON form of a graph."""

import math
from dataclasses import replace
from typing import Any

from pijit.errors import IRError
from pijit.ir.graph import Graph, Node
from pijit.ir.parser import make_node, parse_type, parse_value
from pijit.ir.printer import IMPLIED_BY_TYPE, format_value
from pijit.ir.symbolic import Sym


def value_to_json(value: Any) -> Any:
    """What JSON lacks (symbols, NaN and the infinities) is written as ``{"expr": text}``."""
    if isinstance(value, tuple):
        return [value_to_json(item) for item in value]
    if isinstance(value, Sym) or (isinstance(value, float) and not math.isfinite(value)):
        return {"expr": format_value(value)}
    return value


def value_from_json(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(value_from_json, data))
    return parse_value(data["expr"]) if isinstance(data, dict) else data


def _node_to_json(node: Node) -> dict[str, Any]:
    return {
        "id": node.id,
        "op": node.op.name,
        "inputs": [operand.id for operand in node.inputs],
        "attrs": {k: value_to_json(v) for k, v in node.attrs.items() if k not in IMPLIED_BY_TYPE},
        "type": str(node.type),
        "origin": node.origin,
        "regions": [graph_to_json(region) for region in node.regions],
    }


def graph_to_json(graph: Graph) -> dict[str, Any]:
    return {
        "name": graph.name,
        "inputs": [_node_to_json(node) for node in graph.inputs],
        "nodes": [_node_to_json(node) for node in graph.nodes],
        "outputs": [node.id for node in graph.outputs],
    }


def graph_from_json(data: dict[str, Any]) -> Graph:
    values: dict[int, Node] = {}

    def load_node(item: dict[str, Any]) -> Node:
        operands = [values[operand] for operand in item["inputs"]]
        attrs = {name: value_from_json(value) for name, value in item["attrs"].items()}
        node = make_node(
            item["id"], item["op"], operands, attrs, parse_type(item["type"]), item["origin"]
        )
        values[node.id] = replace(node, regions=tuple(map(load_graph, item["regions"])))
        return values[node.id]

    def load_graph(item: dict[str, Any]) -> Graph:
        inputs, nodes = (tuple(map(load_node, item[key])) for key in ("inputs", "nodes"))
        return Graph(item["name"], inputs, nodes, tuple(values[id] for id in item["outputs"]))

    try:
        return load_graph(data)
    except (KeyError, TypeError, AttributeError) as error:
        raise IRError(f"not a graph: missing or malformed {error}") from None
