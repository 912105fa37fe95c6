"""Sorts the threads by their stacks."""

from __future__ import annotations

import sys
import time

import gdb

MAX_FRAMES = 64
MAX_SECONDS = 2.0
# Stacks that are known, for one place in the code.
MAX_SHAPES = 8
MAX_SHAPE_BYTES = 64 << 10


def place_of(thread: gdb.InferiorThread) -> tuple[int, int] | None:
    """Its stack pointer and program counter, which the kernel tells many times faster than gdb."""
    if getattr(getattr(thread.inferior, "connection", None), "type", None) != "native":
        return None
    try:
        with open(f"/proc/{thread.ptid[0]}/task/{thread.ptid[1]}/syscall", "rb", buffering=0) as file:
            *_, top, counter = file.read(256).split()
        return int(top, 16), int(counter, 16)
    except (OSError, ValueError):
        return None


class Shape:
    """Where the selected thread's stack has its return addresses. A thread with the same ones needs no unwinding."""

    def __init__(self, frames: list[gdb.Frame], key: tuple[int, ...]) -> None:
        frames = [it for it in frames if it.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME)]
        pointers = [int(frame.read_register("sp")) for frame in frames]
        self.key, self.size = key, pointers[-1] - pointers[0] if pointers else 0
        if not 0 < self.size <= MAX_SHAPE_BYTES:
            raise ValueError("The stack is not in one small piece.")
        stack = bytes(gdb.selected_inferior().read_memory(pointers[0], self.size))
        width = frames[0].read_register("sp").type.sizeof
        self.words: list[tuple[int, bytes]] = []
        for caller, low, high in zip(frames[1:], pointers, pointers[1:]):
            word = caller.pc().to_bytes(width, sys.byteorder)
            # It fails for an address that is still in a register.
            self.words.append((stack.rindex(word, low - pointers[0], high - pointers[0]), word))

    def fits(self, inferior: gdb.Inferior, top: int) -> bool:
        stack = bytes(inferior.read_memory(top, self.size))
        return all(stack.startswith(word, offset) for offset, word in self.words)


def stack_of(thread: gdb.InferiorThread, shapes: dict[int, list[Shape]]) -> tuple[int, ...]:
    place = place_of(thread)
    known = shapes.setdefault(place[1], []) if place else []
    for shape in known:
        try:
            if place and shape.fits(thread.inferior, place[0]):
                return shape.key
        except gdb.MemoryError:
            # This stack is shorter.
            pass
    thread.switch()
    frames = [gdb.newest_frame()]
    while len(frames) < MAX_FRAMES and (older := frames[-1].older()):
        frames.append(older)
    key = (thread.inferior.num, *(frame.pc() for frame in frames))
    if len(known) < MAX_SHAPES and place == (int(frames[0].read_register("sp")), frames[0].pc()):
        try:
            known.append(Shape(frames, key))
        except (ValueError, gdb.error):
            # Its like are unwound too.
            pass
    return key


def groups() -> list[list[int]]:
    """The numbers of the threads that have the same stack. Each that there was no time for stands alone."""
    selected, frame = gdb.selected_thread(), gdb.selected_frame()
    deadline = time.monotonic() + MAX_SECONDS
    found: dict[object, list[int]] = {}
    try:
        for process in gdb.inferiors():
            shapes: dict[int, list[Shape]] = {}
            for thread in sorted(process.threads(), key=lambda it: it.global_num):
                try:
                    key = stack_of(thread, shapes) if time.monotonic() < deadline else thread.global_num
                except gdb.error:
                    key = thread.global_num
                found.setdefault(key, []).append(thread.global_num)
    finally:
        selected.switch()
        frame.select()
    return sorted(found.values())
