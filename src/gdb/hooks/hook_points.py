"""Breakpoints that record a hit and go on. They decide inside gdb, so a hit costs no round trip to backtrail."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable
from typing import Any

import gdb

import hook_riscv
import hook_values as values
from gdb_runtime import Refused, printed
from hook_values import Json

# A function without debug info is recorded with this many registers.
UNTYPED_ARGUMENTS = 4
# backtrail takes the hits several times a second. If it does not, the target waits.
MAX_UNTAKEN = 100_000
WATCH_CLASSES = {"w": gdb.WP_WRITE, "r": gdb.WP_READ, "a": gdb.WP_ACCESS}


class Log:
    """The hits that backtrail has not taken yet, and the budget of the run."""

    def __init__(self) -> None:
        self.hits: list[Json] = []
        self.deadline = math.inf
        self.stops_left = math.inf
        self.stopped_for: str | None = None
        # A stop would leave the target inside the function that backtrail called.
        self.is_calling = False
        # By thread: how many hooked calls have not returned.
        self.depths: dict[int, int] = {}

    def add(self, spec: Json, kind: str, thread: int, **more: Any) -> bool:
        """Gives whether to stop."""
        depth = self.depths.get(thread, 0)
        self.hits.append({"hook": spec["id"], "kind": kind, "thread": thread, "depth": depth, **more})
        if kind != "return":
            self.stops_left -= 1
        if self.is_calling:
            return False
        if spec.get("stop"):
            self.stopped_for = "hit"
        elif self.stops_left <= 0 or len(self.hits) >= MAX_UNTAKEN:
            self.stopped_for = "max_stops"
        elif time.monotonic() >= self.deadline:
            self.stopped_for = "duration"
        else:
            return False
        return True

    def nest(self, thread: int, change: int) -> None:
        self.depths[thread] = max(0, self.depths.get(thread, 0) + change)


log = Log()


def this_thread() -> int:
    return int(gdb.selected_thread().num)


def register(name: str) -> int:
    """Through `gdb.newest_frame` it would cost an unwinding, and a read of the stack."""
    return int(gdb.parse_and_eval("$" + name))


class ReturnSite(gdb.Breakpoint):  # type: ignore[misc]
    """Where calls return to. The stack pointer tells those of a recursion apart."""

    enabled: bool

    def __init__(self, address: int, hook: RegisterHook) -> None:
        super().__init__(f"*{address:#x}", type=hook.point_type, internal=True)
        self.hook = hook
        self.site = values.site_before(address)
        self.awaited: set[tuple[int, int]] = set()

    def expect(self, thread: int, stack: int) -> None:
        # It is there already if the last call left by longjmp or an exception.
        if (thread, stack) not in self.awaited:
            self.awaited.add((thread, stack))
            log.nest(thread, 1)
        if not self.enabled:
            self.enabled = True

    def stop(self) -> bool:
        thread, hook = this_thread(), self.hook
        call = (thread, register("sp"))
        if call not in self.awaited:
            return False
        self.awaited.remove(call)
        log.nest(thread, -1)
        # That saves stepping over it, and the address may be the head of a hot loop.
        if not self.awaited:
            self.enabled = False
        # A `longjmp` can lead here too. These machines still hold the address that they returned to.
        if hook.convention.link in ("ra", "x30") and register(hook.convention.link) != register("pc"):
            return False
        value = hook.result and hook.result(register(hook.convention.result))
        return log.add(hook.spec, "return", thread, value=value, site=self.site)


class RegisterHook(gdb.Breakpoint):  # type: ignore[misc]
    """At a function's first instruction. It reads the calling convention's registers, and unwinds nothing."""

    def __init__(self, spec: Json, address: int, convention: values.Convention, signature: Signature) -> None:
        self.point_type = point_type(spec)
        super().__init__(f"*{address:#x}", type=self.point_type, internal=True)
        self.spec, self.convention = spec, convention
        parameters, self.result = signature
        self.parameters = [(*parameter, it) for parameter, it in zip(parameters, convention.arguments)]
        self.word = values.word_size()
        self.returns: dict[int, ReturnSite] = {}
        self.start = address
        # The instruction to carry out in the target's place. It is set for the length of a run.
        self.first: hook_riscv.Addition | None = None

    def stop(self) -> bool:
        thread = this_thread()
        args = {name: read(register(source)) for name, read, source in self.parameters}
        stack = register("sp")
        if self.convention.link:
            # The lowest bit marks Thumb code.
            back = register(self.convention.link) & (1 << 8 * self.word) - 2
        else:
            back, stack = int.from_bytes(values.read(stack, self.word), "little"), stack + self.word
        must_stop = log.add(self.spec, "entry", thread, args=args, site=values.site_before(back))
        if self.spec["returns"] and (back in self.returns or is_readable(back)):
            if back not in self.returns:
                self.returns[back] = ReturnSite(back, self)
            self.returns[back].expect(thread, stack)
        if self.first and not must_stop:
            self.skip(self.first)
        return must_stop

    def skip(self, first: hook_riscv.Addition) -> None:
        value = (register(f"x{first.source}") if first.source else 0) + first.constant
        stub = gdb.selected_inferior().connection
        # gdb's own assignment would fetch all registers again after each.
        for number, word in ((first.result, value), (hook_riscv.PC, self.start + first.length)):
            stub.send_packet(f"P{number:x}={(word % 256**self.word).to_bytes(self.word, 'little').hex()}")
        printed("maint flush register-cache")

    def remove(self) -> None:
        for site in self.returns.values():
            for thread, _ in site.awaited:
                log.nest(thread, -1)
            site.delete()
        self.delete()


class Finish(gdb.FinishBreakpoint):  # type: ignore[misc]
    def __init__(self, frame: Any, hook: SourceHook, site: Json | None) -> None:
        super().__init__(frame, internal=True)
        self.hook, self.site, self.caller = hook, site, this_thread()
        hook.finishes.add(self)
        log.nest(self.caller, 1)

    def stop(self) -> bool:
        self.out_of_scope()
        # gdb would keep it until the next stop, and slow down with each.
        gdb.post_event(self.remove)
        value = None if self.return_value is None else values.as_json(self.return_value)
        return log.add(self.hook.spec, "return", self.caller, value=value, site=self.site)

    def out_of_scope(self) -> None:
        self.hook.finishes.discard(self)
        log.nest(self.caller, -1)

    def remove(self) -> None:
        if self.is_valid():
            self.delete()


class SourceHook(gdb.Breakpoint):  # type: ignore[misc]
    """Where gdb's `break` stops, with arguments from the debug info: for any signature, and inlined code."""

    def __init__(self, spec: Json, location: str, is_entry: bool) -> None:
        super().__init__(location, type=point_type(spec), internal=True)
        self.spec, self.is_entry = spec, is_entry
        self.finishes: set[Finish] = set()

    def stop(self) -> bool:
        frame, thread = gdb.newest_frame(), this_thread()
        if self.spec["once"]:
            self.enabled = False
        if not self.is_entry:
            return log.add(self.spec, "reached", thread)
        block = values.block_of_function(frame.pc())
        args = {it.name: values.as_json(it.value(frame)) for it in block or [] if it.is_argument}
        # gdb shows the first instruction of inlined code as its caller's.
        is_inlined = block is not None and is_inlined_block(block)
        caller = None if is_inlined else frame.older()
        site = values.site_before(int(caller.pc())) if caller else None
        must_stop = log.add(self.spec, "entry", thread, args=args, site=site)
        if self.spec["returns"] and caller:
            try:
                Finish(frame, self, site)
            except (ValueError, gdb.error):
                pass  # The outermost frame, or one that gdb called.
        return must_stop

    def remove(self) -> None:
        for finish in list(self.finishes):
            finish.out_of_scope()
            finish.remove()
        self.delete()


