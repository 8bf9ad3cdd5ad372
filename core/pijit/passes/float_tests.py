"""Adds checks that tell from an op's operands and result whether it had a floating-point error.

The processor's flags do not say which op raised them. These checks do, at the price of some work
for each element. They go into the graph as it was captured, so no pass can hide an error. A test
may be true where NumPy would not warn, but never the other way round.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from msgspec import structs

from pijit.ir import float_errors, ops
from pijit.ir.float_errors import DIVIDE, INVALID, OVERFLOW
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.types import BOOL, FLOAT64, NOTHING, TensorType
from pijit.passes.driver import Rewriter

NO_ERROR = "no floating-point error is reported"
MAX_TESTS = 3000
"""A graph with more would take too long to compile."""
_MOST_TERMS = 2.0**36
_LARGEST_KNOWN = 64
_SPEAKS_TO_PYTHON = (OpKind.CONTROL, OpKind.HOST)
_STAYS_IN_THE_GRAPH = (ops.CHECK, ops.ASSUME, ops.EXTRACT)


class ValueTest(NamedTuple):
    """A test of one node for one error."""

    error: int
    switch: int
    """The element of the graph's last input that turns it on."""
    group: Hashable
    """The tests of one group may share a check."""


class _Tests:
    """Emits the bools that are true where an op may have had an error."""

    def __init__(self, rewriter: Rewriter) -> None:
        self.emit = rewriter.emit

    def op(self, name: str, *operands: Node | float) -> Node:
        dtype = next(x.type.dtype for x in operands if isinstance(x, Node))
        nodes = [
            x
            if isinstance(x, Node)
            else self.emit(ops.CONST, **ops.const_attrs(np.array(x, dtype)))
            for x in operands
        ]
        return self.emit(ops.OPS[name], *nodes)

    def all_of(self, *tests: Node) -> Node:
        return reduce(lambda a, b: self.op("and", a, b), tests)

    def any_of(self, *tests: Node) -> Node:
        return reduce(lambda a, b: self.op("or", a, b), tests)

    def anywhere(self, test: Node, like: Node | None = None) -> Node:
        """Join a test over all axes, or over those that the reduction ``like`` removes."""
        if like is not None:
            axes, keepdims = like.attrs["axes"], like.attrs["keepdims"]
        else:
            axes, keepdims = tuple(range(test.type.rank)), False
        return self.emit(ops.REDUCE_MAX, test, axes=axes, keepdims=keepdims) if axes else test

    def parts(self, *values: Node) -> list[Node]:
        """Return each real value, and both parts of each complex one."""
        found = []
        for x in values:
            is_complex = x.type.dtype.kind == "c"
            found += [self.emit(ops.REAL, x), self.emit(ops.IMAG, x)] if is_complex else [x]
        return found

    def size(self, relation: str, x: Node, bound: float) -> Node:
        return self.op(relation, self.op("abs", x), bound)

    def is_nan(self, x: Node) -> Node:
        return self.op("ne", x, x)

    def is_beyond(self, x: Node, bound: float) -> Node:
        """Test for a finite number whose size is above a bound."""
        return self.op("and", self.size("gt", x, bound), self.size("lt", x, math.inf))

    def is_not_finite(self, x: Node) -> Node:
        return self.any_of(*(self.op("not", self.size("lt", p, math.inf)) for p in self.parts(x)))

    def of(self, node: Node, error: int) -> Node:
        if node.op is ops.RESULT:
            return self._of_host_op(error, node)
        name, dtype = float_errors.operation_of(node), node.inputs[0].type.dtype
        if node.op is ops.INVALID_WHERE:
            return self.op("copy", node.inputs[0])
        if node.op is ops.CAST and node.type.dtype.kind in "iu":
            return self._of_cast_to_integer(self.parts(*node.inputs)[0], node)
        if dtype.kind in "iu" and node.op.kind is OpKind.ELEMENTWISE and node.op is not ops.CAST:
            return self._of_integers(name, error, node, *node.inputs)
        if dtype.kind in "iu" and node.op is not ops.CAST:
            return self._of_integer_scan(node)
        if node.op.kind is not OpKind.ELEMENTWISE:
            return self._of_many_terms(name, error, node)
        if dtype.kind != "c":
            return self._of_reals(name, error, self.parts(node)[0], node.inputs)
        if node.op in (ops.ADD, ops.SUB, ops.CAST):
            by_part = zip(self.parts(node), *map(self.parts, node.inputs), strict=False)
            return self.any_of(*(self._of_reals(name, error, r, xs) for r, *xs in by_part))
        return self._of_complex(error, node)

    def _of_host_op(self, error: int, result: Node) -> Node:
        """Test for a NaN, or an infinity, that none of a host op's operands has."""
        is_spoiled = self.is_nan if error == INVALID else self.is_not_finite
        operands = (x for x in result.inputs[0].inputs if x.type.dtype.kind in "fc")
        are_sound = (self.op("not", self.anywhere(is_spoiled(x))) for x in operands)
        return self.all_of(self.anywhere(is_spoiled(result)), *are_sound)

    def _of_cast_to_integer(self, x: Node, result: Node) -> Node:
        low, high = float_errors.castable_range(result.type.dtype)
        wide = self.emit(ops.CAST, x, dtype=FLOAT64)
        return self.op("not", self.op("and", self.op("gt", wide, low), self.op("lt", wide, high)))

    def _of_integers(self, name: str, error: int, result: Node, a: Node, b: Node) -> Node:
        op, limits = self.op, np.iinfo(result.type.dtype)
        if error == DIVIDE:  # The dividend gives the test its shape, which may be empty.
            return op("and", op("eq", b, 0), op("eq", a, a))
        if name == "floordiv":
            by_minus_one = op("eq", b, -1) if limits.min else op("ne", b, b)
            return op("and", op("eq", a, limits.min), by_minus_one)
        if name == "checked_mul":
            product = op("mul", *(self.emit(ops.CAST, x, dtype=FLOAT64) for x in (a, b)))
            low, high = (bound * (1 - 2.0**-50) for bound in (limits.min - 1, limits.max + 1))
            return op("or", op("le", product, low), op("ge", product, high))
        if not limits.min:
            return op("lt", result, a) if name == "checked_add" else op("lt", a, b)
        flipped = op("xor", b, result if name == "checked_add" else a)
        return op("lt", op("and", op("xor", a, result), flipped), 0)

    def _of_integer_scan(self, node: Node) -> Node:
        """Test a scan or a scatter that divides, by looking for a divisor that is 0 or -1."""
        divisors = node.inputs[1 if node.op is ops.SCATTER else 0]
        return self.op("or", self.op("eq", divisors, 0), self.op("eq", self.op("not", divisors), 0))

    def _of_reals(self, name: str, error: int, result: Node, operands: Sequence[Node]) -> Node:
        floats = [x for x in dict.fromkeys(operands) if x.type.dtype.kind == "f"]
        if error == INVALID:
            is_new = self.all_of(self.is_nan(result), *(self.op("eq", x, x) for x in floats))
            if name == "floordiv":  # Its remainder is invalid once the quotient has overflowed.
                return self.op("or", is_new, self._of_reals(name, OVERFLOW, result, operands))
            return is_new
        is_infinite = self.size("eq", result, math.inf)
        if name == "pow" and error == DIVIDE:  # Some libraries report 0 ** -inf too.
            return self.op("and", is_infinite, self.op("eq", operands[0], 0))
        floats = floats[:1] if name == "pow" else floats  # Or a huge base to the power inf.
        is_new = self.all_of(is_infinite, *(self.size("lt", x, math.inf) for x in floats))
        if name in ("div", "floordiv", "pow"):
            zero = operands[0 if name == "pow" else 1]
            return self.op("and", is_new, self.op("eq" if error == DIVIDE else "ne", zero, 0))
        return is_new

    def _of_complex(self, error: int, node: Node) -> Node:
        """Test a product, a quotient or a size. One part may fail while the other is a NaN."""
        parts, root = self.parts(*node.inputs), _largest(node) ** 0.5 / 2
        if error == DIVIDE:
            return self.op("and", self.op("eq", node.inputs[1], 0), self.is_not_finite(node))
        if error == OVERFLOW and node.op is ops.DIV:  # Its steps may overflow though it does not.
            is_extreme = self.any_of(*(self.is_beyond(x, root) for x in parts))
            are_finite = self.all_of(*(self.size("lt", x, math.inf) for x in parts))
            by_nonzero = self.op("ne", node.inputs[1], 0)
            is_new = self.all_of(self.is_not_finite(node), are_finite, by_nonzero)
            return self.op("or", is_extreme, is_new)
        if error == OVERFLOW:
            is_large = self.any_of(*(self.is_beyond(x, root) for x in parts))
            return self.op("and", self.is_not_finite(node), is_large)
        has_no_nan = self.all_of(*(self.op("eq", x, x) for x in parts))
        has_infinity = self.any_of(*(self.size("eq", x, math.inf) for x in parts))
        has_cause = self.op("or", has_no_nan, has_infinity)
        if node.op is ops.DIV:  # NumPy compares the divisor's parts, which a NaN makes invalid.
            divisor = node.inputs[1]
            has_cause = self.any_of(has_cause, self.is_nan(divisor), self.op("eq", divisor, 0))
        return self.op("and", self.is_nan(node), has_cause)

    def _of_many_terms(self, name: str, error: int, node: Node) -> Node:
        """Test a reduction, a scan, a scatter or a matrix product, by what its terms could do."""
        like = node if node.op.kind is OpKind.REDUCTION else None
        terms = self.parts(*node.inputs[1 if node.op is ops.SCATTER else 0 :][: 2 - bool(like)])
        terms = [x for x in terms if x.type.dtype.kind == "f"]

        def some(test: Callable[[Node], Node]) -> Node:
            return self.any_of(*(self.anywhere(test(x), like) for x in terms))

        if node.op is ops.SCATTER:  # The terms that it started from are gone.
            window = self.emit(ops.COPY, self._rewritten(node.inputs[0], node))
            return self.anywhere(self.is_not_finite(window))
        is_spoiled = self.is_nan(node) if error == INVALID else self.is_not_finite(node)
        is_spoiled = is_spoiled if like else self.anywhere(is_spoiled)
        is_sum = name in ("add", "sub", "reduce_sum")
        if not is_sum and name not in ("mul", "reduce_prod", "matmul"):
            return is_spoiled
        bound = _largest(node) / _MOST_TERMS if is_sum else 1.0
        if name == "matmul":
            bound = (_largest(node) / _MOST_TERMS) ** 0.5
        has_cause = some(lambda x: self.is_beyond(x, bound))
        if error == INVALID and name in ("add", "reduce_sum"):
            signs = [some(lambda x, v=v: self.op("eq", x, v)) for v in (math.inf, -math.inf)]  # type: ignore[misc]
            has_cause = self.op("or", has_cause, self.op("and", *signs))
        elif error == INVALID:
            has_cause = self.op("or", has_cause, some(lambda x: self.size("eq", x, math.inf)))
        return self.op("and", is_spoiled, has_cause)

    def _rewritten(self, view: Node, version: Node) -> Node:
        """Return the same chain of views, taken of a later version of the storage."""
        if view.op.kind is not OpKind.VIEW:
            return version
        return self.emit(view.op, self._rewritten(view.inputs[0], version), **view.attrs)


