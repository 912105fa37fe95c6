"""Carries out a RISC-V function's first instruction in the target's place.

gdb gets past a breakpoint by taking it out, stepping and putting it back, which costs more than the hit. Most
functions begin by moving the stack pointer or loading a constant, and that is one write to a register.
"""

from __future__ import annotations

from typing import NamedTuple

# As the remote protocol numbers them.
STACK_POINTER, PC = 2, 32


class Addition(NamedTuple):
    """`x[result] = x[source] + constant`, in an instruction of `length` bytes."""

    result: int
    source: int
    constant: int
    length: int


def signed(value: int, bits: int) -> int:
    return (value ^ 1 << bits - 1) - (1 << bits - 1)


def decode(code: bytes, address: int) -> Addition | None:
    """None for any instruction that does more than that."""
    word = int.from_bytes(code, "little")
    result = word >> 7 & 31
    if not result:
        return None
    if word & 3 == 3:
        upper = signed(word & 0xFFFFF000, 32)
        if word & 0x707F == 0x13:  # addi
            return Addition(result, word >> 15 & 31, signed(word >> 20, 12), 4)
        if word & 0x7F == 0x37:  # lui
            return Addition(result, 0, upper, 4)
        if word & 0x7F == 0x17:  # auipc
            return Addition(result, 0, address + upper, 4)
        return None
    low, top = word >> 2 & 31, word >> 12 & 1
    small = signed(top << 5 | low, 6)
    if word & 0xE003 == 0x0001:  # c.addi
        return Addition(result, result, small, 2)
    if word & 0xE003 == 0x4001:  # c.li
        return Addition(result, 0, small, 2)
    if word & 0xE003 == 0x6001 and small and result == STACK_POINTER:  # c.addi16sp
        bits = top << 9 | (low & 6) << 6 | (low & 8) << 3 | (low & 1) << 5 | low & 16
        return Addition(result, result, signed(bits, 10), 2)
    if word & 0xE003 == 0x6001 and small:  # c.lui
        return Addition(result, 0, small << 12, 2)
    if word & 0xF003 == 0x8002 and low:  # c.mv
        return Addition(result, low, 0, 2)
    return None
