#!/usr/bin/env python3
"""Times map_get in 200,000 entries beside gdb's printers, and the pause of a read beside bare MI.

usage: live_inspection.py BACKTRAIL
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mcp_step import Server

ENTRIES = 200_000
ROUNDS = 200
SOURCE = Path(__file__).parent.parent / "tests/programs/gdb/containers.cpp"
WALK = """\
import time
began = time.monotonic()
for _, item in gdb.default_visualizer(gdb.parse_and_eval("squares")).children():
    last = int(item)
print("walked", time.monotonic() - began)
"""
# The process times its own pauses, so that both sides are measured alike.
STOPWATCH = """\
#include <stdio.h>
#include <time.h>
volatile long ticks;
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}
/* Time spent waiting for a core is no part of a pause. */
static double newly_queued(void) {
    static double before;
    double ran, queued = 0, last = before;
    FILE *file = fopen("/proc/self/schedstat", "r");
    if (file && fscanf(file, "%lf %lf", &ran, &queued) == 2) before = queued;
    if (file) fclose(file);
    return (before - last) / 1e6;
}
int main(void) {
    puts("ready");
    fflush(stdout);
    for (double last = now();; ticks++) {
        double gap = now() - last;
        if (gap > 0.2) printf("%f %f %f\\n", last, gap, gap - newly_queued()), fflush(stdout);
        last += gap;
    }
}
"""


def start(*command: str) -> "subprocess.Popen[str]":
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert process.stdout and process.stdout.readline()
    return process


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        began = time.monotonic()
        work()
        times.append(time.monotonic() - began)
    return 1000 * statistics.median(times)


def close(server: Server) -> None:
    assert server.process.stdin
    server.process.stdin.close()
    server.process.wait()


def lookups(backtrail: str, program: str) -> None:
    process = start(program, str(ENTRIES))
    try:
        walk = ["gdb", "-q", "-batch", "-p", str(process.pid), "-ex", "set language c++", "-ex"]
        walked = subprocess.run(
            [*walk, f"python exec({WALK!r})"], capture_output=True, text=True, check=True
        ).stdout
        printers = 1000 * float(walked.partition("walked")[2].split()[0])
        server = Server([backtrail, "mcp", "--pid", str(process.pid)])
        plain = median_ms(lambda: server.call("evaluate", expression="ticks"))
        print(f"walk through gdb's printers {printers:9.0f} ms\nevaluate of a global        {plain:9.2f} ms")
        cases = [("squares", "199999"), ("by_name", '"key199999"'), ("hashed", "-199999")]
        for container, key in cases:

            def get(container: str = container, key: str = key) -> None:
                assert " = " in server.call("map_get", map_expr=container, key_expr=key)

            ours = median_ms(get)
            print(
                f"map_get {container:19} {ours:9.2f} ms  {printers / ours:.0f}x the walk's speed, {ours / plain:.2f}x evaluate"
            )
        close(server)
    finally:
        process.kill()


def bare_mi(pid: int) -> tuple[Callable[[], object], Callable[[], object]]:
    gdb = subprocess.Popen(
        ["gdb", "-q", "-nx", "-i=mi3"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )

    def ask(command: str, until: str) -> None:
        print(command, file=gdb.stdin, flush=True)
        assert gdb.stdout and any(line.startswith(until) for line in gdb.stdout)

    def read() -> None:
        ask("-exec-interrupt", "*stopped")
        ask("-data-evaluate-expression ticks", "^done")
        ask("-exec-continue", "*running")

    ask("-gdb-set mi-async on", "^done")
    ask(f"-target-attach {pid}", "*stopped")
    ask("-exec-continue", "*running")
    return read, lambda: gdb.communicate("-gdb-exit\n")


def through_backtrail(backtrail: str, pid: int) -> tuple[Callable[[], object], Callable[[], object]]:
    server = Server([backtrail, "mcp", "--pid", str(pid)])
    return lambda: server.call("evaluate", expression="ticks"), lambda: close(server)


def pause_ms(
    program: str, attach: Callable[[int], tuple[Callable[[], object], Callable[[], object]]]
) -> float:
    """The median, over the reads, of the longest time that the process did not run."""
    with tempfile.NamedTemporaryFile("r") as log, open(log.name, "w") as output:
        process = subprocess.Popen([program], stdout=output)
        try:
            read, detach = attach(process.pid)
            read()
            spans = []
            for _ in range(ROUNDS):
                time.sleep(0.01)
                began = time.monotonic()
                read()
                spans.append((1000 * began, 1000 * time.monotonic()))
            detach()
        finally:
            process.kill()
        gaps = [tuple(map(float, line.split())) for line in log.readlines()[1:-1]]
    return statistics.median(
        max((paused for at, gap, paused in gaps if at <= end and at + gap >= began), default=0)
        for began, end in spans
    )


def main(backtrail: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["g++", "-std=c++17", "-g", "-o", f"{folder}/containers", SOURCE], check=True)
        subprocess.run(
            ["gcc", "-g", "-xc", "-o", f"{folder}/stopwatch", "-"], input=STOPWATCH.encode(), check=True
        )
        ours = pause_ms(f"{folder}/stopwatch", lambda pid: through_backtrail(backtrail, pid))
        bare = pause_ms(f"{folder}/stopwatch", bare_mi)
        print(f"pause of a read: backtrail {ours:.2f} ms, bare MI {bare:.2f} ms, ratio {ours / bare:.2f}")
        lookups(backtrail, f"{folder}/containers")


if __name__ == "__main__":
    main(*sys.argv[1:])
