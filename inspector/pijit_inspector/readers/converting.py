"""Finds what a file, a folder or an archive holds, and gives it to the right reader."""

import contextlib
import gc
import importlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pijit.trace.writer import TraceWriter
from pijit_inspector.readers.archives import Unpacked
from pijit_inspector.readers.building import Dump
from pijit_inspector.readers.files import InputFile, Unreadable
from pijit_inspector.readers.kinds import Kind, kind_of

Progress = Callable[[float], None]
"""Hears what share of the work is done."""
Found = dict[Kind | None, list[InputFile]]
OTHER_DUMPS = "a dump of PyPTO, torch.compile or MindSpore, or a Chrome trace"


class Reader(NamedTuple):
    source: str
    """Also its package here, whose module ``reader`` has ``read(dump, files_by_kind)``."""
    noun: str
    kinds: tuple[Kind, ...]


READERS = (
    Reader("pypto", "PyPTO dump", tuple(each for each in Kind if each.name.startswith("PYPTO"))),
    Reader("torch", "TORCH_TRACE log", (Kind.TORCH,)),
    Reader("mindspore", "MindSpore dump", (Kind.MINDSPORE,)),
    Reader("chrome", "Chrome trace", (Kind.CHROME,)),
)
"""Of a folder with several kinds, the first is read and the others are reported."""


def _meter(total: int, progress: Progress, start: float, end: float) -> Callable[[int], None]:
    done = 0

    def advance(more: int) -> None:
        nonlocal done
        done += more
        progress(start + (end - start) * min(done / max(total, 1), 1))

    return advance


def _by_kind(files: list[InputFile]) -> Found:
    found: Found = defaultdict(list)
    for file in files:
        kind = None
        with contextlib.suppress(OSError) if len(files) > 1 else contextlib.nullcontext():
            kind = kind_of(file, thorough=True)
        found[kind].append(file)
    return found


def _report_others(dump: Dump, found: Found, reader: Reader) -> None:
    for kind, files in found.items():
        for file in () if kind in reader.kinds else files:
            suffix = file.name.suffix[:12] or "other"
            dump.unknown[f"{kind.value} (open it by itself)" if kind else f"{suffix} file"] += 1


def _read(reader: Reader, found: Found, out: Path, archive: Unpacked | None) -> None:
    writer, is_done = TraceWriter(out, {"source": reader.source}), False
    try:
        writer.hurry()
        dump = Dump(writer)
        module = importlib.import_module(f"{__package__}.{reader.source}.reader")
        module.read(dump, {kind: found[kind] for kind in reader.kinds})
        _report_others(dump, found, reader)
        if archive:
            dump.cut(None, archive.damage)
            dump.unknown["link in the archive"] += archive.links
        dump.finish(reader.noun)
        is_done = True
    finally:
        writer.close(complete=is_done)


def _of_traces(traces: list[InputFile], out: Path, is_packed: bool) -> Path:
    """Several are the workers of one run."""
    paths = [each.path for each in traces]
    for number, each in enumerate(traces if is_packed else ()):
        paths[number] = out.with_name(f"trace {number}") / f"{each.name.stem[:100]}.pijit"
        paths[number].parent.mkdir()
        with open(paths[number], "wb") as copy:
            copy.writelines(each.raw_blocks())
    if is_packed and len(paths) == 1:
        return paths[0]
    from pijit_inspector.readers import workers

    workers.merge(paths, out)
    return out


def convert(files: list[InputFile], folder: Path, progress: Progress, is_one_file: bool) -> Path:
    """Gives the trace, which is written in ``folder`` as is everything else."""
    out, archive, found = folder / "read.pijit", None, _by_kind(files)
    if is_one_file and found[Kind.ARCHIVE]:
        unpacking = _meter(files[0].path.stat().st_size, progress, 0, 0.5)
        archive = Unpacked(files[0].path, folder, unpacking)
        found = _by_kind(archive.files)
    if traces := found[Kind.TRACE]:
        return _of_traces(traces, out, is_one_file)
    if (reader := next((x for x in READERS if any(found[k] for k in x.kinds)), None)) is None:
        damage = archive.damage if archive else files[0].damage if len(files) == 1 else ""
        if is_one_file and found[Kind.PRINTED]:
            damage = f"it is a {Kind.PRINTED.value}; open those instead"
        verb = "is not a" if is_one_file and not archive else "holds no"
        raise Unreadable(damage or f"it {verb} pijit trace, nor {OTHER_DUMPS}")
    own = [file for kind in reader.kinds for file in found[kind]]
    total = sum(each.path.stat().st_size for each in own)
    advance = _meter(total, progress, 0.5 if archive else 0, 1)
    for file in own:
        file.progress = advance
    was_collecting = gc.isenabled()
    gc.disable()  # Readers make millions of small objects, and no cycles worth the search.
    try:
        _read(reader, found, out, archive)
    finally:
        if was_collecting:
            gc.enable()
    return out
