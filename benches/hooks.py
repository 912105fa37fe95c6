#!/usr/bin/env python3
"""Records the calls of one function of the demo firmware in QEMU, beside a loop of MI round trips.

Each side gets a fresh QEMU and the same request, and must count as many calls as the firmware itself does.
"""

import json
import re
import subprocess
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from common import Bench, Server, in_turns, milliseconds, row, run, running

BUILD = Path(__file__).resolve().parent.parent / "assets/firmware/build.sh"
PULSE_COMMAND = 6
CALLS = 300


def request(calls: int) -> dict[str, int]:
    return {"mailbox.command": PULSE_COMMAND, "mailbox.arg0": calls, "mailbox.arg1": 1, "mailbox.doorbell": 1}


def with_backtrail(binary: str, elf: Path, calls: int, returns: bool) -> float:
    """Milliseconds a call, which include recording it."""
    recording = tempfile.mkdtemp(dir=elf.parent)
    with closing(Server(binary, "mcp", "--kernel", str(elf), "--session-dir", recording)) as server:
        server.call("run_until", target="idle")
        server.call("set_breakpoint", target="pulse", returns=returns)
        for place, value in request(calls).items():
            server.call("memory_write", addr=place, value=value)
        taken = milliseconds(lambda: server.call("run_until", target="idle", timeout=3600))
        assert f" = {calls} (" in server.call("memory_read", addr="ctrl.pulses")
    events = map(json.loads, Path(recording, "events.jsonl").read_text().splitlines())
    kinds = [event["kind"] for event in events if event["type"] == "lab.hit"]
    assert (kinds.count("entry"), kinds.count("return")) == (calls, calls if returns else 0)
    return taken / calls


def with_mi(elf: Path, calls: int, returns: bool) -> float:
    """The least that a front end does: continue, and read the arguments off the stop. It stores nothing."""
    socket = Path(tempfile.mkdtemp(dir=elf.parent), "stub")
    machine = "-machine virt -bios none -display none -serial none -monitor none -nic none -S"
    stub = ["-chardev", f"socket,id=stub,path={socket},server=on,wait=off", "-gdb", "chardev:stub"]
    argv = ["gdb-multiarch", "-q", "-nx", "-i", "mi3", str(elf)]
    with (
        running(["qemu-system-riscv64", "-kernel", str(elf), *machine.split(), *stub], socket.exists),
        subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as gdb,
    ):

        def mi(command: str, answer: str = "^done") -> str:
            assert gdb.stdout
            print(command, file=gdb.stdin, flush=True)
            line = next(line for line in gdb.stdout if line.startswith((answer, "^error")))
            assert line.startswith(answer), line
            return str(line)

        mi("-gdb-set mi-async on")
        mi(f"-target-select remote {socket}", "^connected")
        mi("-break-insert idle")
        mi("-exec-continue", "*stopped")
        mi("-break-insert pulse")
        for place, value in request(calls).items():
            mi(f"-data-evaluate-expression {place}={value}")
        began, seen = time.perf_counter(), 0
        while 'func="pulse"' in mi("-exec-continue", "*stopped"):
            seen += 1
            if returns:
                assert "return-value" in mi("-exec-finish", "*stopped")
        taken = (time.perf_counter() - began) * 1000
        assert seen == calls == int(re.findall(r"\d+", mi("-data-evaluate-expression ctrl.pulses"))[0])
        mi("-gdb-exit", "^exit")
    return taken / calls


def measure(what: str, returns: bool, bench: Bench) -> None:
    subprocess.run([BUILD, bench.home], check=True)
    elf, calls = bench.home / "pump-v1.elf", CALLS * bench.scale
    sides = partial(with_backtrail, bench.binary, elf, calls, returns), partial(with_mi, elf, calls, returns)
    # The long run is its own average.
    ours, peer = in_turns(3 if bench.scale == 1 else 1, *sides)
    row(f"hooked call in QEMU, {what}, {calls:,} calls", ours, "ms", "MI round trips", peer, 0.33)


if __name__ == "__main__":
    entry, both = partial(measure, "arguments", False), partial(measure, "arguments and result", True)
    run(__doc__, {"entry": entry, "return": both})
