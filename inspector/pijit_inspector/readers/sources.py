"""Finds the source files that a dump names, beside it or in a folder that the user gave.

A dump may come from anyone, so a path in it is never opened. It is only compared with the names of
the source files that those folders hold.
"""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pijit.errors import TraceError
from pijit.trace.events import SourceFile
from pijit.utils.text import decode_text
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.io.files import Unreadable, contents_of, is_hidden

MAX_BYTES = 16 << 20
_SOURCE_NAME = re.compile(
    r".+\.(?:c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inc|inl|ipp|tcc|cu|cuh|hip|cl|m|mm|py|pyx|mlir|ll|rs"
    r"|zig|swift|jl|go|d|nim|mojo|f|f77|f90|f95|f03|for|adb|hs|ml|kt|hlsl|glsl|metal|ispc|sv|v)",
    re.IGNORECASE,
)
_LIBRARY = re.compile(r"[/\\](?:site|dist)-packages[/\\]|^/usr/(?:include|lib)|/include/c\+\+/")


def is_library(path: str) -> bool:
    """Tell whether a path is that of an installed package or of a system header."""
    return _LIBRARY.search(path) is not None


def _parts(path: str) -> list[str]:
    return re.split(r"[/\\]+", path)[::-1]


def _shared_end(named: str, real: Path) -> int:
    """Count the names that two paths share at their ends."""
    pairs = zip(_parts(named), real.parts[::-1], strict=False)
    return next((n for n, (a, b) in enumerate(pairs) if a != b), len(_parts(named)))


def _in_folder(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for each in entries:
            if each.is_file(follow_symlinks=False) and not is_hidden(each.name):
                yield folder / each.name


def _beside(dump: str) -> Iterator[Path]:
    path = Path(os.path.abspath(dump))
    if path.is_dir():
        yield from _in_folder(path)
    # A pipe is beside the command that fills it.
    yield from _in_folder(path.parent if path.is_dir() or path.is_file() else Path.cwd())


def _under(folder: str) -> Iterator[Path]:
    root = Path(folder).resolve()
    try:
        files = contents_of(root).files
    except Unreadable as error:
        raise TraceError(f"{folder}: {error}") from None
    return (each.path for each in files if each.path.resolve().is_relative_to(root))


def _matches(named: list[SourceFile], real: list[Path]) -> Iterator[tuple[SourceFile, Path]]:
    """Pair files that have one name by the rest of their paths. A tie is left unpaired."""

    def fit(file: SourceFile, path: Path) -> tuple[int, bool, int]:
        is_whole = _shared_end(file.path, path) == len([x for x in _parts(file.path) if x != "."])
        return _shared_end(file.path, path), is_whole, not is_library(file.path)

    for file in named:
        best, *others = sorted(real, key=lambda path: fit(file, path), reverse=True)
        if others and fit(file, others[0]) == fit(file, best):
            continue
        own = os.path.normpath(file.path)
        rivals = (each for each in named if os.path.normpath(each.path) != own)
        is_best = all(fit(each, best) < fit(file, best) for each in rivals)
        if is_best and (_shared_end(file.path, best) > 1 or not is_library(file.path)):
            yield file, best


def _agrees(quotes: str, text: str) -> bool:
    """Tell whether a file has every line that the dump quotes, which it may have cut short."""
    lines = text.split("\n")
    return all(
        not quote.strip() or (row < len(lines) and quote.strip()[:20] in lines[row])
        for row, quote in enumerate(quotes.split("\n"))
    )


def _attach(trace: Trace, paths: Iterator[Path]) -> None:
    named: dict[str, list[SourceFile]] = defaultdict(list)
    for file in trace.files.values():
        if file.id not in trace.found_sources and _SOURCE_NAME.fullmatch(file.path):
            named[_parts(file.path)[0]].append(file)
    real: dict[str, list[Path]] = defaultdict(list)
    for path in paths if named else ():
        if path.name in named:
            real[path.name].append(path)
    for name, own in real.items():
        for file, path in _matches(named[name], own):
            with contextlib.suppress(OSError):
                text = decode_text(path.read_bytes()) if path.stat().st_size <= MAX_BYTES else ""
                if text and _agrees(file.text, text):
                    trace.files[file.id] = SourceFile(file.id, file.path, text)
                    trace.found_sources[file.id] = str(path)


def attach(trace: Trace, dump: str, folder: str | None) -> None:
    """Give an open trace the text of each source file that can be found."""
    trace.source_folder = folder
    if folder is not None:
        _attach(trace, _under(folder))
    _attach(trace, _beside(dump))
