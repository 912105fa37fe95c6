"""Runs inside gdb. Lays out values as the rows of a tree, reading only what is unfolded.

gdb's variable objects would make every element of an array to show the first.
"""

# A printer can raise anything on a value that is not built yet, and the target's Python may be 3.7.
# ruff: noqa: BLE001, RUF007

from __future__ import annotations

import itertools
import json
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gdb

PAGE = 100
MAX_ROWS = 2000
MAX_STRING = 200
PREVIEW_CHARS = 80
MAX_FUNCTIONS = 50000
SECONDS = 2.0
STACK_BYTES = 8 << 20
RED_ZONE = 128

AGGREGATES = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
NUMBERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_FLT, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_ENUM)
# A printer can only be walked from its start, and the elements of these lie side by side.
CONTIGUOUS = re.compile(r"std::(__\w+::)?vector<(?!bool)|alloc::vec::Vec<|&(mut )?\[")
RUST_TEXT = ("alloc::string::String", "&str", "&mut str")
LENGTH = re.compile(r"(?:of length |with |size=)(\d+)")

# Where each watch expression was at the last stop, if that place outlasts the frame.
places: dict[str, Any] = {}
messages: list[str] = []


class Child(NamedTuple):
    name: str
    value: Any
    # What selects it in its parent, such as `.x`. None for a printer's child, which has no syntax.
    suffix: str | None = None


class Children(NamedTuple):
    # None when only walking to the end can tell.
    length: int | None
    starting_at: Callable[[int], Iterator[Child]]
    summary: str = ""
    is_sequence: bool = False


class OutOfTime(Exception):
    pass


def is_rust() -> bool:
    return "rust" in gdb.execute("show language", to_string=True)


def plain_type(value: Any) -> Any:
    return value.type.strip_typedefs()


def is_char(kind: Any) -> bool:
    kind = kind.strip_typedefs()
    return bool(kind.sizeof == 1 and (kind.name or "").endswith("char"))


def pointee(value: Any) -> Any:
    """None when there is nothing to unfold behind the pointer."""
    target = plain_type(value).target().strip_typedefs()
    if target.code in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC) or is_char(target) or int(value) == 0:
        return None
    try:
        return value.cast(value.dynamic_type).dereference()
    except gdb.error:
        return value.dereference()


def quoted(address: Any, size: int) -> str:
    raw = bytes(gdb.selected_inferior().read_memory(address, min(size, MAX_STRING))) if size else b""
    text = json.dumps(raw.split(b"\0")[0].decode(errors="replace"), ensure_ascii=False)
    return text + ("…" if size > MAX_STRING and b"\0" not in raw else "")


def rust_span(value: Any) -> tuple[Any, int] | None:
    """The first element and the length of a string, vector or slice. A target seldom has Rust's printers."""
    kind = plain_type(value)
    if kind.code != gdb.TYPE_CODE_STRUCT:
        return None
    if kind.name == "alloc::string::String":
        return rust_span(value["vec"])
    if (kind.name or "").startswith("alloc::vec::Vec<"):
        pointer = value["buf"]
        while plain_type(pointer).code == gdb.TYPE_CODE_STRUCT:
            inner = [
                it for it in plain_type(pointer).fields() if it.name in ("inner", "ptr", "pointer", "__0")
            ]
            pointer = pointer[inner[0]]
        return pointer.cast(kind.template_argument(0).pointer()), int(value["len"])
    is_slice = [field.name for field in kind.fields()] == ["data_ptr", "length"]
    return (value["data_ptr"], int(value["length"])) if is_slice else None


def complaint(error: Exception) -> str:
    return f"<{str(error).rstrip('.') or type(error).__name__}>"


