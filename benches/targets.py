#!/usr/bin/env python3
"""Commands on an SSH target, beside OpenSSH with ControlMaster, through one sshd on loopback.

usage: benches/targets.py BACKTRAIL
"""

import contextlib
import getpass
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROUNDS = 300
SHORT_COMMANDS = ["true", "uname -a", "ls / | wc -l"]
FLOOD = "yes 'a line of output, as a chatty program prints it' | head -c 1073741824"


@contextlib.contextmanager
def running(argv: list[str], ready: Callable[[], bool]) -> Iterator[None]:
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 30
            while not ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{argv[0]} did not start")
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


def configure(folder: Path) -> None:
    """The account gets an empty home, which is the best case for OpenSSH: no start-up files."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for key in ("host_key", "id"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nAuthorizedKeysFile {folder}/id.pub\n"
        f"PidFile {folder}/pid\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nSetEnv HOME={folder}\n"
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}")
    (folder / "config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {folder}/id\n"
        f"IdentityAgent none\nUserKnownHostsFile {folder}/known_hosts\nControlPath {folder}/control\n"
    )
    with contextlib.suppress(OSError):
        os.makedirs("/run/sshd", exist_ok=True)


def milliseconds(action: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    action(*args)
    return (time.perf_counter() - start) * 1000


def short_commands(backtrail: list[str], ssh: list[str]) -> None:
    """Ours is a whole tool call over MCP: the gate, the recording and the reply are in it."""
    with subprocess.Popen([*backtrail, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def request(method: str, params: dict[str, Any]) -> Any:
            assert server.stdin and server.stdout
            message = {"jsonrpc": "2.0", "id": time.monotonic_ns() % 2**31, "method": method, "params": params}
            server.stdin.write(json.dumps(message).encode() + b"\n")
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"]

        def ours(command: str) -> str:
            result = request("tools/call", {"name": "linux_run_command", "arguments": {"command": command}})
            return str(result["structuredContent"]["stdout"])

        def theirs(command: str) -> str:
            return subprocess.check_output([*ssh, command], stdin=subprocess.DEVNULL, text=True)

        client = {"name": "bench", "version": "1"}
        request("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        for command in SHORT_COMMANDS:
            assert ours(command) == theirs(command)
            pairs = [(milliseconds(ours, command), milliseconds(theirs, command)) for _ in range(ROUNDS)]
            mine, peer = (statistics.median(times) for times in zip(*pairs))
            print(f"`{command}`: backtrail {mine:.2f} ms, ControlMaster {peer:.2f} ms, ratio {mine / peer:.2f}")


def seconds_and_megabytes(argv: list[str]) -> tuple[float, float]:
    start = time.perf_counter()
    process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, argv
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def flood(name: str, backtrail: list[str], peer: list[str]) -> None:
    arguments = json.dumps({"command": FLOOD, "timeout": 600})
    seconds, megabytes = seconds_and_megabytes([*backtrail, "tool", "linux_run_command", arguments])
    peer_seconds, _ = seconds_and_megabytes([*peer, FLOOD])
    print(
        f"1 GiB {name}: backtrail {megabytes:.0f} MB at its peak and {seconds:.1f} s, "
        f"{peer[0]} into /dev/null {peer_seconds:.1f} s, ratio {seconds / peer_seconds:.2f}"
    )


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        configure(folder)
        os.environ.update(XDG_DATA_HOME=name, XDG_CONFIG_HOME=name, BACKTRAIL_DISCOVER="")
        sshd = [shutil.which("sshd") or "/usr/sbin/sshd", "-D", "-f", f"{folder}/sshd_config"]
        ssh = ["ssh", "-F", f"{folder}/config", "bench"]
        remote = [sys.argv[1], "--target", "bench", "--ssh-config", f"{folder}/config"]
        with running(sshd, (folder / "pid").exists), running([*ssh, "-MN"], (folder / "control").exists):
            short_commands(remote, ssh)
            flood("over SSH", remote, ssh)
        flood("locally", [sys.argv[1]], ["sh", "-c"])


if __name__ == "__main__":
    main()
