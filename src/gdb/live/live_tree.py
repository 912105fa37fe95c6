"""Turns a value into a typed tree, `{name, type, value | children}`, within limits."""

from __future__ import annotations

import math
import re
from itertools import islice
from typing import Any

import gdb

from live_containers import Container, Keyed, container
from live_keys import is_c_string
from live_memory import (
    LiveError,
    Memory,
    address_of,
    char_size,
    data_fields,
    held_pointer,
    is_string,
    plain,
    unreferenced,
)

Node = dict[str, Any]
# Depth and width multiply, so the whole is capped too.
MAX_NODES = 20_000
MAX_STRING_LENGTH = 1 << 40
DEFAULTED = re.compile(r", std::(?:allocator|char_traits|less|hash|equal_to|default_delete)<")


def type_name(kind: gdb.Type) -> str:
    """As a person would write it: without inline namespaces and default template arguments."""
    name = str(kind)
    if name.startswith("std::") and ">::" in name:
        name = str(kind.strip_typedefs())
    name = re.sub(r"std::(?:__1|__cxx11|__ndk1)::", "std::", name)
    while match := DEFAULTED.search(name):
        end, depth = match.end(), 1
        while depth and end < len(name):
            depth += (name[end] == "<") - (name[end] == ">")
            end += 1
        name = name[: match.start()] + name[end:]
    return (
        re.sub(r" +>", ">", name)
        .replace("basic_string<char>", "string")
        .replace("basic_string_view<char>", "string_view")
    )


class Builder:
    def __init__(self, memory: Memory, limits: dict[str, int]) -> None:
        self.memory = memory
        self.max_depth, self.max_children = limits["max_depth"], limits["max_children"]
        self.max_string = limits["string_truncate"]
        self.room = MAX_NODES
        # The objects on the way down, so that a cycle of pointers ends.
        self.path: set[tuple[int, str]] = set()

    def node(self, name: str, value: gdb.Value, depth: int) -> Node:
        """What cannot be read below the top is marked, and the rest is still shown."""
        self.room -= 1
        node: Node = {"name": name, "type": type_name(value.type)}
        try:
            self.fill(node, unreferenced(value), depth)
        except (gdb.error, LiveError) as error:
            if depth == 0:
                raise
            node["error"] = str(error)
        return node

    def entry(self, found: Container, entry: int, index: int, depth: int) -> Node:
        node = self.node(f"[{index}]", found.element(entry), depth)
        if isinstance(found, Keyed) and found.mapped is not None:
            node["key"] = self.node("key", found.key(entry), depth)
        return node

    def fill(self, node: Node, value: gdb.Value, depth: int) -> None:
        kind = plain(value.type)
        if kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION, gdb.TYPE_CODE_ARRAY):
            self.compound(node, value, kind, depth)
        elif value.is_optimized_out:
            raise LiveError("optimised out")
        elif kind.code == gdb.TYPE_CODE_PTR:
            self.pointer(node, value, depth)
        elif kind.code == gdb.TYPE_CODE_BOOL:
            node["value"] = bool(value)
        elif kind.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR) and kind.sizeof <= 8:
            node["value"] = int(value)
        elif kind.code == gdb.TYPE_CODE_FLT and math.isfinite(number := float(value)):
            node["value"] = shortest_float(number, kind)
        elif kind.code == gdb.TYPE_CODE_ENUM:
            node.update(value=str(value), number=int(value))
        elif kind.code == gdb.TYPE_CODE_VOID:
            node["value"] = None
        else:
            node["value"] = str(value)

    def text(self, node: Node, data: bytes, length: int, width: int = 1) -> None:
        encoding = "utf-8" if width == 1 else f"utf-{8 * width}-{'le' if self.memory.is_little else 'be'}"
        node.update(value=data[: self.max_string * width].decode(encoding, "replace"), length=length)
        if length > self.max_string:
            node["truncated"] = True

    def pointer(self, node: Node, pointer: gdb.Value, depth: int) -> None:
        kind, address = plain(pointer.type), int(pointer)
        target = plain(kind.target())
        node["address"] = hex(address)
        place = (address, str(target))
        if address == 0:
            node["value"] = None
        elif is_c_string(kind):
            data = self.memory.c_string(address, self.max_string + 1)
            self.text(node, data, len(data))
        elif (
            target.code in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC)
            or target.sizeof == 0
            or place in self.path
        ):
            node["value"] = str(pointer)
        elif depth >= self.max_depth:
            node.update(value=hex(address), truncated=True)
        else:
            self.memory.read(address, 1)
            self.path.add(place)
            try:
                is_chain = target.code == gdb.TYPE_CODE_PTR
                self.fill(node, most_derived(pointer.dereference()), depth + is_chain)
            finally:
                self.path.discard(place)

    def compound(self, node: Node, value: gdb.Value, kind: gdb.Type, depth: int) -> None:
        is_in_memory = value.address is not None
        if is_string(kind) and is_in_memory:
            data, length = self.memory.string(kind, address_of(value))
            if length >= MAX_STRING_LENGTH:
                raise LiveError(f"The string is corrupt: it claims {length} characters.")
            width = char_size(kind)
            return self.text(
                node, self.memory.read(data, min(length, self.max_string) * width), length, width
            )
        if is_c_string(kind) and is_in_memory:
            characters = self.memory.c_string(address_of(value), min(kind.sizeof, self.max_string + 1))
            return self.text(node, characters, len(characters))
        if (pointer := held_pointer(value)) is not None:
            return self.pointer(node, pointer, depth)
        found = container(value, self.memory) if is_in_memory else None
        width = 0 if depth >= self.max_depth else max(0, min(self.max_children, self.room))
        if found is not None:
            entries = found.page(0, width) if width else []
            children = [self.entry(found, entry, index, depth + 1) for index, entry in enumerate(entries)]
            node.update(size=found.size, children=children)
            is_cut = found.size > len(children)
        else:
            parts = list(islice(self.parts(node, value, kind), width + 1))
            if "value" in node:
                return None
            node["children"] = [self.node(name, part, depth + 1) for name, part in parts[:width]]
            is_cut = len(parts) > width
        if is_cut:
            node["truncated"] = True
        return None

    def parts(self, node: Node, value: gdb.Value, kind: gdb.Type) -> Any:
        """Through gdb's printer for the type, where there is one: optional, tuple, or the types of Rust."""
        printer = gdb.default_visualizer(value)
        if printer is not None and hasattr(printer, "children"):
            return ((name, gdb.Value(part)) for name, part in printer.children())
        if printer is not None:
            node["value"] = str(value)[: self.max_string]
            return ()
        if kind.code == gdb.TYPE_CODE_ARRAY:
            return ((f"[{index}]", value[index]) for index in range(kind.range()[1] + 1))
        return ((field.name or "", value[field]) for field in data_fields(kind))


def most_derived(value: gdb.Value) -> gdb.Value:
    try:
        return value.cast(value.dynamic_type) if value.dynamic_type != value.type else value
    except gdb.error:
        return value


def shortest_float(number: float, kind: gdb.Type) -> float:
    """0.1 for the float that is nearest to 0.1, and not 0.10000000149."""
    if kind.sizeof == 4:
        for digits in range(1, 10):
            short = float(f"{number:.{digits}g}")
            if float(gdb.Value(short).cast(kind)) == number:
                return short
    return number