def _largest(node: Node) -> float:
    return float(np.finfo(node.type.dtype).max)


class _Inserter:
    """The rewrite rule. Tests wait to share a check, until Python or another region comes next."""

    def __init__(self, graph: Graph, tests: Mapping[int, Sequence[ValueTest]], count: int) -> None:
        self._tests, self.rewriter = tests, Rewriter(graph)
        type = TensorType.dense(BOOL, (count,))
        self.switches = self.rewriter.make(ops.INPUT, (), {"name": "reported"}, type)
        self._make = _Tests(self.rewriter)
        self._waiting: dict[Hashable, Node] = {}
        self._of_complex_arrays = set[Hashable]()
        self._last_before_a_check = set[int]()
        for region in graph.with_regions():
            for node, following in zip(region.nodes, (*region.nodes[1:], None), strict=False):
                if following is None or _ends_a_run(following):
                    self._last_before_a_check.add(node.id)

    def __call__(self, node: Node, rewriter: Rewriter) -> Node:
        rewriter.keep(node)
        for error, switch, group in self._tests.get(node.id, ()):
            test = self._make.op("and", self._make.of(node, error), self._switch(switch))
            if earlier := self._waiting.get(key := (group, test.type.shape)):
                test = self._make.op("or", earlier, test)
            self._waiting[key] = test
            if node.type.dtype.kind == "c" and test.type.shape:
                self._of_complex_arrays.add(key)
        if node.id in self._last_before_a_check:
            for group, test in self._waiting.items():
                is_stored = group in self._of_complex_arrays
                self._check(self._stored(test) if is_stored else test, test.origin)
            self._waiting.clear()
            self._of_complex_arrays.clear()
        return node

    def _switch(self, index: int) -> Node:
        one = self.rewriter.emit(ops.SLICE, self.switches, starts=(index,), steps=(1,), shape=(1,))
        return self.rewriter.emit(ops.RESHAPE, one, shape=())

    def _stored(self, test: Node) -> Node:
        """Return a test that has been through memory, by a view that no pass sees through.

        Its kernel is then that of the arithmetic, and not that of the check's reduction. So the
        parts of complex results need not be stored for it, which would take 16 times the bytes.
        """
        emit, shape = self.rewriter.emit, test.type.shape
        home = emit(ops.EMPTY, type=test.type, dtype=BOOL, shape=shape)
        written = emit(ops.WRITE, home, test, type=test.type)
        return self._make.op("ne", emit(ops.REINTERPRET, written, dtype=np.dtype(np.uint8)), 0)

    def _check(self, test: Node, origin: int) -> None:
        """Add a check, with the origin of an op that it tests."""
        is_fine = self._make.op("not", self._make.anywhere(test))
        check = self.rewriter.make(ops.CHECK, (is_fine,), {"that": NO_ERROR}, NOTHING)
        self.rewriter.keep(replace(check, origin=origin))


