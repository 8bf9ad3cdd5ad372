"""Graphs to be drawn: a stage's nodes with kernels as groups, and the tasks around one task."""

from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from pijit.trace.events import FUNCTION, Int, Line
from pijit_inspector.queries.backend import programs
from pijit_inspector.queries.model.calls import trip_name
from pijit_inspector.queries.model.schedule import Schedule, schedule_of
from pijit_inspector.queries.model.stages import listing, stored_stage
from pijit_inspector.queries.model.timetable import MOST_NEIGHBOURS
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import clipped

if TYPE_CHECKING:
    import networkx

MAX_BOXES = 40
MAX_TASKS = 20
MAX_BRANCHES = 6
MAX_ROWS = 14
_UNDRAWN_IN_KERNELS = ("const", "slice", "reshape", "transpose", "broadcast", "conform")


class Item(NamedTuple):
    """One row of a box."""

    key: int | None
    """A node or a task, or None for a remark."""
    text: str
    aside: str = ""


class Box(NamedTuple):
    """A kernel, a node or a task, as it is drawn."""

    items: tuple[Item, ...]
    title: str = ""
    kernel: int | None = None


class DrawnEdge(NamedTuple):
    source: int
    target: int
    is_stitched: bool = False
    is_backward: bool = False
    """Whether it really leads from ``target`` up to ``source``, as at the end of a loop."""


def edge_between(source: int, target: int) -> DrawnEdge:
    """Return the edge between two different boxes, in whichever order they are."""
    return DrawnEdge(min(source, target), max(source, target), is_backward=source > target)


class Drawing(NamedTuple):
    """Boxes and the edges between them. An edge leads from an earlier box to a later one."""

    boxes: tuple[Box, ...]
    edges: tuple[DrawnEdge, ...]
    left_out: int = 0


class DrawnNode(Struct):
    id: Int
    op: str
    inputs: list[Int] = []
    type: str = ""
    attrs: dict[str, object] = {}
    regions: "list[_DrawnRegion]" = []
    label: str = ""
    """Another compiler's name for it."""


class _DrawnRegion(Struct):
    inputs: list[DrawnNode] = []
    nodes: list[DrawnNode] = []
    outputs: list[Int] = []


class DrawnKernel(Struct):
    id: Int
    core: str = ""
    nodes: list[Int] = []


class _DrawnFusedGraph(Struct):
    graph: _DrawnRegion
    kernels: list[DrawnKernel] = []


def _flattened(region: _DrawnRegion, nodes: dict[int, DrawnNode], owner: int | None = None) -> None:
    """Add a region's nodes to ``nodes``, with those of its inner regions.

    A region's inputs come from its owner, and a result from what the regions return.
    """
    for node in region.inputs:
        node.inputs = [] if owner is None else [owner]
        nodes[node.id] = node
    for node in region.nodes:
        source, index = nodes.get(node.inputs[0]) if node.inputs else None, node.attrs.get("index")
        if node.op == "result" and source and source.regions and isinstance(index, int):
            given = [each for inner in source.regions for each in inner.outputs[index : index + 1]]
            node.inputs = given + node.inputs if source.op == "if" else given
        nodes[node.id] = node
        for inner in node.regions:
            _flattened(inner, nodes, node.id)


def item_of(node: DrawnNode, with_operands: bool) -> Item:
    if node.label:
        return Item(node.id, clipped(node.label, 40), clipped(node.type, 22))
    name = node.attrs.get("name") or str(node.attrs.get("call", "")).partition("(")[0] or node.op
    value = f" {node.attrs['value']}"[:12] if node.op == "const" and "value" in node.attrs else ""
    operands = "".join(f" %{each}" for each in node.inputs[:3]) if with_operands else ""
    shape = "" if node.type == "none" else node.type.partition("{")[0]
    return Item(node.id, f"%{node.id} {name}{value}{operands}"[:32], shape[:22])


def dataflow(
    trace: Trace, compile: int, name: str
) -> tuple[dict[int, DrawnNode], list[DrawnKernel]]:
    """Return a stage's nodes in order, out of their regions, and its kernels if it has any."""
    stage, nodes = stored_stage(trace, compile, name), dict[int, DrawnNode]()
    if stage is None:
        return nodes, []
    if not trace.holds(Part.IR):
        for line in listing(trace, compile, name):
            if line.node is not None:
                label = f"{line.name} {line.op}".strip()
                nodes[line.node] = DrawnNode(
                    line.node, line.op, [*line.inputs], line.type, label=label
                )
        return nodes, []
    is_fused = name.endswith("fused")
    data = trace.reader.blob(stage.data, _DrawnFusedGraph if is_fused else _DrawnRegion)
    _flattened(data.graph if is_fused else data, nodes)
    return nodes, data.kernels if is_fused else []


