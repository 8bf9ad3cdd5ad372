"""Turns arrays and scalars into the graph's inputs, with the guards that keep writes safe."""

import numpy as np

from pijit.capture.guards import blocks
from pijit.capture.guards.heap import GuardedHeap, Layout
from pijit.capture.guards.layouts import NewSymbol, guard_layout, merged_layout
from pijit.capture.guards.overlaps import Overlaps
from pijit.capture.guards.symbols import Symbols
from pijit.capture.model import sources as s
from pijit.capture.model import values as v
from pijit.capture.model.numpy_calls import NumPyCalls
from pijit.capture.model.plans import Plans
from pijit.capture.model.sources import Source
from pijit.emitter.building.graph_builder import GraphBuilder, Storage, Tensor, Unsupported
from pijit.emitter.building.sizes import LARGEST_SYMBOL
from pijit.ir import generators
from pijit.ir.layout import may_overlap_itself
from pijit.ir.symbolic import Dim
from pijit.ir.types import Array, DType, TensorType, is_supported


class GraphInputs:
    """The graph's inputs, and where generated code gets each."""

    def __init__(self, emitter: GraphBuilder, heap: GuardedHeap, plans: Plans) -> None:
        self.emitter, self._heap, self._plans = emitter, heap, plans
        self.symbols = Symbols(emitter, heap, self.scalar)
        self.sources: dict[Storage, Source] = {}
        """How generated code fetches each input, in the graph's order."""
        self.layouts: dict[str, Layout] = {}
        self.writes = 0
        self.numpy_calls = NumPyCalls(heap.dynamism.is_copy)
        self._arrays: dict[Storage, v.LazyValue] = {}
        self._scalars: dict[Source, Tensor] = {}
        self._scalar_values: dict[Storage, Array] = {}
        self._states: dict[v.Object, Tensor] = {}
        self.overlaps = Overlaps(heap, plans)
        self.views: dict[Tensor, v.LazyValue] = {}
        """The program's arrays that are views of a block, and no inputs themselves."""
        self._blocks: dict[int, Tensor] = {}

    def read(self, real: Array, source: Source) -> v.Value:
        """Make an array an input. One that a graph cannot hold becomes a plain object."""
        heap = self._heap
        if real.dtype.metadata is not None:  # A guard on the dtype would keep all that alive.
            heap.guard_on("({}.dtype.metadata is None)", source, s.IS, False)
            return v.Object(np.ndarray, real, source)
        heap.guard(heap.guards.derive("{}.dtype", source), s.SAME_DATA, real.dtype)
        if not is_supported(real.dtype):
            return v.Object(np.ndarray, real, source)
        tensor = self._view(real, source) or self._input(real, source)
        return v.ArrayValue(tensor, source) if tensor else v.Object(np.ndarray, real, source)

    def _type(self, real: Array, source: Source, new_symbol: NewSymbol) -> TensorType | None:
        """Guard an array's shape and strides, and return its type, or None if it is unaligned."""
        earlier = self._heap.dynamism.layouts.get(source.label)
        self.layouts[source.label] = layout = merged_layout(earlier, real)
        return guard_layout(self._heap, self.symbols, new_symbol, real, source, layout)

    def _input(self, real: Array, source: Source) -> Tensor | None:
        if (type := self._type(real, source, self.symbols.of_input)) is None:
            return None
        tensor = self.emitter.input(source.label, type)
        self.sources[tensor.storage] = source
        self._arrays[tensor.storage] = v.LazyValue(real, source)
        self.overlaps.add(self._arrays[tensor.storage])
        return tensor

    def _view(self, real: Array, source: Source) -> Tensor | None:
        """Make an array a view of a block, if an earlier attempt has found that it needs one."""
        if not self._plans.blocks or (key := id(blocks.owner_of(real))) not in self._plans.blocks:
            return None
        if (block := self._blocks.get(key)) is not None:
            memory: Array | None = self.real(block.storage)
        else:
            memory = blocks.block_of(real, self._plans.blocks[key])
        if memory is None or not blocks.can_join(memory, real):
            return None
        if (type := self._type(real, source, self.symbols.of_view)) is None:
            return None
        heap = self._heap
        if block is None:
            label = f"the memory of {source.label}"
            whole = heap.guards.call(blocks.block_of, source, memory.dtype, label=label)
            heap.guard_type(whole, np.ndarray)
            block = self._input(memory, whole)
            assert block is not None
            self._blocks[key] = block
        writable = heap.guards.call(blocks.is_writable, source, label=f"{source.label} is writable")
        heap.guard(writable, s.IS, blocks.is_writable(real))
        view = blocks.view_of(self.emitter, block, self._start(block, real, source), type, real)
        self.views[view] = v.LazyValue(real, source)
        return view

    def _start(self, block: Tensor, real: Array, source: Source) -> Dim:
        """Return where an array starts in a block: a symbol, once it has been seen to move."""
        heap, whole, dynamism = self._heap, self.sources[block.storage], self._heap.dynamism
        label = f"the start of {source.label} in {whole.label}"
        found = heap.guards.call(blocks.start_in, whole, source, label=label)
        start = blocks.start_in(self.real(block.storage), real)
        assert start is not None
        moves = dynamism.everything or dynamism.layouts.get(label, (start,)) != (start,)
        self.layouts[label] = (None if moves else start,)
        if not (moves and dynamism.has_symbols and start <= LARGEST_SYMBOL):
            heap.guard(found, s.SAME_SCALAR, start)
            return start
        heap.guard_type(found, int)
        return self.symbols.of_view(found, start, least=0)

    def array_of(self, tensor: Tensor) -> Array:
        """Return the program's array that an input, or a view of a block, stands for."""
        array: Array = (self.views.get(tensor) or self._arrays[tensor.storage]).real
        return array

    def real(self, storage: Storage) -> Array:
        array: Array = self._arrays[storage].real
        return array

    def examples(self) -> list[Array]:
        """Return the value of each input on the call that is being compiled."""
        return [self.real(s) if s in self._arrays else self._scalar_values[s] for s in self.sources]

    def scalar(self, value: v.DynamicScalar, dtype: DType) -> Tensor:
        """Make a dynamic scalar an input. A value that does not fit ``dtype`` fails the guards."""
        heap = self._heap
        if not self._fits(value, dtype):  # The graph narrows it, and so can tell of the overflow.
            wide = np.result_type(dtype, np.float64)
            return self.emitter.cast(self.scalar(value, wide), dtype)
        constants = (heap.guards.constant(np.array), heap.guards.constant(dtype))
        label = value.source.label
        source = heap.guards.derive(
            "{1}({0}, {2})", value.source, *constants, label=f"{dtype.type.__name__}({label})"
        )
        if source not in self._scalars:
            try:
                with np.errstate(all="ignore"):
                    example = np.array(value.example, dtype)
            except (OverflowError, ValueError, TypeError) as error:
                heap.specialize(value)
                raise Unsupported(str(error), invalid=True) from None
            heap.guard_type(source, np.ndarray)
            tensor = self.emitter.input(label, TensorType(dtype, (), (), scalar=True))
            self._scalars[source], self.sources[tensor.storage] = tensor, source
            self._scalar_values[tensor.storage] = example
        return self._scalars[source]

    def generator_state(
        self, layout: generators.Layout, holder: v.Object, label: str, bit_generator: v.Object
    ) -> Tensor:
        """Make the state that a random generator keeps an input, unless it is one already."""
        if holder not in self._states:
            origins = holder.source, bit_generator.source, layout
            source = self._heap.guards.call(generators.state_of, *origins, label=label)
            tensor = self._states[holder] = self.emitter.input(label, layout.type)
            example = generators.state_of(holder.real, bit_generator.real, layout).copy()
            self.sources[tensor.storage], self._scalar_values[tensor.storage] = source, example
            holder.version += 1  # So that a guard keeps it apart from the others of its class.
        return self._states[holder]

    def _fits(self, value: v.DynamicScalar, dtype: DType) -> bool:
        """Return whether a number becomes ``dtype`` with no overflow, and guard on the answer."""
        if dtype.kind not in "fc" or np.finfo(dtype).bits == 64 or value.cls in (bool, dtype.type):
            return True
        if value.cls is complex:
            return False
        heap, largest = self._heap, float(np.finfo(dtype).max)
        bounds = map(heap.guards.constant, (largest, np.inf))
        label = f"{value.source.label} overflows {dtype}"
        overflows = bool(largest < abs(value.example) < np.inf)
        test = heap.guards.derive("({1} < abs({0}) < {2})", value.source, *bounds, label=label)
        heap.guard(test, s.IS, overflows)
        return not overflows

    def is_writable(self, storage: Storage) -> bool:
        if storage not in self._arrays:
            return True
        heap, answer = self._heap, self.real(storage).flags.writeable
        heap.guard(heap.guards.derive("{}.flags.writeable", self.sources[storage]), s.IS, answer)
        return answer

    def before_write(self, storage: Storage) -> None:
        self.writes += 1
        if storage not in self._arrays or self._arrays[storage] in self.overlaps.written:
            return
        if not self.is_writable(storage):
            raise Unsupported("the array is read-only", invalid=True)
        if may_overlap_itself(TensorType.of(self.real(storage))):
            raise Unsupported("elements of the array share memory")
        self.overlaps.write(self._arrays[storage])
