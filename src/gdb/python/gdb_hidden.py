"""Catchpoints and command hooks that are backtrail's own, and stay out of the person's way."""

from __future__ import annotations

import gdb

from gdb_runtime import printed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Each deletes some catchpoints, and has them back before the program moves.
lifters: list[Callable[[], None]] = []
# Each is told that the present stop is passed, and that the person never sees it.
passers: list[Callable[[], None]] = []


def catch(what: str, condition: str) -> gdb.Breakpoint:
    """backtrail leaves it out of its lists if `condition` begins with `$_backtrail_note`."""
    persons_last = gdb.convenience_variable("bpnum")
    printed(f"catch {what}")
    gdb.set_convenience_variable("bpnum", persons_last)
    point = gdb.breakpoints()[-1]
    printed(f"with language c -- condition {point.number} {condition}")
    return point


def hide() -> None:
    """Keeps the catchpoints out of a listing."""
    if not any(thread.is_running() for inferior in gdb.inferiors() for thread in inferior.threads()):
        for lift in lifters:
            lift()


def before(command: str, module: str, call: str) -> None:
    """Has gdb make the call before each use of `command`, through MI too. A hook of the person's stays."""
    prefix, _, last = command.rpartition(" ")
    name = f"{prefix} hook-{last}".strip()
    try:
        body = printed(f"show user {name}").splitlines()[1:]
    except gdb.error:
        body = []
    lines = [f"define {name}", *filter(str.strip, body), f"python __import__('{module}').{call}", "end"]
    printed("\n".join(lines))


for listing in ("info breakpoints", "save breakpoints"):
    before(listing, __name__, "hide()")
