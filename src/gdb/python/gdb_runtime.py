"""Takes backtrail's calls of the functions in its other modules."""

from __future__ import annotations

import json
import sys

import gdb

# Importing `typing` would take as long as all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RADIXES = ("input-radix", "output-radix")


class Refused(Exception):
    """Its text goes to the caller as it is."""


class Answer(gdb.Parameter):  # type: ignore[misc]
    """Carries an answer to backtrail. gdb writes a setting at once, and printed text byte by byte."""

    set_doc = show_doc = "Used by backtrail."


answer = Answer("backtrail-answer", gdb.COMMAND_NONE, gdb.PARAM_STRING_NOESCAPE)


def attempt(call: dict[str, Any]) -> dict[str, Any]:
    """The outcome, as Rust writes a `Result`."""
    set_aside = {} if call["is_as_typed"] else {it: gdb.parameter(it) for it in RADIXES}
    set_aside = {name: radix for name, radix in set_aside.items() if radix != 10}
    try:
        for name in set_aside:
            gdb.execute(f"set {name} 0xa")
        return {"Ok": getattr(sys.modules[call["module"]], call["function"])(*call["arguments"])}
    except (Refused, gdb.error, RuntimeError, ValueError, OverflowError) as error:
        return {"Err": str(error)}
    finally:
        for name, radix in set_aside.items():
            gdb.execute(f"set {name} {radix:#x}")


def serve(call: str) -> None:
    answer.value = json.dumps(attempt(json.loads(call)))
