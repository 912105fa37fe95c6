#!/usr/bin/env python3
"""The IDE from key to paint: start-up and a step beside cgdb and over SSH, under a flood, and on large things."""

import os
import re
import resource
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from statistics import median

from common import Bench, in_turns, row, run, sshd
from terminal import Terminal

STEPS = 150
OPENINGS = 9
OUR_LINE, CGDB_LINE = r"(\d+)▶", r"(?m)^ *(\d+)\S*>"

FLOOD = """#include <stdio.h>
#include <unistd.h>
int main(void)
{
    for (;;) {
        puts("quiet");
        while (access("flood", F_OK) != 0)
            usleep(100000);
        for (long line = 0; line < LINES; line++)
            printf("%099ld\\n", line);
        unlink("flood");
    }
}
"""

SIZED = """#include <cstdlib>
#include <thread>
#include <unistd.h>
#include <vector>
void even() {}
void odd() {}
void turns() { for (int turn = 0; turn < TURNS; turn++) turn % 2 ? odd() : even(); }
int descend(int depth) { return depth ? descend(depth - 1) + 1 : (turns(), 0); }
int main(int, char **argv)
{
    std::vector<int> numbers(std::atoi(argv[1]), 7);
    for (int count = std::atoi(argv[2]); count > 1; count--)
        std::thread([] { pause(); }).detach();
    usleep(300000);
    descend(std::atoi(argv[3]));
    numbers[0] = 1;
}
"""


def launch(bench: Bench, *command: str) -> Terminal:
    """Each has a home of its own, so that it remembers no other's breakpoints."""
    return Terminal(list(command), tempfile.mkdtemp(dir=bench.home))


def start(bench: Bench, *arguments: str) -> Terminal:
    terminal = launch(bench, bench.binary, *arguments)
    terminal.press("", OUR_LINE)
    terminal.settle(1)
    return terminal


def start_up(bench: Bench) -> None:
    program = bench.endless_loop()

    def until(line: str, *command: str) -> float:
        with closing(launch(bench, *command)) as terminal:
            taken = terminal.press("", line)
            terminal.settle(0.2)
        return taken

    ours, peer = in_turns(
        OPENINGS,
        lambda: until(OUR_LINE, bench.binary, "--", program),
        lambda: until(r"Temporary breakpoint 1, main", "cgdb", "--", "-q", "-ex", "start", program),
    )
    row(f"start-up to `main`, {1000 * bench.scale:,} functions", ours, "ms", "cgdb", peer, None)


def stepper(terminal: Terminal, key: str, arrow: str) -> Callable[[], float]:
    def step() -> float:
        before = re.findall(arrow, terminal.screen.text())
        return terminal.press(key, lambda screen: re.findall(arrow, screen) not in ([], before))

    return step


def step(bench: Bench) -> None:
    program = bench.endless_loop()
    with (
        sshd(bench.home) as config,
        closing(start(bench, "--", program)) as local,
        closing(start(bench, "--target", "bench", "--ssh-config", config, "--", program)) as remote,
        closing(launch(bench, "cgdb", "--", "-q", program)) as peer,
    ):
        peer.press("", r"\(gdb\)")
        peer.press("start\n", "Temporary breakpoint 1, main")
        os.write(peer.fd, b"\x1b")
        peer.settle(2)
        f8 = "\x1b[19~"
        sides = [stepper(local, "n", OUR_LINE), stepper(remote, "n", OUR_LINE), stepper(peer, f8, CGDB_LINE)]
        here, there, theirs = in_turns(STEPS, *sides)
    row(f"step to paint, {4 * bench.scale} locals", here, "ms", "cgdb", theirs, 1)
    row(f"step to paint over SSH, {4 * bench.scale} locals", there, "ms", "local", here, 1.5)


