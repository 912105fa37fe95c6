"""The memory and the modules of one traced process, and what it was started with."""

from __future__ import annotations

import functools
import os
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

AT_ENTRY = 9
ET_EXEC = b"\x02\x00"


class Memory:
    """Writing through /proc changes only this process's copy of the code."""

    def __init__(self, pid: int) -> None:
        self.pid, self.descriptor = pid, -1

    def open(self) -> int:
        if self.descriptor < 0:
            self.descriptor = os.open(f"/proc/{self.pid}/mem", os.O_RDWR)
        return self.descriptor

    def read(self, address: int, length: int) -> bytes:
        return os.pread(self.open(), length, address)

    def write(self, address: int, data: bytes) -> None:
        os.pwrite(self.open(), data, address)

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
        self.descriptor = -1


@dataclass
class Process:
    pid: int
    memory: Memory
    # What the traps have replaced.
    originals: dict[int, bytes] = field(default_factory=dict)
    # For each file with code, its addresses and how far it was moved.
    modules: dict[str, tuple[range, int]] = field(default_factory=dict)
    entry: int | None = None
    # Its entries in a census, and the number of the last of them or of its nearest ancestor's.
    programs: list[dict[str, Any]] = field(default_factory=list)
    number: int | None = None

    @staticmethod
    def forked(pid: int, parent: Process | None) -> Process:
        if not parent:
            return Process(pid, Memory(pid))
        return Process(pid, Memory(pid), parent.originals, parent.modules, number=parent.number)

    def await_entry(self, trap: bytes) -> None:
        """The libraries are in place when the program comes to its first instruction."""
        vector = Path(f"/proc/{self.pid}/auxv").read_bytes()
        self.entry = dict(struct.iter_unpack("PP", vector)).get(AT_ENTRY)
        if self.entry:
            self.originals[self.entry] = self.memory.read(self.entry, len(trap))
            self.memory.write(self.entry, trap)

    def find_modules(self) -> None:
        starts: dict[str, int] = {}
        with open(f"/proc/{self.pid}/maps", "rb") as maps:
            for span, access, *_, name in (line.split(maxsplit=5) for line in maps.read().splitlines()):
                if name.startswith(b"/"):
                    path, (start, end) = os.fsdecode(name), (int(it, 16) for it in span.split(b"-"))
                    start = starts.setdefault(path, start)
                    if b"x" in access:
                        self.modules[path] = range(start, end), 0 if is_fixed(path) else start

    def place(self, address: int) -> tuple[str, int] | None:
        return next(
            ((path, address - by) for path, (span, by) in self.modules.items() if address in span), None
        )

    def set_traps(self, path: str, addresses: list[int], trap: bytes) -> None:
        """`addresses` are in order. One write of the whole stretch is far quicker than one for each."""
        if path not in self.modules or not addresses:
            return
        first = addresses[0]
        start = first + self.modules[path][1]
        code = bytearray(self.memory.read(start, addresses[-1] - first + len(trap)))
        for offset in (address - first for address in addresses):
            self.originals[start + offset] = bytes(code[offset : offset + len(trap)])
            code[offset : offset + len(trap)] = trap
        self.memory.write(start, bytes(code))

    def change(self, path: str, changes: dict[int, bytes]) -> None:
        for address, data in changes.items() if path in self.modules else ():
            self.memory.write(address + self.modules[path][1], data)


@functools.cache
def is_fixed(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(18)[16:] == ET_EXEC
    except OSError:
        return False


def describe(pid: int, parent: int | None) -> dict[str, Any]:
    def words(name: str) -> list[str]:
        return Path(f"/proc/{pid}/{name}").read_bytes().decode(errors="replace").split("\0")[:-1]

    links = {name: os.readlink(f"/proc/{pid}/{name}") for name in ("exe", "cwd")}
    stdin = os.readlink(f"/proc/{pid}/fd/0") if os.path.lexists(f"/proc/{pid}/fd/0") else "/dev/null"
    return {
        "parent": parent,
        "words": words("cmdline"),
        "variables": words("environ"),
        "stdin": stdin,
        **links,
    }
