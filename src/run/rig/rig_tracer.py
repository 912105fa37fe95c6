"""Runs a command and all its descendants under ptrace, with changed instructions or with traps that tell what ran.

gdb takes some 50 ms to start a program, and this takes one or two. A trap is an illegal instruction, since on every CPU
its signal names the address and leaves the program counter there. So no register is ever read or set.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import struct
import time
from dataclasses import dataclass, field
from typing import Any

from rig_process import Memory, Process, describe

TRACEME, CONT, SETOPTIONS, GETEVENTMSG, GETSIGINFO = 0, 7, 0x4200, 0x4201, 0x4202
FORK, VFORK, CLONE, EXEC = 1, 2, 3, 4
# Follow forks, threads and execs, and end the tracees with the tracer.
OPTIONS = 0x1E | 1 << 20
ALL_CHILDREN = 0x40000000
NO_RANDOM_ADDRESSES = 0x40000
FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
MAX_OUTPUT_BYTES = 16 << 20
MAX_LISTED = 20000

libc = ctypes.CDLL(None)
libc.ptrace.argtypes = [ctypes.c_long] * 2 + [ctypes.c_void_p] * 2


@dataclass
class Probes:
    """By the module's path, and then by the address that it was linked for."""

    trap: bytes = b""
    # Each is lifted at its first hit.
    traps: dict[str, list[int]] = field(default_factory=dict)
    changes: dict[str, dict[int, bytes]] = field(default_factory=dict)
    # With this, every program that is started is described.
    is_census: bool = False


@dataclass
class Run:
    probes: Probes
    # As `waitpid` gives it. `None` after the time limit.
    status: int | None = None
    # Where the last fatal signal came.
    fault: int | None = None
    output: tuple[bytearray, bytearray] = field(default_factory=lambda: (bytearray(), bytearray()))
    # In their order. A dictionary keeps out those of a second process.
    hits: dict[tuple[str, int], None] = field(default_factory=dict)
    programs: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    root: int = 0