def flood(bench: Bench) -> None:
    flooding = bench.home / "flooding"
    program = bench.build(
        "flood.c", FLOOD.replace('"flood"', f'"{flooding}"'), f"-DLINES={bench.scale}000000"
    )
    with closing(start(bench, "--", program)) as terminal:
        assert terminal.settle(3) == 0, "an idle IDE has redrawn"
        terminal.press("c", "RUNNING")
        terminal.press("i@", "@")

        def key() -> float:
            is_typed = "@~" in terminal.screen.text()
            return terminal.press("\x7f" if is_typed else "~", lambda screen: ("@~" in screen) != is_typed)

        idle, flooded, deadline = [key() for _ in range(STEPS)], list[float](), time.monotonic() + 600
        while len(flooded) < STEPS:
            flooding.touch()
            while flooding.exists():
                assert time.monotonic() < deadline, "the flood is held up"
                flooded.append(key())
    row(
        f"key to paint in a flood of {100 * bench.scale:,} MB", median(flooded), "ms", "idle", median(idle), 2
    )


def open_all(bench: Bench, program: str, *sizes: int) -> list[float]:
    """The times to open the stack, the vector and the threads."""
    with closing(start(bench, "--", program, *map(str, sizes))) as terminal:
        terminal.press("Asized.cpp:5\r", r"● *5 ")
        terminal.press("Asized.cpp:6\r", r"● *6 ")
        times = []
        for turn in range(OPENINGS):
            name = "odd" if turn % 2 else "even"
            stack = terminal.press("c", rf"▶ +0 {name} [\s\S]* 5 descend")
            terminal.settle(0.1)
            threads = terminal.press("5", rf"▶ +1 {name} [\s\S]*× operator")
            terminal.press("4", "5 descend")
            times.append((stack, threads))
        terminal.press("Asized.cpp:16\r", r"● *16 ")
        terminal.press("c2", "▸ numbers")
        terminal.settle(0.3)
        terminal.press("/numbers\r", lambda screen: "Search" not in screen)
        vector = []
        for _ in range(OPENINGS):
            vector.append(terminal.press("\r", r"\[9\] = 7"))
            terminal.press("\r", "▸ numbers")
    return [median(stack for stack, _ in times), median(vector), median(threads for _, threads in times)]


def open_sources(bench: Bench, lines: int) -> float:
    names = [f"part_{lines}_{index}.c" for index in range(OPENINGS)]
    for index, name in enumerate(names):
        body = "".join(f"  x += t[{line % 10}];\n" for line in range(lines - 3))
        (bench.home / name).write_text(f"void opened_{index}(void) {{}}\n#if 0\n{body}#endif\n")
    times = []
    with closing(
        start(bench, "--", bench.build("parts.c", "int main(void)\n{\n    return 0;\n}\n", *names))
    ) as terminal:
        for index in range(OPENINGS):
            terminal.press(f"oopened_{index}", r"function 1/")
            terminal.settle(0.1)
            times.append(terminal.press("\r", rf"void opened_{index}"))
            terminal.settle(0.3)
    return median(times)


def lazy(bench: Bench) -> None:
    program = bench.build("sized.cpp", SIZED, f"-DTURNS={OPENINGS}")
    small = open_all(bench, program, 10, 5, 10)
    frames, elements, threads, lines = (size * bench.scale for size in (100_000, 1_000_000, 500, 100_000))
    resource.setrlimit(resource.RLIMIT_STACK, (max(frames * 64, 8 << 20), resource.RLIM_INFINITY))
    row(f"a stop {frames:,} frames deep", open_all(bench, program, 10, 5, frames)[0], "ms", "10", small[0], 3)
    row(f"a vector of {elements:,}", open_all(bench, program, elements, 5, 10)[1], "ms", "10", small[1], 3)
    row(f"{threads:,} threads", open_all(bench, program, 10, threads, 10)[2], "ms", "5", small[2], 3)
    row(f"a file of {lines:,} lines", open_sources(bench, lines), "ms", "100", open_sources(bench, 100), 3)


if __name__ == "__main__":
    run(__doc__, {"start": start_up, "step": step, "flood": flood, "lazy": lazy})
