"""Turns expressions into closures. Each takes a frame, and returns the expression's value."""

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from pijit.checkpoints.names import SEEDERS
from pijit.checkpoints.scopes import CLASS_CELL, Scope
from pijit.checkpoints.sources import Source
from pijit.interpreter.frames import Evaluate, Frame, Function, needs
from pijit.interpreter.library import power
from pijit.interpreter.objects import read_attribute, write_attribute
from pijit.interpreter.placeholders import Lost, Outside, Placeholder, library_object, unknown_after

Store = Callable[[Frame, Any], None]
_NAMES = "add sub mul matmul truediv floordiv mod pow lshift rshift or xor and".split()  # noqa: SIM905
_SYNTAX = (
    *(ast.Add, ast.Sub, ast.Mult, ast.MatMult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.LShift, ast.RShift, ast.BitOr, ast.BitXor, ast.BitAnd),
)
BINARY = {op: getattr(operator, f"__{name}__") for op, name in zip(_SYNTAX, _NAMES, strict=True)}
BINARY[ast.Pow] = power
IN_PLACE = {op: getattr(operator, f"i{name}") for op, name in zip(_SYNTAX, _NAMES, strict=True)}
_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
}
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {
    -1: lambda x: x,
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}


def _is(left: Any, right: Any) -> bool:
    for one, other in ((left, right), (right, left)):
        if type(one) is Placeholder and not (one.is_object and type(other) is not Placeholder):
            raise Outside(one)
    return left is right


COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: _is,
    ast.IsNot: lambda left, right: not _is(left, right),
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class Observer(Protocol):
    """Sees a replay compute. A frame here may also be that of a lambda or a comprehension."""

    def evaluated(self, frame: Frame, node: ast.AST, value: Any) -> None:
        """See the value of an expression, or of an augmented assignment."""

    def storing(self, frame: Frame, target: ast.expr, owner: Any, key: Any, value: Any) -> None:
        """See a store that is about to happen. The owner of a variable is None."""

    def calling(self, frame: Frame, node: ast.Call, callee: Any) -> None:
        """See a call that is about to happen, after its arguments."""

    def iterated(self, frame: Frame, loop: ast.AST, items: Any, item: Any) -> None:
        """See the item that a loop has taken from an iterator."""

    def receiving(self, frame: Frame, node: ast.AST, cause: Placeholder) -> None:
        """See that an expression's value, or a loop's item, is about to come from the trace."""

    def overwriting(self, frame: Frame, array: Any) -> None:
        """See that an array is about to get what that expression wrote to it in the run."""


def _none(frame: Frame) -> None:
    return None


def items_of(iterable: Any) -> Any:
    """Return an iterator for a loop. The items of a library's object come from the trace."""
    return iterable if type(iterable) is Placeholder else iter(iterable)


def next_item(frame: Frame, loop: ast.AST, items: Any) -> Any:
    try:
        item = next(items)
    except Outside as outside:
        item = frame.machine.from_outside(frame, loop, outside, True)
    if frame.machine.observer is not None:
        frame.machine.observer.iterated(frame, loop, items, item)
    return item


