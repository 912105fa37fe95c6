#!/usr/bin/env python3
"""One step over MCP, with its frame, source and locals, beside npm's mcp-gdb, which must be on PATH."""

import re
import time
from collections.abc import Callable
from contextlib import closing

from common import Bench, Server, in_turns, row, run, timed


def peer_stepper(server: Server, program: str) -> Callable[[], str]:
    session = re.findall(r"ID: (\S+)", server.call("gdb_start"))[0]
    server.call("gdb_load", sessionId=session, program=program)
    for command in ["break main", "run"]:
        server.call("gdb_command", sessionId=session, command=command)
        time.sleep(1)

    def step() -> str:
        text = server.call("gdb_next", sessionId=session)
        # It takes any prompt for a command's end, so its answers lag or get lost, and it is asked until all is there.
        for command in ["frame", "list", "info locals"]:
            text += server.call("gdb_command", sessionId=session, command=command)
        for _ in range(100):
            if "loop.c" in text and re.search(r"square = -?\d", text):
                break
            lacking = "info locals" if "loop.c" in text else "frame"
            text += server.call("gdb_command", sessionId=session, command=lacking)
        return text

    return step


def checked(step: Callable[[], str]) -> Callable[[], float]:
    def whole_step() -> None:
        text = step()
        assert "loop.c" in text and re.search(r"square ?= ?-?\d", text), text

    return timed(whole_step)


def step(bench: Bench) -> None:
    program = bench.endless_loop()
    with closing(Server(bench.binary, "mcp", "--", program)) as ours, closing(Server("mcp-gdb")) as theirs:
        mine, peer = in_turns(500, checked(ours.stepper()), checked(peer_stepper(theirs, program)))
    row(f"MCP step, {4 * bench.scale} locals", mine, "ms", "mcp-gdb", peer, 1)


if __name__ == "__main__":
    run(__doc__, {"step": step})
