"""The processes that are sampled: which they are, their memory, and the registers of a thread that runs."""

from __future__ import annotations

import ctypes
import os
import re
from typing import Any

from wall_threads import MACHINE, read

MAX_STACK_BYTES = 256 << 10
SIZES = re.compile(rb"\nVm(?:Size|Data|Exe|Lib):[^\n]*")
SEIZE, INTERRUPT, DETACH, GETREGSET, SETREGSET = 0x4206, 0x4207, 17, 0x4204, 0x4205
GENERAL_REGISTERS, CHILD_SUBREAPER = 1, 36
# Where the kernel has each of DWARF's registers, and the program counter last.
REGISTERS = {
    "x86_64": [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16],
    "aarch64": list(range(33)),
}.get(MACHINE, [])
STACK_POINTER = 7 if MACHINE == "x86_64" else 31
RAX, ORIG_RAX, CLOSE, EINTR, RESTART_UNLESS_HANDLED = 10, 15, 3, 4, 514

libc = ctypes.CDLL(None)
libc.ptrace.argtypes = [ctypes.c_long] * 2 + [ctypes.c_void_p] * 2


class Family:
    """A process and its descendants."""

    def __init__(self, root: int) -> None:
        self.members = {root}
        self.known: set[int] = set()

    def adopt_orphans(self) -> None:
        """Yama lets only an ancestor look at a process, and a daemon leaves its parent."""
        libc.prctl(CHILD_SUBREAPER, 1, 0, 0, 0)

    def update(self) -> set[int]:
        alive = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        parents = {pid: int(fields[1]) for pid in alive - self.known if (fields := figures(pid))}
        self.known = alive
        self.members &= alive
        while children := {pid for pid, parent in parents.items() if parent in self.members} - self.members:
            self.members |= children
        return self.members


def figures(pid: int) -> list[bytes]:
    """The fields of `stat` from the state on, or none for a process that has gone."""
    try:
        return read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()
    except OSError:
        return []


class Memory:
    def __init__(self, pid: int, is_attached: bool) -> None:
        self.pid, self.is_attached = pid, is_attached
        self.layout: list[bytes] = []
        self.writable: list[range] = []
        self.code: list[dict[str, Any]] = []
        self.has_new_code = False
        # The calls and registers of a 32-bit process are others.
        self.is_native = True

    def refresh(self, thread: str) -> None:
        """`thread` is the folder of one that lives, which the first need not. The sizes show any new mapping."""
        layout = SIZES.findall(read(f"{thread}/status"))
        if layout == self.layout:
            return
        with open(f"{thread}/maps", "rb") as maps:
            lines = [line.split(maxsplit=5) for line in maps.read().splitlines()]
        self.layout, self.writable, code = layout, [], []
        for span, access, offset, _, inode, *name in lines:
            start, end = (int(it, 16) for it in span.split(b"-"))
            if b"x" in access:
                path = self.reachable(b"".join(name).decode(errors="replace"), int(inode))
                code.append({"start": start, "end": end, "offset": int(offset, 16), "path": path})
            if b"w" in access:
                self.writable.append(range(start, end))
        self.is_native = any(span.stop > 1 << 32 for span in self.writable)
        self.has_new_code |= code != self.code
        self.code = code

    def reachable(self, path: str, inode: int) -> str:
        """A process in a container has files of its own."""
        if not self.is_attached or not path.startswith("/"):
            return path
        is_same = os.path.exists(path) and os.stat(path).st_ino == inode
        inside = f"/proc/{self.pid}/root{path}"
        return inside if not is_same and os.path.exists(inside) else path

    def stack(self, tid: int, pointer: int) -> bytes:
        end = next((span.stop for span in self.writable if pointer in span), None)
        if end is None:
            self.layout = []
            return b""
        with open(f"/proc/{tid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), min(end - pointer, MAX_STACK_BYTES), pointer)


def interrupt(tid: int) -> bool:
    """It fails where a debugger has the thread."""
    return bool(libc.ptrace(SEIZE, tid, 0, 0) == 0 and libc.ptrace(INTERRUPT, tid, 0, 0) == 0)


def registers_of_stopped(tid: int) -> list[int]:
    """Also has the kernel restart a call that failed only because of the stop, as `epoll_wait` does."""
    words = (ctypes.c_int64 * 34)()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(words), ctypes.sizeof(words))
    if libc.ptrace(GETREGSET, tid, GENERAL_REGISTERS, vector) or vector[1] // 8 <= max(REGISTERS):
        return []
    if MACHINE == "x86_64" and words[RAX] == -EINTR and words[ORIG_RAX] >= 0 and words[ORIG_RAX] != CLOSE:
        words[RAX] = -RESTART_UNLESS_HANDLED
        libc.ptrace(SETREGSET, tid, GENERAL_REGISTERS, vector)
    return [words[index] % 2**64 for index in REGISTERS]


def release(tid: int, status: int) -> None:
    """A signal that came first goes on to the thread."""
    libc.ptrace(DETACH, tid, 0, 0 if status >> 16 else os.WSTOPSIG(status))
