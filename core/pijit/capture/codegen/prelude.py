"""Generates the *prelude*: the Python that runs in place of the captured instructions.

It checks the guards, calls the graph, rebuilds the objects that the frame made, replays the side
effects in order, and gives the return value or the frame's state.
"""

import collections
import types
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from msgspec import Struct, field

from pijit.capture.bytecode.counting import ticking_code
from pijit.capture.bytecode.instructions import NULL, Marker
from pijit.capture.codegen import flushing
from pijit.capture.codegen.shortcuts import MakeTest, Shortcut, ShortcutTest, with_shortcuts
from pijit.capture.control_flow.logs import Log, logs_of
from pijit.capture.model import data, forms
from pijit.capture.model import values as v
from pijit.capture.model.breaks import Site
from pijit.capture.model.exits import ExitPoint
from pijit.capture.model.sources import Source, SourceGuard
from pijit.capture.model.weak_constants import WeakConstants, owners_of_globals
from pijit.capture.tracer import Tracer
from pijit.emitter.building.graph_builder import Storage, Tensor
from pijit.errors import Exited
from pijit.ir import ops, work
from pijit.ir.graph import Graph
from pijit.ir.symbolic import Sym, symbols_in

MISS = Marker("miss")
"""What a prelude returns when one of its guards fails."""
_ON_ERROR = ("except Exception as error:", "    raise_if_interrupt(error)", "    return MISS")
_GUARDS_END = "".join(f"\n    {line}" for line in _ON_ERROR) + "\n"


class CannotRebuild(Exception):
    """A value that must outlive the prelude can be made only by Python itself."""

    def __init__(self, value: v.Value, created_at: int, site: Site | None) -> None:
        self.value, self.created_at, self.site = value, created_at, site


def parts_of(value: v.Value) -> list[v.Value]:
    """Return the values that must be rebuilt in order to rebuild this one."""
    if value.source is not None:
        return []
    value = v.usable(value)
    if isinstance(value, v.TraceOnlyValue):
        raise CannotRebuild(value, value.created_at, value.site)
    if isinstance(value, v.ExceptionValue) and value.raised_at is not None:
        raise CannotRebuild(value, value.raised_at, None)  # It would lack its traceback.
    if isinstance(value, v.Object) and value.constructor:
        return [*value.constructor[0], *value.constructor[1].values()]
    return list(value.referents())


def reachable(roots: list[v.Value]) -> list[v.Value]:
    found = {id(value): value for value in roots}
    pending = list(found.values())
    while pending:
        for part in parts_of(pending.pop()):
            if id(part) not in found:
                found[id(part)] = part
                pending.append(part)
    return list(found.values())


def _cannot_tell(*operands: object) -> bool:
    return False


class Left(NamedTuple):
    """What a prelude returns if its graph takes an exit: that one's number, and the frames."""

    number: int
    frames: list[tuple[Any, ...]]


def _leave(
    code_of: Callable[[int], types.CodeType],
    exited: Exited,
    constants: dict[str, Any],
    variables: dict[str, Any],
) -> Left:
    """Run an exit's code, with the constants and the variables of its prelude."""
    exited.__traceback__ = None  # It leads to the frame whose variables hold it.
    names = {**constants, **variables, "values": exited.values, "integers": exited.integers}
    try:
        exec(code_of(exited.number), names)
        return Left(exited.number, names["frames"])
    finally:
        names.clear()


