"""The two arms that run backtrail: the model with the whole harness, and triage alone."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

from cases import Case
from raw_arm import Server
from systemd_target import systemd_target

TIME_LIMIT_SECONDS = 3600
# A service is no program that the user named, so running it by hand needs a grant.
MANIFEST = "".join(
    f'[[grant]]\ntool = "{tool}"\npurpose = "run the failed service by hand"\n'
    for tool in ("gdb_start_session_run", "triage", "output_origin")
)


class Backtrail:
    """Runs in the case's folder, with none of the user's settings."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder, self.session = binary.resolve(), folder, folder.parent / "session"
        self.config = folder.parent / "config.toml"
        self.config.write_text("")

    def json(self, *arguments: str) -> Any:
        kept = {name: value for name, value in os.environ.items() if not name.startswith("BACKTRAIL_")}
        homes = {f"XDG_{kind}_HOME": str(self.folder.parent / "home") for kind in ("CONFIG", "DATA", "STATE")}
        key = {"BACKTRAIL_API_KEY": os.environ.get("BACKTRAIL_API_KEY", "")}
        ran = subprocess.run(
            [self.binary, arguments[0], "--json", "--config", self.config, *arguments[1:]],
            cwd=self.folder,
            env={**kept, **homes, **key, "BACKTRAIL_DISCOVER": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )
        if not ran.stdout.strip():
            raise RuntimeError(f"backtrail {arguments[0]} failed: {ran.stderr[-2000:]}")
        return json.loads(ran.stdout)

    def events(self, kind: str) -> list[Any]:
        with open(self.session / "events.jsonl") as lines:
            return [event for event in map(json.loads, lines) if event["type"] == kind]

    def findings(self, *where: str) -> list[int]:
        """How many of the recording's findings a fresh run reproduces, and how many it has."""
        verdicts = self.json("verify", str(self.session), "--yes", *where)
        return [verdicts["reproduced"], len(verdicts["findings"])]


def triage(command: list[str], backtrail: Backtrail) -> dict[str, Any]:
    began = time.monotonic()
    session = ["--session-dir", str(backtrail.session)]
    report = backtrail.json("triage", "--origin", "--timeout", "5", *session, "--", *command)
    seconds = time.monotonic() - began
    # One place, as for a model: the most telling.
    cause = next(iter(report["related"]), report["location"])
    places = {"fault": report["location"], "cause": cause}
    conclusion = {
        key: place and {"file": place["file"], "line": place["line"]} for key, place in places.items()
    }
    return {"conclusion": conclusion, "first_answer_seconds": seconds, "findings": backtrail.findings()}


def full(case: Case, command: list[str], backtrail: Backtrail, server: Server, root: Path) -> dict[str, Any]:
    limits = f"max_steps = {server.max_steps}\nmax_tokens = {server.max_tokens}\ntemperature = 0.0"
    backtrail.config.write_text(f"[model]\n{limits}\n")
    ask = ["ask", case.about["question"], "--role", "triage", "--approve", "read-only"]
    ask += ["--session-dir", str(backtrail.session), "--model-url", server.url]
    ask += ["--model", server.model] if server.model else []
    if case.category == "service":
        manifest = backtrail.folder.parent / "manifest.toml"
        manifest.write_text(MANIFEST)
        with systemd_target(root, case.name, command) as target:
            report = backtrail.json(*ask, *target, "--manifest", str(manifest))
            findings = backtrail.findings(*target, "--manifest", str(manifest), "--", *command)
    else:
        report = backtrail.json(*ask, "--", *command)
        findings = backtrail.findings()

    usage = [[it["prompt"], it["cached"], it["completion"]] for it in backtrail.events("chat.usage")]
    error = report.get("error", "")
    if not backtrail.events("run.model") or "model server at" in error and "context" not in error:
        raise RuntimeError(error)
    said = (
        backtrail.events("chat.answer")
        + backtrail.events("chat.conclusion")
        + backtrail.events("chat.turn_ended")
    )
    troubles = {
        "loop": report.get("cut") == "loop",
        "overflow": "context" in error,
        "empty": not report["answer"],
    }
    return {
        "answer": report["answer"],
        "conclusion": report.get("conclusion"),
        "flags": report.get("flags", []),
        "trouble": next((name for name, happened in troubles.items() if happened), None),
        "first_answer_seconds": (said[0]["t"] - backtrail.events("chat.question")[0]["t"]) / 1e6,
        "usage": usage,
        "calls": [call["name"] for call in report["tool_calls"]],
        "findings": findings,
    }
