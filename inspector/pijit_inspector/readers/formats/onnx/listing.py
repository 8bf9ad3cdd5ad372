"""Writes a model as SSA text, with each subgraph as a region, and describes that text."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pijit.trace.events import FUNCTION, RESULTS
from pijit_inspector.queries.store.notations import Located, Resolver, SourceTexts
from pijit_inspector.queries.store.wording import printable
from pijit_inspector.readers.ssa.parsing import SsaNotation
from pijit_inspector.readers.ssa.syntax import STRING, Statement, Syntax, located

MOST_ITEMS = 16
INPUT, WEIGHT = "input", "initializer"
_PLAIN_NAME = re.compile(r"[\w./:$-]+")
_FRAME = re.compile(r'File "([^"\n]+)", line ([0-9]{1,9})|^(.+?)\(([0-9]{1,9})\): ', re.MULTILINE)
_NAME = r"%(?:[\w./:$-]+|'[^'\n]*')"
_SOURCE, _CALLED_FROM = "  # ", " < "


def _text(value: str | bytes) -> str:
    """Return a field as one line. protobuf gives bytes for a string that is not UTF-8."""
    return printable(value.decode(errors="replace") if isinstance(value, bytes) else value)


def _value(name: str | bytes) -> str:
    text = _text(name)
    if not text or _PLAIN_NAME.fullmatch(text):
        return f"%{text}" if text else "_"
    return "%'" + text.replace("'", "\u2019").replace('"', "\u201d") + "'"


def _tensor_type(element: int, sizes: Iterable[object] | None) -> str:
    from onnx import TensorProto

    names = {number: name for name, number in TensorProto.DataType.items()}
    shape = "" if sizes is None else f"[{','.join(map(str, sizes))}]"
    return f"{names.get(element, 'unknown')}".lower() + shape


def _type(info: Any) -> str:
    if (kind := info.type.WhichOneof("value")) != "tensor_type":
        return (kind or "").removesuffix("_type")
    tensor = info.type.tensor_type
    sizes = (
        _text(x.dim_param) or (x.dim_value if x.HasField("dim_value") else "?")
        for x in tensor.shape.dim
    )
    return _tensor_type(tensor.elem_type, sizes if tensor.HasField("shape") else None)


def _tensor(tensor: Any) -> str:
    """Write a tensor's type, and its numbers if it is one number or a few whole ones."""
    from onnx import numpy_helper

    type = _tensor_type(tensor.data_type, tensor.dims)
    if tensor.data_location or not all(0 < size <= MOST_ITEMS for size in tensor.dims):
        return type
    try:
        numbers = numpy_helper.to_array(tensor).ravel()
    except (ValueError, TypeError, KeyError):  # Its numbers were passed over, or are damaged.
        return type
    is_shown = numbers.size == 1 or numbers.dtype.kind in "iub"
    return f"{type} {_literal(numbers.tolist())}" if is_shown else type


def _literal(value: object) -> str:
    if isinstance(value, list):
        rest = f", … {len(value) - MOST_ITEMS:,} more" if len(value) > MOST_ITEMS else ""
        return f"[{', '.join(map(_literal, value[:MOST_ITEMS]))}{rest}]"
    if isinstance(value, bytes | str):
        return json.dumps(_text(value).replace('"', "'")[:200], ensure_ascii=False)
    if isinstance(value, int | float | complex):
        return f"{value:.7g}" if isinstance(value, float) else str(value)
    return _tensor(value) if hasattr(value, "data_location") else "…"


def _attribute(attribute: Any) -> str:
    if attribute.ref_attr_name:
        return f"@{_text(attribute.ref_attr_name)}"
    for field, value in attribute.ListFields():
        if field.name not in ("name", "type", "doc_string"):
            is_list = not isinstance(value, bytes | str) and hasattr(value, "__len__")
            return _literal(list(value) if is_list else value)
    return "[]"


def _source(node: Any) -> str:
    """Return a node's frames, innermost first, from the stack trace that an exporter left."""
    traces = (x.value for x in node.metadata_props if _text(x.key).endswith("stack_trace"))
    trace = next(traces, node.doc_string)
    found = _FRAME.findall(trace) if isinstance(trace, str) else []
    frames = [f"{_text(a or c)}:{b or d}" for a, b, c, d in found]
    is_pythons = bool(found and found[0][0])  # TorchScript lists the innermost first.
    return _SOURCE + _CALLED_FROM.join(frames[::-1] if is_pythons else frames) if frames else ""


