#!/usr/bin/env python3
"""Times one step over MCP, with its frame, source and locals, beside npm's mcp-gdb.

usage: mcp_step.py BACKTRAIL MCP_GDB [STEPS]
MCP_GDB is the command that `npm install mcp-gdb` puts in node_modules/.bin.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PROGRAM = """\
int main(void)
{
    long sum = 0, square = 0;
    for (long i = 0;; i++) {
        square = i * i;
        sum += square;
    }
}
"""


class Server:
    """The least of a client, so that its own cost hides nothing."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self.last_id = 0
        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client}
        self.request("initialize", hello)
        self.send({"method": "notifications/initialized"})

    def send(self, message: dict[str, Any]) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def request(self, method: str, params: dict[str, Any]) -> Any:
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})
        assert self.process.stdout
        replies = map(json.loads, self.process.stdout)
        return next(reply for reply in replies if reply.get("id") == self.last_id)["result"]

    def call(self, tool: str, **arguments: object) -> str:
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        return str(result["content"][0]["text"])


def backtrail_step(server: Server) -> Callable[[], str]:
    server.call("gdb_break", location="main")
    server.call("gdb_run")
    return lambda: server.call("gdb_next")


def peer_step(server: Server, program: str) -> Callable[[], str]:
    session = re.findall(r"ID: (\S+)", server.call("gdb_start"))[0]
    server.call("gdb_load", sessionId=session, program=program)
    for command in ["break main", "run"]:
        server.call("gdb_command", sessionId=session, command=command)
        time.sleep(1)

    def step() -> str:
        text = server.call("gdb_next", sessionId=session)
        # It takes any prompt for a command's end, so its answers lag, and it is asked until all is there.
        for command in ["frame", "list", "info locals"]:
            text += server.call("gdb_command", sessionId=session, command=command)
        for _ in range(20):
            if re.search(r"square = -?\d", text):
                break
            text += server.call("gdb_command", sessionId=session, command="echo")
        return text

    return step


def main(backtrail: str, peer: str, steps: str = "500") -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/loop"
        Path(f"{program}.c").write_text(PROGRAM)
        subprocess.run(["cc", "-g", "-o", program, f"{program}.c"], check=True)
        ours = Server([backtrail, "mcp", "--session-dir", f"{folder}/recording", "--", program])
        theirs = Server([peer])
        sides = {"backtrail": backtrail_step(ours), "mcp-gdb": peer_step(theirs, program)}
        times: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(int(steps)):
            for name, step in sides.items():
                began = time.perf_counter()
                text = step()
                times[name].append(time.perf_counter() - began)
                assert "loop.c" in text and re.search(r"square ?= ?-?\d", text), f"{name} gave {text}"
        for server in (ours, theirs):
            server.process.terminate()
            server.process.wait()
    medians = {name: statistics.median(taken) * 1000 for name, taken in times.items()}
    for name, median in medians.items():
        print(f"{name:10} {median:6.2f} ms a step (median of {steps})")
    print(f"ratio      {medians['backtrail'] / medians['mcp-gdb']:6.2f} (goal: under 1)")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
