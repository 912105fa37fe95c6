"""Saves a process as it stands, and puts it back so later. The process stays the same one, with the same id.

gdb's own `checkpoint` calls the program's `fork`, which runs its handlers and changes its stack, and deleting one can
crash gdb. So this copies the writable memory and the registers, and has the process make the system calls that bring
its mappings and its open files back. It knows x86-64, and a process with one thread and no child.
"""

from __future__ import annotations

import ctypes
import os
import signal
import stat
import struct
from dataclasses import dataclass
from pathlib import Path

import gdb

import pins

SINGLESTEP, GETREGSET, SETREGSET = 9, 0x4204, 0x4205
GENERAL, EXTENDED = 1, 0x202
ALL_CHILDREN = 0x40000000
OPEN, CLOSE, LSEEK, MMAP, MUNMAP, BRK, DUP3 = 2, 3, 8, 9, 11, 12, 292
SYSCALL = b"\x0f\x05"
# Places in the kernel's `user_regs_struct`.
RAX, ORIG_RAX, RIP, ARGUMENTS = 10, 15, 16, (14, 13, 12, 7, 9, 8)
FIXED_PRIVATE_ANONYMOUS = 0x32
CHUNK_BYTES = 1 << 20
MAX_BYTES = 512 << 20

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = [ctypes.c_long] * 2 + [ctypes.c_void_p] * 2


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    access: str
    offset: str
    name: str


@dataclass(frozen=True)
class Descriptor:
    path: str
    flags: int
    # `None` for a device.
    position: int | None


@dataclass
class Checkpoint:
    # What cannot be put back, and so must be the same.
    surroundings: list[object]
    mappings: set[Mapping]
    heap_end: int
    descriptors: dict[int, Descriptor]
    memory: dict[int, bytes]
    registers: dict[int, bytes]
    pinned: dict[str, int]


saved: dict[int, Checkpoint] = {}
# When the program was set running. `None` while it stands.
free_files: int | None = None
# The processes that have changed a file, as far as a sandbox shows it.
writers: set[int] = set()


class Process:
    def __init__(self) -> None:
        self.pid = gdb.selected_inferior().pid
        self.folder = Path(f"/proc/{self.pid}")

    def is_alone(self) -> bool:
        children = self.folder / f"task/{self.pid}/children"
        return len(os.listdir(self.folder / "task")) == 1 and not (children.exists() and children.read_text())

    def mappings(self) -> set[Mapping]:
        found = set()
        for line in os.fsdecode((self.folder / "maps").read_bytes()).splitlines():
            span, access, offset, _, _, *name = line.split(maxsplit=5)
            start, end = (int(it, 16) for it in span.split("-"))
            found.add(Mapping(start, end, access, offset, "".join(name)))
        return found

    def heap_end(self) -> int:
        start = int((self.folder / "stat").read_bytes().rpartition(b") ")[2].split()[44])
        return next((it.end for it in self.mappings() if it.name == "[heap]"), start)

    def descriptors(self) -> dict[int, Descriptor]:
        found = {}
        for number in os.listdir(self.folder / "fd"):
            link = self.folder / "fd" / number
            _, position, _, flags = (self.folder / "fdinfo" / number).read_text().split()[:4]
            has_place = stat.S_ISREG(link.stat().st_mode) or link.is_dir()
            found[int(number)] = Descriptor(
                os.readlink(link), int(flags, 8), int(position) if has_place else None
            )
        return found

    def surroundings(self, written: list[str] | None, is_contained: bool) -> list[object]:
        def version(path: str) -> object:
            try:
                about = os.lstat(f"{self.folder}/root{path}")
            except OSError:
                return None
            return about.st_size, about.st_mtime_ns

        lines = (self.folder / "status").read_bytes().splitlines()
        signals = [line for line in lines if line.startswith((b"SigBlk", b"SigIgn", b"SigCgt"))]
        code = {it for it in self.mappings() if "x" in it.access and it.name}
        files = is_contained and self.pid in writers, [version(path) for path in written or ()]
        return [signals, code, os.readlink(self.folder / "cwd"), files]

    def ptrace(self, request: int, address: int = 0, data: int = 0) -> None:
        if libc.ptrace(request, self.pid, address, data) < 0:
            raise OSError(ctypes.get_errno(), "ptrace failed")

    def registers(self, kind: int, new: bytes | None = None) -> bytes:
        buffer = ctypes.create_string_buffer(new, len(new)) if new else ctypes.create_string_buffer(1 << 15)
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
        self.ptrace(SETREGSET if new else GETREGSET, kind, ctypes.addressof(vector))
        return buffer.raw[: vector[1]]

    def call(self, memory: int, number: int, *arguments: int) -> int:
        """Has the process make one system call, from where it stands."""
        general = self.registers(GENERAL)
        words = list(struct.unpack(f"{len(general) // 8}q", general))
        words[RAX], words[ORIG_RAX] = number, -1
        words[RIP] = min(it.start for it in self.mappings() if "x" in it.access and it.name)
        for place, argument in zip(ARGUMENTS, arguments):
            words[place] = argument
        original = os.pread(memory, len(SYSCALL), words[RIP])
        os.pwrite(memory, SYSCALL, words[RIP])
        self.registers(GENERAL, struct.pack(f"{len(words)}q", *words))
        self.ptrace(SINGLESTEP)
        _, status = os.waitpid(self.pid, ALL_CHILDREN)
        os.pwrite(memory, original, words[RIP])
        result = int(struct.unpack_from("q", self.registers(GENERAL), 8 * RAX)[0])
        if os.WSTOPSIG(status) != signal.SIGTRAP or result < 0:
            raise OSError(-result, "the process could not make a system call")
        return result

    def restore_descriptors(self, memory: int, wanted: dict[int, Descriptor]) -> None:
        present = self.descriptors()
        for number, it in present.items():
            if number not in wanted or (it.path, it.flags) != (wanted[number].path, wanted[number].flags):
                self.call(memory, CLOSE, number)
        present = self.descriptors()
        for number, it in sorted(wanted.items()):
            if number not in present:
                # The stack is written over afterwards.
                name = next(it.start for it in self.mappings() if it.name == "[stack]")
                os.pwrite(memory, os.fsencode(it.path) + b"\0", name)
                opened = self.call(memory, OPEN, name, it.flags)
                if opened != number:
                    self.call(memory, DUP3, opened, number, it.flags & os.O_CLOEXEC)
                    self.call(memory, CLOSE, opened)
            if it.position is not None and present.get(number) != it:
                self.call(memory, LSEEK, number, it.position, os.SEEK_SET)

    def restore_mappings(self, memory: int, wanted: Checkpoint) -> None:
        if self.heap_end() != wanted.heap_end:
            self.call(memory, BRK, wanted.heap_end)
        present = self.mappings()
        for it in present - wanted.mappings:
            if it.name == "[stack]":
                end = next(then.start for then in wanted.mappings if then.name == "[stack]")
                os.pwrite(memory, bytes(max(0, end - it.start)), it.start)
            else:
                self.call(memory, MUNMAP, it.start, it.end - it.start)
        for it in wanted.mappings - present:
            if not it.name:
                protection = sum(1 << bit for bit, letter in enumerate(it.access[:3]) if letter != "-")
                self.call(
                    memory, MMAP, it.start, it.end - it.start, protection, FIXED_PRIVATE_ANONYMOUS, -1, 0
                )


