"""A whole compiled graph, which is exactly what the encoding stores."""

from msgspec import Struct

from pijit.program.buffers import Buffer
from pijit.program.control import Step
from pijit.program.functions import DeviceFunction
from pijit.program.operations import Operation


class Module(Struct, frozen=True):
    """A compiled graph: a buffer for each slot, the functions, and the steps that run them."""

    name: str
    buffers: tuple[Buffer, ...]
    outputs: tuple[int, ...]
    """The slots that hold the results when a call ends."""
    functions: tuple[DeviceFunction, ...]
    steps: tuple[Step, ...]
    undefined: tuple[int, ...]
    """The alias groups that start as ``np.empty`` does, and so may be read before a write."""

    @property
    def operations(self) -> list[Operation]:
        return [operation for function in self.functions for operation in function.operations]
