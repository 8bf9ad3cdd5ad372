"""The public emitter: reductions, indexed movement, training ops, shape functions, control flow."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from pijit.emitter import library
from pijit.emitter.builder import EmitterBase
from pijit.emitter.building import control
from pijit.emitter.building.tensor import Region, Tensor, Unsupported
from pijit.emitter.calls import hosting
from pijit.emitter.calls.arguments import as_axes, as_axis, as_choice, as_ints, as_shape, as_size
from pijit.emitter.calls.operands import as_tensor, iota, reshaped, slice_axis, with_item
from pijit.emitter.functions import joining
from pijit.emitter.functions.strided import diagonal_view
from pijit.ir.symbolic import Dim, product, symbols_in
from pijit.ir.types import BOOL, INT64, Shape, TensorType

ShapeFunction = Callable[..., Sequence[Sequence[Dim]]]
F = TypeVar("F", bound=ShapeFunction)
Lengths = Callable[..., Sequence[int]]
_SHAPE_FUNCTIONS: dict[str, tuple[ShapeFunction, Callable[..., Any], Lengths | None]] = {}
_ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")


def shape_function(name: str, lengths: Lengths | None = None) -> Callable[[F], F]:
    """Register a pure function from tuples of integers to a list of such tuples.

    ``lengths`` gets the same arguments, with symbols for what is unknown, and says how long each
    result is. Without it, the function is tried on made-up sizes.
    """
    if not name.isidentifier():
        raise ValueError(f"the name of a shape function must be an identifier, not {name!r}")

    def register(function: F) -> F:
        def on_arrays(*vectors: Any) -> list[Any]:
            results = function(*(tuple(vector.tolist()) for vector in vectors))
            return [np.array(result, INT64) for result in results]

        _SHAPE_FUNCTIONS[name] = (function, on_arrays, lengths)
        return function

    return register


class Emitter(EmitterBase):
    """Builds a graph by hand, inferring each type at once. ``docs/emitter.md`` is its manual."""

    # Reductions and scans

    def need_reduce(
        self, shape: Any, axis: Any = (), keep_dims: bool = False, skip_mode: bool = False
    ) -> tuple[bool, Shape]:
        """Return whether a reduction may join any values, and the shape of its result."""
        sizes = self.tensor_to_tuple(shape)
        axes = self._reduced_axes(len(sizes), axis, skip_mode)
        kept = [
            1 if n in axes else size for n, size in enumerate(sizes) if keep_dims or n not in axes
        ]
        return any(sizes[n] != 1 for n in axes), tuple(kept)

    def _reduced_axes(self, rank: int, axis: Any, skip_mode: bool) -> tuple[int, ...]:
        given = () if axis is None else as_ints(self.tensor_to_tuple(axis))
        return as_axes(given if given or skip_mode else None, rank)

    def reduce_sum(
        self, x: Tensor, axis: Any = (), keep_dims: bool = False, skip_mode: bool = False
    ) -> Tensor:
        """Sum in the same dtype. No axis means all of them, or with ``skip_mode`` none."""
        axes = self._reduced_axes(x.ndim, axis, skip_mode)
        is_needed, shape = self.need_reduce(x.shape, axes, keep_dims, skip_mode=True)
        if not is_needed:
            return self.copy(reshaped(self, x, shape))
        return self.np.sum(x, axes, x.dtype, keepdims=keep_dims)

    def cumsum(
        self, x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False
    ) -> Tensor:
        return self._scan(self.np.cumsum, 0, x, axis, exclusive, reverse)

    def cumprod(
        self, x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False
    ) -> Tensor:
        return self._scan(self.np.cumprod, 1, x, axis, exclusive, reverse)

    def _scan(
        self,
        run: Callable[..., Tensor],
        start: int,
        x: Tensor,
        axis: int,
        exclusive: bool,
        reverse: bool,
    ) -> Tensor:
        axis = as_axis(axis, x.ndim)
        x = self.np.flip(x, axis) if reverse else x
        if exclusive:
            shifted, lead = self.fill(x.shape, start, dtype=x.dtype), (slice(None),) * axis
            later = self.get_item(shifted, (*lead, slice(1, None)))
            self.write(later, slice_axis(self, x, axis, 0, later.shape[axis]))
            x = shifted
        result = run(x, axis, x.dtype)
        return self.np.flip(result, axis) if reverse else result

    # Gathers and scatters. An index may be negative, and one out of range fails the call.

    def _integers(self, indices: Any) -> Tensor:
        if (index := as_tensor(self, indices)).dtype.kind not in "iu":
            raise Unsupported(f"indices must be integers, not {index.dtype}")
        return index

    def gather(self, x: Tensor, indices: Any, axis: int = 0, batch_dims: int = 0) -> Tensor:
        """Do ``np.take`` separately for each position along the first ``batch_dims`` axes."""
        index, axis = self._integers(indices), as_axis(axis, x.ndim)
        batch = batch_dims + index.ndim if batch_dims < 0 else batch_dims
        if not 0 <= batch <= min(axis, index.ndim):
            raise Unsupported(f"batch_dims={batch_dims} exceeds the axis or the indices' rank")
        own = index.shape[batch:]
        index = self.conform(index, x.shape[:batch] + own)
        index = reshaped(self, index, x.shape[:batch] + (1,) * (axis - batch) + own)
        before = [iota(self, size, n, index.ndim) for n, size in enumerate(x.shape[:axis])]
        return self.get_item(x, (*before, index))

    def gather_d(self, x: Tensor, axis: int, indices: Any) -> Tensor:
        """Gather by positions along ``axis``. The result has the shape of ``indices``."""
        if (index := self._integers(indices)).ndim != x.ndim:
            raise Unsupported(f"the indices have rank {index.ndim}, and the tensor {x.ndim}")
        grid = [iota(self, size, n, x.ndim) for n, size in enumerate(index.shape)]
        return self.get_item(x, with_item(grid, as_axis(axis, x.ndim), index))

    def _coordinates(self, indices: Any) -> tuple[Tensor, ...]:
        index = self._integers(indices)
        if not index.ndim or not isinstance(depth := index.shape[-1], int):
            raise Unsupported("the last axis of the indices must have a constant size")
        return tuple(self.get_item(index, (..., n)) for n in range(depth))

    def gather_nd(self, x: Tensor, indices: Any) -> Tensor:
        """Gather by coordinates, which lie along the last axis of ``indices``."""
        return self.get_item(x, self._coordinates(indices))

    def _added_at(self, shape: Shape, index: tuple[Tensor, ...], updates: Tensor) -> Tensor:
        result = self.zeros(shape, updates.dtype)
        library.UFUNC_METHODS["at"](self, np.add, result, index, updates)
        return result

    def scatter_nd(self, indices: Any, updates: Any, shape: Any) -> Tensor:
        """Return zeros, with the updates added at the coordinates."""
        sizes = as_shape(self, self.tensor_to_tuple(shape))
        return self._added_at(sizes, self._coordinates(indices), as_tensor(self, updates))

    def tensor_scatter_update(self, x: Tensor, indices: Any, updates: Any) -> Tensor:
        """Return a copy of ``x`` with updates at the coordinates. The last of equals wins."""
        result, index = self.copy(x), self.copy(self._integers(indices), "C")
        self.set_item(result, self._coordinates(index), updates)
        return result

    def unsorted_segment_sum(self, x: Tensor, segment_ids: Any, num_segments: Any) -> Tensor:
        """Sum over the leading axes by their ids, dropping what has a negative id."""
        ids, count = self._integers(segment_ids), as_size(self, num_segments)
        x = self.conform(x, ids.shape + (rest := x.shape[ids.ndim :]))
        self.check(self.less(ids, count), "a segment's id is below num_segments")
        spare = self.select(self.less(ids, 0), count, self.cast(ids, INT64))
        return slice_axis(self, self._added_at((count + 1, *rest), (spare,), x), 0, 0, count)

    def csr2coo(self, indptr: Tensor, nnz: Any) -> Tensor:
        """Return the row of each of the ``nnz`` stored values of a CSR matrix."""
        if self._integers(indptr).ndim != 1:
            raise Unsupported(f"indptr must be a vector, not {indptr.type}")
        count = as_size(self, nnz)
        self.check(self.equal(self.get_item(indptr, 0), 0), "indptr starts at 0")
        rows = joining.run_numbers(self, self.np.diff(self.cast(indptr, INT64)))
        self.require_equal(rows.shape[0], count, "indptr ends at nnz")
        return self.cast(self.conform(rows, (count,)), indptr.dtype)

    # Diagonals of the last two axes. ``k`` is one offset, or the lowest and the highest of a band.

    def _band_of(self, x: Tensor, k: Any, align: str) -> tuple[Shape, list[tuple[Tensor, Dim]]]:
        """Return the packed band's shape, and each diagonal with its start there, highest first."""
        offsets, (above, below) = as_ints(k), as_choice(align, *_ALIGNMENTS).split("_")
        if x.ndim < 2 or len(offsets) not in (1, 2) or offsets[0] > offsets[-1]:
            raise Unsupported("diagonals need matrices, and one offset or two in rising order")
        low, high = offsets[0], offsets[-1]
        views = {
            n: diagonal_view(self, x, n, x.ndim - 2, x.ndim - 1) for n in range(high, low - 1, -1)
        }
        longest = views[min(views, key=abs)].shape[-1]
        for view in views.values():
            longest = self.sizes.maximum(longest, view.shape[-1])
        starts = []
        for n, view in views.items():
            is_right = (n >= 0 and above == "RIGHT") or (n <= 0 and below == "RIGHT")
            starts.append((view, longest - view.shape[-1] if is_right else 0))
        return (*x.shape[:-2], len(views), longest), starts

    def matrix_diag_part(
        self, x: Tensor, k: Any = 0, padding: Any = 0, align: str = "RIGHT_LEFT"
    ) -> Tensor:
        """Pack diagonals as rows. ``align`` names the end for short ones above, and below."""
        shape, diagonals = self._band_of(x, k, align)
        packed = self.fill(shape, padding, dtype=x.dtype)
        for number, (view, start) in enumerate(diagonals):
            row = self.get_item(packed, (..., number, slice(None)))
            self.write(slice_axis(self, row, row.ndim - 1, start, view.shape[-1]), view)
        return packed if len(diagonals) > 1 else self.squeeze(packed, -2)

    def matrix_set_diag(
        self, x: Tensor, diagonal: Tensor, k: Any = 0, align: str = "RIGHT_LEFT"
    ) -> Tensor:
        """Return a copy of ``x`` with new diagonals, packed as ``matrix_diag_part`` packs them."""
        shape, diagonals = self._band_of(result := self.copy(x), k, align)
        packed = self.conform(
            diagonal if len(diagonals) > 1 else self.expand_dims(diagonal, -2), shape
        )
        for number, (view, start) in enumerate(diagonals):
            row = self.get_item(packed, (..., number, slice(None)))
            self.write(view, slice_axis(self, row, row.ndim - 1, start, view.shape[-1]))
        return result

    # Training

    def batch_norm_grad(
        self,
        dy: Tensor,
        x: Tensor,
        scale: Tensor,
        mean: Tensor,
        variance: Tensor,
        epsilon: float = 1e-5,
        is_training: bool = True,
        axis: int = 1,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the gradients of the input, the scale and the bias, for channels along ``axis``.

        In training, the mean and the variance are the batch's own and so depend on the input.
        """
        axis, dy = as_axis(axis, x.ndim), self.conform(dy, x.shape)
        others = tuple(n for n in range(x.ndim) if n != axis)
        channels = with_item((1,) * x.ndim, axis, x.shape[axis])
        scale, mean, variance = (
            reshaped(self, self.conform(each, (x.shape[axis],)), channels)
            for each in (scale, mean, variance)
        )
        inverse = self.div(1, self.sqrt(self.add(variance, epsilon)))
        normal = self.mul(self.sub(x, mean), inverse)
        dscale, dbias = (self.np.sum(each, others) for each in (self.mul(dy, normal), dy))
        if is_training:
            shift = self.add(
                reshaped(self, dbias, channels), self.mul(normal, reshaped(self, dscale, channels))
            )
            dy = self.sub(dy, self.div(shift, product(x.shape[n] for n in others)))
        return self.mul(dy, self.mul(scale, inverse)), dscale, dbias

    def sparse_softmax_cross_entropy(
        self, logits: Tensor, labels: Tensor, dout: Any = None
    ) -> Tensor:
        """Return the mean loss over a batch or, given its gradient ``dout``, that of the logits."""
        if logits.ndim != 2:
            raise Unsupported(f"the logits must be a matrix, not {logits.type}")
        count, classes = logits.shape
        column = reshaped(self, self.conform(self._integers(labels), (count,)), (count, 1))
        is_class = self.logical_and(self.greater_equal(column, 0), self.less(column, classes))
        self.check(is_class, "a label is one of the classes")
        shifted = self.sub(logits, self.np.max(logits, 1, keepdims=True))
        logs = self.sub(shifted, self.log(self.np.sum(self.exp(shifted), 1, keepdims=True)))
        is_label = self.equal(iota(self, classes, 1, 2), column)
        if dout is None:
            return self.div(self.neg(self.np.sum(self.select(is_label, logs, 0))), count)
        return self.mul(self.div(self.sub(self.exp(logs), is_label), count), dout)

    # Shape functions

    def shape_calc(
        self,
        name: str,
        inputs: Sequence[Any],
        value_depend: Sequence[int] = (),
        is_known: Callable[[int, Shape], bool] = lambda index, sizes: not symbols_in(sizes),
    ) -> list[Shape]:
        """Call a registered function on the inputs' shapes, or values if in ``value_depend``.

        If ``is_known`` accepts them all, it runs now. Otherwise it becomes a host op.
        """
        if name not in _SHAPE_FUNCTIONS:
            raise Unsupported(f"no shape function is registered as {name!r}")
        function, on_arrays, lengths = _SHAPE_FUNCTIONS[name]
        given = [
            x.shape
            if isinstance(x, Tensor) and index not in value_depend
            else self.tensor_to_tuple(x)
            for index, x in enumerate(inputs)
        ]
        if all(is_known(index, sizes) for index, sizes in enumerate(given)):
            return [self.tensor_to_tuple(tuple(result)) for result in function(*given)]
        if lengths is None:
            examples = (tuple(map(self.sizes.example, sizes)) for sizes in given)
            counts: Sequence[int] = [len(result) for result in function(*examples)]
        else:
            counts = lengths(*given)
        vectors = [self.np.array(list(sizes), INT64) for sizes in given]
        types = [TensorType.dense(INT64, (count,)) for count in counts]
        results = hosting.call_typed(self, f"shapes.{name}", on_arrays, vectors, types)
        return [self.tensor_to_tuple(result) for result in results]

    # Control flow. A block gets the emitter, and gives one value or a tuple of them.

    def _condition(self, value: Any) -> Tensor:
        if (test := self.tensor(value)).dtype != BOOL or test.type.size != 1:
            raise Unsupported(f"a condition must be one bool, not {test.type}")
        return reshaped(self, test, ())

    def _values(self, given: Any) -> list[Tensor]:
        if given is None:
            return []
        items = given if isinstance(given, tuple | list) else [given]
        return [self.tensor(item) for item in items]

    def _joined_types(self, values: Sequence[Tensor], hidden: set[str]) -> list[TensorType]:
        if any(symbols_in(x.shape) & hidden for x in values):
            raise Unsupported("a result's shape depends on a size that only its block knows")
        return [replace(TensorType.dense(x.dtype, x.shape), scalar=x.type.scalar) for x in values]

    def _require_types(
        self, values: Sequence[Tensor], types: Sequence[TensorType], who: str
    ) -> None:
        found, wanted = ([(x.dtype, x.shape) for x in each] for each in (values, types))
        if found != wanted:
            texts = (
                ", ".join(str(TensorType.dense(*pair)) for pair in each) for each in (found, wanted)
            )
            raise Unsupported("{} gives ({}), but must give ({})".format(who, *texts))

    def conditional(
        self,
        condition: Any,
        if_true: Callable[["Emitter"], Any],
        if_false: Callable[["Emitter"], Any],
    ) -> Any:
        """Run one of two blocks. Both must give values of the same dtypes and shapes."""
        test, arms, results, values = self._condition(condition), [], [], []
        for block in (if_true, if_false):
            arms.append(Region(self.region))
            with self.inside(arms[-1]):
                results.append(block(self))
                values.append(self._values(results[-1]))
        types = self._joined_types(values[0], arms[0].symbols)
        self._require_types(values[1], types, "the second block")
        return _shaped_like(results[0], control.branch(self, test, arms, values, types))

    def while_loop(
        self, condition: Callable[..., Any], body: Callable[..., Any], initial: Any
    ) -> Any:
        """Set the values to ``body(emitter, *values)`` while ``condition(emitter, *values)``."""
        start, loop = self._values(initial), control.LoopBuilder(self)
        types, enters = self._joined_types(start, set()), self._condition(condition(self, *start))
        with self.inside(loop.body):
            following = self._values(body(self, *[loop.carry(type) for type in types]))
            self._require_types(following, types, "the body")
            goes_on = self._condition(condition(self, *following))
        return _shaped_like(initial, loop.close(start, following, (enters, goes_on)))


def _shaped_like(model: Any, values: list[Tensor]) -> Any:
    if isinstance(model, tuple | list):
        return tuple(values)
    return values[0] if values else None
