"""The one-line faults that can be made in a line of C or Rust."""

import re
from dataclasses import dataclass

SWAPS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==", "&&": "||", "||": "&&"}
ARITHMETIC = {"+": "-", "-": "+", "+=": "-=", "-=": "+="}
OPERATOR = re.compile(r"(?<=[\w)\]] )(?:[<>+-]=?|[=!]=|&&|\|\|)(?= )")
NUMBER = re.compile(r"(?<![\w.])(?:0|[1-9]\d*)(?![\w.])")
UPDATE = re.compile(r"\s*[\w*.>\[\]-]+\s*(?:[-+|&]?=[^=][^;]*|\+\+|--|\([^;]*\));\s*")
CHECK = re.compile(r"\s*if\b.*\b(?:return|break|continue|goto)\b[^;]*;[\s}]*")


@dataclass(frozen=True)
class Mutation:
    family: str
    line: str


def mutations(line: str, code: str) -> list[Mutation]:
    """`code` is `line` with its comments and literals blanked."""

    def put(match: re.Match[str], new: str) -> str:
        return line[: match.start()] + new + line[match.end() :]

    found = [Mutation("constant", put(it, str(int(it[0]) + 1))) for it in NUMBER.finditer(code)]
    for it in OPERATOR.finditer(code):
        family, new = ("condition", SWAPS[it[0]]) if it[0] in SWAPS else ("arithmetic", ARITHMETIC[it[0]])
        found.append(Mutation(family, put(it, new)))
    if UPDATE.fullmatch(code) or CHECK.fullmatch(code):
        found.append(Mutation("missing", ""))
    return found
