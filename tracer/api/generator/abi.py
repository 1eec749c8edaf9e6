"""Where the x86-64 calling convention puts arguments, as offsets in struct call_registers."""

from description import CType, Function

RESULT_INTEGER, RESULT_FLOAT, INTEGERS, FLOATS, STACK = 0, 16, 32, 80, 176


def is_floating(ctype: CType) -> bool:
    if ctype.kind != "STRUCT":
        return ctype.kind == "FLOAT" and ctype.size > 2
    kinds = {is_floating(member.type) for member in ctype.members if member.type}
    assert len(kinds) < 2, f"{ctype.name} would be split between two kinds of register"
    return True in kinds


def result_slot(function: Function) -> int:
    in_floats = function.result.size <= 16 and is_floating(function.result)
    return RESULT_FLOAT if in_floats else RESULT_INTEGER


def place_arguments(function: Function) -> tuple[list[int], int]:
    """Each argument's slot, and how many words the arguments take on the stack."""
    # A large result is written through a hidden first argument.
    next_slot = {False: INTEGERS + 8 * (function.result.size > 16), True: FLOATS}
    end = {False: INTEGERS + 6 * 8, True: FLOATS + 8 * 8}
    slots, stack = [], 0
    for ctype in function.params.values():
        size = -(-ctype.size // 8) * 8
        floating = size <= 16 and is_floating(ctype)
        if size <= 16 and next_slot[floating] + size <= end[floating]:
            slots.append(next_slot[floating])
            next_slot[floating] += size
        else:
            stack += -stack % max(ctype.align, 8)
            slots.append(STACK + stack)
            stack += size
    return slots, stack // 8
