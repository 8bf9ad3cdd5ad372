"""The blocks of global memory that a program uses, one for each slot."""

from enum import Enum

from msgspec import Struct

from pijit.ir.symbolic import Dim
from pijit.ir.types import TensorType

ZEROED = b"\0"
"""As an output's ``data``: each block that it is given is new, and holds zeros."""


class Role(Enum):
    """What a slot's memory is used for."""

    INPUT = "input"
    OUTPUT = "output"
    """New in each call: an output, or a block that may be swapped into an output's slot."""
    CONSTANT = "constant"
    WORKSPACE = "workspace"
    SCALAR = "scalar"
    """A workspace for one element, which native code keeps in a register."""


class Buffer(Struct, frozen=True):
    """The description of one slot. A workspace has no type, since it holds many values in turn."""

    role: Role
    index: int
    size: Dim
    type: TensorType | None = None
    data: bytes = b""
    late: bool = False
    """Whether the slot starts empty, until a step reserves, swaps or brings in its memory."""

    @property
    def is_zeroed(self) -> bool:
        return self.role is Role.OUTPUT and self.data == ZEROED

    def __str__(self) -> str:
        return f"{self.role.value}{self.index}"