class Prelude(Struct, frozen=True):
    """A prelude's source text, with the graph that it calls and the constants that it names."""

    graph: Graph | None
    text: str
    namespace: dict[str, Any]
    shortcuts: dict[str, ShortcutTest]
    weak: WeakConstants
    """The constants that are not in ``namespace``, so that they can die."""
    exits: dict[int, ExitPoint] = field(default_factory=dict)
    watched: str = ""
    """For a graph with exits, the variables of the inputs that it does not write."""
    is_watched: bool = False
    """Whether it takes a ``Watch``, for its exits or to make an interrupt wait."""
    linked: list[types.CodeType] = field(default_factory=list)
    """The code of each function that was made of it, by which a profiler knows its frames."""

    def constants(self) -> dict[str, Any]:
        """Return all the constants that are alive, by name."""
        return self.namespace | self.weak.living()

    def link(
        self,
        run_graph: Callable[..., Any] | None,
        nesting: object,
        make: MakeTest | None = None,
        on_death: Callable[[], None] | None = None,
    ) -> Any:
        """Return a function of ``(function, state)`` that gives ``MISS`` if a guard fails.

        It calls ``on_death`` if it finds that one of its constants has died.
        """
        exits = self.exits
        leave = partial(_leave, cache(lambda n: compile(exits[n].text, "<pijit>", "exec")))
        names = {"leave": leave, "Exited": Exited} if exits else {}
        return self._linked(
            self.text, make, run_graph=run_graph, nesting=nesting, on_death=on_death, **names
        )

    def link_guards(self, make: MakeTest | None = None) -> Any:
        """Return a function like that of ``link`` that tests the guards and gives ``watched``."""
        checks = "".join(self.text.partition(_GUARDS_END)[:2])
        return self._linked(f"{checks}    return [{self.watched}]\n", make, on_death=None)

    def _linked(self, text: str, make: MakeTest | None, **names: object) -> Any:
        namespace = self.namespace | names | {"weak": self.weak, "MISS": MISS}
        for name, test in self.shortcuts.items():
            namespace[name] = (make and make(test)) or _cannot_tell
        exec(compile(text, "<pijit>", "exec"), namespace)
        function: Any = namespace.pop("compiled")
        self.linked.append(function.__code__)
        return function


