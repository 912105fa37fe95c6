"""What the benchmarks share: their arguments, their table, a loopback sshd and an MCP client."""

import argparse
import getpass
import json
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Bench:
    binary: str
    scale: int
    """1 for the usual size, 10 for ten times it."""
    home: Path

    def build(self, name: str, source: str, *more: str) -> str:
        (self.home / name).write_text(source)
        compiler = "c++" if name.endswith(".cpp") else "cc"
        subprocess.run(
            [compiler, "-g", "-pthread", name, *more, "-o", Path(name).stem], cwd=self.home, check=True
        )
        return str(self.home / Path(name).stem)

    def filler(self) -> str:
        """An object file of 1,000 functions a unit of scale, which gives a program a real one's debug info."""
        functions = (
            f"struct part_{n} {{ int a; long b; }};\nlong use_{n}(struct part_{n} *p) {{ return p->a + p->b; }}\n"
            for n in range(1000 * self.scale)
        )
        (self.home / "filler.c").write_text("".join(functions))
        subprocess.run(["cc", "-g", "-c", "filler.c"], cwd=self.home, check=True)
        return str(self.home / "filler.o")

    def endless_loop(self) -> str:
        """A program to step through, with 4 locals a unit of scale."""
        spare = "".join(f", spare_{n} = {n}" for n in range(4 * self.scale - 3))
        loop = "    for (long i = 0;; i++) {\n        square = i * i;\n        sum += square;\n    }\n"
        source = f"int main(void)\n{{\n    long sum = 0, square = 0{spare};\n{loop}}}\n"
        return self.build("loop.c", source, self.filler())


@contextmanager
def fresh_bench(binary: str, scale: int) -> Iterator[Bench]:
    """It has a home folder of its own, so that it meets no settings and leaves no recordings."""
    with tempfile.TemporaryDirectory() as home:
        folders = {f"XDG_{kind}_HOME": home for kind in ("DATA", "CONFIG", "STATE", "CACHE")}
        os.environ.update(folders, BACKTRAIL_DISCOVER="")
        yield Bench(os.path.abspath(binary), scale, Path(home))


def run(doc: str | None, parts: Mapping[str, Callable[[Bench], None]]) -> None:
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("binary", help="a release build of backtrail")
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(parts)}")
    parser.add_argument("--scale", type=int, default=1)
    args = parser.parse_intermixed_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    for name in args.parts or parts:
        with fresh_bench(args.binary, args.scale) as bench:
            parts[name](bench)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def row(what: str, ours: float, unit: str, peer: str, theirs: float, most: float | None) -> None:
    """A line of the table in docs/benchmarks.md. `most` is the goal for ours over theirs."""
    goal = "" if most is None else f"{most:g}" + ("" if ours <= most * theirs else ", **missed**")
    ratio = f"{ours / theirs:.2f}" if ours / theirs >= 0.1 else f"{ours / theirs:.2g}"
    print(
        f"| {what} | {figure(ours)} {unit} | {peer} | {figure(theirs)} {unit} | {ratio} | {goal} |",
        flush=True,
    )


def milliseconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def in_turns(rounds: int, *sides: Callable[[], float]) -> list[float]:
    """The median of each side. They alternate, so that a change in the machine's load falls on all."""
    results = [[side() for side in sides] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


def timed(action: Callable[[], object]) -> Callable[[], float]:
    return lambda: milliseconds(action)


def time_and_memory(*command: object) -> tuple[float, float]:
    """Milliseconds and peak megabytes. GNU time asks, since a child of Python starts with Python's peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        argv = ["time", "-f", "%M", "-o", peak.name, *map(str, command)]
        quiet = subprocess.DEVNULL
        taken = milliseconds(
            lambda: subprocess.run(argv, stdin=quiet, stdout=quiet, stderr=quiet, check=True)
        )
        return taken, int(peak.read()) * 1024 / 1e6


@contextmanager
def running(argv: list[str], ready: Callable[[], bool]) -> Iterator[None]:
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 30
            while not ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{argv[0]} did not start")
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


def ssh_config(folder: Path, port: int) -> str:
    """Gives a config in which every host is the server of `folder`, reached through this port."""
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}")
    (folder / "ssh_config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {folder}/id\n"
        f"IdentityAgent none\nUserKnownHostsFile {folder}/known_hosts\nControlPath {folder}/control\n"
    )
    return str(folder / "ssh_config")


@contextmanager
def sshd(folder: Path) -> Iterator[str]:
    with listening_sshd(folder) as port:
        yield ssh_config(folder, port)


@contextmanager
def listening_sshd(folder: Path) -> Iterator[int]:
    """Gives its port. The account has no start-up files, which is the best case for OpenSSH."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for key in ("host_key", "id"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nAuthorizedKeysFile {folder}/id.pub\n"
        f"PidFile {folder}/pid\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nSetEnv HOME={folder}\n"
    )
    with suppress(OSError):
        os.makedirs("/run/sshd", exist_ok=True)
    server = [shutil.which("sshd") or "/usr/sbin/sshd", "-D", "-f", f"{folder}/sshd_config"]
    with running(server, (folder / "pid").exists):
        yield port


class Server:
    """The least of an MCP client, so that its own cost hides nothing."""

    def __init__(self, *command: str) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self.last_id = 0
        client = {"name": "bench", "version": "1"}
        self.request(
            "initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        )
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
        assert not result.get("isError"), result
        return str(result["content"][0]["text"])

    def stepper(self) -> Callable[[], str]:
        self.call("gdb_break", location="main")
        self.call("gdb_run")
        return lambda: self.call("gdb_next")

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()
