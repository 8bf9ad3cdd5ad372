"""Makes the code that dispatch runs as plain Python count the visits of the user's lines."""

import dis
from collections.abc import Sequence
from dataclasses import replace
from types import CodeType

from bytecode import BinaryOp, ConcreteBytecode

from pijit.auto import originals, visits
from pijit.capture.bytecode.assembler import assemble_step
from pijit.capture.bytecode.decoder import VERSION, decode
from pijit.capture.bytecode.editing import Writer, read_items, reassembled
from pijit.capture.bytecode.instructions import Decoded, Push, RawInstruction, Steps
from pijit.capture.bytecode.statements import Ticks, starts


def _steps(ticks: Ticks, name: int) -> Steps:
    """Return the steps of ``line.visits += amount``, given the index of the attribute's name."""
    load = RawInstruction("LOAD_ATTR", name << 1 if VERSION >= (3, 12) else name)
    steps: Steps = ()
    for line, amount in ticks:
        steps += (Push(line), load, Push(amount), RawInstruction("BINARY_OP", BinaryOp.ADD))
        steps += (Push(line), RawInstruction("STORE_ATTR", name))
    return steps


def with_ticks(decoded: Decoded) -> Decoded:
    """Return the function with ticks, or as it is if its lines are not counted."""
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
    for index in sorted(found.ticks, reverse=True):
        at = places[decoded.instructions[index].offset]
        writer = Writer(concrete, items[at])
        writer.add(*_steps(found.ticks[index], len(code.co_names)))
        items[at:at] = writer.items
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
    """Assemble a step, which first ticks if a statement begins at its instruction."""
    if ticks := decoded.analysis(starts).ticks.get(index):
        instructions, names = list(decoded.instructions), decoded.code.co_names
        recipe = instructions[index].recipe
        recipe = recipe._replace(steps=(*_steps(ticks, len(names)), *recipe.steps))
        instructions[index] = replace(instructions[index], recipe=recipe)
        code = decoded.code.replace(co_names=(*names, "visits"))
        decoded = replace(decoded, code=code, instructions=instructions)
    return assemble_step(decoded, index, depth, nulls)
