"""Any stage as lines that describe their nodes, so that one query serves every compiler."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from pijit.trace.events import Line
from pijit_inspector.queries.model import stages, texts
from pijit_inspector.queries.model.parsing import parsed
from pijit_inspector.queries.store.notations import TextListing
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered

_STEP = re.compile(r" @\d+$")
_UNNUMBERED = 1 << 40
"""From here on are the nodes of pijit's lines that have none of their own."""


def is_graph_stage(trace: Trace, compile: int, name: str) -> bool:
    """Tell whether a stage is one of pijit's in which a node keeps its number."""
    stage = stages.stored_stage(trace, compile, name)
    is_own = stage is not None and trace.holds(Part.IR)
    return is_own and (
        name in ("captured", "optimized") or bool(stage and stage.rewrites is not None)
    )


@remembered
def described(trace: Trace, compile: int, name: str) -> Sequence[Line]:
    """Return the rows of ``stages.listing``, each with its op, its operands and its targets."""
    lines = stages.listing(trace, compile, name)
    if not trace.holds(Part.IR) or name == stages.SCHEDULE or not lines:
        return lines
    text = "\n".join(_STEP.sub("", line.text).replace("\n", " ") for line in lines)
    notation = trace.notation("llvm" if name == "llvm" else "text")
    found = notation.lines(TextListing(text, _UNNUMBERED))
    nodes: dict[int | None, int] = {}
    if is_graph_stage(trace, compile, name):
        pairs = zip(found, lines, strict=True)
        nodes = {new.node: old.node for new, old in pairs if new.op and old.node is not None}
    return [
        replace(
            new,
            text=old.text,
            steps=old.steps,
            kernel=old.kernel,
            node=nodes.get(new.node, new.node),
            inputs=tuple(nodes.get(each, each) for each in new.inputs),
            reference="",
        )
        for new, old in zip(found, lines, strict=True)
    ]


def unlinked(trace: Trace, compile: int, name: str) -> Sequence[Line]:
    """Return the same, without the work of inferring source lines."""
    stage = stages.stored_stage(trace, compile, name)
    if stage and stage.notation:
        return parsed(trace, compile, texts.place_of(trace, compile, stage))
    return described(trace, compile, name)
