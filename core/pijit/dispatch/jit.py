"""``pijit.jit``, and the callable that it gives."""

import functools
import os
import sys
import types
import warnings
from bdb import Bdb
from builtins import getattr, isinstance, len  # noqa: UP029 (the program may rebind them)
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from pijit.auto.originals import without_regions
from pijit.capture.bytecode import decoder
from pijit.capture.model.breaks import GraphBreak, Site
from pijit.capture.registry import JitWrapper
from pijit.dispatch import copies, debugging, observer, stack
from pijit.dispatch import options as global_options
from pijit.dispatch.cache import bind
from pijit.dispatch.debugging import tracer
from pijit.dispatch.dispatcher import Dispatcher, why_plain
from pijit.dispatch.nesting import unwrap
from pijit.dispatch.options import Options, Stats
from pijit.dispatch.root import RootFrame
from pijit.errors import PijitWarning
from pijit.utils import llvm
from pijit.utils.environment import is_set

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
S = TypeVar("S")
_NOT_PICKLED = (
    "__wrapped__",
    "_dispatcher",
    "_root",
    "_original",
    "stats",
    "why",
    *functools.WRAPPER_ASSIGNMENTS,
)


def _calling(callee: Any) -> tuple[types.FunctionType, tuple[Any, ...]]:
    """Return a Python function that calls ``callee``, which is not written in Python itself."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return callee(*args, **kwargs)

    return call, ()  # type: ignore[return-value]


class JitMethod(Protocol[P, R_co]):
    """A jitted function whose first argument is bound, as a type checker sees it."""

    @property
    def stats(self) -> Stats: ...
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


class JitFunction(JitWrapper, Generic[P, R]):
    """Behaves as the callable that it wraps. ``stats`` counts what the compiler has done."""

    stats: Stats

    def __init__(
        self, callee: Callable[P, R], options: Options, original: int | None = None
    ) -> None:
        super().__init__(callee)
        # An object keeps its own attributes, which ``__getattr__`` reaches.
        is_function = isinstance(callee, types.FunctionType)
        functools.update_wrapper(self, callee, updated=("__dict__",) if is_function else ())
        function, first = unwrap(callee) or _calling(callee)
        name = getattr(callee, "__qualname__", None) or type(callee).__qualname__
        self._original = original
        """Tells its unpickled copies from those of other functions with the same code."""
        if original is None:
            self._dispatcher = Dispatcher(name, function.__code__, options)
            self.stats = self._dispatcher.compiler.stats
        else:
            self._dispatcher = copies.shared_dispatcher(name, original, function.__code__, options)
            self.stats = copies.CopyStats(self._dispatcher.compiler.stats)
        self._root = RootFrame(function, first, self._dispatcher, self.stats)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if tracer() and isinstance(getattr(sys._getframe().f_trace, "__self__", None), Bdb):
            try:  # A debugger has stepped in. Keep stepping to reach the function itself.
                return self.__wrapped__(*args, **kwargs)  # type: ignore[no-any-return]
            finally:
                self._note_plain_call(*debugging.stepped_into(self._root.function.__code__))
        root = self._root
        root.stats.calls += 1
        function, dispatcher, call = root.function, root.dispatcher, None
        given = root.first + args if root.first else args
        result: R
        try:
            if observer.is_wanted and (watching := observer.current or observer.for_new_call()):
                call = watching.begin_call(dispatcher.compiler)
            if function.__code__ is not root.code:
                root.load_cache(given)
            cache, state = root.cache, given
            if cache is not None and (kwargs or len(given) != cache.simple_count):
                state = bind(root.binder, function, given, kwargs)  # type: ignore[assignment]
            if cache is None:
                result = root.call_plain(given, kwargs, call)
            elif state is None:  # Python has its own TypeError to raise.
                result = function(*given, **kwargs)
            else:
                entry, result = dispatcher.enter(cache.entry, function, state, call)
                if entry is None and root.program is not None:
                    result = root.call_plain(given, kwargs, call)
                elif entry is None or not entry.is_quick:
                    result = dispatcher.finish(cache, function, given, kwargs, call, entry, result)
                    root.rest_if_losing(given)
        except BaseException as error:
            stack.hide_dispatch(error)
            if call is not None:
                call.end(type(error))
            raise
        if call is not None:
            call.end()
        return result

    def _note_plain_call(self, reason: str, message: str, site: Site) -> None:
        self.stats.calls += 1
        self.stats.fallbacks += 1
        if watching := observer.for_new_call():
            call = watching.begin_call(self._dispatcher.compiler)
            try:
                call.ran(None)
                watching.fell_back(self._dispatcher.compiler, reason, message, site)
            finally:
                call.end()

    # A type checker sees a class method, a method, or what is not bound. The first three have one
    # type for `self`, since mypy otherwise gives up on a signature with an Any, as NDArray has.
    @overload
    def __get__(
        self: Callable[Concatenate[S, Q], R], instance: object, owner: S
    ) -> JitMethod[Q, R]: ...
    @overload
    def __get__(
        self: Callable[Concatenate[S, Q], R], instance: S, owner: object = None
    ) -> JitMethod[Q, R]: ...
    @overload
    def __get__(
        self: Callable[Concatenate[S, Q], R], instance: object, owner: object = None
    ) -> "JitFunction[..., R]": ...
    @overload
    def __get__(
        self: "JitFunction[[], R]", instance: object, owner: object = None
    ) -> "JitFunction[..., R]": ...
    def __get__(self, instance: object, owner: object = None) -> Any:
        if instance is None or not isinstance(self.__wrapped__, types.FunctionType):
            return self
        return types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name in ("__wrapped__", "__deepcopy__"):  # An object's own would drop the wrapper.
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> Any:
        """Pickle it as a function is, by name where possible. Compiled code stays behind."""
        if (pickler := copies.AskingPickler(sys._getframe().f_back)).sends_name(self):
            return self.__qualname__
        wrapped = self.__wrapped__
        own = {
            name: value
            for name, value in vars(self).items()
            if name not in _NOT_PICKLED and value is not getattr(wrapped, name, _NOT_PICKLED)
        }
        compiler = self._dispatcher.compiler
        if pickler.is_copy_module:
            return wrap, (wrapped, compiler.options), own or None
        if self._original is None:
            self._original = copies.new_original(compiler.name)
        parts = wrapped, compiler.options, self._original, pickler.origins(wrapped)
        return _unpickled, parts, own or None

    def __setstate__(self, own: dict[str, Any]) -> None:
        vars(self).update(own)

    def __repr__(self) -> str:
        return f"<jitted {self._dispatcher.compiler.name}>"


class _PlainFunction(JitFunction[P, R]):
    """Wraps a callable that is never captured, and calls it with no frame of pijit's between."""

    why: GraphBreak | None = None

    @property
    def __call__(self) -> Callable[P, R]:
        if (why := self.why) is None:
            self.stats.calls += 1
        else:
            self._note_plain_call(why.reason, why.message, why.stack[-1])
            self._dispatcher.compiler.note_break(why)
        return self.__wrapped__


