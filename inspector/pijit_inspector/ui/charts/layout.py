"""Lays a graph out in layers from top to bottom, and routes its edges in box-drawing characters.

Lines of different values cross without a junction, so the picture implies no false edge.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from pijit_inspector.queries.backend.drawings import DrawnEdge

GAP = 2
SWEEPS = 6
UP, DOWN, LEFT, RIGHT = 1, 2, 4, 8
_GLYPHS = " │││─╯╮┤─╰╭├─┴┬┼"
_DASHED = {"│": "╎", "─": "╌"}


class Stroke(NamedTuple):
    """One cell of a line, with the boxes that the line joins."""

    glyph: str
    source: int
    targets: frozenset[int]
    is_dashed: bool


class GraphLayout(NamedTuple):
    corners: list[tuple[int, int]]
    """The top left of each box."""
    strokes: dict[tuple[int, int], Stroke]
    width: int
    height: int


@dataclass(eq=False)
class _Vertex:
    """A box, or the place where a long edge passes a layer."""

    layer: int
    width: int = 1
    height: int = 0
    x: int = 0
    above: list["_Vertex"] = field(default_factory=list)
    below: list["_Vertex"] = field(default_factory=list)

    @property
    def centre(self) -> int:
        return self.x + self.width // 2


@dataclass(eq=False)
class _Net:
    """The lines from one vertex to the next layer."""

    source: int
    is_dashed: bool
    vertex: _Vertex
    is_backward: bool
    """Whether its arrow is at the top."""
    targets: set[int] = field(default_factory=set)
    vertices: list[_Vertex] = field(default_factory=list)
    start: int = 0
    ends: dict[_Vertex, int] = field(default_factory=dict)


def _layers(count: int, edges: Sequence[DrawnEdge]) -> list[int]:
    """Put each box below all that it needs. One with no inputs sits just above its first user."""
    import networkx  # It is too slow to load for the first frame.

    graph: networkx.DiGraph[int] = networkx.empty_graph(count, networkx.DiGraph)
    graph.add_edges_from((edge.source, edge.target) for edge in edges)
    generations = enumerate(networkx.topological_generations(graph))
    layers = {box: layer for layer, boxes in generations for box in boxes}
    for box in graph:
        if not graph.in_degree(box):
            layers[box] = min((layers[user] - 1 for user in graph.successors(box)), default=0)
    return [layers[box] for box in range(count)]


def _nets(boxes: list[_Vertex], edges: Sequence[DrawnEdge]) -> list[_Net]:
    """Cut the edges at each layer, and group the pieces so that one value's edges share a trunk."""
    nets: dict[tuple[int, bool, int], _Net] = {}
    for source, target, is_stitched, is_backward in edges:
        vertex, is_dashed = boxes[source], is_stitched or is_backward
        while vertex is not boxes[target]:
            key = (source, is_dashed, vertex.layer)
            net = nets.setdefault(key, _Net(source, is_dashed, vertex, is_backward))
            passing = (each for each in net.vertices if not each.height)
            is_last = vertex.layer + 1 == boxes[target].layer
            following = boxes[target] if is_last else next(passing, _Vertex(vertex.layer + 1))
            if following not in net.vertices:
                net.vertices.append(following)
                vertex.below.append(following)
                following.above.append(vertex)
            net.targets.add(target)
            vertex = following
    return list(nets.values())