class PreludeWriter:
    """Writes a prelude. Objects are made empty and filled later, so they may form cycles."""

    def __init__(self, t: Tracer) -> None:
        self.t, self.guards = t, t.guards
        self.fetches: list[str] = []
        self.creations: list[str] = []
        self.fillings: list[str] = []
        self.results: dict[Storage, str] = {}
        self.shortcuts: dict[str, ShortcutTest] = {}
        self._fetched: set[Source] = set()
        self._names: dict[int, str] = {}
        self._picked: dict[v.Value, str] = {}
        self._computed: dict[Sym, Tensor] = {}
        self._unfilled: list[v.Object] = []
        self._dict_owners: dict[int, v.Object] = {}

    def fetch(self, wanted: Source) -> str:
        """Write the lines that fetch a source, unless that is done, and return its variable."""
        pending = [] if wanted.is_constant or wanted in self._fetched else [wanted]
        while pending:
            source = pending[-1]
            missing = [p for p in source.parents if not p.is_constant and p not in self._fetched]
            if missing:
                pending += missing
                continue
            pending.pop()
            if source not in self._fetched:
                self._fetched.add(source)
                self.fetches.append(f"{source.variable} = {source.expression}")
        return wanted.variable

    def constant(self, value: Any) -> str:
        return self.guards.constant(value).variable

    def _call(self, function: Any, *args: str) -> str:
        return f"{self.constant(function)}({', '.join(args)})"

    def _define(self, key: object, expression: str) -> str:
        name = self._names[id(key)] = f"made{len(self.creations)}"
        self.creations.append(f"{name} = {expression}")
        return name

    def name(self, value: v.Value) -> str:
        """Return a variable that holds the value, or its empty shell until it is filled."""
        if isinstance(value, v.Variable):
            return self.name(value.contents)
        if isinstance(value, Log):
            return flushing.entries_of(self, value)
        aliases = self.t.aliases
        if (choice := aliases.sentinel_choices.get(value)) is None:
            return self._plain_name(value)
        if value not in self._picked:
            name, tag = self._plain_name(value), self._tensor(choice.tag)
            for number in sorted(choice.numbers):
                name = (
                    f"{self.name(aliases.sentinels[number - 1])} if {tag} == {number} else {name}"
                )
            self._picked[value] = self._define(choice, name)
        return self._picked[value]

    def _plain_name(self, value: v.Value) -> str:
        if value.source is not None:
            return self.fetch(value.source)
        if pick := self.t.tables.picked_items.get(value):
            return self._names.get(id(pick)) or self._define(pick, self._picked_item(pick))
        if isinstance(value, v.Const):
            if value.cls is str:  # Spelling it out would make equal strings one object.
                return self.guards.name_of(value.value, "text")
            return self.constant(value.value)
        if isinstance(value, v.ArrayValue):
            return self._tensor(value.tensor)
        if isinstance(value, v.GraphNumber):
            return self._number(value.number)
        if id(value) not in self._names:
            self._define(value, self._create(value))
            if isinstance(value, v.Object) and value.constructor is None:
                self._unfilled.append(value)
        return self._names[id(value)]

    def _tensor(self, tensor: Tensor) -> str:
        chain = []
        while id(tensor) not in self._names and tensor.view:
            if pick := self.t.tables.picks.get(tensor):
                self._define(tensor, self._picked_item(pick))
                break
            if given := self.t.inputs.views.get(tensor):
                self._names[id(tensor)] = self.fetch(given.source)
                break
            chain.append(tensor)
            tensor = tensor.view[0]
        if id(tensor) not in self._names:
            self._names[id(tensor)] = self._base(tensor)
        name = self._names[id(tensor)]
        for view in reversed(chain):  # NumPy makes the views, so that they alias as its own do.
            assert view.view is not None
            _, op, attrs = view.view
            settings = (f"{key}={self._attribute(value)}" for key, value in attrs.items())
            name = self._define(view, self._call(op.evaluate, name, *settings))
            if not view.writable:
                self.creations.append(f"{name}.flags.writeable = False")
            name = self._or_original(view, name)
        return name

    def _picked_item(self, pick: v.Pick) -> str:
        return self.name(pick.holder) + "".join(f"[{self._attribute(x)}]" for x in pick.indices)

    def _base(self, tensor: Tensor) -> str:
        storage, t = tensor.storage, self.t
        is_retired = tensor in t.emitter.retired
        if storage.is_input and (is_retired or not storage.is_exchanged):
            name = self.fetch(t.inputs.sources[storage])
            if tensor.type.scalar:
                return self._define(tensor, self._unwrapped(name, tensor))
            return name
        if is_retired:
            raise self._refuse_retired(tensor)
        if (choice := t.aliases.choices.get(tensor)) and choice.is_always_original:
            return self._or_original(tensor, "None")
        name = self._output(tensor)
        if tensor.type.scalar:
            return self._define(tensor, self._unwrapped(name, tensor))
        if not tensor.writable:
            self.creations.append(f"{name}.flags.writeable = False")
        return self._or_original(tensor, name)

    def _output(self, tensor: Tensor) -> str:
        """Have the graph give the whole of a tensor's storage, and return its variable."""
        storage, t = tensor.storage, self.t
        is_constant = storage.first.op is ops.CONST
        name = self._result(t.emitter.copy(tensor).storage if is_constant else storage)
        t.aliases.before_escape(storage, self.results)
        return name

    def _refuse_retired(self, tensor: Tensor) -> Exception:
        return self.t.aliases.refuse_exchange(tensor)

    def _or_original(self, copy: Tensor, name: str) -> str:
        """Return the input, or else the copy, that an array from a branch or a loop stands for."""
        aliases = self.t.aliases
        if (choice := aliases.choices.get(copy)) is not None:
            tag = self._tensor(choice.tag)
            for number in sorted(choice.numbers):
                original = self._tensor(aliases.originals[number - 1])
                name = f"{original} if {tag} == {number} else {name}"
            name = self._define(copy, name)
        has_label = copy.view is None or copy in aliases.labels.logged_views
        if has_label and aliases.is_logged(copy.storage) and not copy.storage.is_input:
            label = aliases.labels.of(copy)
            shown = str(label) if isinstance(label, int) else self._number(label)
            name = self._define(copy, f"{self.arrays_by_label()}.setdefault({shown}, {name})")
        return name

    def arrays_by_label(self) -> str:
        """Return a variable for the arrays that logs may hold. It starts with the inputs."""
        aliases = self.t.aliases
        if id(aliases.labels) not in self._names:
            inputs = [
                f"{number}: {self._tensor(x)}"
                for x, number in aliases.labels.numbers.items()
                if x.storage.is_input and aliases.is_logged(x.storage)
                if x.view is None or x in aliases.originals
            ]
            self._define(aliases.labels, f"{{{', '.join(inputs)}}}")
        return self._names[id(aliases.labels)]

    def window(self, view: Tensor) -> str:
        """Return a variable that holds a copy of some rows of a log."""
        return self._result(self.t.emitter.copy(view).storage)

    @staticmethod
    def _unwrapped(array: str, scalar: Tensor) -> str:
        return f"{array}.item()" if scalar.type.python else f"{array}[()]"

    def _result(self, storage: Storage) -> str:
        return self.results.setdefault(storage, f"out{len(self.results)}")

    def _number(self, number: Sym | Tensor) -> str:
        if isinstance(number, Sym) and self.t.emitter.sizes.is_backed(number):
            return self.fetch(self.t.symbols.source_of(number))
        if isinstance(number, Sym):
            if number not in self._computed:
                self._computed[number] = self.t.emitter.emit(ops.SCALAR, value=number, python=True)
            number = self._computed[number]
        return self._tensor(number)

    def _attribute(self, value: Any) -> str:
        if not symbols_in(value):
            return self.constant(value)
        if isinstance(value, Sym):
            return self._number(value)
        return f"({''.join(f'{self._attribute(item)}, ' for item in value)})"

    def _create(self, value: v.Value) -> str:
        """Return the expression that makes a value, which ``_fill`` may have to complete."""
        cls = self.constant(value.cls)
        match value:
            case v.Object(table=v.Pick() as pick):
                return self._picked_item(pick)
            case v.ListValue(items=[], table=v.Table(form=forms.Rows(form=form)) as table):
                return self._call(forms.grid, *self._from_table(table.initial, form, table))
            case v.SliceValue():
                return f"slice({self._list(value.parts)})"
            case v.RangeValue():
                return f"range({self._list(value.parts)})"
            case v.MaybeNone():
                return f"None if {self.name(value.is_none)} else {self.name(value.value)}"
            case v.MixedNumber():
                weak, strong, is_weak = map(self._tensor, (value.weak, value.strong, value.is_weak))
                return f"{weak} if {is_weak} else {strong}"
            case v.MethodValue():
                return self._bound_method(value)
            case v.DictView():
                return self._call(value.method, self.name(value.mapping))
            case v.SuperValue():
                return f"super({self.constant(value.start)}, {self.name(value.self)})"
            case v.Object(constructor=(args, kwargs)):
                return f"{cls}({self._list(args)}**{self._display(kwargs)})"
            case v.TupleValue():
                items = f"({self._list(value.items)})"
                return items if value.cls is tuple else f"tuple.__new__({cls}, {items})"
            case v.ListValue() if value.cls is collections.deque:
                return f"{cls}((), {self.name(value.slots['maxlen'])})"
            case v.DictValue() if id(value) in self._dict_owners:
                owner = self.name(self._dict_owners[id(value)])
                return f"object.__getattribute__({owner}, '__dict__')"
            case v.SetValue():
                return self._call(v.SetHistory(value.history).replay)
            case v.FunctionValue():
                closure = self.name(value.parts.get("__closure__", v.NONE))
                code, space = self.constant(ticking_code(value.code)), self.constant(value.globals)
                return f"{cls}({code}, {space}, None, None, {closure})"
        builtin_bases = filter(data.is_immutable_class, data.mro(value.cls))
        base = self.constant(next(base for base in builtin_bases if "__new__" in vars(base)))
        # An OSError reads its arguments when it is made, and not when it is initialised.
        if isinstance(value, v.ExceptionValue) and issubclass(value.cls, OSError):
            return f"{base}.__new__({cls}, {self._list(value.args or [])})"
        return f"{base}.__new__({cls}, )"

    def _bound_method(self, method: v.MethodValue) -> str:
        function, self_ = self.name(method.function), self.name(method.self)
        if method.function.cls is types.ClassMethodDescriptorType:
            return f"{function}.__get__(None, {self_})"
        if method.cls is types.MethodType:
            return self._call(types.MethodType, function, self_)
        if method.self.cls is type(None):
            return f"getattr(None, {function}.__name__)"
        # Without the class, CPython crashes on a method that asks for its defining class.
        return f"{function}.__get__({self_}, type({self_}))"

    def _list(self, values: list[v.Value]) -> str:
        return "".join(f"{self.name(value)}, " for value in values)

    def _key(self, key: Any) -> str:
        return self.name(key) if isinstance(key, v.Value) else self.constant(key)

    def _display(self, entries: dict[Any, v.Value]) -> str:
        return f"{{{', '.join(f'{self._key(k)}: {self.name(x)}' for k, x in entries.items())}}}"

    def _fill(self, value: v.Object) -> None:
        name, lines = self._plain_name(value), self.fillings
        match value:
            case v.ListValue(table=v.Table(form=forms.Numbers()) as table):
                lines.append(
                    self._call(forms.fill, name, *self._from_table(value.items, table.form, table))
                )
            case v.DictValue(table=v.Table() as table):
                lines.append(f"dict.update({name}, {self._display(value.items)})")
                settings = self.constant(table.form), self.constant(table.first_key)
                columns = self._list([*table.referents()])
                lines.append(self._call(forms.write_back, name, *settings, columns))
            case v.ListValue() if value.items:
                extend = collections.deque.extend if value.cls is collections.deque else list.extend
                lines.append(self._call(extend, name, f"({self._list(value.items)})"))
            case v.DictValue() if issubclass(value.cls, collections.OrderedDict):
                store = collections.OrderedDict.__setitem__
                for key, item in value.items.items():
                    lines.append(self._call(store, name, self._key(key), self.name(item)))
            case v.DictValue() if value.items:
                lines.append(f"dict.update({name}, {self._display(value.items)})")
            case v.CellValue(contents=v.Value() as contents) if contents is not v.UNBOUND:
                held = self.name(contents)
                line = f"{name}.cell_contents = {held}"
                if isinstance(contents, v.LazyValue):  # A break may have left ``NULL`` in a slot.
                    line = f"if {held} is not {self.constant(NULL)}: {line}"
                lines.append(line)
            case v.FunctionValue():
                for key, part in value.parts.items():
                    if key != "__closure__":
                        lines.append(self._function_part(name, key, part))
            case v.ExceptionValue():
                base = next(base for base in data.mro(value.cls) if data.is_immutable_class(base))
                lines.append(self._call(base.__init__, name, self._list(value.args or [])))  # type: ignore[misc]
        for log in logs_of(value):
            lines.append(self._call(log.flush, name, self.name(log)))
        for key, item in value.slots.items():
            if key != "maxlen" and item is not v.UNBOUND:
                slot = vars(collections.defaultdict)[key] if isinstance(key, str) else key
                lines.append(f"{self.constant(slot)}.__set__({name}, {self.name(item)})")
        if value.attributes is not None and value.attributes.items:
            self.name(value.attributes)

    def _from_table(self, items: Sequence[v.Value], form: forms.Form, table: v.Table) -> list[str]:
        """Return the last arguments of ``forms.fill``, for a list that began with these items."""
        initial = [] if table.written is None else items[:1] if len(set(items)) == 1 else items
        columns = (table if initial else replace(table, written=None)).referents()
        return [f"({self._list([*initial])})", self.constant(form), self._list([*columns])]

    def _function_part(self, function: str, name: str, part: v.Value) -> str:
        value = self.name(part)
        if name == "__annotations__" and part.cls is tuple:  # Names and annotations in turn.
            value = f"dict(zip({value}[::2], {value}[1::2]))"
        return f"{function}.{name} = {value}"

    def _write_guard(self, guard: SourceGuard, is_only_use: bool) -> None:
        source, expected = guard.source, self.fetch(guard.expected)
        if is_only_use and not source.has_children and source.parents and not source.readers:
            for parent in source.parents:  # Nothing else needs it, so it gets no variable.
                self.fetch(parent)
            test = guard.check.test.format(source.expression, expected)
        else:
            test = guard.check.test.format(self.fetch(source), expected)
        comment = f"  # {ascii(str(guard))[1:-1]}" if self.t.observer else ""
        self.fetches.append(f"if not {test}: return MISS{comment}")

    def _write_guards(self) -> None:
        self.guards.drop_implied()
        uses = collections.Counter(guard.source for guard in self.guards.guards)
        for item in with_shortcuts(self.guards):
            if not isinstance(item, Shortcut):
                self._write_guard(item, uses[item.source] == 1)
                continue
            name = f"native_guards{len(self.shortcuts)}"
            self.shortcuts[name] = item.test
            self.fetches.append(f"if not {name}({', '.join(map(self.fetch, item.operands))}):")
            start, fetched = len(self.fetches), self._fetched
            self._fetched = set(fetched)  # What the block fetches is not there after it.
            for guard in item.guards:
                self._write_guard(guard, uses[guard.source] == 1)
            self.fetches[start:] = [f"    {line}" for line in self.fetches[start:]]
            self._fetched = fetched

    def rebuild(self, values: list[v.Value]) -> tuple[list[str], list[str]]:
        """Return the values' variables, and the lines that make them and replay the effects."""
        effects = self.t.heap.effects
        for value in reachable(values + [x for effect in effects for x in effect.operands]):
            if isinstance(value, v.Object) and value.source is None and value.attributes:
                self._dict_owners[id(value.attributes)] = value
        replays = [self._call(e.function, *map(self.name, e.operands)) for e in effects]
        names = [self.name(value) for value in values]
        while self._unfilled:
            self._fill(self._unfilled.pop())
        return names, [*self.creations, *self.fillings, *replays]

    def write(self, values: list[v.Value], ending: Callable[[list[str]], str]) -> Prelude:
        """Write the prelude. ``ending`` gives its last line, from the variables of ``values``."""
        t = self.t
        self._write_guards()
        names, rebuilding = self.rebuild(values)
        for storage in t.aliases.exchanged_at:
            if storage.is_exchanged:  # It may hold an input's memory, so its writes must stay.
                self._result(storage)
        graph = t.emitter.finish(list(self.results))
        numbers = [node.attrs["number"] for node in graph.walk() if node.op in ops.EXITS]
        exits = {number: t.exits.points[number] for number in numbers}
        may_warn = t.inputs.numpy_calls.by_node  # Under np.errstate, even an unused op may raise.
        may_fail = any(x.op in ops.FALLIBLE or x.id in may_warn for x in graph.walk())
        has_work = bool(graph.outputs or exits) or may_fail
        run = [self._call_of(graph)] if has_work else []
        holds_signals = has_work and self._must_hold_signals(graph, has_exits=bool(exits))
        # Watching costs microseconds, and a short graph has no need of its safepoints.
        may_leave = any(x.why for x in exits.values()) or (
            exits and work.may_take_long(graph.nodes)
        )
        is_watched, watched = bool(may_leave or holds_signals), ""
        if exits:
            for source in (source for point in exits.values() for source in point.sources):
                self.fetch(source)
            read = (x for storage, x in t.inputs.sources.items() if not storage.is_written)
            watched = ", ".join(map(self.fetch, read))
            leave = ["except Exited as exited:", "    return leave(exited, globals(), locals())"]
            run = [f"if watch: watch.inputs = [{watched}]", "try:", f"    {run[0]}", *leave]
        if holds_signals:
            run.insert(0, "if watch: watch.hold_signals()")
        if exits and t.tables.outside:
            costs = (self.fetch(t.symbols.source_of(x)) for x in t.tables.costs())
            run.insert(0, f"if watch: watch.packing = {', '.join(costs)}")
        parameters = "function, state, watch=None" if exits or is_watched else "function, state"
        weak = self._weaken_constants()
        checks = ["try:", *(f"    {line}" for line in self.fetches or ["pass"]), *_ON_ERROR]
        body = [*checks, *run, *rebuilding, ending(names)]
        text = f"def compiled({parameters}):\n" + "".join(f"    {line}\n" for line in body)
        namespace, called = self.guards.namespace, graph if has_work else None
        return Prelude(called, text, namespace, self.shortcuts, weak, exits, watched, is_watched)

    def _must_hold_signals(self, graph: Graph, has_exits: bool) -> bool:
        """Return whether an interrupt could part the graph's writes, its effects and its state."""
        t = self.t
        if has_exits:
            return bool(t.heap.effects) or t.exits.has_handlers
        is_changing = t.heap.effects or any(storage.is_written for storage in t.inputs.sources)
        return bool(is_changing) and work.takes_long(graph.nodes, t.emitter.sizes.example)

    def _call_of(self, graph: Graph) -> str:
        inputs = ", ".join(map(self.fetch, self.t.inputs.sources.values()))
        outputs = [*self.results.values(), *["_"] * (len(graph.outputs) - len(self.results))]
        return f"[{', '.join(outputs)}] = run_graph({inputs})"

    def _weaken_constants(self) -> WeakConstants:
        """Stop holding the program's classes, and write the line that gets them for a call."""
        if self.t.heap.dynamism.is_copy:  # The next pickle reuses a class only if it is alive.
            return WeakConstants({}, {})
        namespace = self.guards.namespace
        owners = self.guards.owners | owners_of_globals(namespace.values())
        owners.pop(self.guards.root_globals, None)  # The function itself keeps them alive.
        weak = WeakConstants(namespace, owners)
        if weak.names:
            line = f"[{', '.join(weak.names)}] = (weak.lease() or weak.renew(on_death)).objects"
            self.fetches.insert(0, line)
        return weak
