"""Holds a diagnosis against the fix, and sums the scores up."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bug_list import Bug, Fix
from diagnosers import Diagnosis, Place

HEADINGS = [
    "Cases",
    "Diagnosed by",
    "Count",
    "Function first",
    "Function in five",
    "Line first",
    "Line in five",
    "Stated causes right",
    "Seconds, median",
    "Errors",
]


@dataclass(frozen=True)
class Score:
    arm: str
    version: str
    id: str
    half: str
    kind: str
    level: str
    function_rank: int | None
    """Of the first place that is in a fixed function, counted from 1."""
    line_rank: int | None
    is_cause_right: bool | None
    """`None` when no cause was stated."""
    seconds: float
    has_error: bool


def fixes_in_file(place: Place, bug: Bug, source: Path) -> list[Fix]:
    if Path(place.file).is_absolute():
        return [fix for fix in bug.fixes if Path(place.file).resolve() == source / fix.file]
    return [fix for fix in bug.fixes if (source / fix.file).match(place.file)]


def is_in_function(place: Place, bug: Bug, source: Path) -> bool:
    return any(fix.first <= place.line <= fix.last for fix in fixes_in_file(place, bug, source))


def is_on_line(place: Place, bug: Bug, source: Path) -> bool:
    return any(place.line in fix.lines for fix in fixes_in_file(place, bug, source))


def rank(hits: Iterable[bool]) -> int | None:
    return next((number for number, is_hit in enumerate(hits, 1) if is_hit), None)


def score(arm: str, version: str, bug: Bug, level: str, source: Path, diagnosis: Diagnosis) -> Score:
    is_cause_right = diagnosis.cause is not None and is_in_function(diagnosis.cause, bug, source)
    return Score(
        arm,
        version,
        bug.id,
        bug.half,
        bug.kind,
        level,
        function_rank=rank(is_in_function(place, bug, source) for place in diagnosis.places),
        line_rank=rank(is_on_line(place, bug, source) for place in diagnosis.places),
        is_cause_right=is_cause_right if diagnosis.states_a_cause else None,
        seconds=round(diagnosis.seconds, 2),
        has_error=diagnosis.error is not None,
    )


def group_of(score: Score) -> str:
    kinds = "wrong results" if score.kind == "wrong" else "crashes, hangs and memory errors"
    return f"{score.half.capitalize()} {kinds}, -{score.level}"


def share(hits: list[bool]) -> str:
    return f"{sum(hits)} ({sum(hits) / len(hits):.0%})"


def cells(scores: list[Score]) -> list[str]:
    ranks = [[it.function_rank for it in scores], [it.line_rank for it in scores]]
    shares = [share([it is not None and it <= most for it in each]) for each in ranks for most in (1, 5)]
    causes = [it.is_cause_right for it in scores if it.is_cause_right is not None]
    return [
        str(len(scores)),
        *shares,
        f"{sum(causes)} of {len(causes)}" if causes else "none stated",
        f"{statistics.median(it.seconds for it in scores):.1f}",
        str(sum(it.has_error for it in scores)),
    ]


def table(scores: Iterable[Score]) -> str:
    """Markdown. Of several scores of one arm for one build, the last counts."""
    groups: dict[tuple[str, str], list[Score]] = {}
    for it in {(it.arm, it.id, it.level): it for it in scores}.values():
        groups.setdefault((group_of(it), it.arm), []).append(it)
    rows = [HEADINGS, ["---"] * len(HEADINGS), *([*key, *cells(groups[key])] for key in sorted(groups))]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
