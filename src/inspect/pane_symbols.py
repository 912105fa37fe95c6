"""The functions of some source files, and the binary that a file went into."""

from __future__ import annotations

import itertools
import time
from typing import Any

import gdb

MAX_FUNCTIONS = 50000
SECONDS = 2.0


def tables_of(file: str) -> list[gdb.Symtab]:
    name = file if "'" in file else f'"{file}"'
    try:
        places = gdb.decode_line(f"{name}:1")[1]
    except gdb.error:
        if not hasattr(gdb, "execute_mi"):
            raise
        # Since version 16, gdb takes only a line that is inside a function.
        lines = (int(row["line"]) for row in gdb.execute_mi("-symbol-list-lines", file)["lines"])
        places = gdb.decode_line(f"{name}:{next(filter(None, lines), 1)}")[1]
    return [place.symtab for place in places]


def functions(files: list[str]) -> list[dict[str, Any]]:
    """Reads the debug info of these files alone. `info functions` reads that of every library."""
    deadline, wanted = time.monotonic() + SECONDS, set(files)
    found: dict[tuple[str, int], str] = {}
    for file in files:
        if time.monotonic() > deadline or len(found) > MAX_FUNCTIONS:
            break
        try:
            tables = tables_of(file)
        except gdb.error:
            continue
        for table in tables:
            for symbol in itertools.chain(table.global_block(), table.static_block()):
                if symbol.is_function and symbol.symtab.fullname() in wanted:
                    found[symbol.symtab.fullname(), symbol.line] = symbol.print_name
    return [{"file": file, "line": line, "function": name} for (file, line), name in found.items()]


def binary_of(file: str) -> str:
    return str(tables_of(file)[0].objfile.filename)
