"""Sorts the threads by their stacks."""

from __future__ import annotations

import time

import gdb

MAX_FRAMES = 64
MAX_SECONDS = 2.0


def stack_of(thread: gdb.InferiorThread) -> tuple[int, ...]:
    thread.switch()
    frame, addresses = gdb.newest_frame(), [thread.inferior.num]
    while frame and len(addresses) <= MAX_FRAMES:
        addresses.append(frame.pc())
        frame = frame.older()
    return tuple(addresses)


def groups() -> list[list[int]]:
    """The numbers of the threads that have the same stack. Each that there was no time for stands alone."""
    threads = sorted((it for process in gdb.inferiors() for it in process.threads()), key=lambda it: it.global_num)
    selected, frame = gdb.selected_thread(), gdb.selected_frame()
    deadline = time.monotonic() + MAX_SECONDS
    found: dict[object, list[int]] = {}
    try:
        for thread in threads:
            try:
                key = stack_of(thread) if time.monotonic() < deadline else thread.global_num
            except gdb.error:
                key = thread.global_num
            found.setdefault(key, []).append(thread.global_num)
    finally:
        selected.switch()
        frame.select()
    return list(found.values())
