"""Places, types and values, as hooks need them."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gdb

from gdb_runtime import Refused, printed
from value_memory import is_character, is_little_endian, is_signed, pointer_size
from value_preview import Preview

MAX_FIELDS = 20_000
MAX_STRING = 64
MAX_TEXT = 200
WHOLE_NUMBERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_ENUM)
POINTERS = (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)

Json = dict[str, Any]


class Convention(NamedTuple):
    """Where whole numbers are at a function's first instruction, and after its return."""

    arguments: list[str]
    result: str
    # None where the return address is on the stack.
    link: str | None


def word_size() -> int:
    return int(gdb.parse_and_eval("$sp").type.sizeof) if gdb.selected_thread() else pointer_size()


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


@functools.lru_cache(maxsize=4096)
def symbol_at(address: int) -> tuple[str, int] | None:
    """The name and the offset."""
    told = printed(f"info symbol {address:#x}")
    found = re.match(r"(.+?)(?: \+ (\d+))? in section ", told)
    return (found[1], int(found[2] or 0)) if found else None


def name_of(address: int) -> str | None:
    found = symbol_at(address)
    return found and (f"{found[0]}+{found[1]:#x}" if found[1] else found[0])


def block_of_function(address: int) -> Any:
    """The innermost function at the address, which may be an inlined one."""
    try:
        block = gdb.block_for_pc(address)
    except RuntimeError:
        return None
    while block and not block.function:
        block = block.superblock
    return block


@functools.lru_cache(maxsize=4096)
def site_before(address: int) -> Json | None:
    """Of the instruction that ends at the address: a call, a load or a store."""
    if not address:
        return None
    block, line = block_of_function(address - 1), gdb.find_pc_line(address - 1)
    function = block.function.print_name if block else (symbol_at(address - 1) or [None])[0]
    file = line.symtab.fullname() if line.symtab else None
    return {"address": address, "function": function, "file": file, "line": line.line or None}


def forget_names() -> None:
    symbol_at.cache_clear()
    site_before.cache_clear()


def part_of(value: Any, member: str, index: str) -> Any:
    kind = value.type.strip_typedefs()
    if member and kind.has_key(member) and kind[member].bitsize:
        raise Refused(f"`{member}` is a bit field, which has no address. Name the struct that holds it.")
    if index and kind.code == gdb.TYPE_CODE_ARRAY and kind.sizeof and int(index) > kind.range()[1]:
        raise Refused(f"The index {index} is past the end of {value.type}.")
    return value[member] if member else value[int(index)]


def look_up(name: str) -> Any:
    """The value of a symbol or a part of one. A local of the selected frame must not hide a global."""
    head, parts = re.fullmatch(r"(.+?)((?:\.[A-Za-z_]\w*|\[\d+\])*)", name).groups()  # type: ignore[union-attr]
    for symbol_name, path in ((head, parts), (name, "")):
        symbol = gdb.lookup_global_symbol(symbol_name) or gdb.lookup_static_symbol(symbol_name)
        try:
            if symbol and (symbol.is_function or symbol.is_variable):
                value = symbol.value()
            else:
                value = gdb.parse_and_eval(f"&'{symbol_name}'").dereference()
        except gdb.error:
            continue
        try:
            for member, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
                value = part_of(value, member, index)
        except (gdb.error, TypeError):
            continue
        if value.address is not None:
            return value
    return None


def resolve(name: str) -> Json | None:
    value = look_up(name)
    if value is None:
        return None
    kind = value.type.strip_typedefs()
    is_function = kind.code in (gdb.TYPE_CODE_FUNC, gdb.TYPE_CODE_METHOD)
    is_sized = not is_function and kind.code != gdb.TYPE_CODE_ERROR and "no debug info" not in str(kind)
    return {
        "address": int(value.address),
        "size": int(kind.sizeof) if is_sized else None,
        "type": None if "no debug info" in str(value.type) else str(value.type),
        "is_function": is_function,
    }


