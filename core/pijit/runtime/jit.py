"""``pijit.jit``, and the callable that it gives."""

import functools
import os
import sys
import types
import warnings
from builtins import len  # The program may rebind it.
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload

from pijit.capture import decoder
from pijit.capture.breaks import GraphBreak
from pijit.capture.prelude import MISS
from pijit.capture.registry import Wrapper
from pijit.errors import PijitWarning
from pijit.runtime import recording, stack
from pijit.runtime.dispatch import Dispatcher, Root, why_plain
from pijit.runtime.nesting import unwrap
from pijit.runtime.options import Options, Stats, is_set
from pijit.runtime.transaction import Abandoned

P = ParamSpec("P")
R = TypeVar("R")


def _calling(callee: Any) -> tuple[types.FunctionType, tuple[Any, ...]]:
    """A callable that is not written in Python is captured as a call of it."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return callee(*args, **kwargs)

    return call, ()  # type: ignore[return-value]


class JitFunction(Wrapper, Generic[P, R]):
    """Behaves as the callable that it wraps. ``stats`` counts what the compiler has done."""

    stats: Stats

    def __init__(self, callee: Callable[P, R], options: Options) -> None:
        # An object keeps its own attributes, which ``__getattr__`` reaches.
        is_function = isinstance(callee, types.FunctionType)
        functools.update_wrapper(self, callee, updated=("__dict__",) if is_function else ())
        function, first = unwrap(callee) or _calling(callee)
        name = getattr(callee, "__qualname__", None) or type(callee).__qualname__
        self._dispatcher = Dispatcher(name, options)
        self._dispatcher.compiler.root = function.__code__
        self.stats = self._dispatcher.stats
        self._root = Root(function, first, self.stats)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """A call that one cached entry covers ends here, with no frame of the dispatcher's."""
        root, recorder = self._root, recording.current
        root.stats.calls += 1
        function, given = root.function, root.first + args if root.first else args
        result: R
        try:
            if function.__code__ is not root.code:
                root.settle(self._dispatcher)
            elif recorder is None and (runs := root.point.whole_runs):
                is_simple = len(given) == root.count and not kwargs
                state = given if is_simple else root.bind(given, kwargs)
                for run in () if state is None else runs:
                    try:
                        if (result := run(function, state)) is not MISS:
                            return result
                        continue
                    except Abandoned:
                        root.stats.fallbacks += 1
                    # Outside the handler, so that the program's own error has no context.
                    return function(*given, **kwargs)  # type: ignore[no-any-return]
            dispatcher = self._dispatcher
            if recorder is None:
                result = dispatcher.run(function, given, kwargs, None)
            else:
                with recorder.call(dispatcher.compiler) as trail:
                    result = dispatcher.run(function, given, kwargs, trail)
        except BaseException as error:
            stack.hide_dispatch(error)
            raise
        return result

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not isinstance(self.__wrapped__, types.FunctionType):
            return self
        return types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> Any:
        """By name where the name leads back here, as a function is. Compiled code stays behind."""
        found: Any = sys.modules.get(getattr(self, "__module__", ""))
        for part in getattr(self, "__qualname__", "?").split("."):
            found = getattr(found, part, None)
        if found is self:
            return self.__qualname__
        return _wrap, (self.__wrapped__, self._dispatcher.compiler.options)

    def __repr__(self) -> str:
        return f"<jitted {self._dispatcher.compiler.name}>"


class _PlainFunction(JitFunction[P, R]):
    """For a callable that is never captured. It is called with no frame of pijit's in between."""

    why: GraphBreak | None = None

    @property
    def __call__(self) -> Callable[P, R]:
        self.stats.calls += 1
        if self.why is not None:
            compiler = self._dispatcher.compiler
            compiler.note_break(self.why)
            self.stats.fallbacks += 1
            if recording.current:
                with recording.current.call(compiler) as trail:
                    trail.append(None)
                    recording.current.add_fallback(
                        compiler, self.why.reason, self.why.message, self.why.stack[-1]
                    )
        return self.__wrapped__


def _wrap(callee: Any, options: Options) -> Any:
    if isinstance(callee, staticmethod | classmethod):
        return type(callee)(_wrap(callee.__func__, options))
    if isinstance(callee, JitFunction):
        callee = callee.__wrapped__
    if not callable(callee):
        raise TypeError(f"pijit.jit needs a callable, not {type(callee).__name__}")
    if not decoder.SUPPORTED:
        version = f"{sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}"
        message = f"pijit does not know the bytecode of {version}, so functions run as plain Python"
        warnings.warn(message, PijitWarning, stacklevel=3)
    found = unwrap(callee)
    why = why_plain(found[0].__code__) if found else None
    if decoder.SUPPORTED and not is_set("PIJIT_DISABLE") and why is None:
        return JitFunction(callee, options)
    plain: _PlainFunction[..., Any] = _PlainFunction(callee, options)
    plain.why = None if is_set("PIJIT_DISABLE") else why
    return plain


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
    options = Options.checked(fullgraph, dynamic, forced_backend or backend, device, tiles)
    return functools.partial(_wrap, options=options) if fn is None else _wrap(fn, options)


forced_backend: str | None = None
"""Set by ``pijit-inspect trace --backend``, to override the script's own choice."""

recording.start_from_environment()
