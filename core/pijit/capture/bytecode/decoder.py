"""Decodes CPython 3.11 to 3.15. With the assembler, this is the only code that knows versions."""

import dis
import opcode
import sys
import weakref
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

from pijit.auto.originals import original_of
from pijit.capture.bytecode.instructions import (
    EXHAUSTED,
    NULL,
    SYMBOLS,
    Decoded,
    Handler,
    Instr,
    Position,
    Push,
    RawInstruction,
    Recipe,
    Steps,
)

VERSION = sys.version_info[:2]
SUPPORTED = sys.implementation.name == "cpython" and (3, 11) <= VERSION <= (3, 15)

# Which side of a callable its NULL goes.
BEFORE, AFTER = "before", "after"
_NULL_SIDE = AFTER if VERSION >= (3, 13) else BEFORE
_ITERATOR_SLOTS = 2 if VERSION >= (3, 15) else 1
NAMES_ON_STACK = None
"""In the argument of ``call``: the keywords' names are a tuple on top of the stack."""

_OPERATORS = {symbol: name for name, symbol in SYMBOLS.items()}
_CONVERSIONS = (None, str, repr, ascii)
_FUNCTION_PARTS = {1: "__defaults__", 2: "__kwdefaults__", 4: "__annotations__", 8: "__closure__"}
_INVISIBLE = {"NOP", "RESUME", "EXTENDED_ARG", "NOT_TAKEN", "PRECALL", "KW_NAMES", "COPY_FREE_VARS"}
_TESTS_TRUTH = ("POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE", "UNARY_NOT")

# Instructions that need only a new name, and keep their numeric argument.
_RENAMED = {
    "LOAD_FAST": "load_local",
    "LOAD_FAST_CHECK": "load_local",
    "LOAD_FAST_BORROW": "load_local",
    "LOAD_CLOSURE": "load_local",
    "LOAD_FAST_AND_CLEAR": "take_local",
    "STORE_FAST": "store_local",
    "DELETE_FAST": "delete_local",
    "LOAD_DEREF": "load_cell",
    "STORE_DEREF": "store_cell",
    "DELETE_DEREF": "delete_cell",
    "BINARY_SUBSCR": "get_item",
    "STORE_SUBSCR": "set_item",
    "DELETE_SUBSCR": "delete_item",
    "BINARY_SLICE": "get_slice",
    "STORE_SLICE": "set_slice",
    "IS_OP": "is",
    "CONTAINS_OP": "contains",
    "RETURN_VALUE": "return",
    "RETURN_GENERATOR": "make_generator",
    "YIELD_VALUE": "yield",
    "RAISE_VARARGS": "raise",
    "JUMP_FORWARD": "jump",
    "JUMP_BACKWARD": "jump",
    "JUMP_BACKWARD_NO_INTERRUPT": "jump",
    **{
        name: name.lower()
        for name in """
        COPY SWAP PUSH_NULL MAKE_CELL TO_BOOL BUILD_TUPLE BUILD_LIST BUILD_SET BUILD_MAP
        BUILD_CONST_KEY_MAP BUILD_SLICE BUILD_STRING LIST_APPEND LIST_EXTEND LIST_TO_TUPLE SET_ADD
        SET_UPDATE MAP_ADD DICT_UPDATE DICT_MERGE UNPACK_SEQUENCE UNPACK_EX GET_LEN MATCH_SEQUENCE
        MATCH_MAPPING MATCH_KEYS MATCH_CLASS PUSH_EXC_INFO POP_EXCEPT CHECK_EXC_MATCH BEFORE_WITH
        """.split()  # noqa: SIM905
    },
}
# Instructions whose argument becomes the name that it stands for.
_NAMED = {
    "STORE_GLOBAL": "store_global",
    "DELETE_GLOBAL": "delete_global",
    "STORE_ATTR": "store_attr",
    "DELETE_ATTR": "delete_attr",
    "IMPORT_NAME": "import_name",
    "IMPORT_FROM": "import_from",
}
# Instructions that always have the same argument.
_FIXED: dict[str, tuple[str, Any]] = {
    "POP_TOP": ("pop", 1),
    "POP_ITER": ("pop", _ITERATOR_SLOTS),
    "END_SEND": ("end_send", _ITERATOR_SLOTS),
    "UNARY_NEGATIVE": ("unary", "neg"),
    "UNARY_POSITIVE": ("unary", "pos"),
    "INTRINSIC_UNARY_POSITIVE": ("unary", "pos"),
    "INTRINSIC_LIST_TO_TUPLE": ("list_to_tuple", None),
    "UNARY_INVERT": ("unary", "invert"),
    "LOAD_ASSERTION_ERROR": ("load_const", AssertionError),
    "LOAD_BUILD_CLASS": ("load_builtin", "__build_class__"),
    "FORMAT_SIMPLE": ("format", (None, False)),
    "FORMAT_WITH_SPEC": ("format", (None, True)),
    "GET_YIELD_FROM_ITER": ("get_iter", 1),
}


