"""Keys as Python values that compare field by field: from the process's memory, and from the caller's text."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gdb

from gdb_runtime import Refused
from value_memory import (
    Memory,
    address_of,
    char_size,
    data_fields,
    is_character,
    is_libcxx,
    is_signed,
    is_string,
    plain,
    size_of,
    template_name,
    unreferenced,
)

INTEGERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_PTR)
MAX_KEY_BYTES = 1 << 20
LITERAL = r'"(?:[^"\\]|\\.)*"'
# A number, the bytes of a string, or a tuple of these.
Key = Any
if TYPE_CHECKING:
    Evaluate = Callable[[str], gdb.Value]


def is_c_string(kind: gdb.Type) -> bool:
    return kind.code in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_ARRAY) and is_character(kind.target())


def members(kind: gdb.Type) -> list[tuple[str, gdb.Type, int, int]]:
    """The name, type, bit offset and bit width (0 for a whole one) of each part, in the order of a `{…}`."""
    if kind.code == gdb.TYPE_CODE_ARRAY:
        item = plain(kind.target())
        return [("", item, 8 * offset, 0) for offset in range(0, kind.sizeof, size_of(item))]
    parts = []
    for field in data_fields(kind):
        inner = plain(field.type)
        is_wrapped = field.name == "__base_" or template_name(kind) == "array" and not is_c_string(inner)
        if field.is_base_class or is_wrapped:
            parts += [(name, part, field.bitpos + bit, width) for name, part, bit, width in members(inner)]
        else:
            parts.append((field.name or "", inner, field.bitpos, field.bitsize))
    return parts[::-1] if template_name(kind) == "tuple" and not is_libcxx(kind) else parts


def reader(kind: gdb.Type, memory: Memory) -> Callable[[int], Key]:
    """A function from an address to the key there. It leaves out padding."""
    size = size_of(kind)
    if is_string(kind):

        def read_string(address: int) -> bytes:
            data, length = memory.string(kind, address)
            if length > MAX_KEY_BYTES:
                raise Refused(f"A key claims {length} characters. The limit is {MAX_KEY_BYTES}.")
            return memory.read(data, length * char_size(kind))

        return read_string
    if is_c_string(kind) and kind.code == gdb.TYPE_CODE_ARRAY:
        return lambda address: memory.read(address, size).partition(b"\0")[0]
    if is_c_string(kind):
        return lambda address: (
            memory.word_at(address) and memory.c_string(memory.word_at(address), MAX_KEY_BYTES)
        )
    if kind.code in INTEGERS:
        signed = is_signed(kind)
        return lambda address: memory.integer(address, size, signed)
    if kind.code == gdb.TYPE_CODE_FLT and size in (4, 8):
        code = memory.order + ("f" if size == 4 else "d")
        return lambda address: struct.unpack(code, memory.read(address, size))[0]
    if kind.code not in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_ARRAY):
        raise Refused(f"Keys of type {kind} cannot be compared. Use enumerate.")
    parts = [member_reader(part, bit, width, memory) for _, part, bit, width in members(kind)]
    return lambda address: tuple(part(address) for part in parts)


def member_reader(kind: gdb.Type, bit: int, width: int, memory: Memory) -> Callable[[int], Key]:
    if not width:
        read = reader(kind, memory)
        return lambda address: read(address + bit // 8)
    size = (bit % 8 + width + 7) // 8
    shift = bit % 8 if memory.is_little else 8 * size - bit % 8 - width
    sign = 1 << width - 1 if is_signed(kind) else 0
    return lambda address: (
        ((memory.integer(address + bit // 8, size, False) >> shift) % (1 << width) ^ sign) - sign
    )


def parse(text: str, kind: gdb.Type, memory: Memory, evaluate: Evaluate) -> Key:
    text = text.strip()
    if is_string(kind) or is_c_string(kind):
        return parse_string(text, kind, memory, evaluate)
    if kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_ARRAY):
        return parse_struct(text, kind, memory, evaluate)
    if kind.code == gdb.TYPE_CODE_ENUM:
        for field in kind.fields():
            if (
                f"::{field.name}".endswith(f"::{text}")
                or text == f"{kind.name}::{field.name.split('::')[-1]}"
            ):
                return field.enumval % (1 << 8 * kind.sizeof) if not is_signed(kind) else field.enumval
    # gdb cannot cast in these two ways, and the key's type is known anyway.
    wrapped = re.fullmatch(r"(?:[\w:]*\{(.*)\}|(?!sizeof)[\w:]+\((.*)\))", text)
    value = unreferenced(evaluate(wrapped[1] or wrapped[2] or "0" if wrapped else text))
    given = plain(value.type).code
    if given not in (*INTEGERS, gdb.TYPE_CODE_FLT):
        raise Refused(f"The keys are of type {kind}, and {text} is a {value.type}.")
    if kind.code == gdb.TYPE_CODE_FLT:
        return float(value.cast(kind))
    number = float(value) if given == gdb.TYPE_CODE_FLT else int(value)
    # As in C++, -1 is the largest unsigned number. A number that does not fit matches no key.
    is_wrapped = not is_signed(kind) and -(1 << 8 * kind.sizeof - 1) <= number < 0
    return number + (1 << 8 * kind.sizeof) if is_wrapped else number


def parse_string(text: str, kind: gdb.Type, memory: Memory, evaluate: Evaluate) -> bytes:
    literal = re.fullmatch(
        rf"(?:\(?(?:std::)?string(?:_view)?[(){{]\s*)?(?:u8|[LuU])?({LITERAL})(?:sv?|\s*[)}}])?", text
    )
    if literal:
        data = literal[1][1:-1].encode().decode("unicode_escape")
        raw = b"".join(c.encode("latin-1" if ord(c) < 256 else "utf-8") for c in data)
    else:
        raw = string_value(text, memory, evaluate)
    width = char_size(kind) if is_string(kind) else 1
    if width == 1:
        return raw
    return raw.decode(errors="replace").encode(f"utf-{8 * width}-{'le' if memory.is_little else 'be'}")


def string_value(text: str, memory: Memory, evaluate: Evaluate) -> bytes:
    """What the expression holds. Text that is no expression of a string stands for itself."""
    try:
        value = unreferenced(evaluate(text))
        kind = plain(value.type)
        if is_string(kind) or is_c_string(kind):
            held = reader(kind, memory)(address_of(value))
            if isinstance(held, bytes):
                return held
    except (gdb.error, Refused):
        pass
    return (text[1:-1] if re.fullmatch("'.*'", text) else text).encode()


def parse_struct(text: str, kind: gdb.Type, memory: Memory, evaluate: Evaluate) -> Key:
    parts = members(kind)
    usage = f"A key of type {kind} is written {{{', '.join(name or '…' for name, *_ in parts)}}}"
    name = r"[\w:]+(?:<.*?>)?"
    listed = re.fullmatch(rf"(?:\(\s*{name}\s*\)|{name})?\s*\{{(.*)\}}|{name}\((.*)\)", text, re.DOTALL)
    if listed:
        items = split_list(listed[1] or listed[2] or "")
    else:
        cast = re.fullmatch(rf"\(\s*{name}\s*\)\s*([-\w\"'(].*)", text)
        try:
            value = unreferenced(evaluate(cast[1] if cast else text))
            if plain(value.type).tag == kind.tag:
                return reader(kind, memory)(address_of(value))
        except gdb.error:
            if len(parts) != 1:
                raise
        items = [cast[1] if cast else text]
    if len(items) != len(parts):
        raise Refused(f"{usage}, with {len(parts)} fields, not {len(items)}.")
    texts = {}
    for index, item in enumerate(items):
        named = re.fullmatch(r"\.?(\w+)\s*(?:=(?!=)|:(?!:))(.*)", item.strip(), re.DOTALL)
        places = [at for at, part in enumerate(parts) if named and part[0] == named[1]]
        if named and not places:
            raise Refused(f"{usage}. It has no field {named[1]}.")
        texts[places[0] if places else index] = named[2] if named else item
    if len(texts) != len(parts):
        raise Refused(f"{usage}, with each field once.")
    return tuple(parse(texts[index], part[1], memory, evaluate) for index, part in enumerate(parts))


def split_list(text: str) -> list[str]:
    items, depth = [""], 0
    for token in re.findall(rf"{LITERAL}|'(?:[^'\\]|\\.)*'|.", text, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return [item for item in items if item.strip()]
