"""Matches a trace's source files with the editor's."""

import os
from functools import cached_property

from pijit_inspector.dap.arguments import Source
from pijit_inspector.dap.wire import Json
from pijit_inspector.live.recordings import places_of
from pijit_inspector.live.rerunning import check_unchanged
from pijit_inspector.queries.store.trace import QueryError, Trace


class Sources:
    """A file that is gone or has changed is served from the trace, so that its lines are right."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._found = trace, dict[int, str | None]()

    def _places(self, file: int) -> list[str]:
        return [os.path.abspath(each) for each in places_of(self._trace, file)]

    def _on_disk(self, file: int) -> str | None:
        for path in self._places(file):
            try:
                check_unchanged(path, self._trace.files[file].text)
            except QueryError:
                continue
            return path
        return None

    def described(self, file: int) -> Json:
        if file not in self._found:
            self._found[file] = self._on_disk(file)
        name = os.path.basename(self._trace.files[file].path)
        if path := self._found[file]:
            return {"name": name, "path": path}
        return {"name": name, "sourceReference": file + 1, "origin": "as recorded"}

    @cached_property
    def _by_path(self) -> dict[str, int]:
        files = self._trace.files
        return {os.path.realpath(path): file for file in files for path in self._places(file)}

    def file_of(self, source: Source) -> int:
        """Return the trace's file that the editor means, or raise ``QueryError``."""
        if source.source_reference - 1 in self._trace.files:
            return source.source_reference - 1
        file = None if "\0" in source.path else self._by_path.get(os.path.realpath(source.path))
        if file is None:
            raise QueryError("the recorded run did not use this file")
        if "path" not in self.described(file):
            raise QueryError("this file has changed since it was recorded")
        return file
