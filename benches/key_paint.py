#!/usr/bin/env python3
"""Time from a key to its paint, in an idle IDE and while the target floods 100 MB of output.

Usage: benches/key_paint.py BINARY
"""

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

FLOOD = """
#include <stdio.h>
int main(int count, char **words) {
    for (long line = 0; line < 100 * 1000 * 1000 / 50; line++)
        printf("%10ld the quick brown fox jumps over the dog\\n", line);
    return fclose(fopen(words[count - 1], "w"));
}
"""
# No pane shows this letter unless it is typed.
MARK = "Ж".encode()
PATIENCE = 120.0
IDLE_SECONDS = 3.0
KEY_GAP = 0.03


class Ide:
    def __init__(self, binary: str, home: Path, args: list[str]) -> None:
        self.pid, self.tty = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
            env = {
                "HOME": str(home),
                "PATH": os.environ["PATH"],
                "TERM": "xterm-256color",
                "BACKTRAIL_DISCOVER": "",
            }
            os.execve(binary, [binary, *args], env)

    def read(self, seconds: float) -> bytes:
        return (
            os.read(self.tty, 1 << 16)
            if select.select([self.tty], [], [], seconds)[0]
            else b""
        )

    def drain(self, seconds: float) -> int:
        end, total = time.monotonic() + seconds, 0
        while (left := end - time.monotonic()) > 0:
            total += len(self.read(left))
        return total

    def press(self, keys: bytes, until: bytes) -> float:
        """Milliseconds until the terminal is sent `until`."""
        start, seen = time.perf_counter(), b""
        os.write(self.tty, keys)
        while until not in seen:
            seen = seen[-len(until) :] + self.read(1.0)
            if time.perf_counter() - start > PATIENCE:
                sys.exit(f"the IDE never showed {until!r}")
        return (time.perf_counter() - start) * 1000

    def sample(self) -> float:
        took = self.press(MARK, MARK)
        self.drain(KEY_GAP)
        os.write(self.tty, b"\x7f")
        self.drain(KEY_GAP)
        return took

    def flood(self, keys: bytes, done: Path) -> list[float]:
        os.write(self.tty, keys)
        deadline, samples = time.monotonic() + PATIENCE, []
        while not done.exists() and time.monotonic() < deadline:
            samples.append(self.sample())
        return samples

    def quit(self) -> None:
        os.write(self.tty, b"\x11")
        try:
            self.drain(PATIENCE)
        except OSError:
            os.waitpid(self.pid, 0)


def report(name: str, samples: list[float], idle: list[float]) -> None:
    median, slow = statistics.median(samples), sorted(samples)[len(samples) * 95 // 100]
    ratio = median / statistics.median(idle)
    print(
        f"{name:<14} median {median:6.2f} ms   p95 {slow:6.2f} ms   {ratio:.2f}x idle   ({len(samples)} keys)"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        source, program = home / "flood.c", home / "flood"
        source.write_text(FLOOD)
        subprocess.run(["gcc", "-g", source, "-o", program], check=True)
        ide = Ide(
            os.path.abspath(sys.argv[1]),
            home,
            ["--", str(program), str(home / "program-done")],
        )
        try:
            ide.press(b"", "▶".encode())
            os.write(ide.tty, b"\x07vprogram\r\x07i")
            ide.drain(2.0)
            print(
                f"bytes written in {IDLE_SECONDS:.0f} idle seconds: {ide.drain(IDLE_SECONDS)}"
            )
            idle = [ide.sample() for _ in range(100)]
            report("idle", idle, idle)
            report("program floods", ide.flood(b"\x07c", home / "program-done"), idle)
            os.write(ide.tty, b"\x07vwire\r\x07i")
            ide.drain(2.0)
            command = f"!{program} {home / 'shell-done'}\r".encode()
            report("command floods", ide.flood(command, home / "shell-done"), idle)
        finally:
            ide.quit()


if __name__ == "__main__":
    main()
