"""Has gdb stop for a signal only if it would end or suspend the program, or if the person asks for that.

gdb's table says `nostop` for each such signal, so that a `handle SIGNAL stop` of the person's can be told from ours.
Those that the program does not handle are switched to `stop` when it moves, and back before any `handle` command.
"""

from __future__ import annotations

import signal

import gdb

import gdb_hidden
from gdb_runtime import printed

# gdb stops for these unless told otherwise. SIGSTOP and SIGTRAP are the debugger's own.
NAMES = "HUP INT QUIT ILL ABRT BUS FPE USR1 SEGV USR2 PIPE TERM TSTP TTIN TTOU XCPU XFSZ PWR SYS"
NUMBERS = {f"SIG{name}": int(getattr(signal, f"SIG{name}")) for name in NAMES.split()}
NUMBERS.update({f"SIG{number}": number for number in range(32, 65)})


def read_mask(status: str) -> int:
    """The signals that a process catches or ignores, from its `/proc/PID/status`."""
    fields = (line.split() for line in status.splitlines() if line.startswith(("SigCgt:", "SigIgn:")))
    return sum(int(value, 16) for _, value in fields)


def is_in(mask: int, name: str) -> bool:
    return bool(mask >> (NUMBERS[name] - 1) & 1)


def is_native(inferior: gdb.Inferior) -> bool:
    connection = getattr(inferior, "connection", None)
    return connection is not None and connection.type == "native"


class Signals:
    def __init__(self) -> None:
        self.listed: set[str] = set()
        # Those that are left to us. `None` once the person may have changed the table.
        self.managed: set[str] | None = None
        self.armed: set[str] = set()
        # As each process was last seen at a signal, where a look costs round trips.
        self.masks: dict[int, int] = {}
        self.is_changing = False

    def begin(self, listed: list[str]) -> None:
        self.listed = set(listed)
        self.handle(self.listed - set(NUMBERS), "stop print")
        self.handle({"SIGINT"} - self.listed, "pass")
        self.handle(self.having("Yes Yes Yes"), "nostop noprint")

    def having(self, columns: str) -> set[str]:
        """The signals that are not listed, and whose Stop, Print and Pass in gdb's table are these."""
        rows = (line.split() for line in printed("info signals").splitlines())
        return {row[0] for row in rows if row[1:4] == columns.split() and row[0] in NUMBERS} - self.listed

    def handle(self, names: set[str], actions: str) -> None:
        if names:
            self.is_changing = True
            try:
                printed(f"handle {' '.join(names)} {actions}")
            finally:
                self.is_changing = False

    def arm(self, wanted: set[str]) -> None:
        self.handle(wanted - self.armed, "stop print")
        self.handle(self.armed - wanted, "nostop noprint")
        self.armed = wanted

    def all_managed(self) -> set[str]:
        if self.managed is None:
            self.managed = self.having("No No Yes")
        return self.managed

    def before_move(self, processes: list[gdb.Inferior], has_children: bool) -> None:
        mask = -1 if processes else 0
        for process in processes:
            mask &= self.mask_of(process)
        unhandled = {name for name in self.all_managed() if not is_in(mask, name)}
        # A hang-up may have to be kept from a child.
        self.arm(unhandled | (self.all_managed() & {"SIGHUP"} if has_children else set()))

    def mask_of(self, process: gdb.Inferior) -> int:
        if not is_native(process):
            return self.masks.get(process.pid, 0)
        try:
            with open(f"/proc/{process.pid}/status", errors="replace") as status:
                return read_mask(status.read())
        except OSError:
            return 0

    def is_handled(self, name: str) -> bool:
        """Whether the stop for this signal is only due to a handler that is newer than the move."""
        if name not in self.armed:
            return False
        process = gdb.selected_inferior()
        if not is_native(process):
            self.masks[process.pid] = read_mask(printed("info proc status"))
        return is_in(self.mask_of(process), name)

    def before_handle(self) -> None:
        if not self.is_changing:
            self.arm(set())
            self.managed = None


signals = Signals()
gdb_hidden.before("handle", __name__, "signals.before_handle()")
