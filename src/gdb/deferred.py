"""Tells whether an expression that gdb evaluates at later stops could call an overloaded operator."""

from __future__ import annotations

import gdb

from gdb_runtime import printed


def may_be_cpp(source: gdb.Symtab) -> bool:
    """Only gcc names the language in the debug info's producer."""
    producer = source.producer or ""
    return "C++" in producer or not (producer.startswith("GNU C") or source.filename.endswith((".c", ".rs")))


def may_overload(place: str, breakpoint: int | None, expression: str) -> bool:
    """With neither a place nor a breakpoint, it is the selected frame's, or before the start that of main."""
    place = place or next((it.location for it in gdb.breakpoints() if it.number == breakpoint), None) or ""
    place = place or ("" if gdb.selected_thread() else "main")
    lines = gdb.decode_line(place)[1] if place else [gdb.selected_frame().find_sal()]
    if not any(line.symtab and may_be_cpp(line.symtab) for line in lines):
        return False
    try:
        # gdb's bytecode has no calls, so what compiles to it needs none.
        printed(f"maint agent-eval {f'-at {place},' if place else ''} {expression}")
    except gdb.error:
        return True
    return False
