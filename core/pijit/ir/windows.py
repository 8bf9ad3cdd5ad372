"""Where a value lies in its storage."""

from typing import NamedTuple

from pijit.ir import ops
from pijit.ir.graph import Kind, Node
from pijit.ir.symbolic import Dim
from pijit.ir.types import Shape


class Window(NamedTuple):
    """Counted in elements from the storage's first element. Equal windows hold the same cells."""

    offset: Dim
    shape: Shape
    strides: Shape


def window(node: Node) -> Window:
    offset: Dim = 0
    view = node
    while view.op.kind is Kind.VIEW:
        source = view.inputs[0]
        if view.op is ops.SLICE:
            for start, stride in zip(view.attrs["starts"], source.type.strides, strict=True):
                offset = offset + start * stride
        view = source
    return Window(offset, node.type.shape, node.type.strides)
