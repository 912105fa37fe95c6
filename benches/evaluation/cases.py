"""The faulty programs, and how a conclusion about one is graded.

A case starts with `// key: value` lines. `// FAULT` marks the lines at which the failure shows and `// CAUSE` those
that are wrong. The text after `=>` is a repair of that line. The model sees none of these comments.
"""

import re
import resource
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent / "cases"
HEADER = re.compile(r"// (\w+): (.*)")
MARKER = re.compile(r"\s*// (FAULT)? ?(CAUSE)?(?: => (.*))?$")
COMPILERS = {".c": ["gcc", "-pthread"], ".cpp": ["g++", "-pthread"], ".rs": ["rustc"]}
RUN_SECONDS = 20
# A slow program is mended when it takes no more than this share of its CPU time.
FAST_ENOUGH = 0.25


@dataclass
class Case:
    name: str
    file: str
    split: str
    about: dict[str, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    faults: set[int] = field(default_factory=set)
    causes: set[int] = field(default_factory=set)
    repair: tuple[int, str] = (0, "")

    @property
    def category(self) -> str:
        return self.about["category"]


@dataclass
class Run:
    output: str | None  # None unless it ended with status 0
    cpu_seconds: float


def read(path: Path) -> Case:
    case = Case(path.stem, path.name, path.parent.name)
    for line in path.read_text().splitlines():
        if not case.lines and (header := HEADER.fullmatch(line)):
            case.about[header[1]] = header[2]
            continue
        marker = MARKER.search(line)
        case.lines.append(line[: marker.start()] if marker else line)
        if marker and marker[1]:
            case.faults.add(len(case.lines))
        if marker and marker[2]:
            case.causes.add(len(case.lines))
        if marker and marker[3]:
            case.repair = (len(case.lines), marker[3])
    return case


def everything() -> list[Case]:
    return [read(path) for path in sorted(FOLDER.glob("*/*"))]


def build(case: Case, folder: Path, patch: tuple[int, str] | None = None) -> list[str] | None:
    """Gives the command that runs the case, or None when it does not compile."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [patch[1] if patch and patch[0] == number else line for number, line in enumerate(case.lines, 1)]
    source, command = folder / case.file, [str(folder / case.name)]
    source.write_text("\n".join(lines) + "\n")
    if "config" in case.about:
        config = folder / f"{case.name}.conf"
        config.write_text(case.about["config"].replace("\\n", "\n"))
        command.append(str(config))
    compiler = [*COMPILERS[source.suffix], "-g", *case.about.get("flags", "").split()]
    built = subprocess.run(
        [*compiler, case.file, "-o", case.name], cwd=folder, capture_output=True, check=False
    )
    return command if built.returncode == 0 else None


def run(case: Case, folder: Path, patch: tuple[int, str] | None = None) -> Run:
    command = build(case, folder, patch)
    if command is None:
        return Run(None, 0)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    try:
        seconds = 2 if case.category == "hang" else RUN_SECONDS
        ran = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, check=False
        )
        output = ran.stdout.decode(errors="replace") if ran.returncode == 0 else None
    except subprocess.TimeoutExpired:
        output = None
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Run(output, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def passes(case: Case, folder: Path, patch: tuple[int, str] | None) -> bool:
    """Whether the program, so patched, prints what the repaired one does, and is no longer slow."""
    patched = run(case, folder, patch)
    if patched.output is None or patched.output != run(case, folder, case.repair).output:
        return False
    return case.category != "slow" or patched.cpu_seconds <= FAST_ENOUGH * run(case, folder).cpu_seconds


def grade(case: Case, conclusion: dict[str, Any] | None, folder: Path) -> dict[str, bool]:
    """A conclusion names one line for each place, so a list or a paste earns nothing."""
    conclusion = conclusion or {}

    def line_of(key: str) -> int:
        place = conclusion.get(key) or {}
        is_one_line = Path(place.get("file") or "").name == case.file and isinstance(place.get("line"), int)
        return int(place["line"]) if is_one_line else 0

    fix = conclusion.get("fix") or ""
    has_fix = line_of("cause") > 0 and bool(fix.strip()) and "\n" not in fix.strip()
    return {
        "fault": line_of("fault") in case.faults,
        "cause": line_of("cause") in case.causes,
        "fix": has_fix and passes(case, folder, (line_of("cause"), fix)),
    }