class _Translation(NamedTuple):
    """One decoded instruction, before it is given a position and a target."""

    op: str
    arg: Any = None
    recipe: Recipe | None = None
    """None if the CPython instruction itself will do."""


class _Context(NamedTuple):
    """A CPython instruction's place among those of its code object."""

    code: CodeType
    real: list[dis.Instruction]
    at: int

    def find(self, step: int) -> int:
        """Return the index of the next (``step`` 1) or previous (-1) instruction."""
        index = self.at + step
        while self.real[index].opname == "EXTENDED_ARG":
            index += step
        return index

    def neighbour(self, step: int) -> dis.Instruction:
        return self.real[self.find(step)]


def call_steps(count: int) -> tuple[RawInstruction, ...]:
    """Return the steps that call what lies under ``count + 1`` arguments. They need no NULL."""
    if VERSION == (3, 11):
        return RawInstruction("PRECALL", count), RawInstruction("CALL", count)
    return (RawInstruction("CALL", count),)


def forward_jump(condition: bool) -> str:
    """Return the name of the instruction that pops a bool, and jumps if it is ``condition``."""
    return f"POP_JUMP{'_FORWARD' if VERSION == (3, 11) else ''}_IF_{str(condition).upper()}"


_TO_BOOL = (RawInstruction("TO_BOOL"),) if VERSION >= (3, 13) else ()


def _load_by_name(i: dis.Instruction, _: _Context) -> list[_Translation]:
    """Translate the load of a global or an attribute, which pushes a NULL too for a callee."""
    assert i.arg is not None
    if VERSION == (3, 11) and i.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        load, is_callee = RawInstruction("LOAD_ATTR", i.arg), i.opname == "LOAD_METHOD"
    else:
        load, is_callee = RawInstruction(i.opname, i.arg & ~1), bool(i.arg & 1)
    if not is_callee:
        return [_Translation(load.name.lower(), (i.argval, None), Recipe((load,)))]
    steps: Steps = (load, Push(NULL))
    if _NULL_SIDE == BEFORE:
        steps += (RawInstruction("SWAP", 2),)
    return [_Translation(load.name.lower(), (i.argval, _NULL_SIDE), Recipe(steps))]


def _call(i: dis.Instruction, context: _Context) -> list[_Translation]:
    assert i.arg is not None
    if i.opname == "CALL_KW":
        return [_Translation("call", (i.arg, NAMES_ON_STACK), Recipe((_raw(i),), i.arg + 3))]
    if VERSION == (3, 11):
        context = context._replace(at=context.find(-1))  # Step over PRECALL.
    before, names, steps = context.neighbour(-1), (), call_steps(i.arg)
    if before.opname == "KW_NAMES" and before.arg is not None:
        names = context.code.co_consts[before.arg]
        steps = (RawInstruction("KW_NAMES", before.arg), *steps)
    return [_Translation("call", (i.arg, names), Recipe(steps, i.arg + 2))]


def _call_unpacked(i: dis.Instruction, _: _Context) -> list[_Translation]:
    has_keyword_slot = i.arg is None or bool(i.arg & 1)
    operands = 4 if has_keyword_slot else 3
    return [_Translation("call_unpacked", has_keyword_slot, Recipe((_raw(i),), operands))]


def _branch(i: dis.Instruction, _: _Context) -> list[_Translation]:
    if i.opname.endswith("NONE"):
        return [_Translation("branch_none", "NOT_NONE" not in i.opname)]
    when = "TRUE" in i.opname
    if i.opname.endswith("OR_POP"):
        return [_Translation("branch_or_pop", when)]
    jump = RawInstruction(forward_jump(when), 0)
    return [_Translation("branch", when, Recipe((*_TO_BOOL, jump)))]


