"""What a code object loads from outside itself, and how it uses each value."""

import dis
import functools
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, Literal, NamedTuple

_NAME_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FROM_DICT_OR_GLOBALS", "LOAD_FROM_DICT_OR_DEREF")
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")

type Usage = Literal["read", "call", "read_item", "store_item", "store_attribute", "increment"]


class NameAccess(NamedTuple):
    """One load of a global or enclosing variable, with the attribute loads that follow it."""

    name: str
    attributes: tuple[str, ...]
    usage: Usage
    key: Any = None
    """The constant of `read_item`, or the attribute of `store_attribute`."""


class Import(NamedTuple):
    module: str
    level: int
    names: tuple[str, ...]


class CodeAnalysis(NamedTuple):
    accesses: tuple[NameAccess, ...]
    imports: tuple[Import, ...]
    strings: tuple[str, ...]
    attribute_names: frozenset[str]
    evaluates_queries: bool
    """It calls a `query` or `eval` method, with which pandas reads the variables named as `@name`."""


class Operand(NamedTuple):
    """A string constant or a variable among the arguments of a call."""

    text: str
    is_variable: bool


class CallAnalysis(NamedTuple):
    arguments: tuple[tuple[Operand, ...], ...]
    """The operands of each argument, in source order."""
    has_variable_callee: bool


def iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iterate_code_objects(constant)


def _get_instructions(code: CodeType) -> list[dis.Instruction]:
    return [instruction for instruction in dis.get_instructions(code) if instruction.opname != "EXTENDED_ARG"]


@functools.lru_cache(maxsize=4096)
def analyze_code(code: CodeType) -> CodeAnalysis:
    accesses, imports, strings = [], [], list[str]()
    names = frozenset(name for nested in iterate_code_objects(code) for name in nested.co_names)
    evaluates_queries = bool(names & {"query", "eval"})
    for nested in iterate_code_objects(code):
        strings += (constant for constant in nested.co_consts if isinstance(constant, str))
        instructions = _get_instructions(nested) if nested.co_names or nested.co_freevars else []
        for index, instruction in enumerate(instructions):
            if instruction.opname in _NAME_LOADS:
                accesses.append(_read_access(instructions, index))
            elif instruction.opname == "IMPORT_NAME":
                level, members = instructions[index - 2].argval, instructions[index - 1].argval
                imports.append(Import(instruction.argval, level, members or ()))
    return CodeAnalysis(tuple(dict.fromkeys(accesses)), tuple(imports), tuple(strings), names, evaluates_queries)


def _read_access(instructions: Sequence[dis.Instruction], start: int) -> NameAccess:
    name, end = instructions[start].argval, start + 1
    while instructions[end].opname == "LOAD_ATTR":
        end += 1
    access = NameAccess(name, tuple(load.argval for load in instructions[start + 1 : end]), "read")
    first, *rest = instructions[end : end + 2]
    last_load = instructions[end - 1]
    if first.opname == "PUSH_NULL" or (last_load.opname in ("LOAD_GLOBAL", "LOAD_ATTR") and (last_load.arg or 0) & 1):
        return access._replace(usage="call")
    if first.opname == "STORE_ATTR":
        return access._replace(usage="store_attribute", key=first.argval)
    if rest and (first.opname, first.arg, rest[0].opname) == ("COPY", 1, "LOAD_ATTR"):
        # `x.n += 1`, unless the copy serves another construct.
        stores = (later.argval for later in instructions[end:] if later.opname == "STORE_ATTR")
        return access._replace(usage="store_attribute", key=rest[0].argval) if rest[0].argval in stores else access
    if rest and first.opname in _CONSTANT_LOADS and (rest[0].opname, rest[0].argrepr) == ("BINARY_OP", "[]"):
        return access._replace(usage="read_item", key=first.argval)
    return access._replace(usage=_find_store(instructions, end, access))


def _find_store(instructions: Sequence[dis.Instruction], start: int, access: NameAccess) -> Usage:
    """Recognize `x[key] = value`, `x[key] += value` and `x += value`, where the next operand may be any expression."""
    depth = 0
    for index in range(start, len(instructions) - 1):
        instruction, following = instructions[index], instructions[index + 1]
        if depth == 1:
            is_augmented = (instruction.opname, instruction.arg, following.opname, following.arg) == ("COPY", 2) * 2
            if instruction.opname == "STORE_SUBSCR" or is_augmented:
                return "store_item"
            is_stored_back = following.opname in ("STORE_GLOBAL", "STORE_DEREF") and following.argval == access.name
            if instruction.opname == "BINARY_OP" and is_stored_back and not access.attributes:
                return "increment"
        depth += dis.stack_effect(instruction.opcode, instruction.arg)
        if depth <= 0 or instruction.jump_target is not None:
            break
    return "read"


@functools.lru_cache(maxsize=4096)
def analyze_call(code: CodeType, offset: int) -> CallAnalysis:
    *earlier, call = (instruction for instruction in _get_instructions(code) if instruction.offset <= offset)
    argument_count = 2 if call.opname == "CALL_FUNCTION_EX" else (call.arg or 0) + (call.opname == "CALL_KW")
    arguments: list[tuple[Operand, ...]] = []
    operands: list[Operand] = []
    depth = 0
    # Going backwards, an argument is complete once its instructions have pushed one value.
    while len(arguments) < argument_count and earlier:
        instruction = earlier.pop()
        effect = dis.stack_effect(instruction.opcode, instruction.arg)
        if instruction.opname == "LOAD_CONST" and isinstance(instruction.argval, str):
            loads = [Operand(instruction.argval, is_variable=False)]
        elif instruction.opname in _NAME_LOADS or "LOAD_FAST" in instruction.opname:
            names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            loads = [Operand(name, is_variable=True) for name in reversed(names)]
        else:
            loads = []
        for load, share in zip(loads, (1, 1), strict=True) if len(loads) == 2 else [(next(iter(loads), None), effect)]:
            operands[:0] = [load] if load else []
            if (depth := depth + share) >= 1:
                arguments.insert(0, tuple(operands))
                operands, depth = [], 0
    # A global or a method is the same at each call. A variable or a subscript need not be.
    is_variable = len(earlier) > 1 and earlier[-1].opname == "PUSH_NULL" and earlier[-2].opname != "LOAD_ATTR"
    return CallAnalysis(tuple(arguments[-argument_count:]), is_variable)