def leaves(name: str, kind: Any, offset: int, wanted: range) -> Iterator[Json]:
    kind = kind.strip_typedefs()
    if offset >= wanted.stop or offset + kind.sizeof <= wanted.start:
        return
    leaf = {"name": name, "offset": offset, "size": kind.sizeof}
    if kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        for field in kind.fields():
            if getattr(field, "bitpos", None) is not None:
                yield from member_leaves(name, field, offset, wanted)
    elif kind.code == gdb.TYPE_CODE_ARRAY and is_character(kind.target()):
        yield {**leaf, "kind": "text"}
    elif kind.code == gdb.TYPE_CODE_ARRAY:
        step = kind.target().sizeof or 1
        last = min(kind.sizeof, wanted.stop - offset + step - 1) // step
        for index in range(max(0, (wanted.start - offset) // step), last):
            yield from leaves(f"{name}[{index}]", kind.target(), offset + index * step, wanted)
    elif kind.sizeof > 8:
        yield {**leaf, "kind": "bytes"}
    elif kind.code in WHOLE_NUMBERS:
        names = {str(it.enumval): it.name for it in kind.fields()} if kind.code == gdb.TYPE_CODE_ENUM else {}
        yield {**leaf, "kind": "signed" if is_signed(kind) else "unsigned", "values": names}
    elif kind.code in POINTERS:
        yield {**leaf, "kind": "pointer"}
    else:
        yield {**leaf, "kind": "float" if kind.code == gdb.TYPE_CODE_FLT else "bytes"}


def member_leaves(owner: str, field: Any, offset: int, wanted: range) -> Iterator[Json]:
    name = f"{owner}.{field.name}" if field.name and not field.is_base_class else owner
    offset += field.bitpos // 8
    if not field.bitsize:
        yield from leaves(name, field.type, offset, wanted)
        return
    first = field.bitpos % 8
    size = (first + field.bitsize + 7) // 8
    shift = first if is_little_endian() else size * 8 - first - field.bitsize
    for leaf in leaves(name, field.type, offset, wanted):
        yield {**leaf, "size": size, "bits": [shift, field.bitsize]}


def layout(address: int, size: int, hint: str | None) -> list[Json]:
    """The fields that lie whole in these bytes, from the type of the variable that holds the first."""
    for name in (hint, (symbol_at(address) or [None])[0]):
        value = look_up(name) if name else None
        if name and value is not None and (resolve(name) or {}).get("size"):
            start = int(value.address) - address
            if start <= 0 < start + value.type.sizeof:
                found = zip(range(MAX_FIELDS), leaves(name, value.type, start, range(size)))
                return [it for _, it in found if it["offset"] >= 0 and it["offset"] + it["size"] <= size]
    return []


def pointer_text(address: int, is_string: bool) -> str:
    if is_string and address:
        try:
            text = gdb.Value(address).cast(gdb.lookup_type("char").pointer())
            return str(text.format_string(max_elements=MAX_STRING, symbols=False))
        except gdb.error:
            pass
    name = name_of(address) if address else None
    return f"{address:#x} <{name}>" if name else f"{address:#x}"


def word_reader(declared: Any, width: int) -> Callable[[int], Any] | None:
    """Gives `width` bytes their declared meaning. None for a type that may not travel in such a register."""
    kind = declared.strip_typedefs()
    bits = 8 * kind.sizeof
    mask = (1 << bits) - 1
    if kind.code in POINTERS:
        is_string = is_character(kind.target())
        return lambda word: pointer_text(word & mask, is_string)
    if kind.code not in WHOLE_NUMBERS or kind.sizeof > width:
        return None
    if kind.code == gdb.TYPE_CODE_BOOL:
        return lambda word: bool(word & mask)
    sign = 1 << bits - 1 if is_signed(kind) else 0
    names = {it.enumval: it.name for it in kind.fields()} if kind.code == gdb.TYPE_CODE_ENUM else {}

    def number(word: int) -> Any:
        value = ((word & mask) ^ sign) - sign
        return names.get(value, value)

    return number


def as_json(value: Any) -> Any:
    """A value as JSON: a number where it is one, and else its text."""
    try:
        if value.is_optimized_out:
            return "<optimized out>"
        code = value.type.strip_typedefs().code
        if code == gdb.TYPE_CODE_FLT and abs(float(value)) < float("inf"):
            return float(str(value))
        reader = word_reader(value.type, 8) if code in (*WHOLE_NUMBERS, gdb.TYPE_CODE_PTR) else None
        if reader:
            return reader(int(value))
        return Preview().line(value, MAX_TEXT)[:MAX_TEXT]
    except (gdb.error, ValueError) as error:
        return f"<{error}>"
