"""Makes nodes from what a file says, within limits that no compiled graph comes near."""

from collections.abc import Callable
from typing import Any

from pijit.errors import IRError
from pijit.ir import ops
from pijit.ir.graph import Node, OpDef, OpKind
from pijit.ir.printer import IMPLIED_BY_TYPE
from pijit.ir.symbolic import Sym
from pijit.ir.types import NOTHING, TensorType

MAX_NODES = 500_000
MAX_NESTING = 100
MAX_RANK = 64
MAX_ELEMENTS = 2**48
_Predicate = Callable[[Any], bool]


def brief(text: object) -> str:
    """Return a value's ``repr``, cut short enough to quote in a message."""
    return shown if len(shown := repr(text)) <= 80 else f"{shown[:77]}..."


def _is_int(value: Any) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


def is_dim(value: Any) -> bool:
    return _is_int(value) or type(value) is Sym


def _is_text(value: Any) -> bool:
    return type(value) is str


def _is_name(value: Any) -> bool:
    return _is_text(value) and bool(value.isidentifier())


def _tuple_of(test: _Predicate) -> _Predicate:
    return lambda value: type(value) is tuple and all(map(test, value))


_ATTRS: dict[str, tuple[_Predicate, str]] = {
    name: (test, what)
    for names, test, what in (
        ("name combine method that why call effect", _is_text, "a string"),
        ("order", lambda x: x in ("C", "F"), "'C' or 'F'"),
        ("symbol", _is_name, "a name in quotes"),
        ("symbols", _tuple_of(_is_name), "a list of names in quotes"),
        ("keepdims of_product breaks", lambda x: x in (True, False), "True or False"),
        ("advances axis chunk parts step index number", _is_int, "an integer"),
        ("axes", _tuple_of(_is_int), "a list of integers"),
        ("count size start stop at_least_zero value", is_dim, "an integer expression"),
        ("starts steps integers", _tuple_of(is_dim), "a list of integer expressions"),
        ("moves", _tuple_of(_tuple_of(is_dim)), "a list of lists of integer expressions"),
    )
    for name in names.split()
}
_OPTIONAL: dict[object, tuple[str, ...]] = {
    OpKind.REDUCTION: ("chunk", "parts", "method", "of_product"),
    ops.CONST: ("effect",),
    ops.IOTA: ("start",),
    ops.SCATTER: ("combine",),
    ops.FOR: ("breaks",),
    ops.HOST: ("symbols", "why"),
}


def _check_constant(value: Any, declared: TensorType) -> None:
    kind, bits = declared.dtype.kind, 8 * declared.dtype.itemsize
    low, high = {"i": (-(2 ** (bits - 1)), 2 ** (bits - 1)), "u": (0, 2**bits)}.get(kind, (0, 2))
    for item in value if type(value) is tuple else (value,):
        if kind in "fc":
            fits = type(item) in (float, bool) or _is_int(item)
        else:
            fits = type(item) in (int, bool) and low <= item < high
        if not fits:
            raise IRError(f"{declared} cannot hold {brief(item)}")


def _check_attrs(op: OpDef, attrs: dict[str, Any], declared: TensorType) -> None:
    known = (*op.attrs, *_OPTIONAL.get(op, ()), *_OPTIONAL.get(op.kind, ()))
    for name, value in attrs.items():
        if name not in known or name in IMPLIED_BY_TYPE:
            raise IRError(f"{op.name} has no attribute {brief(name)}")
        if op is ops.CONST and name == "value":
            _check_constant(value, declared)
        elif not _ATTRS[name][0](value):
            raise IRError(f"{name} must be {_ATTRS[name][1]}, not {brief(value)}")


def check_layout(shape: Any, strides: Any = ()) -> None:
    if not all(_tuple_of(is_dim)(each) for each in (shape, strides)):
        raise IRError(f"not a shape with strides: {brief(shape)}, {brief(strides)}")
    if len(shape) > MAX_RANK:
        raise IRError(f"a type may have at most {MAX_RANK} axes")
    elements = 1
    for size in (each for each in shape if isinstance(each, int)):
        if size < 0:
            raise IRError(f"not a shape: {brief(shape)}")
        elements *= size or 1
    if max([elements, *(abs(each) for each in strides if isinstance(each, int))]) > MAX_ELEMENTS:
        raise IRError("a type may span at most 2**48 elements")


def check_size(nodes: int, depth: int) -> None:
    if nodes > MAX_NODES:
        raise IRError(f"a graph in a file may have at most {MAX_NODES:,} nodes")
    if depth > MAX_NESTING:
        raise IRError(f"regions may be nested at most {MAX_NESTING} deep")


def make_node(
    id: int, name: str, inputs: list[Node], attrs: dict[str, Any], type: TensorType, origin: int
) -> Node:
    """Check and build a node from a file, adding the attributes that its type implies."""
    if name not in ops.OPS:
        raise IRError(f"unknown op {brief(name)}")
    if not (_is_int(id) and _is_int(origin) and 0 <= id < 2**31 and -1 <= origin < 2**31):
        raise IRError("an id and an origin must be whole numbers below 2**31")
    op = ops.OPS[name]
    if type == NOTHING and op.kind not in (OpKind.CONTROL, OpKind.HOST):
        raise IRError(f"{op.name} gives a value, so its type cannot be none")
    _check_attrs(op, attrs, type)
    implied = {key: getattr(type, key) for key in IMPLIED_BY_TYPE if key in op.attrs}
    return Node(id, op, tuple(inputs), attrs | implied, type, origin)
