#!/usr/bin/env python3
"""Commands on an SSH target, beside OpenSSH with ControlMaster, through one sshd on loopback."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager

from common import Bench, Server, in_turns, row, run, running, sshd, time_and_memory, timed


@contextmanager
def both_clients(bench: Bench) -> Iterator[tuple[list[str], list[str]]]:
    with sshd(bench.home) as config:
        ssh = ["ssh", "-F", config, "bench"]
        with running([*ssh, "-MN"], (bench.home / "control").exists):
            yield [bench.binary, "--target", "bench", "--ssh-config", config], ssh


def command(bench: Bench) -> None:
    """Ours is a whole tool call over MCP: the gate, the recording and the reply are in it."""
    line = f"seq {100 * bench.scale}"
    with both_clients(bench) as (backtrail, ssh), closing(Server(*backtrail, "mcp")) as server:

        def ours() -> str:
            return server.call("linux_run_command", command=line)

        def theirs() -> str:
            return subprocess.check_output([*ssh, line], stdin=subprocess.DEVNULL, text=True)

        assert theirs().strip() in ours()
        mine, peer = in_turns(300, timed(ours), timed(theirs))
    row(f"remote command, `{line}`", mine, "ms", "ControlMaster", peer, 0.5)


def output(bench: Bench) -> None:
    flood = f"yes 'a line of output, as a chatty program prints it' | head -c {bench.scale}000000000"
    arguments = json.dumps({"command": flood, "timeout": 600})
    with both_clients(bench) as (backtrail, ssh):
        taken, megabytes = time_and_memory(*backtrail, "tool", "linux_run_command", arguments)
        peer, _ = time_and_memory(*ssh, flood)
    row(f"{bench.scale} GB of remote output", taken / 1000, "s", "ssh into /dev/null", peer / 1000, None)
    row(f"{bench.scale} GB of remote output, memory", megabytes, "MB", "the limit", 150, 1)


if __name__ == "__main__":
    run(__doc__, {"command": command, "output": output})
