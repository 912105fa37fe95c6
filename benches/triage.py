#!/usr/bin/env python3
"""`backtrail triage` beside `gdb -batch -ex run -ex bt` on the same crashes, and beside itself on a suite."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from common import Bench, in_turns, row, run, timed

FAULTS = Path(__file__).resolve().parent.parent / "tests/programs/faults"
DEMO = FAULTS.parents[2] / "assets/demo"
PASSING_TESTS = ["postcard", "letter", "bulky", "abroad", "too_heavy"]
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


def suites(bench: Bench) -> None:
    program = bench.home / "postage_test"
    subprocess.run(["cc", "-g", DEMO / "postage.c", DEMO / "postage_test.c", "-o", program], check=True)

    def until_suspect(count: int) -> Callable[[], float]:
        """Until a report first has a suspect outside the tests. The run of the suite itself counts."""
        folder = bench.home / str(count)
        folder.mkdir()
        names = ["full_letter", *(PASSING_TESTS[it % len(PASSING_TESTS)] for it in range(count - 1))]
        tests = (f"add_test({name}-{number} {program} {name})\n" for number, name in enumerate(names))
        (folder / "CTestTestfile.cmake").write_text("".join(tests))

        def once() -> float:
            words = [bench.binary, "triage", "--origin", "--json", "--", "ctest"]
            ran = subprocess.run(
                words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False
            )
            events = Path(json.loads(ran.stdout)["session"], "events.jsonl").read_text().splitlines()
            reports = (json.loads(it) for it in events if '"triage.report"' in it)
            return float(
                next(it["t"] for it in reports if '/postage.c"' in json.dumps(it["report"]["suspects"])) / 1e3
            )

        return once

    few = 20 * bench.scale
    many, usual = in_turns(3, until_suspect(10 * few), until_suspect(few))
    row(f"first suspect among {10 * few:,} tests", many, "ms", f"{few}", usual, 3)


if __name__ == "__main__":
    run(__doc__, {"crashes": crashes, "suites": suites})
