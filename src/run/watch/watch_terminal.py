"""A terminal for a real run that outlives backtrail, whose own would hang the program up when it closes."""

from __future__ import annotations

import fcntl
import os
import termios

# When backtrail's terminal is gone, what the program prints is read and dropped. It ends with the program.
RELAY = "trap '' HUP PIPE; cat; exec cat >/dev/null"

relayed: str | None = None


def open_relayed(shown_on: str) -> str:
    """Gives its path. gdb keeps it open, so that it lasts from one start to the next."""
    global relayed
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
    os.posix_spawn("/bin/sh", ["sh", "-c", RELAY], os.environ, file_actions=streams, setsid=True, setsigmask=[])
    os.close(master)
    os.close(outer)
    relayed = os.ttyname(slave)
    return relayed
