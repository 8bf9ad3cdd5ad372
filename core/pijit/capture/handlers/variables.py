"""Handlers for the stack, locals, cells, globals, attributes and imports."""

import builtins
import sys
import types
from importlib.machinery import ModuleSpec
from typing import Any

from pijit.capture.bytecode.decoder import BEFORE
from pijit.capture.bytecode.instructions import NULL
from pijit.capture.guards.heap import Address, is_stored_back
from pijit.capture.model import data, finalizers
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason, raises
from pijit.capture.model.sources import ABSENT, ORIGINAL_BUILTINS, Reachability
from pijit.capture.protocols import assignment, attributes, folding
from pijit.capture.registry import instruction
from pijit.capture.tracer import Tracer
from pijit.utils.origins import package_of


@instruction("load_const")
def _load_const(t: Tracer, frame: v.AbstractFrame, value: Any) -> None:
    frame.stack.append(v.NONE if value is None else data.wrap(value))


@instruction("push_null")
def _push_null(t: Tracer, frame: v.AbstractFrame, _: None) -> None:
    frame.stack.append(v.UNBOUND)


def _release(t: Tracer, value: v.Value, successor: v.Value = v.NONE) -> None:
    """Note a dropped value that a break left in the frame, which may be its last reference.

    On the next trip of a loop, the value that is dropped here is this trip's ``successor``.
    """
    is_resumed = value.source and Reachability.RESUMED in value.source.reachability
    if is_resumed and (finalizers.may_finalize(value) or finalizers.may_finalize(successor)):
        t.must_release = True


@instruction("pop")
def _pop(t: Tracer, frame: v.AbstractFrame, count: int) -> None:
    for value in frame.pop(count):
        _release(t, value)


@instruction("copy")
def _copy(t: Tracer, frame: v.AbstractFrame, depth: int) -> None:
    frame.stack.append(frame.stack[-depth])


@instruction("swap")
def _swap(t: Tracer, frame: v.AbstractFrame, depth: int) -> None:
    frame.stack[-1], frame.stack[-depth] = frame.stack[-depth], frame.stack[-1]


def _bound(t: Tracer, frame: v.AbstractFrame, slot: int) -> v.Value:
    value = v.usable(frame.slots[slot])
    may_be_unbound = type(value) is v.LazyValue and value.source in t.uncertain_slots
    if value is v.UNBOUND or (may_be_unbound and t.heap.is_same(value, NULL)):
        raise raises(f"{frame.decoded.slots[slot]} has no value")
    return value


@instruction("load_local")
def _load_local(t: Tracer, frame: v.AbstractFrame, slot: int) -> None:
    frame.stack.append(_bound(t, frame, slot))


@instruction("take_local")
def _take_local(t: Tracer, frame: v.AbstractFrame, slot: int) -> None:
    frame.stack.append(frame.slots[slot])
    frame.slots[slot] = v.UNBOUND


@instruction("store_local")
def _store_local(t: Tracer, frame: v.AbstractFrame, slot: int) -> None:
    _release(t, frame.slots[slot], frame.stack[-1])
    frame.slots[slot] = frame.stack.pop()


@instruction("delete_local")
def _delete_local(t: Tracer, frame: v.AbstractFrame, slot: int) -> None:
    _release(t, _bound(t, frame, slot))
    frame.slots[slot] = v.UNBOUND


@instruction("make_cell")
def _make_cell(t: Tracer, frame: v.AbstractFrame, slot: int) -> None:
    frame.slots[slot] = v.CellValue(frame.slots[slot])


