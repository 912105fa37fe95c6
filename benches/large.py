#!/usr/bin/env python3
"""Start-up, a step, a restart and triage on a large program, beside cgdb and `gdb -batch`.

usage: benches/large.py BINARY PROGRAM [ARGUMENT…]

The program must end soon through `exit` or `_exit`, as with --version. It is made to crash there. Its source is not needed.
"""

import os
import re
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from common import Bench, fresh_bench, in_turns, row
from debugger import launch
from terminal import Terminal
from triage import ending_with

ROUNDS, STEPS = 3, 3
OUR_PLACE, CGDB_LINE = r"STOPPED +\S+:\d+", r"(?m)^(\d+)\s"
CRASH = "void exit(int status) { *(volatile int *)0 = status; }\nvoid _exit(int status) { exit(status); }\n"


def start_ours(bench: Bench, command: list[str]) -> tuple[Terminal, float]:
    terminal = launch(bench, bench.binary, "--", *command)
    return terminal, terminal.press("", OUR_PLACE)


def start_cgdb(bench: Bench, command: list[str]) -> tuple[Terminal, float]:
    # With a question left to ask, its gdb would outlive the hang-up.
    terminal = launch(
        bench, "cgdb", "--", "-q", "-iex", "set confirm off", "-ex", "start", "--args", *command
    )
    return terminal, terminal.press("", "Temporary breakpoint 1, ")


def time_to(start: Callable[[], tuple[Terminal, float]]) -> float:
    terminal, taken = start()
    terminal.close()
    return taken


def changing(terminal: Terminal, keys: str, place: str) -> Callable[[], float]:
    def press() -> float:
        terminal.settle(0.5)
        before = re.findall(place, terminal.screen.text())
        return terminal.press(keys, lambda screen: re.findall(place, screen) not in ([], before))

    return press


def debugging(bench: Bench, name: str, command: list[str]) -> None:
    ours, theirs = in_turns(
        ROUNDS,
        lambda: time_to(lambda: start_ours(bench, command)),
        lambda: time_to(lambda: start_cgdb(bench, command)),
    )
    row(f"start-up to `main`, {name}", ours, "ms", "cgdb", theirs, 1.5)
    with closing(start_ours(bench, command)[0]) as ide, closing(start_cgdb(bench, command)[0]) as cgdb:
        step, peer = in_turns(STEPS, changing(ide, "n", OUR_PLACE), changing(cgdb, "next\n", CGDB_LINE))
        row(f"step to paint, {name}", step, "ms", "cgdb", peer, 1.5)
        row(
            f"restart to `main`, {name}", changing(ide, "R", OUR_PLACE)(), "ms", "the first start", ours, 0.33
        )


def triage(bench: Bench, name: str, command: list[str]) -> None:
    preload = f"LD_PRELOAD={bench.build('crash.c', CRASH, '-shared', '-fPIC', '-w')}"
    gdb = ["gdb", "-batch", "-ex", f"set exec-wrapper env {preload}", "-ex", "run", "-ex", "bt", "--args"]
    ours = ending_with(1, bench.binary, "triage", "--env", preload, "--", *command)
    mine, peer = in_turns(ROUNDS, ours, ending_with(0, *gdb, *command))
    row(f"triage, {name}", mine, "ms", "`gdb -batch`", peer, 1.5)


def main() -> None:
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    binary, program = sys.argv[1], os.path.abspath(sys.argv[2])
    for measure in (debugging, triage):
        with fresh_bench(binary, 1) as bench:
            measure(bench, f"`{Path(program).name}`", [program, *sys.argv[3:]])


if __name__ == "__main__":
    main()