def _spread(row: list[_Vertex], wishes: list[float]) -> None:
    """Place a row as near its wished centres as its order allows. Runs that collide move as one."""
    runs: list[list[float]] = []
    offsets, taken = [], 0
    for vertex, wish in zip(row, wishes, strict=True):
        offsets.append(taken)
        runs.append([wish - vertex.width // 2 - taken])
        taken += vertex.width + GAP
        while len(runs) > 1 and fmean(runs[-2]) > fmean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    lefts = [round(fmean(run)) for run in runs for _ in run]
    for vertex, left, offset in zip(row, lefts, offsets, strict=True):
        vertex.x = left + offset


def _arrange(rows: list[list[_Vertex]]) -> None:
    """Order and place each row by the mean of its neighbours, sweeping down and up."""
    for row in rows:
        _spread(row, [0.0] * len(row))
    for sweep in range(SWEEPS + 1):
        for row in rows[:: -1 if sweep % 2 else 1]:
            sides = {x: (x.below or x.above) if sweep % 2 else (x.above or x.below) for x in row}
            wishes = {x: fmean(other.centre for other in sides[x] or [x]) for x in row}
            row.sort(key=wishes.__getitem__)
            _spread(row, [wishes[vertex] for vertex in row])
    left = min(vertex.x for row in rows for vertex in row)
    for vertex in (vertex for row in rows for vertex in row):
        vertex.x -= left


def _choose_ports(nets: list[_Net]) -> None:
    """Give each line a column of its own at which to enter a box, straight down if that is free."""
    taken: dict[_Vertex, set[int]] = defaultdict(set)
    for net in nets:
        net.start = net.vertex.centre
        if net.is_dashed and net.vertex.width > 5:
            net.start += 2
    pairs = [(net, vertex) for net in nets for vertex in net.vertices]
    for net, vertex in sorted(pairs, key=lambda pair: abs(pair[0].start - pair[1].centre)):
        columns = (
            range(vertex.x + 1, vertex.x + vertex.width - 1) if vertex.width > 2 else [vertex.x]
        )
        wish = net.start
        if wish not in columns:
            wish = vertex.centre + (1 if net.start > vertex.centre else -1) * 2 * len(taken[vertex])
        apart = [x for x in columns if taken[vertex].isdisjoint((x - 1, x, x + 1))]
        free = apart or [x for x in columns if x not in taken[vertex]] or columns
        net.ends[vertex] = min(free, key=lambda x: abs(x - wish))
        taken[vertex].add(net.ends[vertex])


class _TrackSegment(NamedTuple):
    """A stretch of a net along one track. A net that must step aside has two."""

    net: _Net
    start: int
    ends: tuple[int, ...]


def _tracks(nets: Iterable[_Net]) -> list[list[_TrackSegment]]:
    """Pack the horizontal stretches into rows.

    A line must have left a column before another one comes down it.
    """
    pending = [_TrackSegment(net, net.start, tuple(net.ends.values())) for net in nets]
    used = {x for run in pending for x in (run.start, *run.ends)}
    tracks: list[list[_TrackSegment]] = []
    while pending := [run for run in pending if run.ends != (run.start,)]:
        track: list[_TrackSegment] = []
        covered: set[int] = set()
        for run in pending:
            columns = range(min(run.start, *run.ends), max(run.start, *run.ends) + 1)
            is_blocked = any(x.net is not run.net and x.start in run.ends for x in pending)
            if not is_blocked and covered.isdisjoint(columns):
                track.append(run)
                covered.update(columns, (columns.start - 1, columns.stop))
        if not track:  # They wait for each other, so one steps aside to a free column.
            run = next(
                run for run in pending if any(run.start in x.ends for x in pending if x != run)
            )
            aside = min(set(range(max(used) + 3)) - used, key=lambda x: abs(x - run.start))
            used.add(aside)
            pending[pending.index(run)] = run._replace(start=aside)
            track.append(run._replace(ends=(aside,)))
        pending = [run for run in pending if run not in track]
        tracks.append(track)
    return tracks


class _LineGrid:
    """The sides of each cell that each net's lines touch."""

    def __init__(self) -> None:
        self.cells: dict[tuple[int, int], dict[_Net, int]] = defaultdict(lambda: defaultdict(int))
        self.arrows: dict[tuple[int, int], str] = {}

    def down(self, net: _Net, x: int, top: int, bottom: int) -> None:
        for y in range(top, bottom):
            self.cells[x, y][net] |= UP | DOWN

    def along(self, run: _TrackSegment, y: int) -> None:
        low, high = min(run.start, *run.ends), max(run.start, *run.ends)
        for x in range(low, high + 1):
            joins = {LEFT: x > low, RIGHT: x < high, UP: x == run.start, DOWN: x in run.ends}
            self.cells[x, y][run.net] |= sum(side for side, is_joined in joins.items() if is_joined)

    def strokes(self) -> dict[tuple[int, int], Stroke]:
        strokes = {}
        for place, nets in self.cells.items():
            net, sides = max(nets.items(), key=lambda each: bool(each[1] & (UP | DOWN)))
            glyph = self.arrows.get(place, _GLYPHS[sides])
            glyph = _DASHED.get(glyph, glyph) if net.is_dashed else glyph
            strokes[place] = Stroke(glyph, net.source, frozenset(net.targets), net.is_dashed)
        return strokes


def _route(sheet: _LineGrid, nets: list[_Net], top: int, floor: int) -> int:
    """Draw the lines that leave one layer, and give the row at which the next one starts."""
    _choose_ports(nets)
    tracks = _tracks(nets)
    if rising := [net for net in nets if net.is_backward and net.vertex.height]:
        sheet.arrows |= {(net.start, top + net.vertex.height): "▲" for net in rising}
        floor += 1
    lines: dict[_Net, tuple[Sequence[int], int]] = {
        net: ([net.start], top + net.vertex.height) for net in nets
    }
    for y, track in enumerate(tracks, floor):
        for run in track:
            sheet.down(run.net, run.start, lines[run.net][1], y)
            sheet.along(run, y)
            lines[run.net] = run.ends, y + 1
    bottom = floor + len(tracks) + 1
    for net, (columns, y) in lines.items():
        for x in columns:
            sheet.down(net, x, y, bottom)
        if not net.is_backward:
            sheet.arrows |= {(x, bottom - 1): "▼" for end, x in net.ends.items() if end.height}
    return bottom


def lay_out(sizes: Sequence[tuple[int, int]], edges: Sequence[DrawnEdge]) -> GraphLayout:
    """Place boxes of these sizes, and route the edges, which must form no cycle."""
    layers = _layers(len(sizes), edges)
    boxes = [_Vertex(layer, *size) for layer, size in zip(layers, sizes, strict=True)]
    nets = _nets(boxes, edges)
    vertices = dict.fromkeys([*boxes, *(vertex for net in nets for vertex in net.vertices)])
    rows = [
        [vertex for vertex in vertices if vertex.layer == layer] for layer in range(max(layers) + 1)
    ]
    _arrange([row for row in rows if row])
    sheet, tops = _LineGrid(), [0]
    for layer, row in enumerate(rows):
        floor = tops[-1] + max((vertex.height for vertex in row), default=0)
        tops.append(
            _route(sheet, [net for net in nets if net.vertex.layer == layer], tops[-1], floor)
        )
    strokes = sheet.strokes()
    width = max([vertex.x + vertex.width for vertex in vertices] + [x + 1 for x, _ in strokes])
    return GraphLayout([(box.x, tops[box.layer]) for box in boxes], strokes, width, tops[-1] - 1)
