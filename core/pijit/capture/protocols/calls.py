"""Traces a call: inlines it, hands it to the emitter, folds it, or leaves it to Python."""

import collections
import inspect
import types
from functools import partial
from typing import Any

import numpy as np

from pijit.capture.bytecode import cfg
from pijit.capture.bytecode.decoder import decode
from pijit.capture.control_flow import columns
from pijit.capture.model import data, forms, traps
from pijit.capture.model import sources as s
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, BudgetExceeded, Reason, opaque, raises
from pijit.capture.model.describe import class_name, describe
from pijit.capture.protocols import aggregates, arrays, attributes, folding, libraries, subscripts
from pijit.capture.registry import (
    BUILTINS,
    POLYFILLS,
    PURE,
    JitWrapper,
    NotHandled,
    builtin,
    is_known,
)
from pijit.capture.tracer import Tracer
from pijit.emitter import library
from pijit.emitter.building import scalars
from pijit.emitter.calls.registry import binding_error
from pijit.ir.types import TensorType
from pijit.utils import redaction
from pijit.utils.origins import is_library, package_of

Args = list[v.Value]
Keywords = dict[str, v.Value]

ASYNC_FLAGS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE
_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_TRACED_LIBRARIES = {
    *("abc", "collections", "contextlib", "copy", "dataclasses", "enum", "functools"),
    *("operator", "types", "typing", "_collections_abc", "pijit"),
}
_TRACED_FUNCTIONS = {
    "threading.Event.is_set",
    *(f"inspect.is{kind}" for kind in ("class", "function", "method", "module")),
    *(f"numpy.ma.core.{name}" for name in ("isMaskedArray", "is_masked", "getmask")),
}
"""Small tests, from libraries that are otherwise left to Python."""
_CONSTRUCTIBLE = (BaseException, list, dict, collections.deque, types.SimpleNamespace)
_CONVERTS = {float, int, bool, complex, str, repr, format, round, range, hash}


def call(
    t: Tracer, callee: v.Value, args: Args, kwargs: Keywords, is_direct: bool = False
) -> v.Value:
    """Trace a call of any callable. Other modules reach this through ``Tracer.call``.

    ``is_direct`` says that the current instruction only pushes the result.
    """
    callee, current = t.read(callee), t.frames[-1].current
    t.callees.append((callee, current.op if current else ""))
    if isinstance(callee, v.FunctionValue):
        return _call_function(t, callee, args, kwargs, is_direct)
    if isinstance(callee, v.MethodValue):
        return call(t, callee.function, [callee.self, *args], kwargs, is_direct)
    if v.is_class(callee):
        hook = t.read(attributes.find(t, callee.cls, "__call__") or v.NONE)
        if not isinstance(hook, v.FunctionValue):
            return instantiate(t, callee, *args, **kwargs)
    elif isinstance(callee, v.Const):
        return call_builtin(t, callee.value, args, kwargs)
    if issubclass(callee.cls, JitWrapper) and isinstance(callee, v.Object) and callee.source:
        real, source = callee.real.__wrapped__, callee.source
        wrapped = t.heap.lazy(real, "{}.__wrapped__", source, label=source.label)
        return call(t, wrapped, args, kwargs, is_direct)
    if (method := attributes.special(t, callee, "__call__")) is None:
        raise raises(f"a {class_name(callee.cls)} is not callable")
    hook = t.read(method.function) if isinstance(method, v.MethodValue) else method
    if isinstance(hook, v.Const) and not is_known(hook.value):
        raise opaque_object(callee)
    return call(t, method, args, kwargs, is_direct)


