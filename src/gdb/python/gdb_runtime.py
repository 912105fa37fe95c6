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
MAJOR_VERSION = next((int(word) for word in gdb.VERSION.partition(".")[0].split()[-1:] if word.isdigit()), 0)
CAPTURES_MI = MAJOR_VERSION >= 18


class Refused(Exception):
    """Its text goes to the caller as it is."""


class Answer(gdb.Parameter):  # type: ignore[misc]
    """Carries an answer to backtrail. gdb writes a setting at once, and printed text byte by byte."""

    set_doc = show_doc = "Used by backtrail."


answer = Answer("backtrail-answer", gdb.COMMAND_NONE, gdb.PARAM_STRING_NOESCAPE)


def printed(command: str) -> str:
    """Runs a console command, and gives what it prints in place of showing that.

    gdb 18 captures the MI records themselves, also those that tell of a change. So this is not for a command that
    moves, ends or selects a process.
    """
    if not CAPTURES_MI:
        return str(gdb.execute(command, to_string=True))
    # An `echo` flushes the last line.
    text = str(gdb.execute(f"{command}\necho", to_string=True))
    if not text.startswith(('~"', '&"', "=", "*")):
        return text
    quoted = "".join(line[2:-1] for line in text.split("\n") if line.startswith('~"'))
    return quoted.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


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
    # A function that has moved the program is answered as running, so its crash must not leave an old answer.
    answer.value = ""
    answer.value = json.dumps(attempt(json.loads(call)))
