"""Where a calling convention puts arguments, as offsets in struct call_registers: see abi.h."""

from dataclasses import dataclass

from description import CType, Function

RESULT_INTEGER, RESULT_FLOAT, INTEGERS = 0, 16, 32
INDIRECT, SPREAD = 0x8000, 0x4000


def is_floating(ctype: CType) -> bool:
    if ctype.kind != "STRUCT":
        return ctype.kind == "FLOAT" and ctype.size > 2
    kinds = {is_floating(member.type) for member in ctype.members if member.type}
    assert len(kinds) < 2, f"{ctype.name} would be split between two kinds of register"
    return True in kinds


def result_slot(function: Function) -> int:
    in_floats = function.result.size <= 16 and is_floating(function.result)
    return RESULT_FLOAT if in_floats else RESULT_INTEGER


@dataclass(frozen=True)
class Convention:
    is_arm: bool

    @property
    def floats(self) -> int:
        return INTEGERS + 8 * (8 if self.is_arm else 6)

    @property
    def stack(self) -> int:
        return self.floats + 8 * (8 + 4)

    def is_in_floats(self, slot: int) -> bool:
        return self.floats <= slot % SPREAD < self.stack

    def place_arguments(self, function: Function) -> tuple[list[int], int]:
        """Each argument's slot, and how many words the arguments take on the stack."""
        # On x86-64 a large result is written through a hidden first argument.
        has_hidden = function.result.size > 16 and not self.is_arm
        next_slot = {False: INTEGERS + 8 * has_hidden, True: self.floats}
        end = {False: self.floats, True: self.floats + 8 * 8}
        slots, stack = [], 0
        for ctype in function.params.values():
            indirect = INDIRECT * (self.is_arm and ctype.size > 16)
            size, align = (8, 8) if indirect else (-(-ctype.size // 8) * 8, max(ctype.align, 8))
            floating = ctype.size <= 16 and is_floating(ctype)
            # AArch64 gives each number of a struct its own register.
            members = ctype.members if self.is_arm and floating and ctype.kind == "STRUCT" else ()
            in_registers = 8 * len(members) or size
            if size <= 16 and next_slot[floating] + in_registers <= end[floating]:
                slots.append(next_slot[floating] | indirect | SPREAD * (in_registers > size))
                next_slot[floating] += in_registers
                continue
            # Nor does it go back to a register that was passed over.
            if self.is_arm:
                next_slot[floating] = end[floating]
            stack += -stack % align
            slots.append(self.stack + stack | indirect)
            stack += size
        return slots, stack // 8


CONVENTIONS = {"x86_64": Convention(is_arm=False), "aarch64": Convention(is_arm=True)}