class ExpressionCompiler:
    """Compiles the expressions of one module. ``resumed`` may get its value from the frame."""

    def __init__(self, source: Source, is_observed: bool, resumed: ast.AST | None = None) -> None:
        self.source, self.is_observed, self._resumed = source, is_observed, resumed

    def expression(self, node: ast.expr) -> Evaluate:
        compile = getattr(self, f"_{type(node).__name__}", self._unsupported)
        evaluate: Evaluate = compile(node)
        if node is self._resumed:
            evaluate = _resuming(evaluate)
        if not self.is_observed:
            return evaluate

        def observed(frame: Frame) -> Any:
            value = evaluate(frame)
            frame.machine.observer.evaluated(frame, node, value)
            return value

        return observed

    def optional(self, node: ast.expr | None) -> Evaluate | None:
        return None if node is None else self.expression(node)

    def _unsupported(self, node: Any) -> Evaluate:
        def refuse(frame: Frame) -> Any:
            what = ast.unparse(node).partition("\n")[0][:40]
            raise Lost(f"a replay cannot run `{what}`, at line {node.lineno}")

        return refuse

    def _operation(self, node: ast.AST, do: Callable[..., Any], *parts: ast.expr) -> Evaluate:
        """Compile ``do`` of one or two operands. With a placeholder, the trace has the result."""
        first, second = self.expression(parts[0]), self.expression(parts[1]) if parts[1:] else _none

        def unary(frame: Frame) -> Any:
            try:
                return do(first(frame))
            except Outside as outside:
                return frame.machine.from_outside(frame, node, outside, False)

        def binary(frame: Frame) -> Any:
            try:
                return do(first(frame), second(frame))
            except Outside as outside:
                return frame.machine.from_outside(frame, node, outside, False)

        return binary if len(parts) == 2 else unary

    def _unknown_if_undecided(self, node: ast.expr, evaluate: Evaluate) -> Evaluate:
        """Let an expression that makes no call be unknown, if it depends on a placeholder."""
        has_effects = any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(node))

        def evaluate_or_give_up(frame: Frame) -> Any:
            try:
                return evaluate(frame)
            except Outside as outside:
                if has_effects:
                    raise Lost(needs(outside, node.lineno)) from None
                return unknown_after(outside.placeholder)

        return evaluate_or_give_up

    def _Constant(self, node: ast.Constant) -> Evaluate:
        value = node.value
        return lambda frame: value

    def _Name(self, node: ast.Name) -> Evaluate:
        scope = self.source.owners[node]
        return load(scope, scope.mangled(node.id))

    def _Attribute(self, node: ast.Attribute) -> Evaluate:
        name = self.source.owners[node].mangled(node.attr)
        return self._operation(node, lambda owner: read_attribute(owner, name), node.value)

    def _Subscript(self, node: ast.Subscript) -> Evaluate:
        return self._operation(node, operator.getitem, node.value, node.slice)

    def _Slice(self, node: ast.Slice) -> Evaluate:
        parts = (node.lower, node.upper, node.step)
        start, stop, step = (self.optional(each) or _none for each in parts)
        return lambda frame: slice(start(frame), stop(frame), step(frame))

    def _BinOp(self, node: ast.BinOp) -> Evaluate:
        return self._operation(node, BINARY[type(node.op)], node.left, node.right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Evaluate:
        return self._operation(node, _UNARY[type(node.op)], node.operand)

    def _Compare(self, node: ast.Compare) -> Evaluate:
        tests = [COMPARISONS[type(op)] for op in node.ops]
        if len(tests) == 1:
            return self._operation(node, tests[0], node.left, node.comparators[0])
        first, rest = self.expression(node.left), list(map(self.expression, node.comparators))

        def compare(frame: Frame) -> Any:
            left, holds = first(frame), True
            try:
                for test, operand in zip(tests, rest, strict=True):
                    if not holds:
                        break
                    right = operand(frame)
                    holds, left = test(left, right), right
            except Outside as outside:
                return frame.machine.from_outside(frame, node, outside, False)
            return holds

        return compare

    def _BoolOp(self, node: ast.BoolOp) -> Evaluate:
        *tested, last = map(self.expression, node.values)
        ends_on = isinstance(node.op, ast.Or)

        def choose(frame: Frame) -> Any:
            for each in tested:
                if bool(value := each(frame)) is ends_on:
                    return value
            return last(frame)

        return self._unknown_if_undecided(node, choose)

    def _IfExp(self, node: ast.IfExp) -> Evaluate:
        test, then, otherwise = map(self.expression, (node.test, node.body, node.orelse))
        return self._unknown_if_undecided(node, lambda f: then(f) if test(f) else otherwise(f))

    def _NamedExpr(self, node: ast.NamedExpr) -> Evaluate:
        evaluate, store = self.expression(node.value), self.target(node.target)

        def assign(frame: Frame) -> Any:
            store(frame, value := evaluate(frame))
            return value

        return assign

    def items(self, nodes: list[ast.expr]) -> Callable[[Frame], list[Any]]:
        """Compile the items of a display or the arguments of a call, some of them starred."""
        starred = [isinstance(each, ast.Starred) for each in nodes]
        parts = [self.expression(x.value if isinstance(x, ast.Starred) else x) for x in nodes]
        if not any(starred):
            return _listing(parts)

        def spread(frame: Frame) -> list[Any]:
            found: list[Any] = []
            for is_starred, part in zip(starred, parts, strict=True):
                value = part(frame)
                found += [*value] if is_starred and type(value) is not Placeholder else [value]
            return found

        return spread

    def _Tuple(self, node: ast.Tuple) -> Evaluate:
        if len(node.elts) == 2 and not any(isinstance(x, ast.Starred) for x in node.elts):
            first, second = map(self.expression, node.elts)
            return lambda frame: (first(frame), second(frame))
        items = self.items(node.elts)
        return lambda frame: tuple(items(frame))

    def _List(self, node: ast.List) -> Evaluate:
        return self.items(node.elts)

    def _Set(self, node: ast.Set) -> Evaluate:
        items = self.items(node.elts)
        return lambda frame: set(items(frame))

    def _pairs(self, keys: list[Evaluate | None], values: list[ast.expr]) -> Evaluate:
        pairs = list(zip(keys, map(self.expression, values), strict=True))

        def build(frame: Frame) -> dict[Any, Any]:
            found: dict[Any, Any] = {}
            for key, value in pairs:
                if key is not None:
                    found.update([(key(frame), value(frame))])
                elif type(more := value(frame)) is Placeholder:
                    raise Outside(more)
                else:
                    found.update({**more})
            return found

        return build

    def _Dict(self, node: ast.Dict) -> Evaluate:
        keys = list(map(self.optional, node.keys))
        return self._unknown_if_undecided(node, self._pairs(keys, node.values))

    def _JoinedStr(self, node: ast.JoinedStr) -> Evaluate:
        parts = self.items(node.values)

        def join(frame: Frame) -> Any:
            texts = parts(frame)
            unknown = [each for each in texts if type(each) is Placeholder]
            return unknown[0] if unknown else "".join(texts)

        return join

    def _FormattedValue(self, node: ast.FormattedValue) -> Evaluate:
        evaluate, convert = self.expression(node.value), _CONVERSIONS[node.conversion]
        spec = self.expression(node.format_spec) if node.format_spec else lambda frame: ""

        def show(frame: Frame) -> Any:
            value, how = evaluate(frame), spec(frame)
            try:
                return format(convert(value), how)
            except Outside as outside:
                return unknown_after(outside.placeholder)

        return show

    def _callee(self, node: ast.expr) -> Evaluate:
        """Compile what is called. A method of a library's object has no event of its own."""
        if not isinstance(node, ast.Attribute):
            return self.expression(node)
        evaluate, name = self.expression(node.value), self.source.owners[node].mangled(node.attr)

        def method(frame: Frame) -> Any:
            owner = evaluate(frame)
            try:
                return read_attribute(owner, name)
            except Outside as outside:
                return outside.placeholder

        return method

    def _Call(self, node: ast.Call) -> Evaluate:
        scope, name = self.source.owners[node], getattr(node.func, "attr", None)
        if isinstance(node.func, ast.Name) and (name := node.func.id) == "super" and not node.args:
            cls, first = load(scope, CLASS_CELL), load(scope, (scope.parameters or [""])[0])
            return lambda frame: super(cls(frame), first(frame))
        function, arguments = self._callee(node.func), self.items(node.args)
        keys = [self._Constant(ast.Constant(x.arg)) if x.arg else None for x in node.keywords]
        keywords = self._pairs(keys, [x.value for x in node.keywords]) if keys else None
        is_for_effect = isinstance(self.source.parents[node], ast.Expr)

        def call(frame: Frame) -> Any:
            callee, args = function(frame), arguments(frame)
            try:
                kwargs = keywords(frame) if keywords else {}
                if name in SEEDERS and _has_no_seed(callee, [*args, *kwargs.values()]):
                    raise Outside(library_object(f"function {name}"))
                frame.call, frame.callee = node, callee
                if self.is_observed:
                    frame.machine.observer.calling(frame, node, callee)
                return callee(*args, **kwargs)
            except Outside as outside:
                is_needed = is_for_effect and type(callee) is not Placeholder
                is_needed &= not outside.placeholder.is_object
                return frame.machine.from_outside(frame, node, outside, is_needed)
            finally:
                frame.callee = None

        return call

    def function(self, node: Any) -> Callable[[Frame], Function]:
        """Compile the making of a function or a lambda."""
        scope, source, given = self.source.scopes[node], self.source, node.args
        defaults = self.items(given.defaults)
        pairs = zip(given.kwonlyargs, given.kw_defaults, strict=True)
        by_keyword = {arg.arg: self.expression(value) for arg, value in pairs if value}

        def make(frame: Frame) -> Function:
            made = Function(frame.machine, source, scope, frame.globals)
            made.defaults = tuple(defaults(frame))
            made.keyword_defaults = {name: each(frame) for name, each in by_keyword.items()}
            made.cells = {name: frame.cells[name] for name in scope.free}
            return made

        return make

    _Lambda = function

    def _comprehension(self, node: Any, result: Evaluate) -> Callable[[Frame], Iterator[Any]]:
        scope = self.source.scopes[node]
        levels = [
            (x, self.expression(x.iter), self.target(x.target), list(map(self.expression, x.ifs)))
            for x in node.generators
        ]

        def trips(frame: Frame, depth: int, items: Any) -> Iterator[Any]:
            loop, _, store, tests = levels[depth]
            while True:
                try:
                    store(frame, next_item(frame, loop, items))
                except StopIteration:
                    return
                if not all(test(frame) for test in tests):
                    continue
                if depth + 1 == len(levels):
                    yield result(frame)
                else:
                    yield from trips(frame, depth + 1, items_of(levels[depth + 1][1](frame)))

        return lambda frame: trips(frame.inner(scope), 0, items_of(levels[0][1](frame)))

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Evaluate:
        return self._comprehension(node, self.expression(node.elt))

    def _ListComp(self, node: ast.ListComp | ast.SetComp) -> Evaluate:
        items = self._comprehension(node, self.expression(node.elt))
        collect = list if isinstance(node, ast.ListComp) else set
        return self._unknown_if_undecided(node, lambda frame: collect(items(frame)))

    _SetComp = _ListComp

    def _DictComp(self, node: ast.DictComp) -> Evaluate:
        items = self._comprehension(node, self.items([node.key, node.value]))
        return self._unknown_if_undecided(node, lambda frame: dict(items(frame)))

    def target(self, node: ast.expr) -> Store:
        """Compile a store to what an assignment names."""
        if isinstance(node, ast.Tuple | ast.List):
            return self._unpacking(node.elts)
        if isinstance(node, ast.Name):
            return self._store_to_name(node)
        place, store = self.place(node), self.store_to(node)
        return lambda frame, value: store(frame, *place(frame), value)

    def _store_to_name(self, node: ast.Name) -> Store:
        scope = self.source.owners[node]
        name = scope.mangled(node.id)

        def to_local(frame: Frame, value: Any) -> None:
            frame.variables[name] = value

        def to_any(frame: Frame, value: Any) -> None:
            if self.is_observed:
                frame.machine.observer.storing(frame, node, None, name, value)
            if name in scope.locals or name in scope.free:
                frame.set(name, value)
            else:
                frame.globals[name] = value

        is_local = name in scope.locals and name not in scope.cells
        return to_local if is_local and not self.is_observed else to_any

    def place(self, node: Any) -> Callable[[Frame], tuple[Any, Any]]:
        """Compile the owner and the key, or the attribute's name, of a target."""
        owner = self.expression(node.value)
        if isinstance(node, ast.Attribute):
            name = self.source.owners[node].mangled(node.attr)
            return lambda frame: (owner(frame), name)
        key = self.expression(node.slice)
        return lambda frame: (owner(frame), key(frame))

    def store_to(self, node: ast.expr) -> Callable[[Frame, Any, Any, Any], None]:
        write: Any = write_attribute if isinstance(node, ast.Attribute) else operator.setitem

        def store(frame: Frame, owner: Any, key: Any, value: Any) -> None:
            if self.is_observed:
                frame.machine.observer.storing(frame, node, owner, key, value)
            if type(owner) is not Placeholder:
                write(owner, key, value)

        return store

    def _unpacking(self, nodes: list[ast.expr]) -> Store:
        stores = [self.target(x.value if isinstance(x, ast.Starred) else x) for x in nodes]
        star = next((n for n, x in enumerate(nodes) if isinstance(x, ast.Starred)), None)

        def unpack(frame: Frame, value: Any) -> None:
            if type(value) is Placeholder:
                items: list[Any] = [unknown_after(value)] * len(stores)
            elif len(items := [*value]) >= len(stores) - 1 and star is not None:
                end = len(items) - (len(stores) - star - 1)
                items[star:end] = [items[star:end]]
            if len(items) != len(stores):
                raise ValueError(f"{len(items)} values to unpack, in place of {len(stores)}")
            for store, item in zip(stores, items, strict=True):
                store(frame, item)

        return unpack


def _listing(parts: list[Evaluate]) -> Callable[[Frame], list[Any]]:
    """Return what evaluates each part. The usual lengths are spared a comprehension's own call."""
    match parts:
        case [only]:
            return lambda frame: [only(frame)]
        case [first, second]:
            return lambda frame: [first(frame), second(frame)]
    return lambda frame: [each(frame) for each in parts]


def _has_no_seed(callee: Any, arguments: list[Any]) -> bool:
    is_users = type(getattr(callee, "__func__", callee)) is Function
    return not is_users and all(each is None for each in arguments)


def _resuming(evaluate: Evaluate) -> Evaluate:
    def resume(frame: Frame) -> Any:
        pending, frame.pending = frame.pending, None
        return pending() if pending else evaluate(frame)

    return resume


def load(scope: Scope, name: str) -> Evaluate:
    """Compile the load of a name."""

    def from_globals(frame: Frame) -> Any:
        try:
            return frame.globals[name]
        except KeyError:
            return frame.machine.library.builtin(name)

    def from_cell(frame: Frame) -> Any:
        try:
            return frame.cells[name].cell_contents
        except ValueError:
            raise NameError(f"the variable {name!r} has no value") from None

    def from_locals(frame: Frame) -> Any:
        try:
            return frame.variables[name]
        except KeyError:
            if scope.is_class:
                return from_globals(frame)
            raise UnboundLocalError(f"the variable {name!r} has no value") from None

    if scope.parent is None or name in scope.globals:
        return from_globals
    if name in scope.locals and (scope.is_class or name not in scope.cells):
        return from_locals
    return from_cell if name in scope.cells or name in scope.free else from_globals
