"""What each request takes. Keys that the adapter has no use for are passed over."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0)]
MOST_INSTRUCTIONS = 10_000


class Arguments(Struct, rename="camel"):
    pass


class Initialize(Arguments):
    lines_start_at1: bool = True
    columns_start_at1: bool = True
    path_format: Literal["path"] = "path"
    supports_variable_paging: bool = False


class Launch(Arguments):
    program: str
    """A script to record, or a trace."""
    args: list[str] = []
    cwd: str | None = None
    env: dict[str, str] = {}
    stop_on_entry: bool = False
    no_debug: bool = False
    functions: list[str] = []
    auto: bool = False
    backend: str | None = None
    budget: str | None = None
    out: str | None = None


class Source(Arguments):
    path: str = ""
    source_reference: Count = 0


class LineBreakpoint(Arguments):
    line: int
    condition: str | None = None
    hit_condition: str | None = None


class SetBreakpoints(Arguments):
    source: Source
    breakpoints: list[LineBreakpoint] = []


class SetExceptionBreakpoints(Arguments):
    filters: list[str]


class DataBreakpointInfo(Arguments):
    name: str
    variables_reference: Count = 0
    frame_id: int | None = None


class DataBreakpoint(Arguments):
    data_id: str


class SetDataBreakpoints(Arguments):
    breakpoints: list[DataBreakpoint]


class StackTrace(Arguments):
    start_frame: Count = 0
    levels: Count = 0


class Scopes(Arguments):
    frame_id: int


class Variables(Arguments):
    variables_reference: int
    filter: Literal["indexed", "named", None] = None
    start: Count = 0
    count: Count = 0


class Evaluate(Arguments):
    expression: str
    frame_id: int | None = None


class Completions(Arguments):
    text: str
    column: Count
    frame_id: int | None = None


class Disassemble(Arguments):
    memory_reference: str
    instruction_count: Annotated[int, Meta(ge=0, le=MOST_INSTRUCTIONS)]
    offset: int = 0
    instruction_offset: int = 0
