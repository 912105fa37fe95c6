"""Puts off reading the separate debug info of libraries, and makes up for it later."""

from __future__ import annotations

import os

import gdb

folders: str | None = None


def defer() -> None:
    global folders
    if folders is None:
        folders = gdb.parameter("debug-file-directory")
        gdb.execute("set debug-file-directory")


def read() -> None:
    """gdb has no command to look again, short of dropping every library, so the files are found by build id."""
    global folders
    if folders is None:
        return
    where, folders = folders, None
    gdb.execute(f"set debug-file-directory {where}")
    known = {os.path.realpath(objfile.filename) for objfile in gdb.objfiles()}
    for objfile in [it for it in gdb.objfiles() if it.build_id and not it.owner]:
        name = f".build-id/{objfile.build_id[:2]}/{objfile.build_id[2:]}.debug"
        paths = (os.path.realpath(f"{folder}/{name}") for folder in where.split(":"))
        path = next(filter(os.path.isfile, paths), None)
        if path and path not in known:
            objfile.add_separate_debug_file(path)
    gdb.invalidate_cached_frames()
