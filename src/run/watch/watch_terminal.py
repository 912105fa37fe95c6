"""A terminal for a real run that outlives backtrail, whose own would hang the program up when it closes."""

from __future__ import annotations

import fcntl
import os
import signal
import termios

# SIGUSR1 turns it from backtrail's terminal to the file, which takes 64 MiB. The rest is read and dropped, so that the
# program can go on printing. It ends with the program.
RELAY = """trap '' HUP PIPE XFSZ; trap : USR1; cat
ulimit -f 131072; [ ! -O "$BACKTRAIL_KEPT" ] || cat >>"$BACKTRAIL_KEPT"; exec cat >/dev/null"""

relayed: str | None = None
# The process that reads it, and the file for what is printed after backtrail has let go.
relay: tuple[int, str] | None = None


def open_relayed(shown_on: str) -> str:
    """Gives its path. gdb keeps it open, so that it lasts from one start to the next."""
    global relay, relayed
    if relayed == shown_on:
        return relayed
    master, slave = os.openpty()
    modes = termios.tcgetattr(slave)
    # The other terminal adds the carriage returns.
    modes[1] &= ~termios.ONLCR
    termios.tcsetattr(slave, termios.TCSANOW, modes)
    outer = os.open(shown_on, os.O_WRONLY | os.O_NOCTTY)
    fcntl.ioctl(slave, termios.TIOCSWINSZ, fcntl.ioctl(outer, termios.TIOCGWINSZ, bytes(8)))
    streams = [
        (os.POSIX_SPAWN_DUP2, master, 0),
        (os.POSIX_SPAWN_DUP2, outer, 1),
        (os.POSIX_SPAWN_OPEN, 2, "/dev/null", os.O_WRONLY, 0),
    ]
    kept = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"backtrail-output-{os.urandom(6).hex()}.txt")
    variables = {**os.environ, "BACKTRAIL_KEPT": kept}
    pid = os.posix_spawn("/bin/sh", ["sh", "-c", RELAY], variables, file_actions=streams, setsid=True, setsigmask=[])
    relay = pid, kept
    os.close(master)
    os.close(outer)
    relayed = os.ttyname(slave)
    return relayed


def keep_output() -> str | None:
    """Sends what the program prints from now on to a private file, and gives its path."""
    global relay, relayed
    if not relay:
        return None
    (pid, kept), relay, relayed = relay, None, None
    os.close(os.open(kept, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    os.killpg(pid, signal.SIGUSR1)
    return kept
