#!/usr/bin/env python3
"""Steps, tool calls and output in the IDE over SSH for `--scale` minutes. Fails unless memory, threads and file
handles stay flat."""

import re
import time
from contextlib import closing
from pathlib import Path

from common import Bench, run, sshd
from debugger import OUR_LINE, start, stepper

CHATTY = """#include <stdio.h>
static void chat(long turn) { for (int line = 0; line < 40; line++) printf("%ld %070d\\n", turn, line); }
int main(void)
{
    for (long turn = 0;; turn++) {
        chat(turn);
        fflush(stdout);
    }
}
"""
NAMES = ["MB of memory", "threads", "file handles"]


def usage(pid: int) -> list[float]:
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
    return [
        int(status["RssAnon"]) * 1024 / 1e6,
        int(status["Threads"]),
        len(list(Path(f"/proc/{pid}/fd").iterdir())),
    ]


def soak(bench: Bench) -> None:
    program, samples, rounds = bench.build("chatty.c", CHATTY), [], 0
    with (
        sshd(bench.home) as config,
        closing(start(bench, "--target", "bench", "--ssh-config", config, "--", program)) as ide,
    ):
        step, end = stepper(ide, "\x1b[21~", OUR_LINE), time.monotonic() + 60 * bench.scale
        ide.press("i@", "@")
        ide.press("\x7f", lambda screen: "❯ @" not in screen)
        while time.monotonic() < end:
            rounds += 1
            for _ in range(6):
                step()
            ide.press(f">print {rounds} + 7000000\r", str(rounds + 7_000_000))
            ide.press(f"!seq 2000 >&2; echo $(({rounds} + 8000000))\r", "STOPPED")
            ide.press("/gdb_backtrace\r", "STOPPED")
            ide.settle(0.2)
            samples.append(usage(ide.pid))
    # The first third fills the panes' tails. The peaks of the other two must be alike.
    third = len(samples) // 3
    middle, last = (
        [max(column) for column in zip(*part)] for part in (samples[third:-third], samples[-third:])
    )
    print(f"{bench.scale} minutes: {6 * rounds:,} steps and {3 * rounds:,} calls")
    for name, before, after in zip(NAMES, middle, last, strict=True):
        print(f"{name}: at most {before:.0f} in the second third, and {after:.0f} in the last")
    assert all(after <= before * 1.1 + 2 for before, after in zip(middle, last, strict=True)), "it grows"


if __name__ == "__main__":
    run(__doc__, {"soak": soak})
