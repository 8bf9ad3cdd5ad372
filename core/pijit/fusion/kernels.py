"""The result of fusion: kernels, their member nodes, and the slots that hold their values."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct, field

from pijit.fusion.axes import AxisMap
from pijit.ir import ops
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.symbolic import Dim
from pijit.ir.windows import window
from pijit.program.buffers import Buffer
from pijit.program.control import Operand, Step
from pijit.program.cores import CoreKind


def is_generated(node: Node) -> bool:
    """Return whether each kernel that needs the value makes it for itself."""
    return node.op in (ops.IOTA, ops.SCALAR) or (node.op is ops.CONST and node.type.size == 1)


def is_fixed(size: Dim) -> bool:
    """Return whether a size is a positive constant. Zero is treated like a symbolic size."""
    return isinstance(size, int) and size > 0


def values_read(node: Node) -> tuple[Node, ...]:
    """Return a node's operands, without the window that a write stores to."""
    return node.inputs[1:] if node.op.kind is OpKind.WRITE else node.inputs


class Member(NamedTuple):
    """A node in a kernel, with the axes of its result and of each operand."""

    node: Node
    axes: AxisMap
    operands: tuple[AxisMap | None, ...]
    """None for an operand that the op reads in global memory. A write's window is left out."""
    stored: bool
    along: int | None = None
    """For a reduction, the kernel's axis that it removes."""

    def reads(self) -> Iterator[tuple[Node, AxisMap | None]]:
        """Yield each operand that it reads, with its axes."""
        return zip(values_read(self.node), self.operands, strict=True)

    @property
    def target(self) -> Node:
        """The window that a store goes through."""
        return self.node.inputs[0] if self.node.op.kind is OpKind.WRITE else self.node


class FusedKernel(Struct, eq=False):
    """Nodes that run as one program. Only ``grid`` axes may be cut into tiles."""

    core: CoreKind
    extents: list[Dim]
    grid: frozenset[int]
    members: list[Member] = field(default_factory=list)
    id: int = -1
    chunk: int = 0
    """If the last member is a reduction that goes in chunks, their length."""
    why_on_host: str = ""
    """The cost rule's reason, if it left the kernel's one op to NumPy."""

    @property
    def is_streamed(self) -> bool:
        """Whether each task walks all the chunks and accumulates, instead of taking one."""
        return bool(self.chunk) and "chunk" not in self.members[-1].node.attrs


class LiveRange(NamedTuple):
    """The time that a storage lives in a slot: from one kernel to another, both included."""

    storage: Node
    slot: int
    first_kernel: int
    last_kernel: int


class FusedGraph(Struct, frozen=True):
    """A graph with its kernels, its control program and its memory."""

    graph: Graph
    segments: list[list[FusedKernel]]
    """The straight runs of kernels, which ``Run`` steps name by number."""
    steps: tuple[Step, ...]
    refusals: dict[Node, dict[FusedKernel, str]]
    """For each other kernel that uses a node, why the two were left apart."""
    buffers: list[Buffer]
    homes: dict[Node, int]
    """The slot of every value that lives in global memory."""
    groups: dict[Node, int]
    """The alias group of each of those values."""
    tenancies: list[LiveRange]

    @property
    def kernels(self) -> list[FusedKernel]:
        return [kernel for segment in self.segments for kernel in segment]

    def operand(self, value: Node) -> Operand:
        return Operand(self.homes[value], window(value).offset, self.groups[value])
