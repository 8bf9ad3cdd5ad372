"""Opens any kind of file that the commands take."""

import contextlib
import os
from collections.abc import Iterator

from pijit.errors import TraceError
from pijit_inspector.queries.trace import Trace

_SNAPSHOT_STARTS = (b"{", b"# graph ", b"graph '", b'graph "')


def is_snapshot(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return (
                file.read(256).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(_SNAPSHOT_STARTS)
            )
    except OSError:
        return False


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Trace]:
    """A snapshot becomes a trace for as long as it is open."""
    name = os.fspath(path)
    with contextlib.ExitStack() as stack:
        if not is_snapshot(name):
            yield stack.enter_context(Trace(name))
            return
        import tempfile

        from pijit_inspector.recompiling.snapshots import convert

        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pijit-"))
        convert(name, made := os.path.join(folder, "snapshot.pijit"))
        try:
            trace = stack.enter_context(Trace(made))
        except TraceError as error:
            raise TraceError(str(error).replace(made, name)) from None
        trace.path = trace.reader.path = name
        yield trace
