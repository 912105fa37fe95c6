"""Reads the functions of the file that gdb has loaded. Only those that a run enters cost more than a line each."""

from __future__ import annotations

import re
from typing import Any

import gdb

from gdb_runtime import printed

SYMBOL = re.compile(
    r"^\[ *\d+\] [Tt] (0x[0-9a-f]+) \S+ section \.text *[<&]*(\w*)(?:\[\w+\])?(::)?", re.MULTILINE
)
MAX_FUNCTION_BYTES = 1 << 20


def entries(foreign: list[str]) -> list[tuple[int, bool]]:
    """Each function's address, and whether its name lies outside these namespaces."""
    symbols = SYMBOL.findall(printed("maint print msymbols"))
    return sorted({int(it, 16): not (colons and first in foreign) for it, first, colons in symbols}.items())


def function_of(address: int, *, is_outermost: bool = False) -> Any:
    """The symbol of the innermost function there, which may be inlined."""
    block, found = gdb.block_for_pc(address), None
    while block and (is_outermost or not found):
        block, found = block.superblock, block.function or found
    return found


def files(addresses: list[int]) -> list[str | None]:
    """Where the function at each address is defined."""
    functions = (function_of(address, is_outermost=True) for address in addresses)
    return [it.symtab.fullname() if it and it.symtab else None for it in functions]


def read(spans: list[tuple[int, int]]) -> list[dict[str, Any]]:
    """For each function its code, and each stretch of it that belongs to one line."""
    functions = []
    for start, limit in spans:
        lines, address = [], start
        while address < min(limit, start + MAX_FUNCTION_BYTES):
            place, function = gdb.find_pc_line(address), function_of(address)
            if place.symtab and function:
                lines.append((address, place.symtab.fullname(), place.line, function.print_name))
            address = max(address, place.last or address) + 1
        end = min(address, limit)
        while end > start and not function_of(end - 1):
            end -= 1
        code = gdb.selected_inferior().read_memory(start, end - start).hex() if end > start else ""
        functions.append({"address": start, "code": code, "lines": lines})
    return functions
