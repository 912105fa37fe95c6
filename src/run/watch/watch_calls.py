"""What each system call that reaches outside a process is about to do.

gdb reports a call when it begins and again when it ends, so noting one twice must do no harm.
"""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable

import gdb

from watch_record import Record

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
CLONE_THREAD = 0x10000
AF_UNIX, SOCK_DGRAM = 1, 2
PAGE_BYTES = 4096
# null, zero, full, random, urandom, tty and ptmx.
HARMLESS_DEVICES = {(1, 3), (1, 5), (1, 7), (1, 8), (1, 9), (5, 0), (5, 2)}
OWN_FILES = ("/proc/self/", "/proc/thread-self/", "/dev/fd/", "/dev/stdin", "/dev/stdout", "/dev/stderr")


def signed(word: int) -> int:
    return (word + 2**31) % 2**32 - 2**31


class Call:
    """The call that a thread is stopped in. /proc tells it alike for every CPU."""

    def __init__(self, thread: gdb.InferiorThread, record: Record) -> None:
        self.inferior, self.record = thread.inferior, record
        self.proc = f"/proc/{thread.ptid[1] or thread.ptid[0]}"
        with open(f"{self.proc}/syscall", "rb", buffering=0) as file:
            words = file.read().split()
        self.number = int(words[0])
        self.args = [int(word, 16) for word in words[1:7]]

    def read(self, address: int, count: int) -> bytes:
        return bytes(self.inferior.read_memory(address, count))

    def word(self, argument: int) -> int:
        return int.from_bytes(self.read(self.args[argument], 8), sys.byteorder)

    def text(self, address: int) -> str:
        text = b""
        while address and b"\0" not in text and len(text) < PAGE_BYTES:
            text += self.read(address + len(text), min(256, PAGE_BYTES - (address + len(text)) % PAGE_BYTES))
        return os.fsdecode(text.partition(b"\0")[0])

    def locate(self, name: str, folder: int = AT_FDCWD) -> str:
        """A path by which gdb reaches what the program calls `name`."""
        if name.startswith(OWN_FILES):
            return "/dev/null"
        base = f"{self.proc}/cwd" if folder == AT_FDCWD else f"{self.proc}/fd/{folder}"
        return os.path.join(base, name).rstrip("/") or "/"

    def path(self, argument: int) -> str:
        return self.locate(self.text(self.args[argument]))

    def path_at(self, argument: int) -> str:
        """From a folder's descriptor, and the name in the next argument."""
        return self.locate(self.text(self.args[argument + 1]), signed(self.args[argument]))

    def open(self, path: str, flags: int) -> None:
        writes = flags & (os.O_ACCMODE | os.O_TRUNC)
        try:
            about = os.stat(path)
        except OSError:
            if flags & os.O_CREAT:
                self.create(os.path.realpath(path))
            return
        device = (os.major(about.st_rdev), os.minor(about.st_rdev))
        if flags & os.O_PATH or stat.S_ISDIR(about.st_mode):
            return
        if stat.S_ISFIFO(about.st_mode):
            self.record.reach("socket")
        elif stat.S_ISBLK(about.st_mode) or (stat.S_ISCHR(about.st_mode) and device not in HARMLESS_DEVICES):
            self.record.reach("device")
        elif writes and os.access(path, os.W_OK):
            only_adds = writes == os.O_WRONLY and flags & os.O_APPEND
            self.alter(path, change="appended" if only_adds else "written")

    def alter(self, path: str, flags: int = 0, change: str = "written") -> None:
        path = beside_link(path) if flags & AT_SYMLINK_NOFOLLOW else os.path.realpath(path)
        if path.startswith(("/proc/", "/sys/")):
            # Both also hold what is the process's own, such as its pipes.
            if not path.startswith((f"{self.proc}/", f"/proc/{self.inferior.pid}/")):
                self.record.reach("system")
        elif os.path.lexists(path) and (not path.startswith("/dev/") or path.startswith("/dev/shm/")):
            self.record.change(path, change)

    def create(self, path: str) -> None:
        if not os.path.lexists(path) and may_change_name(path):
            self.record.change(beside_link(path), "created")

    def remove(self, path: str) -> None:
        if os.path.lexists(path) and may_change_name(path):
            self.record.change(beside_link(path), "removed")

    def rename(self, source: str, target: str) -> None:
        if not os.path.lexists(source) or not may_change_name(source):
            return
        self.record.move_away(beside_link(source))
        if os.path.lexists(target):
            self.record.change(beside_link(target), "written")
        else:
            self.create(target)

    def socket(self) -> None:
        if self.args[0] != AF_UNIX:
            self.record.reach("network")
        elif self.args[1] & 0xF == SOCK_DGRAM:
            self.record.reach("socket")

    def use_address(self, binds: bool) -> None:
        address = self.read(self.args[1], min(self.args[2] % 2**32, 110))
        if int.from_bytes(address[:2], sys.byteorder) != AF_UNIX:
            return
        name = os.fsdecode(address[2:].partition(b"\0")[0])
        if name and binds:
            self.create(self.locate(name))
        # glibc tries nscd's socket, which is seldom there. An empty name is an abstract one.
        if binds or not name or os.path.exists(self.locate(name)):
            self.record.reach("socket")

    def signal(self, signal_argument: int) -> None:
        pid = signed(self.args[0])
        is_own = pid == 0 or abs(pid) == self.inferior.pid or os.path.exists(f"{self.proc}/task/{pid}")
        if self.args[signal_argument] and not is_own:
            self.record.reach("signal")

    def clone(self, flags: int) -> None:
        if not flags & CLONE_THREAD:
            self.record.gap("unwatched-child")

    def will_exec(self, path: str) -> bool:
        """A search along PATH fails many times first."""
        if not os.path.isfile(path) or not os.access(path, os.X_OK):
            return False
        with open(path, "rb") as file:
            return file.read(4).startswith((b"\x7fELF", b"#!"))