@remembered
def _functions(trace: Trace, compile: int, name: str) -> dict[int, Line]:
    """Map each node of a listing that has several functions to the head of its own."""
    lines = () if trace.holds(Part.IR) else listing(trace, compile, name)
    heads = {each.node for each in lines if each.kind == FUNCTION and not each.depth}
    found: dict[int, Line] = {}
    head = None
    for line in lines if len(heads) > 1 else ():
        head = line if line.node in heads else head
        if head and line.node is not None:
            found[line.node] = head
    return found


def function_of(trace: Trace, compile: int, name: str, node: int | None) -> Line | None:
    """Return the head of a node's function, or else of the last, if a stage has several."""
    functions = _functions(trace, compile, name)
    return functions.get(-1 if node is None else node) or next(reversed(functions.values()), None)


def _of_described(trace: Trace, compile: int, name: str, head: Line | None) -> Drawing:
    """Return a box for each node of another compiler's function that makes or uses a value."""
    nodes, functions = dataflow(trace, compile, name)[0], _functions(trace, compile, name)
    own = [each for each in nodes.values() if functions.get(each.id) == head]
    lines = listing(trace, compile, name)
    idle = {each.node for each in lines if each.kind or not (each.name or each.inputs)}
    idle -= {node for each in own for node in (*each.inputs, *([each.id] if each.inputs else ()))}
    own = [each for each in own if each.id not in idle]
    places = {each.id: place for place, each in enumerate(own)}
    pairs = dict.fromkeys((places[n], places[x.id]) for x in own for n in x.inputs if n in places)
    edges = tuple(edge_between(*pair) for pair in pairs if pair[0] != pair[1])
    return Drawing(tuple(Box((item_of(each, False),)) for each in own), edges)


@remembered
def _whole_graph(trace: Trace, compile: int, name: str, head: Line | None) -> Drawing:
    """Return a box for each kernel and for each node outside one, with the edges between."""
    if not trace.holds(Part.IR):
        return _of_described(trace, compile, name, head)
    (nodes, kernels), is_fused = dataflow(trace, compile, name), name.endswith("fused")
    groups = [(kernel, [nodes[n] for n in kernel.nodes if n in nodes]) for kernel in kernels]
    ending = {members[-1].id: (kernel, members) for kernel, members in groups if members}
    grouped = {node.id for _, members in groups for node in members}
    boxes: list[Box] = []
    edges: dict[DrawnEdge, None] = {}
    homes: dict[int, list[int]] = {}
    for node in nodes.values():
        kernel, members = ending.get(node.id, (None, [node]))
        own = {each.id for each in members}
        sources = [b for m in members for n in m.inputs if n not in own for b in homes.get(n, ())]
        if kernel is None and (node.id in grouped or (is_fused and node.op in _UNDRAWN_IN_KERNELS)):
            homes.setdefault(node.id, sources)
            continue
        edges.update(dict.fromkeys(DrawnEdge(source, len(boxes)) for source in sources))
        homes.update({each: [len(boxes)] for each in own})
        items = tuple(item_of(each, kernel is not None) for each in members)
        title = f"kernel {kernel.id} · {kernel.core}" if kernel else ""
        boxes.append(Box(items, title, kernel.id if kernel else None))
    return Drawing(tuple(boxes), tuple(edges))


def drawn_stage(trace: Trace, compile: int, name: str) -> str:
    """Return the stage to draw for ``name``. One that is no graph is drawn as its kernels."""
    stage = stored_stage(trace, compile, name)
    if (
        not trace.holds(Part.IR)
        or name in ("captured", "optimized")
        or (stage and stage.rewrites is not None)
    ):
        return name
    if name == "bytecode":
        return "captured"
    return "cpu_fused" if name.startswith("cpu_") or name in ("llvm", "assembly") else "fused"


def node_order(trace: Trace, compile: int, name: str, head: Line | None) -> list[int]:
    boxes = _whole_graph(trace, compile, name, head).boxes
    return [item.key for box in boxes for item in box.items if item.key is not None]


def links_of(drawing: Drawing) -> "networkx.Graph[int]":
    """Return which boxes are joined, whatever the direction."""
    import networkx  # It is too slow to load for the first frame.

    boxes, edges, _ = drawing
    links: networkx.Graph[int] = networkx.empty_graph(len(boxes))
    links.add_edges_from((edge.source, edge.target) for edge in edges)
    return links