def _compare(i: dis.Instruction, context: _Context) -> list[_Translation]:
    # A jump tests truth itself, which keeps a comparison of arrays inside the graph.
    to_bool = "bool(" in i.argrepr and context.neighbour(1).opname not in _TESTS_TRUTH
    return [_Translation("compare", (_OPERATORS[i.argval], to_bool))]


def _binary(i: dis.Instruction, _: _Context) -> list[_Translation]:
    if i.argrepr == "[]":
        return [_Translation("get_item")]
    name, in_place = _OPERATORS[i.argrepr.removesuffix("=")], i.argrepr.endswith("=")
    return [_Translation("binary", (name, in_place))]


def _get_iter(i: dis.Instruction, _: _Context) -> list[_Translation]:
    padding = [Push(NULL)] * (_ITERATOR_SLOTS - 1)
    steps: Steps = (Push(iter), RawInstruction("SWAP", 2), *call_steps(0), *padding)
    return [_Translation("get_iter", _ITERATOR_SLOTS, Recipe(steps))]


def _for_iter(i: dis.Instruction, _: _Context) -> list[_Translation]:
    pops = int(VERSION < (3, 14))
    steps: Steps = (
        Push(next),
        RawInstruction("COPY", _ITERATOR_SLOTS + 1),
        Push(EXHAUSTED),
        *call_steps(1),
        RawInstruction("COPY", 1),
        Push(EXHAUSTED),
        RawInstruction("IS_OP", 0),
        RawInstruction(forward_jump(True), 0),
    )
    recipe = Recipe(steps, on_jump=(RawInstruction("POP_TOP"),) * (1 + pops))
    return [_Translation("for_iter", (_ITERATOR_SLOTS, pops), recipe)]


def _self_or_null(self: object = NULL) -> object:
    return self


def _load_special(i: dis.Instruction, _: _Context) -> list[_Translation]:
    steps: Steps = (_raw(i), Push(_self_or_null), RawInstruction("SWAP", 2), *call_steps(0))
    return [_Translation("load_special", i.argrepr, Recipe(steps))]


def _call_exit(exit: Any, self: object, error: BaseException) -> object:
    details = type(error), error, error.__traceback__
    return exit(*details) if self is NULL else exit(self, *details)


def _with_except(i: dis.Instruction, _: _Context) -> list[_Translation]:
    if VERSION < (3, 14):
        return [_Translation("with_except", 1)]
    steps: Steps = (
        Push(_call_exit),
        RawInstruction("COPY", 6),
        RawInstruction("COPY", 6),
        RawInstruction("COPY", 4),
        *call_steps(2),
    )
    return [_Translation("with_except", 2, Recipe(steps))]


def _superinstruction(i: dis.Instruction, _: _Context) -> list[_Translation]:
    """Split a superinstruction, such as ``LOAD_FAST_LOAD_FAST``, in two."""
    assert i.arg is not None
    ops = [f"{word.lower()}_local" for word in i.opname.split("_") if word in ("LOAD", "STORE")]
    return [_Translation(ops[0], i.arg >> 4), _Translation(ops[1], i.arg & 15)]


def _function_parts(flags: int | None) -> tuple[str, ...]:
    """Return the attributes that ``MAKE_FUNCTION``'s flags name, from the top of the stack down."""
    parts = _FUNCTION_PARTS | {16: "__annotate__"}
    return tuple(parts[bit] for bit in sorted(parts, reverse=True) if bit & (flags or 0))


def _constant(i: dis.Instruction, _: _Context) -> list[_Translation]:
    value = i.argval
    if i.opname == "LOAD_COMMON_CONSTANT":
        value = vars(opcode)["_common_constants"][i.arg]
    if i.opname == "RETURN_CONST":
        return [_Translation("load_const", value), _Translation("return")]
    return [_Translation("load_const", value)]


