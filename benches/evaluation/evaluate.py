#!/usr/bin/env python3
"""Scores the engine alone, the engine with a model, and that model with raw gdb, on real bugs. See docs/evaluation.md."""

import argparse
import json
import socket
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "diagnosis"))

import scoring
from bug_list import Bug, Case, read_cases
from diagnosers import Diagnosis
from fixes import judge
from model_arms import ENGINE, Answer, WithModel
from raw_arm import RawGdb
from score import HELD_OUT, KINDS, chosen_bugs

ARMS = {"model": "engine with model", "raw": "model with raw gdb"}
LEVEL = "O0"
HEADINGS = ["Diagnosed by", "Count", "Fixes offered", "That do not build", "That pass", "Flagged answers"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "results",
        type=Path,
        help="a file of results, which is added to; without --backtrail it is only summed up",
    )
    add("--backtrail", type=Path, metavar="BINARY")
    add(
        "--model",
        help="a model of `backtrail model list` to serve, or with --model-url the server's name for one",
    )
    add("--model-url", help="an OpenAI-compatible server, whose key is in BACKTRAIL_API_KEY")
    add("--arm", action="append", choices=list(ARMS), help="both by default; may be repeated")
    add("--half", default="development", choices=["development", HELD_OUT, "seeded"])
    add("--cases", type=Path, default=Path.home() / ".cache/backtrail-bugs", help="where the bugs are built")
    add("--kind", choices=list(KINDS), help="only crashes, hangs and memory errors, or only wrong results")
    add("--only", action="append", metavar="PREFIX", help="only the bugs whose id starts so; may be repeated")
    add("--sample", type=int, metavar="N", help="only N bugs, which the hashes of their ids choose")
    add("--jobs", type=int, default=1, help="diagnoses at once, for a server with as many slots")
    add("--seconds", type=float, default=1800, help="the cap on one diagnosis (default: %(default)s)")
    args = parser.parse_args()
    args.arm, args.cases = args.arm or list(ARMS), args.cases.resolve()
    if args.half == HELD_OUT and args.only:
        parser.error("the held-out half is scored as a whole, without --only")
    if args.backtrail and not args.model:
        parser.error("name the model with --model")
    if args.backtrail and not args.backtrail.is_file():
        parser.error(f"there is no binary {args.backtrail}")
    return args


@contextmanager
def model_server(args: argparse.Namespace) -> Iterator[str]:
    """Gives the URL. The server that it starts is no child of this process, whose children each case ends."""
    if args.model_url:
        yield args.model_url
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # The server lasts until this end of the pipe closes.
    keeper = 'exec 3<&0; ("$@" </dev/null 3<&- & server=$!; exec >/dev/null; read -r _ <&3; kill $server) &'
    serve = [str(args.backtrail), "model", "serve", args.model, "--port", str(port)]
    with subprocess.Popen(
        ["sh", "-c", keeper, "sh", *serve], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as shell:
        assert shell.stdout
        if not shell.stdout.readline().startswith(b"Serving at"):
            sys.exit(f"{args.model} cannot be served.")
        yield f"http://127.0.0.1:{port}/v1"


def row_of(name: str, bug: Bug, case: Case, answer: Answer) -> dict[str, Any]:
    return {
        "score": asdict(scoring.score(name, "", bug, LEVEL, case.source, answer.diagnosis)),
        "error": answer.diagnosis.error,
        "words": answer.words,
        "flags": answer.flags,
        "fix": asdict(answer.fix) if answer.fix else None,
        "verdict": judge(answer.fix, bug, case) if answer.fix else None,
    }


def read_rows(path: Path) -> list[Any]:
    """A last line that an interruption cut short is dropped."""
    text = path.read_text() if path.exists() else ""
    if not text.endswith("\n") and text:
        path.write_text(text := text[: text.rfind("\n") + 1])
    return [json.loads(line) for line in text.splitlines()]


def table_of_fixes(rows: list[Any]) -> str:
    lines = [HEADINGS, ["---"] * len(HEADINGS)]
    for name in sorted({row["score"]["arm"] for row in rows} - {ENGINE}):
        own = [row for row in rows if row["score"]["arm"] == name]
        columns = [
            [row["fix"] is not None for row in own],
            [row["verdict"] == "does not build" for row in own],
            [row["verdict"] == "passes" for row in own],
            [bool(row["flags"]) for row in own],
        ]
        lines.append([name, str(len(own)), *map(scoring.share, columns)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def name_of(arm: str, args: argparse.Namespace) -> str:
    return f"{ARMS[arm]}, {args.model}"


def diagnose(bug: Bug, arm: str, args: argparse.Namespace, url: str) -> list[dict[str, Any]]:
    """The arm's own row is the last."""
    case = read_cases(args.cases / bug.half / bug.id)[LEVEL]
    if arm == "raw":
        return [row_of(name_of(arm, args), bug, case, RawGdb(url, args.model, args.seconds).answer(case))]
    answer = WithModel(args.backtrail.resolve(), url, args.model, args.seconds).answer(case)
    alone = answer.diagnosis.stages.get(ENGINE, Diagnosis(0, error=answer.diagnosis.error))
    return [row_of(ENGINE, bug, case, Answer(alone)), row_of(name_of(arm, args), bug, case, answer)]


def run(args: argparse.Namespace) -> None:
    done = {(row["score"]["arm"], row["score"]["id"]) for row in read_rows(args.results)}
    bugs = chosen_bugs(args, args.sample)
    due = [(bug, arm) for bug in bugs for arm in args.arm if (name_of(arm, args), bug.id) not in done]
    if not due:
        return
    with model_server(args) as url, ProcessPoolExecutor(args.jobs) as pool:
        jobs = [pool.submit(diagnose, bug, arm, args, url) for bug, arm in due]
        try:
            for number, job in enumerate(as_completed(jobs), 1):
                with args.results.open("a") as results:
                    results.write("".join(f"{json.dumps(row)}\n" for row in job.result()))
                print(f"{number} of {len(due)}, {progress_of(job.result()[-1])}", file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)


def progress_of(row: dict[str, Any]) -> str:
    score = row["score"]
    told = f"{score['id']}, {score['arm']}: {row['error'] or score['function_rank']}, {row['verdict'] or 'no fix'}"
    return f"{score['seconds']} s" + ("" if score["half"] == HELD_OUT else f", {told}")


def main() -> None:
    args = parse_arguments()
    if args.backtrail:
        run(args)
    if not (rows := read_rows(args.results)):
        sys.exit(f"{args.results} has no results. Name a binary with --backtrail.")
    print(f"{scoring.table(scoring.Score(**row['score']) for row in rows)}\n\n{table_of_fixes(rows)}")


if __name__ == "__main__":
    main()
