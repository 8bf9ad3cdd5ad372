"""Proves that two views of one storage are disjoint, from their slices, parts or strides."""

import math

from pijit.ir import ops
from pijit.ir.graph import Node, OpDef, OpKind
from pijit.ir.symbolic import Dim
from pijit.ir.windows import window

_Box = dict[int, tuple[Dim, Dim]]
"""For some axes of the storage, the first index in the window and the one after the last."""


def _box(view: Node) -> _Box:
    """Return a bounding box of a view, from the slices next to its storage.

    Any further view of what those slices leave stays inside it.
    """
    if view.box is None:
        view.box = _find_box(view)
    return view.box


def _find_box(view: Node) -> _Box:
    chain = []
    while view.op.kind is OpKind.VIEW:
        chain.append(view)
        view = view.inputs[0]
    box: _Box = {axis: (0, size) for axis, size in enumerate(view.type.shape)}
    strided: set[int] = set()
    for node in reversed(chain):
        if node.op not in (ops.SLICE, ops.CONFORM):
            break
        cuts = (node.attrs.get(name, ()) for name in ("starts", "steps", "shape"))
        for axis, (start, step, count) in enumerate(zip(*cuts, strict=False)):
            if step != 1:
                strided.add(axis)
            elif axis not in strided:
                box[axis] = box[axis][0] + start, box[axis][0] + start + count
    return box


def _part(view: Node) -> OpDef | None:
    """Return the part of a complex storage's elements that the view stays in, if there is one."""
    used = set()
    while view.op.kind is OpKind.VIEW:
        used.add(view.op)
        view = view.inputs[0]
    return None if ops.REINTERPRET in used else next(iter(used & {ops.REAL, ops.IMAG}), None)


def _interleave(first: Node, second: Node) -> bool:
    """Return whether two views keep to different places of a repeating pattern, as fields do."""
    a, b = window(first), window(second)
    steps = [stride * each.dtype.itemsize for each in (a, b) for stride in each.strides]
    distance, known = b.offset - a.offset, [step for step in steps if isinstance(step, int)]
    if not isinstance(distance, int) or len(known) < len(steps) or not (period := math.gcd(*known)):
        return False
    return a.dtype.itemsize <= distance % period <= period - b.dtype.itemsize


def are_apart(first: Node, second: Node) -> bool:
    """Return whether two views of one storage are certain to share no element."""
    a, b = _box(first), _box(second)
    for axis, (start, stop) in a.items():
        for gap in (b[axis][0] - stop, start - b[axis][1]):
            if isinstance(gap, int) and gap >= 0:
                return True
    return {_part(first), _part(second)} == {ops.REAL, ops.IMAG} or _interleave(first, second)
