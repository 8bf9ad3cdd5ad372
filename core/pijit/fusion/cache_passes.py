"""Passes for a target with caches, which spare large arrays a trip through memory."""

from collections import Counter

from pijit.errors import IRError
from pijit.fusion import costs, disjoint
from pijit.fusion.views import MAX_DEPTH, ViewPusher, apply_and_clean
from pijit.ir import layout, ops
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.symbolic import call, product, symbol
from pijit.ir.types import NOTHING
from pijit.ir.windows import window
from pijit.passes.driver import Rewrite, Rewriter, apply_rule

LARGE = 1 << 16
"""Elements. An array of more than this does not stay in a core's own cache."""
SMALLEST_IN_PLACE, SMALL_SHARE = 1024, 8
"""A write of so many elements gains from copying an operand that is so many times smaller."""
SHORTEST_SEARCH = 1 << 13
SEARCH_CHUNK = 1 << 11


def _is_large(value: Node) -> bool:
    return costs.estimate(*value.type.shape) >= LARGE


def repeat_cheap_ops(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Give each user its own copy of a cheap op on one large input, which then is never stored."""
    kinds = {node.op.kind for node in graph.nodes}
    if OpKind.REDUCTION not in kinds or any(node.regions for node in graph.nodes):
        return graph, []
    users = Counter(x.id for node in graph.nodes for x in set(node.inputs))
    tiled = (node for node in graph.nodes if node.op.kind in (OpKind.ELEMENTWISE, OpKind.REDUCTION))
    tile_users = Counter(x.id for node in tiled for x in set(node.inputs))

    def is_worth_repeating(value: Node, rewriter: Rewriter) -> bool:
        if value.op.kind is not OpKind.ELEMENTWISE or value.op.cost > 1 or not _is_large(value):
            return False
        if rewriter.is_pinned(value) or any(map(rewriter.is_written, value.inputs)):
            return False
        large, size = set(filter(_is_large, value.inputs)), value.type.dtype.itemsize
        reads_no_more = all(x.root.op is ops.INPUT and x.type.dtype.itemsize <= size for x in large)
        return users[value.id] == tile_users[value.id] > 1 and len(large) <= 1 and reads_no_more

    def repeat(node: Node, rewriter: Rewriter) -> Node | None:
        copies = {
            x: rewriter.emit(x.op, *x.inputs, type=x.type, **x.attrs)
            for x in dict.fromkeys(node.inputs)
            if is_worth_repeating(x, rewriter)
        }
        inputs = (copies.get(x, x) for x in node.inputs)
        return rewriter.emit(node.op, *inputs, type=node.type, **node.attrs) if copies else None

    return apply_and_clean(graph, repeat)


def replace_updates(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Turn ``t += x`` into a new value if ``t`` has just been computed, so that the two fuse."""
    users = Counter(x.root for node in graph.walk() for x in set(node.inputs))
    chosen = set[int]()
    for region in graph.with_regions():
        own = {node for node in region.nodes if node.op.kind in ops.COMPUTING_KINDS}
        for node in filter(ops.is_plain_write, region.nodes):
            old, new = node.inputs
            if old not in own or new not in own or not new.type.shape == old.type.shape != ():
                continue
            # If anything else reads the old value, both may need memory.
            is_small = isinstance(old.type.size, int) and old.type.size < LARGE
            if is_small or users[old] == 1 + (old in new.inputs):
                chosen.add(node.id)
                own.add(node)

    def replace(node: Node, rewriter: Rewriter) -> Node | None:
        if node.id not in chosen:
            return None
        new = node.inputs[1]
        is_same = new.type == node.type and not any(map(rewriter.is_pinned, (node, new)))
        return new if is_same else rewriter.emit(ops.COPY, new, type=node.type)

    return apply_rule(graph, replace) if chosen else (graph, [])


def _small_overlaps(write: Node) -> list[tuple[Node, Node]]:
    """Return each op and small operand that keep a write's value from being computed in place."""
    target, value = write.inputs
    size, found, seen, pending = costs.estimate(*target.type.shape), [], {value}, [value]
    while pending and len(seen) <= MAX_DEPTH:
        node = pending.pop()
        if node.op.kind is not OpKind.ELEMENTWISE or node.type.shape != target.type.shape:
            continue
        for x in set(node.inputs):
            if x.root is not target.root:
                pending += {x} - seen
                seen.add(x)
            elif window(x) != window(target) and not disjoint.are_apart(x, target):
                if costs.estimate(*x.type.shape) * SMALL_SHARE > size:
                    return []
                found.append((node, x))
    return found


def copy_small_sources(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Copy a row or a column that a write overwrites, so that the write needs no temporary."""
    writes = (node for node in graph.walk() if ops.is_plain_write(node))
    large = (x for x in writes if costs.estimate(*x.inputs[0].type.shape) >= SMALLEST_IN_PLACE)
    pairs = {(node.id, x.id) for write in large for node, x in _small_overlaps(write)}

    def copy(node: Node, rewriter: Rewriter) -> Node | None:
        if not any((node.id, x.id) in pairs for x in node.inputs):
            return None
        inputs = [
            rewriter.emit(ops.COPY, x) if (node.id, x.id) in pairs else x for x in node.inputs
        ]
        return rewriter.emit(node.op, *inputs, type=node.type, **node.attrs)

    return apply_rule(graph, copy) if pairs else (graph, [])


def flatten_reductions(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Reduce neighbouring axes as one long axis, where that needs no copy."""
    if not any(n.op.kind is OpKind.REDUCTION and len(n.attrs["axes"]) > 1 for n in graph.walk()):
        return graph, []
    pusher = ViewPusher(graph)

    def flatten(node: Node, rewriter: Rewriter) -> Node | None:
        if node.op.kind is not OpKind.REDUCTION or len(axes := node.attrs["axes"]) < 2:
            return None
        (value,), first, stop = node.inputs, axes[0], axes[-1] + 1
        shape, keepdims = value.type.shape, node.attrs["keepdims"]
        length = product(shape[first:stop])
        if stop - first != len(axes) or (isinstance(length, int) and length <= LARGE):
            return None
        inner = [axis for axis in layout.iteration_order([value.type]) if axis in axes]
        order = (*range(first), *inner, *range(stop, len(shape)))
        ones = [1] * (len(axes) - 1) if keepdims else []
        flat = (*shape[:first], length, *ones, *shape[stop:])
        views = [(ops.TRANSPOSE, {"axes": order})] if inner != list(axes) else []
        try:
            value = pusher.viewed(value, [*views, (ops.RESHAPE, {"shape": flat})], rewriter)
        except IRError:
            return None
        return rewriter.emit(node.op, value, type=node.type, **{**node.attrs, "axes": (first,)})

    return apply_and_clean(graph, flatten)


def _searched_extreme(node: Node) -> Node | None:
    """Return the reduction that finds the extreme, if the node is a vector's argmax or argmin."""
    if node.op is not ops.REDUCE_MIN or (choice := node.inputs[0]).op is not ops.WHERE:
        return None
    test, position, missing = choice.inputs
    if position.op is not ops.IOTA or position.attrs != {"shape": choice.type.shape}:
        return None
    if missing.op not in (ops.CONST, ops.SCALAR) or (missing.attrs["value"],) != choice.type.shape:
        return None
    equal, *others = test.inputs if test.op.name == "or" else (test,)
    if equal.op.name != "eq" or equal.inputs[1].op not in (ops.REDUCE_MAX, ops.REDUCE_MIN):
        return None
    x, extreme = equal.inputs
    finds_nans = [(other.op.name, other.inputs) for other in others] == [("ne", (x, x))]
    is_whole = extreme.inputs == (x,) and extreme.attrs == {"axes": (0,), "keepdims": True}
    is_search = is_whole and x.type.shape == choice.type.shape and node.attrs["axes"] == (0,)
    treats_nans_right = finds_nans if x.type.dtype.kind == "f" else not others
    return extreme if is_search and treats_nans_right else None


def _first_place(values: Node, extreme: Node, rewriter: Rewriter) -> Node:
    """Emit the first position at which a vector holds ``extreme``, or a NaN."""
    emit, (length,) = rewriter.emit, values.type.shape
    found = emit(ops.OPS["eq"], values, extreme)
    if values.type.dtype.kind == "f":
        found = emit(ops.OPS["or"], found, emit(ops.OPS["ne"], values, values))
    places = emit(ops.WHERE, found, emit(ops.IOTA, shape=(length,)), emit(ops.SCALAR, value=length))
    return emit(ops.REDUCE_MIN, places, axes=(0,), keepdims=False)


def narrow_searches(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """For the argmax of a long vector, search only the first chunk that holds the maximum."""

    def narrow(node: Node, rewriter: Rewriter) -> Node | None:
        if rewriter.loop_depth or (sought := _searched_extreme(node)) is None:
            return None
        emit, (x,) = rewriter.emit, sought.inputs
        (length,) = x.type.shape
        if (isinstance(length, int) and length < SHORTEST_SEARCH) or rewriter.is_written(x):
            return None
        chunk = SHORTEST_SEARCH
        if isinstance(length, int):
            chunk = 1 << (length // costs.WANTED_TASKS).bit_length()
        chunk = min(max(chunk, SEARCH_CHUNK), LARGE // 2)
        partial = emit(sought.op, x, axes=(0,), keepdims=True, chunk=chunk)
        extreme = emit(sought.op, partial, axes=(0,), keepdims=True)
        number = _first_place(partial, extreme, rewriter)
        emit(ops.EXTRACT, number, type=NOTHING, symbol=(name := f"chunk{node.id}"))
        start = call("min", symbol(name) * chunk, length)
        part = emit(
            ops.SLICE, x, starts=(start,), steps=(1,), shape=(call("min", length - start, chunk),)
        )
        places = _first_place(part, extreme, rewriter), emit(ops.SCALAR, value=start)
        if node.attrs["keepdims"]:
            places = emit(ops.RESHAPE, places[0], shape=(1,)), places[1]
        return emit(ops.ADD, *places, type=node.type)

    if not any(map(_searched_extreme, graph.walk())):
        return graph, []
    return apply_and_clean(graph, narrow)
