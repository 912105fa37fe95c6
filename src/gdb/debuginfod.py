"""Fetches debug info and source from the servers in `DEBUGINFOD_URLS`.

gdb can do that by itself, but it waits minutes on a silent server for each library in turn, and downloads the source of
every file that it lists. So this calls the same client library, and gives up for good at the first silence.
"""

from __future__ import annotations

import ctypes
import os
import struct
import time

import gdb

MAX_SILENCE_SECONDS, MAX_SECONDS = 10.0, 90.0
MAX_FRAMES = 200
Progress = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_long, ctypes.c_long)


def tell(text: str) -> None:
    """backtrail shows a line that begins like this as progress."""
    gdb.write(f"debuginfod: {text}\n")
    gdb.flush()


class Download:
    def __init__(self, what: str) -> None:
        self.what, self.done = what, 0
        self.began = self.grew = self.told = time.monotonic()
        wanted = os.environ.get("DEBUGINFOD_TIMEOUT", "")
        self.patience = min(MAX_SILENCE_SECONDS, int(wanted) or MAX_SECONDS) if wanted.isdigit() else MAX_SILENCE_SECONDS
        self.has_told = False

    def is_overdue(self) -> bool:
        now = time.monotonic()
        return now - self.grew >= self.patience or now - self.began >= MAX_SECONDS

    def progress(self, _: object, done: int, total: int) -> int:
        """Anything but 0 ends the download."""
        now = time.monotonic()
        # Until the server has answered, the library counts its own rounds.
        if total > 0 and done > self.done:
            self.done, self.grew = done, now
        if not self.has_told or now - self.told >= 1:
            self.has_told, self.told = True, now
            tell(f"fetching {self.what}" + (f", {100 * done // total}%" if total > 0 else ""))
        return self.is_overdue()


class Client:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libdebuginfod.so.1")
        self.library.debuginfod_begin.restype = ctypes.c_void_p
        self.handle = ctypes.c_void_p(self.library.debuginfod_begin())
        self.has_given_up = not self.handle

    def find(self, what: str, kind: str, build_id: str, *path: bytes) -> str | None:
        """Gives the file in the library's cache."""
        if self.has_given_up:
            return None
        download, found = Download(what), ctypes.c_char_p()
        progress = Progress(download.progress)
        self.library.debuginfod_set_progressfn(self.handle, progress)
        find = getattr(self.library, f"debuginfod_find_{kind}")
        descriptor = find(self.handle, build_id.encode(), 0, *path, ctypes.byref(found))
        self.has_given_up = descriptor < 0 and download.is_overdue()
        if self.has_given_up:
            tell(f"gave up on {what}, since the server is too slow. This gdb will not ask it again.")
        elif download.has_told:
            tell("done")
        if descriptor < 0 or not found.value:
            return None
        os.close(descriptor)
        return os.fsdecode(found.value)


def has_debug_section(path: str) -> bool:
    with open(path, "rb") as file:
        header = file.read(64)
        order, is_wide = "<" if header[5] == 1 else ">", header[4] == 2
        sections, size, names = struct.unpack_from(order + ("40xQ10xH2xH" if is_wide else "32xI10xH2xH"), header)
        file.seek(sections + size * names)
        start, length = struct.unpack_from(order + ("24xQQ" if is_wide else "16xII"), file.read(size))
        file.seek(start)
        return b"debug_info\0" in file.read(min(length, 1 << 20))


def lacks_debug_info(objfile: gdb.Objfile) -> bool:
    if objfile.owner or not objfile.build_id or any(it.owner == objfile for it in gdb.objfiles()):
        return False
    try:
        return not has_debug_section(objfile.filename)
    except (OSError, IndexError, struct.error):
        # It is no file here, such as the vDSO.
        return False


client: Client | None = None
wants_libraries = False


def on_new_objfile(event: gdb.NewObjFileEvent) -> None:
    objfile, inferior = event.new_objfile, gdb.selected_inferior()
    # A process that is somebody else's must not stand still for a download.
    is_wanted = inferior.pid == 0 or wants_libraries and not inferior.was_attached
    if not (client and is_wanted and lacks_debug_info(objfile)):
        return
    path = client.find(f"the debug info of {os.path.basename(objfile.filename)}", "debuginfo", objfile.build_id)
    if path:
        # The file may refer to another that dwz made, which gdb has to fetch by itself.
        switch_gdbs_own("on")
        try:
            objfile.add_separate_debug_file(path)
        finally:
            switch_gdbs_own("off")
        gdb.write(f"Using debug info from debuginfod for {objfile.filename}\n")


def switch_gdbs_own(value: str) -> None:
    try:
        gdb.execute(f"set debuginfod enabled {value}")
    except gdb.error:
        # This gdb was built without it.
        pass


def begin(for_libraries: bool) -> None:
    global client, wants_libraries
    if client is None:
        try:
            client, wants_libraries = Client(), for_libraries
        except OSError as error:
            raise RuntimeError("libdebuginfod is not installed where gdb runs.") from error
        gdb.events.new_objfile.connect(on_new_objfile)


def objfile_of(path: str) -> gdb.Objfile:
    """That of a frame in this file, or else the program."""
    frame = gdb.newest_frame() if gdb.selected_thread() else None
    for _ in range(MAX_FRAMES):
        if frame is None:
            break
        symtab = frame.find_sal().symtab
        if symtab and symtab.fullname() == path:
            return symtab.objfile
        frame = frame.older()
    return gdb.lookup_objfile(gdb.current_progspace().filename)


def source(path: str, as_built: str) -> str | None:
    """`path` may have been through `set substitute-path`, and the server knows only the path of the build."""
    objfile = objfile_of(path)
    build_id = (objfile.owner or objfile).build_id
    return client.find(os.path.basename(path), "source", build_id, os.fsencode(as_built)) if client and build_id else None
