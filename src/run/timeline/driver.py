"""Starts the program and leads it along routes, so that a whole search takes one round trip.

It takes the steps that `passes.rs` and `cursor.rs` otherwise ask for one by one. They also write each command for it.
"""

from __future__ import annotations

import struct

import gdb

from gdb_runtime import Refused, printed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]

AT_BASE, AT_ENTRY = 7, 9
# In gdb's own words.
NO_WATCHPOINTS = "Could not insert hardware watchpoint."


# The breakpoint whose every hit counts as a fault, if there is one.
alarms: list[gdb.Breakpoint] = []


class Ended(Exception):
    """The program has ended, or backtrail has stopped it."""


def number(expression: str) -> int | None:
    try:
        return int(gdb.parse_and_eval(f"(unsigned long long)({expression})"))
    except gdb.error:
        return None


class Program:
    def __init__(self, rules: Json) -> None:
        self.rules = rules

    def move(self, command: str) -> bool:
        """Gives whether it has stopped for a fault."""
        stops: list[gdb.StopEvent] = []
        gdb.events.stop.connect(note := stops.append)
        try:
            gdb.execute(command)
        except gdb.error as error:
            # gdb has only warned of the cause.
            if "aborted" in str(error) and any(
                it.type == gdb.BP_HARDWARE_WATCHPOINT for it in gdb.breakpoints()
            ):
                raise Refused(NO_WATCHPOINTS) from error
            raise
        finally:
            gdb.events.stop.disconnect(note)
        signal = getattr(stops[-1], "stop_signal", None) if stops else None
        if not stops or not gdb.selected_inferior().pid or signal == "SIGSTOP":
            raise Ended
        if signal or len(gdb.selected_inferior().threads()) > 1:
            printed(self.rules["restart_system_calls"])
        if signal or not isinstance(stops[-1], gdb.BreakpointEvent):
            # gdb names every signal but SIGTRAP.
            return (signal or "SIGTRAP") in self.rules["fatal_signals"]
        return any(it in alarms for it in stops[-1].breakpoints)

    def start(self) -> Json:
        """Leaves it at its entry point."""
        gdb.execute("delete")
        gdb.execute("set language c")
        self.move("starti")
        folder = f"/proc/{gdb.selected_inferior().pid}"
        word = "Q" if gdb.lookup_type("char").pointer().sizeof == 8 else "I"
        try:
            with open(f"{folder}/auxv", "rb") as auxv, open(f"{folder}/stat", errors="replace") as stat:
                vector, status = dict(struct.iter_unpack(2 * word, auxv.read())), stat.read()
            began = {"stat": status, "loader": vector.get(AT_BASE, 0), "stack": number("$sp")}
            entry = vector[AT_ENTRY]
        except (OSError, KeyError, struct.error) as error:
            raise Refused("The target does not tell the program's entry point.") from error
        if number("$pc") != entry:
            printed(f"tbreak *{entry:#x}")
            self.move("continue")
        alarms[:] = insert(f"break {self.rules['alarm']}") if self.rules["alarm"] else []
        return began | {"alarm": alarms[0].number if alarms else None}


def insert(line: str) -> list[gdb.Breakpoint]:
    """A function that is not loaded gets no breakpoint."""
    before = set(gdb.breakpoints())
    try:
        printed(f"with breakpoint pending off -- {line}")
    except gdb.error:
        return []
    return [it for it in gdb.breakpoints() if it not in before]


class Cursor:
    def __init__(self, name: str, stages: list[Json], found: list[int]) -> None:
        self.name, self.stages, self.found = name, list(stages), found
        self.until = self.faults = 0
        self.points: list[gdb.Breakpoint] = []
        self.is_provisional = False
        self.last = {"count": 0, "asked": 0, "old": None, "new": None}
        self.begin()

    def begin(self) -> None:
        if self.stages:
            stage = self.stages[0]
            self.until = stage["count"] if stage["found_by"] is None else self.found[stage["found_by"]]
            self.faults = 0
            number(f"{self.name}_until = {self.until:#x}, {stage['resets']}")
            self.arm()

    def arm(self) -> None:
        while self.points:
            self.points.pop().delete()
        self.is_provisional = False
        if self.stages:
            for watch in self.stages[0]["watches"]:
                self.watch(watch)
            for line in self.stages[0]["breakpoints"]:
                self.points += insert(line)

    def watch(self, watch: Json) -> None:
        self.is_provisional = number(watch["word"]) is None
        number(f"{self.name}_count -= 1")
        printed(watch["provisional" if self.is_provisional else "lasting"])
        number(f"{self.name}_count += 1")
        self.points.append(gdb.breakpoints()[-1])
        if self.points[-1].type != gdb.BP_HARDWARE_WATCHPOINT:
            raise Refused(NO_WATCHPOINTS)

    def tally(self) -> Json:
        if self.stages[0]["is_fault"]:
            return {"count": self.faults, "asked": 0, "old": None, "new": None}
        count, asked, old, new, has_old = (
            number(f"{self.name}_{it}") for it in ("count", "asked", "old", "new", "has_old")
        )
        is_old_known = has_old == 1 or (count or 0) > 1
        return {"count": count or 0, "asked": asked or 0, "old": old if is_old_known else None, "new": new}

    def advance(self, fault: int | None) -> bool:
        """Gives whether it has set new breakpoints."""
        if not self.stages:
            return False
        if fault is not None and self.stages[0]["fault_address"] in (None, fault):
            self.faults += 1
        tally = self.tally()
        if 0 < tally["count"] == self.until:
            self.last = tally
            del self.stages[0]
            self.begin()
        elif tally["count"] > 0 and self.is_provisional:
            self.arm()
        else:
            return False
        return True


def follow(program: Program, plan: Json, found: list[int]) -> Json:
    """One pass, from the program's entry point."""
    gdb.execute("set language c")
    number(f"{program.rules['arrived']} = 0")
    seeker, counter = (Cursor(plan[it]["name"], plan[it]["stages"], found) for it in ("seeker", "counter"))
    is_crowded = False
    while seeker.stages and not is_crowded:
        fault = number("$pc") if program.move("continue") else None
        if seeker.advance(fault) and seeker.stages:
            counter.arm()
        counter.advance(fault)
        is_crowded = len(counter.stages) == 1 and counter.tally()["asked"] > plan["cap"]
    if len(counter.stages) > 1:
        raise Ended
    tally: Json = counter.tally() if counter.stages else seeker.last
    is_by_kernel = plan["word"] and number(plan["word"]) != tally["new"]
    is_in_doubt = is_crowded or is_by_kernel or number("$pc") in plan["doubtful"]
    gdb.execute("delete")
    gdb.execute("set language auto")
    return {"tally": tally, "is_crowded": is_crowded, "is_settled": tally["count"] > 0 and not is_in_doubt}


def start(rules: Json) -> Json | None:
    try:
        return Program(rules).start()
    except Ended:
        return None


def run(rules: Json, plans: list[Json], stack: int, is_at_start: bool) -> Json | str:
    """Makes each pass for as long as the one before has settled its count. The plans hold where the stack is at `stack`."""
    program = Program(rules)
    arrivals: list[Json] = []
    try:
        for plan in plans:
            if (arrivals or not is_at_start) and (began := program.start())["stack"] != stack:
                return {"moved": began}
            arrivals.append(follow(program, plan, [it["tally"]["count"] for it in arrivals]))
            if not arrivals[-1]["is_settled"]:
                break
    except Ended:
        return "diverged"
    return {"arrived": arrivals}
