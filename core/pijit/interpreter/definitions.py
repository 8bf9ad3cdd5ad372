"""Runs the statements that bind names in ways of their own: imports, classes and handlers."""

import ast
import importlib.util
from typing import Any

from pijit.checkpoints.scopes import CLASS_CELL
from pijit.interpreter import objects
from pijit.interpreter.frames import Execute, Frame, Function
from pijit.interpreter.library import LibraryModule, NamedTuple
from pijit.interpreter.objects import Module
from pijit.interpreter.placeholders import Outside, Placeholder, unknown_after


def unbind(frame: Frame, name: str) -> None:
    if name in frame.cells:
        del frame.cells[name].cell_contents
    else:
        (frame.globals if name in frame.scope.globals else frame.variables).pop(name, None)


def _imported(frame: Frame, module: Any, path: str, name: str) -> Any:
    """Return what ``from PATH import NAME`` gives."""
    try:
        return objects.read_attribute(module, name)
    except Outside as outside:
        return unknown_after(outside.placeholder)
    except AttributeError:
        return frame.machine.import_module(f"{path}.{name}")


def _public_names(frame: Frame, module: Any) -> list[str]:
    if type(module) is LibraryModule:
        names: list[str] = frame.machine.library.names_in(module.name)
        return names
    if type(module) is Module:
        return list(module.globals.get("__all__", [x for x in module.globals if x[0] != "_"]))
    return []


def run_import(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    machine = frame.machine
    machine.raise_if_recorded(frame)
    if isinstance(node, ast.Import):
        for each in node.names:
            module, top = machine.import_module(each.name), each.name.partition(".")[0]
            frame.set(each.asname or top, module if each.asname else machine.import_module(top))
        return
    relative = "." * node.level + (node.module or "")
    path = importlib.util.resolve_name(relative, frame.globals.get("__package__"))
    module = machine.import_module(path)
    for each in node.names:
        for name in _public_names(frame, module) if each.name == "*" else [each.name]:
            frame.set(each.asname or name, _imported(frame, module, path, name))


def run_class(frame: Frame, node: ast.ClassDef, bases: list[Any]) -> type:
    """Run a class's body, and return the class."""
    inner = frame.inner(frame.source.scopes[node])
    inner.run()
    body, annotated = inner.variables, (x for x in node.body if isinstance(x, ast.AnnAssign))
    shared = (x for x in annotated if "ClassVar" not in ast.unparse(x.annotation))
    fields = [each.target.id for each in shared if isinstance(each.target, ast.Name)]
    if any(each is NamedTuple for each in bases):
        defaults = [body.pop(name) for name in fields if name in body]
        make = frame.machine.library.get("collections.namedtuple")
        cls: type = make(node.name, fields, defaults=defaults)
    elif objects.is_enum(bases):
        methods = (Function, property, staticmethod, classmethod)
        names = [name for name, value in body.items() if type(value) not in methods]
        cls = objects.new_class(node.name, bases, {name: body.pop(name) for name in names})
    else:
        cls = objects.new_class(node.name, bases)
        cls.__annotations__ = dict.fromkeys(fields, object)
    objects.fill_class(cls, body)
    if CLASS_CELL in inner.scope.cells:
        inner.cells[CLASS_CELL].cell_contents = cls
    return cls


def catches(handler: ast.ExceptHandler, classes: Any, error: BaseException) -> bool:
    """Return whether a handler takes an error. A library's class goes by its name."""
    if type(classes) is tuple:
        return any(catches(handler, each, error) for each in classes)
    if type(classes) is Placeholder and handler.type:
        named = {getattr(x, "attr", None) or getattr(x, "id", "") for x in ast.walk(handler.type)}
        return not named.isdisjoint(getattr(error, "library_classes", ()))
    return isinstance(error, classes)


def run_handler(frame: Frame, name: str | None, error: BaseException, run: Execute) -> int | None:
    if name is None:
        return run(frame)
    frame.set(name, error)
    signal = run(frame)
    unbind(frame, name)
    return signal
