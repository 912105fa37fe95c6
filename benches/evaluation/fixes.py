"""Builds and runs a fix in a copy of its case, with no part of backtrail."""

import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import capped
from bug_list import MANIFEST, Bug, Case, read_cases

Verdict = Literal["does not build", "fails", "passes"]
BUILD_SECONDS = 600
RUN_SECONDS = 20
SANITIZED = "-g -fsanitize=address"
# Below 0 is a signal, and 101 a panic. An error message with another status may be the right end for bad input.
PANIC = 101


@dataclass(frozen=True)
class Patch:
    path: str
    """A whole path, or the end of one."""
    line: int
    last_line: int
    new_text: str


def apply(patch: Patch, original: Path, copy: Path) -> bool:
    named = Path(patch.path)
    inside = (
        named.resolve().relative_to(original)
        if named.resolve().is_relative_to(original)
        else Path(named.name)
    )
    file = next(
        (it for it in [copy / inside, *sorted(copy.rglob("*"))] if it.is_file() and it.name == named.name),
        None,
    )
    lines = file.read_bytes().splitlines(keepends=True) if file else []
    if not file or not 1 <= patch.line <= patch.last_line <= len(lines):
        return False
    lines[patch.line - 1 : patch.last_line] = [f"{patch.new_text}\n".encode()]
    file.write_bytes(b"".join(lines))
    return True


def judge(patch: Patch, bug: Bug, original: Case) -> Verdict:
    folder = next(it for it in original.source.parents if (it / MANIFEST).exists())
    with tempfile.TemporaryDirectory() as scratch:
        case = read_cases(shutil.copytree(folder, Path(scratch, "case"), symlinks=True))["O0"]
        case.program.unlink()
        flags = [f"{name}={SANITIZED}" for name in ("CFLAGS", "CXXFLAGS")] if bug.kind == "memory" else []
        build = [*shlex.split(case.build), *flags]
        if (
            not apply(patch, original.source, case.source)
            or capped.run(build, case.cwd, BUILD_SECONDS).status
        ):
            return "does not build"
        command = shlex.join(case.runner or [str(case.program), *case.args])
        stdin = shlex.quote(str(case.stdin or "/dev/null"))
        ended = capped.run(
            ["sh", "-c", f"ASAN_OPTIONS=detect_leaks=0 exec {command} <{stdin}"], case.cwd, RUN_SECONDS
        )
        has_failed = ended.cap or ended.status < 0 or ended.status == PANIC or b"Sanitizer" in ended.stderr
        is_wrong = case.expect and ended.stdout.rstrip() != case.expect.read_bytes().rstrip()
        return "fails" if has_failed or is_wrong or (case.runner and ended.status) else "passes"
