"""Runs a command whose descendants may be faulty, within caps on their time, memory and number."""

import ctypes
import os
import resource
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAX_MEMORY_BYTES = 4 << 30
MAX_PROCESSES = 200
MAX_FILE_BYTES = 1 << 30
MAX_OUTPUT_BYTES = 16 << 20
LOOK_EVERY_SECONDS = 0.25
GRACE_SECONDS = 15
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Ended:
    status: int
    """Below 0 for a signal."""
    stdout: bytes
    stderr: bytes
    seconds: float
    cap: str | None
    """The one that ended it."""


def resident_bytes_of_family(root: int) -> dict[int, int]:
    """A limit on the address space would be simpler, but AddressSanitizer cannot start under one."""
    family, unvisited = {}, [root]
    while unvisited:
        process = Path(f"/proc/{unvisited.pop()}")
        with suppress(OSError):
            family[int(process.name)] = (
                int((process / "statm").read_text().split()[1]) * resource.getpagesize()
            )
            for children in process.glob("task/*/children"):
                unvisited += map(int, children.read_text().split())
    return family


def wait_within_caps(child: subprocess.Popen[bytes], deadline: float) -> str | None:
    while True:
        with suppress(subprocess.TimeoutExpired):
            child.wait(LOOK_EVERY_SECONDS)
            return None
        family = resident_bytes_of_family(child.pid)
        if sum(family.values()) > MAX_MEMORY_BYTES:
            return "memory"
        if len(family) > MAX_PROCESSES:
            return "processes"
        if time.monotonic() > deadline:
            return "time"


def end_family(child: subprocess.Popen[bytes]) -> None:
    """The root gets the time to clear up, and its descendants do not."""
    descendants = resident_bytes_of_family(child.pid).keys() - {child.pid}
    child.terminate()
    for pid in descendants:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_SECONDS)
    child.kill()


def end_orphans() -> None:
    """backtrail leaves a program that is at work to finish, and a faulty one may never do so."""
    for pid in resident_bytes_of_family(os.getpid()).keys() - {os.getpid()}:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def run(
    words: Sequence[str | Path], cwd: Path, seconds: float, env: Mapping[str, str] | None = None
) -> Ended:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        began = time.monotonic()
        child = subprocess.Popen(
            ["prlimit", "--core=0", f"--fsize={MAX_FILE_BYTES}", "--", *words],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )
        try:
            cap = wait_within_caps(child, began + seconds)
            took = time.monotonic() - began
        finally:
            if child.poll() is None:
                end_family(child)
            status = child.wait()
            end_orphans()
        stdout.seek(0)
        stderr.seek(0)
        return Ended(status, stdout.read(MAX_OUTPUT_BYTES), stderr.read(MAX_OUTPUT_BYTES), took, cap)
