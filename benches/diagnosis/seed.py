#!/usr/bin/env python3
"""Makes one-line faults in real programs, and keeps those that a test notices. See docs/diagnosis.md."""

import argparse
import itertools
import json
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import capped
from bug_list import MANIFEST, Bug, Fix, Kind, read_list
from function_spans import code_only, functions
from mutations import Mutation, mutations
from packages import PACKAGES, Package

BUILD_SECONDS = 300
HANG_CPU_SECONDS = 2
TRIES_A_FAULT = 40
# The style, the size and the level of each test of a C package. See drivers/test_sample.h.
SUITE = list(itertools.product(range(4), (60, 900, 12000), range(4)))


@dataclass(frozen=True)
class Fault:
    fix: Fix
    number: int
    mutation: Mutation


class Workshop:
    """One package in a folder that is laid out as a case, where faults are tried in turn."""

    def __init__(self, package: Package, folder: Path) -> None:
        self.package, self.folder, self.source = package, folder, folder / "src"
        self.args = [] if package.driver else ["--test-threads=1"]
        package.unpack(self.source)
        self.originals = {name: (self.source / name).read_text() for name in package.sources.split()}
        if not self.build("O0") or self.run("O0").status != 0:
            sys.exit(f"{package.crate} does not build and pass its test even without a fault.")
        tests = [[str(it) for it in test] for test in SUITE if package.driver]
        self.suite = [[*test, self.run("O0", test).stdout.split()[0].decode()] for test in tests]

    def build(self, level: str, *more: str) -> bool:
        return capped.run(["make", f"OPT={level}", *more], self.source, BUILD_SECONDS).status == 0

    def run(self, level: str, test: list[str] | None = None) -> capped.Ended:
        # gdb turns off the randomisation of addresses, so a fault has to show without it.
        limits = ["setarch", "-R", "prlimit", f"--cpu={HANG_CPU_SECONDS}:{2 * HANG_CPU_SECONDS}"]
        return capped.run([*limits, self.folder / level / "program", *(test or self.args)], self.folder, 60)

    def lines_that_run(self, name: str) -> set[int]:
        if not self.package.driver:
            return set(range(self.originals[name].partition("#[cfg(test)]")[0].count("\n")))
        if not (self.folder / "covered").exists():
            self.build("covered", "CFLAGS=--coverage")
            self.run("covered")
        words = ["gcov", "--stdout", "--object-directory", "../covered", name]
        counts = subprocess.run(words, cwd=self.source, capture_output=True, text=True, check=True).stdout
        own = counts.partition(f"Source:{name}")[2].partition("Source:")[0]
        return {int(line) for line in re.findall(r"^ *\d+\*?: *(\d+):", own, re.MULTILINE)}

    def faults(self, chance: random.Random) -> Iterator[Fault]:
        """The families take turns, since there are far more constants than checks."""
        families: dict[str, list[Fault]] = {}
        for name, text in self.originals.items():
            lines, code, runs = text.split("\n"), code_only(text).split("\n"), self.lines_that_run(name)
            for span in functions(text, name.endswith(".rs")):
                for number in sorted(runs.intersection(range(span.first + 1, span.last))):
                    for it in mutations(lines[number - 1], code[number - 1]):
                        near = [number] if it.line else [number - 1, number, number + 1]
                        fix = Fix(name, near, span.name, span.first, span.last)
                        families.setdefault(it.family, []).append(Fault(fix, number, it))
        for faults in families.values():
            chance.shuffle(faults)
        while left := [faults for faults in families.values() if faults]:
            yield chance.choice(left).pop()

    def symptom(self, level: str) -> Kind | None:
        if not self.build(level):
            return None
        ended = self.run(level)
        if ended.cap or ended.status == -signal.SIGXCPU:
            return "hang"
        if ended.status < 0:
            return "crash"
        if self.package.driver:
            first_failure = next(filter(None, (self.run(level, test).status for test in self.suite)), 0)
            return "wrong" if first_failure == 1 else None
        panic = re.search(rb"panicked at lib\.rs:(\d+)", ended.stdout)
        if panic and int(panic[1]) in self.lines_that_run("lib.rs"):
            return "crash"
        return "wrong" if ended.status else None

    def try_out(self, fault: Fault, kinds: list[str], case: Path) -> Kind | None:
        """Leaves the case in `case` if the test notices the fault in one of these ways."""
        file, number = self.source / fault.fix.file, fault.number
        lines = self.originals[file.name].split("\n")
        file.write_text("\n".join([*lines[: number - 1], fault.mutation.line, *lines[number:]]))
        kind = self.symptom("O0")
        if kind in kinds:
            self.save(kind, case)
        file.write_text(self.originals[file.name])
        return kind if kind in kinds else None

    def save(self, kind: Kind | None, case: Path) -> None:
        shutil.rmtree(case, ignore_errors=True)
        shutil.copytree(self.source, case / "src")
        levels = ["O0"] if kind == "wrong" or self.symptom("O2") != kind else ["O0", "O2"]
        # The debug info has to name the case's own sources.
        for level in levels:
            capped.run(["make", f"OPT={level}"], case / "src", BUILD_SECONDS)
        programs = {level: f"{level}/program" for level in levels}
        manifest = {"programs": programs, "args": self.args, "cwd": ".", "source": "src"}
        if kind == "wrong" and self.package.driver:
            lines = (f"add_test(sample-{'-'.join(it[:3])} O0/program {' '.join(it)})\n" for it in self.suite)
            (case / "CTestTestfile.cmake").write_text("".join(lines))
            manifest["runner"] = ["ctest"]
        (case / MANIFEST).write_text(json.dumps(manifest, indent=1))


def seed(name: str, args: argparse.Namespace) -> Iterator[Bug]:
    package, kept = PACKAGES[name], 0
    with tempfile.TemporaryDirectory() as folder:
        workshop = Workshop(package, Path(folder))
        faults = workshop.faults(random.Random(f"{name} {args.seed}"))
        for tried, fault in enumerate(itertools.islice(faults, TRIES_A_FAULT * args.count)):
            case = args.cases.resolve() / "seeded" / f"{name}-{args.seed}-{tried}-{fault.mutation.family}"
            if kind := workshop.try_out(fault, args.kind or ["crash", "hang", "wrong"], case):
                yield Bug(case.name, package.crate, package.version, kind, "seeded", [fault.fix])
                if (kept := kept + 1) == args.count:
                    return
    sys.exit(f"The test of {name} noticed only {kept} such faults. Try another --seed or --kind.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", type=Path, help="gets the folder seeded/, and the list seeded.jsonl")
    add("--package", action="append", choices=list(PACKAGES), help="may be repeated (default: all)")
    add("--kind", action="append", choices=["crash", "hang", "wrong"], help="may be repeated (default: all)")
    add("--count", type=int, default=5, help="faults to keep in each package (default: %(default)s)")
    add("--seed", type=int, default=1, help="the same one gives the same faults (default: %(default)s)")
    args = parser.parse_args()
    if args.count < 1:
        parser.error("--count must be at least 1")
    listed = args.cases / "seeded.jsonl"
    bugs = {bug.id: bug for bug in read_list(listed)} if listed.exists() else {}
    for name in args.package or PACKAGES:
        for bug in seed(name, args):
            bugs[bug.id] = bug
            listed.write_text("".join(f"{it.to_json()}\n" for it in bugs.values()))
            print(f"{bug.id}: {bug.kind}", flush=True)


if __name__ == "__main__":
    main()