def may_change_name(path: str) -> bool:
    return os.access(os.path.dirname(path), os.W_OK)


def beside_link(path: str) -> str:
    """The real path, except that a link at its end is not followed."""
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def reaches(what: str) -> Callable[[Call], None]:
    return lambda call: call.record.reach(what)


def shares_by_key(call: Call) -> None:
    if call.args[0] % 2**32:
        call.record.reach("shared-memory")


# The names that the CPUs' tables give the calls, and what notes them.
# A true result says that the process is about to replace its program.
CALLS: dict[str, Callable[[Call], object]] = {
    "open": lambda call: call.open(call.path(0), call.args[1]),
    "creat": lambda call: call.open(call.path(0), os.O_WRONLY | os.O_CREAT),
    "openat": lambda call: call.open(call.path_at(0), call.args[2]),
    "openat2": lambda call: call.open(call.path_at(0), call.word(2)),
    "unlink rmdir": lambda call: call.remove(call.path(0)),
    "unlinkat": lambda call: call.remove(call.path_at(0)),
    "rename": lambda call: call.rename(call.path(0), call.path(1)),
    "renameat renameat2": lambda call: call.rename(call.path_at(0), call.path_at(2)),
    "mkdir mknod": lambda call: call.create(call.path(0)),
    "mkdirat mknodat": lambda call: call.create(call.path_at(0)),
    "link symlink": lambda call: call.create(call.path(1)),
    "linkat": lambda call: call.create(call.path_at(2)),
    "symlinkat": lambda call: call.create(call.path_at(1)),
    "truncate chmod chown utime utimes setxattr removexattr": lambda call: call.alter(call.path(0)),
    "lchown lsetxattr lremovexattr": lambda call: call.alter(call.path(0), AT_SYMLINK_NOFOLLOW),
    "fchmod fchown fsetxattr fremovexattr": lambda call: call.alter(call.locate("", signed(call.args[0]))),
    "fchmodat futimesat": lambda call: call.alter(call.path_at(0)),
    "utimensat fchmodat2": lambda call: call.alter(call.path_at(0), call.args[3]),
    "fchownat": lambda call: call.alter(call.path_at(0), call.args[4]),
    "socket": Call.socket,
    "bind": lambda call: call.use_address(binds=True),
    "connect": lambda call: call.use_address(binds=False),
    "kill tkill rt_sigqueueinfo": lambda call: call.signal(1),
    "tgkill rt_tgsigqueueinfo": lambda call: call.signal(2),
    "pidfd_send_signal process_vm_writev": reaches("signal"),
    "shmget semget msgget": shares_by_key,
    "shmat shmctl semop semtimedop semctl msgsnd msgrcv msgctl mq_open mq_unlink": reaches("shared-memory"),
    "mount umount2 move_mount swapon swapoff reboot sethostname": reaches("system"),
    "init_module finit_module delete_module settimeofday clock_settime": reaches("system"),
    "io_uring_setup chroot setns ioperm iopl": lambda call: call.record.gap("obscured"),
    "fork vfork": lambda call: call.clone(0),
    "clone": lambda call: call.clone(call.args[0]),
    "clone3": lambda call: call.clone(call.word(0)),
    "execve": lambda call: call.will_exec(call.path(0)),
    "execveat": lambda call: call.will_exec(call.path_at(0)),
}


def table(names: list[tuple[int, str]]) -> dict[int, Callable[[Call], object]]:
    """What notes each call of one CPU, by its number."""
    notes = {name: note for group, note in CALLS.items() for name in group.split()}
    return {number: notes[name] for number, name in names if name in notes}
