"""Samples every thread of a program and its descendants, whether it runs or waits, and writes what snapshots.rs reads.

Its arguments follow `--args`, which python3 and gdb both leave alone: FILE HERTZ [PERF_COMMAND...] (-p PID | -- COMMAND...)
It ends with the command's status, or at SIGINT.
"""

from __future__ import annotations

import base64
import contextlib
import gzip
import json
import os
import random
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from wall_processes import (
    REGISTERS,
    STACK_POINTER,
    Family,
    Memory,
    figures,
    interrupt,
    registers_of_stopped,
    release,
)
from wall_threads import MACHINE, read, status, wait_in

ALL_CHILDREN = 0x40000000
MAX_FILE_BYTES = 1 << 30
# It pauses for at least this many times the CPU time of a round.
PAUSE_FACTOR = 4
STOP_PATIENCE = 0.1
END_PATIENCE = 2.0
# Beside perf, which has the running threads' stacks, none is stopped until the program has waited this share of the time.
WAITING_SHARE = 0.3

if TYPE_CHECKING:
    Sample = dict[str, Any]
    Place = tuple[int, bytes]


@dataclass
class Thread:
    waits: int | None = None
    # The last sample has the stack of the wait that it is in.
    is_at_rest: bool = False
    was_seen_waiting: bool = False
    is_fragile: bool = False
    # The address and the stack of its last wait, where taking the registers has woken it.
    resting_place: Place | None = None


class Sampler:
    def __init__(self, root: int, child: int | None, is_beside_perf: bool) -> None:
        self.family, self.child, self.is_beside_perf = Family(root), child, is_beside_perf
        self.is_attached = root != os.getpid()
        self.child_status: int | None = None
        self.memories: dict[int, Memory] = {}
        self.threads: dict[int, Thread] = {}
        self.interrupted: dict[int, Sample] = {}
        self.rounds = self.waiting_rounds = 0

    def take_round(self) -> tuple[list[Sample], dict[int, Any]]:
        """Also gives the code of each process in which it has changed."""
        self.collect()
        own = (os.getpid(), self.child if self.is_beside_perf else None)
        pids = [pid for pid in self.family.update() if pid not in own]
        self.memories = {pid: self.memories.get(pid) or Memory(pid, self.is_attached) for pid in pids}
        samples, earlier, self.threads = [], self.threads, {}
        for pid, memory in self.memories.items():
            with contextlib.suppress(OSError):
                for tid in map(int, os.listdir(f"/proc/{pid}/task")):
                    self.threads[tid] = earlier.get(tid) or Thread()
                    with contextlib.suppress(OSError):
                        samples += self.sample(memory, tid)
        deadline = time.monotonic() + STOP_PATIENCE
        while self.interrupted and time.monotonic() < deadline:
            time.sleep(0.00005)
            self.collect()
        self.interrupted.clear()
        self.rounds += 1
        self.waiting_rounds += bool(samples) and all(it.get("state") != "running" for it in samples)
        code = {pid: memory.code for pid, memory in self.memories.items() if memory.has_new_code}
        for pid in code:
            self.memories[pid].has_new_code = False
        return samples, code

    def sample(self, memory: Memory, tid: int) -> list[Sample]:
        folder, thread = f"/proc/{memory.pid}/task/{tid}", self.threads[tid]
        name, letter, waits = status(folder)
        if letter in "ZX" or (self.is_beside_perf and name == "perf-exec"):
            return []
        sample: Sample = {"pid": memory.pid, "tid": tid, "name": name}
        new_waits, thread.waits = None if thread.waits is None else waits - thread.waits, waits
        if letter != "R" and new_waits == 0 and thread.is_at_rest:
            return [sample]
        thread.is_at_rest = False
        resting_place, thread.resting_place = thread.resting_place, None
        sample["state"] = "running" if letter == "R" else "other"
        with contextlib.suppress(PermissionError):
            memory.refresh(folder)
        if letter != "R" and memory.is_native:
            with contextlib.suppress(PermissionError):
                self.look_at_wait(memory, letter, resting_place, sample)
        elif letter == "R":
            # A stop of ours is one wait. A thread with more may be in a fragile call that has not been seen yet.
            is_known = thread.was_seen_waiting or (new_waits is not None and new_waits <= 1)
            is_wanted = not self.is_beside_perf or self.waiting_rounds > WAITING_SHARE * self.rounds
            if is_known and is_wanted and not thread.is_fragile and interrupt(tid):
                self.interrupted[tid] = sample
        return [sample]

    def look_at_wait(self, memory: Memory, letter: str, resting_place: Place | None, sample: Sample) -> None:
        folder = f"/proc/{memory.pid}/task/{sample['tid']}"
        thread, call = self.threads[sample["tid"]], read(f"{folder}/syscall")
        if call.startswith(b"running"):
            sample["state"] = "running"
            return
        wait = wait_in(call, folder, letter)
        stack = memory.stack(sample["tid"], wait.stack_pointer)
        sample["state"] = wait.state
        thread.was_seen_waiting |= wait.state != "stopped"
        thread.is_fragile |= wait.is_fragile
        if read(f"{folder}/syscall") != call:
            return
        thread.is_at_rest = True
        if resting_place == (wait.address, stack):
            thread.resting_place = resting_place
            del sample["state"]
            return
        registers: list[int | None] = [None] * len(REGISTERS)
        registers[STACK_POINTER], registers[-1] = wait.stack_pointer, wait.address
        sample.update(registers=registers, stack=base64.b64encode(stack).decode())
        # On AArch64 the caller is often only in a register. The kernel restarts these waits unnoticed.
        if (
            MACHINE == "aarch64"
            and wait.state in ("lock", "condition", "timed", "sleep")
            and interrupt(sample["tid"])
        ):
            self.interrupted[sample["tid"]], thread.resting_place = sample, (wait.address, stack)

    def collect(self) -> None:
        """Takes the stack of each thread that has stopped, and notes the end of the command."""
        with contextlib.suppress(ChildProcessError):
            while (event := os.waitpid(-1, os.WNOHANG | ALL_CHILDREN))[0]:
                (tid, outcome), sample = event, self.interrupted.pop(event[0], None)
                if not os.WIFSTOPPED(outcome):
                    self.child_status = outcome if tid == self.child else self.child_status
                    continue
                registers = registers_of_stopped(tid)
                with contextlib.suppress(OSError):
                    if sample and registers:
                        stack = self.memories[sample["pid"]].stack(tid, registers[STACK_POINTER])
                        sample.update(registers=registers, stack=base64.b64encode(stack).decode())
                release(tid, outcome)

    def is_over(self) -> bool:
        self.collect()
        if self.child:
            return self.child_status is not None
        return all(figures(pid)[:1] in ([], [b"Z"]) for pid in self.family.members)


