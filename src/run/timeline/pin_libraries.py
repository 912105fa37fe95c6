"""Has the loader put each library where the first run had it.

The kernel aligns a large library to a huge page on most file systems, and not on a sandbox's. All that is mapped after
it would then lie elsewhere. So the loader's `mmap` of such a library is given the first run's address as its hint.
"""

from __future__ import annotations

import os

import gdb

import gdb_hidden
import pins

HUGE_PAGE = 2 << 20

# The CPU's registers for the address and the file of an `mmap`.
registers: list[str] = []
catchpoint: gdb.Breakpoint | None = None
# By path, the addresses of those that this run has yet to load.
awaited: dict[str, int] = {}


def on_file(event: gdb.NewObjFileEvent) -> None:
    name, inferior = event.new_objfile.filename or "", gdb.selected_inferior()
    if not inferior.pid or inferior.pid != pins.pid:
        return
    prefix = pins.key_of("library ")
    if name.startswith("system-supplied"):
        awaited.clear()
        awaited.update(
            {key[len(prefix) :]: it[0][0] for key, it in pins.results.items() if key.startswith(prefix)}
        )
    elif pins.is_first_run and not event.new_objfile.owner and os.path.isfile(name):
        path = os.path.realpath(name)
        try:
            with open(f"/proc/{inferior.pid}/maps", "rb") as maps:
                lines = (line for line in maps if line.endswith(b" " + os.fsencode(path) + b"\n"))
                start = int(next(lines, b"1").partition(b"-")[0], 16)
        except OSError:
            return
        if start % HUGE_PAGE == 0 and ".so" in path:
            pins.results.setdefault(prefix + path, [(start, "")])


def on_resume(_: object) -> None:
    global catchpoint
    if awaited and not catchpoint:
        catchpoint = gdb_hidden.catch("syscall mmap", "$_backtrail_note_library()")


def on_stop(_: object) -> None:
    """The first stop after the start is at the entry point, when the loader is done."""
    global catchpoint
    if catchpoint:
        if catchpoint.is_valid():
            catchpoint.delete()
        catchpoint = None
        awaited.clear()


class Place(gdb.Function):  # type: ignore[misc]
    """backtrail's own: it gives an `mmap` of a library its address, and never stops the program."""

    def invoke(self) -> int:
        try:
            if pins.register(registers[0]) == 0:
                path = os.readlink(f"/proc/{pins.pid}/fd/{pins.register(registers[1]) & 0xFFFFFFFF}")
                gdb.parse_and_eval(f"${registers[0]} = {awaited[path]:#x}")
        except (gdb.error, OSError, KeyError):
            # It maps no such library.
            pass
        return 0


def begin(for_calls: list[str], known: dict[str, list[tuple[int, str]]] | None, for_mmap: list[str]) -> None:
    """Like `pins.begin`, and for the libraries too. The lists are of registers."""
    pins.begin(for_calls, known)
    if not registers:
        Place("_backtrail_note_library")
        gdb.events.new_objfile.connect(on_file)
        gdb.events.cont.connect(on_resume)
        gdb.events.stop.connect(on_stop)
    registers[:] = for_mmap