def save(number: int, written: list[str] | None, is_contained: bool) -> int | None:
    """Gives how many bytes all checkpoints hold now, or `None` if this process cannot be saved.

    `written` are the files that the run changes. Where they are not known, nothing is saved after the first change.
    """
    process = Process()
    try:
        if written is None and (not is_contained or process.pid in writers):
            return None
        mappings, descriptors = process.mappings(), process.descriptors()
        writable = [it for it in mappings if "w" in it.access]
        has_others = any(it.access.endswith("s") for it in writable) or not process.is_alone()
        has_channel = any(not it.path.startswith("/") or "random" in it.path for it in descriptors.values())
        if has_others or has_channel or pins.calls or sum(it.end - it.start for it in writable) > MAX_BYTES:
            return None
        last = saved[max(saved)].memory if saved else {}
        memory = {}
        with open(process.folder / "mem", "rb", buffering=0) as file:
            for it in writable:
                for start in range(it.start, it.end, CHUNK_BYTES):
                    chunk = os.pread(file.fileno(), min(CHUNK_BYTES, it.end - start), start)
                    memory[start] = last[start] if last.get(start) == chunk else chunk
        registers = {kind: process.registers(kind) for kind in (GENERAL, EXTENDED)}
        surroundings, heap_end = process.surroundings(written, is_contained), process.heap_end()
    except OSError:
        return None
    saved[number] = Checkpoint(
        surroundings, mappings, heap_end, descriptors, memory, registers, dict(pins.used)
    )
    return sum({id(chunk): len(chunk) for it in saved.values() for chunk in it.memory.values()}.values())


def restore(number: int, written: list[str] | None, is_contained: bool) -> bool:
    """False if the process has gone where it cannot be brought back from. After an error it is of no more use."""
    process, wanted = Process(), saved[number]
    try:
        is_lost = any(it.name.startswith("/") for it in wanted.mappings - process.mappings())
        if (
            is_lost
            or not process.is_alone()
            or process.surroundings(written, is_contained) != wanted.surroundings
        ):
            return False
        with open(process.folder / "mem", "r+b", buffering=0) as file:
            memory = file.fileno()
            process.restore_descriptors(memory, wanted.descriptors)
            process.restore_mappings(memory, wanted)
            for start, chunk in wanted.memory.items():
                if os.pread(memory, len(chunk), start) != chunk:
                    os.pwrite(memory, chunk, start)
        for kind, values in wanted.registers.items():
            process.registers(kind, values)
    except OSError as error:
        raise RuntimeError(f"The checkpoint could not be restored: {error}") from error
    pins.go_back(wanted.pinned)
    gdb.execute("maintenance flush register-cache", to_string=True)
    gdb.invalidate_cached_frames()
    return True


def forget(number: int) -> None:
    del saved[number]


def count_free_files() -> int:
    """The first change to a file in a sandbox takes an inode of the one file system that holds all changes."""
    try:
        return os.statvfs(f"/proc/{gdb.selected_inferior().pid}/root").f_ffree
    except OSError:
        return -1


def on_resume(_: object) -> None:
    global free_files
    if free_files is None:
        free_files = count_free_files()


def on_stop(_: object) -> None:
    """backtrail's own commands make files in the sandbox too, so only the time in which the program runs counts."""
    global free_files
    if free_files not in (None, count_free_files()):
        writers.add(gdb.selected_inferior().pid)
    free_files = None


def on_file(event: gdb.NewObjFileEvent) -> None:
    """Each start resets the files. gdb reads the kernel's own library before the first instruction."""
    global free_files
    if (event.new_objfile.filename or "").startswith("system-supplied"):
        free_files = None


gdb.events.cont.connect(on_resume)
gdb.events.stop.connect(on_stop)
gdb.events.new_objfile.connect(on_file)