@remembered
def _links(trace: Trace, compile: int, name: str, head: Line | None) -> "networkx.Graph[int]":
    return links_of(_whole_graph(trace, compile, name, head))


def _nearest(links: "networkx.Graph[int]", start: int) -> list[int]:
    """Return a box and those nearest to it, following only a few edges of each."""
    import networkx

    walk = networkx.generic_bfs_edges(links, start, lambda box: islice(links[box], MAX_BRANCHES))
    return sorted([start, *(box for _, box in islice(walk, MAX_BOXES // 2 - 1))])


def _abridged(box: Box, key: int | None) -> Box:
    """Cut a tall box down to the page of its items that has ``key``."""
    if len(box.items) <= MAX_ROWS:
        return box
    place = next((n for n, item in enumerate(box.items) if item.key == key), 0)
    first = min(place - place % MAX_ROWS, len(box.items) - MAX_ROWS)
    rest = Item(None, f"… {len(box.items) - MAX_ROWS} more")
    return box._replace(items=(*box.items[first : first + MAX_ROWS], rest))


def around(whole: Drawing, links: "networkx.Graph[int]", node: int | None) -> Drawing:
    """Cut a large drawing down to what is near the box that has ``node``."""
    boxes, edges, _ = whole
    kept = list(range(len(boxes)))
    if len(boxes) > MAX_BOXES:
        start = next((n for n in kept if any(item.key == node for item in boxes[n].items)), 0)
        kept = _nearest(links, start)
    places = {old: new for new, old in enumerate(kept)}
    return Drawing(
        tuple(_abridged(boxes[each], node) for each in kept),
        tuple(
            each._replace(source=places[each.source], target=places[each.target])
            for each in edges
            if each.source in places and each.target in places
        ),
        len(boxes) - len(kept),
    )


def of_stage(trace: Trace, compile: int, name: str, head: Line | None, node: int | None) -> Drawing:
    """Return the drawing of a stage, or of the function that ``head`` begins, around a node."""
    whole = _whole_graph(trace, compile, name, head)
    return around(whole, _links(trace, compile, name, head), node)


def _reach(schedule: Schedule, centre: int, direction: int) -> list[tuple[int, int]]:
    """Return the edges outwards from a task, nearer end first: its own, and more if few."""
    found: list[tuple[int, int]] = []
    seen, fringe = {centre}, [centre]
    while fringe:
        hubs = [task for task in fringe if schedule.is_hub(task)]
        if len(fringe) > MAX_BRANCHES // 2 or len(found) > MAX_TASKS // 2 - MAX_BRANCHES:
            fringe = hubs[: MAX_BRANCHES // 2] if len(found) < MAX_TASKS else []
        ahead: list[int] = []
        for task in fringe:
            others = islice(schedule.linked(task, direction), MOST_NEIGHBOURS)
            hubs_first = sorted(others, key=schedule.is_hub, reverse=True)
            for other in hubs_first[: max(MAX_BRANCHES // len(fringe), 2)]:
                if other not in seen or other in ahead:
                    found.append((task, other))
                if other not in seen:
                    ahead.append(other)
                    seen.add(other)
        fringe = ahead
    return found


def _task_box(schedule: Schedule, number: int) -> Box:
    task = schedule.tasks[number]
    name = "hub" if task.kernel is None else f"{schedule.name(task.kernel, True)}[{task.index}]"
    notes = [trip_name(task.trip)] if task.trip else []
    if task.kernel is None:
        notes = [f"{len(schedule.predecessors[number])}→{len(task.successors)}"]
    if task.is_silent:
        notes.append("dead end" if task.kernel is None else "tail")
    return Box((Item(number, f"{number} {name}", " ".join(notes)),), "", task.kernel)


def of_tasks(trace: Trace, graph: int, centre: int) -> Drawing:
    """Return the drawing of what leads to a task and from it, with the hubs between."""
    schedule = schedule_of(trace, graph)
    centre = schedule.whole(centre)
    before, after = (_reach(schedule, centre, way) for way in (-1, 1))
    kept = list(
        dict.fromkeys([*(far for _, far in before[::-1]), centre, *(far for _, far in after)])
    )
    places = {task: place for place, task in enumerate(kept)}
    instances = {task: programs.instance_of(trace, graph, task) for task in kept}
    edges = (
        DrawnEdge(places[source], places[target], instances[source] != instances[target])
        for source, target in (*((far, near) for near, far in before), *after)
        if places[source] < places[target]
    )
    boxes = tuple(_task_box(schedule, task) for task in kept)
    return Drawing(boxes, tuple(edges), len(schedule.tasks) - len(kept))