def wrap(callee: Any, options: Options, original: int | None = None) -> Any:
    """Return the jitted form of a callable. ``original`` is given for an unpickled copy."""
    if isinstance(callee, staticmethod | classmethod):
        return type(callee)(wrap(callee.__func__, options))
    if isinstance(callee, JitFunction):
        callee = callee.__wrapped__
    if not callable(callee):
        raise TypeError(f"pijit.jit needs a callable, not {type(callee).__name__}")
    if not decoder.SUPPORTED:
        version = f"{sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}"
        message = f"pijit does not know the bytecode of {version}, so functions run as plain Python"
        warnings.warn(message, PijitWarning, stacklevel=3)
    is_wanted = not is_set("PIJIT_DISABLE")
    lack = llvm.why_unavailable() if is_wanted and options.backend == "native" else ""
    if lack and llvm.is_first_to_ask():
        warnings.warn(
            f"pijit: {lack}, so functions run as plain Python", PijitWarning, stacklevel=3
        )
    found = unwrap(callee)
    if found and (own := without_regions(found[0].__code__)) is not found[0].__code__:
        found[0].__code__ = own  # It needs no counters now.
    why = why_plain(found[0].__code__) if found else None
    if decoder.SUPPORTED and is_wanted and not lack and why is None:
        return JitFunction(callee, options, original)
    plain: _PlainFunction[..., Any] = _PlainFunction(callee, options, original)
    plain.why = why if is_wanted else None
    return plain


def _unpickled(
    callee: Any, options: Options, original: int, origins: list[copies.SourceOrigin]
) -> Any:
    observer.start_from_environment()
    copies.restore(origins)
    return wrap(callee, options, original)


@overload
def jit(
    fn: Callable[P, R],
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "native",
    device: str | os.PathLike[str] | None = None,
    tiles: Any = None,
) -> JitFunction[P, R]: ...
@overload
def jit(
    fn: None = None,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "native",
    device: str | os.PathLike[str] | None = None,
    tiles: Any = None,
) -> Callable[[Callable[P, R]], JitFunction[P, R]]: ...
def jit(
    fn: Any = None,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "native",
    device: str | os.PathLike[str] | None = None,
    tiles: Any = None,
) -> Any:
    """Compile a NumPy function when it is called. ``docs/python.md`` describes the options."""
    options = Options.checked(
        fullgraph, dynamic, global_options.forced_backend or backend, device, tiles
    )
    return functools.partial(wrap, options=options) if fn is None else wrap(fn, options)
