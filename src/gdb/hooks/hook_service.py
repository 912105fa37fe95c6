"""The functions that backtrail calls. Hooks are kept by what was asked, so that a new process gets them too."""

from __future__ import annotations

import math
import re
import signal
import threading
import time
from collections import Counter
from typing import Any

import gdb

import hook_points as points
import hook_riscv
import hook_values as values
from gdb_runtime import Refused, printed
from hook_points import log
from hook_values import Json
from value_memory import is_little_endian

# Hits in one answer.
BATCH = 5000
# A stub drops an interrupt that comes while a hook is deciding.
RING_AGAIN = 0.2

specs: dict[int, Json] = {}
armed: dict[int, Any] = {}
# The read-only ones that no longer match the file.
patched_sections: set[str] = set()


def add(wanted: list[Json], convention: Json | None) -> list[int | None]:
    """Each one's address, or None where its symbol is missing."""
    addresses: list[int | None] = []
    for spec in wanted:
        spec["convention"] = convention and values.Convention(**convention)
        made = points.make(spec)
        addresses.append(made and made[1])
        if made:
            specs[spec["id"]], armed[spec["id"]] = spec, made[0]
            check_insertion(spec["id"], len(wanted) == 1)
    return addresses


def check_insertion(hook: int, is_wanted: bool) -> None:
    """gdb would find out at the next move, and refuse every move from then on."""
    if not is_wanted or gdb.parameter("breakpoint always-inserted"):
        return
    try:
        gdb.execute("set breakpoint always-inserted on")
        armed[hook].enabled = False
        armed[hook].enabled = True
    except gdb.error as error:
        remove([hook])
        reason = " ".join(str(error).replace("Command aborted.", "").split())
        raise Refused(f"The target refuses it, and may have no debug register left. {reason}") from error
    finally:
        gdb.execute("set breakpoint always-inserted off")


def remove(hooks: list[int]) -> None:
    for hook in hooks:
        specs.pop(hook, None)
        if hook in armed:
            armed.pop(hook).remove()


def disarm(_: object = None) -> None:
    while armed:
        armed.popitem()[1].remove()
    log.depths.clear()
    values.forget_names()


def forget() -> None:
    disarm()
    specs.clear()


def arm() -> None:
    for hook, spec in specs.items():
        made = None if hook in armed else points.make(spec)
        if made:
            armed[hook] = made[0]


def register_hooks() -> list[points.RegisterHook]:
    return [point for point in armed.values() if isinstance(point, points.RegisterHook)]


def plan_skips() -> None:
    """Not where another breakpoint is, at the instruction or after it: gdb would misplace or miss its stop."""
    table = printed("maint info breakpoints")
    # gdb 13 lists a breakpoint's only location a second time, as `N.1`.
    places = set(re.findall(r"(?m)^(-?\d+)\b.*? y +(0x[0-9a-f]+)", table))
    uses = Counter(int(address, 16) for _, address in places)
    for hook in register_hooks():
        first = hook_riscv.decode(values.read(hook.start, 4), hook.start)
        if first and uses[hook.start] == 1 and not uses[hook.start + first.length]:
            hook.first = first


def begin(seconds: float, stops: int, may_skip: bool) -> None:
    if may_skip and hasattr(gdb, "RemoteTargetConnection"):
        plan_skips()
    log.deadline, log.stops_left, log.stopped_for = time.monotonic() + seconds, stops, None
    # Code is then read from the file, which saves packets. A board's flash may hold something else.
    if may_skip and not patched_sections:
        gdb.execute("set trust-readonly-sections on")


def end() -> tuple[str | None, bool]:
    """Why a hook stopped the run, if one did, and whether its time is up."""
    is_expired = time.monotonic() >= log.deadline
    log.deadline, log.stops_left = math.inf, math.inf
    gdb.execute("set trust-readonly-sections off")
    for hook in register_hooks():
        hook.first = None
    return log.stopped_for, is_expired


def expire() -> None:
    log.deadline = 0


def take() -> Json:
    taken, log.hits = log.hits[:BATCH], log.hits[BATCH:]
    return {"hits": taken, "has_more": bool(log.hits)}


def describe() -> Json:
    try:
        is_qemu = "ENABLE" in printed("maint packet qqemu.sstepbits")
    except gdb.error:
        is_qemu = False
    return {
        "architecture": gdb.selected_inferior().architecture().name(),
        "word_size": values.word_size(),
        "is_big_endian": not is_little_endian(),
        "is_qemu": is_qemu,
    }


def entry_point() -> int | None:
    """None when the process is there already."""
    found = re.search(r"Entry point: (0x[0-9a-f]+)", printed("info files"))
    return int(found[1], 16) if found and int(found[1], 16) != gdb.newest_frame().pc() else None


def has_stack() -> bool:
    return bool(points.register("sp"))


def names(addresses: list[int]) -> list[str | None]:
    return [values.name_of(address) for address in addresses]


def call(address: int, arguments: list[int], seconds: float) -> Any:
    """With the function's own types where the debug info has them, and else with machine words."""
    if not has_stack():
        raise Refused("The firmware has no stack yet. Run it past its start-up, as with run_until main.")
    block = values.block_of_function(address)
    if block and block.start == address:
        gdb.set_convenience_variable("_backtrail_callee", block.function.value().address)
        function = "$_backtrail_callee"
    else:
        function = f"((long (*)({', '.join(['long'] * len(arguments)) or 'void'})) {address:#x})"
    alarm, log.is_calling = Alarm(seconds), True
    try:
        # Unlike a call of the value itself, this lets the alarm's thread run.
        result = gdb.parse_and_eval(f"{function}({', '.join(map(str, arguments))})")
    except gdb.error as error:
        if "signaled while" not in str(error):
            raise
        outcome = f"did not return in {seconds:g} s" if alarm.has_rung else "crashed"
        raise Refused(f"The call {outcome}. The registers are as before it; memory may not be.") from error
    finally:
        log.is_calling = False
        alarm.is_off.set()
    return None if result.type.strip_typedefs().code == gdb.TYPE_CODE_VOID else values.as_json(result)


class Alarm:
    """Interrupts a call that hangs, which gdb then unwinds. A signal to gdb would leave a stub running."""

    def __init__(self, seconds: float) -> None:
        self.is_off, self.has_rung = threading.Event(), False
        # gdb's signals must go to its main thread.
        usual = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        threading.Thread(target=self.wait, args=(seconds,), daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)

    def wait(self, seconds: float) -> None:
        while not self.is_off.wait(seconds):
            gdb.post_event(self.ring)
            seconds = RING_AGAIN

    def ring(self) -> None:
        if not self.is_off.is_set():
            self.has_rung = True
            gdb.execute("interrupt")


def note_write(write: Any) -> None:
    told = printed(f"info symbol {write.address:#x}")
    patched_sections.update(re.findall(r" in section (\.text|\.s?rodata)", told))
    for point in armed.values():
        if isinstance(point, points.Watch):
            point.refresh()


resolve, layout = values.resolve, values.layout
gdb.events.exited.connect(disarm)
gdb.events.memory_changed.connect(note_write)
gdb.events.new_objfile.connect(lambda _: values.forget_names())