def _nodes(nodes: Iterable[Any], types: dict[str, str], indent: str) -> Iterator[str]:
    for node in nodes:
        graphs = [
            (x.name, g) for x in node.attribute for g in ([x.g] if x.HasField("g") else x.graphs)
        ]
        plain = (x for x in node.attribute if not (x.HasField("g") or x.graphs))
        attributes = ", ".join(sorted(f"{_text(x.name)}={_attribute(x)}" for x in plain))
        op = re.sub(r"[^\w.:]", "_", _text(node.op_type)) or "unknown"
        row = f"{indent}{', '.join(map(_value, node.output)) or '_'} = {op}"
        row += f"({', '.join(map(_value, node.input))})"
        row += f" {{{attributes}}}" if attributes else ""
        row += f" of {_literal(node.domain)}" if node.domain else ""
        row += f" named {_literal(node.name)}" if node.name else ""
        known = [types[each] for each in node.output if types.get(each)]
        yield row + (f" : {', '.join(known)}" if known else "") + _source(node)
        for name, graph in graphs:
            yield from _graph(graph, _text(name), f"{indent}  ")


def _graph(graph: Any, name: str, indent: str) -> Iterator[str]:
    types = {x.name: _type(x) for x in (*graph.value_info, *graph.input, *graph.output)}
    weights = {each.name for each in graph.initializer}
    yield f"{indent}graph {name} {{"
    for each in graph.input:
        if each.name not in weights:
            yield f"{indent}  {_value(each.name)} = {INPUT} : {types[each.name]}"
    for each in graph.initializer:
        yield f"{indent}  {_value(each.name)} = {WEIGHT} : {_tensor(each)}"
    yield from _nodes(graph.node, types, f"{indent}  ")
    yield f"{indent}  return {', '.join(_value(each.name) for each in graph.output)}"
    yield f"{indent}}}"


def rows(model: Any) -> Iterator[str]:
    opsets = (f"{_text(x.domain) or 'ai.onnx'} {x.version}" for x in model.opset_import)
    yield f"# IR version {model.ir_version}; opsets {', '.join(opsets)}"
    yield from _graph(model.graph, _text(model.graph.name) or "main", "")
    for function in model.functions:
        yield from ("", f"graph {_text(function.name)} {{")
        yield from (f"  {_value(each)} = {INPUT}" for each in function.input)
        yield from _nodes(function.node, {}, "  ")
        yield from (f"  return {', '.join(map(_value, function.output))}", "}")


class OnnxSyntax(Syntax):
    name = "onnx"
    VALUE = re.compile(rf"{STRING}|({_NAME})")
    NOISE = re.compile(rf" named {STRING}| : [^\"]*$|{_SOURCE}.*")
    REFERENCE = re.compile(rf"{_SOURCE}([^\"\n]+:[0-9]{{1,9}})$", re.MULTILINE)
    _NODE = re.compile(rf"\s*((?:{_NAME}|_)(?:, (?:{_NAME}|_))*) = (([\w.:]+).*)")
    _COUNTED = re.compile(rf"^ *(?:{_NAME}|_)(?:, (?:{_NAME}|_))* = [\w.:]+\(", re.MULTILINE)

    def statement(self, row: str) -> Statement | None:
        if match := self._NODE.match(row):
            names, body = re.findall(_NAME, match[1]), match[2].partition(_SOURCE)[0]
            type = body.rpartition(" : ")[2].partition(" [")[0] if " : " in body else ""
            if match[3] in (INPUT, WEIGHT) and "(" not in body[: len(match[3]) + 1]:
                body = f"{match[1][1:]} {body.replace(' : ', ' ')}"  # Its name is all that it is.
            return Statement(match[3], names, body, type)
        if row.lstrip().startswith("graph "):
            return Statement("graph", [], row, kind=FUNCTION)
        if row.lstrip().startswith("return"):
            return Statement("return", [], row, kind=RESULTS)
        return None

    def resolver(self, table: str, sources: SourceTexts) -> Resolver:
        def resolve(reference: str) -> Located:
            frames = (each.rpartition(":") for each in reference.split(_CALLED_FROM))
            return located(
                [
                    (path, int(line))
                    for path, _, line in frames
                    if line[:10].isdecimal() and len(line) < 10
                ]
            )

        return resolve

    def paths(self, text: str) -> Iterable[str]:
        frames = (x for each in set(self.references(text)) for x in each.split(_CALLED_FROM))
        return {each.rpartition(":")[0] for each in frames}


ONNX = OnnxSyntax()
NOTATION = SsaNotation(ONNX)
