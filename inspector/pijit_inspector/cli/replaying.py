"""The commands that compile a recorded graph again."""

import json
import os
import tempfile
import textwrap
from argparse import Namespace
from pathlib import Path

from pijit_inspector.cli.output import (
    FOUND_FAULT,
    UsageError,
    holds_trace,
    tell,
    write_json,
    write_lines,
)
from pijit_inspector.cli.reading import opened
from pijit_inspector.exports import kinds
from pijit_inspector.exports.destination import Destination
from pijit_inspector.queries.backend import dumps
from pijit_inspector.queries.backend.changes import WhatIfChange, parse_tiles, recorded
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.privacy import HOLDS_DATA, NOTICE
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import MODEL_NOTE
from pijit_inspector.readers.opening import is_snapshot
from pijit_inspector.recompiling import running, snapshots, verdict, whatif, whatif_trace

WIDTH = 80


def _judged(trace: Trace, change: WhatIfChange, options: Namespace) -> verdict.Verdict | None:
    """Judge the run as it would be after the change."""
    if change == WhatIfChange():
        return verdict.of_trace(trace)
    with tempfile.TemporaryDirectory(prefix="pijit-") as folder:
        whatif_trace.write(trace, change, path := Path(folder, "what-if.pijit"), options.graph)
        with opened(path) as changed:
            return verdict.of_trace(changed)


def _save(trace: Trace, change: WhatIfChange, options: Namespace) -> None:
    """Write the what-if as a trace. Of other traces, only an earlier what-if is replaced."""
    if holds_trace(options.out):
        with opened(options.out, simulates=False) as old:
            if "what_if" not in old.reader.meta or os.path.samefile(options.out, options.file):
                raise UsageError(
                    f"{options.out} was not overwritten: it is a recorded trace, or the input"
                )
    whatif_trace.write(trace, change, options.out, options.graph)
    tell(f"wrote {options.out}, with {change}")


def simulate(options: Namespace) -> int:
    tiles = None if options.tiles is None else parse_tiles(options.tiles)
    turned_on = (not options.no_fusion, not options.no_stitching)
    cores = options.cores, options.cube_cores
    change = WhatIfChange(options.device, *cores, tiles, *turned_on, options.no_pass)
    lines: list[str] = []
    graphs = []
    with opened(options.file) as trace:
        trace.insist_on(Part.REPLAY)
        best = change
        for compile in dumps.chosen_compiles(trace, stages.SCHEDULE, options.graph):
            experiment = whatif.Experiment(recorded(trace, trace.compiles[compile].graph or 0))
            baseline = experiment.outcome(WhatIfChange())
            other = baseline if change == WhatIfChange() else experiment.outcome(change)
            found = {"graph": experiment.graph.id, "name": trace.title(compile)}
            graphs.append(found | {"recorded": baseline.as_json(), "what_if": other.as_json()})
            if not options.sweep or other is not baseline:
                lines += whatif.comparison_lines(experiment.title, baseline, other)
            if options.sweep:
                outcomes = experiment.sweep(change)
                lines += whatif.sweep_lines(experiment.title, outcomes)
                graphs[-1]["sweep"] = [each.as_json() for each in outcomes]
                graphs[-1]["best_tiles"] = whatif.best_of(outcomes).change.tiles
                best = best if graphs[1:] else whatif.best_of(outcomes).change
        if options.sweep and options.out and graphs[1:]:
            raise UsageError("each graph has its own best tiles, so choose one with --graph")
        judged = _judged(trace, change, options)
        if options.out:
            _save(trace, best, options)
    if options.json:
        write_json({"note": MODEL_NOTE, "graphs": graphs, "verdict": judged and judged.as_json()})
    else:
        if judged:
            lines += ["", *(x for each in judged.sentences() for x in textwrap.wrap(each, WIDTH))]
            lines += judged.roofline.plot(WIDTH) if judged.roofline else ()
        write_lines(lines)
    return 0


def run(options: Namespace) -> int:
    if is_snapshot(options.file):
        snapshot = snapshots.read(options.file)
    else:
        with opened(options.file) as trace:
            trace.insist_on(Part.REPLAY)
            dumped = json.dumps(dumps.dump_json(trace, "captured", options.graph))
            snapshot = trace.reader.decoded(dumped, snapshots.Snapshot)
    chosen = [each for each in snapshot.graphs if options.graph in (None, each.graph)]
    if not chosen or (options.inputs and len(chosen) > 1):
        numbers = ", ".join(str(each.graph) for each in snapshot.graphs)
        raise UsageError(f"{options.file}: choose one of its graphs with --graph: {numbers}")
    given = running.read_inputs(options.inputs) if options.inputs else None
    reproducer = running.Reproducer(options.file, snapshot, options.backend)
    destination = None
    if options.out:
        inputs = [path for path in (options.file, options.inputs) if path]
        has_values = given is None and any(each.inputs for each in chosen)
        destination = Destination(options.out, kinds.OUTPUTS, inputs, has_values)
        destination.check()
    for each in chosen:
        write_lines(reproducer.lines(each, given))
    if destination and reproducer.has_failed:
        tell(f"{options.out} was not written, since the run stopped")
    elif destination:
        comment = kinds.OUTPUTS_MARK
        if destination.is_private:
            comment = f"{NOTICE} {comment}"
        with destination.open() as file:
            reproducer.save(file, comment.encode())
        if destination.is_private:
            tell(f"{options.out} {HOLDS_DATA}")
    return FOUND_FAULT if reproducer.has_failed else 0
