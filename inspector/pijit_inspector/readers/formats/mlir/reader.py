"""Follows the banners of an MLIR pass log, or of the files in ``--mlir-print-ir-tree-dir``."""

import re

from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.formats.mlir import LOG
from pijit_inspector.readers.formats.mlir.syntax import MLIR
from pijit_inspector.readers.io.files import InputFile
from pijit_inspector.readers.kinds import Found
from pijit_inspector.readers.ssa import folders, logs
from pijit_inspector.readers.ssa.pipeline import PassRun, Pipeline
from pijit_inspector.readers.ssa.syntax import MODULE, Printed

_MARK = " IR Dump "
_BANNER = re.compile(r"// (?:-----//|\*\*\*) IR Dump (After|Before) (.*?) ?(?://----- //|\*\*\*)")
_SUBJECT = re.compile(r" \('([\w.]+)' operation(?:: @(.*))?\)$")
_FLAG = re.compile(r"\(([\w-]+)\)|: ([\w-]+)(?:\{.*\})?$")
_NO_LINES = "It has no source lines: print it with --mlir-print-debuginfo."


def _pass_run(banner: str) -> PassRun:
    subject = _SUBJECT.search(banner)
    title = banner[: subject.start()] if subject else banner
    flag = _FLAG.search(title)
    function = (
        subject[2].strip('"') if subject and subject[2] and "module" not in subject[1] else None
    )
    return PassRun(flag[1] or flag[2] if flag else title.removesuffix(" Failed"), banner, function)


class _LogReader:
    def __init__(self, dump: Dump, label: str) -> None:
        self._dump, self._pipeline = dump, Pipeline(dump, label)
        self._splitter = logs.Splitter(dump)
        self._has_inner_modules = False

    def _as_seen(self, printed: Printed) -> Printed:
        """Tell the print of an inner module from that of the outer one, which looks the same."""
        if not printed.is_whole:
            return printed
        has_inner = "\n    " in printed.functions[MODULE] and " {\n  " in printed.functions[MODULE]
        self._has_inner_modules |= (
            has_inner or "module" in printed.functions[MODULE].partition("{")[2]
        )
        known = self._pipeline.live_functions() - {MODULE}
        is_most = 2 * len(known & printed.functions.keys()) > len(known)
        if not self._has_inner_modules or has_inner or is_most or not known:
            return printed
        functions = {name: text for name, text in printed.functions.items() if name != MODULE}
        return printed._replace(functions=functions, is_whole=False)

    def read(self, file: InputFile, section: logs.Section) -> None:
        run = _pass_run(section.banner[2])
        printed = self._as_seen(self._splitter.split(MLIR, section, file, run.name))
        if " Failed" in run.title:
            self._dump.notes.append(f"The pass {run.name} failed.")
        if section.banner[1] == "Before":
            self._pipeline.before(run, MLIR, printed)
        else:
            self._pipeline.after(run, MLIR, printed)

    def finish(self) -> None:
        self._pipeline.finish()


def read(dump: Dump, found: Found) -> None:
    folders.read_logs_or_files(dump, found, LOG, _MARK, _BANNER, _LogReader)
    if not any(dump.paths):
        dump.notes.append(_NO_LINES)
