"""Raw reads of the process, and what the other modules need to know of types."""

from __future__ import annotations

import struct
import time

import gdb

from gdb_runtime import Refused, printed


class Memory:
    """The process's memory for the length of one query. Reading it raw is many times faster than gdb.Value."""

    def __init__(self, seconds: float, when_overdue: str) -> None:
        self.inferior = gdb.selected_inferior()
        self.word = pointer_size()
        self.is_little = is_little_endian()
        self.is_rust = "rust" in printed("show language")
        self.order = "<" if self.is_little else ">"
        self.word_code = "Q" if self.word == 8 else "I"
        self.when_overdue = when_overdue
        self.deadline = time.monotonic() + seconds

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise Refused(self.when_overdue)

    def read(self, address: int, size: int) -> bytes:
        self.check_time()
        return bytes(self.inferior.read_memory(address, size)) if size else b""

    def words(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{self.order}{count}{self.word_code}", self.read(address, count * self.word))

    def word_at(self, address: int) -> int:
        return self.words(address, 1)[0]

    def integer(self, address: int, size: int, signed: bool) -> int:
        return int.from_bytes(self.read(address, size), "little" if self.is_little else "big", signed=signed)

    def c_string(self, address: int, limit: int) -> bytes:
        """Reads up to a NUL, and never into a page that the string does not reach."""
        text = b""
        while len(text) < limit:
            piece = self.read(address + len(text), min(limit - len(text), 256 - (address + len(text)) % 256))
            text += piece.partition(b"\0")[0]
            if b"\0" in piece:
                break
        return text

    def string(self, kind: gdb.Type, address: int) -> tuple[int, int]:
        """Where the characters of a std::string or string_view are, and how many there are."""
        name = template_name(kind)
        if name == "basic_string_view":
            first, second = self.words(address, 2)
            return (first, second) if is_libcxx(kind) else (second, first)
        if is_libcxx(kind):
            flags = self.read(address, 1)[0]
            if flags & (1 if self.is_little else 0x80):
                _, length, data = self.words(address, 3)
                return data, length
            return address + char_size(kind), flags >> 1 if self.is_little else flags
        data, length = self.words(address, 2)
        is_old_abi = kind.sizeof == self.word
        return data, self.word_at(data - 3 * self.word) if is_old_abi else length


def pointer_size() -> int:
    return int(gdb.Value(0).type.pointer().sizeof)


def is_little_endian() -> bool:
    return "little" in printed("show endian")


def plain(kind: gdb.Type) -> gdb.Type:
    return kind.strip_typedefs().unqualified()


def template_name(kind: gdb.Type) -> str:
    """`map` for std::map<…> in either library, and nothing for a type outside std."""
    name: str = kind.tag or ""
    if not name.startswith("std::") or not name.endswith(">"):
        return ""
    return name[: name.index("<")].rpartition("::")[2]


def is_libcxx(kind: gdb.Type) -> bool:
    return str(kind.tag).startswith(("std::__1::", "std::__2::", "std::__ndk1::"))


def is_string(kind: gdb.Type) -> bool:
    return template_name(kind) in ("basic_string", "basic_string_view")


def char_size(string: gdb.Type) -> int:
    """From the name, since a compiler may leave the type itself out of the debug info."""
    character = str(string.tag).partition("<")[2].partition(",")[0]
    return {"wchar_t": 4, "char32_t": 4, "char16_t": 2}.get(character, 1)


def is_character(kind: gdb.Type) -> bool:
    return bool(plain(kind).name == "char")


def is_signed(kind: gdb.Type) -> bool:
    if kind.code == gdb.TYPE_CODE_ENUM:
        return any(field.enumval < 0 for field in kind.fields())
    return kind.code != gdb.TYPE_CODE_PTR and int(gdb.Value(-1).cast(kind)) < 0


def is_reference(kind: gdb.Type) -> bool:
    return kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)


def data_fields(kind: gdb.Type) -> list[gdb.Field]:
    """Without static members, the vtable pointer and empty bases."""
    fields = [field for field in kind.fields() if hasattr(field, "bitpos") and not field.artificial]
    return [field for field in fields if not field.is_base_class or data_fields(plain(field.type))]


def aligned(offset: int, kind: gdb.Type) -> int:
    alignment: int = kind.alignof or pointer_size()
    return (offset + alignment - 1) // alignment * alignment


def size_of(kind: gdb.Type) -> int:
    size: int = kind.sizeof
    if size == 0 and template_name(kind) == "basic_string":
        size = (3 if is_libcxx(kind) else 4) * pointer_size()
    if size == 0:
        raise Refused(f"The debug info lacks {kind}. With clang, build with -fstandalone-debug.")
    return size


def value_at(kind: gdb.Type, address: int) -> gdb.Value:
    return gdb.Value(address).cast(kind.pointer()).dereference()


def address_of(value: gdb.Value) -> int:
    if value.address is None:
        raise Refused("The value is not in memory. It may be optimised out, or in a register.")
    return int(value.address)


def held_pointer(value: gdb.Value) -> gdb.Value | None:
    """The raw pointer in a smart one, or None for any other value."""
    kind = plain(value.type)
    if template_name(kind) not in ("unique_ptr", "shared_ptr", "weak_ptr"):
        return None
    pending = [value]
    while pending:
        part = pending.pop()
        for field in data_fields(plain(part.type)):
            inner = plain(field.type)
            if inner.code == gdb.TYPE_CODE_STRUCT:
                pending.append(part[field])
            elif (
                field.name in ("_M_ptr", "_M_head_impl", "__ptr_", "__value_")
                and inner.code == gdb.TYPE_CODE_PTR
                and plain(inner.target()).code != gdb.TYPE_CODE_FUNC
            ):
                return part[field]
    return None


def unreferenced(value: gdb.Value) -> gdb.Value:
    return value.referenced_value() if is_reference(plain(value.type)) else value
