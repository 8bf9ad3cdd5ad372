"""What a what-if changes, as the user writes it."""

import ast
import re
from collections.abc import Collection
from itertools import takewhile
from typing import Any, NamedTuple

from pijit.trace.events import Graph, Replay
from pijit_inspector.queries.backend import dumps
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import QueryError, Trace

FORMS = "device npu-large, cores 8, cube cores 4, tiles 16x64, no fusion, no stitching, no PASS"
_COUNT = re.compile("[0-9]{1,9}")


class Edit(NamedTuple):
    """A stage of one graph, as the user has rewritten its SSA."""

    graph: int
    stage: str
    text: str


class WhatIfChange(NamedTuple):
    """How a what-if differs from the recorded compile. None keeps a setting as it was."""

    device: str | None = None
    vector_cores: int | None = None
    cube_cores: int | None = None
    tiles: Any = None
    fuses: bool = True
    stitches: bool = True
    without: str | None = None
    """A pass that is turned off."""
    edit: Edit | None = None

    def __str__(self) -> str:
        parts = {
            f"device {self.device}": self.device is not None,
            f"{self.vector_cores} vector cores": self.vector_cores is not None,
            f"{self.cube_cores} cube cores": self.cube_cores is not None,
            f"tiles={self.tiles!r}": self.tiles is not None,
            "no fusion": not self.fuses,
            "no stitching": not self.stitches,
            f"no {self.without}": self.without is not None,
            f"{self.edit and self.edit.stage} edited": self.edit is not None,
        }
        return ", ".join(text for text, is_set in parts.items() if is_set) or "no change"


def parse_tiles(text: str) -> Any:
    """Parse ``16x64``, ``16,64``, ``cube=32x64x32``, or what ``jit`` takes, in Python."""
    if match := re.fullmatch(
        r"(?:(vector|cube)=)?([0-9]{1,9}(?: *[x×,] *[0-9]{1,9})*)", text.strip()
    ):
        shape = tuple(map(int, re.findall("[0-9]+", match[2])))
        return {"cube": shape} if match[1] == "cube" else shape
    try:
        if isinstance(found := ast.literal_eval(text.strip()), tuple | list | dict):
            return found
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        pass
    raise QueryError(f"{text!r} is not a tile shape: write it as 16x64, or as cube=32x64x32")


def changed(change: WhatIfChange, text: str, passes: Collection[str] = ()) -> WhatIfChange | None:
    """Return the change with one more of ``FORMS`` added, or None if the text is none of them."""
    match text.split():
        case ["no", "fusion"]:
            return change._replace(fuses=False)
        case ["no", "stitching"]:
            return change._replace(stitches=False)
        case ["no", name] if name in passes:
            return change._replace(without=name)
        case ["device", _, *_]:
            return change._replace(device=text.split(None, 1)[1].strip())
        case ["cores", count] if _COUNT.fullmatch(count):
            return change._replace(vector_cores=int(count))
        case ["cube", "cores", count] if _COUNT.fullmatch(count):
            return change._replace(cube_cores=int(count))
        case ["tiles", *shape] if shape:
            try:
                return change._replace(tiles=parse_tiles(" ".join(shape)))
            except QueryError:
                return None
    return None


class WhatIfInput(NamedTuple):
    """All that a what-if needs of a trace, so that the work can go to another thread."""

    name: str
    title: str
    graph: Graph
    captured: Any
    optimized: Any
    replay: Replay | None


def recorded(trace: Trace, number: int) -> WhatIfInput:
    """Return what it takes to compile a graph of the trace again."""
    trace.insist_on(Part.REPLAY)
    graph, name = trace.graphs[number], f"{trace.path}: graph {number}"
    if not stages.stored_stage(trace, graph.compile, "optimized"):
        raise QueryError(f"{name} cannot be compiled again without its optimized stage")
    replay = trace.reader.blob(graph.replay, Replay) if graph.replay else None
    given = (dumps.stage_data(trace, graph.compile, each) for each in ("captured", "optimized"))
    title = f"graph {number}: {trace.title(graph.compile)}"
    return WhatIfInput(name, title, graph, next(given), next(given), replay)


def optional_passes(trace: Trace, compile: int) -> list[str]:
    """Name the passes that a what-if may turn off, with those that changed this graph first."""
    graph = trace.graph_of(compile)
    shared = takewhile(lambda each: each.name != "optimized", graph.stages if graph else ())
    passes = [each for each in shared if each.rewrites is not None]
    return [each.name for each in sorted(passes, key=lambda each: not each.rewrites)]
