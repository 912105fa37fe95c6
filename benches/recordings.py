#!/usr/bin/env python3
"""Indexing a long recording beside `jq -c .`, opening it beside a short one, and a step with fifty viewers."""

import base64
import itertools
import json
import multiprocessing
import os
import re
import selectors
import socket
from contextlib import closing
from multiprocessing.synchronize import Event
from pathlib import Path

from common import Bench, Server, in_turns, milliseconds, row, run, time_and_memory

GOLDEN = Path(__file__).parent.parent / "assets/recordings/greenhouse"
VIEWERS = 50


def write(folder: Path, count: int) -> Path:
    """The golden recording's events, over and over."""
    events = map(json.loads, (GOLDEN / "events.jsonl").read_text().splitlines())
    bodies = ({key: value for key, value in event.items() if key not in ("seq", "t")} for event in events)
    endings = [json.dumps(body, separators=(",", ":"))[1:] for body in bodies]
    folder.mkdir()
    (folder / "blobs").symlink_to((GOLDEN / "blobs").resolve())
    with (folder / "events.jsonl").open("w") as file:
        numbered = zip(range(1, count + 1), itertools.cycle(endings))
        file.writelines(f'{{"seq":{seq},"t":{seq}000,{ending}\n' for seq, ending in numbered)
    return folder


def seek(bench: Bench) -> None:
    def frame(folder: Path, at: int) -> tuple[float, float]:
        return time_and_memory(bench.binary, "replay", folder, "--at", at, "--screen", "120x40")

    count = 1_000_000 * bench.scale
    small, large = write(bench.home / "small", 1000), write(bench.home / "large", count)
    (indexing, peak), (jq, _) = frame(large, count), time_and_memory("jq", "-c", ".", large / "events.jsonl")
    row(f"indexing {count:,} events", indexing / 1000, "s", "`jq -c .`", jq / 1000, 0.2)
    places = [
        sorted(frame(large, at) for _ in range(3))[1] for at in range(47_913, count, 47_913 * bench.scale)
    ]
    [base] = in_turns(15, lambda: frame(small, 1000)[0])
    row(f"seek in {count:,} events, worst of {len(places)} places", max(places)[0], "ms", "1,000", base, 3)
    row(
        f"seek in {count:,} events, memory",
        max(peak, *(size for _, size in places)),
        "MB",
        "the limit",
        100,
        1,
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


def watch(url: str, count: int, joined: Event) -> None:
    """In a process of its own: all viewers but one read, until the host ends."""
    stalled, selector = join(url), selectors.DefaultSelector()
    for _ in range(count - 1):
        selector.register(join(url), selectors.EVENT_READ)
    joined.set()
    while selector.get_map():
        for key, _ in selector.select():
            if not os.read(key.fd, 1 << 20):
                selector.unregister(key.fileobj)
    stalled.close()


def share(bench: Bench) -> None:
    program, log = bench.endless_loop(), bench.home / "log"
    shared = ["sh", "-c", 'exec "$0" mcp --share -- "$1" 2>"$2"', bench.binary, program, str(log)]
    with closing(Server(bench.binary, "mcp", "--", program)) as alone, closing(Server(*shared)) as watched:
        url, joined = re.findall(r"ws://\S+", log.read_text())[0], multiprocessing.Event()
        multiprocessing.Process(target=watch, args=(url, VIEWERS, joined), daemon=True).start()
        assert joined.wait(30)
        steps = [watched.stepper(), alone.stepper()]
        ours, base = in_turns(
            15,
            lambda: milliseconds(lambda: [steps[0]() for _ in range(200)]) / 200,
            lambda: milliseconds(lambda: [steps[1]() for _ in range(200)]) / 200,
        )
    row(f"step with {VIEWERS} viewers, one stalled, {4 * bench.scale} locals", ours, "ms", "none", base, 1.1)


if __name__ == "__main__":
    run(__doc__, {"seek": seek, "share": share})
