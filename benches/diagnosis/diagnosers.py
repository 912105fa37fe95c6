"""What is scored: a backtrail binary, the stack alone, or coverage alone. Each gives ranked places, and perhaps a cause."""

import json
import os
import random
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import capped
from bug_list import Case

PLACE_IN_WORDS = re.compile(r"([\w./+-]+\.\w+):(\d+)")
HANG_CPU_SECONDS = 2
# Of the sources for wrong results, in the order of their turns: what a report holds before one of these has begun.
STAGES = {
    "1 the trail": {"Shrinking", "Contrast", "Mutation", "MemoryCheck"},
    "2 and coverage": {"Parting", "Mutation", "MemoryCheck"},
    "3 and the parting": {"Mutation", "MemoryCheck"},
    "4 and the mutants": {"MemoryCheck", "Inputs"},
}
LIST_FRAMES = """python
frame = gdb.newest_frame()
for _ in range(200):
    place = frame.find_sal()
    if place.symtab:
        print("frame", place.line, place.symtab.fullname())
    frame = frame.older()
    if not frame:
        break
end
"""


@dataclass(frozen=True)
class Place:
    file: str
    """A whole path, or the end of one."""
    line: int


@dataclass
class Diagnosis:
    seconds: float
    places: list[Place] = field(default_factory=list)
    states_a_cause: bool = False
    cause: Place | None = None
    error: str | None = None
    report: Any = None
    stages: dict[str, "Diagnosis"] = field(default_factory=dict)


def places_of(sites: list[Any]) -> list[Place]:
    known = (
        Place(site["file"], site["line"]) for site in sites if site and site.get("file") and site.get("line")
    )
    return list(dict.fromkeys(known))


def read_report(report: Any, seconds: float) -> Diagnosis:
    """A report from before there were suspects gives its cause, trail, related places and location, in order."""
    trail = (report.get("origin") or {}).get("steps", [])[::-1]
    places = places_of(report.get("suspects", [*trail, *report.get("related", []), report.get("location")]))
    cause = places[0] if places and report.get("cause") else None
    if named := PLACE_IN_WORDS.search(report.get("cause") or ""):
        file, line = named[1], int(named[2])
        cause = next((it for it in places if it.line == line and it.file.endswith(file)), Place(file, line))
        if "suspects" not in report:
            places = list(dict.fromkeys([cause, *places]))
    return Diagnosis(seconds, places, bool(report.get("cause")), cause, report=report)


def read_events(report: Any, part_of_type: str) -> list[Any]:
    lines = Path(report["session"], "events.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines if f'"type":"{part_of_type}' in line[:200]]


def seconds_of_builds(report: Any) -> float:
    spent, began = 0.0, None
    for event in read_events(report, "run.progress"):
        if event["task"].startswith("Building") and event["type"] == "run.progress":
            began = began or event["t"]
        elif event["task"].startswith("Building") and began:
            spent, began = spent + (event["t"] - began) / 1e6, None
    return spent


def read_stages(report: Any) -> dict[str, Diagnosis]:
    """The recording has each report that was shown on the way."""
    shown, stages = read_events(report, "triage.report"), {}
    for name, later in STAGES.items():
        before = [it for it in shown if later.isdisjoint(it["report"].get("sources", []))]
        stages[name] = read_report(before[-1]["report"], before[-1]["t"] / 1e6) if before else Diagnosis(0)
    return stages


def ask(
    words: list[str | Path], case: Case, seconds: float, read: Callable[[Any, float], Diagnosis]
) -> Diagnosis:
    with tempfile.TemporaryDirectory() as home:
        folders = {f"XDG_{kind}_HOME": home for kind in ("DATA", "CONFIG", "STATE", "CACHE")}
        env = {**os.environ, **folders, "BACKTRAIL_DISCOVER": ""}
        subject: list[str | Path] = [*case.runner] if case.runner else [case.program, *case.args]
        ended = capped.run([*words, "--", *subject], case.cwd, seconds, env)
        if ended.cap:
            return Diagnosis(ended.seconds, error=f"over the cap on {ended.cap}")
        try:
            return read(json.loads(ended.stdout), ended.seconds)
        except json.JSONDecodeError:
            return Diagnosis(ended.seconds, error=ended.stderr.decode(errors="replace")[-500:])


class Backtrail:
    def __init__(self, binary: Path, seconds: float, *, has_stages: bool) -> None:
        self.binary, self.seconds, self.has_stages = binary, seconds, has_stages
        self.help = subprocess.run(
            [binary, "triage", "--help"], capture_output=True, text=True, check=True
        ).stdout

    def diagnose(self, case: Case) -> Diagnosis:
        words: list[str | Path] = [self.binary, "triage", "--origin", "--json"]
        for option, value in (("--stdin", case.stdin), ("--expect", case.expect), ("--build", case.build)):
            if value and f"{option} <" in self.help:
                words += [option, value]
        return ask(words, case, self.seconds, self.read)

    def read(self, report: Any, seconds: float) -> Diagnosis:
        diagnosis = read_report(report, seconds - seconds_of_builds(report))
        diagnosis.stages = read_stages(report) if self.has_stages else {}
        return diagnosis


class Ochiai:
    """The lines by Ochiai's formula on backtrail's own runs, with ties broken at random. A function is named once."""

    def __init__(self, binary: Path, seconds: float) -> None:
        self.binary, self.seconds = binary, seconds

    def diagnose(self, case: Case) -> Diagnosis:
        def read(report: Any, seconds: float) -> Diagnosis:
            chance = random.Random(case.source.parent.name)
            lines = sorted(report.get("lines", []), key=lambda it: (-it["score"], chance.random()))
            firsts: dict[tuple[str, str], Any] = {}
            for line in lines:
                firsts.setdefault((line["file"], line["function"]), line)
            return Diagnosis(seconds, places_of(list(firsts.values())))

        words: list[str | Path] = [self.binary, "tool", "runs_contrast"]
        for option, value in (("--stdin", case.stdin), ("--expect", case.expect)):
            words += [option, value] if value else []
        return ask(words, case, self.seconds, read)


class Stack:
    """The innermost frames in the project's own source, as plain gdb shows them where the program fails."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def diagnose(self, case: Case) -> Diagnosis:
        with tempfile.NamedTemporaryFile("w") as script:
            stdin = shlex.quote(str(case.stdin or "/dev/null"))
            script.write(
                f"set debuginfod enabled off\nset breakpoint pending on\nbreak std::panicking::rust_panic\n"
                f"set exec-wrapper prlimit --cpu={HANG_CPU_SECONDS}:{2 * HANG_CPU_SECONDS}\n"
                f"run {shlex.join(case.args)} <{stdin} >/dev/null 2>&1\n{LIST_FRAMES}"
            )
            script.flush()
        ended = capped.run(["gdb", "-nx", "-batch", "-x", script.name, case.program], case.cwd, self.seconds)
        frames = re.findall(r"^frame (\d+) (.*)$", ended.stdout.decode(errors="replace"), re.MULTILINE)
        own = (
            Place(file, int(line))
            for line, file in frames
            if Path(file).resolve().is_relative_to(case.source)
        )
        return Diagnosis(ended.seconds, list(dict.fromkeys(own)))
