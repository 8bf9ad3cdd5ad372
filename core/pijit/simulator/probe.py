"""A core that keeps the tiles that it computes, for a recording with values."""

from collections.abc import Mapping

from pijit.ir.types import Array
from pijit.simulator.core import Core
from pijit.simulator.launches import Block
from pijit.targets import Target
from pijit.tiling.program import Operation, TileOp


class Probe(Core):
    """Keeps whole tasks, in the order of their starts, until ``room`` bytes are used."""

    def __init__(self, target: Target, room: int) -> None:
        super().__init__(target, None)
        self.room = room
        self.tiles: dict[int, dict[tuple[int, int], Array]] = {}
        """For each task, the last result of each kernel's each op."""
        self._task = self._kernel = 0
        self._places: dict[int, int] = {}

    def begin(self, task: int) -> None:
        self._task = task

    def run(
        self,
        operation: Operation,
        index: int,
        blocks: Mapping[int, Block] | list[Block],
        symbols: Mapping[str, int],
    ) -> None:
        self._kernel = operation.kernel
        self._places = {id(op): place for place, op in enumerate(operation.program.ops)}
        super().run(operation, index, blocks, symbols)

    def _execute(self, op: TileOp) -> None:
        super()._execute(op)
        if self.room < 0 or op.result is None:
            return
        kept, key = self.tiles.setdefault(self._task, {}), (self._kernel, self._places[id(op)])
        cells = self._cells(op.result, False)
        self.room -= cells.nbytes - (kept[key].nbytes if key in kept else 0)
        if self.room < 0:
            del self.tiles[self._task]
        else:
            kept[key] = cells.copy()
