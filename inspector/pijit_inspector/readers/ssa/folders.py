"""Reads files that each hold one stage. Numbered ones, or one kernel's, make a pipeline."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Protocol

from pijit_inspector.readers import detecting
from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.io.files import InputFile
from pijit_inspector.readers.io.pasted import as_printed
from pijit_inspector.readers.kinds import FileKind, Found
from pijit_inspector.readers.naming import KERNEL_STAGES, in_order_of_passes, numbered, plain_name
from pijit_inspector.readers.ssa import logs
from pijit_inspector.readers.ssa.parsing import SsaNotation
from pijit_inspector.readers.ssa.pipeline import PassRun, Pipeline
from pijit_inspector.readers.ssa.syntax import MODULE, Printed, Syntax

MOST_SHOWN_WHOLE = 1 << 20
"""A longer file is shown a function at a time, since each is parsed when it is first shown."""
SyntaxOf = Callable[[InputFile], Syntax]


class LogReader(Protocol):
    """Follows the sections of one pass log."""

    def read(self, file: InputFile, section: logs.Section) -> None: ...

    def finish(self) -> None: ...


def printed_in(dump: Dump, file: InputFile, syntax: Syntax, name: str | None = None) -> Printed:
    """Read a file as one print. With a ``name``, it is kept as one text under that."""
    text = as_printed(file.text())
    printed = syntax.split(text)
    dump.cut(file, "it ends inside a function" if printed.is_cut else "")
    if name is not None and printed.is_whole:
        return Printed({name: text.strip("\n")}, printed.table)
    if name is not None:
        return Printed({name: "\n\n".join(printed.functions.values()) or text}, printed.table)
    if not printed.functions:
        return Printed({MODULE: text.strip("\n")})
    is_cut = printed.is_cut or bool(file.damage)
    return printed._replace(is_whole=False, is_part=True) if is_cut else printed


def _read_alone(dump: Dump, file: InputFile, syntax: Syntax) -> None:
    pipeline, text = Pipeline(dump, str(file.name)), as_printed(file.text())
    printed = syntax.split(text)
    dump.cut(file, "it ends inside a function" if printed.is_cut else "")
    functions = len(printed.functions.keys() - {MODULE})
    if (printed.is_whole and len(text) <= MOST_SHOWN_WHOLE) or not printed.functions:
        printed = Printed({"module": text.strip("\n")}, printed.table)
    elif len(text) <= MOST_SHOWN_WHOLE and len(printed.functions) > 1:
        printed = Printed({"module": "\n\n".join(printed.functions.values())}, printed.table)
    pipeline.show(PassRun(syntax.name, file.name.name), syntax, printed._replace(is_part=False))
    dump.count(functions=functions - sum(unit.name != MODULE for unit in pipeline.finish()))


def read_series(
    dump: Dump, files: list[tuple[str, InputFile]], syntax_of: SyntaxOf, name: str | None = None
) -> None:
    """Read files as the input and the passes of one pipeline. Each comes with its stage's name."""
    pipeline = Pipeline(dump, str(files[0][1].name.parent).strip(".") or "passes")
    for place, (stage, file) in enumerate(files):
        with dump.reading(file):
            syntax, run = syntax_of(file), PassRun(stage, file.name.name)
            printed = printed_in(dump, file, syntax, name)
            is_input = not place and name is not None
            (pipeline.show if is_input else pipeline.after)(run, syntax, printed)
    pipeline.finish()


def _by_kernel(files: list[InputFile]) -> dict[PurePosixPath, list[tuple[str, InputFile]]]:
    """Group the files that Triton keeps of each kernel, in the order of its stages."""
    kernels = defaultdict(list)
    for suffix in KERNEL_STAGES:
        for file in files:
            if (name := plain_name(file)).suffix == suffix:
                kernels[name.with_suffix("")].append((suffix[1:], file))
    return {kernel: own for kernel, own in kernels.items() if len(own) > 1}


def _logs_in(dump: Dump, found: Found, kind: FileKind) -> list[tuple[str, list[InputFile]]]:
    """Return each log's label and its files. Numbered files with a banner each are one log."""
    files = found[kind]
    for other in found.keys() - {kind} if files else ():
        dump.unknown[f"{other.name if other else 'other file'} (open it by itself)"] += len(
            found[other]
        )
    pieces = [file for file in files if file.name.name[0].isdigit()]
    whole = [(str(file.name), [file]) for file in files if not file.name.name[0].isdigit()]
    return [("passes", in_order_of_passes(pieces)), *whole] if pieces else whole


def syntax_named(name: str) -> Syntax:
    notation = detecting.notation(name or Syntax.name)
    assert isinstance(notation, SsaNotation)
    return notation.syntax


def notations_of(found: Found) -> dict[PurePosixPath, str]:
    return {x.name: kind.notation if kind else "" for kind, own in found.items() for x in own}


def read_files(dump: Dump, found: Found) -> None:
    """Read all the files that were found, each in the syntax of its kind."""
    notations = notations_of(found)
    files = sorted((file for own in found.values() for file in own), key=lambda each: each.name)

    def syntax_of(file: InputFile) -> Syntax:
        return syntax_named(notations[file.name])

    done = set[PurePosixPath]()
    for kernel, own in _by_kernel(files).items():
        read_series(dump, own, syntax_of, kernel.name)
        done.update(file.name for _, file in own)
    for own in numbered([file for file in files if file.name not in done]):
        is_mixed = len({notations[file.name] for _, file in own}) > 1
        read_series(dump, own, syntax_of, "program" if is_mixed else None)
        done.update(file.name for _, file in own)
    for file in files:
        if file.name not in done:
            with dump.reading(file):
                _read_alone(dump, file, syntax_of(file))


def read_logs_or_files(
    dump: Dump,
    found: Found,
    kind: FileKind,
    mark: str,
    banner: re.Pattern[str],
    new_reader: Callable[[Dump, str], LogReader],
) -> None:
    """Read each log of a kind with a reader of its own, or if there is none, the other files."""
    for label, files in _logs_in(dump, found, kind):
        reader = new_reader(dump, label)
        for file in files:
            with dump.reading(file):
                for section in logs.sections(dump, file, mark, banner):
                    reader.read(file, section)
        reader.finish()
    if not found[kind]:
        read_files(dump, found)
