"""The one tree of a value, `{name, type, value | children}`, and its one text.

The live tools give the tree as it is. The panes, log points and hooks show a `Preview` of it. gdb's variable objects
would make every element of an array to show the first.
"""

# A printer can raise anything on a value that is not built yet.

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import gdb

from gdb_runtime import Refused
from value_containers import Container, Keyed, container
from value_memory import (
    Memory,
    address_of,
    char_size,
    data_fields,
    held_pointer,
    is_character,
    is_string,
    plain,
    unreferenced,
)

if TYPE_CHECKING:
    Node = dict[str, Any]

# Depth and width multiply, so the whole is capped too.
MAX_NODES = 20_000
MAX_STRING_LENGTH = 1 << 40
COMPOUNDS = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION, gdb.TYPE_CODE_ARRAY)
DEFAULTED = re.compile(r", std::(?:allocator|char_traits|less|hash|equal_to|default_delete)<")
LENGTH = re.compile(r"(?:of length |with |size=)(\d+)")
RUST_TEXT = ("alloc::string::String", "&str", "&mut str")
# A printer can only be walked from its start, and a target seldom has those of Rust.
RUST_SPANS = ("alloc::vec::Vec<", "&[", "&mut [")


class Child(NamedTuple):
    name: str
    value: gdb.Value
    # What selects it in its parent, such as `.x`. None where gdb has no syntax for that.
    suffix: str | None = None
    key: gdb.Value | None = None


class Children(NamedTuple):
    # None when only walking to the end can tell.
    length: int | None
    starting_at: Callable[[int], Iterator[Child]]
    summary: str = ""
    # Their names only count them.
    is_sequence: bool = False
    # An array or a container, as against the members of a structure or what a printer gives.
    has_size: bool = False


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


class Tree:
    def __init__(self, memory: Memory, max_depth: int, max_children: int, max_string: int) -> None:
        self.memory = memory
        self.max_depth, self.max_children, self.max_string = max_depth, max_children, max_string
        self.room = MAX_NODES
        # The objects on the way down, so that a cycle of pointers ends.
        self.path: set[tuple[int, str]] = set()

    def node(self, name: str, value: gdb.Value, depth: int) -> Node:
        self.room -= 1
        return self.filled({"name": name, "type": type_name(value.type)}, value, depth)

    def filled(self, node: Node, value: gdb.Value, depth: int) -> Node:
        """What cannot be read below the top is marked, and the rest is still shown."""
        try:
            self.fill(node, unreferenced(value), depth)
        except Exception as error:
            if depth == 0:
                raise
            node["error"] = str(error) or type(error).__name__
        return node

    def child(self, child: Child, depth: int) -> Node:
        node = self.node(child.name, child.value, depth)
        if child.key is not None:
            node["key"] = self.node("key", child.key, depth)
        return node

    def fill(self, node: Node, value: gdb.Value, depth: int) -> None:
        kind = plain(value.type)
        if kind.code == gdb.TYPE_CODE_PTR and not value.is_optimized_out:
            self.pointer(node, value, depth)
        elif kind.code not in COMPOUNDS:
            self.scalar(node, value, kind)
        elif not self.string(node, value, kind):
            pointer = self.held_pointer(value)
            children = self.children(value) if pointer is None else None
            if pointer is not None:
                self.pointer(node, pointer, depth)
            elif children is not None:
                self.add_children(node, children, depth)
            else:
                self.scalar(node, value, kind)

    def scalar(self, node: Node, value: gdb.Value, kind: gdb.Type) -> None:
        if kind.code in COMPOUNDS:
            node["value"] = str(value)[: self.max_string]
        elif value.is_optimized_out:
            raise Refused("optimised out")
        elif kind.code == gdb.TYPE_CODE_BOOL:
            node["value"] = bool(value)
        elif kind.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR) and kind.sizeof <= 8:
            node["value"] = int(value)
        elif kind.code == gdb.TYPE_CODE_FLT and math.isfinite(float(value)):
            node["value"] = shortest_float(float(value), kind)
        elif kind.code == gdb.TYPE_CODE_ENUM:
            node.update(value=str(value), number=int(value))
        else:
            node["value"] = None if kind.code == gdb.TYPE_CODE_VOID else str(value)

    def string(self, node: Node, value: gdb.Value, kind: gdb.Type) -> bool:
        """False for a value that is none."""
        span = rust_span(value) if kind.name in RUST_TEXT else None
        if span:
            self.text(node, int(span[0]), span[1])
        elif is_string(kind) and value.address is not None:
            self.text(node, *self.memory.string(kind, address_of(value)), char_size(kind))
        elif (
            kind.code == gdb.TYPE_CODE_ARRAY
            and self.is_character(plain(kind.target()))
            and value.address is not None
        ):
            self.c_string(node, address_of(value), kind.sizeof)
        return "length" in node

    def c_string(self, node: Node, address: int, size: int) -> None:
        self.text(node, address, len(self.memory.c_string(address, min(size, self.max_string + 1))))

    def text(self, node: Node, address: int, length: int, width: int = 1) -> None:
        if length >= MAX_STRING_LENGTH:
            raise Refused(f"The string is corrupt: it claims {length} characters.")
        encoding = "utf-8" if width == 1 else f"utf-{8 * width}-{'le' if self.memory.is_little else 'be'}"
        data = self.memory.read(address, min(length, self.max_string) * width)
        node.update(value=data.decode(encoding, "replace"), length=length)
        if length > self.max_string:
            node["truncated"] = True

    def pointer(self, node: Node, pointer: gdb.Value, depth: int) -> None:
        kind, address = plain(pointer.type), int(pointer)
        target = plain(kind.target())
        node["address"] = hex(address)
        place = (address, str(target))
        if address == 0:
            node["value"] = None
        elif self.is_character(target):
            self.c_string(node, address, MAX_STRING_LENGTH)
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

    def held_pointer(self, value: gdb.Value) -> gdb.Value | None:
        return held_pointer(value)

    def is_character(self, kind: gdb.Type) -> bool:
        return is_character(kind)

    def add_children(self, node: Node, children: Children, depth: int) -> None:
        width = 0 if depth >= self.max_depth else self.max_children
        nodes: list[Node] = []
        is_cut = bool(children.length) and not width
        for child in () if is_cut else children.starting_at(0):
            is_cut = len(nodes) >= width or self.room <= 0
            if is_cut:
                break
            nodes.append(self.child(child, depth + 1))
        node["children"] = nodes
        self.label(node, children)
        if is_cut:
            node["truncated"] = True

    def label(self, node: Node, children: Children) -> None:
        if children.has_size:
            node.update(size=children.length, children=node.pop("children"))

    def children(self, value: gdb.Value) -> Children | None:
        """Nothing is read of one until it is asked for. None for a value that has no parts to show."""
        kind = plain(value.type)
        if kind.code == gdb.TYPE_CODE_ARRAY:
            low, high = kind.range()
            return counted(
                high - low + 1, lambda i: Child(f"[{low + i}]", value[low + i], f"[{low + i}]"), ""
            )
        if kind.code not in COMPOUNDS or kind.name in RUST_TEXT or is_string(kind):
            return None
        found = container(value, self.memory) if value.address is not None else None
        if found is not None:
            return Children(found.size, lambda at: elements(found, at), f"len {found.size}", True, True)
        printer = None if (kind.name or "").startswith(RUST_SPANS) else gdb.default_visualizer(value)
        if printer is not None:
            return self.printed(printer) if hasattr(printer, "children") else None
        span = rust_span(value) if self.memory.is_rust else None
        if span:
            return counted(span[1], lambda i: Child(f"[{i}]", span[0][i]), f"len {span[1]}")
        return self.fields(value, kind)

    def fields(self, value: gdb.Value, kind: gdb.Type) -> Children:
        def child(field: gdb.Field) -> Child:
            return Child(
                field.name or "",
                value[field],
                None if field.is_base_class or not field.name else f".{field.name}",
            )

        shown = data_fields(kind)
        return Children(len(shown), lambda at: map(child, shown[at:]))

    def printed(self, printer: Any) -> Children:
        """Through gdb's printer for the type: optional, tuple, the maps of Rust, or the program's own."""
        summary = printer.to_string() if hasattr(printer, "to_string") else None
        summary = summary if isinstance(summary, str) else ""
        hint = printer.display_hint() if hasattr(printer, "display_hint") else None
        found = LENGTH.search(summary)

        def walk(start: int) -> Iterator[Child]:
            items = ((name, gdb.Value(item)) for name, item in printer.children())
            for index, (name, item) in enumerate(items):
                self.memory.check_time()
                key, item = (item, next(items)[1]) if hint == "map" else (None, item)
                if index >= start:
                    yield Child(
                        f"[{index}]" if hint == "map" or name.isdigit() and hint else name, item, None, key
                    )

        if found:
            return Children(int(found[1]), walk, f"len {found[1]}", True)
        return Children(None, walk, "" if "<" in summary else summary, hint == "array")


