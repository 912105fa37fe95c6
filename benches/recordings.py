#!/usr/bin/env python3
"""Times opening and indexing a million events beside `jq -c .`, and a step with fifty viewers beside none.

usage: recordings.py BACKTRAIL [open|share]
"""

import base64
import json
import os
import re
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcp_step import PROGRAM, Server, backtrail_step

GOLDEN = Path(__file__).parent.parent / "assets/recordings/greenhouse"
MILLION = 1_000_000
VIEWERS = 50


def notes() -> Iterator[dict[str, Any]]:
    for number in range(MILLION):
        yield {"type": "note", "text": f"note number {number} of this recording"}


def investigations() -> Iterator[dict[str, Any]]:
    """The golden recording, over and over."""
    events = [
        json.loads(line) for line in (GOLDEN / "events.jsonl").read_text().splitlines()
    ]
    while True:
        yield from (
            {key: value for key, value in event.items() if key not in ("seq", "t")}
            for event in events
        )


def write(folder: Path, bodies: Iterator[dict[str, Any]], count: int) -> Path:
    folder.mkdir()
    (folder / "blobs").symlink_to((GOLDEN / "blobs").resolve())
    with (folder / "events.jsonl").open("w") as file:
        for seq, body in zip(range(1, count + 1), bodies, strict=False):
            print(
                json.dumps(
                    {"seq": seq, "t": seq * 1000, **body}, separators=(",", ":")
                ),
                file=file,
            )
    return folder


def measure(*command: object) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and peak megabytes."""
    began = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return (
        time.perf_counter() - began,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 1024,
    )


def opening(binary: str, scratch: Path) -> None:
    def frame(folder: Path, at: int) -> tuple[float, float, float]:
        return measure(binary, "replay", folder, "--at", at, "--screen", "120x40")

    for bodies in (notes, investigations):
        name = bodies.__name__
        small, large = (
            write(scratch / f"{name}{count}", bodies(), count)
            for count in (1000, MILLION)
        )
        events = large / "events.jsonl"
        ours, peer = frame(large, MILLION), measure("jq", "-c", ".", events)
        print(f"{name}, {events.stat().st_size >> 20} MB")
        for label, at in (("clock", 0), ("CPU", 1)):
            print(
                f"  index, {label}: ours {ours[at]:.2f} s, jq {peer[at]:.2f} s, ratio {peer[at] / ours[at]:.1f}"
            )
        places = range(47_913, MILLION, 47_913)
        pairs = [
            (frame(small, 1000), min(frame(large, at) for _ in range(3)))
            for at in places
        ]
        base, times = (
            statistics.median(pair[0][1] for pair in pairs),
            [pair[1][1] for pair in pairs],
        )
        print(
            f"  open, CPU: thousand {base * 1e3:.1f} ms; million, median {statistics.median(times) * 1e3:.1f} ms, "
            f"worst {max(times) * 1e3:.1f} ms, ratio {max(times) / base:.1f}; "
            f"peak {max(ours[2], *(pair[1][2] for pair in pairs)):.0f} MB"
        )


def join(url: str) -> socket.socket:
    host, port, path = re.split(r":|(?=/\?)", url.removeprefix("ws://"))
    link = socket.create_connection((host, int(port)))
    key = base64.b64encode(os.urandom(16)).decode()
    link.sendall(
        f"GET {path} HTTP/1.1\r\nHost: {host}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        f"Sec-WebSocket-Key: {key}\r\nSec-WebSocket-Version: 13\r\n\r\n".encode()
    )
    assert b" 101 " in link.recv(64)
    return link


def watch(url: str) -> None:
    """In a process of its own: all viewers but one read, until the host ends."""
    stalled, selector = join(url), selectors.DefaultSelector()
    for _ in range(VIEWERS - 1):
        selector.register(join(url), selectors.EVENT_READ)
    print("joined", flush=True)
    while selector.get_map():
        for key, _ in selector.select():
            if not os.read(key.fd, 1 << 20):
                selector.unregister(key.fileobj)
    stalled.close()


def sharing(binary: str, scratch: Path) -> None:
    (scratch / "loop.c").write_text(PROGRAM)
    subprocess.run(["cc", "-g", "-o", scratch / "loop", scratch / "loop.c"], check=True)
    log = scratch / "log"
    shared = [
        "sh",
        "-c",
        'exec "$0" mcp --share -- "$1" 2>"$2"',
        binary,
        str(scratch / "loop"),
        str(log),
    ]
    servers = [Server([binary, "mcp", "--", str(scratch / "loop")]), Server(shared)]
    url = re.findall(r"ws://\S+", log.read_text())[0]
    with subprocess.Popen(
        [sys.executable, __file__, url, "watch"], stdout=subprocess.PIPE
    ) as viewers:
        assert viewers.stdout
        viewers.stdout.readline()
        steps = [backtrail_step(server) for server in servers]
        times: list[list[float]] = [[], []]
        # In turns, so that other load on the machine falls on both.
        for turn in range(20):
            for _ in range(200):
                began = time.perf_counter()
                steps[turn % 2]()
                times[turn % 2].append(time.perf_counter() - began)
        for server in servers:
            server.process.terminate()
            server.process.wait()
    for average in (statistics.median, statistics.fmean):
        alone, watched = (average(each) * 1e3 for each in times)
        print(
            f"step, {average.__name__}: alone {alone:.2f} ms, with {VIEWERS} viewers {watched:.2f} ms, "
            f"ratio {watched / alone:.2f}"
        )


def main() -> None:
    if sys.argv[2:] == ["watch"]:
        return watch(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=scratch, XDG_DATA_HOME=scratch, BACKTRAIL_DISCOVER="")
        for name, part in (("open", opening), ("share", sharing)):
            if sys.argv[2:] in ([], [name]):
                part(os.path.abspath(sys.argv[1]), Path(scratch))
    return None


if __name__ == "__main__":
    main()
