"""Reads a run's folder, or any part of one."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from pijit_inspector.readers.building import Dump, Unit
from pijit_inspector.readers.files import InputFile
from pijit_inspector.readers.kinds import Kind
from pijit_inspector.readers.pypto import passes, records, tiles
from pijit_inspector.readers.pypto.model import Function, Lister
from pijit_inspector.readers.pypto.passes import GraphFile
from pijit_inspector.readers.pypto.records import Core, TaskFacts, Timed
from pijit_inspector.readers.pypto.tasks import Tasks

Files = dict[Kind, list[InputFile]]


def _graph_files(found: Files) -> list[GraphFile]:
    return [GraphFile(x, kind) for kind in (Kind.PYPTO_GRAPH, Kind.PYPTO_TEXT) for x in found[kind]]


def _runs(found: Files) -> dict[PurePosixPath, Files]:
    """A folder of several runs has a program in each."""
    homes = {each.file.name.parent for each in _graph_files(found) if each.is_program}
    if len(homes) < 2:
        return {PurePosixPath(): found}
    runs: dict[PurePosixPath, Files] = defaultdict(lambda: {kind: [] for kind in found})
    for kind, files in found.items():
        for file in files:
            runs[next((x for x in file.name.parents if x in homes), PurePosixPath())][kind].append(
                file
            )
    return dict(sorted(runs.items()))


def _add_graphs(lister: Lister, files: list[GraphFile]) -> tuple[list[Function], list[Function]]:
    """Gives the finished functions, and those of them that are kernels."""
    unit, dump = lister.unit, lister.unit.dump
    finished = [each for each in files if each.is_program]
    dump.unknown["further program (open it by itself)"] += len(finished[1:])
    program = passes.read_functions(dump, finished[:1])
    tiles.add_kernels(lister, kernels := tiles.with_programs(program))
    last = passes.add_stages(lister, files)
    if program:
        unit.add_stage("program", lister.lines(program), "every function, as the passes left it")
    else:
        tiles.add_kernels(lister, kernels := tiles.with_programs(program := last))
    if not unit.stages:
        return [], []
    has_captured = any(each.role for each in unit.stages)
    unit.cast(unit.stages[-1].name, "optimized" if has_captured else "captured optimized")
    tiles.add_stages(lister, kernels)
    unit.operations = sum(len(each.operations) for each in program)
    dump.count(functions=len(program), graphs=len(program), operations=unit.operations)
    for own in [each for each in program if each.is_kernel][:1]:
        unit.name = re.sub(r"^TENSOR_|_\d+$", "", own.name)
        unit.span = dump.span(own.path, own.line) if own.path else None
    return program, kernels


def _records(dump: Dump, found: Files) -> tuple[list[TaskFacts], Timed | None, list[Core]]:
    listed: list[TaskFacts] = []
    timed: Timed | None = None
    cores: list[Core] = []
    for kind in (Kind.PYPTO_TOPOLOGY, Kind.PYPTO_SWIMLANE):
        found[kind].sort(key=lambda each: "merged_swimlane" not in each.name.name)
        dump.unknown[f"further {kind.value} (open it by itself)"] += len(found[kind][1:])
    for file in found[Kind.PYPTO_TOPOLOGY][:1]:
        with dump.reading(file):
            listed, why = records.task_list(file.text(), dump.unknown)
            dump.cut(file, why)
    for file in found[Kind.PYPTO_SWIMLANE][:1]:
        with dump.reading(file):
            timed = records.swimlane(file, dump.unknown)
            dump.cut(file, timed.why_incomplete)
    for file in found[Kind.PYPTO_CORES]:
        with dump.reading(file):
            own, why = records.cores(file.text(), dump.unknown)
            dump.cut(file, why)
            if any(each.tasks for each in own) and any(each.tasks for each in cores):
                dump.unknown[f"further {Kind.PYPTO_CORES.value} (open it by itself)"] += 1
            else:
                cores += own
    if not (timed and timed.slices):
        has_tasks = any(each.tasks for each in cores)
        timed = records.per_core(
            [each for each in cores if not has_tasks or each.tasks is not None], ""
        )
    return listed, timed if timed.slices else None, cores


def _read_run(dump: Dump, found: Files, label: str) -> None:
    lister = Lister(unit := Unit(dump, "program", label))
    functions, kernels = _add_graphs(lister, _graph_files(found))
    listed, timed, cores = _records(dump, found)
    tasks = Tasks(lister, functions, kernels, listed)
    if timed:
        tasks.add_timeline(timed, cores)
    if listed:
        tasks.add_task_graph()
    if timed or listed:
        dump.count(tasks=len(timed.slices if timed else listed))
    if not (unit.stages or timed):
        dump.units.pop()


def read(dump: Dump, found: Files) -> None:
    for home, files in _runs(found).items():
        _read_run(dump, files, f"run {home.name}".strip())
