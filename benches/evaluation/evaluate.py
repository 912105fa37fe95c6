#!/usr/bin/env python3
"""Measures how often a model names a fault and its cause: with raw gdb, with the harness, and triage alone.

Each result is added to the results file at once, and what is already there is not run again.
With no --arm, only the table is printed.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import backtrail_arms
import cases
import raw_arm
import systemd_target
import table


def options() -> argparse.Namespace:
    cache = Path(os.environ.get("BACKTRAIL_TEST_CACHE", Path.home() / ".cache/backtrail-test"))
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("results", type=Path, nargs="?", help="a JSON Lines file")
    add("--arm", action="append", default=[], choices=list(table.ARMS), help="may be repeated")
    add("--case", action="append", help="a case, a category, `held-out` or `tuning`; all by default")
    add("--backtrail", type=Path, default=Path("target/debug/backtrail"), help="default: %(default)s")
    add("--model-url", help="such as http://127.0.0.1:53425/v1. Its key goes in BACKTRAIL_API_KEY")
    add("--model", help="the model to ask for")
    add("--max-steps", type=int, default=4, help="requests before the conclusion; default: %(default)s")
    add("--max-tokens", type=int, default=160, help="in one reply; default: %(default)s")
    add("--systemd-root", type=Path, default=cache / "systemd-root", help="as scripts/test makes it")
    add("--keep", type=Path, help="keep each run's folder, with its recording, under this one")
    add("--check", action="store_true", help="check that each case fails, and passes once repaired")
    given = parser.parse_args()
    if not given.results and not given.check:
        parser.error("name the results file")
    if {"raw", "full"} & set(given.arm) and not given.model_url:
        parser.error("the arms raw and full need --model-url")
    if {"triage", "full"} & set(given.arm) and not given.backtrail.is_file():
        parser.error(f"there is no {given.backtrail}. Build it, or name it with --backtrail")
    return given


def chosen(names: list[str] | None) -> list[cases.Case]:
    every = [(case, {case.name, case.category, case.split}) for case in cases.everything()]
    for name in names or []:
        if not any(name in labels for _, labels in every):
            sys.exit(f"There is no case `{name}`. The cases are in {cases.FOLDER}.")
    return [case for case, labels in every if not names or labels & set(names)]


def check(case: cases.Case) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        is_sound = bool(case.faults and case.repair[0] in case.causes and cases.build(case, folder))
        is_sound = (
            is_sound and cases.passes(case, folder, case.repair) and not cases.passes(case, folder, None)
        )
    print(f"{case.name}: {'sound' if is_sound else 'UNSOUND'}")
    return is_sound


def read_results(path: Path) -> table.Rows:
    """A last line that an interrupted run left unfinished is cut off."""
    text = path.read_bytes() if path.exists() else b""
    whole, newline, unfinished = text.rpartition(b"\n")
    try:
        rows = [json.loads(line) for line in whole.splitlines() if line.strip()]
    except ValueError as error:
        sys.exit(f"{path} is not a results file: {error}")
    if unfinished and not unfinished.startswith(b'{"arm"'[: len(unfinished)]):
        sys.exit(f"{path} is not a results file. Name a new one.")
    if unfinished:
        os.truncate(path, len(whole + newline))
    return rows


def attempt(arm: str, case: cases.Case, given: argparse.Namespace, work: Path) -> dict[str, Any]:
    command = cases.build(case, work / "src")
    if command is None:
        raise RuntimeError("It does not compile.")
    server = raw_arm.Server(given.model_url, given.model, given.max_steps, given.max_tokens)
    backtrail = backtrail_arms.Backtrail(given.backtrail, work / "src")
    if arm == "raw":
        result = raw_arm.investigate(case, command, server)
    elif arm == "full":
        result = backtrail_arms.full(case, command, backtrail, server, given.systemd_root)
    else:
        result = backtrail_arms.triage(command, backtrail)
    result["first_answer_seconds"] = round(result["first_answer_seconds"], 1)
    grade = cases.grade(case, result["conclusion"], work / "patched")
    row = {
        "arm": arm,
        "case": case.name,
        "split": case.split,
        "category": case.category,
        "grade": grade,
        **result,
    }
    return dict(json.loads(json.dumps(row).replace(f"{work}/src/", "")))


def main() -> None:
    given = options()
    selection = chosen(given.case)
    if given.check:
        unsound = [case for case in selection if not check(case)]
        sys.exit(bool(unsound))
    results = read_results(given.results)
    for arm in given.arm:
        for case in selection:
            if any((row["arm"], row["case"]) == (arm, case.name) for row in results):
                continue
            if (arm, case.category) == ("full", "service") and not systemd_target.is_available(
                given.systemd_root
            ):
                print(
                    f"{case.name} is left out: it needs root, and the system that scripts/test makes.",
                    file=sys.stderr,
                )
                continue
            # The container empties its own /tmp.
            with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
                work = Path(
                    tempfile.mkdtemp(prefix=f"{case.name}-", dir=given.keep) if given.keep else scratch
                )
                try:
                    results.append(attempt(arm, case, given, work.resolve()))
                except (RuntimeError, OSError) as error:
                    sys.exit(f"{arm} {case.name}: {error}\nRun the same command again to go on from here.")
            with open(given.results, "a") as file:
                file.write(json.dumps(results[-1]) + "\n")
            print(arm, case.name, json.dumps(results[-1]["grade"]), file=sys.stderr)
    print(table.markdown(results))


if __name__ == "__main__":
    main()
