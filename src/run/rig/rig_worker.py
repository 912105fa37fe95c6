"""Makes the runs that backtrail asks for, each on fresh files, and sums each up in a few numbers."""

from __future__ import annotations

import base64
import functools
import os
import re
import signal
import zlib
from pathlib import Path
from typing import Any

from rig_tracer import Probes, Run, Tracer

RESET_SECONDS = 30
OUTPUT_BYTES = 4 << 20
LAST_WORDS_BYTES = 300
# What test frameworks print of times, threads and seeds.
CHANCE = re.compile(rb"\(\d+ ms|\(\d+\) panicked|finished in [\d.]+s|seeded to: \d+")

trap, reset_line = b"", ""
traps: dict[str, list[int]] = {}
expected = bytearray()
# The file that an excerpt has replaced, and how full the sandbox's disk was when the last run began.
replaced: str | None = None
fullness: tuple[int, int] | None = None


def begin(trap_in_hex: str, line_that_resets: str) -> None:
    """Forgets the traps and the expected output."""
    global trap, reset_line, fullness
    trap, reset_line = bytes.fromhex(trap_in_hex), line_that_resets
    fullness = fullness or measure_disk()
    traps.clear()
    expected.clear()


def add_traps(path: str, addresses: list[int]) -> None:
    traps.setdefault(path, []).extend(addresses)


def add_expected(piece: str) -> None:
    expected.extend(base64.b64decode(piece))


@functools.cache
def tracer() -> Tracer:
    return Tracer()


@functools.cache
def original(path: str) -> bytes:
    return Path(path).read_bytes()


def measure_disk() -> tuple[int, int]:
    """Any change to a file copies it to this disk."""
    disk = os.statvfs("/")
    return disk.f_ffree, disk.f_bfree


def lay_files(excerpt: dict[str, Any] | None) -> None:
    global replaced, fullness
    path = excerpt["path"] if excerpt else None
    is_stale = measure_disk() != fullness or replaced not in (None, path)
    if is_stale and tracer().run(reset_line, Probes(), RESET_SECONDS).status != 0:
        raise RuntimeError("The sandbox could not be reset.")
    if excerpt:
        whole = original(excerpt["path"])
        Path(excerpt["path"]).write_bytes(b"".join(whole[it["start"] : it["end"]] for it in excerpt["kept"]))
    replaced, fullness = path, measure_disk()


def common_start(one: bytes, other: bytes) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def ending(status: int | None) -> Any:
    if status is None:
        return "TimedOut"
    code = os.waitstatus_to_exitcode(status)
    return {"Exited": code} if code >= 0 else {"Killed": signal_name(-code)}


def signal_name(number: int) -> str:
    return next((it.name for it in signal.Signals if it == number), f"SIG{number}")


def sum_up(run: Run, record: str) -> dict[str, Any]:
    printed, right = bytes(run.output[0]).replace(b"\r\n", b"\n").rstrip(b"\n"), bytes(expected)
    start = common_start(printed, right)
    last_line = run.output[1].strip()[-LAST_WORDS_BYTES:].rpartition(b"\n")[2]
    outcome = {
        "ending": ending(run.status),
        "fault": run.fault,
        "seconds": round(run.seconds, 5),
        "length": len(printed),
        "digest": zlib.crc32(printed if right else CHANCE.sub(b"", printed)),
        "right_start": start,
        "right_end": common_start(printed[start:][::-1], right[start:][::-1]),
        "last_words": last_line.decode(errors="replace"),
    }
    if record == "Coverage":
        numbers = {place: number for number, place in enumerate((p, it) for p in traps for it in traps[p])}
        outcome["hits"] = [numbers[place] for place in run.hits if place in numbers]
    if record == "Programs":
        outcome["programs"] = run.programs
        outcome["output"] = (run.output[0] + run.output[1])[-OUTPUT_BYTES:].decode(errors="replace")
    return outcome


def make(attempts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An attempt without a line has that of the one before."""
    outcomes, line = [], ""
    for attempt in attempts:
        line, record = attempt["line"] or line, attempt["record"]
        probes = Probes(trap, traps if record == "Coverage" else {}, is_census=record == "Programs")
        for patch in attempt["patches"]:
            probes.changes.setdefault(patch["module"], {})[patch["address"]] = bytes(patch["bytes"])
        try:
            lay_files(attempt["excerpt"])
            outcomes.append(sum_up(tracer().run(line, probes, attempt["seconds"]), record))
        except OSError as error:
            raise RuntimeError(str(error)) from error
    return outcomes
