"""The record of one real run: a journal of what it did, and each file as it was before the run first changed it."""

from __future__ import annotations

import os
import stat

MAX_BYTES = 256 << 20
MAX_PATHS = 4096
WORSE = {("appended", "written"), ("appended", "removed"), ("written", "removed")}


class Record:
    """It lives in a folder of its own under `root`, which `root/latest` points to. Older records are removed."""

    def __init__(self, root: str, pid: int) -> None:
        if os.path.exists(root):
            import shutil

            shutil.rmtree(root)
        self.scratch = os.path.realpath(os.path.dirname(root))
        self.folder = f"{root}/{pid}"
        os.mkdir(root)
        os.mkdir(self.folder)
        self.journal = open(f"{self.folder}/journal", "wb", buffering=0)  # noqa: SIM115
        os.symlink(str(pid), f"{root}/latest")
        disk = os.statvfs(root)
        # The run itself may need that disk.
        self.room = min(MAX_BYTES, disk.f_bavail * disk.f_frsize // 4)
        self.changes: dict[str, str] = {}
        self.saved_folders: set[str] = set()
        self.told: set[tuple[str, str]] = set()

    def tell(self, kind: str, what: str) -> None:
        if (kind, what) not in self.told:
            self.told.add((kind, what))
            self.journal.write(os.fsencode(f"{kind}\0{what}\0"))

    def reach(self, what: str) -> None:
        self.tell("reach", what)

    def gap(self, why: str) -> None:
        self.tell("gap", why)

    def change(self, path: str, change: str) -> None:
        """Call it before the change. `path` has no link in its folders."""
        earlier = self.changes.get(path)
        if earlier is None and not self.is_accounted_for(path):
            if len(self.changes) >= MAX_PATHS:
                self.gap("too-large")
                return
            if change != "created":
                self.save(path)
            self.changes[path] = change
            self.tell(change, path)
        elif (earlier, change) in WORSE:
            self.changes[path] = change
            self.tell(change, path)

    def move_away(self, path: str) -> None:
        self.change(path, "removed")
        if path in self.saved_folders:
            for name in os.listdir(path):
                if ("gap", "too-large") not in self.told:
                    self.move_away(f"{path}/{name}")

    def is_accounted_for(self, path: str) -> bool:
        """Nothing was below what the run created, or below what was no folder. A copy must never follow a saved link."""
        while path != "/":
            path = os.path.dirname(path)
            if path == self.scratch or (path in self.changes and path not in self.saved_folders):
                return True
        return False

    def save(self, path: str) -> None:
        about = os.lstat(path)
        if about.st_size > self.room and stat.S_ISREG(about.st_mode):
            self.gap("too-large")
            return
        copy = f"{self.folder}/files{path}"
        self.make_folder(os.path.dirname(copy))
        if stat.S_ISDIR(about.st_mode):
            self.make_folder(copy)
            self.saved_folders.add(path)
            os.chmod(copy, stat.S_IMODE(about.st_mode) | stat.S_IRWXU)
        elif stat.S_ISLNK(about.st_mode):
            os.symlink(os.readlink(path), copy)
        elif stat.S_ISREG(about.st_mode):
            self.room -= about.st_size
            copy_file(path, copy, about)
        else:
            return
        if os.geteuid() == 0:
            os.chown(copy, about.st_uid, about.st_gid, follow_symlinks=False)

    def make_folder(self, path: str) -> None:
        if path != self.folder and not os.path.isdir(path):
            self.make_folder(os.path.dirname(path))
            os.mkdir(path)
            os.chmod(path, 0o755)


def copy_file(path: str, copy: str, about: os.stat_result) -> None:
    try:
        with open(path, "rb") as source, open(copy, "xb") as sink:
            left = about.st_size
            while left > 0 and (piece := source.read(min(left, 1 << 20))):
                left -= sink.write(piece)
    except OSError:
        # Half a file would pass for the whole.
        if os.path.exists(copy):
            os.unlink(copy)
        raise
    os.chmod(copy, about.st_mode & 0o777)
    os.utime(copy, ns=(about.st_atime_ns, about.st_mtime_ns))
