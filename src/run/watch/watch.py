"""Watches each run of the loaded program through a `catch syscall` whose condition takes a note and is never true.

gdb traces the calls of a process only while it counts a catchpoint as inserted in that very process. It does not count
one in a child, and after an exec it counts the same one twice, so that tracing could never be switched off. Hence each
process gets a catchpoint of its own, which is lifted for an exec.
"""

from __future__ import annotations

import _thread
import os
import signal
import time

import gdb

import watch_calls
from gdb_hidden import catch, lifters
from watch_record import Record

CONDITION = "$_backtrail_note()"
MAX_PROCESSES = 8
# What the watch costs the program: for each stop at a system call, and for each note.
STOP_SECONDS, NOTE_SECONDS = 20e-6, 250e-6
# It may cost this much at once, and beyond that this share of the time.
ALLOWANCE_SECONDS, ALLOWANCE_SHARE = 1.0, 0.1

root: str | None = None
# How gdb's names for the loaded program's CPU begin, and that CPU's system calls.
cpu: tuple[str, list[tuple[int, str]]] | None = None
run: Run | None = None
# By the number of the inferior. They outlive a run, so that a restart takes no new breakpoint number.
catchpoints: dict[int, gdb.Breakpoint] = {}


def lift(number: int) -> None:
    """To disable it would not do: gdb goes on tracing for one that was disabled while the program ran."""
    point = catchpoints.pop(number, None)
    if point and point.is_valid():
        point.delete()


def lift_all() -> None:
    for number in list(catchpoints):
        lift(number)


class Run:
    def __init__(self, first: gdb.Inferior, record: Record) -> None:
        self.record, self.pids, self.notes, self.is_watched = record, {first.pid}, 0, True
        self.architecture = first.architecture().name()
        self.table = watch_calls.table(cpu[1]) if cpu and self.architecture.startswith(cpu[0]) else {}
        self.execs: dict[int, gdb.Breakpoint] = {}
        # The thread must leave gdb's signals to gdb.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        _thread.start_new_thread(self.pace, ())
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def give_up(self, why: str) -> None:
        if self.is_watched and run is self:
            self.is_watched = False
            lift_all()
            self.record.gap(why)

    def cover(self, inferiors: list[gdb.Inferior]) -> None:
        self.pids = {inferior.pid for inferior in inferiors}
        # The child of a vfork has its parent's program until its exec.
        programs = set()
        for inferior in inferiors[:MAX_PROCESSES]:
            if inferior.progspace in programs:
                self.await_exec(inferior.num)
            elif inferior.num not in self.execs:
                self.arm(inferior)
            programs.add(inferior.progspace)

    def await_exec(self, number: int) -> None:
        if number not in self.execs:
            self.execs[number] = catch("exec", f"$_backtrail_note({number})")

    def arm(self, inferior: gdb.Inferior) -> None:
        point = catchpoints.get(inferior.num)
        if point and point.is_valid():
            if not point.enabled:
                point.enabled = True
            return
        selected = gdb.selected_thread()
        is_elsewhere = gdb.selected_inferior() != inferior
        if is_elsewhere and not (selected and inferior.threads()):
            return
        if is_elsewhere:
            inferior.threads()[0].switch()
        try:
            catchpoints[inferior.num] = catch("syscall " + " ".join(map(str, self.table)), CONDITION)
        finally:
            if is_elsewhere:
                selected.switch()

    def note(self) -> None:
        self.notes += 1
        thread = gdb.selected_thread()
        call = watch_calls.Call(thread, self.record)
        try:
            will_exec = call.number in self.table and self.table[call.number](call)
        except gdb.MemoryError:
            # The call fails on the same address.
            return
        number = thread.inferior.num
        if will_exec and number in catchpoints:
            self.await_exec(number)
            # A breakpoint must not be deleted within its own condition. gdb gets to this before it hears of the exec.
            gdb.post_event(lambda: lift(number) if number in self.execs else None)

    def note_exec(self, number: int) -> None:
        inferior = gdb.selected_inferior()
        if inferior.num == number and number in self.execs:
            point = self.execs.pop(number)
            gdb.post_event(lambda: point.delete() if point.is_valid() else None)
            if inferior.architecture().name() != self.architecture:
                self.give_up("obscured")
            elif self.is_watched:
                self.arm(inferior)

    def pace(self) -> None:
        """Runs in a thread of its own, since gdb tells nobody of the calls that it lets pass."""
        allowance, spent, then, pause = ALLOWANCE_SECONDS, 0.0, time.monotonic(), 0.1
        while run is self and self.is_watched and any(os.path.exists(f"/proc/{pid}") for pid in self.pids):
            time.sleep(pause)
            now = time.monotonic()
            cost = sum(map(count_stops, self.pids)) * STOP_SECONDS + self.notes * NOTE_SECONDS
            allowance = min(ALLOWANCE_SECONDS, allowance + (now - then) * ALLOWANCE_SHARE) - max(0, cost - spent)
            spent, then, pause = cost, now, 0.1 + 20 * (time.monotonic() - now)
            if allowance < 0:
                gdb.post_event(lambda: self.give_up("too-many-calls"))
                return


def count_stops(pid: int) -> int:
    stops = 0
    try:
        for task in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{task}/status", "rb") as status:
                stops += int(status.read().partition(b"\nvoluntary_ctxt_switches:")[2].split()[0])
    except (OSError, IndexError):
        # A thread has ended meanwhile.
        pass
    return stops


class Note(gdb.Function):  # type: ignore[misc]
    """backtrail's own: it notes what the program is about to change, and never stops it."""

    def invoke(self, *exec_of: gdb.Value) -> int:
        try:
            if run and exec_of:
                run.note_exec(int(exec_of[0]))
            elif run:
                run.note()
        except Exception:  # noqa: BLE001
            # An error in a condition would stop the program.
            admit("obscured")
        return 0


def admit(gap: str) -> None:
    try:
        if run:
            run.record.gap(gap)
    except OSError:
        # Without a journal the run counts as not watched.
        if run and os.path.exists(run.record.journal.name):
            os.unlink(run.record.journal.name)


def on_resume(_: object) -> None:
    """gdb tells of a resume before it inserts the breakpoints, and also when a thread or a child is born."""
    global run
    inferiors = [inferior for inferior in gdb.inferiors() if inferior.pid]
    if root is None or not inferiors:
        return
    try:
        if run is None or not any(inferior.pid in run.pids for inferior in inferiors):
            run = None
            connection = getattr(inferiors[0], "connection", None)
            if inferiors[0].was_attached or (connection and connection.type != "native"):
                lift_all()
                return
            run = Run(inferiors[0], Record(root, inferiors[0].pid))
        if not run.table:
            run.give_up("not-watched")
        elif run.is_watched:
            run.cover(inferiors)
    except (gdb.error, OSError):
        if run:
            run.give_up("not-watched")


def on_delete(point: gdb.Breakpoint) -> None:
    """One that is deleted at a stop is back before the program moves."""
    inferior = gdb.selected_inferior()
    if catchpoints.get(inferior.num) is point and any(thread.is_running() for thread in inferior.threads()):
        admit("obscured")


def watch(folder: str | None, known_cpu: tuple[str, list[tuple[int, str]]] | None) -> None:
    """From the next start on, keeps the record in `folder`. `None` ends the watch."""
    global root, cpu, run
    root, cpu, run = folder, known_cpu, None
    lift_all()


Note("_backtrail_note")
lifters.append(lift_all)
gdb.events.cont.connect(on_resume)
gdb.events.breakpoint_deleted.connect(on_delete)
