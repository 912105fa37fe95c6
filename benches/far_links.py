#!/usr/bin/env python3
"""The round trips that triage and the IDE take, through a proxy that delays each by 100 ms."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from statistics import median

from common import Bench, listening_sshd, row, run, ssh_config
from debugger import OUR_LINE, launch, stepper
from proxy import FarLink, far_link

STEPS = 9


@contextmanager
def far_target(bench: Bench) -> Iterator[tuple[list[str], FarLink]]:
    with listening_sshd(bench.home) as port, far_link(port) as link:
        yield [bench.binary, "--target", "bench", "--ssh-config", ssh_config(bench.home, link.port)], link


def passed_along(steps: int) -> str:
    """A program that crashes on a null pointer, which has gone through this many variables."""
    names = [f"copy_{number}" for number in range(steps)]
    declarations = "".join(f"int *{name} = &value;\n" for name in names)
    copies = "".join(f"    {to} = {source};\n" for to, source in zip(names, ["0", *names], strict=False))
    return f"int value;\n{declarations}int main(void)\n{{\n{copies}    return *{names[-1]};\n}}\n"


def triage(bench: Bench) -> None:
    with far_target(bench) as (backtrail, link):

        def round_trips(steps: int) -> int:
            program, before = bench.build("copies.c", passed_along(steps)), link.round_trips
            words = [*backtrail, "triage", "--origin", "--json", "--", program]
            ran = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            assert len(json.loads(ran.stdout)["origin"]["steps"]) == steps, ran
            return link.round_trips - before

        more = 4 if bench.scale == 1 else 10
        short, long = round_trips(1), round_trips(1 + more)
    if bench.scale == 1:
        row("`triage --origin` on a tiny program", short, "round trips", "the limit", 40, 1)
    row(f"each of {more} further steps of its trail", (long - short) / more, "round trips", "the limit", 3, 1)


def ide(bench: Bench) -> None:
    program, steps = bench.endless_loop(), []
    with (
        far_target(bench) as (backtrail, link),
        closing(launch(bench, *backtrail, "--", program)) as terminal,
    ):
        terminal.press("", OUR_LINE)
        start, step = link.round_trips, stepper(terminal, "n", OUR_LINE)
        for _ in range(STEPS):
            terminal.settle(1)
            before = link.round_trips
            step()
            steps.append(link.round_trips - before)
    row(f"start-up to `main`, {1000 * bench.scale:,} functions", start, "round trips", "the limit", 20, 1)
    row(f"step to paint, {4 * bench.scale} locals", median(steps), "round trips", "the limit", 1, 1)


if __name__ == "__main__":
    run(__doc__, {"triage": triage, "ide": ide})
