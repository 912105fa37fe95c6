"""The value tree as a person wants to see it: on one short line, with each number as gdb prints it."""

# A printer can raise anything on a value that is not built yet.
# ruff: noqa: BLE001

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import gdb

from value_memory import Memory, plain
from value_tree import Child, Children, Tree, most_derived, render

if TYPE_CHECKING:
    from value_tree import Node

MAX_STRING = 200
SECONDS = 2.0


class Preview(Tree):
    """Its room counts characters."""

    def __init__(self) -> None:
        memory = Memory(SECONDS, f"too far to walk in {SECONDS:g} s")
        super().__init__(memory, max_depth=20, max_children=MAX_STRING, max_string=MAX_STRING)
        self.follows = False

    def line(self, value: gdb.Value, room: int, follows: bool = False) -> str:
        """Not much more than `room` characters are ever read. If `follows`, a pointer shows its target too."""
        outer, (self.room, self.follows) = (self.room, self.follows), (room, follows)
        try:
            return render(self.node("", value, 0))
        except Exception as error:
            return complaint(error)
        finally:
            self.room, self.follows = outer

    def node(self, name: str, value: gdb.Value, depth: int) -> Node:
        self.room -= 2 if name.startswith("[") else len(name) + 5
        node = self.filled({"name": name}, value, depth)
        self.room -= len(render(node)) if "children" not in node else 0
        return node

    def label(self, node: Node, children: Children) -> None:
        node["summary"] = children.summary
        for child in node["children"]:
            if children.is_sequence or child["name"].isdigit():
                child["name"] = ""

    def scalar(self, node: Node, value: gdb.Value, kind: gdb.Type) -> None:
        node["value"] = value.format_string(max_elements=MAX_STRING)

    def pointer(self, node: Node, pointer: gdb.Value, depth: int) -> None:
        text = re.sub(r'^0x\w+ (<[^"]*> )?(?=")', "", pointer.format_string(max_elements=MAX_STRING))
        behind = self.pointee(pointer) if self.follows and depth == 0 else None
        node["value"] = text if behind is None else f"{text} → {self.line(behind, self.room - len(text))}"

    def pointee(self, pointer: gdb.Value) -> gdb.Value | None:
        """None when there is nothing to unfold behind it."""
        target = plain(plain(pointer.type).target())
        is_opaque = target.code in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC) or self.is_character(target)
        return None if is_opaque or int(pointer) == 0 else most_derived(pointer.dereference())

    def held_pointer(self, value: gdb.Value) -> gdb.Value | None:
        """gdb's printer also tells how many share the object, and whether it is gone."""
        pointer = super().held_pointer(value)
        return None if pointer is None or gdb.default_visualizer(value) else pointer

    def is_character(self, kind: gdb.Type) -> bool:
        return bool(kind.sizeof == 1 and (kind.name or "").endswith("char"))

    def fields(self, value: gdb.Value, kind: gdb.Type) -> Children:
        """A Rust enum is shown as its variant, and a tuple's members by their numbers."""
        fields = super().fields(value, kind)
        if not self.memory.is_rust:
            return fields
        members = list(fields.starting_at(0))
        if len(members) == 1 and str(members[0].value.type) == f"{kind}::{members[0].name}":
            variant = members[0]
            return self.fields(variant.value, plain(variant.value.type))._replace(summary=variant.name)
        names = [re.sub(r"^__(?=\d+$)", "", it.name) for it in members]
        members = [Child(name, it.value, f".{name}") for name, it in zip(names, members)]
        return fields._replace(starting_at=lambda at: iter(members[at:]))


def complaint(error: Exception) -> str:
    return f"<{str(error).rstrip('.') or type(error).__name__}>"
