"""Notes each stop of the program, so that another run can be led along the same ones."""

from __future__ import annotations

import gdb

import gdb_hidden

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_STOPS = 20000

stops: list[dict[str, Any]] = []
# Of the process that was started, and how many programs it has been.
pid, programs = 0, 0
# Counts the starts.
run = 0
# By the breakpoint's number, at the last stop.
hits: dict[int, int] = {}
# How many stops there were before the present one, and the hits then.
before: tuple[int, dict[int, int]] | None = None
is_noting = False


def on_stop(event: gdb.StopEvent) -> None:
    global before
    before = len(stops), dict(hits)
    try:
        frame = gdb.newest_frame()
        stop = {"address": frame.pc(), "stack": int(frame.read_register("sp")), "cause": "step"}
        points = [it for it in getattr(event, "breakpoints", ()) if it.is_valid()]
        if isinstance(event, gdb.SignalEvent):
            stop["cause"] = {"signal": event.stop_signal}
        elif points and points[0].type in (gdb.BP_BREAKPOINT, getattr(gdb, "BP_HARDWARE_BREAKPOINT", None)):
            count = max(1, points[0].hit_count - hits.get(points[0].number, 0))
            # `start` gives its breakpoint a condition on the number of the inferior.
            condition = None if "$_inferior" in (points[0].condition or "") else points[0].condition
            stop["cause"] = {"breakpoint": {"hits": count, "condition": condition}}
        elif points:
            stop["cause"] = "other"
        # Every run is taken up at the program's entry point, which comes after the loader.
        is_in_loader = "/ld-" in (gdb.solib_name(frame.pc()) or "") and not stops
        if gdb.selected_inferior().pid == pid and not is_in_loader and len(stops) <= MAX_STOPS:
            stops.append(stop)
    except gdb.error:
        pass
    count_hits()


def on_pass() -> None:
    """The person does not see this stop, so their next one counts from the one before."""
    if before:
        del stops[before[0] :]
        hits.update(before[1])


def count_hits() -> None:
    hits.update({it.number: it.hit_count for it in gdb.breakpoints()})


def on_file(event: gdb.NewObjFileEvent) -> None:
    """gdb reads the kernel's own library at the start of each program."""
    global programs
    if (event.new_objfile.filename or "").startswith("system-supplied"):
        on_resume(event)
        if gdb.selected_inferior().pid == pid:
            programs += 1
            stops.clear()


def on_resume(_: object) -> None:
    global pid, programs, run, before
    before = None
    if gdb.selected_inferior().pid and not any(it.pid == pid != 0 for it in gdb.inferiors()):
        pid, programs, run = gdb.selected_inferior().pid, 0, run + 1
        stops.clear()
        hits.clear()


def begin() -> int:
    """Forgets the stops so far. Gives the number of the run."""
    global is_noting
    if not is_noting:
        is_noting = True
        gdb.events.stop.connect(on_stop)
        gdb.events.cont.connect(on_resume)
        gdb_hidden.passers.append(on_pass)
        gdb.events.new_objfile.connect(on_file)
    on_resume(None)
    stops.clear()
    count_hits()
    return run


def account() -> dict[str, Any]:
    return {
        "run": run,
        "execs": max(0, programs - 1),
        "is_child": gdb.selected_inferior().pid not in (0, pid),
        "stops": stops if len(stops) <= MAX_STOPS else None,
    }
