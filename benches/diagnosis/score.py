#!/usr/bin/env python3
"""Scores `backtrail triage --origin` on bugs whose fix is known, and prints a table. See docs/diagnosis.md."""

import argparse
import hashlib
import json
import sys
from dataclasses import asdict
from pathlib import Path

import scoring
from bug_list import MANIFEST, Bug, read_cases, read_list
from diagnosers import Backtrail, Diagnosis, Ochiai, Stack
from scoring import Score

HELD_OUT = "held-out"
KINDS = {"failures": ("crash", "hang", "memory"), "wrong": ("wrong",)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("results", type=Path, help="a file of scores, which is added to; with no arm it is only summed up")
    add("--backtrail", action="append", default=[], metavar="[NAME=]BINARY", help="an arm; may be repeated")
    add("--stack", action="store_true", help="the arm that names the first five frames of the stack")
    add(
        "--ochiai",
        type=Path,
        metavar="BINARY",
        help="the arm that ranks by coverage alone, on that binary's runs",
    )
    add("--by-source", action="store_true", help="also score what each report held before its later sources")
    add("--half", default="development", choices=["development", HELD_OUT, "seeded"])
    add("--cases", type=Path, default=Path.home() / ".cache/backtrail-bugs", help="where the bugs are built")
    add("--kind", choices=list(KINDS), help="only crashes, hangs and memory errors, or only wrong results")
    add("--level", choices=["O0", "O2"], help="only these builds")
    add("--only", action="append", metavar="PREFIX", help="only the bugs whose id starts so; may be repeated")
    add("--seconds", type=float, default=180, help="the cap on one diagnosis (default: %(default)s)")
    add("--reports", type=Path, metavar="DIR", help="keep each report there")
    args = parser.parse_args()
    if args.half == HELD_OUT and (args.only or args.reports):
        parser.error("the held-out half is scored as a whole, without --only or --reports")
    args.cases = args.cases.resolve()
    return args


def chosen_bugs(args: argparse.Namespace, sample: int | None = None) -> list[Bug]:
    """The hashes of their ids choose a sample."""
    folder = args.cases if args.half == "seeded" else Path(__file__).parent / "bugs"
    if not (listed := folder / f"{args.half}.jsonl").exists():
        sys.exit(f"There is no list {listed}. Make seeded faults with seed.py first.")
    bugs = [
        bug
        for bug in read_list(listed)
        if (not args.kind or bug.kind in KINDS[args.kind]) and bug.id.startswith(tuple(args.only or [""]))
    ]
    if sample is not None:
        bugs = sorted(bugs, key=lambda bug: hashlib.sha256(bug.id.encode()).digest())[:sample]
    if not bugs:
        sys.exit("No bug fits these options.")
    if missing := [bug for bug in bugs if not (args.cases / bug.half / bug.id / MANIFEST).exists()]:
        sys.exit(
            f"{len(missing)} of the bugs are not built in {args.cases / args.half}. See docs/diagnosis.md."
        )
    return bugs


def chosen_arms(args: argparse.Namespace) -> dict[tuple[str, str], Backtrail | Ochiai | Stack]:
    """By name and version. A binary that was built anew has another version, so it is scored anew."""
    arms: dict[tuple[str, str], Backtrail | Ochiai | Stack] = (
        {("stack", ""): Stack(args.seconds)} if args.stack else {}
    )
    for named in args.backtrail:
        name, _, path = named.rpartition("=")
        if not (binary := Path(path).resolve()).is_file():
            sys.exit(f"There is no binary {binary}. Build backtrail first.")
        arms[name or binary.name, str(binary.stat().st_mtime_ns)] = Backtrail(
            binary, args.seconds, has_stages=args.by_source
        )
    if args.ochiai:
        arms["Ochiai", str(args.ochiai.stat().st_mtime_ns)] = Ochiai(args.ochiai.resolve(), args.seconds)
    return arms


def read_scores(path: Path) -> list[Score]:
    return [Score(**json.loads(line)) for line in path.read_text().splitlines()] if path.exists() else []


def tell(score: Score, diagnosis: Diagnosis, reports: Path | None) -> None:
    if score.half == HELD_OUT:
        print(".", end="", file=sys.stderr, flush=True)
        return
    cause = {None: "none", True: "right", False: "wrong"}[score.is_cause_right]
    ranks = f"function {score.function_rank or '-'}, line {score.line_rank or '-'}, cause {cause}"
    print(
        f"{score.id} {score.level} {score.arm}: {diagnosis.error or ranks}, {score.seconds} s",
        file=sys.stderr,
    )
    if reports and diagnosis.report:
        reports.mkdir(parents=True, exist_ok=True)
        (reports / f"{score.id}-{score.level}-{score.arm}.json").write_text(
            json.dumps(diagnosis.report, indent=1)
        )


def main() -> None:
    args = parse_arguments()
    arms = chosen_arms(args)
    done = {(it.arm, it.version, it.id, it.level) for it in read_scores(args.results)}
    for bug in chosen_bugs(args) if arms else []:
        for level, case in read_cases(args.cases / bug.half / bug.id).items():
            for (name, version), arm in arms.items():
                if args.level not in (None, level) or (name, version, bug.id, level) in done:
                    continue
                diagnosis = arm.diagnose(case)
                score = scoring.score(name, version, bug, level, case.source, diagnosis)
                with args.results.open("a") as results:
                    for stage, then in diagnosis.stages.items():
                        earlier = scoring.score(f"{name}: {stage}", version, bug, level, case.source, then)
                        print(json.dumps(asdict(earlier)), file=results)
                    print(json.dumps(asdict(score)), file=results)
                tell(score, diagnosis, args.reports)
    if not (scores := read_scores(args.results)):
        sys.exit(f"{args.results} has no scores. Name an arm with --backtrail or --stack.")
    print(f"\n{scoring.table(scores)}")


if __name__ == "__main__":
    main()
