"""Stops the process, makes a call and resumes it, all inside gdb.

So no round trip to backtrail lengthens the pause, and a link that drops cannot leave the process stopped.
"""

from __future__ import annotations

import errno
import os
import signal
import sys
import time
from typing import Any

import gdb

from gdb_runtime import MAJOR_VERSION, Refused, attempt, printed

try:
    import ctypes

    libc: Any = ctypes.CDLL(None)
except (ImportError, OSError):
    # A small Python lacks the module, and a static one the library.
    libc = None

IS_X86_64 = os.uname().machine == "x86_64" and sys.maxsize > 1 << 32
PTRACE_PEEKUSER = 3
RAX_OFFSET = 80


def stop(pid: int) -> None:
    """Sends SIGSTOP to one thread of the process.

    For a signal to the whole process, the kernel wakes one thread, and another may take the signal first. The one that
    was woken then returns from its system call with EINTR, and never stops where that could be mended.
    """
    threads = [it for process in gdb.inferiors() if process.pid == pid for it in process.threads()]
    # musl lacks the function.
    tgkill = getattr(libc, "tgkill", None) if len(threads) > 1 else None
    for thread in sorted(threads, key=lambda it: it.num):
        if tgkill and is_alive(pid, thread.ptid[1]) and tgkill(pid, thread.ptid[1], signal.SIGSTOP) == 0:
            return
    try:
        os.kill(pid, signal.SIGSTOP)
    except OSError as error:
        raise Refused(f"Cannot stop process {pid}: {error.strerror}.") from error


def is_alive(pid: int, thread: int) -> bool:
    """A first thread that has ended stays as a zombie, and takes no signal."""
    try:
        with open(f"/proc/{pid}/task/{thread}/stat", "rb") as stat:
            return stat.read().rpartition(b") ")[2][:1] not in b"ZX"
    except OSError:
        return False


def may_have_interrupted_call() -> bool:
    """Whether some thread may hold EINTR as a result. The kernel tells that fifty times faster than gdb."""
    if not (libc and IS_X86_64):
        return True
    threads = (int(name) for it in gdb.inferiors() if it.pid for name in os.listdir(f"/proc/{it.pid}/task"))
    results = (libc.ptrace(PTRACE_PEEKUSER, thread, ctypes.c_void_p(RAX_OFFSET), None) for thread in threads)
    try:
        # -1 is how the question itself fails.
        return any(result in (-errno.EINTR, -1) for result in results)
    except OSError:
        return True


def can_resume() -> bool:
    """gdb 14 and 15 print a token that they have never set when the process resumes outside an MI command, and crash."""
    return MAJOR_VERSION not in (14, 15)


class Pause:
    def __init__(self, call: dict[str, Any], restart: str) -> None:
        self.call, self.restart = call, restart
        self.result: dict[str, Any] | None = None
        self.is_wanted = False
        self.began = self.seconds = 0.0

    def begin(self) -> None:
        inferior = gdb.selected_inferior()
        if inferior.pid <= 0 or not gdb.selected_thread().is_running():
            raise Refused("The process has just stopped.")
        gdb.events.stop.connect(self.stopped)
        self.is_wanted, self.began = True, time.monotonic()
        stop(inferior.pid)

    def stopped(self, event: Any) -> None:
        # After a breakpoint or a crash that came first, the process stays where it is.
        if getattr(event, "stop_signal", None) == "SIGSTOP" and self.result is None:
            # gdb is still in the middle of the stop.
            gdb.post_event(self.read)

    def read(self) -> None:
        if not self.is_wanted:
            return
        try:
            if may_have_interrupted_call():
                printed(self.restart)
            self.result = attempt(self.call)
        finally:
            gdb.execute("continue &")
            self.seconds = time.monotonic() - self.began

    def end(self) -> None:
        if self.is_wanted:
            self.is_wanted = False
            gdb.events.stop.disconnect(self.stopped)


pauses: list[Pause] = []


def begin(call: dict[str, Any], restart: str) -> None:
    while pauses:
        pauses.pop().end()
    pauses.append(Pause(call, restart))
    pauses[0].begin()


def collect() -> tuple[dict[str, Any], float] | None:
    pause = pauses.pop()
    pause.end()
    return None if pause.result is None else (pause.result, pause.seconds)
