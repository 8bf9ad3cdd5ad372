"""Estimates one call or trip from its source and its variables: its time, and what compiling saves.

The statements are read once, in order, with a shape in place of each value. Inner loops and the
program's own functions are left out, since they are regions with counts of their own.
"""

import ast
import builtins
import math
import sys
import types
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from pijit.auto import costs, numpy_costs
from pijit.auto.originals import original_of
from pijit.auto.peeking import UNKNOWN, Numbers, as_numbers, attribute, known_length
from pijit.utils.classes import class_attribute, module_of
from pijit.utils.origins import is_users_file

_PYTHON_OP, _NUMPY_SCALAR_OP, _INDEX, _ARRAY_OP, _PYTHON_CALL = 25, 60, 90, 600, 90
"""Nanoseconds in plain Python."""
_COMPILED_OP, _COMPILED_ARRAY_OP = 2, 30
_ARM_SHARE = 0.5
"""How often an arm is taken to run."""
_SHORT = 64
"""A container up to this long is guarded item by item."""
_SCALAR_BUILTINS = {abs, bool, complex, divmod, float, int, len, max, min, pow, round, sum}
_FREE_BUILTINS = {all, any, enumerate, isinstance, list, range, reversed, slice, tuple, type, zip}
_DESCRIBES_ARRAY = ("shape", "size", "ndim", "dtype")
_JOINS = ("append", "column_stack", "concatenate", "hstack", "vstack")
_INTERPOLATES = ("JoinedStr", "TemplateStr")


class Estimate:
    """One call or trip of a region's own statements. Times are in nanoseconds."""

    def __init__(self) -> None:
        self.plain = self.saving = self.packing = self.breaks = 0.0
        self.operations = self.nodes = 0
        """The operators and calls that a graph would hold, and all the syntax that was read."""
        self.obstacle = ""
        """The first thing that has to run in Python each time, with its line."""
        self.returned = 0.0
        """The elements of the arrays that it returns."""
        self.library_time = 0.0
        """The part of ``plain`` in matrix products and host ops, which is never saved."""
        self.has_arrays = self.has_objects = self.may_leave = False
        self.callees: dict[int, list[float]] = {}
        """By the id of each function's own code, how often each of its call sites runs."""
        self.lists: dict[int, int] = {}
        self.inputs: set[str] = set()
        """The names that it reads and never assigns."""
        self.stored: set[str] = set()
        """For a loop, the names that it assigns."""


class _Items(NamedTuple):
    length: int
    item: Any


def _broadcast(parts: list[Numbers]) -> Numbers:
    if len(parts) == 1:
        return parts[0]
    shapes = (reversed(part.shape) for part in parts)
    shape = tuple(map(max, zip_longest(*shapes, fillvalue=1)))[::-1]
    return Numbers(shape, any(x.is_numpy for x in parts), any(x.is_complex for x in parts))


def _grows(target: ast.expr, value: ast.expr) -> bool:
    """Return whether an assignment is like ``a = np.append(a, x)``, which no graph loop holds."""
    match target, value:
        case ast.Name(name), ast.Call(ast.Attribute(_, function), [first, *_]) if (
            function in _JOINS
        ):
            parts = first.elts if isinstance(first, ast.Tuple | ast.List) else [first]
            return any(isinstance(part, ast.Name) and part.id == name for part in parts)
    return False


def _written_to(loop: ast.AST) -> set[str]:
    """Return the variables that a loop stores into, or hands to a call that is a statement."""
    places: list[ast.AST] = []
    for node in ast.walk(loop):
        match node:
            case ast.Subscript(owner, _, ast.Store()):
                places.append(owner)
            case ast.Expr(ast.Call() as call) | ast.keyword("out", call):
                places.append(call)
    return {each.id for place in places for each in ast.walk(place) if type(each) is ast.Name}


def _is_container(value: Any) -> bool:
    return type(value) is list or type(value) is tuple or type(value) is dict


def _an_item(container: Any) -> Any:
    return next(iter(container.values() if type(container) is dict else container), UNKNOWN)


