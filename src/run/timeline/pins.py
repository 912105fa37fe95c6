"""Gives each run the clock readings and the random bytes of the first one that asked for them.

A breakpoint that never stops sees each call return. The first run's results are only read, and a later run's are
written over. A breakpoint is slow, so only the first calls of each function are pinned.
"""

from __future__ import annotations

import struct

import gdb

MAX_CALLS = 256
MAX_BYTES = 4096
AT_RANDOM, RANDOM_BYTES = 25, 16
CLOCKS = ("clock_gettime", "gettimeofday", "time")

# The CPU's registers for the first two arguments and for the result.
registers: list[str] = []
is_first_run = False
# By program and function: for each call its result and, in hex, what it wrote.
results: dict[str, list[tuple[int, str]]] = {}
# How many of those this run has had.
used: dict[str, int] = {}
entries: dict[str, Entry] = {}
# Those that have not returned.
calls: list[Return] = []
pid = 0


def register(name: str) -> int:
    return int(gdb.newest_frame().read_register(name))


def key_of(function: str) -> str:
    return f"{gdb.current_progspace().filename} {function}"


def pin(function: str, address: int, length: int, result: int) -> int:
    """Notes what a call has given, or puts there what it gave before. Gives the result that it is to have."""
    key, memory = key_of(function), gdb.selected_inferior()
    known, count = results.setdefault(key, []), used.get(key, 0)
    used[key] = count + 1
    if count >= len(known):
        known.append((result, bytes(memory.read_memory(address, length)).hex() if address and length else ""))
    elif address and len(known[count][1]) == 2 * length:
        memory.write_memory(address, bytes.fromhex(known[count][1]))
    return known[count][0]


class Return(gdb.FinishBreakpoint):  # type: ignore[misc]
    def __init__(self, function: str, address: int, length: int) -> None:
        super().__init__(gdb.newest_frame(), internal=True)
        self.written = function, address, length
        caller = gdb.newest_frame().older()
        self.lands_at = caller.pc(), int(caller.read_register("sp"))
        calls.append(self)

    def stop(self) -> bool:
        if self in calls:
            calls.remove(self)
            try:
                result = register(registers[2])
                pinned = pin(*self.written, result)
                if self.written[0] == "time" and pinned != result:
                    gdb.parse_and_eval(f"${registers[2]} = {pinned:#x}")
            except (gdb.error, OSError):
                # An error here would stop the program. A value that differs is found out on arrival.
                pass
        return False

    def out_of_scope(self) -> None:
        if self in calls:
            calls.remove(self)


class Entry(gdb.Breakpoint):  # type: ignore[misc]
    def __init__(self, function: str, symbol: str) -> None:
        super().__init__(function=symbol, qualified=True, internal=True)
        self.function = function

    def stop(self) -> bool:
        if used.get(key_of(self.function), 0) >= MAX_CALLS:
            gdb.post_event(self.rest)
        elif gdb.selected_inferior().pid == pid and not gdb.current_recording():
            try:
                first, second = register(registers[0]), register(registers[1])
                sizes = {"clock_gettime": (second, 16), "gettimeofday": (first, 16), "time": (first, 8)}
                address, length = sizes.get(self.function, (first, second))
                if length <= MAX_BYTES:
                    Return(self.function, address, length)
            except (gdb.error, ValueError):
                pass
        return False

    def rest(self) -> None:
        if self.is_valid() and used.get(key_of(self.function), 0) >= MAX_CALLS:
            self.enabled = False


def catch_up() -> None:
    """For a condition that gdb tests where a call returns to, before it gets to that call's own breakpoint."""
    for call in [it for it in calls if it.lands_at == (gdb.newest_frame().pc(), register("sp"))]:
        call.stop()


def watch(function: str, symbols: list[str]) -> None:
    for symbol in symbols if function not in entries else ():
        try:
            gdb.decode_line(symbol)
        except gdb.error:
            continue
        entries[function] = Entry(function, symbol)
        return


def on_file(event: gdb.NewObjFileEvent) -> None:
    """gdb reads the kernel's own library before the program's first instruction."""
    global pid
    name, inferior = event.new_objfile.filename or "", gdb.selected_inferior()
    if name.startswith("system-supplied") and not inferior.was_attached and pid in (0, inferior.pid):
        if not pid and is_first_run:
            results.clear()
        pid = inferior.pid
        used.clear()
        try:
            with open(f"/proc/{pid}/auxv", "rb") as vector:
                # The stack protector's canary and the guard of pointers are made of these.
                pin("start", dict(struct.iter_unpack("PP", vector.read()))[AT_RANDOM], RANDOM_BYTES, 0)
        except (gdb.error, OSError, KeyError, struct.error):
            return
        for function in CLOCKS:
            watch(function, [f"__vdso_{function}", f"__kernel_{function}"])
    if inferior.pid == pid != 0 and (name.startswith("system-supplied") or "/libc.so" in name):
        for function in ("getrandom", "getentropy"):
            watch(function, [function])


def lift(_: object = None) -> None:
    points: list[gdb.Breakpoint] = [*entries.values(), *calls]
    for point in points:
        if point.is_valid():
            point.delete()
    entries.clear()
    calls.clear()


def on_exit(event: gdb.ExitedEvent) -> None:
    global pid
    if not any(it.pid == pid for it in gdb.inferiors() if it != event.inferior):
        pid = 0
        lift()


def on_exec(_: object) -> None:
    if gdb.selected_inferior().pid in (0, pid):
        lift()


def go_back(then: dict[str, int]) -> None:
    """The process has been put back to where it had had these."""
    used.clear()
    used.update(then)
    while calls:
        call = calls.pop()
        if call.is_valid():
            call.delete()
    for point in entries.values():
        point.enabled = True


def begin(cpu_registers: list[str], known: dict[str, list[tuple[int, str]]] | None) -> None:
    """From the next start on. Without `known`, each start is a first run."""
    global is_first_run
    if not registers:
        gdb.events.new_objfile.connect(on_file)
        gdb.events.exited.connect(on_exit)
        gdb.events.clear_objfiles.connect(on_exec)
    registers[:], is_first_run = cpu_registers, known is None
    results.update(known or {})


def readings() -> dict[str, list[tuple[int, str]]]:
    return results
