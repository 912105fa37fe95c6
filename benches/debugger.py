#!/usr/bin/env python3
"""Times the debugger from key to paint: a step beside cgdb and over SSH, under a flood, and on large things.

usage: debugger.py BACKTRAIL [step|flood|lazy]...
Needs cc, c++, cgdb and sshd.
"""

import getpass
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

from terminal import Terminal

STEPS = 150
OPENINGS = 9

LOOP = """int main(void)
{
    long sum = 0, square = 0;
    for (long i = 0;; i++) {
        square = i * i;
        sum += square;
    }
}
"""

FLOOD = """#include <stdio.h>
#include <unistd.h>
int main(void)
{
    for (;;) {
        puts("quiet");
        while (access("flood", F_OK) != 0)
            usleep(100000);
        for (long line = 0; line < 1000000; line++)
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
int descend(int depth, int turn) { return depth ? descend(depth - 1, turn) + 1 : (turn % 2 ? odd() : even(), 0); }
int main(int, char **argv)
{
    std::vector<int> numbers(std::atoi(argv[1]), 7);
    for (int count = std::atoi(argv[2]); count > 1; count--)
        std::thread([] { pause(); }).detach();
    usleep(300000);
    for (int turn = 0;; turn++) {
        descend(std::atoi(argv[3]), turn);
        numbers[0] = turn;
    }
}
"""


def build(home: str, name: str, source: str, *more: str) -> str:
    Path(home, name).write_text(source)
    compiler = "c++" if name.endswith(".cpp") else "cc"
    subprocess.run([compiler, "-g", "-pthread", name, *more, "-o", Path(name).stem], cwd=home, check=True)
    return f"{home}/{Path(name).stem}"


def start(backtrail: str, home: str, *arguments: str) -> Terminal:
    """Each has a home of its own, so that it remembers no other's breakpoints."""
    terminal = Terminal([backtrail, *arguments], tempfile.mkdtemp(dir=home))
    terminal.press("", r"\d▶")
    terminal.settle(1)
    return terminal


def report(what: str, ours: float, other: str, theirs: float, goal: float) -> None:
    print(
        f"{what:34} {ours:7.2f} ms   {other:16} {theirs:7.2f} ms   ratio {ours / theirs:5.2f} (goal: {goal:g} at most)"
    )


