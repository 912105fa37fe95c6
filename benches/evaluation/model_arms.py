"""What an arm gives for one bug, and the arm in which backtrail leads the model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bug_list import Case
from diagnosers import Diagnosis, ask, places_of, read_events, read_report
from fixes import Patch

QUESTION = "Why does it fail?"
ENGINE = "engine alone"


@dataclass
class Answer:
    diagnosis: Diagnosis
    words: str = ""
    flags: list[str] = field(default_factory=list)
    fix: Patch | None = None


@dataclass(frozen=True)
class WithModel:
    binary: Path
    url: str
    model: str
    seconds: float

    def answer(self, case: Case) -> Answer:
        words: list[str | Path] = [
            self.binary,
            "ask",
            QUESTION,
            "--json",
            "--role",
            "triage",
            "--approve",
            "read-only",
        ]
        words += ["--model-url", self.url, "--model", self.model]
        for option, value in (("--stdin", case.stdin), ("--expect", case.expect), ("--build", case.build)):
            words += [option, value] if value else []
        diagnosis = ask(words, case, self.seconds, read)
        said = diagnosis.report or {}
        if "Cannot reach the model server" in (diagnosis.error or ""):
            raise ConnectionError(diagnosis.error)
        fix = said.get("fix")
        patch = Patch(fix["path"], fix["line"], fix["last_line"], fix["new_text"]) if fix else None
        return Answer(diagnosis, said.get("answer", ""), said.get("flags", []), patch)


def read(said: Any, seconds: float) -> Diagnosis:
    """The first call is the triage that the model was shown, so the two differ by the model's work alone."""
    diagnosis = Diagnosis(seconds, places_of(said.get("suspects", [])), error=said.get("error"), report=said)
    for triage in read_events(said, "tool.finished")[:1] if "session" in said else []:
        diagnosis.stages[ENGINE] = read_report(triage.get("data") or {}, triage["t"] / 1e6)
    return diagnosis