class Tree:
    def __init__(self, unfolded: list[str]) -> None:
        self.unfolded = set(unfolded)
        self.rows: list[dict[str, Any]] = []
        self.deadline = time.monotonic() + SECONDS
        self.is_rust = is_rust()

    def children(self, value: Any) -> Children | None:
        kind = plain_type(value)
        if kind.code in NUMBERS or value.is_optimized_out and kind.code not in AGGREGATES:
            return None
        printer = gdb.default_visualizer(value)
        if printer is not None:
            return self.printed(value, printer) if hasattr(printer, "children") else None
        span = rust_span(value) if self.is_rust else None
        if span:
            first, length = span
            if kind.name in RUST_TEXT:
                return None
            return Children(
                length,
                lambda at: (Child(f"[{i}]", first[i]) for i in range(at, length)),
                f"len {length}",
                True,
            )
        if kind.code == gdb.TYPE_CODE_ARRAY:
            low, high = kind.range()
            return Children(
                max(high - low + 1, 0),
                lambda at: (Child(f"[{i}]", value[i], f"[{i}]") for i in range(low + at, high + 1)),
                is_sequence=True,
            )
        return self.fields(value, kind) if kind.code in AGGREGATES else None

    def fields(self, value: Any, kind: Any) -> Children:
        def child(field: Any) -> Child:
            if field.is_base_class:
                return Child(field.name, value.cast(field.type), "")
            if not field.name:
                return Child("(unnamed)", value[field], "")
            name = re.sub(r"^__(?=\d+$)", "", field.name) if self.is_rust else field.name
            return Child(name, value[field], None if is_enum else "." + name)

        # A static member has no position, and a Rust enum's tag is artificial.
        shown = [field for field in kind.fields() if hasattr(field, "bitpos") and not field.artificial]
        is_enum = self.is_rust and len(shown) == 1 and str(shown[0].type) == f"{kind}::{shown[0].name}"
        if is_enum:
            variant = value[shown[0]]
            return self.fields(variant, plain_type(variant))._replace(summary=shown[0].name)
        return Children(len(shown), lambda at: map(child, shown[at:]))

    def printed(self, value: Any, printer: Any) -> Children:
        summary = printer.to_string() if hasattr(printer, "to_string") else None
        summary = summary if isinstance(summary, str) else ""
        hint = printer.display_hint() if hasattr(printer, "display_hint") else None
        found = LENGTH.search(summary)
        length = int(found.group(1)) if found else None
        is_contiguous = CONTIGUOUS.match(plain_type(value).unqualified().name or "")

        def walk(start: int) -> Iterator[Child]:
            items = ((name, gdb.Value(item)) for name, item in printer.children())
            if start and length and is_contiguous:
                first = next(items)[1].address
                yield from (Child(f"[{i}]", first[i]) for i in range(start, length))
                return
            for index, (name, item) in enumerate(items):
                if time.monotonic() > self.deadline:
                    raise OutOfTime(f"too far to walk in {SECONDS:g} s")
                key, item = (item, next(items)[1]) if hint == "map" else (None, item)
                if index >= start:
                    name = f"[{index}]" if hint == "array" else name
                    yield Child(name if key is None else f"[{self.preview(key, 40)}]", item)

        if length is not None:
            summary = f"len {length}"
        is_sequence = hint == "array" or hint != "map" and length is not None
        return Children(length, walk, "" if length is None and "<" in summary else summary, is_sequence)

    def preview(self, value: Any, room: int, follow: bool = False) -> str:
        """One line, of which not much more than `room` characters are ever read."""
        try:
            if plain_type(value).code in REFERENCES:
                value = value.referenced_value()
            kind = plain_type(value)
            if kind.code == gdb.TYPE_CODE_ARRAY and is_char(kind.target()) and value.address is not None:
                return quoted(value.address, kind.sizeof)
            span = rust_span(value) if kind.name in RUST_TEXT else None
            if span:
                return quoted(*span)
            children = self.children(value)
            if children is not None:
                return self.preview_children(children, room)
            text = value.format_string(max_elements=MAX_STRING)
            if kind.code == gdb.TYPE_CODE_PTR and not value.is_optimized_out:
                text = re.sub(r'^0x\w+ (<[^"]*> )?(?=")', "", text)
                behind = pointee(value) if follow else None
                text += "" if behind is None else " → " + self.preview(behind, room - len(text))
            return str(text)
        except Exception as error:
            return complaint(error)

    def preview_children(self, children: Children, room: int) -> str:
        parts = []
        for child in children.starting_at(0):
            if room <= 0:
                parts.append("…")
                break
            name = "" if children.is_sequence or child.name.isdigit() else child.name + " = "
            parts.append(name + self.preview(child.value, room - len(name) - 2))
            room -= len(parts[-1]) + 2
        inside = "{" + ", ".join(parts) + "}"
        return f"{children.summary} {inside}".strip() if parts else children.summary or inside

    def by_address(self, value: Any) -> str:
        if value.address is None:
            return ""
        address, kind = int(value.address), plain_type(value).unqualified()
        return f"*({address:#x} as *mut {kind})" if self.is_rust else f"*({kind} *) {address:#x}"

    def row(self, path: str, depth: int, name: str, can_unfold: bool, **more: Any) -> bool:
        """Gives whether the row is unfolded."""
        is_open = can_unfold and path in self.unfolded
        fold = "open" if is_open else "closed" if can_unfold else "leaf"
        self.rows.append({"path": path, "depth": depth, "name": name, "fold": fold, **more})
        return is_open

    def add(self, path: str, depth: int, name: str, value: Any, expression: str, **more: Any) -> None:
        inner, children, arrow = value, None, False
        try:
            if plain_type(value).code in REFERENCES:
                inner = value = value.referenced_value()
            expression = expression or self.by_address(value)
            if plain_type(value).code == gdb.TYPE_CODE_PTR and not value.is_optimized_out:
                more["address"], inner, arrow = int(value) % (1 << 64), pointee(value), True
            elif value.address is not None:
                more["address"] = int(value.address)
            if plain_type(value).code in NUMBERS and not value.is_optimized_out:
                more["number"] = number(value)
            children = None if inner is None else self.children(inner)
            if arrow and inner is not None and children is None:
                children = Children(1, lambda _: iter([Child("*" + name, inner)]))
        except Exception:  # The preview says what is wrong.
            children = None
        more.update(
            value=self.preview(value, PREVIEW_CHARS, True),
            type_name=str(value.type)[:MAX_STRING],
            expression=expression,
        )
        if self.row(path, depth, name, children is not None and children.length != 0, **more) and children:
            is_same_type = not arrow or plain_type(inner) == plain_type(value).target().strip_typedefs()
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
                    raise OutOfTime(f"over {MAX_ROWS} rows: fold something")
                if listed <= PAGE:
                    at = f"{path}/{start + listed - 1}"
                    self.add(at, depth, child.name, child.value, select(parent, child.suffix))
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
    result = float(value) if plain_type(value).code == gdb.TYPE_CODE_FLT else float(int(value))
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
    tree, frame = Tree(unfolded), gdb.selected_frame()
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
    tree.add_symbols("", 0, sorted(symbols, key=lambda symbol: not symbol.is_argument), frame)
    if tree.row("(globals)", 0, "(globals)", True):
        file = frame.find_sal().symtab.filename
        outer = itertools.chain(block.static_block, block.global_block)
        own = [it for it in outer if it.is_variable and it.symtab.filename == file and "{" not in it.name]
        tree.add_symbols("(globals)/", 1, sorted(own, key=lambda symbol: symbol.line), frame)
    return tree.rows