class Watch(gdb.Breakpoint):  # type: ignore[misc]
    def __init__(self, spec: Json, address: int) -> None:
        seen = values.read(address, spec["size"])
        expression = f"*(unsigned char (*)[{spec['size']}]) {address:#x}"
        super().__init__(expression, gdb.BP_WATCHPOINT, WATCH_CLASSES[spec["access"]], internal=True)
        self.spec, self.start, self.seen = spec, address, seen
        if self.type == gdb.BP_WATCHPOINT:
            self.delete()
            raise Refused(f"The target has no hardware to watch {spec['size']} bytes there. Watch fewer.")

    def refresh(self) -> None:
        self.seen = values.read(self.start, self.spec["size"])

    def stop(self) -> bool:
        old = self.seen
        self.refresh()
        kind = (
            "write" if old != self.seen else {"w": "write", "r": "read", "a": "access"}[self.spec["access"]]
        )
        site = values.site_before(register("pc"))
        return log.add(self.spec, kind, this_thread(), old=old.hex(), new=self.seen.hex(), site=site)

    def remove(self) -> None:
        self.delete()


Reader = Callable[[int], Any]
Signature = tuple[list[tuple[str, Reader]], "Reader | None"]


def point_type(spec: Json) -> Any:
    return gdb.BP_HARDWARE_BREAKPOINT if spec["is_hardware"] else gdb.BP_BREAKPOINT


