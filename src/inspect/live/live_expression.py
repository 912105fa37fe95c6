"""Evaluates an expression in gdb, after doing from memory what the compiler has inlined: `v[i]`, `m[k]`, `p->x`."""

from __future__ import annotations

import re

import gdb

import value_keys
from gdb_runtime import Refused
from value_containers import Container, Keyed, container
from value_memory import (
    Memory,
    address_of,
    char_size,
    held_pointer,
    is_string,
    plain,
    unreferenced,
    value_at,
)

TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d[\w.]*|[\w$]+(?:::[\w$]+)*|->|::|\s+|.""", re.DOTALL
)
CLOSERS = {"(": ")", "[": "]", "{": "}"}
ACCESSORS = ("size", "length", "empty", "at", "front", "back", "count", "contains", "get")
NOT_NAMES = {
    *(
        "sizeof",
        "alignof",
        "true",
        "false",
        "nullptr",
        "const",
        "volatile",
        "struct",
        "class",
        "enum",
        "union",
    ),
    *("void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double"),
    *("static_cast", "reinterpret_cast", "dynamic_cast", "const_cast"),
}
MAX_NESTING = 50


class Evaluator:
    def __init__(self, memory: Memory, prefers_globals: bool) -> None:
        self.memory = memory
        # A process that was paused just now is in a frame that nobody chose, whose locals must not hide a global.
        self.prefers_globals = prefers_globals
        self.bound = 0

    def evaluate(self, text: str) -> gdb.Value:
        return gdb.parse_and_eval(text if self.memory.is_rust else self.rewrite(TOKEN.findall(text), 0))

    def bind(self, value: gdb.Value) -> str:
        """Text that stands for `value`, and can be assigned to if that can."""
        self.bound += 1
        name = f"_live{self.bound}"
        value = unreferenced(value)
        gdb.set_convenience_variable(name, value if value.address is None else value.address)
        return f"${name}" if value.address is None else f"(*${name})"

    def rewrite(self, tokens: list[str], depth: int) -> str:
        if depth > MAX_NESTING:
            raise Refused(f"The expression nests deeper than {MAX_NESTING} levels.")
        done = operand = ""
        at = 0
        while at < len(tokens):
            token, at = tokens[at], at + 1
            if token in CLOSERS:
                inside, at = group(tokens, at, token)
                if token == "[" and operand:
                    operand = self.subscript(operand, inside, depth)
                else:
                    operand += token + self.rewrite(inside, depth + 1) + CLOSERS[token]
            elif token in (".", "->") and operand and at < len(tokens):
                operand, at = self.member(operand, token, tokens, at, depth)
            elif token[0].isalnum() or token[0] in "_$\"'":
                done = self.finish(done, operand)
                operand = (
                    token
                    if done.rstrip().endswith(("::", "struct", "class", "enum", "union"))
                    else self.resolve(token)
                )
            elif not (token.isspace() and tokens[at : at + 1] in (["["], ["("], ["."], ["->"])):
                done, operand = self.finish(done, operand) + token, ""
        return self.finish(done, operand)

    def finish(self, done: str, operand: str) -> str:
        """Adds a whole operand. One behind a `*` may be a smart pointer."""
        if operand and re.search(r"(^|[^\w\s)\]])\s*\*\s*$", done) and not re.search(r"\w\(", operand):
            try:
                pointer = held_pointer(unreferenced(gdb.parse_and_eval(operand)))
            except gdb.error:
                pointer = None
            operand = operand if pointer is None else self.bind(pointer)
        return done + operand

    def resolve(self, name: str) -> str:
        if not self.prefers_globals or not re.match(r"[A-Za-z_]", name) or name in NOT_NAMES:
            return name
        for full in (name, f"(anonymous namespace)::{name}"):
            symbol = gdb.lookup_global_symbol(full) or gdb.lookup_static_symbol(full)
            if symbol is not None and not is_system(symbol):
                is_variable = symbol.is_variable and not symbol.needs_frame
                return self.bind(symbol.value()) if is_variable else name
        local = local_variable(name)
        return name if local is None else self.bind(local)

    def subscript(self, operand: str, inside: list[str], depth: int) -> str:
        value = unreferenced(gdb.parse_and_eval(operand))
        kind = plain(value.type)
        found = None if kind.code == gdb.TYPE_CODE_ARRAY else container(value, self.memory)
        if found is not None:
            return self.bind(self.element(found, "".join(inside)))
        index, pointer = self.rewrite(inside, depth + 1), held_pointer(value)
        if is_string(kind) and char_size(kind) == 1:
            data, length = self.memory.string(kind, address_of(value))
            return self.bind(
                value_at(gdb.lookup_type("char"), data + in_range(int(gdb.parse_and_eval(index)), length))
            )
        return f"{self.bind(value if pointer is None else pointer)}[{index}]"

    def element(self, found: Container, index: str) -> gdb.Value:
        if isinstance(found, Keyed):
            entries, _ = found.find(self.key(found, index))
            if not entries:
                raise Refused(f"There is no key {index}. Nothing was inserted.")
            return found.element(entries[0])
        return nth(found, int(self.evaluate(index)))

    def key(self, found: Keyed, text: str) -> value_keys.Key:
        return value_keys.parse(text, found.key_type, self.memory, self.evaluate)

    def member(self, operand: str, arrow: str, tokens: list[str], at: int, depth: int) -> tuple[str, int]:
        while tokens[at].isspace() and at + 1 < len(tokens):
            at += 1
        name, at = tokens[at], at + 1
        value = unreferenced(gdb.parse_and_eval(operand))
        pointer = value if plain(value.type).code == gdb.TYPE_CODE_PTR else held_pointer(value)
        is_call = tokens[at : at + 1] == ["("]
        if pointer is not None and (name, arrow, is_call) == ("get", ".", True):
            return self.bind(pointer), group(tokens, at + 1, "(")[1]
        if pointer is not None and (arrow == "->" or pointer is value):
            if int(pointer) == 0:
                raise Refused(f"Cannot read the member {name}: the pointer before it is null.")
            value, arrow = pointer.dereference(), "."
        if is_call and name in ACCESSORS:
            inside, after = group(tokens, at + 1, "(")
            result = self.access(value, name, "".join(inside))
            if result is not None:
                return self.bind(result), after
        return f"{self.bind(value)}{arrow}{name}", at

    def access(self, value: gdb.Value, name: str, argument: str) -> gdb.Value | None:
        kind, found = plain(value.type), container(value, self.memory)
        if name in ("size", "length", "empty") and (found is not None or is_string(kind)):
            size = self.memory.string(kind, address_of(value))[1] if found is None else found.size
            return (
                gdb.Value(size == 0)
                if name == "empty"
                else gdb.Value(size).cast(gdb.lookup_type("unsigned long"))
            )
        if found is None:
            return None
        if name in ("count", "contains") and isinstance(found, Keyed):
            count = len(found.find(self.key(found, argument))[0])
            return gdb.Value(count if name == "count" else count > 0)
        if name in ("front", "back"):
            return nth(found, 0 if name == "front" else found.size - 1)
        return self.element(found, argument) if name == "at" else None


def group(tokens: list[str], start: int, opener: str) -> tuple[list[str], int]:
    """The tokens from `start` to the bracket that closes `opener`, and the place after that."""
    depth = 1
    for at in range(start, len(tokens)):
        depth += (tokens[at] == opener) - (tokens[at] == CLOSERS[opener])
        if depth == 0:
            return tokens[start:at], at + 1
    raise Refused(f"A {opener} is not closed.")


def in_range(index: int, size: int) -> int:
    if not 0 <= index < size:
        raise Refused(f"Index {index} is out of range: the size is {size}.")
    return index


def nth(found: Container, index: int) -> gdb.Value:
    return found.element(found.page(in_range(index, found.size), 1)[0])


def is_system_file(symtab: gdb.Symtab | None) -> bool:
    if symtab is None:
        return True
    objfile = symtab.objfile.owner or symtab.objfile
    return (
        re.search(r"/(libc|libm|libstdc\+\+|libc\+\+|libpthread|ld-[\w-]+)[.-][^/]*$", objfile.filename)
        is not None
    )


def is_system(symbol: gdb.Symbol) -> bool:
    return is_system_file(symbol.symtab)


def local_variable(name: str) -> gdb.Value | None:
    """In the innermost frame of the program's own code that has one of that name, such as `main`."""
    try:
        frame = gdb.newest_frame()
    except gdb.error:
        return None
    for _ in range(64):
        symtab = frame.find_sal().symtab
        if not is_system_file(symtab) and "/include/c++/" not in symtab.filename:
            symbol = gdb.lookup_symbol(name, frame.block())[0]
            if symbol is not None and (symbol.is_variable or symbol.is_argument) and not is_system(symbol):
                return symbol.value(frame)
        frame = frame.older()
        if frame is None:
            break
    return None