def lasting_place(value: Any) -> Any:
    """A frame's memory means something else once it has returned, which `main` does not."""
    if value.address is None or not gdb.selected_inferior().pid:
        return None
    frame = gdb.selected_frame()
    above = int(value.address) - int(gdb.newest_frame().read_register("sp"))
    in_main = (frame.name() or "").split("::")[-1] == "main"
    return value.address if in_main or not -RED_ZONE <= above < STACK_BYTES else None


def watches(expressions: list[str], unfolded: list[str], is_running: bool) -> list[dict[str, Any]]:
    tree = Tree(unfolded)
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
            tree.add(expression, 0, expression, value, expression)
        except gdb.error as error:
            places.pop(expression, None)
            why = "<needs a stop>" if is_running else complaint(error)
            tree.row(expression, 0, expression, False, value=why, expression=expression, is_unset=True)
    return tree.rows


def first_line(file: str) -> str:
    return f"{file}:1" if "'" in file else f'"{file}":1'


def functions(files: list[str]) -> list[dict[str, Any]]:
    """Reads the debug info of these files alone. `info functions` reads that of every library."""
    deadline, wanted = time.monotonic() + SECONDS, set(files)
    found: dict[tuple[str, int], str] = {}
    for file in files:
        if time.monotonic() > deadline or len(found) > MAX_FUNCTIONS:
            break
        try:
            tables = [place.symtab for place in gdb.decode_line(first_line(file))[1]]
        except gdb.error:
            continue
        for table in tables:
            for symbol in itertools.chain(table.global_block(), table.static_block()):
                if symbol.is_function and symbol.symtab.fullname() in wanted:
                    found[symbol.symtab.fullname(), symbol.line] = symbol.print_name
    return [{"file": file, "line": line, "function": name} for (file, line), name in found.items()]


def binary_of(file: str) -> str:
    return str(gdb.decode_line(first_line(file))[1][0].symtab.objfile.filename)


def add_log(message: str) -> int:
    messages.append(message)
    return len(messages) - 1


class Log(gdb.Function):  # type: ignore[misc]
    """Prints the message of one of backtrail's log points, and gives 0.

    A string handed to `dprintf` would be copied into the program, and an error there would lose the stop.
    """

    def invoke(self, index: Any) -> int:
        tree = Tree([])

        def fill(match: Any) -> str:
            try:
                return tree.preview(gdb.parse_and_eval(match.group(1)), MAX_STRING)
            except gdb.error as error:
                return complaint(error)

        gdb.write(re.sub(r"\{([^{}]+)\}", fill, messages[int(index)]) + "\n")
        return 0


class Answer(gdb.Parameter):  # type: ignore[misc]
    """Carries an answer to backtrail. gdb writes a setting at once, and printed text byte by byte."""

    set_doc = show_doc = "Used by backtrail's panes."


Log("_backtrail_log")
answer = Answer("backtrail-answer", gdb.COMMAND_NONE, gdb.PARAM_STRING_NOESCAPE)


def serve(name: str, arguments: str) -> None:
    answer.value = json.dumps(globals()[name](*json.loads(arguments)))
