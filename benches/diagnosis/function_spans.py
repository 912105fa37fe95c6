"""Finds the functions of a C, C++ or Rust file by its braces, with no compiler."""

import re
from dataclasses import dataclass

NOT_CODE = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \br(\#+)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\[^'\n]*.|[^'\\\n])'""",
    re.DOTALL | re.VERBOSE,
)
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*([a-z]+)(?:\\\n|[^\n])*", re.MULTILINE)
RUST_NAME = re.compile(r"\b(?:fn|macro_rules!)\s+(\w+)")
C_NAME = re.compile(r"(operator\s*[^\w\s(]+|[\w:~]+)\s*\(")
CONTAINER = re.compile(r"\b(?:namespace|class|struct|union|enum)\b[^()]*$|=\s*$")


@dataclass(frozen=True)
class Span:
    name: str
    first: int
    last: int


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def code_only(source: str) -> str:
    """Comments and literals become spaces, so every position stays as it is."""
    return NOT_CODE.sub(lambda match: blank(match[0]), source)


def without_directives(code: str) -> str:
    """Two branches of an `#if` may each open the same block, so braces count in the first branch alone."""
    pieces, is_later_branch, at = [], [False], 0
    for match in DIRECTIVE.finditer(code):
        piece = code[at : match.start()]
        is_balanced = piece.count("{") == piece.count("}")
        pieces += [blank(piece) if is_later_branch[-1] and not is_balanced else piece, blank(match[0])]
        at = match.end()
        if match[1].startswith("if"):
            is_later_branch.append(False)
        elif match[1].startswith("el"):
            is_later_branch[-1] = True
        elif match[1] == "endif" and len(is_later_branch) > 1:
            is_later_branch.pop()
    return "".join(pieces) + code[at:]


def name_in(header: str, is_rust: bool) -> re.Match[str] | None:
    if is_rust:
        return RUST_NAME.search(header)
    if CONTAINER.search(header):
        return None
    names = list(C_NAME.finditer(header))
    # A macro in capitals may come before the name.
    return next((name for name in names if not name[1].isupper()), names[0] if names else None)


def functions(source: str, is_rust: bool) -> list[Span]:
    """A function within another counts as part of the outer one."""
    code = code_only(source) if is_rust else without_directives(code_only(source))
    spans, depth, header_start, name, start = [], 0, 0, "", 0
    for mark in re.finditer(r"[{}]" if is_rust else r"[{};]", code):
        if depth:
            depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
            if not depth:
                spans.append(Span(name, code.count("\n", 0, start) + 1, code.count("\n", 0, mark.end()) + 1))
        elif mark[0] == "{" and (found := name_in(code[header_start : mark.start()], is_rust)):
            depth, name, start = 1, found[1], header_start + found.start()
        header_start = mark.end()
    return spans