@contextmanager
def sshd(home: str) -> Iterator[list[str]]:
    """Gives the flags that reach it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{home}/{key}"], check=True)
    Path(home, "known").write_text(f"[127.0.0.1]:{port} {Path(home, 'host.pub').read_text()}")
    options = [
        f"ListenAddress=127.0.0.1:{port}",
        f"HostKey={home}/host",
        f"AuthorizedKeysFile={home}/user.pub",
    ]
    options += ["StrictModes=no", "UsePAM=no", "PidFile=none", f"SetEnv=HOME={home}"]
    server = subprocess.Popen(
        ["/usr/sbin/sshd", "-D", "-f", "/dev/null", *(f"-o{option}" for option in options)]
    )
    try:
        time.sleep(1)
        target = f"{getpass.getuser()}@127.0.0.1:{port}"
        yield ["--target", target, "--identity", f"{home}/user", "--known-hosts", f"{home}/known"]
    finally:
        server.terminate()


def stepper(terminal: Terminal, key: str, arrow: str) -> Callable[[], float]:
    def step() -> float:
        before = re.findall(arrow, terminal.screen.text())
        return terminal.press(key, lambda screen: re.findall(arrow, screen) not in ([], before))

    return step


def step(backtrail: str, home: str) -> None:
    program = build(home, "loop.c", LOOP)
    with (
        sshd(home) as flags,
        closing(start(backtrail, home, "--", program)) as local,
        closing(start(backtrail, home, *flags, "--", program)) as remote,
        closing(Terminal(["cgdb", "--", "-q", program], home)) as peer,
    ):
        peer.press("", r"\(gdb\)")
        peer.press("start\n", "Temporary breakpoint 1, main")
        os.write(peer.fd, b"\x1b")
        peer.settle(2)
        f8 = "\x1b[19~"
        sides = [
            stepper(local, "n", r"(\d+)▶"),
            stepper(remote, "n", r"(\d+)▶"),
            stepper(peer, f8, r"(?m)^ *(\d+)\S*>"),
        ]
        here, there, theirs = map(
            median, zip(*([side() for side in sides] for _ in range(STEPS)), strict=True)
        )
    report("step", here, "cgdb", theirs, 1)
    report("step over SSH", there, "local", here, 1.5)


def flood(backtrail: str, home: str) -> None:
    program = build(home, "flood.c", FLOOD.replace('"flood"', f'"{home}/flooding"'))
    with closing(start(backtrail, home, "--", program)) as terminal:
        print(f"idle for 3 s: {terminal.settle(3)} bytes written (goal: 0)")
        terminal.press("c", "RUNNING")
        terminal.press("i@", "@")

        def key() -> float:
            is_typed = "@~" in terminal.screen.text()
            return terminal.press("\x7f" if is_typed else "~", lambda screen: ("@~" in screen) != is_typed)

        idle, flooded, floods = [key() for _ in range(STEPS)], list[float](), 0
        began = time.perf_counter()
        while len(flooded) < STEPS:
            floods += 1
            Path(home, "flooding").touch()
            while Path(home, "flooding").exists():
                flooded.append(key())
    print(f"100 MB of output took {(time.perf_counter() - began) / floods:.1f} s")
    report("key under a flood", median(flooded), "idle", median(idle), 2)


def open_all(backtrail: str, home: str, program: str, *sizes: int) -> list[float]:
    """The times to open the stack, the vector and the threads."""
    with closing(start(backtrail, home, "--", program, *map(str, sizes))) as terminal:
        terminal.press("Asized.cpp:5\r", "Breakpoint 2")
        terminal.press("Asized.cpp:6\r", "Breakpoint 3")
        times = []
        for turn in range(OPENINGS):
            name = "odd" if turn % 2 else "even"
            stack = terminal.press("c", rf"▶ +0 {name} [\s\S]* 5 descend")
            terminal.settle(0.1)
            threads = terminal.press("5", rf"▶ +1 {name} [\s\S]* 5 operator")
            terminal.press("4", "5 descend")
            times.append((stack, threads))
        terminal.press("Asized.cpp:16\r", "Breakpoint 4")
        terminal.press("c2", "▸ numbers")
        terminal.settle(0.3)
        terminal.press("/numbers\r", lambda screen: "Search" not in screen)
        vector = []
        for _ in range(OPENINGS):
            vector.append(terminal.press("\r", r"\[9\] = 7"))
            terminal.press("\r", "▸ numbers")
    return [median(stack for stack, _ in times), median(vector), median(threads for _, threads in times)]


def open_sources(backtrail: str, home: str, lines: int) -> float:
    names = [f"part_{lines}_{index}.c" for index in range(OPENINGS)]
    for index, name in enumerate(names):
        body = "".join(f"    total += table[{line}] * weight({index});\n" for line in range(lines - 3))
        Path(home, name).write_text(f"void opened_{index}(void) {{}}\n#if 0\n{body}#endif\n")
    times = []
    with closing(start(backtrail, home, "--", build(home, "parts.c", LOOP, *names))) as terminal:
        for index in range(OPENINGS):
            terminal.press(f"oopened_{index}", r"function 1/")
            terminal.settle(0.1)
            times.append(terminal.press("\r", rf"void opened_{index}"))
            terminal.settle(0.3)
    return median(times)


def lazy(backtrail: str, home: str) -> None:
    program = build(home, "sized.cpp", SIZED)
    small = open_all(backtrail, home, program, 10, 5, 10)
    report(
        "stack of 100,000 frames",
        open_all(backtrail, home, program, 10, 5, 100_000)[0],
        "10 frames",
        small[0],
        3,
    )
    report(
        "vector of 1,000,000",
        open_all(backtrail, home, program, 1_000_000, 5, 10)[1],
        "10 elements",
        small[1],
        3,
    )
    report("500 threads", open_all(backtrail, home, program, 10, 500, 10)[2], "5 threads", small[2], 3)
    long, short = open_sources(backtrail, home, 100_000), open_sources(backtrail, home, 100)
    report("source of 100,000 lines", long, "100 lines", short, 3)


if __name__ == "__main__":
    parts = {"step": step, "flood": flood, "lazy": lazy}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for part in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](os.path.abspath(sys.argv[1]), folder)
