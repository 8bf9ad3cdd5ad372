"""Follows the banners of ``-print-after-all``, ``-print-before-all`` and ``-print-changed``."""

import re
from functools import lru_cache
from typing import NamedTuple

from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.formats.llvm import LOG, loops
from pijit_inspector.readers.formats.llvm.syntax import IR, MACHINE, MACHINE_HEAD
from pijit_inspector.readers.io.files import InputFile
from pijit_inspector.readers.kinds import Found
from pijit_inspector.readers.ssa import folders, logs
from pijit_inspector.readers.ssa.pipeline import PassRun, Pipeline, Verdict
from pijit_inspector.readers.ssa.syntax import MODULE, Printed, Syntax

_MARK = "*** IR "
_BANNER = re.compile(r"\*\*\* IR (Dump After|Dump Before|Dump At|Pass|Deleted After) (.*) \*\*\*")
_ENDING = re.compile(r" \(?(omitted because no change|ignored|filtered out|invalidated)\)?$")
_SUBJECT = re.compile(r" on (?:\[module\]|loop .* in function (.+)|\((.*)\)|(\S+|\".*\"))$")
_FLAG = re.compile(r".* \(([\w-]+)\)")
_TEMPLATE = re.compile(r"(\w+)<(?:\w+::)*(\w+).*>")
_MODULE_ID = re.compile(r"\n*; ModuleID = '(.*)'")
_NO_TABLE = (
    "No stage has a table of source lines. Compile with -g, and add -print-module-scope if only "
    "some passes or functions are printed."
)


class _Banner(NamedTuple):
    run: PassRun
    ending: str
    is_legacy: bool
    """Whether it is of the code generator's pass manager."""


@lru_cache(1024)
def _pass_name(title: str) -> tuple[str, bool]:
    if match := _FLAG.fullmatch(title):
        return match[1], True
    if match := _TEMPLATE.fullmatch(title):
        return f"{match[1]}<{match[2]}>", False
    return title, " " in title


@lru_cache(1024)
def _banner(text: str) -> _Banner:
    ending = _ENDING.search(text, max(len(text) - 30, 0))
    text = text[: ending.start()] if ending else text
    subject = _SUBJECT.search(text) if " on " in text else None
    function = subject and (subject[1] or subject[2] or subject[3])
    if subject and subject[2] and ", " in subject[2]:  # Functions that call each other.
        function = None
    name, is_legacy = _pass_name(text[: subject.start()] if subject else text)
    return _Banner(PassRun(name, text, function), ending[1] if ending else "", is_legacy)


class _LogReader:
    def __init__(self, dump: Dump, label: str) -> None:
        self._dump, self._label = dump, label
        self._pipeline, self._splitter = Pipeline(dump, label, spills=True), logs.Splitter(dump)
        self._syntax: Syntax = IR
        self._module: str | None = None
        self._function = "function"
        """The one that was printed last. The code generator's loop passes do not name it."""
        self._loops: dict[str, loops.LoopPasses] = {}
        self._is_generating_code = self._prints_only_changes = False

    def _note_module(self, body: str) -> None:
        """Begin another pipeline if another module is printed, as in the log of a whole build."""
        if match := _MODULE_ID.match(body):
            if self._module not in (None, match[1]):
                self.finish()
                self._pipeline = Pipeline(self._dump, f"{match[1]} in {self._label}", spills=True)
                self._loops, self._is_generating_code = {}, False
            self._module = match[1]

    def _head(self, function: str) -> str:
        """Return the lines that a function starts with, for a print that leaves them out."""
        text = self._pipeline.text_of(function)
        end = text.find("{\n")
        return text[: end + 1] if end > 0 else f"define @{function}() {{"

    def _loop(self, section: logs.Section, function: str) -> tuple[Printed, Verdict]:
        if function not in self._loops:
            self._loops[function] = loops.LoopPasses(self._pipeline.text_of(function))
        rows = section.body.strip("\n").split("\n")
        while len(rows) > 1 and not rows[-1].startswith(("  ", "; ")):
            self._dump.unknown[logs.OTHER_OUTPUT] += bool(rows.pop())
        text = "\n".join([self._head(function), *rows, "}"])
        return Printed({function: text}, is_part=True), self._loops[function].of_loop(text)

    def _of_diff(self, section: logs.Section, run: PassRun) -> Printed:
        """Rebuild a function from what ``-print-changed=diff`` shows of its blocks."""
        if run.function is None:
            return Printed({})
        rows = [row[1:] for row in section.body.split("\n") if row.startswith((" ", "+"))]
        body = "\n".join(rows).strip("\n")
        if body.startswith(MACHINE_HEAD):
            return MACHINE.split(body)
        return Printed({run.function: f"{self._head(run.function)}\n{body}\n}}"})

    def _print(
        self, file: InputFile, section: logs.Section, run: PassRun
    ) -> tuple[Syntax, Printed, Verdict | None]:
        if self._splitter.repeats(section) and not self._loops:
            return self._syntax, self._splitter.split(self._syntax, section, file, run.name), None
        start = section.body[:200]
        syntax = MACHINE if MACHINE_HEAD in start else IR
        if loops.is_loop(start):
            if section.is_last and not section.body.endswith("\n"):
                self._dump.cut(file, f"it is cut off at {run.name}")
            return IR, *self._loop(section, run.function or self._function)
        if self._prints_only_changes and start.startswith((" ", "+", "-", "\n***")):
            return syntax, self._of_diff(section, run), None
        self._note_module(section.body)
        self._syntax = syntax
        printed, verdict = self._splitter.split(syntax, section, file, run.name), None
        for name, text in printed.functions.items() if self._loops else ():
            if name in self._loops and not printed.is_cut:
                verdict = self._loops.pop(name).of_function(text)
        if not printed.is_whole:
            self._function = next(iter(printed.functions), self._function)
        return syntax, printed, None if len(printed.functions) > 1 else verdict

    def read(self, file: InputFile, section: logs.Section) -> None:
        when, (run, ending, is_legacy) = section.banner[1], _banner(section.banner[2])
        if ending in ("ignored", "filtered out"):
            return
        if is_legacy and not self._is_generating_code:
            self._is_generating_code = True
            self._pipeline.mark_optimized()
        if ending or when == "Deleted After":
            self._pipeline.unprinted(run, False if ending.startswith("omitted") else None)
            return
        self._prints_only_changes |= when == "Dump At"
        syntax, printed, verdict = self._print(file, section, run)
        if when == "Dump At":
            self._pipeline.show(PassRun("start", "before any pass"), syntax, printed)
        elif when == "Dump Before":
            self._pipeline.before(run, syntax, printed, verdict)
        else:
            verdict = Verdict(True) if self._prints_only_changes else verdict
            if printed.functions.keys() - {MODULE} or printed.is_whole:
                self._pipeline.after(run, syntax, printed, verdict)
            else:
                self._pipeline.unprinted(run, verdict.changed if verdict else None)

    def finish(self) -> None:
        self._pipeline.finish()


def read(dump: Dump, found: Found) -> None:
    folders.read_logs_or_files(dump, found, LOG, _MARK, _BANNER, _LogReader)
    if not any(dump.paths):
        dump.notes.append(_NO_TABLE if found[LOG] else "It has no source lines: compile with -g.")
