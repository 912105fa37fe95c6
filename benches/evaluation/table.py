"""Sums up the results as Markdown."""

from collections.abc import Callable
from statistics import mean, median
from typing import Any

Rows = list[dict[str, Any]]
ARMS = {"raw": "Model with raw gdb", "full": "Model with the harness", "triage": "Triage alone"}


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "–"


def right(key: str) -> Callable[[Rows], str]:
    return lambda rows: share(sum(row["grade"][key] for row in rows), len(rows))


def of_model(measure: Callable[[Rows], str]) -> Callable[[Rows], str]:
    return lambda rows: measure(rows) if "usage" in rows[0] else "–"


def tokens(rows: Rows) -> str:
    read, written = (mean(sum(request[at] for request in row["usage"]) for row in rows) for at in (0, 2))
    return f"{read:,.0f} / {written:,.0f}"


def cached(rows: Rows) -> str:
    later = [request for row in rows for request in row["usage"][1:]]
    prompt = sum(request[0] for request in later)
    return f"{sum(request[1] for request in later) / prompt:.0%}" if prompt else "–"


def verified(rows: Rows) -> str:
    return share(*(sum(row.get("findings", [0, 0])[at] for row in rows) for at in (0, 1)))


MEASURES: dict[str, Callable[[Rows], str]] = {
    "Fault's line named": right("fault"),
    "Cause's line named": right("cause"),
    "Fix passes": of_model(right("fix")),
    "Loop, overflow or empty answer": of_model(lambda rows: str(sum(bool(row["trouble"]) for row in rows))),
    "Seconds to first answer, median": lambda rows: (
        f"{median(row['first_answer_seconds'] for row in rows):.1f}"
    ),
    "Prompt / reply tokens a case": of_model(tokens),
    "Cached after the first request": of_model(cached),
    "Model's calls a case": of_model(lambda rows: f"{mean(len(row['calls']) for row in rows):.1f}"),
    "Findings that verify": verified,
}


def by_category(category: str) -> Callable[[Rows], str]:
    def measure(rows: Rows) -> str:
        grades = [row["grade"] for row in rows if row["category"] == category]
        return f"{sum(it['fault'] for it in grades)} / {sum(it['cause'] for it in grades)} of {len(grades)}"

    return measure


def markdown(results: Rows) -> str:
    tables = []
    for split in sorted({row["split"] for row in results}):
        rows = [row for row in results if row["split"] == split]
        arms = {
            title: its for arm, title in ARMS.items() if (its := [row for row in rows if row["arm"] == arm])
        }
        categories = sorted({row["category"] for row in rows})
        measures = MEASURES | {f"Fault / cause: {category}": by_category(category) for category in categories}
        lines = [[f"{split.capitalize()} cases", *arms], ["---"] * (len(arms) + 1)]
        lines += [[name, *map(measure, arms.values())] for name, measure in measures.items()]
        tables.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
    return "\n\n".join(tables)
