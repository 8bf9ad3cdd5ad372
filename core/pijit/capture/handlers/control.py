"""Handlers for jumps, calls, returns, and the making of functions."""

from typing import Any

from pijit.capture.bytecode.decoder import NAMES_ON_STACK
from pijit.capture.bytecode.instructions import NULL
from pijit.capture.control_flow import regions
from pijit.capture.handlers import trap_checks
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason
from pijit.capture.protocols import calls, conversions, folding, identity, iteration
from pijit.capture.registry import instruction
from pijit.capture.tracer import Tracer


@instruction("unknown")
def _unknown(t: Tracer, frame: v.AbstractFrame, name: str) -> None:
    raise BreakRequest(Reason.UNSUPPORTED_INSTRUCTION, f"{name} is not traced")


@instruction("jump")
def _jump(t: Tracer, frame: v.AbstractFrame, _: int) -> None:
    if t.traps is not None:
        trap_checks.before_jump(t, frame)
    frame.jump()


@instruction("branch")
def _branch(t: Tracer, frame: v.AbstractFrame, when: bool, keeps: bool = False) -> v.Value | None:
    """Jump if the top value's truth is ``when``. With ``keeps``, a jump leaves it on the stack."""

    def go(truth: bool) -> None:
        if truth != when or not keeps:
            frame.stack.pop()
        if truth == when:
            frame.jump()

    condition = conversions.condition(t, frame.stack[-1])
    if not isinstance(condition, bool):
        return regions.branch(t, frame, condition, go)
    go(condition)
    return None


instruction("branch_or_pop")(lambda t, frame, when: _branch(t, frame, when, keeps=True))


@instruction("branch_none")
def _branch_none(t: Tracer, frame: v.AbstractFrame, when: bool) -> v.Value | None:
    frame.stack.append(identity.identical(t, frame.stack.pop(), v.NONE))
    return _branch(t, frame, when)


@instruction("return")
def _return(t: Tracer, frame: v.AbstractFrame, _: None) -> v.Value:
    return frame.stack.pop()


def without_nulls(t: Tracer, slots: list[v.Value]) -> list[v.Value]:
    """Drop the NULLs. A call has two slots, for a callable and either NULL or its ``self``."""
    return [slot for slot in slots if not t.heap.is_same(slot, NULL)]


@instruction("call")
def _call(t: Tracer, frame: v.AbstractFrame, arg: tuple[int, Any]) -> None:
    count, names = arg
    if names is NAMES_ON_STACK:
        names = folding.constant(t, frame.stack.pop())
    args = frame.pop(count)
    callee, *first = without_nulls(t, frame.pop(2))
    split = count - len(names)
    kwargs = dict(zip(names, args[split:], strict=True))
    frame.stack.append(calls.call(t, callee, first + args[:split], kwargs, is_direct=True))


@instruction("call_unpacked")
def _call_unpacked(t: Tracer, frame: v.AbstractFrame, has_keyword_slot: bool) -> None:
    keywords = without_nulls(t, frame.pop(1)) if has_keyword_slot else []
    args = frame.stack.pop()
    (callee,) = without_nulls(t, frame.pop(2))
    kwargs = calls.unpack_keywords(t, keywords[0]) if keywords else {}
    try:
        positional = iteration.drain(t, args)
    except v.Raised:
        raise BreakRequest(Reason.RAISES, "unpacking the arguments raises") from None
    frame.stack.append(calls.call(t, callee, positional, kwargs, is_direct=True))


@instruction("make_function")
def _make_function(t: Tracer, frame: v.AbstractFrame, parts: tuple[str, ...]) -> None:
    code = t.read(frame.stack.pop())
    assert isinstance(code, v.Const)
    function = v.FunctionValue(code.value, frame.function.globals)
    function.parts = {name: t.read(frame.stack.pop()) for name in parts}
    frame.stack.append(function)


@instruction("set_function_part")
def _set_function_part(t: Tracer, frame: v.AbstractFrame, name: str) -> None:
    part, function = frame.pop(2)
    assert isinstance(function, v.FunctionValue)
    function.parts[name] = t.read(part)
    frame.stack.append(function)
