"""The small instruction set that every CPython version is decoded into."""

import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, field

T = TypeVar("T")


class Marker:
    """A unique object that stands for the absence of a value."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<{self.name}>"


NULL = Marker("NULL")
"""An unbound local, or the interpreter's NULL on the stack, wherever frame state is a list."""
EXHAUSTED = Marker("exhausted")
"""What ``next`` gives in assembled code at the end of an iterator."""

SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
    "and": "&",
    "or": "|",
    "xor": "^",
    "lshift": "<<",
    "rshift": ">>",
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "ne": "!=",
    "gt": ">",
    "ge": ">=",
}
"""How each binary operator is written, by its name in ``operator``."""


class Position(NamedTuple):
    """The span of source that an instruction came from."""

    line: int
    end_line: int
    column: int | None
    end_column: int | None


class Handler(NamedTuple):
    """Where an exception goes, and the depth to which the stack is cut first."""

    target: int
    depth: int
    pushes_offset: bool


class RawInstruction(NamedTuple):
    """A CPython instruction."""

    name: str
    arg: int | None = None


class Push(NamedTuple):
    """A step of a recipe that pushes a constant."""

    value: Any


Steps = tuple[RawInstruction | Push, ...]


class Recipe(NamedTuple):
    """How generated code runs an instruction for real.

    NULL is an ordinary object there, except in the top ``consumes_null`` slots. If the last step
    is a jump, ``on_jump`` follows it when it is taken.
    """

    steps: Steps
    consumes_null: int = 0
    on_jump: Steps = ()


class Instr(Struct):
    """One decoded instruction. Its ``target`` and its handler's are indices of instructions."""

    op: str
    arg: Any
    offset: int
    resume_offset: int | None
    """Where plain Python can take over. None in the middle of a CPython instruction."""
    position: Position
    recipe: Recipe
    target: int | None = None
    handler: Handler | None = None


class Decoded(Struct, eq=False, frozen=True):
    """A code object and its decoded instructions."""

    code: CodeType
    instructions: list[Instr]
    slots: tuple[str, ...]
    """The names of the locals, then the cells, then the free variables."""
    analyses: dict[Any, Any] = field(default_factory=dict)
    """The results of ``analysis``, by the function that computed each."""

    def analysis(self, analyse: Callable[["Decoded"], T]) -> T:
        """Return ``analyse(self)``, which is computed once for each code object."""
        if analyse not in self.analyses:
            self.analyses[analyse] = analyse(self)
        found: T = self.analyses[analyse]
        return found

    @property
    def is_generator(self) -> bool:
        return bool(self.code.co_flags & inspect.CO_GENERATOR)

    @property
    def first_free(self) -> int:
        """The slot of the first free variable."""
        return len(self.slots) - len(self.code.co_freevars)
