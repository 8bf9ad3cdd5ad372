"""Inlines an installed function whole or not at all.

Following a break into a package such as matplotlib takes hundreds of compiles, and gains nothing.
"""

import sys
from collections.abc import Callable, Sequence

from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason, opaque
from pijit.capture.model.plans import Retrace
from pijit.capture.tracer import Tracer
from pijit.utils.classes import module_of
from pijit.utils.origins import is_installed, is_library, package_of

MAX_STEPS_IN_PACKAGE = 20_000
"""For one call of an installed function. A longer one is not the small array code that pays."""


def enters_a_package(t: Tracer, function: v.FunctionValue) -> bool:
    """Return whether a call goes into an installed package, other than the jitted function's."""
    if t.package_deadline is not None or not is_installed(function.globals):
        return False
    is_named = package_of(function.globals) == package_of(t.frames[0].function.globals)
    return not is_named and not is_library(function.globals)


def _public_name(function: v.FunctionValue) -> str:
    """Return a function's name past any decorator, without the private parts of its module's."""
    module, name = function.globals.get("__name__"), function.code.co_qualname
    if function.real is not None:
        module, name = function.real.__module__, function.real.__qualname__
    parts = module.split(".") if type(module) is str else []
    return ".".join([*(part for part in parts if not part.startswith("_")), name])


def _is_a_packages_object(value: v.Value) -> bool:
    space = getattr(sys.modules.get(module_of(v.peek(value).cls)), "__dict__", {})
    return is_installed(space) and not is_library(space)


def whole_or_opaque(
    t: Tracer, function: v.FunctionValue, args: Sequence[v.Value], inline: Callable[[], v.Value]
) -> v.Value:
    """Inline a call into a package. If anything in it breaks, the call itself is the break."""
    call = function.code, t.sites()
    # A sparse matrix or a plot hardly ever inlines, and a script's capture must not take long.
    is_on_a_budget = t.heap.dynamism.most_steps is not None
    if call in t.plans.opaque_calls or (is_on_a_budget and any(map(_is_a_packages_object, args))):
        raise opaque(_public_name(function))
    t.package_deadline = t.steps_taken + MAX_STEPS_IN_PACKAGE
    try:
        return inline()
    except BreakRequest as stop:
        if stop.reason is Reason.FOLLOWS and t.open_regions:
            raise  # It may inline once the loop around it is unrolled.
        t.plans.opaque_calls.add(call)
        raise Retrace from None  # That also drops the guards on the package's state.
    finally:
        t.package_deadline = None
