"""A list of bugs with their truth, and the folder in which each is built. docs/diagnosis.md has both formats."""

import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

Kind = Literal["crash", "hang", "memory", "wrong"]
MANIFEST = "case.json"


@dataclass(frozen=True)
class Fix:
    """The lines of one function that the fix changes, numbered as in the faulty source."""

    file: str
    lines: list[int]
    function: str
    first: int
    last: int


@dataclass(frozen=True)
class Bug:
    id: str
    repository: str
    commit: str
    """Of the fix, so the bug is at its parent. A seeded fault has its package's version here."""
    kind: Kind
    half: str
    fixes: list[Fix]

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def read_list(path: Path) -> list[Bug]:
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    return [Bug(**{**row, "fixes": [Fix(**fix) for fix in row["fixes"]]}) for row in rows]


@dataclass(frozen=True)
class Case:
    """How to run one build of a bug. Every path is absolute."""

    program: Path
    args: list[str]
    cwd: Path
    source: Path
    stdin: Path | None
    expect: Path | None
    build: str
    runner: list[str] | None
    """The command that runs its tests, which is then diagnosed in place of the program."""


def read_cases(folder: Path) -> dict[str, Case]:
    """By the level of optimisation, such as `O0`."""
    manifest = json.loads((folder / MANIFEST).read_text())
    stdin, expect = (folder / manifest[key] if key in manifest else None for key in ("stdin", "expect"))
    cwd, source = folder / manifest["cwd"], folder / manifest["source"]
    return {
        level: Case(
            folder / program,
            manifest["args"],
            cwd,
            source,
            stdin,
            expect,
            build_command(source, level),
            manifest.get("runner"),
        )
        for level, program in manifest["programs"].items()
    }


def build_command(source: Path, level: str) -> str:
    return shlex.join(["make", "-C", str(source), f"OPT={level}"])
