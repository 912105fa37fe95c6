#!/usr/bin/env python3
"""Folding against inferno-collapse-perf, and opening a million samples against flamelens.

Needs gcc, perf, and `cargo install inferno flamelens`.
"""

import collections
import fcntl
import os
import pty
import random
import re
import select
import struct
import subprocess
import termios
import time
from pathlib import Path

from common import Bench, in_turns, row, run, time_and_memory

RUNS = 3


def busy_program(functions: int) -> str:
    """C code that wanders through a random call graph, some calls far more often than others."""
    rng = random.Random(1)
    names = [f"module{i % 37}_handle_request_{i}" for i in range(functions)]
    code = ["#include <time.h>", "static volatile unsigned sink; static unsigned state = 1;"]
    code.append("static unsigned roll(void) { return (state = state * 1664525u + 1013904223u) >> 24; }")
    code += [f"void {name}(int depth);" for name in names]
    for name in names:
        a, b, c = rng.sample(names, 3)
        code.append(
            f"void {name}(int depth) {{ unsigned r = roll(); for (int i = 0; i < 30; i++) sink += r;"
            f" if (depth) (r < 215 ? {a} : r < 245 ? {b} : {c})(depth - 1); }}"
        )
    batch = f"for (int i = 0; i < 10000; i++) {names[0]}(24);"
    code.append(f"int main(void) {{ while (clock() < 5 * CLOCKS_PER_SEC) {batch} }}")
    return "\n".join(code)


def record_script(work: Path, samples: int) -> Path:
    """Real `perf script` text of about 100,000 samples, repeated up to `samples`."""
    (work / "busy.c").write_text(busy_program(1500))
    subprocess.run(["gcc", "-O0", "-o", "busy", "busy.c"], cwd=work, check=True)
    subprocess.run(
        ["perf", "record", "-qg", "--user-callchains", "-F20000", "-o", "perf.data", "./busy"],
        cwd=work,
        check=True,
    )
    text = subprocess.check_output(["perf", "script", "--no-inline", "-i", "perf.data"], cwd=work)
    with (work / "script.txt").open("wb") as file:
        for _ in range(max(round(samples / text.count(b"\n\n")), 1)):
            file.write(text)
    return work / "script.txt"


def make_folded(path: Path, usual_call: float) -> int:
    """A million walks through a random call graph. Gives the number of distinct stacks."""
    rng = random.Random(2)
    calls = [[rng.randrange(3000) for _ in range(4)] for _ in range(3000)]
    stacks: collections.Counter[tuple[int, ...]] = collections.Counter()
    for _ in range(1_000_000):
        stack = [0]
        for _ in range(rng.randrange(5, 30)):
            stack.append(calls[stack[-1]][0 if rng.random() < usual_call else rng.randrange(1, 4)])
        stacks[tuple(stack)] += 1
    with path.open("w") as file:
        for frames, count in sorted(stacks.items()):
            file.write(";".join(["main", *(f"module{f % 37}::handle_request_{f}" for f in frames)]))
            file.write(f" {count}\n")
    return len(stacks)


def peaks_mb(pid: int) -> tuple[float, float]:
    """With and without the pages of the program's own files, which are shared and can be dropped."""
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
    peak, mapped = (int(status[name]) * 1024 / 1e6 for name in ("VmHWM", "RssFile"))
    return peak, peak - mapped


def first_picture(command: list[str], work: Path) -> tuple[float, float, float]:
    """Milliseconds and megabytes until frames are on a 160x50 terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
    env = {"PATH": os.environ["PATH"], "HOME": str(work), "TERM": "xterm-256color", "BACKTRAIL_DISCOVER": ""}
    started, screen = time.perf_counter(), b""
    command = ["setsid", "-c", *command]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as child:
        try:
            while b"handle_request" not in screen:
                if not select.select([ours], [], [], 120)[0]:
                    raise SystemExit(f"{command} drew nothing")
                screen += os.read(ours, 1 << 16)
            elapsed, peaks = time.perf_counter() - started, peaks_mb(child.pid)
        finally:
            child.kill()
            os.close(ours)
            os.close(theirs)
    return elapsed * 1000, *peaks


def fold(bench: Bench) -> None:
    script = record_script(bench.home, 100_000 * bench.scale)
    commands = [[bench.binary, "flame", str(script), "--folded", "-"], ["inferno-collapse-perf", str(script)]]
    ours, theirs = (set(subprocess.check_output(command).splitlines()) for command in commands)
    assert ours == theirs, f"{len(theirs - ours)} of inferno's {len(theirs)} stacks differ"
    mine, peer = in_turns(
        RUNS, lambda: time_and_memory(*commands[0])[0], lambda: time_and_memory(*commands[1])[0]
    )
    row(f"folding {script.stat().st_size / 1e6:,.0f} MB", mine, "ms", "inferno", peer, 0.5)


def opening(bench: Bench) -> None:
    """Ten times the size is about ten times the distinct stacks, since they are what folded text grows with."""
    folded = bench.home / "stacks.folded"
    what = f"a million samples in {make_folded(folded, 0.99 if bench.scale == 1 else 0.93):,} stacks"
    commands = [[bench.binary, "flame", str(folded)], ["flamelens", str(folded)]]
    runs = [[first_picture(command, bench.home) for command in commands] for _ in range(RUNS)]
    ours, theirs = (sorted(side)[RUNS // 2] for side in zip(*runs, strict=True))
    row(f"opening {what}", ours[0], "ms", "flamelens", theirs[0], 1)
    row(f"opening {what}, memory", ours[1], "MB", "flamelens", theirs[1], 1)
    row(f"opening {what}, memory without code", ours[2], "MB", "flamelens", theirs[2], None)


if __name__ == "__main__":
    run(__doc__, {"fold": fold, "open": opening})