def _ends_a_run(node: Node) -> bool:
    return node.op.kind in _SPEAKS_TO_PYTHON and node.op not in _STAYS_IN_THE_GRAPH


def add_value_tests(graph: Graph, tests: Mapping[int, Sequence[ValueTest]], count: int) -> Graph:
    """Return a graph with these tests of its nodes, by id, and a last input of ``count`` bools."""
    inserter = _Inserter(graph, tests, count)
    tested = inserter.rewriter.rewrite(graph, inserter)
    return structs.replace(tested, inputs=(*tested.inputs, inserter.switches))


def errors_of_constants(graph: Graph) -> dict[int, int]:
    """Return, by node, the errors of the ops on constants. Folding those raises no flag later."""
    values: dict[Node, np.ndarray] = {}
    found: dict[int, int] = {}

    def note(_: str, errors: int) -> None:
        found[node.id] = errors

    with np.errstate(all="call", under="ignore", call=note):
        for node in graph.walk():
            if all(x in values for x in node.inputs):
                value = _known_value(node, [values[x] for x in node.inputs])
                if value is not None:
                    values[node] = value
    return found


def _known_value(node: Node, operands: Iterable[np.ndarray]) -> np.ndarray | None:
    """Return a small value, or one number for a value whose elements are all equal, or None."""
    given, evaluate, size = list(operands), node.op.evaluate, node.type.size
    if evaluate is None or node.op is ops.EMPTY or node.op.kind is OpKind.WRITE:
        return None
    is_uniform = bool(given) and not any(x.shape for x in given)
    if is_uniform and node.op.kind is OpKind.ELEMENTWISE:
        return np.asarray(evaluate(*given, **node.attrs))
    if is_uniform and node.op.kind is OpKind.VIEW and node.attrs.keys() - {"dtype"}:
        return given[0]
    sizes = [size, *(x.type.size for x in node.inputs)]
    if node.symbols_used or not all(isinstance(n, int) and n <= _LARGEST_KNOWN for n in sizes):
        return None
    if node.op.kind is OpKind.MOVEMENT and node.op is not ops.SCAN:  # A check may precede it.
        return None
    whole = (np.broadcast_to(x, y.type.shape) for x, y in zip(given, node.inputs, strict=True))  # type: ignore[arg-type]
    return np.asarray(evaluate(*whole, **node.attrs))