def _read_cell(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def cell_contents(t: Tracer, frame: v.AbstractFrame, slot: int) -> tuple[v.CellValue, v.Value]:
    cell = t.read(frame.slots[slot])
    assert isinstance(cell, v.CellValue)
    if cell.contents is None:
        assert cell.source is not None
        source = t.guards.call(_read_cell, cell.source, label=frame.decoded.slots[slot])
        entry = v.LazyValue(_read_cell(cell.real), source)
        cell.contents = v.UNBOUND if t.heap.is_same(entry, ABSENT) else entry
        t.heap.note_change(cell)
    return cell, v.usable(cell.contents)


@instruction("load_cell")
def _load_cell(t: Tracer, frame: v.AbstractFrame, slot: int) -> None:
    if (value := cell_contents(t, frame, slot)[1]) is v.UNBOUND:
        raise raises(f"{frame.decoded.slots[slot]} has no value")
    frame.stack.append(value)


def _set_cell(t: Tracer, frame: v.AbstractFrame, slot: int, value: v.Value) -> None:
    cell = t.read(frame.slots[slot])
    assert isinstance(cell, v.CellValue)
    if is_stored_back(cell.contents, value):
        return
    if cell.source is not None:
        finalizers.check_release(cell.contents or v.LazyValue(_read_cell(cell.real), cell.source))
    setter, where = delattr if value is v.UNBOUND else setattr, (cell, v.Const("cell_contents"))
    address = Address(cell, (), frame.decoded.slots[slot], cell.set, setter, where)
    t.heap.assign(address, lambda: cell_contents(t, frame, slot)[1], value)


@instruction("store_cell")
def _store_cell(t: Tracer, frame: v.AbstractFrame, slot: int) -> None:
    _set_cell(t, frame, slot, frame.stack.pop())


@instruction("delete_cell")
def _delete_cell(t: Tracer, frame: v.AbstractFrame, slot: int) -> None:
    if cell_contents(t, frame, slot)[1] is v.UNBOUND:
        raise raises(f"{frame.decoded.slots[slot]} has no value")
    _set_cell(t, frame, slot, v.UNBOUND)


def _variables(t: Tracer, space: Any) -> v.DictValue:
    if type(space) is not dict:
        raise BreakRequest(Reason.UNSUPPORTED_OBJECT, "the function's globals are not a plain dict")
    found = t.heap.namespace_of(space)
    found.label = (lambda name: f"builtins.{name}") if space is vars(builtins) else str
    return found


def _builtins(t: Tracer, frame: v.AbstractFrame) -> v.DictValue:
    function = frame.function
    if function.real:
        space = function.real.__builtins__
    else:
        space = function.globals.get("__builtins__", builtins)
    return _variables(t, vars(space) if isinstance(space, types.ModuleType) else space)


def _push_loaded(frame: v.AbstractFrame, value: v.Value, null_side: str | None) -> None:
    if null_side is None:
        frame.stack.append(value)
    else:
        frame.stack += [v.UNBOUND, value] if null_side == BEFORE else [value, v.UNBOUND]


@instruction("load_global")
def _load_global(t: Tracer, frame: v.AbstractFrame, arg: tuple[str, str | None]) -> None:
    name, null_side = arg
    space = frame.function.globals
    if frame.is_library and package_of(space) == "pijit":  # Nobody changes pijit's own.
        real = space[name] if name in space else ORIGINAL_BUILTINS[name]
        _push_loaded(frame, t.heap.wrap(real), null_side)
        return
    found = t.heap.lookup(_variables(t, space), name) or t.heap.lookup(_builtins(t, frame), name)
    if found is None:
        raise raises(f"the name {name} is not defined")
    _push_loaded(frame, attributes.require_imported(found), null_side)


@instruction("load_builtin")
def _load_builtin(t: Tracer, frame: v.AbstractFrame, name: str) -> None:
    if (found := t.heap.lookup(_builtins(t, frame), name)) is None:
        raise raises(f"{name} is not defined")
    frame.stack.append(found)


@instruction("store_global")
def _store_global(t: Tracer, frame: v.AbstractFrame, name: str) -> None:
    t.heap.store(_variables(t, frame.function.globals), name, frame.stack.pop())


@instruction("delete_global")
def _delete_global(t: Tracer, frame: v.AbstractFrame, name: str) -> None:
    space = _variables(t, frame.function.globals)
    if t.heap.lookup(space, name) is None:
        raise raises(f"the name {name} is not defined")
    t.heap.store(space, name, v.UNBOUND)


@instruction("load_attr")
def _load_attr(t: Tracer, frame: v.AbstractFrame, arg: tuple[str, str | None]) -> None:
    _push_loaded(frame, attributes.get(t, frame.stack.pop(), arg[0]), arg[1])


@instruction("load_super_attr")
def _load_super_attr(t: Tracer, frame: v.AbstractFrame, arg: tuple[str, str | None]) -> None:
    function, cls, self_ = frame.pop(3)
    if not t.heap.is_same(function, super):
        raise BreakRequest(Reason.UNSUPPORTED_OBJECT, "the name super is not the builtin")
    _push_loaded(frame, attributes.get(t, t.call(function, [cls, self_]), arg[0]), arg[1])


@instruction("store_attr")
def _store_attr(t: Tracer, frame: v.AbstractFrame, name: str) -> None:
    value, owner = frame.pop(2)
    assignment.set_attribute(t, owner, name, value)


@instruction("delete_attr")
def _delete_attr(t: Tracer, frame: v.AbstractFrame, name: str) -> None:
    assignment.set_attribute(t, frame.stack.pop(), name, v.UNBOUND)


def _resolve(t: Tracer, frame: v.AbstractFrame, name: str, level: int) -> str | None:
    """Return a relative import's full name, if ``__spec__`` and ``__package__`` agree on it."""
    space = frame.function.globals
    spec, package = space.get("__spec__"), space.get("__package__")
    if type(spec) is not ModuleSpec or not spec.parent or package not in (None, spec.parent):
        return None
    variables = _variables(t, space)
    t.heap.is_same(t.heap.lookup(variables, "__spec__") or v.NONE, spec)
    folding.constant(t, t.heap.lookup(variables, "__package__") or v.NONE)
    parts = spec.parent.rsplit(".", level - 1)
    return f"{parts[0]}.{name}".rstrip(".") if len(parts) == level else None


@instruction("import_name")
def _import_name(t: Tracer, frame: v.AbstractFrame, name: str) -> None:
    """Trace an import that has nothing left to do. A module's code is never traced."""
    level, names = (folding.constant(t, value) for value in frame.pop(2))
    importer = t.heap.lookup(_builtins(t, frame), "__import__")
    modules = t.heap.namespace_of(sys.modules)
    absolute = _resolve(t, frame, name, level) if level else name
    module = t.heap.lookup(modules, absolute) if absolute else None
    if module is not None and not names:
        module = t.heap.lookup(modules, name.partition(".")[0])
    if module and importer and t.heap.is_same(importer, ORIGINAL_BUILTINS["__import__"]):
        module = t.read(module)
        space = attributes.instance_dict(t, module) if module.cls is types.ModuleType else None
        if space and all(t.heap.lookup(space, each) for each in names or ()):
            frame.stack.append(module)
            return
    raise BreakRequest(Reason.UNSUPPORTED_INSTRUCTION, f"importing {name} has to run in Python")


@instruction("import_from")
def _import_from(t: Tracer, frame: v.AbstractFrame, name: str) -> None:
    try:
        frame.stack.append(attributes.get(t, frame.stack[-1], name))
    except v.Raised:
        raise raises(f"{name} cannot be imported") from None
