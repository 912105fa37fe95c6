#!/usr/bin/env python3
"""Going to a moment and stepping back in zlib, beside the time of its run and beside gdb's `record full`."""

import re
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from common import Bench, milliseconds, row, run
from terminal import Terminal

sys.path.insert(0, str(Path(__file__).parent / "diagnosis"))
from packages import PACKAGES

STEPS, VISITS, RECORDED_CALLS = 40, 12, 600
PLACE = re.compile(r" PAST +(\S+)")
# It packs a text until `finish`, where the check fails.
DRIVER = """#include <assert.h>
#include <stdlib.h>
#include "zlib.h"
static unsigned char text[1 << 16], packed[1 << 17];
static void finish(z_stream *stream)
{
    uLong length = stream->total_out;
    assert(length == 0);
}
int main(int count, char **words)
{
    z_stream stream = {0};
    deflateInit(&stream, 6);
    for (int rounds = atoi(words[1]); rounds > 0; rounds--) {
        for (unsigned at = 0; at < sizeof text; at++)
            text[at] = "etaoin shrdlu"[rand() % 13];
        stream.next_in = text, stream.avail_in = sizeof text;
        stream.next_out = packed, stream.avail_out = sizeof packed;
        deflate(&stream, rounds > 1 ? Z_NO_FLUSH : Z_FINISH);
    }
    finish(&stream);
}
"""


def build(bench: Bench) -> tuple[list[str], float]:
    """The command that runs for about a second a unit of scale, and its milliseconds."""
    zlib = PACKAGES["zlib"]
    zlib.unpack(bench.home / "zlib")
    program = bench.build(
        "pack.c", DRIVER, "-w", "-Izlib", *(f"zlib/{name}" for name in zlib.sources.split())
    )

    def taken(rounds: int) -> float:
        command = [program, str(rounds)]
        return median(
            milliseconds(lambda: subprocess.run(command, capture_output=True, check=False)) for _ in range(3)
        )

    rounds = round(20 * 1000 * bench.scale / taken(20))
    return [program, str(rounds)], taken(rounds)


def open_ide(bench: Bench, command: list[str]) -> Terminal:
    ide = Terminal([bench.binary, "--", *command], tempfile.mkdtemp(dir=bench.home))
    ide.press("", "STOPPED")
    ide.settle(1)
    return ide


def seek(ide: Terminal, keys: str) -> float:
    """Milliseconds from the keys to the painted arrival."""
    has_left, before = False, PLACE.findall(ide.screen.text())

    def has_arrived(screen: str) -> bool:
        nonlocal has_left
        # A quick move paints no SEEKING, only its new place.
        has_left |= "SEEKING" in screen or PLACE.findall(screen) != before
        return has_left and " PAST " in screen

    taken = ide.press(keys, has_arrived)
    ide.settle(0.1)
    return taken


def visit(bench: Bench) -> None:
    command, whole = build(bench)
    with closing(open_ide(bench, command)) as ide:
        # The search would use any budget, and a longer run needs more for its first two steps.
        ide.press(f"\x07i/triage origin=true budget={50 + 10 * bench.scale}\r", "Finding:")
        ide.press("\x07w", "newest first")
        steps = len(re.findall("←", ide.screen.text()))
        assert steps >= 2, ide.screen.text()
        suspects = len(re.findall(r"(?m)^ +\d+ \S+:\d+ in ", ide.screen.text()))
        first = seek(ide, "j" * (suspects + steps - 1) + "\r")
        seek(ide, "k\r")
        again = median(seek(ide, "jk"[turn % 2] + "\r") for turn in range(VISITS))
    row("going to a step of the trail, the first time", first, "ms", "the run", whole, None)
    row("going to a step that was visited before", again, "ms", "the run", whole, 0.5)


def step_back(bench: Bench) -> None:
    command, whole = build(bench)
    with closing(open_ide(bench, command)) as ide:
        ide.press("c", "SIGABRT")
        ide.settle(1)
        first = seek(ide, "rs")
        times = [seek(ide, "rs") for _ in range(STEPS)]
    row("a step back from a crash, the first one", first, "ms", "the run", whole, None)
    row(f"a step back, the median of the next {STEPS}", median(times), "ms", "the run", whole, 0.33)
    row(f"a step back, the slowest of the next {STEPS}", max(times), "ms", "the run", whole, None)


def far(bench: Bench) -> None:
    """valgrind counts the instructions up to the failed check, and gdb records some of them."""
    command, _ = build(bench)

    def instructions(rounds: int) -> int:
        tool = ["valgrind", "--tool=lackey", command[0], str(rounds)]
        told = subprocess.run(tool, capture_output=True, text=True, check=False).stderr
        return int(re.findall(r"guest instrs: +([\d,]+)", told)[0].replace(",", ""))

    rounds = -(-100_000_000 * bench.scale // (instructions(2) - instructions(1)))
    command, count = [command[0], str(rounds)], instructions(rounds)

    def in_gdb(*lines: str) -> str:
        words = [word for line in ("break longest_match", "run", *lines) for word in ("-ex", line)]
        gdb = ["gdb", "-batch", *words, "--args", *command]
        return subprocess.run(gdb, capture_output=True, text=True, check=True).stdout

    last_stop = ["break longest_match", f"ignore $bpnum {RECORDED_CALLS}"]
    recording = ["delete", "set record full insn-number-max unlimited", "record full", *last_stop, "continue"]
    logged = re.findall(r"Log contains (\d+) instructions", in_gdb(*recording, "info record"))
    taken = milliseconds(lambda: in_gdb(*recording)) - milliseconds(in_gdb)
    per_instruction = taken / int(logged[0])
    with closing(open_ide(bench, command)) as ide:
        ide.press("c", "SIGABRT")
        ide.settle(1)
        ours = seek(ide, "rn")
    what = f"the first step back, {count / 1e6:,.0f} million instructions in"
    row(what, ours / 1000, "s", "`record full`, at its rate", per_instruction * count / 1000, 0.01)


if __name__ == "__main__":
    run(__doc__, {"visit": visit, "step_back": step_back, "far": far})
