"""Makes a replay's objects from a heap. It is the reverse of ``checkpoints.heap``."""

import ast
import collections
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from types import CellType, MethodType
from typing import Any, Protocol

import msgspec
import numpy as np

from pijit.checkpoints import pure
from pijit.checkpoints.arrays import Array
from pijit.checkpoints.heap import generator_state
from pijit.checkpoints.sources import Source
from pijit.interpreter import objects
from pijit.interpreter.frames import Frame, Function, Generator, GeneratorManager, Host
from pijit.interpreter.library import set_generator_state
from pijit.interpreter.objects import Module
from pijit.interpreter.placeholders import Outside, Placeholder
from pijit.trace.checkpoints import Heap, Ref, SavedFrame

_CONTAINERS: dict[str, Any] = {
    each.__name__: each
    for each in (
        *(list, tuple, set, frozenset, dict, collections.deque),
        *(collections.defaultdict, collections.OrderedDict, collections.Counter),
    )
}
_UNMADE: Any = object()


class RestoringHost(Host, Protocol):
    def source(self, file: int) -> Source: ...
    def module_of(self, file: int) -> Module: ...


class Decoder:
    """Makes the objects of one heap as they are asked for. ``load`` gives a node's bytes.

    A heap that is not sound raises what Python raises for it, such as ``TypeError``.
    """

    def __init__(self, machine: RestoringHost, heap: Heap, load: Callable[[Any], Array]) -> None:
        self._machine, self._heap, self._load = machine, heap, load
        self._made: list[Any] = [_UNMADE] * len(heap)
        self._making = 0

    def get(self, ref: Ref) -> Any:
        if type(ref) is not list:
            return ref
        if self._made[number := ref[0]] is _UNMADE:
            kind, *fields = self._heap[number]
            self._making = number
            try:
                self._made[number] = self._maker(kind)(*fields)
            except Outside as outside:
                self._made[number] = outside.placeholder
        return self._made[number]

    def get_all(self, refs: list[Ref]) -> list[Any]:
        return list(map(self.get, refs))

    def get_named(self, refs: dict[str, Ref]) -> dict[str, Any]:
        return {name: self.get(ref) for name, ref in refs.items()}

    def _maker(self, kind: str) -> Callable[..., Any]:
        if kind in _CONTAINERS:
            return lambda *fields: self._container(_CONTAINERS[kind], *fields)
        maker: Callable[..., Any] = getattr(self, f"_make_{kind}")
        return maker

    def _shell(self, value: Any, number: int | None = None) -> Any:
        """Note an object before its parts are made, as they may refer to it."""
        self._made[self._making if number is None else number] = value
        return value

    def frame(self, saved: SavedFrame) -> Frame:
        """Return a frame that is ready to be resumed."""
        frame = self._make_callback(saved.file, saved.scope, saved.variables)
        source, statement = frame.source, frame.source.statements[saved.statement]
        blocks: list[ast.AST] = [*(source.blocks_around(statement) or ())]
        blocks += [statement] if saved.phase == "head" else []
        frame.blocks = dict(zip(blocks, self.get_all(saved.blocks), strict=False))
        if saved.phase != "new":
            frame.resume_at(statement, saved.phase)
        frame.call, frame.result = saved.key and source.probed[saved.key], self.get(saved.result)
        return frame

    # Data

    def _make_outside(self, what: str, is_true: bool) -> Placeholder:
        return Placeholder(str(what), is_object=True, is_true=is_true)

    def _make_dropped(self, why: str) -> Placeholder:
        return Placeholder(str(why))

    def _make_float(self, text: str) -> float:
        return float.fromhex(text)

    def _make_int(self, text: str) -> int:
        return int(text, 16)

    def _make_memory(self, data: Any) -> Array:
        return self._load(data)

    def _make_bytes(self, data: Any) -> bytes:
        return self._load(data).tobytes()

    def _make_bytearray(self, data: Any) -> bytearray:
        return bytearray(self._make_bytes(data))

    def _make_str(self, data: Any) -> str:
        return self._make_bytes(data).decode(errors="surrogatepass")

    def _make_dtype(self, description: Ref) -> np.dtype[Any]:
        return np.lib.format.descr_to_dtype(self.get(description))

    def _plain_dtype(self, description: Ref) -> np.dtype[Any]:
        if (dtype := self._make_dtype(description)).hasobject:  # Its bytes would be pointers.
            raise ValueError("raw memory cannot hold objects")
        return dtype

    def _make_scalar(self, dtype: Ref, data: Any) -> Any:
        return np.ndarray((), self._plain_dtype(dtype), self._load(data))[()]

    def _make_array(self, memory: Ref, dtype: Ref, offset: int, *layout: Any) -> Array:
        (shape, strides, is_writeable, is_matrix), block = layout, self.get(memory)
        if self._heap[memory[0]][0] != "memory":
            raise ValueError("an array's memory is not a block")
        if 0 in shape:
            return np.zeros(shape, self._plain_dtype(dtype))
        array = np.ndarray(shape, self._plain_dtype(dtype), block, offset, strides)
        array.flags.writeable = is_writeable
        return array.view(np.matrix) if is_matrix else array

    def _make_objects(self, shape: list[int], items: list[Ref]) -> Array:
        array: Array = self._shell(np.empty(len(items), object).reshape(shape))
        for place, item in enumerate(self.get_all(items)):
            array.reshape(-1)[place] = item
        return array

    def _sequence(self, node: list[Any]) -> list[Any]:
        if node[0] == "items":
            return self.get_all(node[1])
        _, dtype, is_python, data = node
        numbers = self._load(data).view(self._plain_dtype(dtype))
        return numbers.tolist() if is_python else list(numbers)

    def _container(self, kind: Any, extra: Ref, *parts: Any, into: Any = None) -> Any:
        if kind in (tuple, frozenset):
            return kind(self._sequence(parts[0]))
        if into is None:
            into = self._shell(kind(maxlen=extra) if kind is collections.deque else kind())
        if kind is collections.defaultdict:
            into.default_factory = self.get(extra)
        if issubclass(kind, dict):
            for key, value in zip(*map(self._sequence, parts), strict=True):
                kind.__setitem__(into, key, value)
        else:
            (set.update if kind is set else kind.extend)(into, self._sequence(parts[0]))
        return into

    def _make_record(self, name: str, fields: list[str], items: list[Ref]) -> Any:
        return self._machine.library.get("collections.namedtuple")(name, fields)(
            *self.get_all(items)
        )

    # Libraries' objects

    def _make_named(self, name: str) -> Any:
        return self._machine.library.get(name)

    def _make_attribute(self, owner: Ref, name: str) -> Any:
        return objects.read_attribute(self.get(owner), name)

    def _make_made(self, name: str, args: list[Ref], keywords: Any, state: Ref) -> Any:
        made = self._make_named(name)(*self.get_all(args), **self.get_named(keywords))
        if state is not None and type(made) in pure.ITERATORS:
            made.__setstate__(self.get(state))
        elif state is not None and generator_state(made) is not None:
            set_generator_state(made, self.get(state))
        return made

    def _make_product(self, pools: Ref, taken: int) -> Any:
        items = itertools.product(*self.get(pools))
        next(itertools.islice(items, taken, taken), None)
        return items

    def _make_namespace(self, attributes: dict[str, Ref]) -> Any:
        made = self._shell(objects.SimpleNamespace())
        objects.restore_attributes(made, self.get_named(attributes))
        return made

    # The user's own

    def _make_module(self, file: int) -> Module:
        return self._machine.module_of(file)

    def _make_callback(self, file: int, place: Sequence[int], variables: dict[str, Ref]) -> Frame:
        source = self._machine.source(file)
        scope = source.functions[place[0], place[1]]
        frame = Frame(self._machine, source, scope, self._machine.module_of(file).globals)
        frame.cells |= {name: CellType() for name in scope.free}
        for name, value in self.get_named(variables).items():
            if type(value) is CellType and name in frame.cells:
                frame.cells[name] = value
            elif type(value) is not CellType:
                frame.set(name, value)
            elif value != CellType():
                frame.set(name, value.cell_contents)
        return frame

    def _make_reached(self, path: list[Any]) -> Any:
        """Return the object to which a path leads from the frame that has called a library."""
        found: Any = (frame := self._machine.frames[-1])
        for step in path:
            if type(found) is Placeholder:
                break
            if type(step) is int:
                found = found[step]
            elif step[0] == "@" and type(found) in (Frame, Function):
                found = found.cells.get(step[1:]) or CellType(found.named().get(step[1:]))
            elif found is frame:
                found = (frame.globals | frame.named())[step]
            else:
                found = (
                    found.cell_contents
                    if type(found) is CellType
                    else objects.read_attribute(found, step)
                )
        if found is frame:
            raise ValueError("a path is empty")
        return found

    def _make_cell(self, contents: list[Ref]) -> CellType:
        cell: CellType = self._shell(CellType())
        for value in self.get_all(contents):
            cell.cell_contents = value
        return cell

    def _make_function(self, file: int, place: list[int], *parts: Any) -> Function:
        source, globals = self._machine.source(file), self._machine.module_of(file).globals
        scope = source.functions[place[0], place[1]]
        made: Function = self._shell(Function(self._machine, source, scope, globals))
        made.defaults = tuple(self.get_all(parts[0]))
        made.keyword_defaults, cells, made.attributes = map(self.get_named, parts[1:])
        made.cells = {
            x: cells[x] if type(cells.get(x)) is CellType else CellType() for x in scope.free
        }
        return made

    def _make_method(self, function: Ref, owner: Ref) -> MethodType:
        return MethodType(self.get(function), self.get(owner))

    def _make_generator(self, saved: Any) -> Generator:
        made: Generator = self._shell(Generator(None))
        made.frame = saved and self.frame(msgspec.convert(saved, SavedFrame))
        return made

    def _make_manager(self, generator: Ref) -> Any:
        made = self.get(generator)
        return GeneratorManager(made) if type(made) is Generator else made

    def _make_class(
        self, name: str, bases: list[Ref], body: Any, kind: str = "", *more: Any
    ) -> Any:
        number, library = self._making, self._machine.library
        if kind == "namedtuple":
            fields, defaults = self.get_all(more[0])
            cls = library.get("collections.namedtuple")(name, fields, defaults=defaults.values())
        else:
            members = self.get_named(more[0]) if kind == "enum" else None
            cls = objects.new_class(name, self.get_all(bases), members)
        objects.fill_class(self._shell(cls, number), self.get_named(body))
        if kind == "dataclass":
            options, fields = self.get_all(more[0])
            cls.__annotations__ = dict.fromkeys(fields, object)
            objects.fill_class(cls, {x: dataclasses.field(**each) for x, each in fields.items()})
            library.get("dataclasses.dataclass")(cls, **options)
        return cls

    def _make_member(self, cls: Ref, name: str) -> Any:
        return objects.read_attribute(self.get(cls), name)

    def _make_instance(self, ref: Ref, attributes: dict[str, Ref], contents: Any) -> Any:
        number, cls = self._making, self.get(ref)
        if type(cls) is Placeholder or not objects.is_made(cls):
            return Placeholder("its class was not kept")
        if issubclass(cls, tuple):
            made = self._shell(tuple.__new__(cls, self._sequence(contents[2])), number)
        elif issubclass(cls, BaseException):
            made = self._shell(cls.__new__(cls, *self._sequence(contents[2])), number)
        else:
            made = self._shell(cls.__new__(cls), number)
            if contents and contents[0] in _CONTAINERS:
                self._container(_CONTAINERS[contents[0]], *contents[1:], into=made)
        if attributes:
            objects.restore_attributes(made, self.get_named(attributes))
        return made
