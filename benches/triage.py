#!/usr/bin/env python3
"""`backtrail triage` beside `gdb -batch -ex run -ex bt` on the same crashes."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from common import Bench, in_turns, row, run, timed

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


def ending_with(status: int, *command: str) -> Callable[[], float]:
    # Without this, gdb's run of an ASan build ends with no stack to print.
    variables = {**os.environ, "RUST_BACKTRACE": "0", "ASAN_OPTIONS": "abort_on_error=1"}

    def once() -> None:
        ran = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=variables, check=False
        )
        assert ran.returncode == status, ran

    return timed(once)


def crashes(bench: Bench) -> None:
    filler, results = bench.filler(), []
    for name, compiler in CASES:
        program = str(bench.home / Path(name).stem)
        more = f"-Clink-arg={filler}" if name.endswith(".rs") else filler
        subprocess.run([*compiler, "-g", FAULTS / name, more, "-o", program], check=True, capture_output=True)
        ours = ending_with(1, bench.binary, "triage", "--", program)
        mine, peer = in_turns(5, ours, ending_with(0, "gdb", "-batch", "-ex", "run", "-ex", "bt", program))
        results.append((mine / peer, name, mine, peer))
    results.sort()
    for rank, (_, name, mine, peer) in [("median", results[len(results) // 2]), ("worst", results[-1])]:
        what = f"triage, {1000 * bench.scale:,} functions, {rank} of {len(CASES)} crashes (`{name}`)"
        row(what, mine, "ms", "`gdb -batch`", peer, 1.5)


if __name__ == "__main__":
    run(__doc__, {"crashes": crashes})
