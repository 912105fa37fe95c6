#!/usr/bin/env python3
"""Folding against inferno-collapse-perf, and opening a million samples against flamelens.

Needs gcc, perf, and `cargo install inferno flamelens`.
"""

import argparse
import collections
import fcntl
import os
import pty
import random
import re
import resource
import select
import statistics
import struct
import subprocess
import tempfile
import termios
import time
from collections.abc import Callable
from pathlib import Path

SAMPLES = 1_000_000
Measure = tuple[float, float, float]
FIGURES = [("time", "s"), ("CPU time", "s"), ("memory", "MB")]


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


def record_script(work: Path) -> Path:
    """Real `perf script` text of about 100,000 samples, repeated up to a million."""
    (work / "busy.c").write_text(busy_program(1500))
    subprocess.run(["gcc", "-O0", "-o", "busy", "busy.c"], cwd=work, check=True)
    subprocess.run(["perf", "record", "-q", "-g", "-F", "20000", "./busy"], cwd=work, check=True)
    text = subprocess.check_output(["perf", "script", "--no-inline", "-i", "perf.data"], cwd=work)
    with (work / "script.txt").open("wb") as file:
        for _ in range(-(-SAMPLES // text.count(b"\n\n"))):
            file.write(text)
    return work / "script.txt"


def make_folded(path: Path, usual_call: float) -> int:
    """A million walks through a random call graph. Gives the number of distinct stacks."""
    rng = random.Random(2)
    calls = [[rng.randrange(3000) for _ in range(4)] for _ in range(3000)]
    stacks: collections.Counter[tuple[int, ...]] = collections.Counter()
    for _ in range(SAMPLES):
        stack = [0]
        for _ in range(rng.randrange(5, 30)):
            stack.append(calls[stack[-1]][0 if rng.random() < usual_call else rng.randrange(1, 4)])
        stacks[tuple(stack)] += 1
    with path.open("w") as file:
        for frames, count in sorted(stacks.items()):
            file.write(";".join(["main", *(f"module{f % 37}::handle_request_{f}" for f in frames)]))
            file.write(f" {count}\n")
    return len(stacks)


def peak_mb(pid: int) -> float:
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_to_file(command: list[str], output: Path) -> Measure:
    started, cpu, peak = time.perf_counter(), children_cpu(), 0.0
    with output.open("wb") as out, subprocess.Popen(command, stdout=out, stderr=subprocess.DEVNULL) as child:
        # A child's rusage would include the memory of this script.
        while child.poll() is None:
            peak = max(peak, peak_mb(child.pid))
            time.sleep(0.005)
    if child.returncode != 0:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - started, children_cpu() - cpu, peak


def first_picture(command: list[str], work: Path) -> Measure:
    """Until frames are on a 160x50 terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
    env = {"PATH": os.environ["PATH"], "HOME": str(work), "TERM": "xterm-256color", "BACKTRAIL_DISCOVER": ""}
    started, cpu, screen = time.perf_counter(), children_cpu(), b""
    command = ["setsid", "-c", *command]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as child:
        try:
            while b"handle_request" not in screen:
                if not select.select([ours], [], [], 120)[0]:
                    raise SystemExit(f"{command} drew nothing")
                screen += os.read(ours, 1 << 16)
            elapsed, peak = time.perf_counter() - started, peak_mb(child.pid)
        finally:
            child.kill()
            os.close(ours)
            os.close(theirs)
    return elapsed, children_cpu() - cpu, peak


def compare(what: str, ours: Callable[[], Measure], theirs: Callable[[], Measure], runs: int) -> None:
    results = [(ours(), theirs()) for _ in range(runs)]
    print(what, flush=True)
    for index, (name, unit) in enumerate(FIGURES):
        our, their = (statistics.median(result[side][index] for result in results) for side in (0, 1))
        print(f"  {name:9} ours {our:8.3f} {unit:2}  peer {their:8.3f} {unit:2}  peer/ours {their / our:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="a release build of backtrail")
    parser.add_argument("--script", type=Path, help="fold this `perf script` text, not a new recording")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    binary = os.path.abspath(args.binary)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        script = args.script or record_script(work)
        compare(
            f"Folding {script.stat().st_size / 1e6:.0f} MB of perf script text on {os.cpu_count()} cores: inferno",
            lambda: run_to_file([binary, "flame", str(script), "--folded", "-"], work / "ours"),
            lambda: run_to_file(["inferno-collapse-perf", str(script)], work / "theirs"),
            args.runs,
        )
        ours, theirs = (set((work / name).read_bytes().splitlines()) for name in ("ours", "theirs"))
        print(f"  {len(ours & theirs)} of inferno's {len(theirs)} stacks have the same frames and count")

        folded = work / "stacks.folded"
        for usual_call in (0.998, 0.97, 0.85):
            distinct = make_folded(folded, usual_call)
            compare(
                f"Opening a million samples in {distinct} stacks ({folded.stat().st_size / 1e6:.0f} MB): flamelens",
                lambda: first_picture([binary, "flame", str(folded)], work),
                lambda: first_picture(["flamelens", str(folded)], work),
                args.runs,
            )


if __name__ == "__main__":
    main()
