"""What changed between two stages, as ``dump --diff`` prints it."""

from collections.abc import Iterator
from typing import Any

from pijit_inspector.queries.backend.dumps import chosen_compiles
from pijit_inspector.queries.navigation import rewrites
from pijit_inspector.queries.navigation.rewrites import ChangedLine
from pijit_inspector.queries.store.trace import QueryError, Trace

CONTEXT = 3


def _compared(
    trace: Trace, stage: str, against: str, graph: int | None
) -> list[tuple[int, str, list[ChangedLine]]]:
    """List each compile with the stage that it is compared with, by default the pass's input."""
    compiles = chosen_compiles(trace, stage, graph)
    if against:
        having = set(chosen_compiles(trace, against, graph))
        olds = [(each, against) for each in compiles if each in having]
    else:
        olds = [(x, old) for x in compiles if (old := rewrites.previous_stage(trace, x, stage))]
    if not olds:
        why = "no graph has both stages" if against else f"{stage!r} has no stage before it"
        raise QueryError(f"{trace.path}: {why}; name another after --diff")
    return [(compile, old, rewrites.between(trace, compile, old, stage)) for compile, old in olds]


def text_lines(trace: Trace, stage: str, against: str, graph: int | None) -> Iterator[str]:
    """Yield the changed lines with a few around them."""
    for compile, old, rows in _compared(trace, stage, against, graph):
        changed = [n for n, each in enumerate(rows) if each.sign != rewrites.KEPT]
        title = f"# graph {trace.compiles[compile].graph}: {trace.title(compile)}"
        yield f"{title}, {stage} against {old}{'' if changed else ': no change'}"
        near = {n + step for n in changed for step in range(-CONTEXT, CONTEXT + 1)}
        for number in sorted(near.intersection(range(len(rows)))):
            if number and number - 1 not in near:
                yield "…"
            yield f"{rows[number].sign} {rows[number].line.text}"


def as_json(trace: Trace, stage: str, against: str, graph: int | None) -> dict[str, Any]:
    graphs = [
        {
            "graph": trace.compiles[compile].graph,
            "name": trace.title(compile),
            "against": old,
            "changes": [
                {"sign": sign, "text": line.text, "words": [line.text[a:b] for a, b in words]}
                for sign, line, words in rows
                if sign != rewrites.KEPT
            ],
        }
        for compile, old, rows in _compared(trace, stage, against, graph)
    ]
    return {"diff_of": stage, "graphs": graphs}
