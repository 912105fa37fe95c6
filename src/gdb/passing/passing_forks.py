"""Keeps hold of the children that a program forks, for as long as they run that same program.

The child of a `vfork` or a `posix_spawn` is let go at once, since gdb 13 waits for ever on a parent that is suspended
in one. Any other is let go just before its `exec`, which would deny a traced program its privileges.
"""

from __future__ import annotations

import gdb

import gdb_hidden

MAX_PROCESSES = 16
# gdb reads the symbols anew for each child. With no breakpoint to hit, only this many of a run are worth that.
MAX_IDLE_FORKS = 8
SI_KERNEL = 0x80
DISMISSALS = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGPIPE", "SIGTERM", "SIGUSR1", "SIGUSR2")


def processes() -> list[gdb.Inferior]:
    return [inferior for inferior in gdb.inferiors() if inferior.pid]


def has_breakpoint() -> bool:
    return any(it.visible and it.enabled and it.location for it in gdb.breakpoints())


class BeforeExec(gdb.Breakpoint):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("-qualified execve", internal=True)
        self.silent = True

    def stop(self) -> bool:
        inferior = gdb.selected_inferior()
        # The last process is what has become of the program.
        if inferior.num in forks.children and len(processes()) > 1:
            forks.leaving = inferior.num
            return True
        return False


class Forks:
    def __init__(self) -> None:
        self.is_wanted = self.is_holding = self.has_scheduled_all = False
        # Inferiors, by number: those that were told to run, the latest of them, and those that were forked.
        self.started: set[int] = set()
        self.root = 1
        self.children: set[int] = set()
        self.leaving: int | None = None
        self.count = 0
        self.catchpoint: gdb.Breakpoint | None = None
        self.before_exec: BeforeExec | None = None

    def is_ours(self) -> bool:
        """A person who has set gdb's own options for forks gets what those say."""
        is_usual = self.is_holding or gdb.parameter("detach-on-fork")
        return self.is_wanted and bool(is_usual) and gdb.parameter("follow-fork-mode") == "parent"

    def note_children(self) -> None:
        if self.started:
            self.children |= {it.num for it in processes() if not it.was_attached} - self.started

    def before_move(self) -> None:
        inferior = gdb.selected_inferior()
        if not self.is_ours() or inferior.was_attached or inferior.num not in self.started | self.children:
            return self.lift()
        if not (self.catchpoint and self.catchpoint.is_valid()):
            self.catchpoint = gdb_hidden.catch("fork", "$_backtrail_note_fork()")
        elif not self.catchpoint.enabled:
            self.catchpoint.enabled = True
        if self.children and not self.before_exec:
            self.before_exec = BeforeExec()

    def lift(self) -> None:
        for point in (self.catchpoint, self.before_exec):
            if point and point.is_valid():
                point.delete()
        self.catchpoint = self.before_exec = None

    def at_fork(self) -> None:
        self.count += 1
        is_of_use = self.count <= MAX_IDLE_FORKS or has_breakpoint()
        if self.is_ours() and is_of_use and len(processes()) < MAX_PROCESSES:
            self.schedule_all()
            self.hold(True)
            # gdb deals with this fork before it gets to that.
            gdb.post_event(lambda: self.hold(False))

    def hold(self, is_holding: bool) -> None:
        self.is_holding = is_holding
        gdb.execute(f"set detach-on-fork {'off' if is_holding else 'on'}")

    def schedule_all(self) -> None:
        if not gdb.parameter("schedule-multiple"):
            self.has_scheduled_all = True
            gdb.execute("set schedule-multiple on")

    def let_leave(self) -> bool:
        """Whether the stop was that of a child before its `exec`, which now goes its own way."""
        number, self.leaving = self.leaving, None
        if number is not None:
            gdb.execute(f"detach inferiors {number}")
        return number is not None

    def drop_hang_up(self) -> bool:
        """Under gdb the program leads a session, so its end hangs up on its children. Under a shell it would not."""
        is_orphan = self.is_ours() and gdb.selected_inferior().num in self.children
        if is_orphan and int(gdb.parse_and_eval("$_siginfo")["si_code"]) == SI_KERNEL:
            gdb.execute("queue-signal 0")
            return True
        return False

    def is_dismissal(self, signal: str) -> bool:
        """While the program lives, it is its own business how it ends a child."""
        is_child = gdb.selected_inferior().num in self.children
        return signal in DISMISSALS and is_child and any(it.num == self.root for it in processes())

    def end_children(self) -> None:
        """Leaves gdb with the inferior that it started."""
        self.note_children()
        is_in_child = gdb.selected_inferior().num in self.children
        for child in processes():
            if child.num in self.children:
                gdb.execute(f"kill inferiors {child.num}")
        if is_in_child:
            gdb.execute(f"inferior {self.root}")
        if self.has_scheduled_all:
            gdb.execute("set schedule-multiple off")
        if self.before_exec:
            self.before_exec.delete()
        self.children, self.count, self.has_scheduled_all, self.before_exec = set(), 0, False, None

    def before_run(self) -> None:
        self.end_children()
        self.root = gdb.selected_inferior().num
        self.started.add(self.root)


class NoteFork(gdb.Function):  # type: ignore[misc]
    """backtrail's own: it decides whether gdb keeps the child, and never stops the program."""

    def invoke(self) -> int:
        forks.at_fork()
        return 0


forks = Forks()
NoteFork("_backtrail_note_fork")
gdb_hidden.lifters.append(forks.lift)
for command in ("run", "start", "starti"):
    gdb_hidden.before(command, __name__, "forks.before_run()")
