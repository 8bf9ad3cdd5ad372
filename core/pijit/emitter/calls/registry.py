"""The tables that map NumPy's functions, methods and attributes to what a graph does for them.

A decomposition takes the emitter and then NumPy's own parameters. It leaves out the parameters
that it does not support, so a call that uses one does not bind. Such a call of a pure function
becomes a host op, and any other is left to NumPy.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import OrderNotCompiled, Retired, Tensor, Unsupported
from pijit.emitter.calls import hosting
from pijit.emitter.calls.arguments import NeedsConstant, map_leaves
from pijit.emitter.calls.probing import probed
from pijit.emitter.calls.versions import LeftToNumPy
from pijit.ir.symbolic import Sym

Decomposition = Callable[..., Any]
F = TypeVar("F", bound=Decomposition)


class NumPyFunction(Struct, frozen=True):
    """One function or method. Call it with the emitter and then NumPy's arguments."""

    name: str
    function: Callable[..., Any]
    decompose: Decomposition | None = None
    is_pure: bool = True
    """Whether a host op may stand in for a form that is not decomposed."""
    is_sized_by_data: bool = False

    def __call__(self, emitter: GraphBuilder, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if self.decompose is None:
                return self._on_host(emitter, args, kwargs)
            return self._decomposed(self.decompose, emitter, args, kwargs)
        except NeedsConstant as need:
            if not isinstance(wanted := need.value, Sym):
                raise
            value = emitter.sizes.pin(wanted)
            given = (args, tuple(kwargs.values()))
            pinned = map_leaves(lambda x: value if x is wanted else x, given)
            if pinned == given:
                raise
            return self(emitter, *pinned[0], **dict(zip(kwargs, pinned[1], strict=True)))

    def _decomposed(
        self,
        decompose: Decomposition,
        emitter: GraphBuilder,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """Emit the decomposition, or a host op if that refuses this form of a pure call."""
        try:
            names = tuple(kwargs)
            error = binding_error(decompose, len(args) + 1, names)
            if error or (names and (error := binding_error(self.function, len(args), names))):
                raise Unsupported(f"this form of the call is not compiled ({error})")
            return probed(self.function, decompose, emitter, *args, **kwargs)
        except Unsupported as refusal:
            is_final = isinstance(refusal, Retired | NeedsConstant | LeftToNumPy)
            if refusal.invalid or not self.is_pure or is_final:
                raise
            why = str(refusal) if isinstance(refusal, OrderNotCompiled) else ""
            try:
                return self._on_host(emitter, args, kwargs, why)
            except (Retired, NeedsConstant):
                raise
            except Unsupported as second:
                raise (second if second.invalid else refusal) from None

    def _on_host(
        self, emitter: GraphBuilder, args: tuple[Any, ...], kwargs: dict[str, Any], why: str = ""
    ) -> Any:
        name, function = self.name, self.function
        return hosting.call(emitter, name, function, args, kwargs, self.is_sized_by_data, why)


FUNCTIONS: dict[Any, NumPyFunction] = {}
METHODS: dict[str, NumPyFunction] = {}
UFUNC_METHODS: dict[str, Decomposition] = {}
ATTRIBUTES: dict[str, Decomposition] = {}
SUBSCRIPTS: dict[int, Decomposition] = {}
"""By the id of the object that is subscripted."""


def public_name(function: Any) -> str:
    module = getattr(function, "__module__", None) or "numpy"
    if getattr(np, function.__name__, None) is function:
        module = "numpy"
    return f"{module.replace('numpy', 'np', 1)}.{function.__name__}"


def _method_caller(name: str) -> Callable[..., Any]:
    def call(receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(receiver, name)(*args, **kwargs)

    call.__wrapped__ = getattr(np.ndarray, name)  # type: ignore[attr-defined]
    return call


def register(
    functions: tuple[Any, ...],
    method: str | None,
    decompose: Decomposition | None,
    pure: bool = True,
    sized_by_data: bool = False,
) -> None:
    """Add functions and an array method to the tables. With no ``decompose`` they are host ops."""
    for function in functions:
        FUNCTIONS[function] = NumPyFunction(
            public_name(function), function, decompose, pure, sized_by_data
        )
    if method:
        caller = _method_caller(method)
        METHODS[method] = NumPyFunction(f"ndarray.{method}", caller, decompose, pure, sized_by_data)


def implements(
    *functions: Any,
    method: str | None = None,
    attribute: str | None = None,
    pure: bool = True,
    sized_by_data: bool = False,
) -> Callable[[F], F]:
    """Register the decorated function as the decomposition of NumPy functions.

    It may also stand for an array's ``method`` or ``attribute``. Unless it is ``pure``, no host op
    may replace it. ``sized_by_data`` says that the result's shape depends on the operands' values.
    """

    def decorate(decomposition: F) -> F:
        register(functions, method, decomposition, pure, sized_by_data)
        if attribute:
            ATTRIBUTES[attribute] = decomposition
        return decomposition

    return decorate


class NumPy:
    """NumPy's namespace over tensors: ``xp.add(x, 1)`` emits what ``np.add(x, 1)`` computes."""

    def __init__(self, emitter: GraphBuilder, module: Any = np) -> None:
        self._emitter, self._module = emitter, module

    @property
    def linalg(self) -> "NumPy":
        return NumPy(self._emitter, np.linalg)

    @property
    def fft(self) -> "NumPy":
        return NumPy(self._emitter, np.fft)

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        function = getattr(self._module, name)
        if not callable(function) or function not in FUNCTIONS:
            raise AttributeError(f"{self._module.__name__}.{name} cannot be part of a graph")
        return partial(FUNCTIONS[function], self._emitter)


@cache
def binding_error(function: Callable[..., Any], count: int, names: tuple[str, ...]) -> str | None:
    """Return why a call with ``count`` positional arguments and these keywords would not bind."""
    if (signature := hosting.signature_of(function)) is None:
        return None
    try:
        signature.bind(*range(count), **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    return None


def invoke(
    decomposition: Decomposition, emitter: GraphBuilder, args: list[Any], kwargs: dict[str, Any]
) -> Any:
    """Call a decomposition, and raise ``Unsupported`` if the arguments do not bind."""
    if inspect.isfunction(decomposition) and (
        error := binding_error(decomposition, len(args) + 1, tuple(kwargs))
    ):
        raise Unsupported(f"this form of the call is not compiled ({error})")
    return decomposition(emitter, *args, **kwargs)