def counted(length: int, child: Callable[[int], Child], summary: str) -> Children:
    return Children(max(length, 0), lambda at: map(child, range(at, length)), summary, True, True)


def elements(found: Container, start: int) -> Iterator[Child]:
    for index, entry in enumerate(found.entries(start), start):
        key = found.key(entry) if isinstance(found, Keyed) and found.mapped is not None else None
        yield Child(f"[{index}]", found.element(entry), None, key)


def rust_span(value: gdb.Value) -> tuple[gdb.Value, int] | None:
    """The first element and the length of a string, vector or slice."""
    kind = plain(value.type)
    if kind.code != gdb.TYPE_CODE_STRUCT:
        return None
    if kind.name == "alloc::string::String":
        return rust_span(value["vec"])
    if (kind.name or "").startswith("alloc::vec::Vec<"):
        pointer = value["buf"]
        while plain(pointer.type).code == gdb.TYPE_CODE_STRUCT:
            inner = [
                it for it in plain(pointer.type).fields() if it.name in ("inner", "ptr", "pointer", "__0")
            ]
            pointer = pointer[inner[0]]
        return pointer.cast(kind.template_argument(0).pointer()), int(value["len"])
    is_slice = [field.name for field in kind.fields()] == ["data_ptr", "length"]
    return (value["data_ptr"], int(value["length"])) if is_slice else None


def render(node: Node) -> str:
    """Much as gdb would print it."""
    if "error" in node:
        return f"<{node['error']}>"
    more = "…" if node.get("truncated") else ""
    if "children" not in node:
        value = node["value"]
        if value is None:
            return "nullptr" if "address" in node else "void"
        # Only a string of the program has a length. Other text names something.
        is_name = isinstance(value, str) and "length" not in node
        return str(value) if is_name else json.dumps(value, ensure_ascii=False) + more
    parts = [render_entry(child, "size" not in node) for child in node["children"]]
    if more:
        parts.append(f"… {node['size']} in all" if "size" in node else more)
    inside, summary = "{" + ", ".join(parts) + "}", node.get("summary", "")
    return f"{summary} {inside}".strip() if parts else summary or inside


def render_entry(node: Node, is_named: bool = True) -> str:
    """A member or an element. An entry of a map always shows its key."""
    name = f"[{render(node['key'])}]" if "key" in node else node["name"] if is_named else ""
    return f"{name} = {render(node)}" if name else render(node)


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
