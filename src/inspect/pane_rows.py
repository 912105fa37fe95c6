"""Lays out values as the rows of a pane, reading only what is unfolded."""

# A printer can raise anything on a value that is not built yet, and the target's Python may be 3.7.
# ruff: noqa: BLE001, RUF007

from __future__ import annotations

import itertools
import re
from collections import Counter
from typing import Any

import gdb

from gdb_runtime import Refused
from value_memory import plain, unreferenced
from value_preview import MAX_STRING, Preview, complaint
from value_tree import Child, Children

PAGE = 100
MAX_ROWS = 2000
PREVIEW_CHARS = 80
KEY_CHARS = 40
STACK_BYTES = 8 << 20
RED_ZONE = 128
NUMBERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_FLT, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_ENUM)

# Where each watch expression was at the last stop, if that place outlasts the frame.
places: dict[str, Any] = {}
messages: list[str] = []


class Rows:
    def __init__(self, unfolded: list[str]) -> None:
        self.unfolded = set(unfolded)
        self.rows: list[dict[str, Any]] = []
        self.preview = Preview()
        self.is_rust = self.preview.memory.is_rust

    def by_address(self, value: Any) -> str:
        if value.address is None:
            return ""
        address, kind = int(value.address), plain(value.type)
        return f"*({address:#x} as *mut {kind})" if self.is_rust else f"*({kind} *) {address:#x}"

    def row(self, path: str, depth: int, name: str, can_unfold: bool, **more: Any) -> bool:
        """Gives whether the row is unfolded."""
        is_open = can_unfold and path in self.unfolded
        fold = "open" if is_open else "closed" if can_unfold else "leaf"
        self.rows.append({"path": path, "depth": depth, "name": name, "fold": fold, **more})
        return is_open

    def add(self, path: str, depth: int, name: str, value: Any, expression: str, **more: Any) -> None:
        inner, children, pointer = value, None, None
        try:
            inner = value = unreferenced(value)
            expression, code = expression or self.by_address(value), plain(value.type).code
            is_raw = code == gdb.TYPE_CODE_PTR and not value.is_optimized_out
            pointer = value if is_raw else self.preview.held_pointer(value)
            if pointer is not None:
                more["address"], inner = int(pointer) % (1 << 64), self.preview.pointee(pointer)
            elif value.address is not None:
                more["address"] = int(value.address)
            if code in NUMBERS and not value.is_optimized_out:
                more["number"] = number(value)
            children = None if inner is None else self.preview.children(inner)
            if pointer is not None and inner is not None and children is None:
                children = Children(1, lambda _: iter([Child("*" + name, inner)]))
        except Exception:  # The preview says what is wrong.
            children = None
        more.update(
            value=self.preview.line(value, PREVIEW_CHARS, True),
            type_name=str(value.type)[:MAX_STRING],
            expression=expression,
        )
        if self.row(path, depth, name, children is not None and children.length != 0, **more) and children:
            arrow = pointer is not None
            is_same_type = not arrow or is_raw and plain(inner.type) == plain(plain(value.type).target())
            is_path = is_same_type and re.fullmatch(r"[\w.\[\]>-]+", expression)
            parent = (expression + ("->" if arrow and not self.is_rust else "")) if is_path else ""
            self.add_range(path, depth + 1, children, 0, children.length, parent)

    def add_range(
        self, path: str, depth: int, children: Children, start: int, end: int | None, parent: str
    ) -> None:
        """The first page of a range, and the rest as folded ranges."""
        listed = 0
        try:
            count = PAGE + 1 if end is None else min(PAGE, end - start)
            for child in itertools.islice(children.starting_at(start), count):
                listed += 1
                if len(self.rows) >= MAX_ROWS:
                    raise Refused(f"over {MAX_ROWS} rows: fold something")
                if listed <= PAGE:
                    at = f"{path}/{start + listed - 1}"
                    key = "" if child.key is None else f"[{self.preview.line(child.key, KEY_CHARS)}]"
                    self.add(
                        at, depth, key or child.name or "(unnamed)", child.value, select(parent, child.suffix)
                    )
        except Exception as error:
            self.row(f"{path}/!{start}", depth, "…", False, value=complaint(error))
            return
        rest = [(start + PAGE, None)] if listed > PAGE else split(start, end or 0)
        for first, last in rest:
            name = f"[{first}…{'' if last is None else last - 1}]"
            if self.row(f"{path}/{name}", depth, name, True):
                self.add_range(path, depth + 1, children, first, last, parent)

    def add_symbols(self, prefix: str, depth: int, symbols: list[Any], frame: Any) -> None:
        seen: Counter[str] = Counter()
        namesakes = Counter(symbol.name for symbol in symbols)
        line = frame.find_sal().line
        for symbol in symbols[:MAX_ROWS]:
            seen[symbol.name] += 1
            path = prefix + symbol.name + "'" * (seen[symbol.name] - 1)
            is_shadowed = seen[symbol.name] < namesakes[symbol.name]
            is_early = (
                symbol.needs_frame and not symbol.is_argument and symbol.line >= line and not self.is_rust
            )
            try:
                expression = "" if is_shadowed else symbol.name
                self.add(path, depth, symbol.name, symbol.value(frame), expression, is_unset=is_early)
            except gdb.error as error:
                self.row(path, depth, symbol.name, False, value=complaint(error))