class Tracer:
    """A small shell starts each run, because a fork of gdb itself would take longer than most runs."""

    def __init__(self) -> None:
        self.wakeup, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        (script, self.commands), (out, to_out), (err, to_err) = os.pipe(), os.pipe(), os.pipe()
        self.shell = os.fork()
        if not self.shell:
            try:
                become_shell([script, to_out, to_err])
            finally:
                os._exit(126)
        for descriptor in (script, to_out, to_err):
            os.close(descriptor)
        if not os.WIFSTOPPED(os.waitpid(self.shell, 0)[1]):
            raise RuntimeError("This target does not allow ptrace.")
        libc.ptrace(SETOPTIONS, self.shell, 0, OPTIONS)
        libc.ptrace(CONT, self.shell, 0, 0)
        self.streams, self.poll = (out, err), select.poll()
        for descriptor in (out, err, self.wakeup):
            os.set_blocking(descriptor, False)
            self.poll.register(descriptor, select.POLLIN)
        # By thread. A child may report before its parent has told of it, and then waits in `early`.
        self.processes: dict[int, Process] = {}
        self.early: set[int] = set()
        self.unborn: set[int] = set()

    def run(self, line: str, probes: Probes, limit: float) -> Run:
        run, began, queued = Run(probes), time.monotonic(), seconds_queued(os.getpid())
        with open(self.commands, "wb", closefd=False) as commands:
            commands.write(os.fsencode(f"({line}) </dev/null >&3 2>&4 3>&- 4>&-\n"))
        while run.status is None:
            left = began + limit - time.monotonic()
            # On a busy machine, the time that it has waited for a core is not its own.
            if left <= 0:
                left += (
                    max(map(seconds_queued, self.processes), default=0) + seconds_queued(os.getpid()) - queued
                )
            if run.root and (left <= 0 or sum(map(len, run.output)) > MAX_OUTPUT_BYTES):
                break
            thread, status = os.waitpid(-1, os.WNOHANG | ALL_CHILDREN)
            if thread:
                self.take(run, thread, status)
            else:
                self.read(run, max(left, 0.001))
        run.seconds = time.monotonic() - began
        self.end_all()
        while self.read(run, 0):
            pass
        return run

    def read(self, run: Run, wait: float) -> bool:
        ready = self.poll.poll(1000 * wait)
        for descriptor, _ in ready:
            data = os.read(descriptor, 1 << 16)
            if descriptor != self.wakeup:
                if not data:
                    raise RuntimeError("The shell that starts the runs has ended.")
                run.output[self.streams.index(descriptor)].extend(data)
        return bool(ready)

    def end_all(self) -> None:
        left = {*self.processes, *self.early}
        for thread in left:
            kill(thread)
        while left:
            thread, status = os.waitpid(-1, ALL_CHILDREN)
            if thread == self.shell:
                libc.ptrace(CONT, thread, 0, 0)
            elif os.WIFSTOPPED(status):
                left.add(thread)
                kill(thread)
            else:
                left.discard(thread)
        for process in self.processes.values():
            process.memory.close()
        self.processes, self.early, self.unborn = {}, set(), set()

    def take(self, run: Run, thread: int, status: int) -> None:
        process, event = self.processes.get(thread), status >> 16
        if not os.WIFSTOPPED(status):
            self.early.discard(thread)
            self.processes.pop(thread, None)
            if process and process.pid == thread:
                process.memory.close()
                for program in process.programs:
                    program["status"] = os.waitstatus_to_exitcode(status)
            if thread == run.root:
                run.status = status
        elif event in (FORK, VFORK, CLONE):
            self.adopt(run, thread, process, is_thread=event == CLONE)
        elif thread == self.shell or thread in self.unborn:
            self.unborn.discard(thread)
            libc.ptrace(CONT, thread, 0, 0)
        elif not process:
            self.early.add(thread)
        else:
            # Another thread may have ended the process meanwhile.
            with contextlib.suppress(OSError):
                self.resume(run, thread, process, event, os.WSTOPSIG(status))

    def adopt(self, run: Run, thread: int, parent: Process | None, *, is_thread: bool) -> None:
        message = ctypes.c_ulong()
        if libc.ptrace(GETEVENTMSG, thread, 0, ctypes.byref(message)) < 0:
            return
        child, run.root = message.value, run.root or message.value
        self.processes[child] = parent if parent and is_thread else Process.forked(child, parent)
        if child in self.early:
            self.early.remove(child)
            libc.ptrace(CONT, child, 0, 0)
        else:
            self.unborn.add(child)
        libc.ptrace(CONT, thread, 0, 0)

    def resume(self, run: Run, thread: int, process: Process, event: int, number: int) -> None:
        if event == EXEC:
            self.start(run, process)
            number = 0
        elif number == signal.SIGILL and (address := signal_address(thread)) in process.originals:
            number = 0
            process.memory.write(address, process.originals[address])
            if address == process.entry:
                process.entry = None
                self.instrument(run, process)
            elif place := process.place(address):
                run.hits[place] = None
        elif number in FAULTS:
            with open(f"/proc/{thread}/syscall", encoding="ascii") as call:
                run.fault = int(call.read().split()[-1], 16)
        libc.ptrace(CONT, thread, 0, number)

    def start(self, run: Run, process: Process) -> None:
        """After an exec, the program is in place and its libraries are not."""
        probes = run.probes
        process.memory.close()
        process.memory, process.originals, process.modules = Memory(process.pid), {}, {}
        if probes.is_census and len(run.programs) < MAX_LISTED:
            # A program that takes the place of another in its process is listed as its child, and ends as it does.
            program, process.number = describe(process.pid, process.number), len(run.programs)
            process.programs.append(program)
            run.programs.append(program)
        wanted = probes.traps.keys() | probes.changes.keys()
        if wanted == {os.readlink(f"/proc/{process.pid}/exe")}:
            self.instrument(run, process)
        elif wanted or probes.is_census:
            process.await_entry(probes.trap)

    def instrument(self, run: Run, process: Process) -> None:
        probes = run.probes
        process.find_modules()
        for program in process.programs[-1:]:
            program["modules"] = list(process.modules)
        for path, addresses in probes.traps.items():
            process.set_traps(path, addresses, probes.trap)
        for path, changes in probes.changes.items():
            process.change(path, changes)


def become_shell(descriptors: list[int]) -> None:
    """Its input and its descriptors 3 and 4 are these three."""
    high = [libc.fcntl(it, 0, 10) for it in descriptors]
    null = os.open("/dev/null", os.O_WRONLY)
    for source, target in ((null, 1), (null, 2), *zip(high, (0, 3, 4))):
        os.dup2(source, target)
    os.closerange(5, 1024)
    os.setsid()
    # gdb and Python ignore some signals, which a program would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # SHELL is gdb's way into the sandbox. The leak checker fails under ptrace, and a backtrace outlasts most runs.
    os.environ.update(SHELL="/bin/sh", LSAN_OPTIONS="detect_leaks=0", RUST_BACKTRACE="0")
    libc.personality(NO_RANDOM_ADDRESSES)
    if libc.ptrace(TRACEME, 0, 0, 0) == 0:
        os.execv("/bin/sh", ["sh"])


def seconds_queued(thread: int) -> float:
    try:
        with open(f"/proc/{thread}/schedstat", "rb") as times:
            return int(times.read().split()[1]) / 1e9
    except OSError:
        return 0.0


def kill(thread: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(thread, signal.SIGKILL)


def signal_address(thread: int) -> int:
    info = ctypes.create_string_buffer(128)
    libc.ptrace(GETSIGINFO, thread, 0, info)
    return int(struct.unpack_from("iiiP", info)[3])