@builtin(type.__call__)
def instantiate(t: Tracer, callee: v.Value, /, *args: v.Value, **kwargs: v.Value) -> v.Value:
    """Trace a call of a class: its ``__new__``, and then its ``__init__``."""
    assert isinstance(callee, v.Const)
    cls = callee.value
    is_constructible = cls is object or issubclass(cls, _CONSTRUCTIBLE)
    if is_known(cls) or (data.is_immutable_class(cls) and not is_constructible):
        return call_builtin(t, cls, list(args), kwargs)
    new = t.read(attributes.bind(t, attributes.find(t, cls, "__new__") or v.NONE, None, cls))
    if isinstance(new, v.Const) and not is_known(new.value):
        if issubclass(cls, BaseException):
            new = v.Const(BaseException.__new__)
        else:
            raise opaque(class_name(cls))
    instance = t.read(call(t, new, [callee, *args], kwargs))
    if not data.inherits(instance.cls, cls):
        return instance
    init = attributes.find(t, instance.cls, "__init__") or v.NONE
    if not t.heap.is_same(init, object.__init__):
        result = call(t, attributes.bind(t, init, instance, instance.cls), list(args), kwargs)
        if not t.heap.is_same(result, None):
            raise raises("__init__ should return None")
    return instance


def opaque_object(callee: v.Value) -> BreakRequest:
    """Return the break for a callable object written in C, by its own name if it has one."""
    if isinstance(callee, v.Object) and attributes.binds_itself(callee.cls):
        return opaque(callee.real.__qualname__)
    return opaque(callee.source.label if callee.source else class_name(callee.cls))


def _call_function(
    t: Tracer, function: v.FunctionValue, args: Args, kwargs: Keywords, is_direct: bool
) -> v.Value:
    """Inline a Python function, unless it has a handler or belongs to an untraced library."""
    code, globals = function.code, function.globals
    if function.source is not None:
        if is_known(function.real) or id(function.real) in PURE:
            t.heap.guard(function.source, s.IS, function.real)
            return call_builtin(t, function.real, args, kwargs)
        if globals is not t.frames[0].function.globals or not function.source.is_constant:
            t.heap.guard_on("{}.__globals__", function.source, s.IS, globals)
    if package_of(globals) in ("dataclasses", "reprlib") and "user_function" in code.co_freevars:
        # This wrapper only stops a repr that holds itself, and here the limit on depth does that.
        cell = t.read(closure_of(t, function)[code.co_freevars.index("user_function")])
        assert isinstance(cell, v.Object) and cell.source is not None
        wrapped = t.heap.lazy(cell.real.cell_contents, "{}.cell_contents", cell.source)
        return call(t, wrapped, args, {})
    from_library = globals is not t.frames[0].function.globals and is_library(globals)
    is_traced = (
        not from_library
        or package_of(globals) in _TRACED_LIBRARIES
        or f"{globals['__name__']}.{code.co_qualname}" in _TRACED_FUNCTIONS
    )
    if not is_traced and package_of(globals) == "numpy":
        name = f"np.{code.co_qualname}"
        raise BreakRequest(Reason.UNSUPPORTED_NUMPY, f"{name} is not compiled", name)
    if not is_traced or code.co_flags & ASYNC_FLAGS:
        raise opaque(f"{globals.get('__name__')}.{code.co_qualname}")
    inline = partial(_inline, t, function, args, kwargs, is_direct, from_library)
    if libraries.enters_a_package(t, function):
        return libraries.whole_or_opaque(t, function, args, inline)
    return inline()


def _inline(
    t: Tracer,
    function: v.FunctionValue,
    args: Args,
    kwargs: Keywords,
    is_direct: bool,
    from_library: bool,
) -> v.Value:
    code, globals = function.code, function.globals
    if name_used := cfg.frame_inspection(code):
        message = f"{code.co_qualname} may look at frames through {name_used}"
        raise BreakRequest(Reason.FRAME_INSPECTION, message, code.co_qualname)
    decoded = decode(code)
    slots = _bind(t, function, args, kwargs)
    slots += [v.UNBOUND] * (decoded.first_free - len(slots)) + closure_of(t, function)
    # Generated code, such as a dataclass's methods, has no source to show.
    is_generated = code.co_filename == "<string>" != t.frames[0].decoded.code.co_filename
    is_hidden = from_library or is_generated or code.co_filename == traps.CONDITION_FILE
    try:
        return t.run(
            v.AbstractFrame(decoded, function, slots, is_library=is_hidden, is_direct=is_direct)
        )
    except BreakRequest as stop:
        # Name the library function that the program called, and not what that calls in turn.
        is_inside = from_library and len(stop.stack) == len(t.sites())
        if is_inside and package_of(globals) != "pijit" and stop.reason is Reason.OPAQUE_CALL:
            stop.callee = f"{globals['__name__']}.{code.co_qualname}"
            stop.message = opaque(stop.callee).message
        raise