class Reader:
    """Reads statements and expressions against a frame's variables."""

    def __init__(self, variables: Mapping[str, Any], globals: dict[str, Any]) -> None:
        self.estimate = Estimate()
        self._spaces: tuple[Mapping[str, Any], ...] = variables, globals, vars(builtins)
        self._changing: set[str] = set()
        self._touched: set[str] = set()
        """Those, and the names of the arrays that may be written to."""
        self._share, self._arms, self._line, self._is_loop = 1.0, 0, 0, False

    def read(self, node: ast.FunctionDef | ast.For | ast.While) -> Estimate:
        """Estimate a region, just after a trip or just before the return."""
        stores = (x for x in ast.walk(node) if type(x) is ast.Name and type(x.ctx) is ast.Store)
        self._changing = {each.id for each in stores}
        self._is_loop = not isinstance(node, ast.FunctionDef)
        self._touched = self._changing | _written_to(node) if self._is_loop else set()
        self._add(_PYTHON_OP if self._is_loop else _PYTHON_CALL, 0, 0)
        if isinstance(node, ast.While):
            self.value(node.test)
        elif isinstance(node, ast.FunctionDef):  # An inner loop may be all that reads a parameter.
            self.estimate.inputs.update({each.arg for each in node.args.args} - self._changing)
        self._statements(node.body)
        self.estimate.stored = self._changing if self._is_loop else set()
        self.estimate.packing = costs.PACKED_ITEM * sum(self.estimate.lists.values())
        return self.estimate

    def _add(self, plain: float, compiled: float, operations: int = 1) -> None:
        self.estimate.plain += self._share * plain
        self.estimate.saving += self._share * (plain - compiled)
        self.estimate.operations += operations

    def _break(self, what: str) -> Any:
        """Note something that has to run in Python. In an arm, it is taken to be a rare exit."""
        self._add(_PYTHON_CALL, _PYTHON_CALL, 0)
        if not self._arms:
            self.estimate.breaks += self._share
            self.estimate.obstacle = self.estimate.obstacle or f"{what} at line {self._line}"
        return UNKNOWN

    # Statements

    def _statements(self, statements: list[ast.stmt]) -> None:
        for each in statements:
            self._line = each.lineno
            self._statement(each)

    def _arm(self, statements: list[ast.stmt]) -> None:
        self._share, self._arms = self._share * _ARM_SHARE, self._arms + 1
        self._statements(statements)
        self._share, self._arms = self._share / _ARM_SHARE, self._arms - 1

    def _settled(self, test: ast.expr) -> bool | None:
        """Return the value of a test of switches, such as ``if verbose``."""
        match test:
            case ast.Constant(value):
                return bool(value)
            case ast.BoolOp(op, values):
                found, decides = list(map(self._settled, values)), isinstance(op, ast.Or)
                return decides if decides in found else None if None in found else not decides
            case ast.Name(name) if name in self._changing:
                return None
            case ast.Name() | ast.Attribute():
                value = self.value(test)
                return bool(value) if value is None or type(value) is bool else None
        return None

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                result = self.value(value)
                if self._is_loop and not self._arms and _grows(targets[0], value):
                    self._break("an array that grows")
                for target in targets:
                    self._store(target, result)
            case ast.AugAssign(target, op, value):
                result = self._operator(op, [self.value(target), self.value(value)])
                self._store(target, result)
            case ast.If(test, body, orelse):
                if (way := self._settled(test)) is not None:
                    self._statements(body if way else orelse)
                else:
                    self.value(test)
                    self._arm(body)
                    self._arm(orelse)
            case ast.For():
                self._items(node.iter)
                self.estimate.may_leave |= any(type(x) is ast.Return for x in ast.walk(node))
            case ast.With(items, body):
                for item in items:
                    self.value(item.context_expr)
                self._statements(body)
            case ast.Try():
                self._statements(node.body + node.orelse + node.finalbody)
            case ast.Return(value):
                self.estimate.may_leave, result = True, value and self.value(value)
                arrays = map(as_numbers, result[:_SHORT] if type(result) is list else [result])
                self.estimate.returned += self._share * sum(x.size for x in arrays if x)
            case ast.Expr() | ast.AnnAssign():
                if node.value is not None:
                    self.value(node.value)
            case ast.Break():
                self.estimate.may_leave = True
            case ast.Import() | ast.ImportFrom() | ast.ClassDef():
                self._break("an import or a class")

    def _store(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Subscript):
            if (part := as_numbers(self.value(target))) and part.shape:
                self._elementwise(part, 0.5)
        elif isinstance(target, ast.Name) and (made := as_numbers(value)):
            # The variable shows the true size of what a call has made.
            actual = as_numbers(self.value(target))
            if actual and actual.size > 8 * made.size:
                self._elementwise(actual, 0.5)

    # Expressions

    def value(self, node: ast.expr) -> Any:
        """Count an expression. Return its object, or ``Numbers``, or ``UNKNOWN``."""
        self.estimate.nodes += 1
        match node:
            case ast.Name(name):
                if name not in self._changing:
                    self.estimate.inputs.add(name)
                for space in self._spaces:
                    if name in space:
                        return space[name]
                return UNKNOWN
            case ast.Constant(value):
                return value
            case ast.BinOp(left, op, right):
                return self._operator(op, [self.value(left), self.value(right)])
            case ast.Attribute(owner, name):
                return self._attribute(self.value(owner), name)
            case ast.Subscript(owner, index):
                return self._subscript(self.value(owner), index)
            case ast.Call():
                return self._call(node)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.UnaryOp(op, operand):
                return self._operator(op, [self.value(operand)])
            case ast.Compare(left, [op, *_], others):
                operands = [self.value(each) for each in (left, *others)]
                is_test = isinstance(op, ast.Is | ast.IsNot)
                return Numbers() if is_test else self._operator(op, operands)
            case ast.Tuple(items) | ast.List(items):
                return [self.value(each) for each in items]
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Lambda():
                return UNKNOWN
        if type(node).__name__ in _INTERPOLATES:
            return self._break("text")
        parts = [self.value(x) for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
        return parts[-1] if parts and not isinstance(node, ast.Dict | ast.Set) else UNKNOWN

    def _comprehension(
        self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
    ) -> Any:
        share, spaces, targets = self._share, self._spaces, dict[str, Any]()
        self._spaces = targets, *spaces
        for clause in node.generators:
            items = self._items(clause.iter)
            if isinstance(clause.target, ast.Name):
                targets[clause.target.id] = items.item
            self._share *= max(items.length, 1)
        made = [self.value(node.value if isinstance(node, ast.DictComp) else node.elt)]
        count, self._share, self._spaces = self._share / share, share, spaces
        return Numbers((int(count),)) if count > _SHORT and as_numbers(made[0]) else made

    def _items(self, iterable: ast.expr) -> _Items:
        """Count what a loop runs over, and return what can be told of its items."""
        match iterable:
            case ast.Call(ast.Name("range"), [bound]):
                stop = self.value(bound)
                return _Items(stop if type(stop) is int else 1, Numbers())
        value = self.value(iterable)
        if (array := as_numbers(value)) and array.shape:
            return _Items(array.shape[0], array._replace(shape=array.shape[1:]))
        if _is_container(value):
            self._use_container(value)
            return _Items(len(value), _an_item(value))
        self._use_foreign(value)
        return _Items(1, UNKNOWN)

    def _use_container(self, container: Any) -> None:
        self.estimate.has_objects = True
        if len(container) > _SHORT:
            self.estimate.lists[id(container)] = len(container)
            self._use_foreign(_an_item(container))

    def _use_foreign(self, value: Any) -> None:
        """Note the use of a value, which is a break unless a graph can hold it."""
        if value is UNKNOWN or value is None or type(value) is range or _is_container(value):
            return
        if as_numbers(value) is None:
            self.estimate.has_objects = True
            if not self._is_users(class_attribute(type(value), "__init__")):
                self._break("text" if type(value) is str else f"a {type(value).__name__}")

    def _elementwise(self, result: Numbers, per_element: float, kept: float = 0.3) -> None:
        """Count an op, of whose time for each element a share is ``kept`` once compiled."""
        self.estimate.has_arrays |= result.is_numpy
        if not result.shape:
            self._add(_NUMPY_SCALAR_OP if result.is_numpy else _PYTHON_OP, _COMPILED_OP)
        else:
            work = result.size * per_element * (2 if result.is_complex else 1)
            self._add(_ARRAY_OP + work, _COMPILED_ARRAY_OP + work * (result.is_complex or kept))

    def _operator(self, op: ast.AST, operands: list[Any]) -> Any:
        parts = [part for part in map(as_numbers, operands) if part is not None]
        if len(parts) < len(operands):
            is_text_test = isinstance(op, ast.Eq | ast.NotEq) and not parts
            if isinstance(op, ast.In | ast.NotIn) and _is_container(operands[-1]):
                self._use_container(operands[-1])
                return Numbers() if len(operands[-1]) <= _SHORT else self._break("a search")
            for each in () if is_text_test else operands:
                self._use_foreign(each)
            if not parts:
                self._add(_PYTHON_OP, _PYTHON_OP, 0)
                return UNKNOWN
        if isinstance(op, ast.MatMult):
            return self._numpy("numpy", "matmul", parts, False)
        result = _broadcast(parts)
        self._elementwise(result, numpy_costs.of_operator(op))
        return result

    def _attribute(self, owner: Any, name: str) -> Any:
        if (numbers := as_numbers(owner)) is not None:
            if name == "shape":
                return numbers.shape
            if name in _DESCRIBES_ARRAY:
                return Numbers()
            return numbers._replace(shape=numbers.shape[::-1]) if name == "T" else numbers
        found = UNKNOWN if owner is UNKNOWN else attribute(owner, name)
        if type(found) is property:
            return self._call_function(found.fget, name)
        return found

    def _subscript(self, owner: Any, index: ast.expr) -> Any:
        parts = index.elts if isinstance(index, ast.Tuple) else [index]
        if (array := as_numbers(owner)) is not None:
            return self._element(array, parts)
        key = self.value(index)
        if not _is_container(owner):
            self._use_foreign(owner)
            return UNKNOWN
        if isinstance(index, ast.Slice):
            return owner
        if isinstance(index, ast.Constant | ast.UnaryOp) or len(owner) <= _SHORT:
            self._add(_PYTHON_OP, 0, 0)
        else:
            self._add(_PYTHON_OP, _COMPILED_OP)
            self._use_container(owner)
            self._use_foreign(key)
        if type(owner) is dict:
            return owner.get(key, _an_item(owner)) if type(key) in (int, str) else _an_item(owner)
        is_inside = type(key) is int and -len(owner) <= key < len(owner)
        return owner[key] if is_inside else _an_item(owner)

    def _element(self, array: Numbers, parts: list[ast.expr]) -> Numbers:
        axes, shape, gathered = list(array.shape), list[int](), list[Numbers]()
        for position, part in enumerate(parts):
            if isinstance(part, ast.Slice):
                ends = [self.value(x) if x else None for x in (part.lower, part.upper, part.step)]
                size = axes.pop(0) if axes else 1
                if all(end is None or type(end) is int for end in ends) and ends[2] != 0:
                    size = len(range(size)[slice(*ends)])
                elif type(ends[0]) is int and isinstance(part.upper, ast.BinOp):
                    step = self.value(part.upper.right)  # As in ``a[i : i + n]``.
                    is_window = isinstance(part.upper.op, ast.Add) and type(step) is int
                    size = max(min(size, step), 0) if is_window else size
                shape.append(size)
            elif (value := self.value(part)) is None:
                shape.append(1)
            elif value is ...:
                skipped = max(len(axes) - (len(parts) - position - 1), 0)
                shape, axes = shape + axes[:skipped], axes[skipped:]
            elif (index := self._as_array(value)) and index.shape:
                rank = len(index.shape)
                is_mask = index.shape == tuple(axes[:rank]) and (rank > 1 or len(axes) == 1)
                gathered.append(Numbers((index.size // 2,)) if is_mask else index)
                del axes[: rank if is_mask else 1]
            else:
                del axes[:1]
        taken = _broadcast(gathered).shape if gathered else ()
        result = array._replace(shape=(*taken, *shape, *axes))
        self.estimate.has_arrays = True
        if gathered:
            self._elementwise(result, 3, 0.4)
        else:
            self._add(_INDEX * (2 if result.shape else 1), _COMPILED_OP, 0 if result.shape else 1)
        return result

    def _as_array(self, value: Any) -> Numbers | None:
        """Return the shape that NumPy would give a value, which may be a list."""
        if type(value) is list or type(value) is tuple:
            first = _an_item(value)
            inner = as_numbers(first) or Numbers((known_length(first) or 1,))
            return inner._replace(shape=(len(value), *inner.shape))
        return as_numbers(value)

    # Calls

    def _call(self, node: ast.Call) -> Any:
        owner, name = UNKNOWN, getattr(node.func, "id", "a call")
        if isinstance(node.func, ast.Attribute):
            owner, name = self.value(node.func.value), node.func.attr
        args = [self.value(each) for each in node.args]
        has_axis = any(keyword.arg == "axis" for keyword in node.keywords)
        options = {each.arg: self.value(each.value) for each in node.keywords}
        if isinstance(node.func, ast.Attribute):
            if as_numbers(owner) is not None:
                return self._numpy("numpy", name, [owner, *args], has_axis)
            if _is_container(owner):
                self.estimate.has_objects = True
                self._add(2 * _PYTHON_OP, 2 * _PYTHON_OP)
                is_traced = name == "append" or len(owner) <= _SHORT
                return UNKNOWN if is_traced else self._break(f"{type(owner).__name__}.{name}")
            callee = self._attribute(owner, name)
        else:
            callee = self.value(node.func)
        if (found := numpy_costs.identify(owner, callee, name)) is not None:
            is_hoisted = found[0] != "numpy.random" and self._is_invariant(node)
            return self._numpy(*found, [*args, options.get("size")], has_axis, is_hoisted)
        return self._call_other(callee, name, args)

    def _is_invariant(self, call: ast.Call) -> bool:
        """Return whether a call in a loop is given only variables that the loop leaves alone."""
        given = [*call.args, *(each.value for each in call.keywords)]
        names = {each.id for each in given if type(each) is ast.Name}
        is_plain = all(type(each) in (ast.Name, ast.Constant) for each in given)
        return self._is_loop and not self._arms and is_plain and names.isdisjoint(self._touched)

    def _call_other(self, callee: Any, name: str, args: list[Any]) -> Any:
        if type(callee) is types.BuiltinFunctionType or type(callee) is type:
            if callee in _FREE_BUILTINS:
                for each in args if callee is not isinstance and callee is not type else ():
                    self._use_foreign(each)
                self._add(_PYTHON_CALL, 0, 0)
                return UNKNOWN
            if callee in _SCALAR_BUILTINS or getattr(callee, "__self__", None) is math:
                for each in () if callee is float else args:  # It may be given "inf".
                    self._use_foreign(each)
                self._add(2 * _PYTHON_OP, 5 * _COMPILED_OP)
                first = as_numbers(args[0]) if args and callee in (abs, pow) else None
                return first or Numbers()
        if issubclass(type(callee), type):
            self.estimate.has_objects = True
            callee = class_attribute(callee, "__init__")
        elif type(callee) is types.MethodType:
            callee = callee.__func__
        elif type(callee) is not types.FunctionType and callee is not UNKNOWN:
            wrapped = attribute(callee, "__wrapped__")
            is_jitted = module_of(type(callee)).startswith("pijit.")
            callee = wrapped if is_jitted else class_attribute(type(callee), "__call__")
        return self._call_function(callee, name)

    def _is_users(self, function: Any) -> bool:
        return type(function) is types.FunctionType and is_users_file(function.__code__.co_filename)

    def _call_function(self, function: Any, name: str) -> Any:
        if function is UNKNOWN:  # Capture will tell.
            self.estimate.has_objects = True
        elif self._is_users(function):
            key = id(original_of(function.__code__))
            self.estimate.callees.setdefault(key, []).append(self._share)
        else:
            self._break(name)
        return UNKNOWN

    def _numpy(
        self, module: str, name: str, args: list[Any], has_axis: bool, is_hoisted: bool = False
    ) -> Any:
        arrays = [array for array in map(self._as_array, args) if array is not None]
        sizes = [x for arg in args for x in (arg if type(arg) in (list, tuple) else [arg])[:8]]
        asked = tuple(size for size in sizes if type(size) is int and size > 0)
        cost = numpy_costs.of_call(module, name, arrays, asked, has_axis)
        if cost is None:
            return self._break(f"{module}.{name}".replace("numpy", "np"))
        self.estimate.has_arrays = True
        if is_hoisted and cost.compiled >= cost.plain:
            cost = cost._replace(compiled=0)
        self._add(cost.plain, cost.compiled, cost.operations)
        if cost.compiled >= cost.plain:
            self.estimate.library_time += self._share * cost.plain
        return cost.result


def gap_of(node: ast.While, reader: Reader) -> float | None:
    """Return how far apart the sides of a test such as ``t < end`` are."""
    test = node.test.values[0] if isinstance(node.test, ast.BoolOp) else node.test
    if not isinstance(test, ast.Compare):
        return None
    sides = reader.value(test.left), reader.value(test.comparators[0])
    shapes = [None if type(side) is Numbers else as_numbers(side) for side in sides]
    if not all(shape is not None and not shape.shape and not shape.is_complex for shape in shapes):
        return None
    return abs(float(sides[0]) - float(sides[1]))


def variables_of(frame: types.FrameType) -> Mapping[str, Any]:
    """Return a frame's variables, and leave no reference to them in the frame."""
    own = frame.f_locals
    if not frame.f_code.co_flags & 1:  # A module has no fast locals.
        return own
    copied = dict(own)
    if sys.version_info < (3, 13) and frame.f_trace is None:
        own.clear()  # It is a snapshot, which would keep each object alive.
    return copied