_SPECIAL: dict[str, Callable[[Any, _Context], list[_Translation]]] = {
    **dict.fromkeys(["LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"], _load_by_name),
    **dict.fromkeys(["LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"], _constant),
    **{name: _branch for name in dis.opmap if "JUMP" in name and "_IF_" in name},
    **{name: _superinstruction for name in dis.opmap if name.count("_FAST") == 2},
    "RETURN_CONST": _constant,
    "CALL": _call,
    "CALL_KW": _call,
    "CALL_FUNCTION_EX": _call_unpacked,
    "COMPARE_OP": _compare,
    "BINARY_OP": _binary,
    "GET_ITER": _get_iter,
    "FOR_ITER": _for_iter,
    "LOAD_SPECIAL": _load_special,
    "WITH_EXCEPT_START": _with_except,
    "UNARY_NOT": lambda i, _: [_Translation("not", None, Recipe((*_TO_BOOL, _raw(i))))],
    "SEND": lambda i, _: [_Translation("send", (_ITERATOR_SLOTS, int(VERSION == (3, 11))))],
    # Its argument would restore an offset that belongs to another code object.
    "RERAISE": lambda i, _: [
        _Translation("reraise", None, Recipe((RawInstruction("RERAISE", 0),)))
    ],
    "FORMAT_VALUE": lambda i, _: [
        _Translation("format", (_CONVERSIONS[i.arg & 3], bool(i.arg & 4)))
    ],
    "CONVERT_VALUE": lambda i, _: [_Translation("convert", _CONVERSIONS[i.arg])],
    "MAKE_FUNCTION": lambda i, _: [_Translation("make_function", _function_parts(i.arg))],
    "SET_FUNCTION_ATTRIBUTE": lambda i, _: [
        _Translation("set_function_part", _function_parts(i.arg)[0])
    ],
}


def _raw(i: dis.Instruction) -> RawInstruction:
    return RawInstruction(i.opname, i.arg)


def _translate(context: _Context) -> list[_Translation]:
    """Translate one CPython instruction into none, one or two of pijit's."""
    i = context.real[context.at]
    name = i.argrepr if i.opname.startswith("CALL_INTRINSIC") else i.opname
    if name in _INVISIBLE or (name == "TO_BOOL" and context.neighbour(1).opname in _TESTS_TRUTH):
        return []
    if name in _SPECIAL:
        return _SPECIAL[name](i, context)
    if name in _RENAMED:
        return [_Translation(_RENAMED[name], i.arg)]
    if name in _NAMED:
        return [_Translation(_NAMED[name], i.argval)]
    return [_Translation(*_FIXED.get(name, ("unknown", name)))]


def _position(i: dis.Instruction, previous: Position) -> Position:
    at = i.positions
    if at is None or not at.lineno:
        return previous
    return Position(at.lineno, at.end_lineno or at.lineno, at.col_offset, at.end_col_offset)


def _handlers(
    code: CodeType, real: list[dis.Instruction], index_of: dict[int, int]
) -> dict[int, Handler]:
    """Return the exception handler of each offset that has one."""
    by_offset = {}
    # From 3.12 a generator is wrapped in a handler of the interpreter's, which is no ``try``.
    internal = {i.offset for i in real if i.argrepr == "INTRINSIC_STOPITERATION_ERROR"}
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        if entry.target not in internal:
            handler = Handler(index_of[entry.target], entry.depth, entry.lasti)
            by_offset.update(dict.fromkeys(range(entry.start, entry.end, 2), handler))
    return by_offset


def _decode(code: CodeType) -> list[Instr]:
    real = list(dis.get_instructions(code))
    instructions: list[Instr] = []
    index_of: dict[int, int] = {}
    position = Position(code.co_firstlineno, code.co_firstlineno, None, None)
    start: int | None = None
    for index, i in enumerate(real):
        index_of[i.offset] = len(instructions)
        position, start = _position(i, position), i.offset if start is None else start
        target = i.argval if i.opcode in dis.hasjrel else None
        for op, arg, recipe in _translate(_Context(code, real, index)):
            recipe = recipe or Recipe((_raw(i),))
            instructions.append(Instr(op, arg, i.offset, start, position, recipe, target))
            start = None
    handlers = _handlers(code, real, index_of)
    # An exhausted loop skips the instructions that would clean up after it.
    skipped = {(3, 11): 0, (3, 13): 2}.get(VERSION, 1)
    for instr in instructions:
        instr.handler = handlers.get(instr.offset)
        if instr.target is not None:
            instr.target = index_of[instr.target]
            if instr.op == "for_iter":
                instr.target += skipped
    return instructions


_cache: dict[int, tuple[weakref.ref[CodeType], list[Instr], dict[Any, Any]]] = {}


def decode(code: CodeType) -> Decoded:
    """Decode a code object. The cache goes by identity, as code from two files can be equal."""
    code = original_of(code)
    key = id(code)
    if key not in _cache:
        # A callback written in Python would swallow an interrupt.
        watcher = weakref.ref(code, partial(_cache.pop, key))
        _cache[key] = (watcher, _decode(code), {})
    cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
    _, instructions, analyses = _cache[key]
    return Decoded(code, instructions, code.co_varnames + cells + code.co_freevars, analyses)
