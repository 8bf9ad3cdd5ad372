"""Makes the code that dispatch runs as plain Python count the visits of the user's lines.

If values are recorded, it also gets the probes that the user's own code has.
"""

import dis
from collections.abc import Sequence
from types import CodeType

from bytecode import BinaryOp, ConcreteBytecode
from msgspec.structs import replace

from pijit.auto import originals, probing, visits
from pijit.capture.bytecode.assembler import assemble_step
from pijit.capture.bytecode.decoder import VERSION, decode
from pijit.capture.bytecode.editing import Writer, read_items, reassembled
from pijit.capture.bytecode.instructions import Decoded, Push, RawInstruction, Steps
from pijit.capture.bytecode.statements import Ticks, starts

_POSTFIX = ("call", "call_unpacked", "get_item", "get_slice")
_OPERATORS = ("binary", "unary", "compare", "contains")


def _steps(ticks: Ticks, name: int) -> Steps:
    """Return the steps of ``line.visits += amount``, given the index of the attribute's name."""
    load = RawInstruction("LOAD_ATTR", name << 1 if VERSION >= (3, 12) else name)
    steps: Steps = ()
    for line, amount in ticks:
        steps += (Push(line), load, Push(amount), RawInstruction("BINARY_OP", BinaryOp.ADD))
        steps += (Push(line), RawInstruction("STORE_ATTR", name))
    return steps


def _probe_of(decoded: Decoded, index: int) -> probing.Probe | None:
    """Return the probe of the expression that an instruction ends, or the loop that it starts."""
    file, instructions = visits.files.get(decoded.code.co_filename), decoded.instructions
    instr, after = instructions[index], instructions[index + 1 : index + 3]
    line, end_line, column, end_column = (each or 0 for each in instr.position)
    if file is None or not file.probes:
        return None
    if instr.op == "get_iter" and after[0].op == "for_iter":
        key = probing.loop_key(after[1].position.line, after[1].position.column or 0)
    elif instr.op in _POSTFIX or (instr.op == "load_attr" and instr.arg[1] is None):
        key = probing.postfix_key(end_line, end_column)
    elif instr.op in _OPERATORS:
        key = line, column, end_line, end_column
    else:
        return None
    return file.probes.get(key)


def _probing_steps(decoded: Decoded, index: int) -> tuple[Steps, Steps]:
    """Return the steps of an instruction's probe that go before it, and those that go after."""
    if (probe := _probe_of(decoded, index)) is None:
        return (), ()
    under_top, op = (Push(probe), RawInstruction("SWAP", 2)), decoded.instructions[index].op
    if op == "get_iter":
        return (*under_top, RawInstruction("BINARY_OP", BinaryOp.OR)), ()
    begin = (Push(probe), RawInstruction("UNARY_NEGATIVE"), RawInstruction("POP_TOP"))
    see = (*under_top, RawInstruction("BINARY_OP", BinaryOp.MATRIX_MULTIPLY))
    return begin if op.startswith("call") else (), see


def with_ticks(decoded: Decoded) -> Decoded:
    """Return the function with ticks and probes, or as it is if its lines are not counted."""
    found, code = decoded.analysis(starts), decoded.code
    found.note_use()
    if not found.ticks:
        return decoded
    concrete = ConcreteBytecode.from_code(code)
    items, labels = read_items(concrete, code)
    concrete.names.append("visits")
    concrete.consts[:] = [ticking_code(x) if type(x) is CodeType else x for x in concrete.consts]
    real = (each.offset for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    places = {offset: 2 * n + 1 for n, offset in enumerate(real)}  # Each item follows its label.

    def insert(at: int, like: int, steps: Steps) -> None:
        writer = Writer(concrete, items[like])
        if steps:
            writer.add(*steps)
        items[at:at] = writer.items

    for index, instr in reversed(list(enumerate(decoded.instructions))):
        at, (before, after) = places[instr.offset], _probing_steps(decoded, index)
        insert(at + 1, at, after)
        while before and items[at - 2].instrs[0].name in ("PRECALL", "KW_NAMES"):
            at -= 2
        insert(at, at, (*_steps(found.ticks.get(index, []), len(code.co_names)), *before))
    return reassembled(decoded, concrete, items, labels)


def _ticking_code(decoded: Decoded) -> CodeType | None:
    if (code := with_ticks(decoded).code) is decoded.code:
        return None  # The cache must not keep the code itself alive.
    originals.add(code, decoded.code, None)
    return code


def ticking_code(code: CodeType) -> CodeType:
    """Return the code for an inner function that compiled or assembled code makes."""
    file = visits.files.get(code.co_filename)
    return (decode(code).analysis(_ticking_code) if file and file.has_functions else None) or code


def assemble_counted_step(
    decoded: Decoded, index: int, depth: int, nulls: Sequence[int]
) -> CodeType:
    """Assemble a step with its probe, which first ticks if a statement begins there."""
    ticks, names = decoded.analysis(starts).ticks.get(index, []), decoded.code.co_names
    before, after = _probing_steps(decoded, index)
    if ticks or before or after:
        instructions = list(decoded.instructions)
        recipe = instructions[index].recipe
        steps = (*_steps(ticks, len(names)), *before, *recipe.steps, *after)
        instructions[index] = replace(instructions[index], recipe=recipe._replace(steps=steps))
        code = decoded.code.replace(co_names=(*names, "visits"))
        decoded = replace(decoded, code=code, instructions=instructions)
    return assemble_step(decoded, index, depth, nulls)
