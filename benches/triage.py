#!/usr/bin/env python3
"""Times `backtrail triage` beside `gdb -batch -ex run -ex bt` on the same crashes.

usage: triage.py BACKTRAIL [ROUNDS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FAULTS = Path(__file__).resolve().parent.parent / "tests/programs/faults"
CASES = [
    ("null_field.c", ["gcc"]),
    ("null_inlined.c", ["gcc", "-O2"]),
    ("assertion.c", ["gcc"]),
    ("heap_overrun.c", ["gcc"]),
    ("exception.cpp", ["g++"]),
    ("asan_heap.c", ["gcc", "-fsanitize=address"]),
    ("panic_index.rs", ["rustc", "-Cpanic=abort"]),
]


def milliseconds(command: list[str], status: int, folder: str) -> float:
    variables = {
        **os.environ,
        "XDG_DATA_HOME": folder,
        "BACKTRAIL_DISCOVER": "",
        "RUST_BACKTRACE": "0",
    }
    # Without this, gdb's run of an ASan build ends with no stack to print.
    variables["ASAN_OPTIONS"] = "abort_on_error=1"
    began = time.perf_counter()
    ran = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=variables,
        check=False,
    )
    elapsed = time.perf_counter() - began
    if ran.returncode != status:
        sys.exit(
            f"{command} ended with {ran.returncode}: {ran.stderr.decode(errors='replace')}"
        )
    return elapsed * 1000


def table(
    backtrail: str, gdb: str, programs: list[str], rounds: int, folder: str
) -> None:
    print(f"{'program':16}{'gdb':>9}{'triage':>9}{'ratio':>7}{'--origin':>10}")
    for program in programs:
        ours = [backtrail, "triage", "--gdb-path", gdb]
        commands = [
            ([gdb, "-batch", "-ex", "run", "-ex", "bt", program], 0),
            ([*ours, "--", program], 1),
        ]
        # In turns, so that a change in the machine's load falls on both.
        times = [
            [milliseconds(*command, folder) for command in commands]
            for _ in range(rounds)
        ]
        peer, triage = (
            statistics.median(column) for column in zip(*times, strict=True)
        )
        origin = milliseconds([*ours, "--origin", "--", program], 1, folder)
        print(
            f"{Path(program).name:16}{peer:6.0f} ms{triage:6.0f} ms{triage / peer:7.2f}{origin:7.0f} ms"
        )


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    backtrail, rounds = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 7
    with tempfile.TemporaryDirectory() as folder:
        programs = [f"{folder}/{Path(name).stem}" for name, _ in CASES]
        for (name, compiler), program in zip(CASES, programs, strict=True):
            subprocess.run(
                [*compiler, "-g", FAULTS / name, "-o", program],
                check=True,
                capture_output=True,
            )
        print("gdb as it is installed")
        table(backtrail, "gdb", programs, rounds, folder)
        # Reading the C library's debug info is most of gdb's time where that is installed.
        bare = Path(folder, "gdb")
        bare.write_text("#!/bin/sh\nexec gdb -iex 'set debug-file-directory' \"$@\"\n")
        bare.chmod(0o755)
        print("\nwithout the libraries' debug info")
        table(backtrail, str(bare), programs, rounds, folder)


if __name__ == "__main__":
    main()
