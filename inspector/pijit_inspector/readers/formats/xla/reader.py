"""Makes a compile of each HLO module, with a stage for each file, and one of each LLVM kernel."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.formats import xla
from pijit_inspector.readers.formats.xla.syntax import HLO
from pijit_inspector.readers.io.files import InputFile
from pijit_inspector.readers.kinds import Found
from pijit_inspector.readers.naming import plain_name
from pijit_inspector.readers.ssa import folders
from pijit_inspector.readers.ssa.pipeline import PassRun, Pipeline

_NUMBERED = re.compile(r"\.([0-9]{4,9})\.(.+?)\.after_(.+?)(?:\.before_.*)?$")
_KERNEL = re.compile(r"(?:.*\.)?([^.]+)\.(ir-[\w-]+|ptx)$")
_KERNEL_FRINGE = re.compile(r"^__compute_module_|_kernel_module$")
_Files = dict[PurePosixPath, str]
"""The notation of each file, by its name."""


def _stem(file: InputFile) -> str:
    return plain_name(file).name.removesuffix(".txt").removesuffix(".ll")


def _module_of(file: InputFile) -> tuple[PurePosixPath, str] | None:
    """Return the folder and the number that all of a module's files share."""
    for path in (file.name, file.name.parent):
        if match := xla.MODULE_NAME.match(path.name):
            return path.parent, match[0]
    return None


def _rank(file: InputFile) -> tuple[int, int, str]:
    if match := _NUMBERED.search(stem := _stem(file)):
        return 1, int(match[1]), stem
    return (0 if stem.endswith("before_optimizations") else 2), 0, stem


def _pass_run(file: InputFile, function: str) -> PassRun:
    if match := _NUMBERED.search(stem := _stem(file)):
        return PassRun(match[3], match[0][1:], function)
    return PassRun(stem.rpartition(".")[2], stem.rpartition(".")[2], function)


def _read_kernels(dump: Dump, files: list[InputFile], notations: _Files) -> None:
    kernels = defaultdict(list)
    for file in sorted(files, key=_stem):
        if match := _KERNEL.match(_stem(file)):
            kernels[_KERNEL_FRINGE.sub("", match[1])].append((match[2], file))
    for name, own in kernels.items():
        pipeline = Pipeline(dump, f"the kernel {name}")
        for stage, file in own:
            with dump.reading(file):
                syntax = folders.syntax_named(notations[file.name])
                printed = folders.printed_in(dump, file, syntax, name)
                pipeline.show(PassRun(stage, file.name.name), syntax, printed)
        pipeline.finish(is_counted=False)


def _read_module(dump: Dump, label: str, files: list[InputFile], notations: _Files) -> None:
    pipeline, name, first = Pipeline(dump, label), "", ""
    stages = sorted((each for each in files if notations[each.name] == "hlo"), key=_rank)
    others = [x for x in files if notations[x.name] != "hlo" and not _KERNEL.match(_stem(x))]

    def show(file: InputFile, stage: str) -> None:
        with dump.reading(file):
            syntax = folders.syntax_named(notations[file.name])
            printed = folders.printed_in(dump, file, syntax, name)
            pipeline.show(PassRun(stage, file.name.name), syntax, printed)

    for file in stages:
        with dump.reading(file):
            printed = folders.printed_in(dump, file, HLO, name or None)
            if name:
                pipeline.after(_pass_run(file, name), HLO, printed)
                continue
            (name,) = printed.functions
            for given in (each for each in others if each.name.name == "module.mlir"):
                show(given, "stablehlo")
            pipeline.show(run := _pass_run(file, name), HLO, printed)
            first = run.name
    pipeline.mark_optimized()
    for file in others:
        if name and file.name.name != "module.mlir":
            show(file, _stem(file).rpartition(".")[2].rpartition("optimizations-")[2])
    pipeline.finish(captured=first)
    _read_kernels(dump, files, notations)


def read(dump: Dump, found: Found) -> None:
    notations = folders.notations_of(found)
    modules: dict[tuple[PurePosixPath, str] | None, list[InputFile]] = defaultdict(list)
    for file in sorted((x for files in found.values() for x in files), key=lambda x: x.name):
        modules[_module_of(file)].append(file)
    for module, files in modules.items():
        if module:
            _read_module(dump, module[1], files, notations)
        else:
            folders.read_files(dump, {xla.HLO: files})