def number(value: Any) -> float | None:
    result = float(value) if plain(value.type).code == gdb.TYPE_CODE_FLT else float(int(value))
    return result if abs(result) < float("inf") else None


def select(parent: str, suffix: str | None) -> str:
    """Empty when only its address can name the child."""
    if not parent or not suffix or parent.endswith("->") and suffix[0] != ".":
        return ""
    return parent + (suffix[1:] if parent.endswith("->") else suffix)


def split(start: int, end: int) -> list[tuple[int, int | None]]:
    """What follows the first page, in about ten round ranges."""
    size = PAGE
    while size * 10 < end - start:
        size *= 10
    edges = [start + PAGE, *range((start + PAGE) // size * size + size, end, size), end]
    return [(first, last) for first, last in zip(edges, edges[1:]) if first < last]


def variables(unfolded: list[str]) -> list[dict[str, Any]]:
    pane, frame = Rows(unfolded), gdb.selected_frame()
    try:
        block = frame.block()
    except RuntimeError:
        return []
    symbols: list[Any] = []
    while True:
        symbols[:0] = [it for it in block if (it.is_variable or it.is_argument) and it.name[:2] != "__"]
        if block.function is not None or block.superblock is None:
            break
        block = block.superblock
    pane.add_symbols("", 0, sorted(symbols, key=lambda symbol: not symbol.is_argument), frame)
    if pane.row("(globals)", 0, "(globals)", True):
        file = frame.find_sal().symtab.filename
        outer = itertools.chain(block.static_block, block.global_block)
        own = [it for it in outer if it.is_variable and it.symtab.filename == file and "{" not in it.name]
        pane.add_symbols("(globals)/", 1, sorted(own, key=lambda symbol: symbol.line), frame)
    return pane.rows


def lasting_place(value: Any) -> Any:
    """A frame's memory means something else once it has returned, which `main` does not."""
    if value.address is None or not gdb.selected_inferior().pid:
        return None
    frame = gdb.selected_frame()
    above = int(value.address) - int(gdb.newest_frame().read_register("sp"))
    in_main = (frame.name() or "").split("::")[-1] == "main"
    return value.address if in_main or not -RED_ZONE <= above < STACK_BYTES else None


def watches(expressions: list[str], unfolded: list[str], is_running: bool) -> list[dict[str, Any]]:
    pane = Rows(unfolded)
    for expression in expressions:
        try:
            try:
                value = gdb.parse_and_eval(expression)
            except gdb.error:
                if not is_running or places.get(expression) is None:
                    raise
                value = places[expression].dereference()
            if not is_running:
                places[expression] = lasting_place(value)
            pane.add(expression, 0, expression, value, expression)
        except gdb.error as error:
            places.pop(expression, None)
            why = "<needs a stop>" if is_running else complaint(error)
            pane.row(expression, 0, expression, False, value=why, expression=expression, is_unset=True)
    return pane.rows


def add_log(message: str) -> int:
    messages.append(message)
    return len(messages) - 1


class Log(gdb.Function):  # type: ignore[misc]
    """Prints the message of one of backtrail's log points, and gives 0.

    A string handed to `dprintf` would be copied into the program, and an error there would lose the stop.
    """

    def invoke(self, index: Any) -> int:
        preview = Preview()

        def fill(match: Any) -> str:
            try:
                return preview.line(gdb.parse_and_eval(match.group(1)), MAX_STRING)
            except gdb.error as error:
                return complaint(error)

        gdb.write(re.sub(r"\{([^{}]+)\}", fill, messages[int(index)]) + "\n")
        return 0


Log("_backtrail_log")
