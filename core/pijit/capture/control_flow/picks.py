"""The phi type of a row or an array that was picked out of a table. Only its position passes."""

from collections.abc import Iterator, Sequence

from pijit.capture.control_flow.phi_types import IGNORED, PhiType
from pijit.capture.model import values as v
from pijit.capture.model.plans import ControlPoint
from pijit.capture.tracer import Tracer
from pijit.emitter import library
from pijit.emitter.building.control import RegionOutput
from pijit.emitter.building.tensor import Tensor
from pijit.ir.types import INT64, TensorType


def pick_of(t: Tracer, value: v.Value) -> v.Pick | None:
    if isinstance(value, v.ArrayValue):
        return t.tables.picks.get(value.tensor)
    return value.table if isinstance(value, v.Object) and type(value.table) is v.Pick else None


def value_of(t: Tracer, pick: v.Pick, cls: type) -> v.Value:
    """Return the abstract value that stands for a pick."""
    if (view := pick.column) is None:
        row = v.ListValue([]) if cls is list else v.TupleValue.unloaded(t.heap.items)
        row.table = pick
        return row
    for position in pick.path:
        view = library.get_item(t.emitter, view, position)
    t.tables.picks[view] = pick
    return v.ArrayValue(view)


class PickPhi(PhiType, frozen=True):
    """One or another item of one table."""

    cls: type
    origin: tuple[object, ...]
    example: v.Pick
    aside = "example"

    def types(self) -> list[TensorType]:
        return [TensorType.of_python(int)] * len(self.example.path)

    def parts(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        pick = None if value is IGNORED else pick_of(t, t.read(value))
        path = pick.path if pick else (0,) * len(self.example.path)
        return [t.emitter.tensor(position, INT64) for position in path]

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        path = tuple(t.emitter.extract(next(tensors), (0, n - 1)) for n in self.example.lengths)
        return value_of(t, self.example.at(path), self.cls)


def pick_phi(t: Tracer, values: Sequence[v.Value]) -> PickPhi | None:
    """Return the phi type for picks out of one table, which outlasts the paths, or else None."""
    picks = [pick for value in values if (pick := pick_of(t, value))]
    origins = {(x.root, x.versions, x.column, len(x.path), x.fields) for x in picks}
    if len(picks) < len(values) or len(origins) > 1:
        return None
    if picks[0].region not in t.emitter.region.enclosing():
        return None
    return PickPhi(values[0].cls, origins.pop(), picks[0])
