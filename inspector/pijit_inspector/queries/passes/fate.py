"""What became of a source line in another compiler: its ops stage by stage, and their end."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pijit.trace.events import Line, Stage
from pijit_inspector.queries.model import stages, texts
from pijit_inspector.queries.navigation import rewrites
from pijit_inspector.queries.passes import history
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import abridged, clipped, counted

MOST_STAGES, MOST_OPS, WIDTH = 12, 8, 110
_INFERRED = "Some links are inferred, since not every stage names the source of its ops."


class Sighting(NamedTuple):
    """A line's ops in one stage."""

    stage: Stage
    ops: list[Line]
    is_inferred: bool


class Fate(NamedTuple):
    sightings: list[Sighting]
    """In each stage that has any."""
    last_stage: str
    """The last that has any, which may be an idle pass."""
    end: str
    """A sentence about the pass that removed the last of them, if one did."""
    removed_by: str = ""


def _quoted(op: Line) -> str:
    return clipped(" ".join(op.text[: 20 * WIDTH].split()), WIDTH)


def _carried(trace: Trace, compile: int, last: Sighting, stage: Stage) -> Iterator[Line]:
    """Yield the ops that a pass kept, but which no longer say where they are from."""
    pairing = rewrites.paired(trace, compile, last.stage.name, stage.name)
    is_bare = not any(line.steps for line in pairing.new)
    for old in last.ops:
        new = pairing.successor(old.node or 0)
        if new and not new.steps:
            is_same_work = new.op == old.op or history.is_fusion(new)
            if is_same_work or new.reference or is_bare:
                yield new


def _end(trace: Trace, compile: int, last: Sighting, stage: Stage) -> tuple[str, str]:
    if not history.follows(last.stage, stage):
        return f"No operation has this line from {stage.name} on.", ""
    pairing = rewrites.paired(trace, compile, last.stage.name, stage.name)
    name, doubt = history.remover(trace, compile, last.stage, stage, last.ops[-1])
    who = f"{name}, or an earlier pass that the log does not show whole," if doubt else name
    if history.is_emptied(pairing):
        return f"{who} removed the whole function.", name
    other = pairing.successor(last.ops[-1].node or 0) or history.replacement(pairing, last.ops[-1])
    if other is None or other.kind:
        return f"{who} removed the last of its work.", name
    stand_in = _quoted(other)
    return f"{who} removed the last of its work. In its place is: {stand_in}", name


def of_locations(trace: Trace, compile: int, locations: frozenset[int]) -> Fate:
    """Follow the ops that come from some of a compile's locations through its stages."""
    sightings: list[Sighting] = []
    end = "", ""
    previous: Stage | None = None
    for stage in progress.one_by_one("Following the line", history.whole_stages(trace, compile)):
        lines = stages.listing(trace, compile, stage.name)
        own = [x for x in lines if x.op and not locations.isdisjoint((*x.steps, *x.callers))]
        last = sightings[-1] if sightings and sightings[-1].stage is previous else None
        carried: list[Line] = []
        if last and stage.ops is not None and history.follows(last.stage, stage):
            carried = list(_carried(trace, compile, last, stage))
        if ops := sorted([*own, *carried], key=lambda each: each.node or 0) if carried else own:
            sightings.append(Sighting(stage, ops, bool(carried) or any(x.is_inferred for x in ops)))
            end = "", ""
        elif last and (stage.previous or (stage.ops and any(line.steps for line in lines))):
            end = _end(trace, compile, last, stage)
        previous = stage
    same = texts.version_of(sightings[-1].stage) if sightings else None
    names = [x.name for x in texts.stored_stages(trace, compile) if texts.version_of(x) == same]
    return Fate(sightings, names[-1] if names else "", *end)


def _by_part(lines: Iterable[Line], ops: Sequence[Line]) -> dict[str, Counter[str]]:
    """Count some ops under each named heading, since the parts of a stage may repeat them."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    part, nodes = "", {each.node for each in ops}
    for line in lines:
        if not line.op:
            part = line.name or part
        elif line.node in nodes:
            found[part][line.op] += 1
    return found


def _changes(trace: Trace, compile: int, fate: Fate) -> list[str]:
    """List the kinds of op in each stage in which they change."""
    described: list[str] = []
    latest: dict[str, Counter[str]] = {}
    for stage, own, is_inferred in fate.sightings:
        parts = _by_part(stages.listing(trace, compile, stage.name), own)
        for part, ops in parts.items():
            if ops != latest.get(part):
                listed = abridged((f"{op} ×{n}" if n > 1 else op for op, n in ops.items()), 8)
                where = f"{stage.name}, in the {part}" if len(parts) > 1 else stage.name
                described.append(f"{where}: {listed}{' (inferred)' if is_inferred else ''}")
        latest |= parts
    if (hidden := len(described) - MOST_STAGES) > 1:
        described[MOST_STAGES - 1 : -1] = [f"({hidden:,} more changes)"]
    return described


def _last_ops(trace: Trace, compile: int, fate: Fate) -> Iterator[str]:
    stage, ops, _ = fate.sightings[-1]
    lines = stages.listing(trace, compile, stage.name)
    if len(history.whole_stages(trace, compile)) == 1:
        yield f"It became {counted(len(ops), 'operation')}:"
    elif fate.end:
        yield f"It was last seen in {fate.last_stage}, as:"
    else:
        yield f"It ends as {counted(len(ops), 'operation')}, in {fate.last_stage}:"
    for op in ops[:MOST_OPS]:
        fusion = history.fusion_around(lines, op)
        yield f"  {_quoted(op)}" + (f"  (fused into {fusion})" if fusion else "")
    if rest := ops[MOST_OPS:]:
        yield f"  and {len(rest):,} more: {abridged(dict.fromkeys(x.op for x in rest), 8)}"


def told(trace: Trace, compile: int, fate: Fate) -> list[str]:
    """Tell a fate in lines of text, which are none if no stage has any of its ops."""
    if not fate.sightings:
        return []
    lines = _changes(trace, compile, fate)
    if fate.sightings[-1].stage.ops is not None:
        lines += _last_ops(trace, compile, fate)
    lines += [fate.end] if fate.end else []
    return [*lines, _INFERRED] if any(x.is_inferred for x in fate.sightings) else lines


def as_json(fate: Fate) -> dict[str, Any]:
    last = fate.sightings[-1]
    return {
        "last_stage": fate.last_stage,
        "ops": [{"op": x.op, "name": x.name, "text": x.text.strip()} for x in last.ops],
        "removed_by": fate.removed_by or None,
        "inferred": any(each.is_inferred for each in fate.sightings),
    }
