"""Finds what a file, a folder or an archive holds, and gives it to the right reader."""

import contextlib
import gc
import importlib
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from pijit.trace.writer import TraceWriter
from pijit.utils.text import why_not_text
from pijit_inspector.queries.store import progress
from pijit_inspector.readers import workers
from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.detecting import formats, kind_of, log_kind
from pijit_inspector.readers.io.archives import unpacked
from pijit_inspector.readers.io.files import Contents, InputFile, Unreadable
from pijit_inspector.readers.kinds import ARCHIVE, PRINTED, TRACE, DumpFormat, Found

_STUB_CHARACTERS = 1024


def _byte_counter(what: str, total: int) -> Callable[[int], None]:
    """Return a function that reports progress for each further number of bytes it is given."""
    done = 0

    def advance(more: int) -> None:
        nonlocal done
        done += more
        progress.report(what, min(done, total), total)

    return advance


def _by_kind(files: list[InputFile]) -> Found:
    found: Found = defaultdict(list)
    for file in files:
        try:
            kind = kind_of(file) or (log_kind(file) if len(files) == 1 else None)
        except OSError:
            if len(files) == 1:
                raise
            kind = None  # The others can still be read.
        found[kind].append(file)
    return found


def _why_stub(file: InputFile) -> str:
    """Say why a file has no kind, if a crash left it with too little or with only zeros."""
    try:
        text = file.head().strip("\0 \t\n-")
    except OSError as error:
        return (error.strerror or str(error)).lower()
    if why := why_not_text(text):
        return why
    is_whole = text.endswith(("null", "]", "}")) if ".json" in file.name.suffixes else "\n" in text
    if is_whole or len(text) >= _STUB_CHARACTERS:
        return ""
    return "it is cut off at its start" if text else "it is empty"


def _taken(found: Found, format: DumpFormat) -> Found:
    """Return the files that a format would read, which are none unless some are its own."""
    taken: Found = defaultdict(list, {kind: found[kind] for kind in format.kinds})
    if any(taken.values()) or not format.kinds:
        chosen = {file.name for file in format.companions(found)}
        for kind in found.keys() - format.kinds:
            taken[kind] = [file for file in found[kind] if file.name in chosen]
    return taken


def _report_others(dump: Dump, found: Found, taken: Found, format: DumpFormat) -> None:
    """Note the files that this format does not read, as damaged or as passed over."""
    read = {file.name for files in taken.values() for file in files}
    for kind, files in found.items():
        for file in (each for each in files if each.name not in read):
            is_own = re.fullmatch(format.file_names, file.name.name.removesuffix(".gz"))
            if is_own and (why := _why_stub(file)):
                dump.cut(file, why)
            elif kind:
                dump.unknown[f"{kind.name} (open it by itself)"] += 1
            else:
                dump.unknown[f"{file.name.suffix[:12] or 'other'} file"] += 1


def _read(source: str, contents: Contents, found: Found, taken: Found, out: Path) -> None:
    writer, format, is_done = TraceWriter(out, {"source": source}), formats()[source], False
    was_collecting = gc.isenabled()
    gc.disable()  # Readers make millions of small objects, and no cycles worth the search.
    try:
        writer.hurry()
        dump = Dump(writer)
        dump.cut(None, contents.damage)
        dump.unknown += contents.passed_over
        _report_others(dump, found, taken, format)
        module = importlib.import_module(f"{__package__}.formats.{source}.reader")
        module.read(dump, taken)
        dump.finish(format.noun)
        is_done = True
    finally:
        if was_collecting:
            gc.enable()
        writer.close(complete=is_done)


def _copied(trace: InputFile, folder: Path) -> Path:
    """Decompress a trace into a new folder, under its own name."""
    folder.mkdir()
    path = folder / f"{trace.name.stem[:100]}.pijit"
    with open(path, "wb") as copy:
        copy.writelines(trace.raw_blocks())
    if trace.damage:
        raise Unreadable(trace.damage)
    return path


def _of_traces(traces: list[InputFile], out: Path, is_packed: bool) -> Path:
    """Return the one trace, unpacked, or merge several as the workers of one run."""
    paths = [each.path for each in traces]
    if is_packed:
        paths = [_copied(each, out.with_name(f"trace {n}")) for n, each in enumerate(traces)]
        if len(paths) == 1:
            return paths[0]
    workers.merge(paths, out)
    return out


def _why_unread(contents: Contents, found: Found, is_alone: bool) -> str:
    if is_alone and found[PRINTED]:
        return f"it is a {PRINTED.name}; open those instead"
    if damage := contents.damage or (contents.files[0].damage if len(contents.files) == 1 else ""):
        return damage
    *tools, last = (each.tool for each in formats().values() if each.kinds)
    verb = "is not a" if is_alone else "holds no"
    passed = ", ".join(f"{count:,} × {kind}" for kind, count in contents.passed_over.items())
    why = f"it {verb} pijit trace, nor a dump of {', '.join(tools)} or {last}"
    if passed:
        why += f"; passed over: {passed}"
    for file in found[None]:
        with contextlib.suppress(OSError):
            if cause := why_not_text(file.head()):
                return f"{why}: {cause}" if is_alone else f"{why}; {file.name}: {cause}"
    return why


def convert(contents: Contents, folder: Path, is_one_file: bool) -> Path:
    """Convert the files into a trace in ``folder``, and return its path."""
    out, found = folder / "read.pijit", _by_kind(contents.files)
    is_archive = is_one_file and bool(found[ARCHIVE])
    if is_archive:
        path = contents.files[0].path
        contents = unpacked(path, folder, _byte_counter("Unpacking", path.stat().st_size))
        found = _by_kind(contents.files)
    if traces := found[TRACE]:
        if contents.damage:
            raise Unreadable(contents.damage)
        return _of_traces(traces, out, is_one_file)
    for source, format in formats().items():
        taken = _taken(found, format)
        if own := [file for files in taken.values() for file in files]:
            total = sum(each.path.stat().st_size for each in own)
            advance = _byte_counter("Reading", total)
            for file in own:
                file.progress = advance
            _read(source, contents, found, taken, out)
            return out
    raise Unreadable(_why_unread(contents, found, is_one_file and not is_archive))
