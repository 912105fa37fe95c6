#!/usr/bin/env python3
"""What containment adds to a run, in a project of 5,000 files a unit of scale, and what the watch adds to the real one."""

import os
import subprocess
from pathlib import Path

from common import Bench, Server, in_turns, row, run, timed

ROOT = Path(__file__).resolve().parent.parent
WRITES = '#include <stdio.h>\nint main(void) { return fputs("line", fopen("log", "a")) < 0; }\n'
CALLS = "#include <unistd.h>\nint main(void) { for (int i = 0; i < COUNT; i++) getppid(); }\n"


def without_containment(bench: Bench) -> list[str]:
    """The words that run backtrail with all of the usual programs but `nsenter`, so that its reruns are real."""
    tools = bench.home / "tools"
    tools.mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name != "nsenter":
            (tools / program.name).symlink_to(program)
    return ["env", f"PATH={tools}", bench.binary]


def quietly(*command: object) -> None:
    """Status 1 is that of a fault that was found."""
    ran = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, check=False)
    assert ran.returncode in (0, 1), ran.stderr.decode(errors="replace")


def reruns(bench: Bench) -> None:
    files = 5000 * bench.scale
    for number in range(files):
        folder = bench.home / f"src/{number // 100}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.c").write_bytes(bytes(4096))
    os.chdir(bench.home)
    program, bare = bench.build("writes.c", WRITES), without_containment(bench)
    servers = [Server(*words, "mcp", "--", program) for words in ([bench.binary], bare)]
    for server in servers:
        server.call("gdb_run")

    def pair(server: Server) -> str:
        """Two runs, each in a new gdb and, where it can be had, a new sandbox."""
        return server.call("ab_test", hypothesis="none", env="UNUSED=1")

    contained, real, survey = in_turns(
        15,
        timed(lambda: pair(servers[0])),
        timed(lambda: pair(servers[1])),
        # The real runs have also paid for finding out that they cannot be contained.
        timed(lambda: quietly("sh", ROOT / "src/run/sandbox/survey.sh")),
    )
    for server in servers:
        server.close()
    added = (contained - real) / 2 + survey
    row(f"added to a run by a new sandbox, {files:,} files", added, "ms", "the limit", 50, 1)

    crash = bench.build("app.c", (ROOT / "tests/programs/harm/appends.c").read_text())
    origin = ["triage", "--origin", "--approve", "all", "--", crash]
    contained, real = in_turns(
        7, timed(lambda: quietly(bench.binary, *origin)), timed(lambda: quietly(*bare, *origin))
    )
    row(f"`triage --origin`, contained, {files:,} files", contained, "ms", "real reruns", real, 1.3)


def watch(bench: Bench) -> None:
    count = 1_000_000 * bench.scale
    os.chdir(bench.home)
    program = bench.build("calls.c", CALLS, f"-DCOUNT={count}")
    watched, plain = in_turns(
        3,
        timed(lambda: quietly(bench.binary, "triage", "--timeout", "600", "--", program)),
        timed(lambda: quietly("gdb", "-batch", "-ex", "run", program)),
    )
    row(f"a watched run of {count:,} system calls", watched, "ms", "`gdb -batch`", plain, None)


if __name__ == "__main__":
    run(__doc__, {"reruns": reruns, "watch": watch})