def is_readable(address: int) -> bool:
    """Reset code has no caller, and a breakpoint that cannot be inserted would end the run."""
    try:
        return bool(address and values.read(address, 1))
    except gdb.error:
        return False


def is_inlined_block(block: Any) -> bool:
    outer = block.superblock
    while outer and not outer.function:
        outer = outer.superblock
    return outer is not None


def signature_at(address: int, convention: values.Convention) -> Signature | None:
    """None unless every argument and the result are sure to be in whole-number registers."""
    block = values.block_of_function(address)
    if block is None:
        word = 8 * values.word_size()

        def untyped(register: int) -> int:
            return (register + (1 << word - 1)) % (1 << word) - (1 << word - 1)

        return [(name, untyped) for name in convention.arguments[:UNTYPED_ARGUMENTS]], untyped
    function = block.function
    # Rust's convention is not fixed, and a name with a dot is a copy whose arguments the compiler has changed.
    if function.symtab.filename.endswith(".rs") or "." in (values.symbol_at(address) or ["."])[0]:
        return None
    readers = [(it.name, values.word_reader(it.type, values.word_size())) for it in block if it.is_argument]
    parameters = [(name, reader) for name, reader in readers if reader]
    # A parameter without a name has no symbol, and moves those after it.
    declared = [field.type for field in function.type.fields()]
    if [it.type for it in block if it.is_argument] != declared[: len(readers)]:
        return None
    if len(parameters) < len(readers) or len(parameters) > len(convention.arguments):
        return None
    returned = function.type.target()
    if returned.strip_typedefs().code == gdb.TYPE_CODE_VOID:
        return parameters, None
    result = values.word_reader(returned, values.word_size())
    return (parameters, result) if result else None


def places_of(name: str) -> list[int]:
    try:
        return [int(place.pc) for place in gdb.decode_line(f"'{name}'")[1] or [] if place.pc]
    except gdb.error:
        return []


def make(spec: Json) -> tuple[Any, int] | None:
    """The point and its address. None if there is no such symbol."""
    name, offset = spec["name"], spec["offset"]
    found: Json | None = values.resolve(name) if name else {"address": 0, "is_function": True}
    if spec["size"]:
        return (Watch(spec, found["address"] + offset), found["address"] + offset) if found else None
    places = places_of(name) if name and not offset else []
    if places and re.search(r"[^:]:\d+$", name):
        return SourceHook(spec, f"'{name}'", is_entry=False), places[0]
    if len(places) > 1 or (places and not found):
        return SourceHook(spec, f"'{name}'", not spec["once"]), found["address"] if found else places[0]
    if not found:
        return None
    if not found["is_function"] and not offset:
        raise Refused(f"`{name}` is data, not code. Use watch for it.")
    address = found["address"] + offset
    if not is_readable(address):
        raise Refused(f"The target has no memory at {address:#x}.")
    is_entry = spec["is_entry"] and not spec["once"] and not (values.symbol_at(address) or ("", 0))[1]
    convention = spec["convention"]
    signature = signature_at(address, convention) if convention and is_entry else None
    if convention and signature:
        return RegisterHook(spec, address, convention, signature), address
    # By its name gdb stops after the prologue, where the debug info tells the arguments.
    function = values.name_of(address) if is_entry and values.block_of_function(address) else None
    return SourceHook(spec, f"'{function}'" if function else f"*{address:#x}", is_entry), address
