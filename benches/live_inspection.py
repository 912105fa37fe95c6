#!/usr/bin/env python3
"""map_get beside gdb's printers and a plain evaluate, and the pause of a read beside bare MI."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from common import Bench, Server, in_turns, row, run, timed

ROUNDS, TURNS = 200, 5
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
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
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
static void *rest(void *none) { pause(); return none; }
int main(void) {
    for (int count = 1; count < THREADS; count++) pthread_create(&(pthread_t){0}, 0, rest, 0);
    puts("ready");
    fflush(stdout);
    for (double last = now();; ticks++) {
        double gap = now() - last;
        if (gap > 0.2) printf("%f %f %f\\n", last, gap, gap - newly_queued()), fflush(stdout);
        last += gap;
    }
}
"""


def lookups(bench: Bench) -> None:
    entries = 200_000 * bench.scale
    program = bench.build("containers.cpp", SOURCE.read_text(), "-std=c++17")
    with subprocess.Popen([program, str(entries)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            walk = ["gdb", "-q", "-batch", "-p", str(process.pid), "-ex", "set language c++", "-ex"]
            walked = subprocess.check_output(
                [*walk, f"python exec({WALK!r})"], stderr=subprocess.DEVNULL, text=True
            )
            printers = 1000 * float(walked.partition("walked")[2].split()[0])
            with closing(Server(bench.binary, "mcp", "--pid", str(process.pid))) as server:

                def get(container: str, key: str) -> None:
                    assert " = " in server.call("map_get", map_expr=container, key_expr=key)

                plain, by_number, by_text = in_turns(
                    ROUNDS,
                    timed(lambda: server.call("evaluate", expression="ticks")),
                    timed(lambda: get("squares", str(entries - 1))),
                    timed(lambda: get("by_name", f'"key{entries - 1}"')),
                )
        finally:
            process.kill()
    row(f"`map_get`, {entries:,} integer keys", by_number, "ms", "gdb's printers", printers, 0.001)
    row(f"`map_get`, {entries:,} string keys", by_text, "ms", "`evaluate`", plain, 10)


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
    server = Server(backtrail, "mcp", "--pid", str(pid))
    return lambda: server.call("evaluate", expression="ticks"), server.close


def pause_ms(
    program: str, attach: Callable[[int], tuple[Callable[[], object], Callable[[], object]]]
) -> float:
    """The median, over the reads, of the longest time that the process did not run."""
    with tempfile.NamedTemporaryFile("r") as log, open(log.name, "w") as output:
        process = subprocess.Popen([program], stdout=output)
        try:
            while not Path(log.name).stat().st_size:
                time.sleep(0.01)
            read, detach = attach(process.pid)
            read()
            spans = []
            for _ in range(ROUNDS // TURNS):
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


def pause(bench: Bench) -> None:
    program = bench.build("stopwatch.c", STOPWATCH, f"-DTHREADS={bench.scale}")
    sides = (partial(pause_ms, program, way) for way in (partial(through_backtrail, bench.binary), bare_mi))
    ours, bare = in_turns(TURNS, *sides)
    row(f"pause of a read, threads: {bench.scale}", ours, "ms", "bare MI", bare, 1.5)


if __name__ == "__main__":
    run(__doc__, {"pause": pause, "lookups": lookups})