def record(sampler: Sampler, path: str, period: float, signals: list[int]) -> None:
    # The stacks may hold secrets.
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with open(descriptor, "wb") as file, gzip.GzipFile(fileobj=file, mode="wb", compresslevel=1) as lines:
        lines.write(json.dumps(MACHINE).encode() + b"\n")
        lines.flush()
        last, cost = time.monotonic_ns(), 0.0
        while not signals and not sampler.is_over() and file.tell() < MAX_FILE_BYTES:
            # A steady beat could fall in step with the program's.
            time.sleep(max(period, cost * PAUSE_FACTOR) * random.uniform(0.5, 1.5))
            now, began = time.monotonic_ns(), time.thread_time()
            samples, code = sampler.take_round()
            lines.write(
                json.dumps({"nanoseconds": now - last, "code": code, "samples": samples}).encode() + b"\n"
            )
            last, cost = now, time.thread_time() - began


def fail(message: str, code: int = 255) -> NoReturn:
    os.write(2, f"backtrail-sampler: {message}\n".encode(errors="replace"))
    os._exit(code)


def check_access(pid: int) -> None:
    try:
        read(f"/proc/{pid}/syscall")
    except PermissionError:
        fail(
            f"The kernel does not let this user look into process {pid}. Record with sudo, or if the process is "
            "yours, run `sudo sysctl kernel.yama.ptrace_scope=0`."
        )
    except OSError as error:
        fail(f"Process {pid} cannot be watched: {error.strerror}. Check that it is running.")


def start(command: list[bytes]) -> int:
    # Python and gdb have changed the environment, and the dispositions of these signals.
    variables = dict(
        it.split(b"=", 1) for it in Path("/proc/self/environ").read_bytes().split(b"\0") if b"=" in it
    )
    try:
        return os.posix_spawnp(
            command[0], command, variables, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ), setsigmask=()
        )
    except OSError as error:
        fail(f"{os.fsdecode(command[0])}: {error.strerror}", 127)


def finish(sampler: Sampler, signals: list[int]) -> int:
    """Waits for the command, and ends it at a signal. perf needs SIGINT and its time, to finish its file."""
    deadline = None
    while sampler.child and not sampler.is_over():
        if signals and deadline is None:
            deadline = time.monotonic() + END_PATIENCE
            os.kill(sampler.child, signal.SIGINT if sampler.is_beside_perf else signal.SIGTERM)
        elif deadline and time.monotonic() > deadline and not sampler.is_beside_perf:
            os.kill(sampler.child, signal.SIGKILL)
        time.sleep(0.01)
    outcome = sampler.child_status or 0
    return 128 + os.WTERMSIG(outcome) if os.WIFSIGNALED(outcome) else os.WEXITSTATUS(outcome)


def main() -> NoReturn:
    words = Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1]
    path, hertz, *command = words[words.index(b"--args") + 1 :]
    is_beside_perf, is_attaching = command[0] == b"perf", b"--" not in command
    root = int(command[-1]) if is_attaching else os.getpid()
    if not REGISTERS and not is_beside_perf:
        fail(f"A wall-clock profile needs an x86-64 or AArch64 target, and this is {MACHINE}.")
    if is_attaching and not is_beside_perf:
        check_access(root)
    signals: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: signals.append(number))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    sampler = Sampler(root, None, is_beside_perf)
    sampler.family.adopt_orphans()
    if is_beside_perf or not is_attaching:
        sampler.child = start(command if is_beside_perf else command[1:])
    try:
        if REGISTERS:
            record(sampler, os.fsdecode(path), 1 / int(hertz), signals)
    except (OSError, ValueError, LookupError) as error:
        # The program goes on. What was sampled must not pass for a profile of its whole run.
        os.write(2, f"The sampling failed: {error!r}.\n".encode())
        with contextlib.suppress(OSError):
            os.truncate(path, 1)
    os._exit(finish(sampler, signals))
