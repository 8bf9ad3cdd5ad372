"""Basic blocks, the liveness of locals, and what a function may learn about its own frame."""

import re
from collections.abc import Mapping
from itertools import pairwise
from types import CodeType

from msgspec import Struct

from pijit.capture.bytecode.instructions import Decoded, Instr

_NO_FALL_THROUGH = {"jump", "return", "raise", "reraise"}
_READS_SLOT = {"load_local", "take_local", "delete_local"}
_READS_LOCALS = {"locals", "vars", "eval", "dir"}
_KEEPS_FRAME = {
    *("exec", "breakpoint", "set_trace", "settrace", "_getframe", "currentframe"),
    *("f_back", "f_locals", "tb_frame", "extract_stack", "format_stack", "print_stack"),
    "getrefcount",  # Compiled code and its cache hold other references than a frame does.
}


class BasicBlock(Struct, frozen=True):
    start: int
    stop: int
    following: tuple[int, ...]
    """The first instruction of each block that can follow, handlers included."""


def successors(instr: Instr, index: int) -> set[int]:
    """Return the indices of the instructions that can run next, leaving out handlers."""
    following = set() if instr.op in _NO_FALL_THROUGH else {index + 1}
    if instr.target is not None:
        following.add(instr.target)
    return following


def blocks(instructions: list[Instr]) -> list[BasicBlock]:
    starts = {0, len(instructions)}
    for index, instr in enumerate(instructions):
        if instr.target is not None or instr.op in _NO_FALL_THROUGH:
            starts |= {index + 1} | successors(instr, index)
        if instr.handler:
            starts.add(instr.handler.target)
    result = []
    for start, stop in pairwise(sorted(starts)):
        handlers = {instr.handler.target for instr in instructions[start:stop] if instr.handler}
        following = successors(instructions[stop - 1], stop - 1) - {len(instructions)}
        result.append(BasicBlock(start, stop, tuple(sorted(following | handlers))))
    return result


def live_slots(decoded: Decoded, reads: Mapping[int, int] | None = None) -> list[int]:
    """Return, for each instruction, a bit for each slot that may still be read from there on.

    ``reads`` has the bits of those that a debugger reads just before some instructions.
    """
    instructions = decoded.instructions
    always = _always_live(decoded)
    live = [always] * (len(instructions) + 1)
    changed = True
    backwards = blocks(instructions)[::-1]
    while changed:
        changed = False
        for block in backwards:
            mask = always
            for successor in successors(instructions[block.stop - 1], block.stop - 1):
                mask |= live[successor]
            for index in range(block.stop - 1, block.start - 1, -1):
                instr = instructions[index]
                if instr.op == "store_local":
                    mask &= ~(1 << instr.arg) | always
                elif instr.op in _READS_SLOT:
                    mask |= 1 << instr.arg
                if instr.handler:
                    mask |= live[instr.handler.target]
                if reads:
                    mask |= reads.get(index, 0)
                changed |= mask != live[index]
                live[index] = mask
    return live


def all_slots(decoded: Decoded) -> list[int]:
    """Return what ``live_slots`` would if every slot could be read at every instruction."""
    return [(1 << len(decoded.slots)) - 1] * (len(decoded.instructions) + 1)


def _always_live(decoded: Decoded) -> int:
    """Return a bit for each slot that is never dead.

    Those are cells, and whatever can be reached by name: ``locals()``, ``super()``, a query string.
    """
    code = decoded.code
    if _READS_LOCALS.intersection(code.co_names):
        return (1 << len(decoded.slots)) - 1
    texts = [c for c in code.co_consts if isinstance(c, str)]
    evaluates = any("eval" in name or name == "query" for name in code.co_names)
    quoted = set(re.findall(r"\w+", " ".join(texts))) if evaluates else set()
    names = quoted | {*code.co_cellvars, *code.co_freevars}
    mask = sum(1 << slot for slot, name in enumerate(decoded.slots) if name in names)
    if "__class__" in code.co_freevars and code.co_argcount:
        mask |= 1  # ``super()`` reads the first argument.
    return mask


def compares_identities(decoded: Decoded) -> bool:
    """Return whether the code uses ``is`` against anything but a literal, such as None."""
    pairs = pairwise(decoded.instructions)
    return any(second.op == "is" and first.op != "load_const" for first, second in pairs)


def frame_inspection(code: CodeType) -> str | None:
    """Return a name through which the code may hold on to its frame, which a break replaces."""
    found = _KEEPS_FRAME.intersection(code.co_names)
    if "inspect" in code.co_names and "stack" in code.co_names:
        found.add("inspect.stack")
    return min(found, default=None)
