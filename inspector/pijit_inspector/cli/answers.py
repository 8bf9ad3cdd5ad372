"""The commands that answer a question about a trace. Each gives the exit status."""

import importlib
import json
from argparse import Namespace

from pijit_inspector.cli.output import (
    UsageError,
    cause,
    check_writable,
    tell,
    write_json,
    write_lines,
)
from pijit_inspector.cli.reading import opened
from pijit_inspector.queries import comparison, dumps, gates, stages
from pijit_inspector.queries import why as answers
from pijit_inspector.queries.changes import Change, parse_tiles, recorded
from pijit_inspector.queries.summary import NOTHING_JITTED, incomplete
from pijit_inspector.queries.wording import MODEL_NOTE
from pijit_inspector.readers.opening import is_snapshot

FOUND_FAULT = 1
EXPORTS = {"perfetto": "perfetto", "dot": "dot", "html": "report"}


def why(options: Namespace) -> int:
    with opened(options.file) as trace:
        at = answers.position(trace, options.position) if options.position else None
        if options.json and at:
            write_json({"answers": answers.as_json(trace, answers.of_line(trace, *at))})
        elif options.json:
            write_json({"findings": answers.as_json(trace, answers.by_cost(trace))})
        else:
            write_lines(answers.line_lines(trace, *at) if at else answers.overall_lines(trace))
    return 0


def diff(options: Namespace) -> int:
    with opened(options.file) as first, opened(options.other) as second:
        found = comparison.differences(first, second)
        if options.ui:
            from pijit_inspector.cli.commands import has_terminal, show

            if not has_terminal():
                raise UsageError("--ui needs a terminal")
            show(first, other=second)
        elif options.json:
            write_json(comparison.as_json(found))
        elif found:
            write_lines(
                [f"--- {first.path}", f"+++ {second.path}", *comparison.difference_lines(found)]
            )
    return FOUND_FAULT if found else 0


def check(options: Namespace) -> int:
    with opened(options.file) as trace:
        checked = gates.gates(trace, options.max_breaks, options.max_recompiles)
        for note, applies in (
            (incomplete(trace), not trace.is_complete),
            (NOTHING_JITTED, not trace.functions),
        ):
            if applies:
                tell(f"{trace.path}: {note}")
    if options.json:
        write_json(gates.as_json(checked))
    else:
        write_lines(line for each in checked for line in each.lines())
    return 0 if all(each.holds for each in checked) else FOUND_FAULT


def export(options: Namespace) -> int:
    module = importlib.import_module(f"pijit_inspector.exports.{EXPORTS[options.format]}")
    with opened(options.file) as trace:
        write_lines(module.lines(trace), options.out)
    return 0


def simulate(options: Namespace) -> int:
    from pijit_inspector.recompiling import whatif

    tiles = None if options.tiles is None else parse_tiles(options.tiles)
    turned_on = (not options.no_fusion, not options.no_stitching)
    change = Change(options.device, options.cores, options.cube_cores, tiles, *turned_on)
    lines: list[str] = []
    graphs = []
    with opened(options.file) as trace:
        trace.insist_on("replay")
        for compile in dumps.chosen_compiles(trace, stages.SCHEDULE, options.graph):
            experiment = whatif.Experiment(recorded(trace, trace.compiles[compile].graph or 0))
            baseline = experiment.outcome(Change())
            other = baseline if change == Change() else experiment.outcome(change)
            found = {"graph": experiment.graph.id, "name": trace.title(compile)}
            graphs.append(found | {"recorded": baseline.as_json(), "what_if": other.as_json()})
            if not options.sweep or other is not baseline:
                lines += whatif.comparison_lines(experiment.title, baseline, other)
            if options.sweep:
                outcomes = experiment.sweep(change)
                lines += whatif.sweep_lines(experiment.title, outcomes)
                graphs[-1]["sweep"] = [each.as_json() for each in outcomes]
                graphs[-1]["best_tiles"] = whatif.best_of(outcomes).change.tiles
    if options.json:
        write_json({"note": MODEL_NOTE, "graphs": graphs})
    else:
        write_lines(lines)
    return 0


def run(options: Namespace) -> int:
    import msgspec

    from pijit_inspector.recompiling import running, snapshots

    if is_snapshot(options.file):
        snapshot = snapshots.read(options.file)
    else:
        with opened(options.file) as trace:
            trace.insist_on("replay")
            dumped = json.dumps(dumps.dump_json(trace, "captured", options.graph))
        snapshot = msgspec.json.decode(dumped, type=snapshots.Snapshot)
    chosen = [each for each in snapshot.graphs if options.graph in (None, each.graph)]
    if not chosen or (options.inputs and len(chosen) > 1):
        numbers = ", ".join(str(each.graph) for each in snapshot.graphs)
        raise UsageError(f"{options.file}: choose one of its graphs with --graph: {numbers}")
    given = running.read_inputs(options.inputs) if options.inputs else None
    reproducer = running.Reproducer(options.file, snapshot, options.backend)
    if options.out:
        check_writable(options.out)
    for each in chosen:
        write_lines(reproducer.lines(each, given))
    if options.out:
        try:
            reproducer.save(options.out)
        except OSError as error:
            raise UsageError(f"{options.out}: cannot write there: {cause(error)}") from None
    return FOUND_FAULT if reproducer.has_failed else 0
