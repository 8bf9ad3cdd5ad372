"""Opens any kind of file that the commands take. All but a trace become one while they are open.

The imports are inside the functions, so that opening a pijit trace loads no reader.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from pijit.errors import TraceError
from pijit.trace import folders
from pijit.trace.format import is_trace
from pijit.utils.text import decode_text
from pijit_inspector.queries.store.notations import Notation
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace

if TYPE_CHECKING:
    from pijit_inspector.readers.io.files import InputFile

WORTH_KEEPING_SECONDS = 0.2
PREVIEW_CHARACTERS = 4 << 20
STANDARD_INPUT = "-"
_SNAPSHOT_STARTS = ("{", "# graph ", "graph '", 'graph "')


def is_snapshot(path: str) -> bool:
    """Tell whether a file is a snapshot of a stage.

    JSON of no known kind counts too, since the snapshot's reader says best what is wrong with it.
    """
    from pijit_inspector.readers.detecting import kind_of
    from pijit_inspector.readers.io.files import InputFile
    from pijit_inspector.readers.kinds import SNAPSHOT

    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as stored:
            start = decode_text(stored.read(512)).lstrip()
        file = InputFile(PurePosixPath(path), Path(path))
        return start.startswith(_SNAPSHOT_STARTS) and kind_of(file) in (SNAPSHOT, None)
    except OSError:
        return False


def is_dump(path: str) -> bool:
    """Tell whether a path is something to open, and so no script to run."""
    from pijit_inspector.readers.detecting import kind_of
    from pijit_inspector.readers.io.files import InputFile

    if os.path.isdir(path):
        return not os.path.exists(os.path.join(path, "__main__.py"))
    if path.endswith((".py", ".pyw")) or not os.path.isfile(path):
        return False
    try:
        return kind_of(InputFile(PurePosixPath(path), Path(path))) is not None
    except OSError:
        return False


def notation_named(name: str) -> Notation:
    """Find a notation for ``Trace``. The readers are loaded only when one is asked for."""
    from pijit_inspector.readers.detecting import notation

    return notation(name)


def _named(made: Path, name: str) -> Trace:
    """Open a converted trace under the name that the user gave."""
    try:
        trace = Trace(made, notation_named)
    except TraceError as error:
        raise TraceError(str(error).replace(str(made), name)) from None
    trace.path = trace.reader.path = name
    return trace


def _spooled(pipe: Path | int, folder: Path) -> Path:
    """Copy a pipe to a file, since a pipe can be read only once."""
    from pijit_inspector.readers.io.files import BLOCK_BYTES, MAX_STREAMED_BYTES, Unreadable

    with open(pipe, "rb", closefd=pipe != 0) as source, open(folder / "piped", "wb") as copy:
        while block := source.read(BLOCK_BYTES):
            if copy.tell() + copy.write(block) > MAX_STREAMED_BYTES:
                raise Unreadable(f"it is larger than the limit of {MAX_STREAMED_BYTES >> 30} GiB")
    return folder / "piped"


def _start_of_log(file: "InputFile", folder: Path) -> Path | None:
    """Copy the first sections of a long log, or return None if the file is no such log."""
    from pijit_inspector.readers.detecting import kind_of

    is_zipped = file.path.suffix == ".gz"
    if file.path.stat().st_size * (20 if is_zipped else 1) < 8 * PREVIEW_CHARACTERS:
        return None
    if not ((kind := kind_of(file)) and kind.mark):
        return None
    text = ""
    for block in file.blocks(is_counted=False):
        text += block
        if len(text) >= PREVIEW_CHARACTERS and text.find(kind.mark) < text.rfind(kind.mark):
            (start := folder / "start").write_text(
                text[: text.rfind("\n", 0, text.rfind(kind.mark)) + 1], "utf-8"
            )
            return start
    return None


def _read(name: str, folder: Path, may_preview: bool) -> Trace:
    """Convert whatever is at that path into a trace in ``folder``, or take it from the cache."""
    from pijit_inspector.readers import cache
    from pijit_inspector.readers.io.files import Contents, InputFile, Unreadable, contents_of

    root = Path(name)
    if name == STANDARD_INPUT or root.is_fifo():
        root = _spooled(0 if name == STANDARD_INPUT else root, folder)
    if not root.is_dir() and not root.stat().st_size:
        raise Unreadable("the file is empty")
    if root.is_dir() and (traces := folders.traces_in(root)):
        from pijit_inspector.readers import workers

        workers.merge(traces, made := folder / "merged.pijit")
        return _named(made, name)
    alone = Contents([InputFile(PurePosixPath(Path(name).name), root)])
    contents = contents_of(root) if root.is_dir() else alone
    entry = cache.CachedConversion(
        root, [each.path for each in contents.files], contents.passed_over
    )
    if entry.is_kept():
        with contextlib.suppress(TraceError):
            return _named(entry.path, name)
    if is_snapshot(str(root)):
        from pijit_inspector.recompiling import snapshots

        snapshots.convert(str(root), str(made := folder / "snapshot.pijit"))
        return _named(made, name)
    from pijit_inspector.readers.converting import convert

    is_piped = root.parent == folder
    start = _start_of_log(alone.files[0], folder) if may_preview and root.is_file() else None
    if start and not is_piped:
        trace = _named(
            convert(Contents([InputFile(alone.files[0].name, start)]), folder, True), name
        )
        trace.is_preview = True
        return trace
    began = time.monotonic()
    trace = _named(made := convert(contents, folder, not root.is_dir()), name)
    is_slow = time.monotonic() - began > WORTH_KEEPING_SECONDS
    # Traces that were only unpacked or merged may hold values, and are never copied to the cache.
    if is_slow and not is_piped and trace.source != "pijit":
        entry.keep(made)
    return trace


@contextlib.contextmanager
def opened(
    path: str | os.PathLike[str],
    simulates: bool = True,
    source: str | None = None,
    may_preview: bool = False,
) -> Iterator[Trace]:
    """Open a trace, a snapshot or another tool's files for the length of the block.

    ``simulates`` says to make all that a recording deferred, which may take seconds. ``source``
    is a folder in which to look for the source files that a dump names. With ``may_preview``,
    only the start of a long log is read.
    """
    name = os.fspath(path)
    if source is not None and not os.path.isdir(source):
        raise TraceError(f"{source}: there is no such folder of source files")
    with contextlib.ExitStack() as stack:
        try:
            if name != STANDARD_INPUT and os.path.isfile(name) and is_trace(name):
                trace = Trace(name, notation_named)
            else:
                import tempfile

                from pijit_inspector.readers.io.files import Unreadable

                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pijit-"))
                try:
                    trace = _read(name, Path(folder), may_preview)
                except Unreadable as error:
                    raise TraceError(f"{name}: {error}") from None
        except OSError as error:
            raise TraceError(f"{name}: {(error.strerror or str(error)).lower()}") from None
        stack.enter_context(trace)
        if not trace.holds(Part.SOURCE_TEXT):
            from pijit_inspector.readers import sources

            sources.attach(trace, name, source)
        if simulates:
            finish_deferred(trace)
        yield trace


def finish_deferred(trace: Trace) -> None:
    """Make all that the recording left for later."""
    while trace.deferred or trace.unsearched:
        from pijit_inspector.recompiling import deferred

        trace.supplement(deferred.done(deferred.next_jobs(trace)))


def search_suspects(trace: Trace) -> None:
    """Search those kept calls that may have a NaN or an infinity. The rest wait until needed."""
    if not all(each.is_clean for each in trace.unsearched):
        from pijit_inspector.recompiling import deferred

        trace.supplement(deferred.done(deferred.next_jobs(trace)))