def _defaults(t: Tracer, function: v.FunctionValue, name: str) -> v.Value:
    """Return a function's ``__defaults__`` or ``__kwdefaults__``."""
    if name not in function.parts and function.source is not None:
        real = getattr(function.real, name)
        function.parts[name] = t.heap.lazy(real, f"{{}}.{name}", function.source)
    return t.read(function.parts.get(name, v.NONE))


def closure_of(t: Tracer, function: v.FunctionValue) -> Args:
    names = function.code.co_freevars
    if not names:
        return []
    if function.source is None:
        return list(t.heap.items(function.parts["__closure__"]))  # type: ignore[arg-type]
    reachability, cells = function.source.reachability | s.Reachability.FREE, list[v.Value]()
    for index, (name, cell) in enumerate(zip(names, function.real.__closure__, strict=True)):
        template = f"{{}}.__closure__[{index}]"
        source = t.guards.derive(
            template, function.source, label=f"cell {name}", reachability=reachability
        )
        cells.append(v.LazyValue(cell, source))
    return cells


def _bind(t: Tracer, function: v.FunctionValue, args: Args, kwargs: Keywords) -> Args:
    """Return the parameters in slot order. A call that does not fit is left to Python to refuse."""
    code = function.code
    count, names = code.co_argcount, code.co_varnames
    is_simple = not code.co_kwonlyargcount and not code.co_flags & _STARRED
    if is_simple and len(args) == count and not kwargs:
        return list(args)
    total = count + code.co_kwonlyargcount
    slots = args[:count] + [v.UNBOUND] * (total - min(len(args), count))
    extra = v.DictValue({})
    misfit = f"the arguments do not fit {code.co_qualname}"
    for key, value in kwargs.items():
        if key in names[code.co_posonlyargcount : total]:
            if slots[names.index(key)] is not v.UNBOUND:
                raise raises(misfit)
            slots[names.index(key)] = value
        else:
            extra.items[key] = value
    for index in (index for index in range(total) if slots[index] is v.UNBOUND):
        defaults = _defaults(t, function, "__defaults__" if index < count else "__kwdefaults__")
        if isinstance(defaults, v.TupleValue) and count - index <= len(defaults.items):
            slots[index] = defaults.items[index - count]
        elif isinstance(defaults, v.DictValue) and (found := t.heap.lookup(defaults, names[index])):
            slots[index] = found
        else:
            raise raises(misfit)
    if code.co_flags & inspect.CO_VARARGS:
        slots.append(v.TupleValue(args[count:]))
    elif len(args) > count:
        raise raises(misfit)
    if code.co_flags & inspect.CO_VARKEYWORDS:
        slots.append(extra)
    elif extra.items:
        raise raises(misfit)
    return slots


def call_builtin(t: Tracer, function: Any, args: Args, kwargs: Keywords) -> v.Value:
    """Trace a call of a builtin by the first that applies: handler, folding, polyfill, emitter."""
    holder = getattr(function, "__objclass__", None)
    if holder is not None and type(function) is not types.ClassMethodDescriptorType:
        if not args or not data.inherits(t.heap.class_of(args[0]), holder):
            raise raises(f"{function.__qualname__} needs a {class_name(holder)}")
        args = [t.read(args[0]), *args[1:]]
        if holder in (int, str) and function.__name__ not in ("__str__", "__format__", "__hash__"):
            args = [folding.enum_value(t, arg) for arg in args]
    handler = BUILTINS.get(id(function))
    if handler is not None and not binding_error(handler, len(args) + 1, tuple(kwargs)):
        try:
            return handler(t, *args, **kwargs) or v.NONE
        except NotHandled:
            pass
    is_pure_method = holder in _PURE_HOLDERS and function.__name__ not in ("tofile", "dump")
    if id(function) in PURE or is_pure_method or _is_scalar_math(function, kwargs, args):
        try:
            return folding.fold(t, function, args, kwargs)
        except NotHandled:
            pass
    if id(function) in POLYFILLS:
        python, iterator = POLYFILLS[id(function)]
        result = t.call_python(python, *args, **kwargs)
        if iterator is not None and isinstance(result, v.GeneratorValue):
            result.cls = iterator
        return result
    is_conversion = function in scalars.FUNCTIONS and not kwargs
    if is_conversion and any(isinstance(t.read(arg), v.IN_GRAPH) for arg in args):
        return arrays.convert(t, describe(v.Const(function)), scalars.FUNCTIONS[function], args)
    return _call_numpy(t, function, holder, args, kwargs)


