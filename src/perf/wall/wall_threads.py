"""What one thread is doing, as /proc tells it. A thread that waits is not disturbed by that."""

from __future__ import annotations

import os
import re
import stat
from dataclasses import dataclass

MACHINE = os.uname().machine
# The system calls by what they wait for: their numbers on x86-64, and on AArch64. Those in the last three rows wait for
# whatever their first argument is.
CALLS = {
    "futex": ((202, 449), (98, 449)),
    "lock": ((72, 73, 65, 220), (25, 32, 192, 193)),
    "sleep": ((35, 230), (101, 115)),
    "poll": ((232, 281, 441), (22, 441)),
    "select": ((23, 270), (72,)),
    "ppoll": ((7, 271), (73,)),
    "child": ((61, 247, 56, 58, 435), (95, 260, 220, 435)),
    "signal": ((34, 128, 130), (133, 137)),
    "file": ((2, 26, 162, 208, 257, 333, 426, 437), (4, 56, 81, 227, 292, 426, 437)),
    "resumed": ((219,), (128,)),
    "read": (
        (0, 16, 17, 19, 42, 43, 45, 47, 74, 75, 288, 299),
        (29, 63, 65, 67, 82, 83, 202, 203, 207, 212, 242, 243),
    ),
    "write": ((1, 18, 44), (64, 68, 206)),
    "transfer": ((20, 40, 46, 275, 307), (66, 71, 76, 211, 269)),
}
KINDS = {number: kind for kind, both in CALLS.items() for number in both[MACHINE == "aarch64"]}
RECVFROM, MSG_WAITALL = 207 if MACHINE == "aarch64" else 45, 0x100
ATOMIC_WRITE_BYTES = 4096
FUTEX_WAIT, FUTEX_LOCK_PI, FUTEX_LOCK_PI2, CONTENDED = 0, 6, 13, 2
STATUS = re.compile(rb"Name:\t([^\n]*).*?\nState:\t(.).*\nvoluntary_ctxt_switches:\t(\d+)", re.DOTALL)


def read(path: str) -> bytes:
    """Quicker than `open`, for a file that comes in one piece."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 16384)
    finally:
        os.close(descriptor)


def status(folder: str) -> tuple[str, str, int]:
    """The name, the letter of the state, and how often the thread has waited."""
    found = STATUS.match(read(f"{folder}/status"))
    if not found:
        raise ProcessLookupError(folder)
    return found[1].decode(errors="replace"), found[2].decode(), int(found[3])


@dataclass
class Wait:
    # A `State` of snapshots.rs.
    state: str
    stack_pointer: int
    address: int
    # To stop the thread in this call would make the call fail or return early.
    is_fragile: bool = False


def wait_in(call: bytes, folder: str, letter: str) -> Wait:
    """`call` is the thread's file `syscall`."""
    number, *arguments, stack_pointer, address = (int(word, 0) for word in call.split())
    kind = state = KINDS.get(number, "file" if letter == "D" else "other")
    is_cut_short = False
    if letter in "Tt":
        state = "stopped"
    elif kind == "futex":
        operation, value, timeout = arguments[1] & 0x7F, arguments[2] & 0xFFFFFFFF, arguments[3]
        is_lock = operation in (FUTEX_LOCK_PI, FUTEX_LOCK_PI2) or (operation, value, timeout) == (
            FUTEX_WAIT,
            CONTENDED,
            0,
        )
        state = "lock" if is_lock else "timed" if timeout else "condition"
    elif kind in ("select", "ppoll"):
        state = "poll" if arguments[kind == "ppoll"] & 0xFFFFFFFF else "sleep"
    elif kind in ("read", "write", "transfer"):
        state = kind_of_file(f"{folder}/fd/{arguments[0] & 0xFFFFFFFF}")
        is_long = kind == "transfer" or (kind == "write" and arguments[2] > ATOMIC_WRITE_BYTES)
        is_cut_short = state != "file" and (
            is_long or (number == RECVFROM and arguments[3] & MSG_WAITALL != 0)
        )
    # These fail with EINTR, which can be undone only on x86-64.
    may_fail = MACHINE != "x86_64" and state in ("poll", "socket", "signal")
    return Wait(state, stack_pointer, address, is_cut_short or may_fail)


def kind_of_file(link: str) -> str:
    try:
        mode, path = os.stat(link).st_mode, os.readlink(link)
    except OSError:
        return "other"
    if path.startswith("anon_inode:"):
        return "sleep" if "timerfd" in path else "signal" if "signalfd" in path else "poll"
    if stat.S_ISCHR(mode):
        return "device"
    return "socket" if stat.S_ISSOCK(mode) else "pipe" if stat.S_ISFIFO(mode) else "file"
