"""Answers what an editor asks while the run is stopped at a visit."""

from pijit_inspector.dap import arguments, disassembly
from pijit_inspector.dap.sources import Sources
from pijit_inspector.dap.variables import Variables
from pijit_inspector.dap.wire import Json
from pijit_inspector.queries.run import completing, stops
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.evaluating import Expression
from pijit_inspector.queries.run.stops import Stop
from pijit_inspector.queries.store.trace import QueryError, Trace


class Stopped:
    """A frame's id is its depth from 1. Each public method but ``moved`` answers one request."""

    def __init__(self, trace: Trace, cursor: Cursor, client: arguments.Initialize) -> None:
        self._trace, self._cursor, self._client = trace, cursor, client
        self.sources, self.offered_watches = Sources(trace), dict[str, Stop]()
        self._variables = Variables(cursor, client.supports_variable_paging)

    def moved(self) -> None:
        pages, first = self._client.supports_variable_paging, self._variables.next_reference
        self._variables = Variables(self._cursor, pages, first)

    def _depth(self, frame_id: int | None) -> int:
        count = len(self._cursor.frames)
        if frame_id is not None and not 0 < frame_id <= count:
            raise QueryError(f"there is no frame {frame_id} at this stop")
        return (frame_id or count) - 1

    def _frame(self, depth: int) -> Json:
        cursor, client = self._cursor, self._client
        (name, file, line), number = cursor.frames[depth], cursor.visit_of(depth).number
        total = cursor.timeline.visits_of(file, line)
        address = disassembly.pointer(self._trace, cursor, depth)
        return {
            "id": depth + 1,
            "name": f"{name} · visit {number:,} of {total:,}" if total > 1 else name,
            "source": self.sources.described(file),
            "line": line - 1 + client.lines_start_at1,
            "column": int(client.columns_start_at1),
            **({"instructionPointerReference": address} if address else {}),
        }

    def stack_trace(self, asked: arguments.StackTrace) -> Json:
        count = len(self._cursor.frames)
        depths = range(count)[::-1][asked.start_frame :][: asked.levels or None]
        return {"stackFrames": [self._frame(each) for each in depths], "totalFrames": count}

    def scopes(self, asked: arguments.Scopes) -> Json:
        return {"scopes": self._variables.scopes(self._depth(asked.frame_id))}

    def variables(self, asked: arguments.Variables) -> Json:
        return {"variables": self._variables.children(asked)}

    def evaluate(self, asked: arguments.Evaluate) -> Json:
        expression, depth = Expression(asked.expression), self._depth(asked.frame_id)
        value = self._cursor.evaluate(expression, depth)
        return self._variables.result(value, expression.text, depth)

    def completions(self, asked: arguments.Completions) -> Json:
        cursor, depth = self._cursor, self._depth(asked.frame_id)
        units = max(asked.column - self._client.columns_start_at1, 0)
        typed = asked.text.encode("utf-16-le")[: 2 * units].decode("utf-16-le", "ignore")
        _, names = completing.completions(typed, cursor.globals(depth) | cursor.variables(depth))
        return {"targets": [{"label": name} for name in names]}

    def source(self, asked: arguments.Source) -> Json:
        return {"content": self._trace.files[self.sources.file_of(asked)].text}

    def disassemble(self, asked: arguments.Disassemble) -> Json:
        first_line = int(self._client.lines_start_at1)
        found = disassembly.instructions(self._trace, self.sources, asked, first_line)
        return {"instructions": list(found)}

    def data_breakpoint_info(self, asked: arguments.DataBreakpointInfo) -> Json:
        try:
            if asked.variables_reference:
                text, depth = self._variables.expression_of(asked.variables_reference, asked.name)
            else:
                text, depth = asked.name, self._depth(asked.frame_id)
            stop = stops.watching(self._cursor, text, depth)
        except QueryError as error:
            return {"dataId": None, "description": str(error)}
        self.offered_watches[id := f"{stop.file}:{stop.line}:{stop.expression}"] = stop
        return {"dataId": id, "description": stop.expression, "accessTypes": ["write"]}