_PURE_HOLDERS = {*data.SCALARS, np.generic, range, slice, frozenset}


def _is_scalar_math(function: Any, kwargs: Keywords, args: Args) -> bool:
    """Return whether this calls one of NumPy's ufuncs or scalar types on scalars alone."""
    if type(function) is np.ufunc:
        is_numpy_own = getattr(np, function.__name__, None) is function
        is_math = is_numpy_own and len(args) == function.nin and not kwargs
    else:
        is_math = type(function) is type and function in data.NUMPY_SCALARS
    return is_math and all(arg.cls in data.SCALARS for arg in args)


def _to_list(t: Tracer, array: v.Value) -> v.Value | None:
    """Return a vector's ``tolist()`` inside a rolled loop. Elsewhere a break costs no more."""
    x = array.tensor if isinstance(array, v.ArrayValue) else None
    if x is None or x.ndim != 1 or not any(scope.point.is_loop for scope in t.open_regions):
        return None
    number = TensorType.of_python(type(x.dtype.type().item()))
    if not np.can_cast(x.dtype, number.dtype):
        return None
    return columns.list_of(t, forms.Numbers((number,)), [t.emitter.copy(x, dtype=number.dtype)])


def _call_numpy(t: Tracer, function: Any, holder: Any, args: Args, kwargs: Keywords) -> v.Value:
    """Hand a call to the emitter, or raise the break that says why it is not compiled."""
    name = describe(v.Const(function))
    if holder in (np.ndarray, np.generic):
        if function.__name__ == "resize":  # It counts references, and a break holds extra ones.
            raise BudgetExceeded(Reason.UNSUPPORTED_NUMPY, f"{name} is not compiled", name)
        if function.__name__ == "item" and len(args) == 1:
            return arrays.convert(t, name, scalars.item, args)
        if function.__name__ == "tolist" and len(args) == 1 and (made := _to_list(t, args[0])):
            return made
        if function.__name__ in ("item", "tolist"):
            raise arrays.needs_value(name)
    if (lowering := library.find(function, holder)) is not None:
        from_table = aggregates.call_numpy(t, function, name, lowering, args, kwargs)
        return from_table or arrays.call(t, name, lowering, args, kwargs, function)
    if holder in (np.ndarray, np.generic, np.ufunc) or name.startswith("np."):
        raise BreakRequest(Reason.UNSUPPORTED_NUMPY, f"{name} is not compiled", name)
    module = getattr(function, "__module__", None)
    converts = module == "math" or any(function is each for each in _CONVERTS)
    converts |= holder in _PURE_HOLDERS
    if converts and any(arg.cls is np.ndarray or isinstance(arg, v.IN_GRAPH) for arg in args):
        raise arrays.needs_value("a test with `in`" if name.endswith(".__contains__") else name)
    prefix = f"{module.lstrip('_')}." if module and module != "builtins" and holder is None else ""
    if type(function) is types.BuiltinFunctionType and (module or "").startswith("numpy"):
        raise BreakRequest(Reason.UNSUPPORTED_NUMPY, f"np.{name} is not compiled", f"np.{name}")
    raise opaque("a class statement" if name == "__build_class__" else prefix + name)


def unpack_keywords(t: Tracer, mapping: v.Value) -> Keywords:
    """Return the keyword arguments that ``**mapping`` gives."""
    entries = subscripts.mapping_entries(t, mapping)
    if not all(type(key) is str for key in entries):
        raise raises("keywords must be strings")
    for key in entries:
        redaction.note_name(key)
    return dict(entries)
