"""std::hash of a string in each library, so that a lookup can go straight to its bucket."""

from __future__ import annotations

import struct

MASK = 2**64 - 1
K0, K1, K2, K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557


def mix(value: int) -> int:
    value &= MASK
    return value ^ value >> 47


def murmur(data: bytes) -> int:
    """libstdc++ on a 64-bit little-endian machine."""
    factor = 0xC6A4A7935BD1E995
    whole = len(data) // 8
    state = (0xC70F6907 ^ len(data) * factor) & MASK
    for word in struct.unpack_from(f"<{whole}Q", data):
        state = (state ^ mix(word * factor) * factor) * factor & MASK
    if len(data) % 8:
        state = (state ^ int.from_bytes(data[8 * whole :], "little")) * factor & MASK
    return mix(mix(state) * factor)


def rotate(value: int, shift: int) -> int:
    value &= MASK
    return (value >> shift | value << 64 - shift) & MASK


def pair(first: int, second: int) -> int:
    factor = 0x9DDFEA08EB382D69
    return mix((second ^ mix((first ^ second) * factor)) * factor) * factor & MASK


def city_range(size: int) -> int:
    return sum(size > most for most in (0, 3, 8, 16, 32, 64))


def city(data: bytes) -> int | None:
    """libc++ on a 64-bit little-endian machine, for up to 64 bytes."""
    size = len(data)

    def at(offset: int, width: int = 8) -> int:
        return int.from_bytes(data[offset : offset + width], "little")

    if size == 0:
        return K2
    if size < 4:
        return mix((data[0] + (data[size >> 1] << 8)) * K2 ^ (size + (data[-1] << 2)) * K3) * K2 & MASK
    if size <= 8:
        return pair(size + (at(0, 4) << 3 & 0xFFFFFFFF), at(size - 4, 4))
    if size <= 16:
        return pair(at(0), rotate(at(size - 8) + size, size)) ^ at(size - 8)
    if size <= 32:
        a, b, c, d = at(0) * K1, at(8), at(size - 8) * K2, at(size - 16) * K0
        return pair(rotate(a - b, 43) + rotate(c, 30) + d, a + rotate(b ^ K3, 20) - c + size)
    if size > 64:
        return None

    def half(a: int, z: int, second: int, third: int) -> tuple[int, int]:
        b, c = rotate(a + z, 52), rotate(a, 37) + rotate(a + second, 7)
        a += second + third
        return a + z, b + rotate(a, 31) + c

    vf, vs = half(at(0) + (size + at(size - 16)) * K0, at(24), at(8), at(16))
    wf, ws = half(at(16) + at(size - 32), at(24) + at(size - 8), at(size - 24), at(size - 16))
    return mix(mix((vf + ws) * K2 + (wf + vs) * K0) * K0 + vs) * K2 & MASK
